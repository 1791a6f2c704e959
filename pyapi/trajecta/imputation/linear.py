"""Imputation by Bayesian linear regression, and by matching on its predictions."""

import math

import numpy as np

from trajecta.imputation import kernels
from trajecta.imputation.arrays import Draw, Target

DONORS = 5
_TIED = 1e-10  # predictions this close differ by rounding alone


def with_intercept(x: np.ndarray, *more: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones(x.shape[1]), x, *more])


def factor_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The factor of the cross-products of an intercept, the terms and ``y``."""
    ends = np.ones((2, len(y)))  # x is not copied beside them: fresh memory costs more than this
    ends[1] = y
    gram, step = np.empty((len(x) + 2,) * 2), len(x) + 1
    gram[1:-1, 1:-1], gram[::step, ::step] = x @ x.T, ends @ ends.T
    gram[::step, 1:-1] = ends @ x.T
    gram[1:-1, 0] = gram[0, 1:-1]  # only the lower triangle is read
    return kernels.factor(gram)


def draw_regression(
    lower: np.ndarray, target: int, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Draw coefficients and the residual SD under the prior that is flat in them and in log SD.

    ``lower`` is the factor of the cross-products, and the predictors are those before ``target``.
    """
    df = max(n_rows - int(np.count_nonzero(lower.diagonal()[:target])), 1)
    sigma = lower[target, target] / math.sqrt(rng.chisquare(df))
    return kernels.regress(lower, target, sigma * rng.standard_normal(target)), sigma


def fit_norm(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    drawn, sigma = draw_regression(factor_of(x, y), len(x) + 1, len(y), rng)
    return lambda new, rng: drawn[0] + drawn[1:] @ new + sigma * rng.standard_normal(new.shape[1])


def fit_pmm(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """Donors are predicted by least squares, and gaps by drawn coefficients."""
    lower, size = factor_of(x, y), len(x) + 1
    best = kernels.regress(lower, size, np.zeros(size))
    drawn, _ = draw_regression(lower, size, len(y), rng)
    predicted = best[0] + best[1:] @ x
    order = np.argsort(predicted)
    ranked, n_donors = predicted[order], min(DONORS, len(y))
    # The nearest donors are a run of the ranking, which moves up by one at each of these points.
    handovers = (ranked[n_donors:] + ranked[:-n_donors]) / 2
    # Discrete predictors give ties. All tied donors share the work, and Bayesian bootstrap weights
    # supply the uncertainty that drawing the coefficients cannot.
    rises = ranked[1:] - ranked[:-1] > _TIED
    if tied := not rises.all():
        group = np.r_[0, np.cumsum(rises)]
        order = order[np.argsort(group * len(y) + order)]  # rounding must not decide the order
        weight = np.r_[0, np.cumsum(rng.standard_exponential(len(y))[order])]
        edges = weight[np.r_[0, np.flatnonzero(rises) + 1, len(y)]]

    def draw(new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        first = kernels.count_below(handovers, drawn[0] + drawn[1:] @ new)
        chosen = first + rng.integers(n_donors, size=len(first))
        if tied:
            spot = rng.uniform(edges[group[chosen]], edges[group[chosen] + 1])
            chosen = kernels.count_below(weight[1:-1], spot)
        return y[order[chosen]]

    return draw


def impute_block(
    known: np.ndarray, block: np.ndarray, new_known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One proper imputation of ``block``'s columns for the rows of ``new_known``.

    Each column is drawn given an intercept, ``known`` and the block's earlier columns, from a
    regression on the complete rows. With the same seed, the result is linear in ``new_known``.
    """
    n_rows, first = len(known), known.shape[1] + 1
    columns = np.vstack([np.zeros(n_rows), known.T, block.T])
    centre = columns.mean(axis=1, keepdims=True)
    centre[0] = -1  # so that the first column becomes the intercept
    columns -= centre
    lower = kernels.factor(columns @ columns.T)

    new = np.empty((len(columns), len(new_known)))
    new[0], new[1:first] = 1, new_known.T
    new[1:first] -= centre[1:first]
    for target in range(first, len(columns)):
        coefficients, sigma = draw_regression(lower, target, n_rows, rng)
        new[target] = coefficients @ new[:target] + sigma * rng.standard_normal(len(new_known))
    return (new[first:] + centre[first:]).T
