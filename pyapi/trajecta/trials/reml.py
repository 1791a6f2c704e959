"""REML for a linear model with an unstructured covariance over visits, on arrays.

Patients seen at the same visits enter the likelihood through their cross-products alone, so each
such group is replaced by a few rows with the same ones. Newton's method then runs on the
covariance's own elements, with exact derivatives.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import cho_factor, cho_solve

_MAX_STEPS, _MAX_HALVINGS = 100, 30
_TOLERANCE = 1e-12  # the fall in deviance that another step promises
_NEAR = 1e-5  # a smaller fall may be lost in rounding, and is taken on trust
_SINGULAR = 1e-9  # of a visit's variance, left once the earlier visits are known


@dataclass(frozen=True, eq=False)
class RemlFit:
    coefficients: np.ndarray
    covariance: np.ndarray  # of the visits; NaN for a pair that no patient has
    log_likelihood: float
    variance: np.ndarray  # of the coefficients
    reported_variance: np.ndarray  # the same, or Kenward and Roger's
    # (direction, coefficient, coefficient): how ``variance`` moves with one standard error of each
    # of the covariance's uncorrelated directions.
    sensitivity: np.ndarray

    def test(self, weights: np.ndarray) -> np.ndarray:
        """The estimate, standard error and Satterthwaite's degrees of freedom of each row."""

        def along(matrix: np.ndarray) -> np.ndarray:
            return ((weights @ matrix) * weights).sum(axis=-1)

        df = 2 * along(self.variance) ** 2 / (along(self.sensitivity) ** 2).sum(axis=0)
        return np.array([weights @ self.coefficients, np.sqrt(along(self.reported_variance)), df])


class _Groups:
    """Patients by pattern of visits. ``rows`` is (row, visit, coefficients and then outcome)."""

    def __init__(self, values: np.ndarray, seen: np.ndarray) -> None:
        n_visits = seen.shape[1]
        keys = seen @ (1 << np.arange(n_visits))
        _, first, self.counts = np.unique(keys, return_index=True, return_counts=True)
        self.seen = seen[first]
        self.both = self.seen[:, :, None] & self.seen[:, None, :]
        members = np.split(values[np.argsort(keys, kind="stable")], np.cumsum(self.counts)[:-1])
        blocks = [_compressed(block) for block in members]
        self.rows = np.concatenate(blocks)
        self.group = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self.starts = np.searchsorted(self.group, np.arange(len(blocks)))
        # One parameter for each pair of visits that some patient has.
        a, b = np.nonzero(np.tril(self.both.any(axis=0)))
        elements = np.zeros((len(a), n_visits, n_visits))
        elements[np.arange(len(a)), a, b] = elements[np.arange(len(a)), b, a] = 1
        self.elements = elements.reshape(len(a), -1)


def _compressed(block: np.ndarray) -> np.ndarray:
    """As few rows as have the same cross-products, by Gram-Schmidt with pivoting."""
    if len(block) <= 2 * block.shape[1]:
        return block
    flat = block.reshape(len(block), -1)
    left = (flat**2).sum(axis=0)
    floor, rows = 1e-13 * left.max(), np.empty((0, flat.shape[1]))
    while left[pivot := left.argmax()] > floor and len(rows) < len(block):
        row = (flat[:, pivot] @ flat - rows[:, pivot] @ rows) / np.sqrt(left[pivot])
        rows, left = np.vstack([rows, row]), left - row**2
        left[pivot] = 0
    return rows.reshape(-1, *block.shape[1:]) if len(rows) else block


