"""Reading single columns of a table, with errors that name the column, a row and the remedy."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from trajecta.errors import DataError

_DIGITS = r"[.,]?\d[\d.,]*"
_PLAIN = rf"[<>]?=?\s*[-+\u2212]?{_DIGITS}(?:[eE][-+]?\d+)?\s*%?"
_NEGATIVE = rf"\({_DIGITS}\)|{_DIGITS}-"  # as accountants write it
_MONEY = rf"[-(]?[$\u20ac\xa3\xa5]\s*-?{_DIGITS}\)?"
# The letter of a stage such as 3a is no unit.
_WITH_UNIT = rf"{_MONEY}|-?{_DIGITS}\s*(?![a-cA-C]$)(?:[^\W\d]|[\xb0$\u20ac\xa3\xa5])\S*"
_FEW_CATEGORIES, FEW_DOSES = 12, 4
LIST_CODES = "List missing-value codes under `missing` (of read_table or [data]) to make them NaN."


def shown(value: Any) -> str:
    """A value as a user would type it."""
    value = value.item() if isinstance(value, np.generic) else value
    return f"{value:.10g}" if isinstance(value, float) else repr(value)


def refuse(column: pd.Series, bad: Any, problem: str, remedy: str) -> None:
    """Raise DataError if any row is ``bad``."""
    wrong = column[np.asarray(bad, dtype=bool)]
    if len(wrong):
        raise DataError(
            f"Column {column.name!r} has {len(wrong)} {problem}, such as {shown(wrong.iloc[0])} "
            f"in row {shown(wrong.index[0])}. {remedy}",
            str(column.name),
            wrong.index.tolist(),
        )


def require_columns(table: Any, names: Iterable[str], role: str = "The table") -> None:
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{role} must be a pandas DataFrame with one row per visit, not {type(table).__name__}."
        )
    counts = Counter(table.columns.tolist())
    for name in names:
        count = counts[name]
        if count > 1:
            raise DataError(
                f"{role} has {count} columns named {name!r}. Rename or drop the copies."
            )
        if count == 0:
            known = {str(column).strip().lower(): column for column in table.columns}
            close = difflib.get_close_matches(name.lower(), known, n=1)
            if name in table.index.names:
                remedy = "It is in the index: call reset_index() first."
            elif close:
                remedy = f"Did you mean {known[close[0]]!r}?"
            else:
                remedy = f"Add it, or use one of its columns: {list(table.columns[:30])}."
            raise DataError(f"{role} has no column {name!r}. {remedy}", name)


def is_blank(column: pd.Series) -> np.ndarray:
    """Missing, or text with nothing in it."""
    if types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, values = pd.factorize(column)
    return np.array([*(not str(value).strip() for value in values), True])[codes]


def numeric_column(column: pd.Series) -> np.ndarray:
    """The column as floats, with NaN where it is blank."""
    blank = is_blank(column)
    if column.dtype.kind in "mM":
        refuse(
            column.astype(str),
            ~blank,
            "date(s) or duration(s)",
            "Convert them to numbers, such as months since each subject's first visit (the step "
            "time_since_baseline).",
        )
    if not types.is_numeric_dtype(column):
        column = column.astype(object).mask(blank)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    refuse(
        column,
        np.isnan(numbers) & ~blank,
        "non-numeric value(s)",
        "Recode words, units and signs as plain numbers (the step recode), and read limits such as "
        f"<80 with the step assay_limits. {LIST_CODES}",
    )
    refuse(column, np.isinf(numbers), "infinite value(s)", f"Correct them. {LIST_CODES}")
    return numbers


def holds_numbers(column: pd.Series) -> bool:
    kind = types.infer_dtype(column, skipna=True)
    numbers = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
    return kind in numbers or column.dtype.kind in "mM" or kind in {"date", "datetime"}


def _are_codes(text: list[str]) -> bool:
    """Such as sites 01 and 02. A padded score or time has a zero, or many values with holes."""
    if not all(map(str.isdecimal, text)) or not any(value.startswith("0") for value in text):
        return False
    numbers = set(map(float, text))
    numbered = len(text) <= _FEW_CATEGORIES or max(numbers) == len(text)
    return numbered and len(numbers) == len(text) and 0 not in numbers


def _are_measurements(text: list[str], n_rows: int) -> bool:
    """Whether these distinct texts are mostly numbers, in whatever dress."""

    def matching(*patterns: str) -> list[str]:
        return list(filter(re.compile("|".join(patterns)).fullmatch, text))

    forms = [_PLAIN]
    if len(text) > _FEW_CATEGORIES:  # "60-69" names a few categories, but many such are dates
        forms += [_NEGATIVE, _MONEY, r"[<>\u2264\u2265]?\s*-?\d.*"]
    else:
        if not matching(r".*\d\+", r".*\d-\d.*"):  # beside these, 4- is a grade or an open range
            forms.append(_NEGATIVE)
        # Doses are few or repeat, and all but 0 have their unit.
        bare = any(value.strip("0.,") for value in matching(rf"-?{_DIGITS}", _NEGATIVE))
        if bare or len(text) > max(FEW_DOSES, n_rows / 2):
            forms.append(_WITH_UNIT)
    return 2 * len(matching(*forms)) >= len(text)


def refuse_numbers_as_text(column: pd.Series, if_categories: str) -> None:
    """A stray code or unit turns a numeric column into text, which must not pass as categories."""
    known = column[~is_blank(column)]
    values = pd.Series(known.unique()).astype(object)
    if holds_numbers(values):
        return
    if len(values) <= _FEW_CATEGORIES and isinstance(column.dtype, pd.CategoricalDtype):
        return
    text = [str(value).strip() for value in values]
    if _are_measurements(text, len(known)) and not _are_codes(text):
        remedy = f"If they are categories, {if_categories}."
        try:
            numeric_column(column)
        except DataError as error:
            raise DataError(f"{error} {remedy}", error.column, error.rows) from None
        refuse(
            column,
            ~is_blank(column),
            "number(s) stored as text",
            f"The step assay_limits turns them into numbers. {remedy}",
        )


def refuse_lookalikes(column: pd.Series) -> None:
    """Refuse 7 beside "7", or "a" beside "a ": they would count as different."""
    if types.is_numeric_dtype(column):
        return
    values = pd.Series(column.dropna().unique(), dtype=object)
    twins = values[values.map(lambda value: str(value).strip()).duplicated()]
    refuse(
        column,
        column.isin(twins),
        "value(s) that differ from others only in type or in spaces",
        "Write each one the same way everywhere (the step recode).",
    )


def levels_of(column: pd.Series) -> list[Any]:
    """The values that occur: in a categorical's own order, otherwise sorted without case."""
    column = column[~is_blank(column)]
    refuse_lookalikes(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.remove_unused_categories().cat.categories)
    values = column.drop_duplicates().tolist()
    words = pd.Series([value for value in values if isinstance(value, str)], dtype=object)
    refuse(
        column,
        column.isin(words[words.str.casefold().duplicated()]),
        "value(s) that differ from others only in capitals",
        "Write each one the same way, or rename them if they do differ (the step recode).",
    )
    return sorted(values, key=lambda v: (1, v.casefold()) if isinstance(v, str) else (0, v))


