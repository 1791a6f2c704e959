"""What an engine is given, and what it returns. Nothing here has a name or a unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class OutcomeArrays:
    """One outcome's observations: eta = offset + design @ coefficients + random part."""

    family: str
    y: np.ndarray
    subject: np.ndarray  # codes from 0
    design: np.ndarray  # (row, column)
    random: np.ndarray  # the columns whose coefficients also vary by subject
    offset: np.ndarray


@dataclass(frozen=True, eq=False)
class OutcomePrior:
    mean: np.ndarray  # per coefficient
    sd: np.ndarray
    effect_scale: np.ndarray  # per random effect: the rough size of its SD
    residual_scale: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Outcomes whose random effects share one covariance matrix, with their priors."""

    outcomes: Sequence[OutcomeArrays]
    priors: Sequence[OutcomePrior]
    effect_df: float
    residual_df: float
    shape: float
    rate: float  # for a scale of 1

    @property
    def effect_rate(self) -> np.ndarray:
        return self.rate / np.concatenate([prior.effect_scale for prior in self.priors]) ** 2

    @property
    def residual_rate(self) -> np.ndarray:
        return self.rate / np.array([prior.residual_scale for prior in self.priors]) ** 2


@dataclass(frozen=True, eq=False)
class Draws:
    """Population parameters, outcomes in order. Leading axes count chains and draws."""

    coefficients: np.ndarray
    sigma: np.ndarray  # per outcome; 1 unless Gaussian
    covariance: np.ndarray

    def pack(self) -> np.ndarray:
        """One vector per draw."""
        covariance = self.covariance.reshape(*self.sigma.shape[:-1], -1)
        return np.concatenate([self.coefficients, self.sigma, covariance], axis=-1)

    @classmethod
    def unpack(cls, packed: np.ndarray, outcomes: Sequence[OutcomeArrays]) -> Self:
        n_coefficients = sum(outcome.design.shape[1] for outcome in outcomes)
        n_effects = sum(outcome.random.size for outcome in outcomes)
        coefficients, sigma, covariance = np.split(
            packed, [n_coefficients, n_coefficients + len(outcomes)], axis=-1
        )
        return cls(
            coefficients, sigma, covariance.reshape(*packed.shape[:-1], n_effects, n_effects)
        )


def spans(sizes: Sequence[int]) -> list[slice]:
    """Where consecutive parts of these sizes lie."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def linear_predictor(
    outcomes: Sequence[OutcomeArrays], k: int, draws: Draws, effects: np.ndarray
) -> np.ndarray:
    """Outcome k's, as (row, draw), given ``effects`` as (effect, subject, draw)."""
    outcome = outcomes[k]
    coefficients = draws.coefficients[:, spans([o.design.shape[1] for o in outcomes])[k]]
    eta = outcome.design @ coefficients.T
    eta += outcome.offset[:, None]
    own = effects[spans([o.random.size for o in outcomes])[k]]
    for column, effect in zip(outcome.random, own, strict=True):
        eta += outcome.design[:, column, None] * effect[outcome.subject]
    return eta
