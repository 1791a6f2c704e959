"""What a model's columns, terms and drugs are, with no estimates and no patients."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from trajecta.cohort import columns
from trajecta.cohort.covariates import read_covariates
from trajecta.cohort.design import Design

WEEKS_PER_YEAR = 52  # as in the paper's appendix
REFERENCE_WEEKS = 12.0
MARGIN_SHARE = 1 / 140  # half a point of ADAS-cog


@dataclass(frozen=True, eq=False)
class Terms:
    """One formula's columns. The intercept is the value where they equal ``centre``."""

    design: Design
    centre: np.ndarray

    @property
    def labels(self) -> list[str]:
        return self.design.labels

    @property
    def covariates(self) -> list[str]:
        return self.design.formula.covariates

    def matrix(self, covariates: pd.DataFrame) -> np.ndarray:
        return self.design.matrix(covariates) - self.centre


@dataclass(frozen=True, eq=False)
class Columns:
    """What it takes to read a table."""

    outcome: str
    subject: str
    time: str
    study: str
    drug: str
    dose: str
    placebo: bool | str
    dropout_time: str | None
    dropped: str
    bounds: tuple[float, float]
    margin: float
    levels: dict[str, list[Any] | None]  # by covariate, its categories

    @property
    def span(self) -> float:
        return self.bounds[1] - self.bounds[0]

    def share(self, scores: np.ndarray) -> np.ndarray:
        """Of the range. The beta density is not finite at a bound, so such a score moves inside."""
        share, margin = (scores - self.bounds[0]) / self.span, self.margin / self.span
        return np.where(share <= 0, margin, np.where(share >= 1, 1 - margin, share))


@dataclass(frozen=True, eq=False)
class Specification(Columns):
    higher_is_worse: bool
    per_year: float  # units of time
    reference_time: float  # when a symptomatic effect is stated
    baseline: Terms
    slope: Terms
    dropout: Terms | None
    dropout_by_arm: bool
    drugs: list[str]
    reference_doses: list[float]
    dose_response: list[bool]  # whether each drug was seen at several doses
    modifying: list[bool]  # whether each drug may also slow the decline
    several_studies: bool
    reference_score: float  # the baseline at which a benefit in points is stated
    limits: dict[str, Any] = field(default_factory=dict)  # by covariate, its possible range
    last_time: float | None = None  # of the data, if known

    @property
    def better(self) -> float:
        """The sign of an improvement."""
        return -1.0 if self.higher_is_worse else 1.0

    @property
    def parts(self) -> list[Terms]:
        return [self.baseline, self.slope, *([self.dropout] if self.dropout else [])]

    @property
    def course_covariates(self) -> list[str]:
        return list(dict.fromkeys(self.baseline.covariates + self.slope.covariates))

    def to_score(self, logits: Any) -> Any:
        return self.bounds[0] + self.span * expit(logits)

    def to_logit(self, score: Any) -> Any:
        return logit((score - self.bounds[0]) / self.span)

    def read_covariates(self, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        read = read_covariates(table, {name: self.levels[name] for name in names})
        for name in self.limits.keys() & set(names) & set(table):
            low, high = self.limits[name]
            outside, remedy = (read[name] < low) | (read[name] > high), "Correct them."
            columns.refuse(table[name], outside, f"value(s) outside {low} to {high}", remedy)
        return read

    def covariates(self, patients: pd.DataFrame, with_dropout: bool = False) -> pd.DataFrame:
        """Of patients to be simulated, who need them all."""
        extra = self.dropout.covariates if with_dropout and self.dropout else []
        names = list(dict.fromkeys(self.course_covariates + extra))
        columns.require_columns(patients, names, "The table of patients")
        read = self.read_covariates(patients, names)
        for name in names:
            columns.refuse(patients[name], read[name].isna(), "gap(s)", "Fill them in.")
        return read

    def dropout_matrix(self, covariates: pd.DataFrame, drug: np.ndarray) -> np.ndarray:
        """``drug`` is each patient's place among the drugs, or -1."""
        if not self.dropout:
            return np.ones((len(covariates), 1))
        by_arm = drug[:, None] == np.arange(len(self.drugs) if self.dropout_by_arm else 0)
        return np.hstack([self.dropout.matrix(covariates), by_arm])

    def to_state(self) -> dict[str, Any]:
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        for name, terms in state.items():
            if isinstance(terms, Terms):
                state[name] = {"design": terms.design.to_state(), "centre": terms.centre}
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        terms: dict[str, Any] = {
            name: Terms(Design.from_state(state[name]["design"]), state[name]["centre"])
            for name in ("baseline", "slope", "dropout")
            if state[name]
        }
        terms["bounds"] = tuple(state["bounds"])
        return cls(**state | terms)
