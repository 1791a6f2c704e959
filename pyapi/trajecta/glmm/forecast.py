"""Predictive draws, from the population draws of either engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.future import (
    Times,
    Visits,
    describe_filling,
    future_table,
    join_visits,
    require_covariates,
)
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError, SettingError
from trajecta.glmm.arrays import Draws, OutcomeArrays, linear_predictor, spans
from trajecta.glmm.native import draw_effects
from trajecta.glmm.scaling import Scaling
from trajecta.glmm.specification import Specification
from trajecta.inference.forecasting import RESULT_COLUMNS, ForecastDraws
from trajecta.inference.threads import Advance, map_threads
from trajecta.progress import progress_bar

Result = TypeVar("Result")
_VALUES_PER_BATCH = 6_000_000


@dataclass(frozen=True, eq=False)
class Request:
    """A checked forecast request. The arrays are standardised and sorted by subject."""

    future: Visits  # in the order asked for
    rows: pd.DataFrame
    history: list[OutcomeArrays]
    targets: list[OutcomeArrays]
    places: np.ndarray  # of the targets' rows, in the order asked for


def read_request(
    spec: Specification,
    scalings: Sequence[Scaling],
    history: pd.DataFrame | None,
    at: Times,
    caveats: Mapping[str, str],
    condition: bool = True,
) -> Request:
    """``caveats`` start each outcome's notes. Without ``condition``, outcomes are ignored."""
    if spec.time is None:
        raise SettingError("To forecast, name the time column when you fit: time='month'.")
    for name in {spec.subject, spec.time} & set(RESULT_COLUMNS):
        raise DataError(f"Forecasts have a column {name!r} of their own. Rename yours and refit.")
    if history is None or (isinstance(history, pd.DataFrame) and not len(history)):
        history = pd.DataFrame({spec.subject: []})
    columns.require_columns(history, [spec.subject], "The history")
    at = future_table(history, at, spec.subject, spec.time)
    history = history[_is_asked_for(history[spec.subject], at[spec.subject])]
    past, future = join_visits(history, at, spec.subject, spec.time, spec.levels, spec.motion)

    absent = [
        o for o in spec.outcomes if not (condition and set(o.response.sources) <= set(history))
    ]
    values = np.array(
        [np.full(len(history), np.nan) if o in absent else o.read(history) for o in spec.outcomes]
    )
    measured = ~np.isnan(values)
    if measured.any():
        columns.require_columns(history, [spec.time], "The history")
        untimed = measured.any(axis=0) & np.isnan(past.time)
        columns.refuse(history[spec.time], untimed, "empty time(s)", "Fill in or drop those rows.")
    require_covariates(future, at[spec.subject], list(spec.levels), spec.motion)

    covariates = pd.concat([past.covariates, future.covariates])
    content = [
        *(covariates[name] for name in covariates),
        np.concatenate([past.time, future.time]),
        *np.pad(values, [(0, 0), (0, len(at))], constant_values=np.nan),
    ]
    order, subject = canonical_order(np.concatenate([past.subject, future.subject]), content)
    earlier, places = order[order < len(history)], order[order >= len(history)] - len(history)

    observed, targets = [], []
    for outcome, scaling, y in zip(spec.outcomes, scalings, values, strict=True):
        used = earlier[~np.isnan(y[earlier])]
        needed = outcome.design.formula.covariates
        require_covariates(past[used], history[spec.subject].iloc[used], needed, spec.motion)
        observed.append(
            scaling.apply(outcome.arrays(y[used], subject[used], past.covariates.iloc[used]))
        )
        unknown, who = np.zeros(len(at)), subject[len(history) + places]
        targets.append(scaling.apply(outcome.arrays(unknown, who, future.covariates.iloc[places])))

    seen = past[measured.any(axis=0)]
    common = np.full(len(at), "", dtype=object)
    common[~np.isin(future.subject, seen.subject)] += "No earlier outcomes. "
    if absent and len(absent) < len(spec.outcomes):
        common += f"The history has no column for {', '.join(o.name for o in absent)}. "
    with_gaps = seen.subject[seen.filled.any(axis=1).to_numpy()]
    common[np.isin(future.subject, with_gaps)] += "Gaps in earlier covariates were filled. "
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
    return Request(future, rows, observed, targets, places)


def _is_asked_for(past_ids: pd.Series, future_ids: pd.Series) -> np.ndarray:
    codes = columns.subject_codes(pd.concat([past_ids.astype(object), future_ids.astype(object)]))
    return np.isin(codes[: len(past_ids)], codes[len(past_ids) :])


def map_batches(
    reduce: Callable[[ForecastDraws], Result],
    request: Request,
    spec: Specification,
    scalings: Sequence[Scaling],
    draws: Draws,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Result]:
    """Every batch of subjects meets the same population draws, so the whole is a joint draw."""
    n_draws, count = len(draws.sigma), len(spec.outcomes)
    subject = request.targets[0].subject
    cost = np.cumsum(np.bincount(subject) * count + draws.covariance.shape[-1]) * n_draws
    batches = spans(np.unique(cost // _VALUES_PER_BATCH, return_counts=True)[1].tolist())

    def work(job: tuple[slice, np.random.Generator], advance: Advance) -> Result:
        batch, rng = job
        history = [_subjects(outcome, batch) for outcome in request.history]
        targets = [_subjects(outcome, batch) for outcome in request.targets]
        effects = draw_effects(history, batch.stop - batch.start, draws, rng)
        places = request.places[slice(*np.searchsorted(subject, [batch.start, batch.stop]))]
        values, expected = np.empty((2, count, places.size, n_draws))
        for k, (outcome, scaling) in enumerate(zip(spec.outcomes, scalings, strict=True)):
            eta = linear_predictor(targets, k, draws, effects)
            expected[k] = outcome.family.mean(scaling.y_centre + scaling.y_scale * eta)
            values[k] = outcome.family.sample(expected[k], scaling.y_scale * draws.sigma[:, k], rng)
        rows = request.rows.iloc[(places * count + np.arange(count)[:, None]).ravel()]
        shape = (len(rows), n_draws)
        result = reduce(ForecastDraws(rows, values.reshape(shape).T, expected.reshape(shape).T))
        advance(batch.stop - batch.start)
        return result

    jobs = list(zip(batches, rng.spawn(len(batches)), strict=True))
    with progress_bar("Forecasting", cost.size, progress if len(jobs) > 1 else False) as bar:
        return map_threads(work, jobs, bar.advance, n_jobs)


def _subjects(outcome: OutcomeArrays, batch: slice) -> OutcomeArrays:
    rows = slice(*np.searchsorted(outcome.subject, [batch.start, batch.stop]))
    return replace(
        outcome,
        y=outcome.y[rows],
        subject=outcome.subject[rows] - batch.start,
        design=outcome.design[rows],
        offset=outcome.offset[rows],
    )
