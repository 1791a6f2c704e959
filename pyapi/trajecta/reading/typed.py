"""Columns from formats that store their types."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from trajecta.errors import DataError
from trajecta.reading.cells import Cells, Column, strings, tidy
from trajecta.reading.conversion import DECLARED, code_numbers, convert
from trajecta.reading.dates import DATE
from trajecta.reading.header import unique_names
from trajecta.reading.notes import ZONE_DROPPED, Notes
from trajecta.reading.numbers import number_text
from trajecta.reading.options import Options


def convert_typed(table: pd.DataFrame, options: Options, notes: Notes) -> dict[str, Any]:
    """Text is read as in any other file; the rest keeps its type."""
    if table.empty:
        raise DataError("The file has no rows of data. Export it again.")
    names = unique_names([" ".join(tidy(str(name)).split()) for name in table.columns], notes)
    options.require_named_columns(names)
    rows = np.arange(len(table)) + 1
    arrays: dict[str, Any] = {}
    texts = []
    for name, (_, column) in zip(names, table.items(), strict=True):
        held = types.infer_dtype(column, skipna=True)
        if held in ("date", "datetime", "datetime64"):
            column = _as_dates(column, name, notes)
        elif held == "boolean" and column.dtype == object:
            column = column.astype("boolean")
        asked = name in options.text or name in options.date_format
        if asked or held in ("string", "decimal", "empty", "time") or _has_long_integers(column):
            arrays[name] = None
            texts.append(Column(name, _cells(column), rows))
        else:
            arrays[name] = _without_codes(column, name, options, notes).array
    return arrays | convert(texts, options, notes)


def _as_dates(column: pd.Series, name: str, notes: Notes) -> pd.Series:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        notes.column(ZONE_DROPPED, name)
        column = column.dt.tz_localize(None)
    if column.dtype == object:
        column = pa.array(column, from_pandas=True).cast(pa.timestamp("us")).to_pandas()
    return column.astype(DATE)


def _has_long_integers(column: pd.Series) -> bool:
    if not types.is_integer_dtype(column) or column.isna().all():
        return False
    return max(int(column.max()), -int(column.min())) >= 10**15


def _cells(column: pd.Series) -> Cells:
    codes, found = pd.factorize(column)
    if found.dtype.kind == "M":
        values = found.astype(str).tolist()
    else:
        values = [number_text(v) if isinstance(v, float) else str(v) for v in found.tolist()]
    stored = np.full(len(values), types.infer_dtype(found) != "string")
    return Cells.from_values(strings(values), codes, stored)


def _without_codes(column: pd.Series, name: str, options: Options, notes: Notes) -> pd.Series:
    codes = options.missing.get(name, ())
    if types.is_numeric_dtype(column) and not types.is_bool_dtype(column):
        kind = column.dtype.kind
        numbers = np.array(code_numbers(codes), column.dtype if kind == "f" else float)
        listed = column.isin(numbers).to_numpy(bool)  # 99.9 in single precision is not 99.9
        whole = kind in "iu" and not listed.any() and not column.hasnans
        column = pd.Series(
            column.to_numpy(np.int64) if whole else column.to_numpy(float, na_value=np.nan)
        )
    elif codes:
        words = [tidy(str(code)).lower() for code in codes]
        text = column.astype(str).str.lower().str.removesuffix(" 00:00:00")
        listed = (text.isin(words) & column.notna()).to_numpy()
    else:
        return column
    if not listed.any():
        return column
    notes.column(DECLARED, name, int(listed.sum()))
    column = column.mask(listed)
    return column.cat.remove_unused_categories() if column.dtype == "category" else column
