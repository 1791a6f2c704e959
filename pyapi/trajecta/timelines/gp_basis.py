"""A Gaussian process on [-1, 1] as a regression on sines (Solin and Sarkka 2020).

The kernel is the squared exponential, or a rougher one, about a straight line.
"""

from itertools import product

import numpy as np

_SIZE, _BOUNDARY = 22, 1.5
_LINE_SD = 2.0
_AMPLITUDES, _LENGTHS = np.geomspace(0.01, 1, 7), np.geomspace(0.15, 1, 7)


def _frequencies(size: int) -> np.ndarray:
    return np.pi * np.arange(1, size - 1) / (2 * _BOUNDARY)


def basis(x: np.ndarray, size: int = _SIZE) -> np.ndarray:
    """With a further last axis of that size: 1, x, and the sines."""
    x = x[..., None]
    waves = np.sin(_frequencies(size) * (x + _BOUNDARY))
    return np.concatenate([np.ones_like(x), x, waves], axis=-1)


def basis_slopes(x: np.ndarray, size: int = _SIZE) -> np.ndarray:
    x, frequencies = x[..., None], _frequencies(size)
    waves = frequencies * np.cos(frequencies * (x + _BOUNDARY))
    return np.concatenate([np.zeros_like(x), np.ones_like(x), waves], axis=-1)


def weight_sds(amplitude: float, length: float) -> np.ndarray:
    density = np.sqrt(2 * np.pi) * length * np.exp(-((length * _frequencies(_SIZE)) ** 2) / 2)
    return _with_line(amplitude, density)


def rough_weight_sds(amplitude: float, length: float, size: int) -> np.ndarray:
    """Of the Matern 3/2 kernel, whose curves may bend sharply."""
    rate = np.sqrt(3) / length
    return _with_line(amplitude, 4 * rate**3 / (rate**2 + _frequencies(size) ** 2) ** 2)


def _with_line(amplitude: float, spectrum: np.ndarray) -> np.ndarray:
    return np.array([_LINE_SD, _LINE_SD, *(amplitude * np.sqrt(spectrum / _BOUNDARY))])


# (kernel, weight): the candidates among which the data choose
KERNELS = np.array([weight_sds(*pair) for pair in product(_AMPLITUDES, _LENGTHS)])


def regress(
    gram: np.ndarray, moments: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bayesian regression from X'WX and X'Wy, under each row of prior ``sds``.

    Returns the log evidence, but for terms in y and W alone; and for the weights over their prior
    SDs, the posterior mean and a root of the posterior covariance.
    """
    lower = np.linalg.cholesky(sds[:, :, None] * gram * sds[:, None] + np.eye(len(gram)))
    root = np.linalg.inv(lower).mT
    projected = np.einsum("cm,cmn->cn", sds * moments, root)
    evidence = (projected**2).sum(axis=1) / 2 - np.log(np.einsum("cmm->cm", lower)).sum(axis=1)
    return evidence, np.einsum("cmn,cn->cm", root, projected), root
