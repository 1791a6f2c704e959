"""The linear score: the exact minimum of its objective, along a grid of penalties.

    J(w) = costs @ w**2 / 2 + order_weight * mean(hinge(1 - D w)) + smoothness * |R X w|**2

D holds the pairs' differences. In a basis of eigenvectors, the first and last terms are one
diagonal ridge. J is piecewise quadratic, so Newton's method with an exact line search ends in a few
steps, and only the pairs in the hinge's corner enter its Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import brentq

from trajecta.errors import EngineError
from trajecta.inference.threads import task_advance
from trajecta.sensors.objective import CORNER, hinge, hinge_slope
from trajecta.sensors.starts import starting_weights

_MAX_STEPS = 2000
_TOLERANCE = 1e-10  # of the gradient, relative to its size at zero
_STRIDE = 10.0  # a larger rise in order_weight is quicker in several stages
# With fewer features, or a larger order_weight, the last solution is the better start.
_MANY_FEATURES, _LARGEST_STARTED = 100, 1000.0


@dataclass(frozen=True, eq=False)
class Weights:
    weights: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        # BLAS sums a row differently by its position, and equal rows must tie.
        return np.einsum("ij,j->i", features, self.weights)

    def parts(self, features: np.ndarray) -> np.ndarray:
        return features * self.weights


@dataclass(frozen=True, eq=False)
class RidgeHinge:
    """J / order_weight, along the eigenvectors."""

    differences: np.ndarray
    ridge: np.ndarray

    def value(self, w: np.ndarray) -> float:
        return self.ridge @ w**2 / 2 + hinge(1 - self.differences @ w).mean()

    def gradient(self, w: np.ndarray, shortfall: np.ndarray) -> np.ndarray:
        return self.ridge * w - hinge_slope(shortfall) @ self.differences / len(shortfall)

    def minimise(self, w: np.ndarray) -> np.ndarray:
        shortfall = 1 - self.differences @ w
        small = _TOLERANCE * np.abs(self.differences[:: 1 + len(shortfall) // 50]).mean()
        for _ in range(_MAX_STEPS):
            gradient = self.gradient(w, shortfall)
            if np.abs(gradient).max() <= small:
                return w
            step = self._newton_step(gradient, shortfall)
            gain = self.differences @ step
            if np.array_equal(_pieces(shortfall - gain), _pieces(shortfall)):
                return w + step  # the minimum of this quadratic piece lies within it
            length = self._line_search(w, step, shortfall, gain)
            if length == 0:
                return w
            w, shortfall = w + length * step, shortfall - length * gain
        raise EngineError("The score's weights did not converge. Use a smaller order_weight.")

    def _newton_step(self, gradient: np.ndarray, shortfall: np.ndarray) -> np.ndarray:
        root = self.ridge**-0.5
        corner = self.differences[np.abs(shortfall) < CORNER]
        corner *= root / np.sqrt(2 * CORNER * len(shortfall))
        pull = -gradient * root
        if len(corner) >= len(root):
            return root * _solve_plus_identity(corner.T @ corner, pull)
        return root * (pull - _solve_plus_identity(corner @ corner.T, corner @ pull) @ corner)

    def _line_search(
        self, w: np.ndarray, step: np.ndarray, shortfall: np.ndarray, gain: np.ndarray
    ) -> float:
        start, curvature = self.ridge * w @ step, self.ridge @ step**2

        def slope(length: float) -> float:
            pull = hinge_slope(shortfall - length * gain) @ gain / len(gain)
            return start + length * curvature - pull

        if slope(0) >= 0:
            return 0.0
        beyond = 1.0
        while slope(beyond) < 0:
            beyond *= 2
        return brentq(slope, 0, beyond, xtol=1e-300, rtol=1e-6, disp=False)


def _pieces(shortfall: np.ndarray) -> np.ndarray:
    return np.sign(shortfall) * (np.abs(shortfall) >= CORNER)


def _solve_plus_identity(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += 1
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


def fit_linear(
    features: np.ndarray,
    pairs: np.ndarray,
    rates: sparse.csr_array,
    smoothnesses: Sequence[float],
    order_weights: Sequence[float],
    costs: np.ndarray,
) -> list[Weights]:
    """One result for each combination. ``order_weights`` ascend, and vary fastest."""
    changes, root = rates @ features, costs[:, None] ** -0.5
    roughness, basis = np.linalg.eigh(root * (changes.T @ changes) * root.T)
    basis *= root
    differences = features[pairs[:, 0]]
    differences -= features[pairs[:, 1]]
    differences = differences @ basis
    ridges = 1 + 2 * np.outer(smoothnesses, np.maximum(roughness, 0))
    started = np.unique(np.minimum(order_weights, _LARGEST_STARTED))
    starts = np.zeros((len(ridges), 0, len(basis)))
    if len(basis) >= _MANY_FEATURES:
        each = ridges[:, None] / started[:, None]
        starts = starting_weights(differences, np.concatenate(each)).reshape(each.shape)
    found = []
    for ridge, own_starts in zip(ridges, starts, strict=True):
        w, reached = np.zeros(len(ridge)), 0.1
        for place, order_weight in enumerate(order_weights):
            if place < len(own_starts):
                w, reached = own_starts[place], started[place]
            while (reached := reached * _STRIDE) < order_weight / 2:
                w = RidgeHinge(differences, ridge / reached).minimise(w)
            w, reached = RidgeHinge(differences, ridge / order_weight).minimise(w), order_weight
            found.append(Weights(basis @ w))
            task_advance.get()(1 / (len(smoothnesses) * len(order_weights)))
    return found
