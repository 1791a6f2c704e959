"""Polya-Gamma weights, given which a logistic likelihood is Gaussian."""

import math

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.layout import LANES, State
from trajecta.glmm.kernels.variates import new_key, normal_at, uniform_at
from trajecta.inference.compiled import exp, inlined, inner, scalar


@scalar
def try_polya_gamma(eta: float, normal: float, uniform: float) -> float:
    """One round of rejection sampling for PG(1, eta): the draw, or -1.

    The proposal is an inverse Gaussian. The acceptance probability is a theta series, whose two
    forms (Devroye 2009) reach double precision in a few terms on either side of x = 1.
    """
    z, half = 0.5 * abs(eta), 0.5 * normal * normal
    small = 1.0 / (z + half + math.sqrt(half * (2.0 * z + half)))
    scaled = uniform * (1.0 + z * small)
    x = small if scaled <= 1.0 else 1.0 / (z * z * small)
    unused = scaled if scaled <= 1.0 else (scaled - 1.0) / (z * small)  # uniform again
    t = exp(max(-4.0 / x if x <= 1.0 else -(math.pi**2) * x, -50.0))
    cube, base = t * t * t, 0.5 * math.pi * x
    series = 1.0 - 3.0 * t + cube * (5.0 - 7.0 * cube)
    factor = base * math.sqrt(base) * exp(min(0.5 / x, 1.0) - 0.25 * math.pi * base)
    return -1.0 if unused > series * (1.0 if x <= 1.0 else factor) else 0.25 * x


@inner
def _try_each(key: int, tilt: ndarray, value: ndarray, count: int) -> None:
    for j in range(count):
        value[j] = try_polya_gamma(tilt[j], normal_at(key, 3 * j), uniform_at(key, 3 * j + 2))


@inlined
def polya_gamma(rng: Generator, eta: ndarray, out: ndarray, s: State) -> None:
    """For one tile of rows."""
    waiting, tilt, value, count = s.waiting, s.by_tile[0], s.by_tile[1], eta.size
    for j in range(count):
        waiting[j], tilt[j] = j, eta[j]
    while count:
        _try_each(new_key(rng), tilt, value, count + -count % LANES)  # whole vectors are faster
        tried, count = count, 0
        for j in range(tried):
            out[waiting[j]] = value[j]
            waiting[count], tilt[count] = waiting[j], tilt[j]
            count += value[j] < 0
