"""Models as a trial sees them: patients and regimens go in, and courses come out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.errors import DataError
from trajecta.trials.recruitment import admitted
from trajecta.trials.treatments import (
    DiseaseModifying,
    Regimen,
    Symptomatic,
    Treatment,
    drug_place,
)

VARIATIONS = {
    "typical": "Every trial takes place in a typical study.",
    "study": "Each trial is a new study, with its own rate of decline and its own spread.",
    "posterior": "Each trial is a new study, under a new draw from the posterior if there is one.",
}
_PATIENTS_AT_ONCE = 40_000
_TRIALS_PER_DRAW = 10


@dataclass(frozen=True, eq=False)
class Order:
    """Candidates for some trials, by row."""

    patients: pd.DataFrame
    trial: np.ndarray
    arm: np.ndarray
    regimens: Sequence[Regimen]
    visits: np.ndarray
    screening: Mapping[str, Any]  # criteria on outcomes, which are measured anew at baseline
    seed: int


@dataclass(frozen=True, eq=False)
class Courses:
    """By candidate, had nobody left."""

    scores: np.ndarray  # at baseline and then each visit
    effects: np.ndarray  # at each visit: what their regimen adds to the first one
    leaves: np.ndarray  # later visits are missed
    eligible: np.ndarray
    baselines: pd.DataFrame  # of all the model's outcomes
    shifts: np.ndarray | None = None  # of an additive source: ``effects`` by regimen


class Source(Protocol):
    subject: str
    time: str
    outcome: str
    better: float  # the sign of an improvement
    # Whether drugs only shift the scores. If so, an order has one draw of the parameters.
    additive: bool
    note: str

    def trials_at_once(self, n_patients: int) -> int: ...

    def courses(self, order: Order) -> Courses: ...


class TreatedModel:
    """A model of treatment, studies and dropout too, which has ``simulate_trials``."""

    additive = False

    def __init__(self, model: Any, variation: str, own_dropout: bool) -> None:
        spec = model.specification_
        self.subject, self.time, self.outcome = spec.subject, spec.time, spec.outcome
        self.model, self.variation, self.own_dropout = model, variation, own_dropout
        self.better, self.note = spec.better, VARIATIONS[variation]

    def trials_at_once(self, n_patients: int) -> int:
        return int(np.clip(_PATIENTS_AT_ONCE // n_patients, 1, 250))

    def courses(self, order: Order) -> Courses:
        times = np.concatenate([np.zeros(1 + bool(order.screening)), order.visits])
        found = self.model.simulate_trials(
            order.patients,
            order.trial,
            order.arm,
            order.regimens,
            times,
            self.variation,
            order.seed,
            dropout=self.own_dropout,
        )
        scores = found.scores[:, -1 - len(order.visits) :]
        return Courses(
            scores,
            (found.expected - found.expected_control)[:, -len(order.visits) :],
            found.dropout,
            admitted(pd.DataFrame({self.outcome: found.scores[:, 0]}), order.screening),
            pd.DataFrame({self.outcome: scores[:, 0]}),
        )


@dataclass(eq=False)
class NaturalHistory:
    """Any model with ``simulate(patients, times, random_state)``. Drugs shift its scores."""

    model: Any
    subject: str
    time: str
    outcome: str = ""
    outcomes: Sequence[str] = ()
    better: float = 1.0
    additive: bool = True
    note: str = (
        f"The model draws new parameters and patients for every {_TRIALS_PER_DRAW} trials. A drug "
        "shifts all its patients' scores alike, with no regard to the scale's bounds."
    )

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
        values = columns.numeric_column(visits[self.outcome]).reshape(-1, len(times))[:, extra:]
        if np.isnan(values).any():
            raise DataError(f"The model simulated gaps in {self.outcome!r}.", self.outcome)
        eligible = admitted(visits[:: len(times)], order.screening)
        mean = values[eligible].mean(axis=0) if eligible.any() else np.zeros(len(grid))
        shifts = np.zeros((len(order.regimens), len(grid)))
        for shift, regimen in zip(shifts, order.regimens, strict=True):
            shift += sum(self._shift(t, grid, mean) for t in regimen if t.dose != 0)
        kept = np.isin(grid, [0, *order.visits])
        added = (shifts - shifts[0])[:, kept][:, 1:]
        return Courses(
            (values + shifts[order.arm])[:, kept],
            added[order.arm],
            np.full(len(values), np.inf),
            eligible,
            visits[list(self.outcomes)][extra :: len(times)].reset_index(drop=True),
            added,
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
        ratio = 1.0 if treatment.dose is None else treatment.dose / drug.reference_dose
        final = drug.effect * (1 + drug.et50 / (drug.at or 1)) * ratio**drug.dose_exponent
        return self.better * final * treatment.symptomatic_course(times, drug.et50, drug.washout)
