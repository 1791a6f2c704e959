"""Forecasts for a whole table, as an analysis file or the command line asks for them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort.columns import is_blank, require_columns
from trajecta.cohort.future import visits_ahead
from trajecta.errors import SettingError, TrajectaWarning
from trajecta.inference.families import Ordinal
from trajecta.timelines.specification import Specification as TimelineSpecification
from trajecta.trials.beta.specification import Specification as BetaSpecification


def visits_to_forecast(
    model: Any, history: pd.DataFrame, at: Sequence[float], ahead: Sequence[float]
) -> pd.DataFrame:
    """The times ``at``, and ``ahead`` of each subject's last measurement. With neither, the rows
    that have no outcome yet."""
    spec = model.specification_
    if spec.time is None:
        raise SettingError('To forecast, name the time column when you fit: time = "month".')
    if not np.isfinite([*at, *ahead]).all():
        raise SettingError("The times in `at` and `ahead` must be finite numbers.")
    require_columns(history, [spec.subject, spec.time])
    measured = np.zeros(len(history), bool)
    for name in _outcome_columns(spec):
        if name in history:
            measured |= ~is_blank(history[name])
        else:
            warnings.warn(
                f"The patients to forecast have no column {name!r}, so their forecasts use no "
                "earlier value of it. If it has another name or other capitals, rename it.",
                TrajectaWarning,
                stacklevel=2,
            )
    if not len(at) and not len(ahead):
        if measured.all():
            raise SettingError(
                "Say when to forecast, with `at` (times) or `ahead` (times after each patient's "
                "last visit). Or add a row with no outcomes for each visit to forecast."
            )
        return history[~measured]

    return visits_ahead(history[spec.subject], history[spec.time], measured, at, ahead)


def _outcome_columns(spec: Any) -> list[str]:
    if isinstance(spec, TimelineSpecification):
        return spec.names
    if isinstance(spec, BetaSpecification):
        return [spec.outcome]
    return [name for outcome in spec.outcomes for name in outcome.response.sources]


def columns_read(spec: Any) -> list[str]:
    return list(dict.fromkeys([*_outcome_columns(spec), *spec.levels]))


def level_probabilities(model: Any, history: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    """Of every ordinal outcome, with its levels as the data write them. Empty if there is none."""
    tables = []
    for outcome in model.specification_.outcomes:
        if isinstance(family := outcome.family, Ordinal):
            table = model.forecast_probabilities(history, future, outcome.name)
            table["value"] = table["value"].map(
                dict(zip(family.values, family.levels, strict=True))
            )
            tables.append(table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def full_forecast(
    model: Any, history: pd.DataFrame, future: pd.DataFrame, level: float
) -> pd.DataFrame:
    """With the stage, or the event's and the classes' probabilities, as further columns."""
    table = model.forecast(history, future, level)
    if isinstance(model.specification_, BetaSpecification):
        return table
    if isinstance(model.specification_, TimelineSpecification):
        added = _stage_columns(model, history, future, level)
    else:
        added = _risk_columns(model, history, future, level, table[model.specification_.subject])
    for name, values in added.items():
        table.insert(table.shape[1], name, values, allow_duplicates=True)
    return table


def _stage_columns(
    model: Any, history: pd.DataFrame, future: pd.DataFrame, level: float
) -> dict[str, np.ndarray]:
    spec = model.specification_
    rows = pd.concat([history[~is_blank(history[spec.time])], future], ignore_index=True)
    blank = {name: np.nan for name in spec.names if name not in rows}
    staged = model.stage(rows.assign(**blank), level).iloc[-len(future) :, 2:]
    names = {name: f"stage_{name}" for name in ("sd", "lower", "upper", "note")}
    return {names.get(n, n): own.to_numpy().repeat(len(spec.names)) for n, own in staged.items()}


def _risk_columns(
    model: Any, history: pd.DataFrame, future: pd.DataFrame, level: float, ids: pd.Series
) -> dict[str, np.ndarray]:
    spec = model.specification_
    added: dict[str, np.ndarray] = {}
    if spec.hazard:
        risk = model.event_probability(history, future, level)
        for name in ("since", "probability", "lower", "upper", "note"):
            added[f"event_{name}"] = risk[name].to_numpy().repeat(len(spec.outcomes))
    if model.n_components > 1:
        # With no outcome yet, a patient's probabilities are the classes' shares.
        blank = {name: np.nan for name in columns_read(spec) if name not in history}
        classes = model.class_probabilities(history.assign(**blank), level)
        for name, values in classes.loc[ids].items():
            added["class" if name == "class" else f"class_{name}"] = values.to_numpy()
    return added
