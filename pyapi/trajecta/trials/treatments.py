"""Drugs, and who takes what when. Times are in the model's own unit, from the trial's start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from trajecta.errors import DataError


def _require_number(name: str, value: Any, least: float = -math.inf, above: bool = False) -> None:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise DataError(f"{name} must be a number, not {value!r}.")
    if float(value) < least or (above and value == least):
        raise DataError(f"{name} must be {'above' if above else 'at least'} {least}, not {value}.")


@dataclass(frozen=True)
class Symptomatic:
    """A hypothetical drug that shifts the score while it is taken.

    Parameters
    ----------
    effect
        The benefit after ``at`` on the reference dose. A harm is negative.
    et50
        The time to half of the final effect. With 0, the effect is immediate.
    washout
        The effect's half-life after the last dose. By default, ``et50``.
    dose_exponent, reference_dose
        The effect is multiplied by ``(dose / reference_dose) ** dose_exponent``.
    at
        When ``effect`` is reached. By default, after 12 weeks.
    unit
        ``"points"`` or ``"logit"``.
    from_score
        Points are those gained by a patient with this score: nearer a bound, the same drug gains
        fewer. By default they are the mean gain of a ``TrialSimulator``'s patients, and elsewhere
        the gain from the baseline of the model's reference patient.
    """

    effect: float
    et50: float = 0.0
    washout: float | None = None
    dose_exponent: float = 1.0
    reference_dose: float = 1.0
    at: float | None = None
    unit: Literal["points", "logit"] = "points"
    from_score: float | None = None

    def __post_init__(self) -> None:
        _require_number("effect", self.effect)
        _require_number("et50", self.et50, 0)
        _require_number("dose_exponent", self.dose_exponent, 0)
        _require_number("reference_dose", self.reference_dose, 0, above=True)
        if self.washout is not None:
            _require_number("washout", self.washout, 0)
        if self.at is not None:
            _require_number("at", self.at, 0, above=True)
        if self.from_score is not None:
            _require_number("from_score", self.from_score)
        if self.unit not in ("points", "logit"):
            raise DataError(f"unit must be 'points' or 'logit', not {self.unit!r}.")


@dataclass(frozen=True)
class DiseaseModifying:
    """A hypothetical drug that removes ``share`` of the mean slope of patients with the same
    covariates, at any dose above 0. What has been gained is kept after it is stopped."""

    share: float

    def __post_init__(self) -> None:
        _require_number("share", self.share)
        if abs(self.share) > 2:
            raise DataError(f"share is a fraction, such as 0.25 for 25%, not {self.share}.")


@dataclass(frozen=True)
class Treatment:
    """A drug taken from ``start`` to ``stop``, or to the end.

    ``drug`` is hypothetical, or the name of one that the model knows. ``dose`` is by default the
    drug's reference dose. ``washout`` replaces the drug's own, which for a named drug is its ET50.
    """

    drug: str | Symptomatic | DiseaseModifying
    dose: float | None = None
    start: float = 0.0
    stop: float | None = None
    washout: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.drug, str | Symptomatic | DiseaseModifying):
            raise DataError(
                f"drug must be a name, Symptomatic(...) or DiseaseModifying(...), "
                f"not {self.drug!r}."
            )
        _require_number("start", self.start)
        for name in ("dose", "washout"):
            if getattr(self, name) is not None:
                _require_number(name, getattr(self, name), 0)
        if self.stop is not None:
            _require_number("stop", self.stop, self.start, above=True)

    def time_on(self, times: np.ndarray) -> np.ndarray:
        """How long the drug has been taken by each time."""
        end = math.inf if self.stop is None else self.stop
        return np.clip(times, self.start, end) - self.start

    def symptomatic_course(self, times: np.ndarray, et50: Any, washout: Any = None) -> np.ndarray:
        """The share of the final effect at each time. ``washout`` is the drug's own, if any."""
        taken = self.time_on(times)
        share = taken / np.where(taken > 0, et50 + taken, 1.0)
        if self.stop is None:
            return share
        half_life = next(value for value in (self.washout, washout, et50) if value is not None)
        return share * 0.5 ** (np.maximum(times - self.stop, 0) / np.maximum(half_life, 1e-100))

    def relief(self, times: np.ndarray, usual_time: float) -> np.ndarray:
        """Multiples of a ``Symptomatic`` drug's effect. ``usual_time`` is its default ``at``."""
        drug = self.drug
        assert isinstance(drug, Symptomatic)
        ratio = 1.0 if self.dose is None else self.dose / drug.reference_dose
        final = ratio**drug.dose_exponent * (1 + drug.et50 / (drug.at or usual_time))
        return final * self.symptomatic_course(times, drug.et50, drug.washout)


# The effects of a regimen's treatments add up. An empty one is placebo alone.
Regimen: TypeAlias = Sequence[Treatment]


def as_regimen(given: Any) -> tuple[Treatment, ...]:
    """A lone drug or treatment is a regimen too."""
    if given is None:
        return ()
    parts = given if isinstance(given, list | tuple) else [given]
    return tuple(part if isinstance(part, Treatment) else Treatment(part) for part in parts)


def drug_place(name: str, known: Sequence[str]) -> int:
    """Where a drug stands among those that a model knows, whatever its capitals."""
    spellings = [drug.casefold() for drug in known]
    if name.strip().casefold() not in spellings:
        choice = f"Use one of {list(known)}, or describe" if known else "Describe"
        raise DataError(
            f"The model knows no drug {name!r}. {choice} it with Symptomatic(...) or "
            "DiseaseModifying(...)."
        )
    return spellings.index(name.strip().casefold())
