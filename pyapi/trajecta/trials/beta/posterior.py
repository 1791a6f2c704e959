"""Draws of the population's parameters, and of the studies that were fitted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from trajecta.trials.beta.kernels.arrays import N_EFFECTS
from trajecta.trials.beta.parameters import Parameters

_MAX_STUDY_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Parameters  # chain after chain
    n_chains: int
    studies: list[str]
    kept: np.ndarray  # the draws whose studies are stored
    departures: np.ndarray  # (kept draw, study, effect), from the typical study

    @classmethod
    def of(
        cls, draws: Parameters, n_chains: int, studies: list[str], departures: np.ndarray
    ) -> Self:
        kept = np.linspace(0, len(draws) - 1, min(len(draws), _MAX_STUDY_DRAWS)).round().astype(int)
        return cls(draws, n_chains, studies, kept, departures[kept].astype(np.float32))

    @classmethod
    def point(cls, values: Parameters) -> Self:
        return cls.of(values, 1, [], np.zeros((1, 0, N_EFFECTS)))

    def choose(self, n_draws: int, rng: np.random.Generator) -> tuple[Parameters, np.ndarray]:
        """Draws, and the fitted studies' departures under each."""
        chosen = np.resize(rng.permutation(self.kept.size), n_draws)
        return self.draws[self.kept[chosen]], self.departures[chosen].astype(float)

    def in_studies(
        self, labels: list[str], n_draws: int, rng: np.random.Generator
    ) -> list[Parameters]:
        """Draws for each of these studies. One that was not fitted is new under every draw."""
        draws, fitted = self.choose(n_draws, rng)
        return [
            draws.in_study(
                fitted[:, self.studies.index(label)]
                if label in self.studies
                else draws.study_departures(rng)
            )
            for label in labels
        ]

    def by_chain(self, named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {label: values.reshape(self.n_chains, -1) for label, values in named.items()}

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"draws": self.draws.map(np.ascontiguousarray).arrays()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = state | {"draws": Parameters(**state["draws"])}
        return cls(**state)
