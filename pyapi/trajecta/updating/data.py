"""A cohort table, checked against the new formula and the published model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import learn_levels, read_covariates
from trajecta.cohort.design import INTERCEPT, Design, require_independent
from trajecta.cohort.formula import Formula, columns_in, parse_formula
from trajecta.cohort.ordering import canonical_order
from trajecta.cohort.outcomes import Response
from trajecta.errors import DataError, SettingError
from trajecta.updating.published import PublishedModel
from trajecta.updating.published_terms import Terms
from trajecta.updating.regression import standardised


@dataclass(frozen=True, eq=False)
class CohortData:
    """Rows with an outcome, in an order that depends on their content alone."""

    formula: Formula
    response: Response
    levels: dict[str, list[Any] | None]
    terms: Terms  # with the intercept first, whether or not it was published
    covariates: pd.DataFrame  # may have gaps
    y: np.ndarray
    overlap: np.ndarray
    places: np.ndarray  # in the user's table

    @property
    def binary(self) -> bool:
        return self.response.levels is not None

    def __getitem__(self, rows: np.ndarray) -> "CohortData":
        return replace(
            self,
            covariates=self.covariates.iloc[rows],
            y=self.y[rows],
            overlap=self.overlap[rows],
            places=self.places[rows],
        )


def read_cohort(
    text: str, published: PublishedModel, overlap: str | None, table: pd.DataFrame
) -> CohortData:
    if not isinstance(published, PublishedModel):
        raise SettingError("published must be a trajecta.PublishedModel.")
    formula = parse_formula(text)
    if formula.subject or formula.offsets or () not in formula.fixed:
        raise DataError(
            f"The formula {text!r} must have an intercept, and no random part or offset. "
            "Give one row per patient."
        )
    needed = [*columns_in(formula.response), *formula.covariates, *([overlap] if overlap else [])]
    columns.require_columns(table, needed)
    terms = published.terms(table)
    terms = replace(terms, factors={INTERCEPT: []} | terms.factors)
    for name in [name for name in terms.sources if name not in formula.covariates][:1]:
        raise DataError(f"The published model uses {name!r}. Add it to the formula.", name)
    measured = ~columns.is_blank(table[needed[0]])
    for name in [name for name in needed if columns.is_blank(table[name])[measured].all()][:1]:
        raise DataError(
            f"Column {name!r} is empty in every row that has an outcome. Fill it in, or remove it.",
            name,
        )

    family = published.known_family
    response = Response.learn(formula, table, None if family is None else family == "bernoulli")
    y, levels = response.read(table), learn_levels(table, [formula])
    if np.nanmin(y) == np.nanmax(y):
        raise DataError(f"Outcome {response.name!r} is constant, so there is nothing to fit.")
    covariates = read_covariates(table, levels)
    terms = terms.with_references(covariates[~np.isnan(y)])
    marked = _read_overlap(table[overlap]) if overlap else np.zeros(len(table), bool)
    content = [y, marked, *(covariates[name] for name in covariates)]
    order, _ = canonical_order(np.arange(len(table)), content)
    everyone = CohortData(
        formula, response, levels, terms, covariates, y, marked, np.arange(y.size)
    )
    return everyone[order[~np.isnan(y[order])]]


def _read_overlap(column: pd.Series) -> np.ndarray:
    remedy = (
        "Use True or 1 for patients who were in the published study, and False or 0 for others."
    )
    columns.refuse(column, ~column.astype(object).isin([0, 1]), "unclear value(s)", remedy)
    return column.to_numpy(dtype=bool)


def checked_designs(
    data: CohortData, design: Design, completed: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """The new model's design and the published one, if the cohort can estimate both."""
    z, x, name = design.matrix(completed), data.terms.matrix(completed), data.response.name
    if len(z) < z.shape[1] + 2:
        raise DataError(
            f"Outcome {name!r} has {len(z)} usable rows for {z.shape[1]} coefficients. "
            "Add rows, or remove terms from the formula.",
            name,
        )
    require_independent(z, design.labels, completed.index)
    standard = standardised(z)
    misfit = np.linalg.norm(x - standard @ np.linalg.lstsq(standard, x)[0], axis=0)
    for term, column, error in zip(data.terms.factors, x.T, misfit, strict=True):
        if term != INTERCEPT and np.ptp(column) == 0:
            raise DataError(
                f"The published term {term!r} is {column[0]:g} in every row of the cohort. Check "
                "its spelling and units, and the column's categories."
            )
        if error > 1e-7 * np.linalg.norm(column):
            raise DataError(
                f"The formula does not contain the published term {term!r}. Add it: a cut-point "
                "is written I(bpf < 0.863), and a numbered category C(stage)."
            )
    require_independent(x, list(data.terms.factors), completed.index)
    return z, x
