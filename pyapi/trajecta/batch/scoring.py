"""A severity score's table, as an analysis file or the command line asks for it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from trajecta.batch.recordings import skipped_files
from trajecta.batch.suspects import table_alerts
from trajecta.cohort.columns import is_blank


def score_table(model: Any, table: pd.DataFrame, keep: Sequence[str]) -> pd.DataFrame:
    """The columns ``keep``, the score, each task's points, and the tasks that were not done."""
    score, points = model.predict(table), model.contributions(table)
    tasks = model.summary()["task"]
    blank = pd.DataFrame({name: is_blank(table[name]) for name in tasks.index})
    undone = blank.T.groupby(tasks).all().T
    missing = [", ".join(undone.columns[row]) for row in undone.to_numpy()]
    result = pd.concat([table[list(keep)], score, points.add_prefix("points_")], axis=1)
    result.attrs = {}
    return result.assign(missing_tasks=missing)


def typed_features(model: Any, table: pd.DataFrame) -> list[str]:
    """Those that may hold missing-value codes. Extracted ones do not."""
    return list(model.features) if skipped_files(table) is None else []


def apply_score(
    model: Any, table: pd.DataFrame, keep: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Also returns the warnings."""
    labels = keep or [name for name in (model.subject, model.time) if name in table]
    alerts = table_alerts(table, typed_features(model, table))
    if (skipped := skipped_files(table)) is not None:
        alerts += [f"Skipped {file}: {reason}" for file, reason in skipped.to_numpy()]
    return score_table(model, table, labels), alerts
