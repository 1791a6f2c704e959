"""Imputation by Bayesian linear regression."""

import math

import numpy as np

from trajecta.imputation import kernels


def draw_regression(
    lower: np.ndarray, target: int, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Draw coefficients and the residual SD under the prior that is flat in them and in log SD.

    ``lower`` is the factor of the cross-products, and the predictors are those before ``target``.
    """
    df = max(n_rows - int(np.count_nonzero(lower.diagonal()[:target])), 1)
    sigma = lower[target, target] / math.sqrt(rng.chisquare(df))
    return kernels.regress(lower, target, sigma * rng.standard_normal(target)), sigma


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
