"""The numbers of a paper's table, checked and put on the scale of the linear predictor."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort.design import INTERCEPT
from trajecta.errors import DataError

_INTERCEPT_NAMES = {"intercept", "(intercept)", "const", "constant", "_cons"}


def coefficient_table(
    coefficients: Any,
    std_errors: Any,
    intervals: Any,
    covariance: Any,
    critical_value: float,
    odds_ratios: bool,
    decimals: int | None,
) -> pd.DataFrame:
    """By term: ``estimate``, ``sd``, ``rounding`` and whether it is a ``reference`` category."""
    typed = _numbers(coefficients, "coefficient")
    if decimals is None:  # typing drops trailing zeros, so the longest number shows the precision
        decimals = max([2, *(-int(Decimal(repr(v)).as_tuple().exponent) for v in typed.tolist())])
    estimate = _on_link_scale(typed, odds_ratios)
    step = pd.Series(10.0**-decimals, typed.index) / (typed if odds_ratios else 1)

    given = [] if std_errors is None else [_numbers(std_errors, "standard error")]
    if intervals is not None:
        given.append(_half_widths(intervals, estimate, odds_ratios) / critical_value)
    if covariance is not None:
        labels = _labelled(covariance).index
        given.append(pd.Series(np.sqrt(np.diag(covariance_matrix(covariance, labels))), labels))
    sd = pd.Series(np.nan, estimate.index)
    for errors in given:
        for name in errors.index.difference(estimate.index)[:1]:
            raise DataError(f"{name!r} has a published error but no coefficient. Correct it.")
        for name in errors.index[errors < 0][:1]:
            raise DataError(f"The published error of {name!r} is negative. Correct it.")
        sd.update(errors)

    column = pd.Series(estimate.index, estimate.index, dtype=object).str.extract(r"(.+)\[.+\]$")[0]
    reference = column.notna() & column.duplicated(keep=False) & (estimate == 0) & ~(sd > 0)
    sd = sd.mask(sd == 0, step / 4)  # printed as 0.00, or as 1.01 (1.01 to 1.01)
    table = {"estimate": estimate, "sd": sd, "rounding": step / np.sqrt(12), "reference": reference}
    return pd.DataFrame(table).rename_axis("parameter")


def covariance_matrix(covariance: Any, names: pd.Index) -> np.ndarray:
    matrix = _labelled(covariance).reindex(names, columns=names)
    for name in names[matrix.isna().any()][:1]:
        raise DataError(f"The published covariance has a gap at {name!r}. Fill it in.")
    if not np.allclose(matrix, matrix.T, atol=0):
        raise DataError("The published covariance is not symmetric. Check its entries.")
    return matrix.to_numpy(dtype=float)


def by_name(values: Any, what: str) -> dict[str, Any]:
    if isinstance(values, pd.DataFrame):  # such as statsmodels' conf_int()
        values = dict(zip(values.index, values.to_numpy().tolist(), strict=True))
    if not isinstance(values, Mapping | pd.Series):
        raise DataError(f"Give each published {what} by name, as in {{'age': ...}}.")
    named = {_term(name): value for name, value in values.items()}
    if len(named) < len(values):
        raise DataError(f"One published {what} is given twice, among {[*dict(values)]}. Keep one.")
    return named


def _term(name: Any) -> str:
    """One spelling for the intercept, and statsmodels' ``C(sex)[T.male]`` as ``sex[male]``."""
    if str(name).lower() in _INTERCEPT_NAMES:
        return INTERCEPT
    return re.sub(r"\bC\((\w+)\)\[", r"\1[", str(name).replace(")[T.True]", ")")).replace(
        "[T.", "["
    )


def _labelled(covariance: Any) -> pd.DataFrame:
    if not isinstance(covariance, pd.DataFrame):
        raise DataError("Give the published covariance as a DataFrame labelled by term.")
    return covariance.rename(index=_term, columns=_term)


def _numbers(values: Any, what: str) -> pd.Series:
    named = by_name(values, what)
    numbers = pd.to_numeric(pd.Series(named, dtype=object), errors="coerce").astype(float)
    for name in numbers.index[~np.isfinite(numbers)][:1]:
        raise DataError(f"The published {what} of {name!r} is {named[name]!r}. Give a number.")
    return numbers


def _half_widths(intervals: Any, estimate: pd.Series, odds_ratios: bool) -> pd.Series:
    pairs = by_name(intervals, "interval")
    for name in [name for name, pair in pairs.items() if np.shape(pair) != (2,)][:1]:
        raise DataError(f"The published interval of {name!r} must be (lower, upper).")
    lower, upper = (
        _on_link_scale(_numbers({k: [*v][end] for k, v in pairs.items()}, "interval"), odds_ratios)
        for end in (0, 1)
    )
    centre = estimate.reindex(lower.index)
    for name in lower.index[(centre < lower) | (centre > upper)][:1]:
        raise DataError(
            f"The published interval of {name!r} does not hold its coefficient. Give both on the "
            "same scale, and set odds_ratios=True if they are odds ratios."
        )
    return (upper - lower) / 2


def _on_link_scale(values: pd.Series, odds_ratios: bool) -> pd.Series:
    if not odds_ratios:
        return values
    for name in values.index[values <= 0][:1]:
        raise DataError(
            f"The published odds ratio of {name!r} must be positive. An intercept goes in as "
            "odds: exp() of the published log odds."
        )
    return np.log(values)
