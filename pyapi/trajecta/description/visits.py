"""Which row stands for each subject at each of the study's visits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.errors import DataError, SettingError
from trajecta.shaping.windows import Timeline

_MOST_PLANNED_TIMES = 40
_MOST_NUMBERED_VISITS = 12


@dataclass(frozen=True, eq=False)
class Visits:
    labels: np.ndarray  # planned times, or 1, 2, 3, ... if ``numbered``
    rows: np.ndarray  # (visit, subject): a row's position, or -1
    reached: np.ndarray  # (visit, subject): seen then or at any later time
    baseline: int  # its place in ``labels``
    numbered: bool
    note: str


def arrange_visits(
    timeline: Timeline, visits_at: Sequence[float] | None, tolerance: float | None
) -> Visits:
    when = timeline.when
    times, counts = np.unique(when[~np.isnan(when)], return_counts=True)
    if not len(times):
        raise DataError(f"Column {timeline.column.name!r} is empty. Give another as `time`.")
    if visits_at is not None:
        return _nearest(timeline, visits_at, tolerance)
    if tolerance is not None:
        raise SettingError("tolerance needs visits_at, the planned times that it lies around.")
    n_subjects = timeline.who.max() + 1
    start = np.searchsorted(times, 0) if 0 in times else 0
    common_start = counts[start] >= n_subjects / 2
    shared = np.median(counts) > 1 or n_subjects == 1
    if len(times) <= _MOST_PLANNED_TIMES and common_start and shared:
        rows = np.array([timeline.closest(time, when == time) for time in times])
        return Visits(times, rows, _reached(timeline, times), int(start), False, "")
    return _numbered(timeline, when >= times[start if common_start else 0])


def _reached(timeline: Timeline, starts: np.ndarray) -> np.ndarray:
    return pd.Series(timeline.when).groupby(timeline.who).max().to_numpy() >= starts[:, None]


def _nearest(timeline: Timeline, visits_at: Sequence[float], tolerance: float | None) -> Visits:
    times, when = np.unique(np.asarray(visits_at, dtype=float)), timeline.when
    if len(times) < 2 or not np.isfinite(times).all():
        raise SettingError(f"visits_at must list at least two planned times, not {visits_at!r}.")
    if tolerance is not None and not tolerance >= 0:
        raise SettingError(f"tolerance must be a time of at least 0, not {tolerance!r}.")
    half = np.diff(times) / 2
    before, after = np.append(half[0], half), np.append(half, half[-1])
    if tolerance is not None:
        before, after = np.append(tolerance, half), np.append(half, tolerance)
        before, after = np.minimum(before, tolerance), np.minimum(after, tolerance)
    free, chosen = np.ones(len(when), dtype=bool), []
    for time, start, end in zip(times, times - before, times + after, strict=True):
        inside = free & timeline.within((start, end))
        chosen.append(timeline.closest(time, inside))
        free &= ~inside
    rows, baseline = np.array(chosen), int(np.searchsorted(times, 0) if 0 in times else 0)
    if (rows[baseline] < 0).all():
        raise DataError(
            f"No row of {timeline.column.name!r} is near the baseline, {times[baseline]:g}. Give "
            "visits_at on that column's scale, or use time_since_baseline first."
        )
    reach = "halfway to the next" if tolerance is None else f"{tolerance:g} away"
    note = (
        f"Each planned visit takes the subject's closest row, up to {reach}. The tables by visit "
        f"leave out {(free & ~np.isnan(when)).sum()} row(s) near no visit and "
        f"{(~free).sum() - (rows >= 0).sum()} for which another was closer."
    )
    reached = _reached(timeline, times) | (rows >= 0)
    return Visits(times, rows, reached, baseline, False, note)


def _numbered(timeline: Timeline, usable: np.ndarray) -> Visits:
    when = pd.Series(np.where(usable, timeline.when, np.nan))
    number = when.groupby(timeline.who).rank(method="dense").to_numpy()
    labels = np.arange(1.0, min(np.nanmax(number), _MOST_NUMBERED_VISITS) + 1)
    rows = np.array([timeline.closest(0, number == label) for label in labels])
    note = (
        "Times are irregular, so each subject's visits are numbered from their first, and a missed "
        "visit cannot be seen; visits_at groups them by planned time instead."
    )
    if n_left_out := (~np.isnan(timeline.when)).sum() - (rows >= 0).sum():
        note += (
            f" The tables by visit leave out {n_left_out} row(s) before time 0 or after visit "
            f"{_MOST_NUMBERED_VISITS}."
        )
    return Visits(labels, rows, rows >= 0, 0, True, note)