def _plain(value: Any) -> str:
    text = re.sub(r"^0+(?=\d)|(?<=\d)\.0+$", "", str(value).casefold())
    return {"y": "yes", "n": "no"}.get(text, text)


def level_codes(column: pd.Series, levels: list[Any]) -> np.ndarray:
    """Each row's place in ``levels``, or -1 where it is blank.

    A column's type depends on all its values, so a small file gives 2 where the fit had "02", and
    "No" where it had "NO". Such a value takes the level that it spells, if there is just one.
    """
    codes, values = pd.factorize(column)
    place = {level: index for index, level in enumerate(levels)}
    alike: dict[str, int] = {}
    for index, spelling in enumerate(map(_plain, levels)):
        alike[spelling] = -1 if spelling in alike else index
    codes = np.array([*(place.get(v, alike.get(_plain(v), -1)) for v in values), -1])[codes]
    refuse(
        column,
        (codes < 0) & ~is_blank(column),
        "value(s) in a category that the model was not fitted on",
        f"Recode them as one of {levels[:20]}, or refit with rows of that category.",
    )
    return codes


def subject_codes(column: pd.Series) -> np.ndarray:
    """Number the subjects from 0, in order of appearance."""
    typed = column.infer_objects()  # numbers held as objects need none of the slow checks of text
    refuse(column, is_blank(typed), "empty ID(s)", "Fill them in or drop those rows.")
    refuse_lookalikes(typed)
    return pd.factorize(column)[0]
