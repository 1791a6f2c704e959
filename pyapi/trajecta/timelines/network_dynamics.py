"""How a pathology grows and spreads on a network, as a constraint on Gaussian-process curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from trajecta.errors import SettingError
from trajecta.timelines.blocks import Asymptotes
from trajecta.timelines.course import Parameters
from trajecta.timelines.gp_family import Layout, ProcessFamily
from trajecta.timelines.marginal import Free
from trajecta.timelines.panel import Panel

Connections: TypeAlias = Mapping[str, Mapping[str, float]] | pd.DataFrame
DYNAMICS = ("diffusion", "reaction_diffusion", "acp")
_POINTS_PER_SLACK = 25  # more points than this share the weight of so many
_STEEPNESS = 10.0  # of the thresholds of "acp", per unit of concentration
_EDGE_SD = 0.5  # of an edge's log rate, about the one that its strength implies


@dataclass(frozen=True, eq=False)
class Network:
    ends: np.ndarray  # (2, edge): the places of the outcomes
    strengths: np.ndarray  # with a mean of 1

    @classmethod
    def read(cls, given: Connections, names: Sequence[str]) -> Self:
        example = "such as {'hippocampus': {'amygdala': 1.0}}, or a square table with their names"
        try:
            table = pd.DataFrame(given).astype(float)
        except (TypeError, ValueError):
            raise SettingError(
                f"network must give strengths between outcomes, {example}."
            ) from None
        if unknown := [name for name in [*table.index, *table] if name not in names]:
            raise SettingError(f"network names {unknown[0]!r}. Use the outcomes, {example}.")
        if table.index.has_duplicates or table.columns.has_duplicates:
            raise SettingError("network names an outcome twice. Give each one row and column.")
        matrix = table.reindex(index=names, columns=names).to_numpy()
        if (matrix < 0).any() or np.isinf(matrix).any():
            raise SettingError("The strengths in network must be finite, and zero or more.")
        for a, b in np.argwhere(np.abs(matrix - matrix.T) > 1e-6 * np.fmax(matrix, matrix.T)):
            raise SettingError(
                f"network gives {names[a]!r} and {names[b]!r} two different strengths. "
                "Connections have no direction: make it symmetric, or give each pair once."
            )
        matrix = np.triu(np.nan_to_num(np.fmax(matrix, matrix.T)), 1)
        if not matrix.any():
            raise SettingError(f"network connects no two outcomes. Give strengths, {example}.")
        ends = np.array(np.nonzero(matrix))
        return cls(ends, matrix[*ends] / matrix[*ends].mean())


def rates_of_change(level: np.ndarray, ends: np.ndarray, system: Parameters) -> np.ndarray:
    """The system's right-hand side at concentrations of (vector, region, point)."""
    mobile, growing = level, level * (1 - level)
    if "plateau" in system:
        growing = level * expit(_STEEPNESS * (system["plateau"][:, :, None] - level))
        mobile = growing * expit(_STEEPNESS * (level - system["trigger"][:, :, None]))
    regions = np.eye(level.shape[1])
    incidence = regions[ends[0]] - regions[ends[1]]
    change = -incidence.T @ (system["transfer"][:, :, None] * (incidence @ mobile))
    return change + system["growth"][:, :, None] * growing if "growth" in system else change


class NetworkFamily(ProcessFamily):
    """At each of many points, the curves are "seen" to obey the system, up to ``slack``."""

    def __init__(
        self,
        panel: Panel,
        layout: Layout,
        *,
        slopes: bool,
        network: Network,
        dynamics: str,
        slack: float,
        levels: np.ndarray,
    ) -> None:
        """``levels`` has each outcome's values at concentrations 0 and 1, or NaN to learn them."""
        self.network, self.slack, self.levels = network, slack, levels
        self.scales = Asymptotes(np.isnan(levels[:, 0]))
        # Not before the visits begin: run backwards, diffusion explodes.
        points = np.linspace(layout.first, 1, round(1.2 * layout.sds.shape[1]))
        per_region = np.log(panel.n_outcomes / (2 * network.strengths.size))
        free = self.scales.free | {
            "log_transfer": Free(per_region - 1, 2.0, per_region - 1),
            "edges": Free(np.zeros(network.strengths.size), _EDGE_SD),
        }
        if dynamics != "diffusion":
            free["log_growth"] = Free(1.0, 2.0, 1.0)
        if dynamics == "acp":
            for name, usual in (("trigger", 0.3), ("plateau", 0.7)):
                free[name] = Free(np.full(panel.n_outcomes, usual), 0.2, usual)
        super().__init__(panel, layout, slopes, points, free)

    def _system(self, free: Parameters) -> Parameters:
        """Its rates are free per half of the domain, where they are of order one."""
        half = self.layout.domain[1]
        system: Parameters = {name: free[name] for name in ("trigger", "plateau") if name in free}
        relative = self.network.strengths * np.exp(free["edges"])
        system["transfer"] = np.exp(free["log_transfer"])[:, None] * relative / half
        if "log_growth" in free:
            system["growth"] = np.exp(free["log_growth"])[:, None] / half
        return system

    def _scale(self, free: Parameters) -> tuple[np.ndarray, np.ndarray]:
        (floor, height), (none, full) = self.scales.build(free), self.levels.T
        return np.where(np.isnan(none), floor, none), np.where(np.isnan(none), height, full - none)

    def build(self, free: Parameters) -> Parameters:
        floor, height = self._scale(free)
        return super().build(free) | self._system(free) | {"floor": floor, "height": height}

    def wanted_slopes(self, values: np.ndarray, free: Parameters) -> np.ndarray:
        floor, height = (part[:, :, None] for part in self._scale(free))
        change = rates_of_change((values - floor) / height, self.network.ends, self._system(free))
        return height * change * self.layout.domain[1]

    def gap_density(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        precision = _POINTS_PER_SLACK / (gaps.shape[1] * self.slack**2)
        return -precision * gaps**2 / 2, -precision * gaps, np.full_like(gaps, precision)
