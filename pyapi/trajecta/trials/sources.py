"""Models as a trial sees them: patients and regimens go in, and courses come out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from trajecta.trials.criteria import Criteria
from trajecta.trials.treatments import Regimen


@dataclass(frozen=True, eq=False)
class Order:
    """Candidates for some trials, by row."""

    patients: pd.DataFrame
    trial: np.ndarray
    arm: np.ndarray
    regimens: Sequence[Regimen]
    visits: np.ndarray
    screening: Criteria  # criteria on outcomes, which are measured anew at baseline
    seed: int


@dataclass(frozen=True, eq=False)
class Courses:
    """By candidate, had nobody left."""

    scores: np.ndarray  # at baseline and then each visit
    effects: np.ndarray  # at each visit: what their regimen adds to the first one
    leaves: np.ndarray  # later visits are missed
    eligible: np.ndarray
    baselines: pd.DataFrame  # of all the model's outcomes
    by_regimen: np.ndarray | None = None  # of a pooled source: ``scores`` under each regimen


class Source(Protocol):
    subject: str
    time: str
    study: str | None
    outcome: str
    better: float  # the sign of an improvement
    # Whether an order has one draw of the parameters, and every regimen's scores for each patient.
    pooled: bool

    @property
    def note(self) -> str: ...

    def trials_at_once(self, n_patients: int) -> int: ...

    def courses(self, order: Order) -> Courses: ...
