"""How an outcome is distributed around its linear predictor."""

from typing import Protocol

import numpy as np
from scipy.special import expit


class Family(Protocol):
    name: str
    requirement: str  # what every value must be, for error messages

    def allows(self, y: np.ndarray) -> np.ndarray: ...

    def mean(self, eta: np.ndarray) -> np.ndarray: ...

    def sample(
        self, mean: np.ndarray, sigma: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray: ...


class Gaussian:
    name = "gaussian"
    requirement = "a finite number"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return np.isfinite(y)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def sample(self, mean: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return mean + sigma * rng.standard_normal(mean.shape)


class Bernoulli:
    name = "bernoulli"
    requirement = "0 or 1"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) | (y == 1)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def sample(self, mean: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(mean.shape) < mean).astype(float)


class Poisson:
    name = "poisson"
    requirement = "a whole number, zero or more"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y == np.round(y))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, 40.0))  # the generator refuses rates past 2^63

    def sample(self, mean: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(mean).astype(float)


FAMILIES: dict[str, Family] = {f.name: f for f in (Gaussian(), Bernoulli(), Poisson())}
