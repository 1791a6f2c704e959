"""A forecast's history and future visits, checked and turned into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.future import (
    Times,
    Visits,
    describe_filling,
    history_and_future,
    join_visits,
    require_covariates,
)
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError, SettingError
from trajecta.glmm.arrays import EventArrays, OutcomeArrays
from trajecta.glmm.hazard import FollowUp, Spells
from trajecta.glmm.scaling import Scaling
from trajecta.glmm.specification import Specification
from trajecta.inference.forecasting import RESULT_COLUMNS


@dataclass(frozen=True, eq=False)
class Risk:
    """What is known of the event when the forecast is made. Arrays are by subject."""

    since: np.ndarray  # the time of that knowledge
    happened: np.ndarray
    subject: np.ndarray  # these three hold all visits, past and future
    time: np.ndarray
    covariates: pd.DataFrame

    def follow(self, spec: Specification, who: np.ndarray, spells: Spells) -> FollowUp:
        return spec.follow_up(who, spells, self.subject, self.time, self.covariates)


@dataclass(frozen=True, eq=False)
class Request:
    """A checked forecast request. The arrays are standardised and sorted by subject."""

    future: Visits  # in the order asked for
    rows: pd.DataFrame
    history: list[OutcomeArrays]
    targets: list[OutcomeArrays]
    places: np.ndarray  # of the targets' rows, in the order asked for
    event: EventArrays | None  # the time already spent at risk
    risk: Risk | None


def read_request(
    spec: Specification,
    scalings: Sequence[Scaling],
    history: pd.DataFrame | None,
    at: Times,
    caveats: Mapping[str, str],
    condition: bool = True,
    landmark: float | None = None,
) -> Request:
    """``caveats`` start each outcome's notes. Without ``condition``, outcomes are ignored."""
    if spec.time is None:
        raise SettingError("To forecast, name the time column when you fit: time='month'.")
    for name in {spec.subject, spec.time} & set(RESULT_COLUMNS):
        raise DataError(f"Forecasts have a column {name!r} of their own. Rename yours and refit.")
    history, at = history_and_future(history, at, spec.subject, spec.time)
    if landmark is not None and spec.time in history:
        history = history[~(columns.numeric_column(history[spec.time]) > landmark)]
    past, future = join_visits(history, at, spec.subject, spec.time, spec.levels, spec.motion)

    absent = [
        o for o in spec.outcomes if not (condition and set(o.response.sources) <= set(history))
    ]
    nothing = np.full((2, len(history)), np.nan)
    readings = np.array([nothing if o in absent else o.values(history) for o in spec.outcomes])
    values = readings[:, 0]
    measured = ~np.isnan(values)
    if measured.any():
        columns.require_columns(history, [spec.time], "The history")
        untimed = measured.any(axis=0) & np.isnan(past.time)
        columns.refuse(history[spec.time], untimed, "empty time(s)", "Fill in or drop those rows.")
    require_covariates(future, at[spec.subject], list(spec.levels), spec.motion)

    covariates = pd.concat([past.covariates, future.covariates])
    times = np.concatenate([past.time, future.time])
    content = [
        *(covariates[name] for name in covariates),
        times,
        *np.pad(values, [(0, 0), (0, len(at))], constant_values=np.nan),
    ]
    order, subject = canonical_order(np.concatenate([past.subject, future.subject]), content)
    earlier, places = order[order < len(history)], order[order >= len(history)] - len(history)

    observed, targets = [], []
    for outcome, scaling, y in zip(spec.outcomes, scalings, readings, strict=True):
        used = earlier[~np.isnan(y[0, earlier])]
        needed = outcome.design.formula.covariates
        require_covariates(past[used], history[spec.subject].iloc[used], needed, spec.motion)
        observed.append(
            scaling.apply(outcome.arrays(y[:, used], subject[used], past.covariates.iloc[used]))
        )
        unknown, who = np.zeros((2, len(at))), subject[len(history) + places]
        targets.append(scaling.apply(outcome.arrays(unknown, who, future.covariates.iloc[places])))

    seen = past[measured.any(axis=0)]
    common = np.full(len(at), "", dtype=object)
    common[~np.isin(future.subject, seen.subject)] += "No earlier outcomes. "
    if absent and len(absent) < len(spec.outcomes):
        common += f"The history has no column for {', '.join(o.name for o in absent)}. "
    with_gaps = seen.subject[seen.filled.any(axis=1).to_numpy()]
    common[np.isin(future.subject, with_gaps)] += "Gaps in earlier covariates were filled. "
    twice = seen.subject[pd.MultiIndex.from_arrays([seen.subject, seen.time]).duplicated()]
    common[np.isin(future.subject, twice)] += "Earlier rows at one time each count. "
    outside = (future.time < spec.time_range[0]) | (future.time > spec.time_range[1])
    common[outside] += "Outside the times of the training data. "
    notes = [
        caveats.get(outcome.name, "")
        + common
        + describe_filling(future, outcome.design.formula.covariates, spec.motion)
        + (f"{outcome.response.coding}." if outcome.response.coding else "")
        for outcome in spec.outcomes
    ]
    count = len(spec.outcomes)
    rows = pd.DataFrame(
        {
            spec.subject: at[spec.subject].repeat(count).reset_index(drop=True),
            spec.time: future.time.repeat(count),
            "outcome": [outcome.name for outcome in spec.outcomes] * len(at),
            "note": pd.Series(np.column_stack(notes).ravel().tolist()).str.strip(),
        }
    )
    event = risk = None
    if spec.hazard and condition:
        now, spells = _spells_so_far(spec, history, past, subject, measured.any(axis=0), landmark)
        risk = Risk(now, spells[2] == 1, subject, times, covariates)
        follow_up = risk.follow(spec, np.arange(now.size), spells)
        event = spec.hazard.arrays(follow_up, spec.outcomes, scalings)
    return Request(future, rows, observed, targets, places, event, risk)


def _spells_so_far(
    spec: Specification,
    history: pd.DataFrame,
    past: Visits,
    subject: np.ndarray,
    measured: np.ndarray,
    landmark: float | None,
) -> tuple[np.ndarray, Spells]:
    """A recorded ending counts only if it came before the forecast is made: a later one would be
    hindsight. Also returns when that is, which is the last measurement unless stated."""
    assert spec.hazard
    dropout, n_subjects, own = spec.hazard.dropout, subject.max() + 1, subject[: len(history)]
    entry = dropout.entries(history, own, past.time, n_subjects)
    last = pd.Series(past.time[measured]).groupby(own[measured]).max().reindex(range(n_subjects))
    now = np.fmax(last.to_numpy(), entry) if landmark is None else np.full(n_subjects, landmark)
    end, happened = now, np.zeros(n_subjects)
    if dropout.is_recorded_in(history):
        recorded, event = dropout.endings(history, own, entry)
        over = (recorded <= now) & ((event == 1) | (landmark is None))
        end, happened = np.where(over, recorded, now), np.where(over, event, 0.0)
    return now, (np.fmin(entry, end), end, happened)
