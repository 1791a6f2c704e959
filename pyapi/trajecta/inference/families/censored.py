"""Gaussian values of which some are known only to lie beyond an assay's limit."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.polynomial import chebyshev
from scipy.special import erfcx, ndtr

from trajecta.errors import SettingError
from trajecta.inference.compiled import exp, log, polynomial, scalar, series
from trajecta.inference.families.gaussian import Gaussian


def _log_tail_factor(u: Any) -> Any:
    t = (u + 1) / 2
    return np.log(erfcx(2 / t - 2) / t)


_TAIL_SERIES = series(chebyshev.cheb2poly(chebyshev.chebinterpolate(_log_tail_factor, 25)))


@scalar
def log_normal_cdf(z: float) -> float:
    """It vectorises. With t = 2 / (2 + x), erfc(x) is t exp(-x^2) times a smooth function of t."""
    t = 2.0 / (2.0 + abs(z) * math.sqrt(0.5))
    power = polynomial(_TAIL_SERIES, 2.0 * t - 1.0) - 0.5 * z * z
    factor = 0.5 * t if z < 0 else 1.0 - 0.5 * t * exp(max(power, -50.0))
    return log(factor) + (power if z < 0 else 0.0)


@dataclass(frozen=True)
class Censored(Gaussian):
    """A value at or beyond a limit counts as "at least that far out". Forecasts stop there too.

    The limits are in the column's own units, even for ``log(column) ~ ...``. Where the table has
    ``<column>_censored`` (-1, 0 or 1), that marks the rows and the limits may be left out.
    """

    lower: float | None = None
    upper: float | None = None

    name = "censored"
    example = 'tj.Censored(upper=1700), or { family = "censored", upper = 1700 } in a file'

    def __post_init__(self) -> None:
        if not self.limits[0] < self.limits[1]:
            raise SettingError(f"The lower limit, {self.lower}, must be below the upper one.")

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.lower is None else self.lower,
            np.inf if self.upper is None else self.upper,
        )

    def learn(self, y: ndarray, censored: ndarray) -> Self:
        """A limit holds for everyone only if nobody was measured beyond it."""
        lower = float(y.min()) if (y[censored < 0] == y.min()).any() else None
        upper = float(y.max()) if (y[censored > 0] == y.max()).any() else None
        return replace(
            self,
            lower=lower if self.lower is None else self.lower,
            upper=upper if self.upper is None else self.upper,
        )

    @staticmethod
    def kernel(
        y: ndarray, side: ndarray, eta: ndarray, shape: ndarray, whole: bool, out: ndarray
    ) -> None:
        constant, log_sd, inverse = 0.5 * math.log(2 * math.pi), shape[0], math.exp(-shape[0])
        for j in range(y.size):
            z = (eta[j] - y[j]) * inverse
            beyond = log_normal_cdf(side[j] * z)
            out[j] = beyond if side[j] != 0 else -0.5 * z * z - constant - log_sd

    def censoring(self, values: ndarray) -> ndarray:
        return 1.0 * (values >= self.limits[1]) - (values <= self.limits[0])

    def mean(self, eta: ndarray, shape: ndarray) -> ndarray:
        sigma, mean = np.exp(shape[:, 0]), eta
        for limit, side in ((self.lower, -1), (self.upper, 1)):
            if limit is not None:
                z = side * (eta - limit) / sigma
                mean = mean - side * sigma * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        return np.clip(mean, *self.limits)

    def sample(self, eta: ndarray, shape: ndarray, rng: np.random.Generator) -> ndarray:
        return np.clip(super().sample(eta, shape, rng), *self.limits)
