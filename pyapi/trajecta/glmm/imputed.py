"""Fitting over several imputations of the covariates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import read_covariates
from trajecta.errors import DataError
from trajecta.glmm.arrays import OutcomeArrays
from trajecta.glmm.specification import Specification


def with_covariates_filled(
    visits: pd.DataFrame, completed: Sequence[pd.DataFrame], names: Sequence[str]
) -> list[pd.DataFrame]:
    """Copies of ``visits`` in which only these columns have their gaps filled."""
    columns.require_columns(visits, names)
    if isinstance(completed, pd.DataFrame) or len(completed) < 2:
        raise DataError("Give at least two completed tables, such as an imputer's `completed_`.")
    tables = []
    for number, table in enumerate(completed):
        columns.require_columns(table, names, f"Completed table {number}")
        if not table.index.equals(visits.index):
            raise DataError(f"Completed table {number} must have the visits' rows, in their order.")
        for name in names:
            recorded = ~columns.is_blank(visits[name])
            old, new = (t[name].to_numpy(dtype=object)[recorded] for t in (visits, table))
            problem = f"recorded value(s) that completed table {number} changes"
            columns.refuse(visits[name][recorded], old != new, problem, "Impute this same table.")
            gaps = columns.is_blank(table[name])
            columns.refuse(table[name], gaps, f"gap(s) in completed table {number}", "Impute it.")
        tables.append(visits.assign(**{name: table[name].array for name in names}))
    return tables


def arrays_like(spec: Specification, table: pd.DataFrame) -> list[OutcomeArrays]:
    """Another imputation, in the first one's coding, so that their coefficients mean the same."""
    subject = columns.subject_codes(table[spec.subject])
    covariates = read_covariates(table, spec.levels)
    timed = ~columns.is_blank(table[spec.time or spec.subject])
    arrays = []
    for outcome in spec.outcomes:
        y = outcome.read(table)
        used = (
            timed
            & ~np.isnan(y)
            & covariates[outcome.design.formula.covariates].notna().all(axis=1).to_numpy()
        )
        arrays.append(outcome.arrays(y[used], subject[used], covariates[used]))
    return arrays
