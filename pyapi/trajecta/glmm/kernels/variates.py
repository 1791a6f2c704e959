"""Random numbers for whole vectors.

NumPy's generators give one number at a time, which no loop can vectorise. Here the chain's
generator gives a key, and number i is the i-th output of SplitMix64 (Steele, Lea and Flood 2014)
started from it.
"""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from trajecta.inference.compiled import inner, log, polynomial, scalar, series

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SINE_SERIES = series((-1) ** n / math.factorial(2 * n + 1) for n in range(10))


@inner
def new_key(rng: Generator) -> int:
    return int(rng.random() * 2.0**53)


@scalar
def uniform_at(key: int, i: int) -> float:
    """Strictly between 0 and 1."""
    bits = np.uint64(key) + np.uint64(i) * _STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11)) | 1) * 2.0**-53


@scalar
def normal_at(key: int, i: int) -> float:
    """By Box and Muller's method, from uniforms i and i + 1."""
    angle = math.pi * (uniform_at(key, i) - 0.5)
    sine = angle * polynomial(_SINE_SERIES, angle * angle)
    return sine * math.sqrt(-2.0 * log(uniform_at(key, i + 1)))


@inner
def add_normals(out: ndarray, sd: float, rng: Generator) -> None:
    key = new_key(rng)
    for i in range(out.size):
        out[i] += sd * normal_at(key, 2 * i)


@inner
def add_exponentials(out: ndarray, rng: Generator) -> None:
    key = new_key(rng)
    for i in range(out.size):
        out[i] -= log(uniform_at(key, i))
