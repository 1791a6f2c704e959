"""Starting weights for the linear score, by the alternating direction method of multipliers.

With many features, Newton's method takes dozens of costly steps to find which pairs lie in the
hinge's corner. These rounds find nearly all of them, for many penalties in each matrix product.
They only save time: the minimum is the same from any start, so single precision is enough.
"""

import numpy as np
from scipy import linalg

from trajecta.sensors.objective import CORNER

_ROUNDS, _RELAXATION, _LEAST_COUPLING = 55, 1.8, 0.1
_FEW_PAIRS, _BATCH = 100, 16


def starting_weights(differences: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """For each row of ``ridges``, roughly the minimum of ``RidgeHinge(differences, ridge)``."""
    weights = differences.mean(axis=0) / ridges  # exact while no pair reaches the corner
    reaching = (weights @ differences.T > 1 - CORNER).sum(axis=1)
    harder = np.flatnonzero(reaching > _FEW_PAIRS)
    if len(harder):
        gram, single = differences.T @ differences, differences.astype(np.float32)
        for start in range(0, len(harder), _BATCH):
            rows = harder[start : start + _BATCH]
            weights[rows] = _alternate(single, gram, len(differences) * ridges[rows])
    return weights


def _alternate(differences: np.ndarray, gram: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    coupling = np.maximum((np.diag(gram) / ridges).mean(axis=1) ** -0.5, _LEAST_COUPLING)
    inverses = np.empty((len(ridges), *gram.shape), np.float32)
    for inverse, ridge in zip(inverses, ridges / coupling[:, None], strict=True):
        inverse[:] = linalg.inv(gram + np.diag(ridge), overwrite_a=True, check_finite=False)
    reach = (1 / coupling[:, None]).astype(np.float32)
    margins, pulls = np.zeros((2, len(ridges), len(differences)), np.float32)
    for _ in range(_ROUNDS):
        weights = (inverses @ ((margins + pulls) @ differences)[..., None])[..., 0]
        margins = _RELAXATION * (weights @ differences.T) + (1 - _RELAXATION) * margins - pulls
        pulls = reach * np.clip((1 + CORNER - margins) / (2 * CORNER + reach), 0, 1)
        margins += pulls
    return weights
