"""The native engine's compiled loops.

Random numbers come in as arrays, so how many are used never depends on the data. All kernels stay
in this file, because numba's cache does not notice edits to another.
"""

import math

import numpy as np
from numba import njit
from numpy import ndarray

_ALIASED = 1e-10  # the share of a column's sum of squares below which earlier columns explain it

_kernel = njit(cache=True, nogil=True, error_model="numpy")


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
