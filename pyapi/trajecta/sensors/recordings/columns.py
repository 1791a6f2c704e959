"""Recognising a recording's columns under the names that apps and people give them."""

import re

import numpy as np
import pandas as pd

from trajecta.cohort.columns import numeric_column
from trajecta.errors import DataError

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SPELLINGS = {
    "s": "s sec secs seconds",
    "ms": "ms msec millis milliseconds",
    "us": "us \u03bcs micros microseconds",
    "ns": "ns nanos nanoseconds",
}
_TIME_UNIT = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_UNIT = re.compile(r"\s*[(\[](.*)[)\]]$|[_ ](g|mg|m/?s\^?2|" + "|".join(_TIME_UNIT) + ")$")
# In order of preference: an elapsed time is often finer than the clock time beside it.
_TIME_NAMES = ["t", "(seconds|time)?elapsed(time)?|seconds", "taptime(stamp)?", "timestamp", "time"]
_LEAST_COMPLETE = 0.8


class Columns:
    """A table whose columns are found by pattern, ignoring case, punctuation and units."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.notes = table, list(table.attrs.get("notes", []))
        table.attrs = {}  # pandas copies them at every step
        self._plain, self._unit = {}, {}
        for name in table.columns:
            text = str(name).casefold().strip()
            unit = _UNIT.search(text)
            self._plain[name] = re.sub(r"[\W_]", "", text[: unit.start()] if unit else text)
            self._unit[name] = unit[1] or unit[2] if unit else ""

    def find(self, *patterns: str) -> str | None:
        """The column that fits the first pattern that any column fits."""
        for pattern in patterns:
            names = [name for name, plain in self._plain.items() if re.fullmatch(pattern, plain)]
            if names[1:]:
                raise DataError(f"Columns {names} seem to hold the same thing. Keep only one.")
            if names:
                return names[0]
        return None

    def lacking(self, wanted: str) -> DataError:
        return DataError(
            f"Found no {wanted} among the columns {list(self.table.columns[:20])}. Rename them, or "
            "check the file's task."
        )

    def numbers(self, name: str) -> np.ndarray:
        column = self.table[name]
        if column.dtype.kind in "fi":  # the usual case, at a tenth of the full check's cost
            values = column.to_numpy(float, na_value=np.nan)
            if not np.isinf(values).any():
                return values
        return numeric_column(column)

    def clock(self, name: str) -> np.ndarray:
        """Numbers in the column's own unit, or seconds if it holds dates."""
        column = self.table[name]
        if column.dtype.kind == "O" and column.astype(str).str.contains(":").any():
            if column.dropna().astype(str).str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
                return pd.to_timedelta(column).dt.total_seconds().to_numpy()
            column = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        if column.dtype.kind != "M":
            return self.numbers(name)
        return (column - pd.Timestamp("2020", tz=column.dt.tz)).dt.total_seconds().to_numpy()

    def seconds_per_unit(self, name: str, typical: float, low: float, high: float) -> float:
        """The unit that the name states, or else the one that puts ``typical`` in this range."""
        if unit := _TIME_UNIT.get(self._unit[name].strip()):
            return _SECONDS[unit]
        for unit, seconds in _SECONDS.items():
            if low <= typical * seconds < high:
                if unit != "s":
                    self.notes.append(f"Read {name!r} in {unit}.")
                return seconds
        raise DataError(
            f"Column {name!r} has typical steps of {typical:.3g}, where {low:g} to {high:g} s are "
            "expected. If it is a time, put its unit in its name, such as 'time (ms)'.",
            name,
        )

    def time_name(self) -> str:
        if not (name := self.find(*_TIME_NAMES)):
            raise self.lacking("time (t, time or timestamp)")
        return name

    def timed(self, values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        """As ``in_order``, in seconds. Steps of ``low`` to ``high`` seconds are expected."""
        time, values = self.in_order(values, values.shape[1])
        # A trimmed mean, since bursts of rows mislead the median, and one long pause the mean.
        steps = np.diff(time)
        steps = np.sort(steps[steps > 0])
        typical = steps[: len(steps) - max(len(steps) // 50, len(steps) > 1)].mean()
        return time * self.seconds_per_unit(self.time_name(), typical, low, high), values

    def in_order(self, values: np.ndarray, n_needed: int) -> tuple[np.ndarray, np.ndarray]:
        """The time from the start, in its column's unit, and the rows of ``values`` in that order.

        Rows that lack a time or one of the first ``n_needed`` values are left out.
        """
        rows = np.column_stack([self.clock(self.time_name()), values])
        complete = ~np.isnan(rows[:, : 1 + n_needed]).any(axis=1)
        if not complete.all():
            n_rows = int((~np.isnan(rows)).any(axis=1).sum())
            n_broken = n_rows - int(complete.sum())
            if complete.sum() < _LEAST_COMPLETE * n_rows:
                raise DataError(f"The file is corrupt: {n_broken} of {n_rows} rows lack a value.")
            if n_broken:
                self.notes.append(f"Left out {n_broken} row(s) that lack a value.")
            rows = rows[complete]
        steps = np.diff(rows[:, 0])
        if (steps < 0).any():
            self.notes.append("Put the rows in time order.")
        if (steps <= 0).any():
            rows = rows[np.lexsort(rows.T[::-1])]  # ties by content, so that order cannot matter
            same = (rows[1:] == rows[:-1]) | (np.isnan(rows[1:]) & np.isnan(rows[:-1]))
            if (copies := same.all(axis=1)).any():
                self.notes.append(f"Left out {copies.sum()} repeated row(s).")
                rows = rows[np.append(True, ~copies)]
            steps = np.diff(rows[:, 0])
        if not (steps > 0).any():
            raise DataError("The recording is too short: it has fewer than two distinct times.")
        return rows[:, 0] - rows[0, 0], rows[:, 1:]
