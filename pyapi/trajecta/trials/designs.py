"""Trial designs. Times are in the model's own unit, from randomisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from trajecta.errors import DataError
from trajecta.trials.mmrm_table import MAX_VISITS
from trajecta.trials.treatments import Regimen, as_regimen

_MAX_ARMS = 12


@dataclass(frozen=True, eq=False)
class Plan:
    """What a design comes to. A comparison weighs arms and visits, as one row of each array."""

    description: str
    visits: np.ndarray  # after baseline
    arms: Mapping[str, Regimen]
    allocation: np.ndarray
    null: Regimen  # what everybody takes in a trial with nothing to find
    comparisons: list[str]
    arm_weights: np.ndarray
    visit_weights: np.ndarray
    target_weights: np.ndarray  # of visits, for the effect that the comparison is meant to measure
    joint: dict[str, str] = field(default_factory=dict)  # verdicts on "any" or "all" comparisons

    @property
    def tests(self) -> list[str]:
        return [*self.comparisons, *self.joint]

    @property
    def primary(self) -> str:
        return next(iter(self.joint), self.comparisons[0])

    def arm_sizes(self, n_patients: int) -> np.ndarray:
        """As near to the allocation as whole patients allow."""
        exact = n_patients * self.allocation / self.allocation.sum()
        sizes = np.floor(exact + 1e-9).astype(int)
        sizes[np.argsort(sizes - exact, kind="stable")[: n_patients - sizes.sum()]] += 1
        return sizes


@dataclass(frozen=True)
class Parallel:
    """Each arm is compared with the first at the last visit.

    Parameters
    ----------
    arms
        By name, what each takes: nothing (``None``), a drug, a ``Treatment`` or a list of them.
    visits
        The times after baseline at which the outcome is measured.
    allocation
        Each arm's relative size, such as ``[1, 2]``, in order or by name. By default, equal.
    """

    arms: Mapping[str, Any]
    visits: Sequence[float]
    allocation: Sequence[float] | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        self.plan()

    def plan(self) -> Plan:
        if not (isinstance(self.arms, Mapping) and 2 <= len(self.arms) <= _MAX_ARMS):
            raise DataError(
                f"arms must name 2 to {_MAX_ARMS} arms, the control first, such as "
                f"{{'placebo': None, 'drug': DiseaseModifying(0.3)}}, not {self.arms!r}."
            )
        visits = _read_visits(self.visits)
        arms = {str(name): as_regimen(taken) for name, taken in self.arms.items()}
        control, *others = arms
        for name, regimen in arms.items():
            _require_within(f"arms[{name!r}]", regimen, visits[-1], arms[control])
            _require_within(f"arms[{control!r}]", arms[control], visits[-1], regimen)
        joint = {"any arm": "any", "every arm": "all"} if len(others) > 1 else {}
        if len(arms) < len(self.arms) or joint.keys() & arms.keys():
            raise DataError("Give arms distinct names, other than 'any arm' and 'every arm'.")
        allocation = self.allocation
        if isinstance(allocation, Mapping) and set(allocation) == set(self.arms):
            allocation = [allocation[name] for name in self.arms]
        last = np.tile(visits == visits[-1], (len(others), 1)).astype(float)
        return Plan(
            f"Parallel arms, each compared with {control} at the last visit.",
            visits,
            arms,
            _read_allocation(allocation, len(arms)),
            arms[control],
            others,
            np.column_stack([-np.ones(len(others)), np.eye(len(others))]),
            last,
            last,
            joint,
        )


@dataclass(frozen=True)
class Crossover:
    """Two periods, in which each patient takes ``drug`` and ``control`` in either order.

    The periods' ends are compared within patients. The effect to be found is that of the first
    period, so whatever is carried over the washout appears as bias.

    Parameters
    ----------
    period, washout
        The length of each period, and of the time without either between them.
    visits
        Times within each period, which end with it. By default, its end alone.
    allocation
        The relative sizes of those who take the control first and the drug first.
    """

    drug: Any
    period: float
    washout: float = 0.0
    visits: Sequence[float] | None = None
    control: Any = None
    allocation: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.plan()

    def plan(self) -> Plan:
        if not (isinstance(self.period, Real) and 0 < float(self.period) < np.inf):
            raise DataError(f"period must be a time above 0, not {self.period!r}.")
        if not (isinstance(self.washout, Real) and 0 <= float(self.washout) < np.inf):
            raise DataError(f"washout must be a time of 0 or more, not {self.washout!r}.")
        within = _read_visits([self.period] if self.visits is None else self.visits)
        if within[-1] != self.period:
            raise DataError(
                f"visits are times within a period, and must end with period={self.period:g}, not "
                f"with {within[-1]:g}."
            )
        drug, control = as_regimen(self.drug), as_regimen(self.control)
        _require_within("drug", drug, self.period)
        _require_within("control", control, self.period)
        second = self.period + self.washout
        visits = _read_visits([*within, *(second + within)])
        first_end, second_end = np.eye(len(visits))[[len(within) - 1, -1], None]

        def sequence(one: Regimen, other: Regimen) -> Regimen:
            return _moved(one, 0, self.period) + _moved(other, second, self.period)

        return Plan(
            f"A crossover of two periods of {self.period:g}, with a washout of {self.washout:g}. "
            "The periods' ends are compared within patients.",
            visits,
            {"control first": sequence(control, drug), "drug first": sequence(drug, control)},
            _read_allocation(self.allocation, 2),
            sequence(control, control),
            ["drug"],
            np.array([[-1.0, 1.0]]),
            (first_end - second_end) / 2,
            first_end,
        )


@dataclass(frozen=True)
class DelayedStart:
    """One arm starts ``drug`` at once, and the other at the visit ``switch``.

    Disease modification is shown if the early arm is ahead at the switch and at the end, and has
    kept more than the share ``margin`` of its lead.

    Parameters
    ----------
    allocation
        The relative sizes of the delayed and the early arm.
    """

    drug: Any
    visits: Sequence[float]
    switch: float
    margin: float = 0.5
    allocation: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.plan()

    def plan(self) -> Plan:
        visits, drug = _read_visits(self.visits), as_regimen(self.drug)
        if not isinstance(self.switch, Real) or self.switch not in visits[:-1]:
            raise DataError(
                f"switch must be one of the visits before the last, {visits[:-1].tolist()}, not "
                f"{self.switch!r}."
            )
        if not (isinstance(self.margin, Real) and 0 <= float(self.margin) < 1):
            raise DataError(f"margin must be a share from 0 to below 1, not {self.margin!r}.")
        _require_within("drug", drug, self.switch)
        at_switch, at_end = (visits == self.switch) * 1.0, (visits == visits[-1]) * 1.0
        weights = np.array([at_switch, at_end, at_end - self.margin * at_switch])
        return Plan(
            f"A delayed start, at {self.switch:g}. Disease modification needs a lead then, a lead "
            f"at the end, and over {100 * self.margin:g}% of the first lead kept.",
            visits,
            {"delayed": _moved(drug, self.switch, np.inf), "early": drug},
            _read_allocation(self.allocation, 2),
            (),
            ["lead at switch", "lead at end", "lead kept"],
            np.tile([-1.0, 1.0], (3, 1)),
            weights,
            weights,
            {"disease modification": "all"},
        )


TrialDesign: TypeAlias = Parallel | Crossover | DelayedStart


def _numbers(given: Any) -> np.ndarray:
    """Empty, unless they are all finite numbers."""
    values = list(given) if np.iterable(given) and not isinstance(given, Mapping) else [given]
    usable = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    return np.array(values if usable else [], dtype=float)


def _read_visits(given: Any) -> np.ndarray:
    visits = _numbers(given)
    visits = (
        visits[1:] if visits.size and visits[0] == 0 else visits
    )  # baseline goes without saying
    if not visits.size or (np.diff(visits, prepend=0) <= 0).any():
        raise DataError(
            f"visits must be rising times after baseline, such as [26, 52, 78], not {given!r}."
        )
    if visits.size > MAX_VISITS:
        raise DataError(f"visits has {visits.size} times, and the limit is {MAX_VISITS}.")
    return visits


def _read_allocation(given: Any, n_arms: int) -> np.ndarray:
    allocation = np.ones(n_arms) if given is None else _numbers(given)
    if allocation.size != n_arms or (allocation <= 0).any():
        raise DataError(
            f"allocation must list a number above 0 for each of the {n_arms} arms, not {given!r}."
        )
    return allocation


def _require_within(setting: str, regimen: Regimen, end: float, shared: Regimen = ()) -> None:
    for treatment in regimen:
        if treatment.start >= end:
            raise DataError(
                f"A treatment in {setting} has start={treatment.start:g}, too late for the visit "
                f"at {end:g}. Start it earlier."
            )
        if treatment.start < 0 and treatment not in shared:
            raise DataError(
                f"A treatment in {setting} has start={treatment.start:g}, before randomisation. "
                "Only one that all parallel arms share can."
            )


def _moved(regimen: Regimen, offset: float, length: float) -> tuple[Any, ...]:
    """The regimen begun at ``offset``, and stopped after ``length`` at the latest."""
    stops = [offset + min(np.inf if t.stop is None else t.stop, length) for t in regimen]
    return tuple(
        replace(treatment, start=offset + treatment.start, stop=stop if stop < np.inf else None)
        for treatment, stop in zip(regimen, stops, strict=True)
    )
