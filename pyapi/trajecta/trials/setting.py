"""From a model and the user's settings to a source of courses and a supply of patients."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.errors import DataError, TrajectaWarning
from trajecta.trials import recruitment
from trajecta.trials.criteria import is_closed
from trajecta.trials.designs import Plan
from trajecta.trials.natural_history import NaturalHistory
from trajecta.trials.recruitment import Recruitment
from trajecta.trials.sources import Order, Source
from trajecta.trials.treated_model import VARIATIONS, TreatedModel

_BETTER = {"higher": -1.0, "lower": 1.0}  # by which scores are worse
_PILOT_DRAWS, _PILOT_PATIENTS = 12, 300
_CALIBRATION_PATIENTS = 10_000


@dataclass(frozen=True, eq=False)
class Wishes:
    patients: pd.DataFrame | None
    entry: Mapping[str, Any]
    covariates: Sequence[str]
    outcome: str | None
    worse: str
    variation: str | None
    own_dropout: bool
    plan: Plan


@dataclass(frozen=True, eq=False)
class Setting:
    source: Source
    recruitment: Recruitment
    screening: Mapping[str, Any]
    notes: list[str]


def has_dropout(model: Any) -> bool:
    return hasattr(model, "simulate_trials") and bool(_specification(model).dropout)


def _specification(model: Any) -> Any:
    """None for a model that is not one of ours."""
    if not hasattr(model, "simulate"):
        raise DataError(
            "`model` must have simulate(patients, times, random_state), as BetaProgression.camd() "
            f"and fitted longitudinal models do. A {type(model).__name__} has not."
        )
    if hasattr(model, "simulate_trials") and not hasattr(model, "specification_"):
        raise DataError("`model` is not fitted. Fit it, or use BetaProgression.camd().")
    return getattr(model, "specification_", None)


def setting_for(model: Any, wishes: Wishes) -> Setting:
    if wishes.worse not in ("auto", *_BETTER):
        raise DataError(f"worse must be 'auto', 'higher' or 'lower', not {wishes.worse!r}.")
    if wishes.variation not in (None, *VARIATIONS):
        raise DataError(f"variation must be one of {list(VARIATIONS)}, not {wishes.variation!r}.")
    if not isinstance(wishes.entry, Mapping):
        raise DataError(f"entry must be like {{'mmse': (16, 26)}}, not {wishes.entry!r}.")
    if wishes.patients is not None:
        columns.require_columns(wishes.patients, [], "`patients`")
    spec = _specification(model)
    return (_treated if hasattr(model, "simulate_trials") else _untreated)(model, spec, wishes)


def _treated(model: Any, spec: Any, wishes: Wishes) -> Setting:
    source = TreatedModel(model, wishes.variation or "posterior", wishes.own_dropout)
    _choose_outcome(wishes.outcome, [source.outcome])
    if _BETTER.get(wishes.worse, source.better) != source.better:
        raise DataError(f"worse={wishes.worse!r} contradicts the model. Leave it out.")
    needed = spec.course_covariates + (spec.dropout.covariates if wishes.own_dropout else [])
    entry, screening = _split(wishes.entry, [source.outcome])
    if wishes.patients is None:
        supply = recruitment.from_model(model, entry)
    else:
        supply = _from_table(wishes, source, needed, [source.outcome])
    patients = supply.draw(_CALIBRATION_PATIENTS, np.random.default_rng(0))
    source.calibrate(wishes.plan.arms.values(), patients, screening)
    span = None if spec.last_time is None else (0, spec.last_time)
    notes = _extrapolation(wishes.plan.visits[-1:], span, source.time)
    return Setting(source, supply, screening, notes + _unused(entry, needed))


def _untreated(model: Any, spec: Any, wishes: Wishes) -> Setting:
    if wishes.variation not in (None, "posterior"):
        raise DataError(
            f"variation={wishes.variation!r} needs a model of studies, such as BetaProgression. "
            "This one draws its own parameters: leave it out."
        )
    subject, time = (getattr(spec or model, name, None) for name in ("subject", "time"))
    if spec is not None and time is None:
        raise DataError("The model has no time. Refit it with `time` naming that column.")
    source = NaturalHistory(model, subject or "id", time or "time")
    table, span = wishes.patients, getattr(spec, "time_range", None)
    given = [name for name in (wishes.entry if table is None else table) if name != source.subject]
    if table is None and spec is None:  # a criterion with an open end can only be for screening
        given = [name for name in given if is_closed(wishes.entry[name])]
    needed = [name for name in getattr(spec, "levels", given) if name != source.time]
    if source.time in given:
        needed.append(source.time)
    elif span and not span[0] - np.ptp(span) / 5 <= 0 <= span[1]:
        raise DataError(
            f"The model was fitted at {source.time!r} {span[0]:.3g} to {span[1]:.3g}, so patients "
            "cannot enter at 0. Give that column in `patients`, or its range in `entry`.",
            source.time,
        )

    def supply_of(wanted: Wishes, outcomes: Sequence[str]) -> Recruitment:
        if table is None:
            names = [name for name in (*needed, *wanted.covariates) if name not in outcomes]
            supply = recruitment.from_criteria(_split(wanted.entry, outcomes)[0], names)
        else:
            supply = _from_table(wanted, source, needed, outcomes)
        start = {} if source.time in needed else {source.time: 0.0}
        return Recruitment(lambda n, rng: supply.draw(n, rng).assign(**start), supply.note)

    # The outcomes are the columns that differ between two simulations of the same patients.
    rng, ends = np.random.default_rng(0), np.array([0, wishes.plan.visits[-1]])
    known = {name: rule for name, rule in wishes.entry.items() if name in needed}
    anyone = supply_of(replace(wishes, entry=known, covariates=()), [])
    patients = anyone.draw(_PILOT_PATIENTS, rng)
    one, other = (source.visits(patients, ends, seed) for seed in (0, 1))
    source.outcomes = [name for name in one if not one[name].equals(other[name])]
    source.outcome = _choose_outcome(wishes.outcome, source.outcomes)
    if not columns.holds_numbers(one[source.outcome]):
        responses = (outcome.response for outcome in getattr(spec, "outcomes", ()))
        source.words = next((r.levels for r in responses if r.name == source.outcome), ())
    scores = np.concatenate([source.scores(one), source.scores(other)])
    if np.unique(scores).size < scores.size:  # only steps and bounds make ties
        source.span = float(np.ptp(scores))
    needed = [name for name in needed if name not in source.outcomes]
    entry, screening = _split(wishes.entry, source.outcomes)
    for name in entry:
        if table is None and name not in (*needed, *wishes.covariates):
            raise DataError(
                f"The model has no {name!r} for `entry` to select on. Use one of "
                f"{[*needed, *source.outcomes]}, or give a table of `patients` with it.",
                name,
            )
    supply = supply_of(wishes, source.outcomes)
    patients, notes = supply.draw(_PILOT_PATIENTS, rng), []
    source.better = _BETTER.get(wishes.worse) or _direction(source, patients, ends[1:], screening)
    if wishes.worse == "auto":
        way = "falls" if source.better > 0 else "rises"
        notes.append(f"Untreated, {source.outcome} {way}, which is taken for worsening.")
    last = columns.numeric_column(patients[source.time]) + wishes.plan.visits[-1]
    notes += _extrapolation(last, span, source.time)
    return Setting(source, supply, screening, notes + _unused(entry, needed))


def _extrapolation(last: np.ndarray, span: tuple[float, float] | None, time: str) -> list[str]:
    """``last`` is the time of each patient's last visit."""
    if not span or (beyond := np.mean(last > span[1] + np.ptp(span) / 100)) <= 0.05:
        return []
    note = (
        f"For {beyond:.0%} of patients the trial ends after {time} {span[1]:.3g}, the last that "
        "the model saw, so their course is extrapolated. The design's times must be in the unit of "
        f"{time!r}."
    )
    warnings.warn(note, TrajectaWarning, stacklevel=5)
    return [note]


