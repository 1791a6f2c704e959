"""Entry criteria. Each is a range with both ends included, one value, or a set of values."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trajecta.cohort.columns import numeric_column
from trajecta.errors import DataError

Criteria: TypeAlias = Mapping[str, Any]


def choices(rule: Any) -> list[Any] | None:
    """None for a range."""
    values = list(rule) if isinstance(rule, set | frozenset | list | tuple) else [rule]
    listed = values and (isinstance(rule, set | frozenset) or isinstance(values[0], str))
    return sorted(values, key=str) if listed else None


def entry_range(name: str, rule: Any) -> tuple[float, float]:
    ends = [rule, rule] if isinstance(rule, Real) else rule
    if not (
        isinstance(ends, list | tuple)
        and len(ends) == 2
        and all(end is None or isinstance(end, Real) for end in ends)
    ):
        raise DataError(
            f"The criterion for {name!r} must be a value, a set of values, or a range such as "
            f"(16, 26) or (65, None), not {rule!r}."
        )
    low, high = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
    if not low <= high:
        raise DataError(f"The range {rule!r} for {name!r} is empty. Put the lower end first.")
    return low, high


def is_closed(rule: Any) -> bool:
    return not (isinstance(rule, list | tuple) and {None, np.inf, -np.inf} & set(rule))


def admitted(patients: pd.DataFrame, entry: Criteria) -> np.ndarray:
    eligible = np.ones(len(patients), dtype=bool)
    for name, rule in entry.items():
        if (values := choices(rule)) is not None:
            eligible &= patients[name].isin(values).to_numpy(bool)
        else:
            (low, high), numbers = entry_range(name, rule), numeric_column(patients[name])
            eligible &= (low <= numbers) & (numbers <= high)
    return eligible


def describe_criteria(entry: Criteria) -> str:
    def stated(name: str, rule: Any) -> str:
        if (values := choices(rule)) is not None:
            return " or ".join(map(str, values))
        low, high = entry_range(name, rule)
        if np.isinf(low) != np.isinf(high):
            return f"{low:g} or more" if np.isinf(high) else f"{high:g} or less"
        return f"{low:g}" if low == high else f"{low:g} to {high:g}"

    return "; ".join(f"{name} {stated(name, rule)}" for name, rule in entry.items())
