"""From a table to the arrays that every engine takes, and back."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from trajecta.cohort.columns import is_blank, numeric_column, refuse, require_columns, subject_codes
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.imputation.arrays import Rows
from trajecta.imputation.columns import Column, how_to_leave, unusable

Methods = str | Mapping[Any, str | None] | None
LEFT_ALONE = "its method is None"
_DISTINCT_TIMES = 0.95  # a few visits may be recorded twice
_BASELINE_SPREAD = 0.05  # variance of first times, over that within patients; noise has about 0.5


def require(table: Any, names: Sequence[Hashable], role: str = "The table") -> None:
    """``require_columns``, for names that need not be text."""
    require_columns(table, [], role)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise DataError(f"{role} has several columns named {name!r}. Rename or drop the copies.")
    for name in names:
        if name not in table.columns:
            require_columns(table, [str(name)], role)
            raise DataError(f"{role} has a column {str(name)!r}, but none named {name!r}.")


def gaps_of(table: pd.DataFrame) -> pd.DataFrame:
    """True where a value is missing, or is text with nothing in it."""
    gaps = table.isna().to_numpy(dtype=bool, copy=True)
    for place in np.flatnonzero([dtype.kind in "OU" for dtype in table.dtypes]):
        with suppress(TypeError):  # lists cannot be hashed
            gaps[:, place] = is_blank(table.iloc[:, place])
    return pd.DataFrame(gaps, table.index, table.columns)


def _times(column: pd.Series) -> np.ndarray:
    times = numeric_column(column)
    refuse(column, np.isnan(times), "missing time(s)", "Fill them in or drop those rows.")
    return times


def _time_since_baseline(
    table: pd.DataFrame, complete: Sequence[Column], subject: np.ndarray
) -> Hashable | None:
    """The column, if any, that starts alike for all patients and differs at each visit."""
    spreads = {}
    for column in complete:
        if column.numeric and not column.target.per_patient:
            by_patient = pd.Series(numeric_column(table[column.name])).groupby(subject)
            if by_patient.nunique().sum() >= _DISTINCT_TIMES * len(table):
                spreads[column.name] = by_patient.min().var() / by_patient.var().mean()
    alike = [name for name, spread in spreads.items() if spread < _BASELINE_SPREAD]
    return min(alike, key=lambda name: round(spreads[name], 9), default=None)


def _observations(
    column: pd.Series, seen: np.ndarray, subject: np.ndarray | None
) -> tuple[int, bool]:
    """How many values were observed, and whether no patient has two that differ."""
    if subject is not None:
        distinct = column[seen].groupby(subject[seen]).nunique()
        if distinct.max() == 1:
            return len(distinct), True
    return int(seen.sum()), False


@dataclass(frozen=True, eq=False)
class Layout:
    """What the training table taught about its columns."""

    columns: list[Column]  # those that are modelled, in visiting order
    constants: list[Column]
    skipped: dict[Hashable, str]  # and why
    subject: Hashable | None
    time: Hashable | None
    time_scale: tuple[float, float]  # mean and SD

    @classmethod
    def learn(
        cls, table: pd.DataFrame, methods: Methods, subject: Hashable | None, time: Hashable | None
    ) -> Self:
        named = methods if isinstance(methods, Mapping) else {}
        for_numbers = methods if isinstance(methods, str) else None
        roles = [name for name in (subject, time) if name is not None]
        require(table, [*roles, *named])
        if table.empty:
            raise DataError("The table is empty. Pass one with rows and columns to impute.")
        codes = None if subject is None else subject_codes(table[subject])

        skipped, found = {}, []
        for name, column in table.items():
            if name in roles:
                continue
            if name in named and named[name] is None:
                skipped[name] = LEFT_ALONE
                continue
            try:
                gaps = is_blank(column)
            except TypeError:
                skipped[name] = "it holds lists or other collections"
                continue
            if gaps.all():
                raise DataError(
                    f"Column {name!r} has no observed value, so nothing can be learned about it. "
                    f"To leave it empty, {how_to_leave(name)}.",
                    str(name),
                )
            n_units, per_patient = _observations(column, ~gaps, codes)
            if name not in named and (content := unusable(column, n_units)):
                skipped[name] = f"it holds {content}"
                continue
            if codes is not None and per_patient:
                gaps = ~np.isin(codes, codes[~gaps])
            found.append((Column.learn(column, named.get(name), for_numbers, per_patient), gaps))

        # Fewest gaps first, and columns that are missing together side by side. Among those a
        # total has more distinct values than its items, so it comes last and is the derived one.
        found.sort(key=lambda pair: (pair[1].sum(), len(pair[0].support), str(pair[0].name)))
        patterns: dict[bytes, list[Column]] = {}
        for column, gaps in found:
            patterns.setdefault(gaps.tobytes(), []).append(column)
        columns = [column for group in patterns.values() for column in group]
        if codes is not None and time is None:
            time = _time_since_baseline(table, [c for c, gaps in found if not gaps.any()], codes)
        times = np.zeros(1) if time is None else _times(table[time])
        return cls(
            [column for column in columns if len(column.support) > 1],
            [column for column in columns if len(column.support) == 1],
            skipped,
            subject,
            time,
            (times.mean(), times.std() or 1.0),
        )

    @property
    def time_is_inferred(self) -> bool:
        """If so, it is also a column like any other, and may have gaps in new rows."""
        return any(column.name == self.time for column in self.columns)

    def encode(self, table: pd.DataFrame) -> "Encoded":
        """Rows take an order that depends on their content alone."""
        roles = [name for name in (self.subject, self.time) if name is not None]
        require(table, [*roles, *(column.name for column in self.columns + self.constants)])
        values = np.array([column.encode(table[column.name]) for column in self.columns])
        values = values.reshape(len(self.columns), len(table))
        gaps, order = np.isnan(values), np.arange(len(table))
        subject = order if self.subject is None else subject_codes(table[self.subject])
        time = None
        if self.time is not None:
            read = numeric_column if self.time_is_inferred else _times
            time = np.nan_to_num((read(table[self.time]) - self.time_scale[0]) / self.time_scale[1])
        if values.size:
            content = values if time is None else np.vstack([values, time])
            order, subject = canonical_order(subject, content)
        for j, column in enumerate(self.columns):
            if column.target.per_patient:
                known = pd.Series(values[j]).groupby(subject).transform("first").to_numpy()
                values[j, gaps[j]] = known[gaps[j]]
        rows = Rows(
            values.take(order, axis=1),
            None if self.subject is None else subject[order],
            None if time is None else time[order],
        )
        return Encoded(self, table, rows, order, gaps)


@dataclass(frozen=True, eq=False)
class Encoded:
    layout: Layout
    table: pd.DataFrame
    rows: Rows
    order: np.ndarray
    gaps: np.ndarray  # in the table's order, and before a patient's constants were copied

    def filled_from(self, completed: pd.DataFrame) -> np.ndarray:
        """The inverse of ``completed``, for one table."""
        values = [column.encode(completed[column.name]) for column in self.layout.columns]
        ordered = np.reshape(values, (-1, len(completed)))[:, self.order]
        return ordered[np.isnan(self.rows.values)]

    def completed(self, filled: Sequence[np.ndarray]) -> list[pd.DataFrame]:
        """One table for each imputation's values."""
        tables = [self.table.copy() for _ in filled]

        def write(column: Column, rows: np.ndarray, values: np.ndarray) -> None:
            if len(rows):
                place = self.table.columns.get_loc(column.name)
                versions = column.filled(self.table[column.name], rows, values)
                for table, version in zip(tables, versions, strict=True):
                    table.isetitem(place, version)

        unknown = np.isnan(self.rows.values)
        by_column = np.split(np.array(filled), unknown.sum(axis=1).cumsum(), axis=1)
        for j, column in enumerate(self.layout.columns):
            blank = self.gaps[j, self.order]
            values = np.tile(self.rows.values[j, blank], (len(filled), 1))
            values[:, unknown[j, blank]] = by_column[j]
            write(column, self.order[blank], values)
        for column in self.layout.constants:
            rows = np.flatnonzero(is_blank(self.table[column.name]))
            write(column, rows, np.zeros((len(filled), len(rows))))
        return tables