class _Point:
    """The deviance at one covariance, and its derivatives. Raises LinAlgError if it is singular."""

    def __init__(self, groups: _Groups, covariance: np.ndarray) -> None:
        self.groups, self.covariance = groups, covariance
        blocks = np.where(groups.both, covariance, np.eye(len(covariance)))
        pivots = np.diagonal(np.linalg.cholesky(blocks), axis1=1, axis2=2) ** 2
        if (pivots < _SINGULAR * np.diagonal(blocks, axis1=1, axis2=2)).any():
            raise LinAlgError("The covariance is singular.")
        self.precision = np.linalg.inv(blocks) * groups.both
        weighted = self.precision[groups.group] @ groups.rows
        width = weighted.shape[2]
        root = np.linalg.cholesky(groups.rows.reshape(-1, width).T @ weighted.reshape(-1, width))
        self.root = np.linalg.inv(root[:-1, :-1]).T  # of the coefficients' variance
        self.coefficients = self.root @ root[-1, :-1]
        self.deviance = (
            groups.counts @ np.log(pivots).sum(axis=1)
            + 2 * np.log(np.diag(root)[:-1]).sum()
            + root[-1, -1] ** 2
        )
        self.design = weighted[:, :, :-1] @ self.root
        self.residual = weighted @ np.append(-self.coefficients, 1)

    @cached_property
    def shifts(self) -> np.ndarray:
        """By parameter: the derivative of the coefficients' whitened variance, flattened."""
        n_rows, n_visits, width = self.design.shape
        flat = self.design.reshape(n_rows, -1)
        products = (flat.T @ flat).reshape(n_visits, width, n_visits, width).swapaxes(1, 2)
        return self.groups.elements @ products.reshape(n_visits**2, -1)

    def _traces(self, matrices: np.ndarray) -> np.ndarray:
        """The sum over groups of trace(matrix, element i, precision, element j)."""
        n = len(self.covariance)
        products = matrices.reshape(-1, n * n).T @ self.precision.reshape(-1, n * n)
        products = products.reshape(n, n, n, n).swapaxes(1, 2).reshape(n * n, n * n)
        return self.groups.elements @ products @ self.groups.elements.T

    def derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradient, and the observed and expected second derivatives."""
        groups, design, residual = self.groups, self.design, self.residual
        leverage = np.add.reduceat(design @ design.swapaxes(1, 2), groups.starts)
        scatter = np.add.reduceat(residual[:, :, None] * residual[:, None, :], groups.starts)
        total = groups.counts[:, None, None] * self.precision
        gradient = groups.elements @ (total - leverage - scatter).sum(axis=0).ravel()
        expected = self._traces(total - 2 * leverage) + self.shifts @ self.shifts.T
        pulls = residual.T @ design.reshape(len(design), -1)
        pulls = groups.elements @ pulls.reshape(-1, design.shape[2])
        return gradient, 2 * (self._traces(scatter) - pulls @ pulls.T) - expected, expected

    def inflation(self, directions: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Kenward and Roger's (1997) addition to the coefficients' whitened variance."""
        moves = (directions @ self.groups.elements).reshape(-1, *self.covariance.shape)
        middle = sum(move @ self.precision @ move for move in moves)
        weighted = np.asarray(middle)[self.groups.group] @ self.design
        direct = np.tensordot(self.design, weighted, axes=([0, 1], [0, 1]))
        return 2 * (direct - (shifts @ shifts).sum(axis=0))


def _descend(point: _Point, step: np.ndarray, tries: int, trusted: bool) -> _Point | None:
    move = (step @ point.groups.elements).reshape(point.covariance.shape)
    for halving in range(tries):
        try:
            trial = _Point(point.groups, point.covariance - move / 2**halving)
        except LinAlgError:
            continue
        if trusted or trial.deviance < point.deviance:
            return trial
    return None


def _minimise(point: _Point) -> tuple[_Point, np.ndarray]:
    """Fisher scoring takes over wherever a whole Newton step does not help."""
    for _ in range(_MAX_STEPS):
        gradient, observed, expected = point.derivatives()
        try:
            step = cho_solve(cho_factor(observed, check_finite=False), gradient)
        except LinAlgError:
            better = None
        else:
            if (fall := step @ gradient) < _TOLERANCE:
                return point, observed
            better = _descend(point, step, 1, trusted=fall < _NEAR)
        better = better or _descend(
            point, np.linalg.solve(expected, gradient), _MAX_HALVINGS, trusted=False
        )
        if better is None:
            break
        point = better
    raise LinAlgError("The restricted likelihood has no maximum.")


def _starting_point(groups: _Groups, residuals: np.ndarray, seen: np.ndarray) -> _Point:
    pairs = seen.T.astype(float) @ seen
    pairwise = residuals.T @ residuals / np.maximum(pairs, 1)
    independent = np.diag(np.diag(pairwise))
    try:
        return _Point(groups, 0.98 * pairwise + 0.02 * independent)
    except LinAlgError:
        return _Point(groups, independent)


def fit_reml(x: np.ndarray, y: np.ndarray, seen: np.ndarray, kenward_roger: bool) -> RemlFit:
    """``x`` and ``y`` have a row for each true cell of ``seen`` (patient, visit), in its order.

    Raises LinAlgError if the data cannot determine the covariance.
    """
    # On orthonormal columns and scaled residuals, units and offsets cost no accuracy.
    basis, upper = np.linalg.qr(x)
    least_squares = basis.T @ y
    residuals = y - basis @ least_squares
    if not (scale := np.sqrt(np.mean(residuals**2))) > 1e-12 * np.abs(y).max():
        raise LinAlgError("The outcome is fitted exactly.")
    values = np.zeros((*seen.shape, x.shape[1] + 1))
    values[seen] = np.column_stack([basis * np.sqrt(len(y)), residuals / scale])
    groups = _Groups(values, seen)
    point, observed = _minimise(_starting_point(groups, values[:, :, -1], seen))

    back = np.linalg.inv(upper)
    root = scale * np.sqrt(len(y)) * back @ point.root
    directions = np.linalg.inv(np.linalg.cholesky(observed / 2))
    shifts = (directions @ point.shifts).reshape(-1, *root.shape)
    variance = root @ root.T
    added = root @ point.inflation(directions, shifts) @ root.T if kenward_roger else 0
    rescaling = 2 * np.log(np.abs(np.diag(upper)) / np.sqrt(len(y))).sum()
    rescaling += (len(y) - x.shape[1]) * np.log(2 * np.pi * scale**2)
    return RemlFit(
        back @ (least_squares + scale * np.sqrt(len(y)) * point.coefficients),
        np.where(groups.both.any(axis=0), scale**2 * point.covariance, np.nan),
        float(-(point.deviance + rescaling) / 2),
        variance,
        variance + added,
        root @ shifts @ root.T,
    )
