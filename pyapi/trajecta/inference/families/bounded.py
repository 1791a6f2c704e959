"""A score with a floor and a ceiling.

The predictor plus logistic noise is the logit of a share. Each possible score owns an equal part
of (0, 1), as in the coarsened models of Lesaffre, Rizopoulos and Tsonaka (2007).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from scipy.special import expit, logit, xlogy

from trajecta.errors import SettingError
from trajecta.inference.compiled import exp, log, softplus_sum
from trajecta.inference.families.base import FAR, Family, expected_steps

_MAX_STEPS, _STEPS_IF_CONTINUOUS = 300, 100
_ANYWHERE = 3000  # places that a value off the grid might take


@dataclass(frozen=True)
class Bounded(Family):
    """A score from ``lower`` to ``upper``, both of which can occur. Its ``step`` is found from the
    data: usually one point, or a hundredth of the range for a continuous scale. A value between
    steps, such as a prorated total, is used as it is."""

    lower: float
    upper: float
    step: float | None = None

    name = "bounded"
    requirement = "within its range"
    example = 'tj.Bounded(0, 30), or { family = "bounded", lower = 0, upper = 30 } in a file'
    link = "logit of the score"

    def __post_init__(self) -> None:
        if not -np.inf < self.lower < self.upper < np.inf:
            raise SettingError(f"A score's range must rise, not go {self.lower} to {self.upper}.")
        count = 1.0 if self.step is None else (self.upper - self.lower) / (self.step or np.inf)
        if not (1 <= round(count) <= _MAX_STEPS and np.isclose(count, round(count))):
            raise SettingError(f"step must divide the range into 1 to {_MAX_STEPS} equal parts.")

    @property
    def _n_steps(self) -> int:
        return round((self.upper - self.lower) / (self.step or np.nan))

    def _share(self, y: ndarray) -> ndarray:
        return (y - self.lower) / (self.upper - self.lower)

    def learn(self, y: ndarray, censored: ndarray) -> Self:
        if self.step is not None:
            return self
        inside, rows = np.unique(
            self._share(y[self.open_side(y, censored) == 0]), return_counts=True
        )

        def fit(count: int) -> float:
            """The log-likelihood of values that are either on this grid or anywhere."""
            nearest = np.clip(np.round(inside * count), 1, count - 1)
            on = rows @ (np.abs(inside * count - nearest) < 0.002) / rows.sum()
            return (
                -np.inf if on < 0.5 else xlogy(on, on / count) + xlogy(1 - on, (1 - on) / _ANYWHERE)
            )

        count = max(range(2, _MAX_STEPS + 1), key=fit) if inside.size else 1
        if inside.size and fit(count) == -np.inf:
            count = _STEPS_IF_CONTINUOUS
        return replace(self, step=(self.upper - self.lower) / count)

    def allows(self, y: ndarray) -> ndarray:
        return (y >= self.lower) & (y <= self.upper)

    def shape_prior(self) -> tuple[ndarray, ndarray]:
        """Of the log of the noise's scale."""
        return np.array([-1.5]), np.array([2.0])

    def report(self, outcome: str, shape: ndarray, origin: ndarray) -> dict[str, ndarray]:
        return {f"sigma({outcome})": np.exp(shape[..., 0]) * np.pi / np.sqrt(3)}

    def encode(self, y: ndarray, censored: ndarray) -> tuple[ndarray, ndarray]:
        """The thresholds on either side of each value."""
        n, place = self._n_steps, self._share(y) * self._n_steps
        low, high = np.clip(logit(np.clip([place, place + 1], 0, n + 1) / (n + 1)), -FAR, FAR)
        return low, high

    @staticmethod
    def kernel(
        y: ndarray, side: ndarray, eta: ndarray, shape: ndarray, whole: bool, out: ndarray
    ) -> None:
        inverse = exp(-shape[0])
        for j in range(y.size):
            out[j] = -softplus_sum((eta[j] - side[j]) * inverse, (y[j] - eta[j]) * inverse)
        for j in range(y.size if whole else 0):
            out[j] += log(max(1.0 - exp(max((y[j] - side[j]) * inverse, -50.0)), 1e-300))

    def start(self, y: ndarray, offset: ndarray, series: ndarray) -> ndarray:
        return logit((self._share(y) * self._n_steps + 0.5) / (self._n_steps + 1))

    def open_side(self, y: ndarray, censored: ndarray) -> ndarray:
        return 1.0 * (y == self.upper) - (y == self.lower)

    def _score(self, steps: ndarray) -> ndarray:
        score = self.lower + steps * (self.upper - self.lower) / self._n_steps
        return np.minimum(score, self.upper)  # rounding could pass it

    def mean(self, eta: ndarray, shape: ndarray) -> ndarray:
        n, inverse = self._n_steps, np.exp(-shape[:, 0])
        edges = np.outer(logit(np.arange(1, n + 1) / (n + 1)), inverse)
        return self._score(expected_steps(eta * inverse, edges, np.ones(n)))

    def sample(self, eta: ndarray, shape: ndarray, rng: np.random.Generator) -> ndarray:
        share = expit(eta + np.exp(shape[:, 0]) * rng.logistic(size=eta.shape))
        return self._score(np.floor(share * (self._n_steps + 1)))
