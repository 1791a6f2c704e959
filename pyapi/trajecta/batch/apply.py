"""Apply a saved model to a file of patients."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from trajecta.batch.forecasting import columns_read, full_forecast, visits_to_forecast
from trajecta.batch.outputs import recording
from trajecta.batch.scoring import apply_score
from trajecta.batch.suspects import table_alerts
from trajecta.cohort.columns import require_columns
from trajecta.errors import SettingError
from trajecta.inference.storage import load


def apply_model(
    path: Path,
    table: pd.DataFrame,
    at: Sequence[float],
    ahead: Sequence[float],
    keep: Sequence[str],
    level: float,
) -> tuple[pd.DataFrame, list[str]]:
    """Forecasts, groups visit by visit, or stages or predictions row by row, as the model gives.

    Also returns the warnings.
    """
    model: Any = load(path)
    require_columns(table, keep)
    stages = hasattr(model, "biomarkers")  # an event-based model
    if hasattr(model, "forecast") and (at or ahead or not stages):
        if keep:
            raise SettingError("A forecast has rows of its own, with their IDs. Leave out --keep.")
        if stages:
            result = model.forecast(table, model.future_visits(table, at, ahead), level)
            return result, table_alerts(table, model.biomarkers)
        with recording() as alerts:
            result = full_forecast(model, table, visits_to_forecast(model, table, at, ahead), level)
        return result, alerts + table_alerts(table, columns_read(model.specification_))
    if hasattr(model, "classify"):
        if at or ahead or keep:
            raise SettingError("This model classifies each visit. Leave out --at, --ahead, --keep.")
        with recording() as alerts:
            result = model.classify(table, level)
        return result, alerts + table_alerts(table, columns_read(model.specification_))
    if not (stages or hasattr(model, "predict")):
        raise SettingError(
            f"{path} holds a {type(model).__name__}, which makes no predictions. Open it in "
            "Python, with trajecta.load."
        )
    if at or ahead:
        raise SettingError("This model gives one prediction per row. Leave out --at and --ahead.")
    if hasattr(model, "contributions"):
        return apply_score(model, table, keep)
    with recording() as alerts:
        predictions = model.stage(table) if stages else model.predict(table, level)
    result = pd.concat([table[list(keep) or table.columns[:1]], predictions], axis=1)
    result.attrs = predictions.attrs
    return result, alerts + table_alerts(table, model.biomarkers if stages else table)
