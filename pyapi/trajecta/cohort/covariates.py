"""A model's covariates: which are numbers and which are categories."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.design import category_column
from trajecta.cohort.formula import Call, Formula


def learn_levels(table: pd.DataFrame, formulas: Sequence[Formula]) -> dict[str, list[Any] | None]:
    """Each covariate's categories, or None if it is numeric."""
    factors = [factor for formula in formulas for factor in formula.factors]
    marked = {category_column(factor) for factor in factors if isinstance(factor, Call)}
    levels: dict[str, list[Any] | None] = {}
    for name in dict.fromkeys(name for formula in formulas for name in formula.covariates):
        column = table[name]
        if columns.holds_numbers(column):
            levels[name] = None
            continue
        if name not in marked:
            columns.refuse_numbers_as_text(column, f"write C({name}) in the formula")
        levels[name] = columns.levels_of(column)
    return levels


def read_covariates(table: pd.DataFrame, levels: Mapping[str, list[Any] | None]) -> pd.DataFrame:
    """The covariates as floats and categoricals. An absent column is all gaps."""
    read = {}
    for name, categories in levels.items():
        if name in table:
            columns.require_columns(table, [name])
        column = table[name] if name in table else pd.Series(np.nan, index=table.index)
        if categories is None:
            read[name] = columns.numeric_column(column)
        else:
            codes = columns.level_codes(column, categories)
            read[name] = pd.Categorical.from_codes(codes, categories)
    return pd.DataFrame(read, index=table.index)
