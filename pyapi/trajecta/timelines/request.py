"""Subjects' visits so far, and the times asked about, as panels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import read_covariates
from trajecta.cohort.future import (
    Times,
    Visits,
    describe_filling,
    history_and_future,
    join_visits,
    require_covariates,
)
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.timelines.panel import Panel
from trajecta.timelines.specification import Specification


@dataclass(frozen=True, eq=False)
class Request:
    """Both panels number the subjects alike, in an order that depends on their content alone."""

    history: Panel  # the visits with a measurement
    targets: Panel
    table: pd.DataFrame  # the rows asked about
    asked: Visits  # the same, with their subjects' numbers and their covariates filled in
    places: np.ndarray  # of the targets in that table
    absent: list[str]  # outcomes that the history has no column for
    filled_earlier: np.ndarray  # by subject: whether covariates of the history were filled in
    far_earlier: np.ndarray  # by subject: whether its times lie an SD beyond the training data's

    @property
    def first_rows(self) -> np.ndarray:
        """Each subject's first row in ``table``, in order of appearance."""
        return np.sort(np.unique(self.asked.subject, return_index=True)[1])

    def subject_notes(self) -> np.ndarray:
        panel = self.history
        notes = np.full(panel.n_subjects, "", dtype=object)
        notes[np.diff(panel.starts) == 0] += "No earlier outcomes. "
        if 0 < len(self.absent) < panel.n_outcomes:
            notes += f"The history has no column for {', '.join(self.absent)}. "
        notes[self.filled_earlier] += "Gaps in earlier covariates were filled. "
        twice = panel.subject[1:][(np.diff(panel.subject) == 0) & (np.diff(panel.time) == 0)]
        notes[np.unique(twice)] += "Earlier rows at one time each count. "
        values = panel.filled
        far = np.unique(panel.subject[((values < -1) | (values > 2)).any(axis=1)])
        notes[far] += "Earlier values lie far outside those of the training data. "
        notes[self.far_earlier] += "Earlier times lie far outside those of the training data. "
        return notes

    def row_notes(self, spec: Specification) -> np.ndarray:
        notes, time = self.subject_notes()[self.asked.subject], self.asked.time
        outside = (time < spec.time_range[0]) | (time > spec.time_range[1])
        notes[outside] += "Outside the times of the training data. "
        if spec.levels:
            notes += describe_filling(self.asked, list(spec.levels), spec.motion)
        return notes


def read_request(
    spec: Specification, history: pd.DataFrame | None, at: Times | None = None
) -> Request:
    """Without ``at``, the rows asked about are the history's own."""
    if at is None:
        table, past = _own_visits(spec, history)
        history, future = table, past
    else:
        history, table = history_and_future(history, at, spec.subject, spec.time)
        past, future = join_visits(
            history, table, spec.subject, spec.time, spec.levels, spec.motion
        )

    nothing = np.full(len(history), np.nan)
    values = np.column_stack(
        [o.read(history) if o.name in history else nothing for o in spec.outcomes]
    )
    measured = np.flatnonzero(~np.isnan(values).all(axis=1))
    if np.isnan(past.time[measured]).any():
        columns.require_columns(history, [spec.time], "The history")
        untimed = np.isnan(past.time) & ~np.isnan(values).all(axis=1)
        columns.refuse(history[spec.time], untimed, "empty time(s)", "Fill in or drop those rows.")
    past = past[measured]
    if spec.levels:
        names = list(spec.levels)
        require_covariates(past, history[spec.subject].iloc[measured], names, spec.motion)
        require_covariates(future, table[spec.subject], names, spec.motion)

    n_past = measured.size
    time = spec.standard_time(np.concatenate([past.time, future.time]))
    values = np.vstack([values[measured], np.full((len(table), len(spec.outcomes)), np.nan)])
    matrix = np.vstack([spec.matrix(past.covariates), spec.matrix(future.covariates)])
    who = np.concatenate([past.subject, future.subject])
    order, who = canonical_order(who, [time, *values.T, *matrix.T])
    order = order[np.lexsort((time[order], order >= n_past, who[order]))]
    first = order[np.unique(who[order], return_index=True)[1]]

    def panel(rows: np.ndarray) -> Panel:
        return Panel(who[rows], time[rows], values[rows], matrix[rows], time[first], matrix[first])

    filled_earlier = np.zeros(first.size, bool)
    filled_earlier[who[:n_past][past.filled.to_numpy(bool).any(axis=1)]] = True
    low, high = spec.standard_time(np.array(spec.time_range))
    far = who[:n_past][(time[:n_past] < low - 1) | (time[:n_past] > high + 1)]
    later = order[order >= n_past]
    return Request(
        panel(order[order < n_past]),
        panel(later),
        table,
        Visits(who[n_past:], future.time, future.covariates, future.filled),
        later - n_past,
        [name for name in spec.names if name not in history],
        filled_earlier,
        np.isin(np.arange(first.size), far),
    )


def _own_visits(spec: Specification, table: pd.DataFrame | None) -> tuple[pd.DataFrame, Visits]:
    columns.require_columns(table, [spec.subject, spec.time])
    assert table is not None
    if not any(name in table for name in spec.names):
        columns.require_columns(table, spec.names)
    if not len(table):
        raise DataError("The table has no rows. Give at least one visit.")
    who, time = columns.subject_codes(table[spec.subject]), columns.numeric_column(table[spec.time])
    columns.refuse(table[spec.time], np.isnan(time), "empty time(s)", "Fill in or drop those rows.")
    given = read_covariates(table, spec.levels)
    if not spec.levels:
        return table, Visits(who, time, given, given)
    known = spec.motion.fill(given, who, time)
    return table, Visits(who, time, known, given.isna() & known.notna())