def _unused(entry: Mapping[str, Any], needed: Sequence[str]) -> list[str]:
    names = ", ".join(name for name in entry if name not in needed)
    note = f"The model does not use {names}: selecting on that changes only the other covariates."
    return [note] if names else []


def _split(entry: Mapping[str, Any], outcomes: Sequence[str]) -> tuple[dict, dict]:
    """The criteria on covariates, and those on outcomes."""
    screening = {name: rule for name, rule in entry.items() if name in outcomes}
    return {name: rule for name, rule in entry.items() if name not in outcomes}, screening


def _from_table(
    wishes: Wishes, source: Source, needed: Sequence[str], outcomes: Sequence[str]
) -> Recruitment:
    names = dict.fromkeys([*needed, *wishes.entry, *wishes.covariates])
    kept = [name for name in names if name not in outcomes]
    table: Any = wishes.patients
    patients = recruitment.first_visits(table, source.subject, source.time, source.study, kept)
    supply = recruitment.from_table(patients, _split(wishes.entry, outcomes)[0])
    if source.subject in table:
        return supply
    caveat = f"With no column {source.subject!r}, each row counts as a patient."
    return replace(supply, note=f"{supply.note} {caveat}")


def _choose_outcome(outcome: str | None, outcomes: Sequence[str]) -> str:
    if outcome is None and len(outcomes) == 1:
        return outcomes[0]
    if outcome is None or outcome not in outcomes:
        raise DataError(f"outcome must be one of the model's, {list(outcomes)}, not {outcome!r}.")
    return outcome


def _direction(
    source: NaturalHistory, patients: pd.DataFrame, end: np.ndarray, screening: Mapping[str, Any]
) -> float:
    zeros, changes = np.zeros(len(patients), dtype=int), []
    for seed in range(_PILOT_DRAWS):
        courses = source.courses(Order(patients, zeros, zeros, [()], end, screening, seed))
        changes.append(np.diff(courses.scores[courses.eligible]).sum())
    if abs(np.mean(changes)) <= 1.5 * np.std(changes) and np.any(changes):
        raise DataError(
            f"Over this trial, the model is not sure whether {source.outcome!r} rises or falls. "
            "Say which scores are worse: worse='higher' or worse='lower'."
        )
    return -1.0 if np.mean(changes) > 0 else 1.0
