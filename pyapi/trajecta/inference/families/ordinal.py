"""Ordered stages, by proportional odds: the predictor plus logistic noise, cut at thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy import ndarray

from trajecta.cohort.design import level_label
from trajecta.errors import DataError, SettingError
from trajecta.inference.compiled import exp, log, softplus_sum
from trajecta.inference.families.base import FAR, Family, expected_steps

MAX_LEVELS = 30


@dataclass(frozen=True)
class Ordinal(Family):
    """``levels`` lists the scale in order, with any that the training data lacks. Text levels are
    forecast as their places, counted from 0."""

    levels: Sequence[float] | Sequence[str] = ()
    anchor: int = 0  # the threshold that is held at zero while sampling; learned

    name = "ordinal"
    requirement = "a level that it was fitted on or that tj.Ordinal(levels=[...]) lists"
    example = 'tj.Ordinal([0, 1, 2]), or { family = "ordinal", levels = [0, 1, 2] } in a file'
    link = "log odds of a higher level"
    effect_scale = 3.0
    rescalable = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))
        if len(set(self.levels)) < len(self.levels) or (np.diff(self.values) <= 0).any():
            raise SettingError(f"Levels must differ, and numbers must rise: not {self.levels}.")

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @property
    def values(self) -> ndarray:
        return np.array(range(len(self.levels)) if self.is_text else self.levels, dtype=float)

    def learn(self, y: ndarray, censored: ndarray) -> Self:
        known = self if self.levels else replace(self, levels=np.unique(y).tolist())
        if len(known.levels) > MAX_LEVELS:
            raise DataError(
                f"It has {len(known.levels)} levels, and an ordinal outcome may have {MAX_LEVELS}. "
                "Use tj.Bounded(lower, upper) for a score."
            )
        share_below = np.array([np.mean(y <= value) for value in known.values[:-1]])
        return replace(known, anchor=int(np.argmin(np.abs(np.append(share_below, 2) - 0.5))))

    def allows(self, y: ndarray) -> ndarray:
        return np.isin(y, self.values) if self.levels else np.isfinite(y)

    def shape_prior(self) -> tuple[ndarray, ndarray]:
        """Of the logs of the gaps between thresholds."""
        n_gaps = max(0, len(self.levels) - 2)
        return np.full(n_gaps, 0.5), np.full(n_gaps, 1.5)

    def thresholds(self, shape: ndarray) -> ndarray:
        rising = np.cumsum(np.insert(np.exp(shape), 0, 0.0, axis=-1), axis=-1)
        return rising - rising[..., self.anchor, None]

    def report(self, outcome: str, shape: ndarray, origin: ndarray) -> dict[str, ndarray]:
        """As in R's clmm and polr, the thresholds take the intercept's place."""
        return {
            f"threshold({outcome}:{a}|{b})": self.thresholds(shape)[..., place] - origin
            for place, (a, b) in enumerate(pairwise(map(level_label, self.levels)))
        }

    def encode(self, y: ndarray, censored: ndarray) -> tuple[ndarray, ndarray]:
        return np.searchsorted(self.values, y).astype(float), np.full(y.size, float(self.anchor))

    @staticmethod
    def kernel(
        y: ndarray, side: ndarray, eta: ndarray, shape: ndarray, whole: bool, out: ndarray
    ) -> None:
        edges = np.zeros(shape.size + 3)
        for c in range(shape.size):
            edges[c + 2] = edges[c + 1] + exp(shape[c])
        zero = edges[int(side[0]) + 1] if y.size else 0.0
        for c in range(edges.size):
            edges[c] -= zero
        edges[0], edges[-1] = -FAR, FAR
        low = np.empty(y.size)
        for j in range(y.size):
            low[j], out[j] = edges[int(y[j])], edges[int(y[j]) + 1]
        for j in range(y.size):
            out[j] = -softplus_sum(eta[j] - out[j], low[j] - eta[j])
        if whole:
            for c in range(edges.size - 1):
                edges[c] = log(max(1.0 - exp(edges[c] - edges[c + 1]), 1e-300))
            for j in range(y.size):
                out[j] += edges[int(y[j])]

    def open_side(self, y: ndarray, censored: ndarray) -> ndarray:
        return 1.0 * (y == self.values[-1]) - (y == self.values[0])

    def mean(self, eta: ndarray, shape: ndarray) -> ndarray:
        return self.values[0] + expected_steps(eta, self.thresholds(shape).T, np.diff(self.values))

    def sample(self, eta: ndarray, shape: ndarray, rng: np.random.Generator) -> ndarray:
        latent = eta + rng.logistic(size=eta.shape)
        return self.values[sum(latent > edge for edge in self.thresholds(shape).T)]
