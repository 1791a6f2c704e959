"""Who was assessed and when, whether times are time stamps or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd

from trajecta.cohort.columns import is_blank, numeric_column, refuse, require_columns, subject_codes
from trajecta.errors import DataError, SettingError
from trajecta.shaping.matching import places
from trajecta.shaping.steps import require_choice

TimeUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"]
MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
_SECONDS = {"seconds": 1.0, "minutes": MINUTE, "hours": HOUR, "days": DAY, "weeks": 7 * DAY}
_SECONDS |= {"months": 365.25 / 12 * DAY, "years": 365.25 * DAY}
# Gaps are compared to the millisecond: an hour, written in days, must still be an hour.
GAP_DECIMALS = 3
_ZONED = "time stamps with a time zone"


@dataclass(frozen=True, eq=False)
class Clock:
    """Times in seconds. Gaps come from ``elapsed``, and calendar days from ``local``."""

    elapsed: np.ndarray
    local: np.ndarray
    kind: str

    @property
    def day(self) -> np.ndarray:
        return np.round(self.local, GAP_DECIMALS) // DAY


def read_clock(column: pd.Series, time_unit: TimeUnit | None) -> Clock:
    """``time_unit`` is that of numbers. Time stamps and durations need none."""
    refuse(column, is_blank(column), "empty time(s)", "Fill them in or drop those rows.")
    if time_unit is not None:
        require_choice("time_unit", time_unit, get_args(TimeUnit))
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    if column.dtype.kind == "m":
        seconds = column.dt.total_seconds().to_numpy(float)
    elif column.dtype.kind == "M" or pd.to_numeric(column, errors="coerce").isna().mean() > 0.5:
        return _from_stamps(column)
    elif time_unit is None:
        raise SettingError(
            f"Column {column.name!r} holds numbers. Give their unit, such as time_unit='hours', so "
            "that they can be compared with hours and days."
        )
    else:
        seconds = numeric_column(column) * _SECONDS[time_unit]
    return Clock(seconds, seconds, "numbers or durations")


def _from_stamps(column: pd.Series) -> Clock:
    if column.dtype.kind == "M":
        instants = pd.to_datetime(column, utc=True)
        local, zoned = column.dt.tz_localize(None), np.array([column.dt.tz is not None])
    else:
        text = column.astype(str).str.strip()
        instants = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        refuse(
            column,
            instants.isna(),
            "value(s) that are not time stamps",
            "Write them like 2024-03-31 08:15, or read the file with its date_order.",
        )
        bare = text.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$", r"\1", regex=True)
        local = pd.to_datetime(bare, format="ISO8601", utc=True).dt.tz_localize(None)
        zoned = (bare != text).to_numpy(bool)
        refuse_unzoned(column, zoned)
    elapsed, wall = (
        (stamps - pd.Timestamp(0).as_unit("s")).dt.total_seconds().to_numpy(float)
        for stamps in (instants.dt.tz_localize(None), local)
    )
    return Clock(elapsed, wall, _ZONED if zoned.any() else "time stamps without a time zone")


def refuse_unzoned(column: pd.Series, zoned: np.ndarray) -> None:
    what = "time stamp(s) without the time zone that others have"
    refuse(column, ~zoned & zoned.any(), what, "Give all of them a zone, or none.")


def on_one_clock(tables: Sequence[pd.DataFrame | None], time: str) -> list[pd.DataFrame | None]:
    """Beside times without a zone, those with one become local times.

    UTC does not tell the local time, so it stays, and ``Diary.locate`` refuses the mixture.
    """
    clocks = {
        place: read_clock(table[time], "seconds")
        for place, table in enumerate(tables)
        if table is not None and time in table and len(table)
    }
    zoned = {place: clock for place, clock in clocks.items() if clock.kind == _ZONED}
    if len(zoned) == len(clocks) or any((c.local == c.elapsed).all() for c in zoned.values()):
        return list(tables)
    return [
        table.assign(**{time: pd.to_datetime(zoned[place].local, unit="s").round("ms")})
        if table is not None and place in zoned
        else table
        for place, table in enumerate(tables)
    ]


def people_in(ids: pd.Series, known: pd.Index) -> np.ndarray:
    """Each row's place in ``known``, or -1. The number 7 is the person of a folder named 007."""
    refuse(ids, is_blank(ids), "empty ID(s)", "Fill them in or drop those rows.")
    found = known.get_indexer(pd.Index(ids.to_numpy(object), dtype=object))
    if (found < 0).any():
        found[found < 0] = places(ids[found < 0], list(known))
    return found


@dataclass(frozen=True, eq=False)
class Diary:
    """The people and times of a table of assessments, on which other tables can be laid."""

    subject: str
    time: str
    time_unit: TimeUnit | None
    people: pd.Index
    who: np.ndarray
    clock: Clock

    @classmethod
    def of(
        cls, table: pd.DataFrame, subject: str, time: str, time_unit: TimeUnit | None
    ) -> "Diary":
        require_columns(table, [subject, time], "The table of assessments")
        if table.empty:
            raise DataError("The table of assessments has no rows.")
        who = subject_codes(table[subject])
        people = pd.Index(table[subject].to_numpy(object), dtype=object).unique()
        return cls(subject, time, time_unit, people, who, read_clock(table[time], time_unit))

    def locate(self, table: pd.DataFrame, role: str) -> tuple[np.ndarray, np.ndarray]:
        """For another table's rows: the person, or -1 if never assessed, and the seconds."""
        require_columns(table, [self.subject, self.time], role)
        if table.empty:
            raise DataError(f"{role} has no rows.")
        clock = read_clock(table[self.time], self.time_unit)
        if clock.kind != self.clock.kind:
            raise DataError(
                f"{role} has {clock.kind} in {self.time!r}, but the assessments have "
                f"{self.clock.kind}. Write both in the same way.",
                self.time,
            )
        if clock.kind.startswith("time") and not np.any(clock.local % DAY):
            raise DataError(
                f"{role} has dates in {self.time!r}, but no times of day. Add them, as in "
                "2024-03-31 08:15.",
                self.time,
            )
        return people_in(table[self.subject], self.people), clock.elapsed

    def rows_by_person(self) -> list[np.ndarray]:
        """Each in order of time."""
        order = np.lexsort((self.clock.elapsed, self.who))
        return np.split(order, np.flatnonzero(np.diff(self.who[order])) + 1)


def aligned_scores(scores: pd.Series, assessments: pd.DataFrame) -> np.ndarray:
    if not isinstance(scores, pd.Series):
        raise SettingError(f"Give the scores as a pandas Series, not as {type(scores).__name__}.")
    if not scores.index.equals(assessments.index):
        if not (scores.index.is_unique and assessments.index.isin(scores.index).all()):
            raise DataError("The scores lack some row labels of the assessments. Score them all.")
        scores = scores.reindex(assessments.index)
    return numeric_column(scores)
