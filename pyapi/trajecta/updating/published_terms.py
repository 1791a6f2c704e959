"""The terms of a published model, as papers name them: age, sex[male], bpf < 0.863, a:b."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.design import INTERCEPT, level_label
from trajecta.cohort.expressions import Evaluator
from trajecta.cohort.formula import Column, Expression, columns_in, parse_formula
from trajecta.errors import DataError


@dataclass(frozen=True)
class Factor:
    expression: Expression
    level: str | None = None


@dataclass(frozen=True, eq=False)
class Terms:
    factors: dict[str, list[Factor]]  # by published name; the intercept has none
    references: list[Factor]  # categories that the paper lists with no effect

    @property
    def sources(self) -> list[str]:
        return columns_in(*(f.expression for term in self.factors.values() for f in term))

    def matrix(self, covariates: pd.DataFrame) -> np.ndarray:
        """``covariates`` are floats and categoricals, with no gaps."""
        self._require_known_categories(covariates)
        matrix = np.ones((len(covariates), len(self.factors)))
        for place, (name, term) in enumerate(self.factors.items()):
            for factor in term:
                matrix[:, place] *= _values(name, factor, covariates)
        return matrix

    def _require_known_categories(self, covariates: pd.DataFrame) -> None:
        """A category that the paper does not name is its reference, and there is only one."""
        every = [factor for term in self.factors.values() for factor in term] + self.references
        for name in columns_in(*(f.expression for f in every if f.level is not None)):
            if name not in covariates:
                continue
            named = [f.level for f in every if f.expression == Column(name)]
            labels = _labels(covariates[name])
            others = labels[~labels.isin(named)]
            if not any(f.expression == Column(name) for f in self.references) and len(others):
                named.append(others.mode()[0])
            columns.refuse(
                covariates[name],
                ~labels.isin(named),
                "value(s) in a category that the published model does not cover",
                f"With its reference, it covers {named}: recode the column, or correct the names.",
            )


def read_terms(names: Sequence[str], references: Sequence[str], table: pd.DataFrame) -> Terms:
    known = set(table.columns)
    terms = Terms(
        {name: _factors(name, known) for name in names},
        [term[0] for name in references if len(term := _factors(name, known)) == 1],
    )
    for name, term in terms.factors.items():
        try:
            columns.require_columns(table, columns_in(*(factor.expression for factor in term)))
        except DataError as error:
            message = f"The published coefficient {name!r} has no matching column. {error}"
            raise DataError(message, error.column) from None
    return terms


def _factors(name: str, known: Collection[str]) -> list[Factor]:
    if name == INTERCEPT:
        return []
    if name in known:
        return [Factor(Column(name))]
    match = re.fullmatch(r"`?(.+?)`?\[([^\]]+)\]", name)
    parts = re.findall(r"(?:`[^`]*`|\[[^\]]*\]|[^:])+", name)  # split at colons outside these
    if match and (match[1] in known or len(parts) == 1):
        return [Factor(Column(match[1]), match[2])]
    if len(parts) > 1:
        return [factor for part in parts for factor in _factors(part.strip(), known)]
    try:
        return [Factor(parse_formula(f"y ~ I({name})").factors[0])]
    except DataError:
        return [Factor(Column(name))]  # which is then reported as missing


def _labels(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    return pd.Series(np.array([level_label(value) for value in values], dtype=object)[codes])


def _values(name: str, factor: Factor, covariates: pd.DataFrame) -> np.ndarray:
    column = covariates[columns_in(factor.expression)[0]]
    if factor.level is not None:
        return (_labels(column) == factor.level).to_numpy()
    problem = f"The published coefficient {name!r} cannot be evaluated"
    if isinstance(factor.expression, Column) and column.dtype == "category":
        raise DataError(
            f"{problem}: column {column.name!r} holds categories, such as "
            f"{columns.shown(column.iloc[0])} in row {columns.shown(column.index[0])}. Name the "
            f"one that it applies to, as in '{column.name}[{column.iloc[0]}]'.",
            str(column.name),
        )
    evaluator = Evaluator()
    try:
        values = evaluator.numbers(factor.expression, covariates)
    except DataError as error:
        raise DataError(f"{problem}. {error}", error.column, error.rows) from None
    if evaluator.learned:
        raise DataError(
            f"{problem}: it would take its centre or knots from this table, not from the published "
            "study. Write out the paper's numbers, as in '(age - 60) / 10'."
        )
    return values
