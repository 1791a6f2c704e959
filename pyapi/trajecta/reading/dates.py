"""Dates in their usual spellings, with the order of day and month taken from evidence."""

import re
from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from trajecta.errors import SettingError
from trajecta.reading.cells import Column
from trajecta.reading.notes import ZONE_DROPPED, Notes
from trajecta.reading.spellings import ZONE, date_format

DATE = "datetime64[us]"
_PARTS = {"dmy": ("%d", "%m", "%y"), "mdy": ("%m", "%d", "%y"), "ymd": ("%y", "%m", "%d")}
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_ORIGINS = {"excel": "1899-12-30", "sas": "1960-01-01"}
_ZONED = rf"(:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?){ZONE}$"


def _parse(text: np.ndarray, form: str) -> np.ndarray:
    parsed = pd.to_datetime(text, format=form, errors="coerce", cache=False)
    return parsed.tz_localize(None).to_numpy().astype(DATE)


def _years(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[Y]").astype(int) + 1970


class Dates:
    """A column's values as dates, under each order of day, month and year."""

    def __init__(self, column: Column) -> None:
        self.column, cells = column, column.cells
        self.zoned = cells.where(re.compile(_ZONED).search).any()
        values = cells.values
        if self.zoned:
            values = pc.replace_substring_regex(values, _ZONED, r"\1")
        text = values.to_numpy(zero_copy_only=False)
        self.open = self._spelt_with("%1")
        self.readings = {order: np.full(len(text), "NaT", DATE) for order in _PARTS}
        forms = np.array([date_format(shape) for shape in cells.shapes])
        for form in set(forms.tolist()) - {""}:
            chosen = (forms == form)[cells.shape_codes]
            fixed = None if "%1" in form else _parse(text[chosen], form)
            for order, parts in _PARTS.items():
                if fixed is not None:
                    self.readings[order][chosen] = fixed
                elif order != "ymd" or "%3" in form:
                    filled = form.replace("%1", parts[0]).replace("%2", parts[1])
                    self.readings[order][chosen] = _parse(
                        text[chosen], filled.replace("%3", parts[2])
                    )
        self.monthly = cells.where(date_format) & ~self.open & ~self._spelt_with("%d")
        for dates in self.readings.values():  # 01-1001 is a site and a subject
            dates[self.monthly & ((_years(dates) < 1900) | (_years(dates) > 2100))] = "NaT"
        self.valid = np.any([~np.isnat(dates) for dates in self.readings.values()], axis=0)
        self.orders = self._possible_orders()

    def _spelt_with(self, part: str) -> np.ndarray:
        return self.column.cells.where(lambda shape: part in date_format(shape))

    def _fails(self, order: str) -> np.ndarray:
        return np.isnat(self.readings[order]) & self.valid

    def _possible_orders(self) -> list[str]:
        # A mistyped 31/02/15 must not count against day first for being a date in 2031.
        valid = ~(self._fails("dmy") & self._fails("mdy")) & self.valid
        if 2 * (valid & self.open).sum() <= self.open.sum():
            valid = self.valid
        orders = [order for order in _PARTS if not (self._fails(order) & valid).any()]
        if "ymd" in orders and orders[1:] and (self.open & valid).any():
            # Most day-first dates are also valid year first, but then scatter over decades.
            spans = [np.ptp(self.readings[order][self.open & valid]) for order in orders]
            if spans[-1] > min(spans[:-1]):
                orders.pop()
        return orders

    def _order(self, given: str | None, in_file: Collection[str]) -> str:
        column = self.column
        by_column = f'date_format={{{column.name!r}: "%d/%m/%Y"}}'
        if given == "ymd" and not self._spelt_with("%3").any():
            given = None  # it cannot be meant for dates that end in a full year
        if given:
            if given not in self.orders and self._fails(given).any():
                column.refuse(
                    self._fails(given),
                    f"date(s) that do not fit date_order={given!r}",
                    f"Correct them or the setting, or give this column its own, like {by_column}.",
                )
            return given
        if not self.orders:
            rarer = min(self._fails("dmy"), self._fails("mdy"), key=np.sum)
            column.refuse(
                rarer,
                "date(s) with day and month in another order than the rest",
                "No date_order fits them all. Correct them, or list the column in text.",
            )
        if len(in_file) == 1 and min(in_file) in self.orders:
            return min(in_file)
        first = self.readings[self.orders[0]]
        differ = np.any([self.readings[order] != first for order in self.orders], axis=0)
        if (differ := differ & ~np.isnat(first)).any():
            choices = " or ".join(f'date_order="{o}" ({_ORDER_NAMES[o]})' for o in self.orders)
            column.refuse(
                differ,
                "date(s) that can be read in more than one way",
                f"Set {choices}, or list the column in text.",
            )
        return self.orders[0]

    def settle(self, given: str | None, in_file: Collection[str], notes: Notes) -> np.ndarray:
        """Per value, its date or NaT."""
        name, order = self.column.name, self._order(given, in_file)
        dates = self.readings[order]
        self._refuse_half_converted(dates)
        if self.open.any() and not given:
            notes.column(f"Read dates as {_ORDER_NAMES[order]} in", name)
        if self.monthly.any():
            notes.column("Dates without a day were set to the first of the month in", name)
        if self.zoned:
            notes.column(ZONE_DROPPED, name)
        short = (self._spelt_with("%y") | self._spelt_with("%3")) & ~np.isnat(dates)
        if short.any():
            dates[short] = _in_likeliest_century(dates[short])
            centuries = sorted({f"{year // 100}00s" for year in _years(dates[short])})
            notes.column("Gave a century to two-digit years in", name, " and ".join(centuries))
        return dates

    def _refuse_half_converted(self, dates: np.ndarray) -> None:
        """A spreadsheet set to the other order swaps what it can and leaves the rest as text."""
        late = dates - dates.astype("datetime64[M]") >= np.timedelta64(12, "D")
        stored, typed = self.column.cells.stored & self.valid, self.open & self.valid
        if stored.sum() >= 5 and typed.sum() >= 2 and late[typed].all() and not late[stored].any():
            self.column.refuse(
                typed,
                "date(s) left as text, all after the 12th of the month",
                "The spreadsheet has probably swapped day and month in the others. Read the "
                "original export, retype these as dates if the others are right, or list the "
                "column in text.",
            )


def _in_likeliest_century(dates: np.ndarray) -> np.ndarray:
    """Keep the years close together and not far in the future: births in 25 to 60 are 19xx."""
    years = _years(dates)
    endings = np.unique(years % 100)
    last = endings[np.diff(endings, append=endings[0] + 100).argmax()]
    horizon = date.today().year + 5  # planned visits
    latest = horizon - (horizon - last) % 100
    shift = latest - (latest - years) % 100 - years
    months = dates.astype("datetime64[M]")
    return (months + (12 * shift).astype("timedelta64[M]")).astype(DATE) + (dates - months)


def dates_in_format(column: Column, form: str) -> np.ndarray:
    """Per value, the date that the user's format gives."""
    text = column.cells.values.to_numpy(zero_copy_only=False)
    if form in _ORIGINS:
        days = pd.to_numeric(pd.Series(text, dtype=object).str.replace(",", "."), errors="coerce")
        seconds = (days.where(days.abs() < 100_000) * 86400).round().to_numpy(float)
        dates = (np.datetime64(_ORIGINS[form]) + seconds.astype("timedelta64[s]")).astype(DATE)
    else:
        try:
            dates = _parse(text, form)
        except (ValueError, re.error) as error:
            raise SettingError(f"date_format {form!r} cannot be used: {error}") from error
    already = np.isnat(dates) & column.cells.stored & column.cells.where(date_format)
    if already.any():
        dates[already] = _parse(text[already], "ISO8601")
    if np.isnat(dates).any():
        column.refuse(
            np.isnat(dates),
            f"value(s) that do not fit the date_format {form!r}",
            "Correct them or the format, or list them in missing.",
        )
    return _in_likeliest_century(dates) if "%y" in form and len(dates) else dates
