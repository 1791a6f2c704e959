"""The source for a model of untreated patients, to which drugs are added here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trajecta.cohort import columns
from trajecta.errors import DataError
from trajecta.trials.criteria import admitted
from trajecta.trials.sources import Courses, Order
from trajecta.trials.treatments import DiseaseModifying, Symptomatic, Treatment, drug_place

_TRIALS_PER_DRAW = 10
_PROBITS = np.sinh(np.linspace(-2.6, 2.6, 41))  # shifts that are tried, closest together near 0


@dataclass(eq=False)
class NaturalHistory:
    """Any model with ``simulate(patients, times, random_state)``."""

    model: Any
    subject: str
    time: str
    outcome: str = ""
    outcomes: Sequence[str] = ()
    better: float = 1.0
    words: Sequence[str] = ()  # the outcome's levels in order, if it is not a number
    span: float | None = None  # of the outcome, if it has steps or bounds
    study: str | None = None
    pooled: bool = True

    @property
    def note(self) -> str:
        how = "alike" if self.span is None else "alike on a probit scale, so they stay possible"
        coding = ", ".join(f"{word} as {place}" for place, word in enumerate(self.words))
        return (
            f"The model draws new parameters and patients for every {_TRIALS_PER_DRAW} trials. A "
            f"drug shifts all its patients' scores {how}."
            + (f" {self.outcome} counts {coding}." if coding else "")
        )

    def scores(self, visits: pd.DataFrame) -> np.ndarray:
        column = visits[self.outcome]
        if self.words:
            return columns.level_codes(column, list(self.words)).astype(float)
        return columns.numeric_column(column)

    def trials_at_once(self, n_patients: int) -> int:
        return _TRIALS_PER_DRAW

    def visits(self, patients: pd.DataFrame, times: np.ndarray, seed: int) -> pd.DataFrame:
        """By patient and then time. ``times`` count from each patient's own time at entry."""
        patients = patients.assign(**{self.subject: np.arange(len(patients))})
        entry = columns.numeric_column(patients[self.time])
        at: Any = list(entry[0] + times)
        if np.ptp(entry):
            ids = patients[self.subject].to_numpy().repeat(len(times))
            at = pd.DataFrame({self.subject: ids, self.time: (entry[:, None] + times).ravel()})
        visits = self.model.simulate(patients, at, seed)
        columns.require_columns(visits, [self.subject, self.time], "What the model simulates")
        if len(visits) != len(patients) * len(times):
            raise DataError(
                f"The model simulated {len(visits):,} visits of {len(patients):,} patients at "
                f"{len(times)} times. It must return them all: dropout is the simulator's work."
            )
        return visits.iloc[np.lexsort((visits[self.time], visits[self.subject]))]

    def courses(self, order: Order) -> Courses:
        slowed = [t for r in order.regimens for t in r if isinstance(t.drug, DiseaseModifying)]
        turns = [end for t in slowed for end in (t.start, t.stop or 0)]
        grid = np.unique(np.clip([0, *order.visits, *turns], 0, order.visits[-1]))
        extra = int(bool(order.screening))
        times = np.concatenate([np.zeros(extra), grid])
        visits = self.visits(order.patients, times, order.seed)
        values = self.scores(visits).reshape(-1, len(times))[:, extra:]
        if np.isnan(values).any():
            raise DataError(f"The model simulated gaps in {self.outcome!r}.", self.outcome)
        eligible = admitted(visits[:: len(times)], order.screening)
        mean = values[eligible].mean(axis=0) if eligible.any() else np.zeros(len(grid))
        shifts = np.zeros((len(order.regimens), len(grid)))
        for shift, regimen in zip(shifts, order.regimens, strict=True):
            shift += sum(self._shift(t, grid, mean) for t in regimen if t.dose != 0)
        kept = np.isin(grid, [0, *order.visits])
        values, shifts = values[:, kept], shifts[:, kept]
        by_regimen = values + shifts[:, None]
        if self.span is not None and eligible.any():
            rng = np.random.default_rng([order.seed, 1])  # apart from the model's own numbers
            by_regimen[:, eligible] = _shifted_on_scale(values[eligible], shifts, rng)
        scores = by_regimen[order.arm, np.arange(len(values))]
        baselines = visits[list(self.outcomes)][extra :: len(times)].reset_index(drop=True)
        return Courses(
            scores,
            (scores - by_regimen[0])[:, 1:],
            np.full(len(values), np.inf),
            eligible,
            baselines.assign(**{self.outcome: values[:, 0]}),
            by_regimen,
        )

    def _shift(self, treatment: Treatment, times: np.ndarray, mean: np.ndarray) -> np.ndarray:
        drug = treatment.drug
        if isinstance(drug, DiseaseModifying):
            start = treatment.start
            reached = np.interp(start + treatment.time_on(times), times, mean)
            return -drug.share * (reached - np.interp(start, times, mean))
        if isinstance(drug, str):
            drug_place(drug, [])
        assert isinstance(drug, Symptomatic)
        if drug.unit != "points" or drug.from_score is not None:
            raise DataError("With this model, state `effect` in points and without `from_score`.")
        if drug.et50 and drug.at is None:
            raise DataError(
                f"With this model, a drug with an et50 needs `at`: the {self.time!r} since its "
                "start at which it reaches `effect`."
            )
        if self.span is not None and abs(drug.effect) >= self.span:
            raise DataError(
                f"effect={drug.effect:g} is as large as the whole range of {self.outcome!r}. It is "
                "a change in the mean: of a binary outcome, give a share such as 0.1."
            )
        return self.better * drug.effect * treatment.relief(times, 1)


def _shifted_on_scale(
    values: np.ndarray, shifts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(regimen, patient, time), from ``values`` by patient and ``shifts`` of the mean by regimen.

    Every patient's normal score moves by the same amount, and they take the value that is found at
    their new rank. For a binary or ordinal outcome, that is a probit model of the drug.
    """
    n, moved = len(values), np.tile(values, (len(shifts), 1, 1))
    normal = special.ndtri((np.arange(n) + 0.5) / n)

    def ranks(probits: Any) -> np.ndarray:
        return np.minimum(special.ndtr(normal + probits) * n, n - 1).astype(int)

    tried = ranks(_PROBITS[:, None])
    for time in np.flatnonzero(shifts.any(axis=0)):
        order = np.lexsort((rng.random(n), values[:, time]))
        ranked = values[order, time]
        gains = ranked[tried].mean(axis=1) - ranked.mean()
        for regimen in np.flatnonzero(shifts[:, time]):
            probits = np.interp(shifts[regimen, time], gains, _PROBITS)
            moved[regimen, order, time] = ranked[ranks(probits)]
    return moved
