"""What engines see: arrays without names or units.

Every matrix has one row per variable or term, and one column per row of the table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["numeric", "binary", "ordered", "nominal"]
DEFAULT_METHODS = {"numeric": "pmm", "binary": "logreg", "ordered": "polr", "nominal": "polyreg"}


@dataclass(frozen=True)
class Target:
    """A variable, and how it is imputed. Numbers are standardised, and levels count from 0."""

    kind: Kind
    n_levels: int  # 0 for numbers
    method: str | None  # None leaves it to the engine
    per_patient: bool = False
    limits: tuple[float, float] = (-np.inf, np.inf)  # that a donor's value may not be moved past
    step: float = 0.0  # the distance between whole numbers, if it holds no others

    @property
    def width(self) -> int:
        return max(self.n_levels - 1, 1)

    @property
    def chained_method(self) -> str:
        return self.method or DEFAULT_METHODS[self.kind]

    def terms(self, values: np.ndarray) -> np.ndarray:
        """The variable as a predictor."""
        if self.width == 1:
            return values[None, :]
        return (values == np.arange(1, self.n_levels)[:, None]).astype(float)

    def responses(self, values: np.ndarray) -> np.ndarray:
        """The variable as outcomes of regressions: itself, or an indicator for each level."""
        if self.kind == "nominal":
            return (values == np.arange(self.n_levels)[:, None]).astype(float)
        return values[None, :] / self.width


@dataclass(frozen=True, eq=False)
class Rows:
    values: np.ndarray  # NaN at the gaps
    subject: np.ndarray | None  # numbered from 0
    time: np.ndarray | None  # standardised


@dataclass(frozen=True)
class Event:
    """Something that an imputation model did differently, and the variables that it concerns."""

    variable: int
    text: str
    others: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Imputation:
    filled: np.ndarray  # in the order of values[isnan(values)]
    trace: np.ndarray  # by variable and iteration, the mean and SD of its imputed values
    events: tuple[Event, ...] = ()


# A fit takes terms and observed values, and returns one draw of the model, which imputes new rows.
Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray, Target, np.random.Generator], Draw]
