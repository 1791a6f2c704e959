"""The native engine's compiled loops.

All kernels stay in this file, because numba's cache does not notice edits to another.
"""

import math

import numpy as np
from numba import njit
from numpy import ndarray
from numpy.random import Generator

_ALIASED = 1e-10  # the share of a column's sum of squares below which earlier columns explain it
_SWEEPS = 40  # of the mixed model's sampler, for one draw
_SMALLEST_VARIANCE = 1e-8  # of a standardised column: keeps an exact fit solvable

_kernel = njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def gather(matrix: ndarray, rows: ndarray, columns: ndarray) -> ndarray:
    """matrix[ix_(rows, columns)], several times faster."""
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for k in range(len(columns)):
            part[i, k] = row[np.uint64(columns[k])]
    return part


@_kernel
def factor(gram: ndarray) -> ndarray:
    """The lower Cholesky factor, with a column of zeros for each aliased column."""
    size = len(gram)
    lower = np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            rest = gram[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i and lower[j, j] > 0:
                lower[i, j] = rest / lower[j, j]
            elif j == i and rest > _ALIASED * abs(gram[i, i]):
                lower[i, i] = math.sqrt(rest)
    return lower


@_kernel
def regress(lower: ndarray, target: int, shock: ndarray) -> ndarray:
    """Coefficients of column ``target`` on those before it, from their cross-products' factor.

    A ``shock`` of zeros gives least squares. Normal noise with the residual SD gives a draw.
    """
    coefficients = np.zeros(target)
    for i in range(target - 1, -1, -1):
        if lower[i, i] > 0:
            rest = lower[target, i] + shock[i]
            for k in range(i + 1, target):
                rest -= lower[k, i] * coefficients[k]
            coefficients[i] = rest / lower[i, i]
    return coefficients


@_kernel
def count_below(ranked: ndarray, values: ndarray) -> ndarray:
    """numpy.searchsorted without branches, which would be most of the cost of matching."""
    counts, size = np.zeros(len(values), np.uint64), len(ranked)
    while size > 0:
        half = np.uint64((size + 1) // 2)
        for i in range(len(values)):
            counts[i] += half * np.uint64(ranked[counts[i] + half - np.uint64(1)] < values[i])
        size //= 2
    return counts.view(np.int64)


@_kernel
def _whiten(moments: ndarray, sums: ndarray, ridge: ndarray) -> tuple[ndarray, ndarray]:
    """Each patient's factor L of Z'Z + ridge, and L's inverse times ``sums``."""
    roots, white = np.empty(moments.shape), np.empty(sums.shape)
    for i in range(len(moments)):
        first = math.sqrt(moments[i, 0] + ridge[0])
        cross = (moments[i, 1] + ridge[1]) / first
        last = math.sqrt(max(moments[i, 2] + ridge[2] - cross**2, 1e-14 * moments[i, 2]))
        roots[i, 0], roots[i, 1], roots[i, 2] = first, cross, last
        for k in range(sums.shape[2]):
            white[i, 0, k] = sums[i, 0, k] / first
            white[i, 1, k] = (sums[i, 1, k] - cross * white[i, 0, k]) / last
    return roots, white


@_kernel
def draw_effects(
    moments: ndarray, residual_sums: ndarray, ridge: ndarray, sigma: float, rng: Generator
) -> ndarray:
    """Each patient's intercept and slope, given their residuals from the fixed effects."""
    roots, white = _whiten(moments, residual_sums, ridge)
    effects = np.empty((len(moments), 2))
    for i in range(len(moments)):
        slope = (white[i, 1, 0] + sigma * rng.standard_normal()) / roots[i, 2]
        level = white[i, 0, 0] + sigma * rng.standard_normal() - roots[i, 1] * slope
        effects[i, 0], effects[i, 1] = level / roots[i, 0], slope
    return effects


@_kernel
def draw_mixed_model(
    gram: ndarray, moments: ndarray, sums: ndarray, n_rows: int, rng: Generator
) -> tuple[ndarray, ndarray, float]:
    """One posterior draw for y = X b + intercept_i + slope_i t + noise, by Gibbs sampling.

    With Z = [1, t]: ``gram`` is [X y]'[X y]; by patient, ``moments`` is Z'Z's lower triangle and
    ``sums`` is Z'[X y]. The effects' SDs are half-t with 2 degrees of freedom and scale 1, and
    their correlation is uniform (Huang and Wand, 2013).

    Returns b, the lower triangle of the effects' precision times sigma^2, and sigma.
    """
    n_patients, size = len(moments), len(gram)
    last = size - 1
    variance = max(factor(gram)[last, last] ** 2 / n_rows / 2, _SMALLEST_VARIANCE)
    q00, q01, q11 = 1 / variance, 0.0, 4 / variance
    ridge, shock, contrast = np.empty(3), np.empty(last), np.empty(size)
    residual_sums = np.empty((n_patients, 2, 1))
    for _ in range(_SWEEPS):
        sigma = math.sqrt(variance)
        ridge[0], ridge[1], ridge[2] = variance * q00, variance * q01, variance * q11
        # With the effects integrated out, coefficients of constant columns mix at once.
        white = _whiten(moments, sums, ridge)[1].reshape(2 * n_patients, size)
        marginal = np.dot(white.T, white)
        for j in range(size):
            for k in range(size):
                marginal[j, k] = gram[j, k] - marginal[j, k]
        for k in range(last):
            shock[k] = sigma * rng.standard_normal()
        coefficients = regress(factor(marginal), last, shock)

        for k in range(size):
            contrast[k] = -coefficients[k] if k < last else 1.0
        squares = 0.0
        for j in range(size):
            for k in range(size):
                squares += contrast[j] * gram[j, k] * contrast[k]
        for i in range(n_patients):
            for j in range(2):
                total = 0.0
                for k in range(size):
                    total += sums[i, j, k] * contrast[k]
                residual_sums[i, j, 0] = total
        effects = draw_effects(moments, residual_sums, ridge, sigma, rng)

        # The prior's scale matrix is 4 / a, where each 1 / a is Gamma(2, rate 2 q + 1).
        s00, s01 = 2 * rng.chisquare(4) / (2 * q00 + 1), 0.0
        s11 = 2 * rng.chisquare(4) / (2 * q11 + 1)
        for i in range(n_patients):
            level, slope = effects[i, 0], effects[i, 1]
            s00, s01, s11 = s00 + level**2, s01 + level * slope, s11 + slope**2
            squares += level * (level * moments[i, 0] - 2 * residual_sums[i, 0, 0])
            squares += slope * (slope * moments[i, 2] - 2 * residual_sums[i, 1, 0])
            squares += 2 * level * slope * moments[i, 1]
        variance = max(squares / rng.chisquare(n_rows), _SMALLEST_VARIANCE)
        # An inverse Wishart draw: the intercepts' variance, then the slopes given the intercepts.
        q11 = rng.chisquare(n_patients + 3) / (s11 - s01**2 / s00)
        tilt = s01 / s00 + rng.standard_normal() / math.sqrt(q11 * s00)
        q00, q01 = rng.chisquare(n_patients + 2) / s00 + tilt**2 * q11, -tilt * q11
    return coefficients, ridge, sigma
