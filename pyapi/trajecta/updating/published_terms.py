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

_TRUTH = {"False": "0", "True": "1"}  # booleans are read as numbers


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

    def with_references(self, covariates: pd.DataFrame) -> "Terms":
        """Take the one category that the paper leaves out for its reference. That is safe only if
        all that it names occur as well; otherwise the odd one may be a misspelling."""
        found = []
        for name, named in self._categories().items():
            if any(factor.expression == Column(name) for factor in self.references):
                continue
            labels = _labels(covariates[name]).dropna()
            others = labels[~labels.isin(named)]
            if len(others) and set(named) <= set(labels):
                found.append(Factor(Column(name), others.mode()[0]))
        return Terms(self.factors, self.references + found)

    def matrix(self, covariates: pd.DataFrame) -> np.ndarray:
        """``covariates`` are floats and categoricals, with no gaps."""
        for name, named in self._categories().items():
            columns.refuse(
                covariates[name],
                ~_labels(covariates[name]).isin(named),
                "value(s) in a category that the published model does not cover",
                f"It covers {named}. Match the spellings, or list its reference category with no "
                f"effect, as in '{name}[reference]': 0.",
            )
        matrix = np.ones((len(covariates), len(self.factors)))
        for place, (name, term) in enumerate(self.factors.items()):
            for factor in term:
                matrix[:, place] *= _values(name, factor, covariates)
        return matrix

    def _categories(self) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for factor in [f for term in self.factors.values() for f in term] + self.references:
            if factor.level is not None and str(factor.expression) in self.sources:
                named.setdefault(str(factor.expression), []).append(factor.level)
        return named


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
        return [Factor(Column(match[1]), _TRUTH.get(match[2], match[2]))]
    if len(parts) > 1:
        return [factor for part in parts for factor in _factors(part.strip(), known)]
    try:
        return [Factor(parse_formula(f"y ~ I({name})").factors[0])]
    except DataError:
        return [Factor(Column(name))]  # which is then reported as missing


def _labels(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    labels = [_TRUTH.get(label, label) for label in map(level_label, values)]
    return pd.Series(np.array([*labels, None], dtype=object)[codes])


def _values(name: str, factor: Factor, covariates: pd.DataFrame) -> np.ndarray:
    column = covariates[columns_in(factor.expression)[0]]
    if factor.level is not None:
        return (_labels(column) == factor.level).to_numpy()
    problem = f"The published coefficient {name!r} cannot be evaluated"
    if isinstance(factor.expression, Column) and column.dtype == "category":
        raise DataError(
            f"{problem}: column {column.name!r} holds categories, such as "
            f"{columns.shown(column.iloc[0])} in row {columns.shown(column.index[0])}. Name the "
            f"one that it applies to, as in "
            f"'{column.name}[{level_label(column.cat.categories[-1])}]'.",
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
