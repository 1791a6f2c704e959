"""A trial's table, checked against an MMRM's formula and turned into arrays."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import learn_levels, read_covariates
from trajecta.cohort.design import Design, category_column, require_independent
from trajecta.cohort.expressions import Evaluator
from trajecta.cohort.formula import Formula, columns_in, parse_formula
from trajecta.errors import DataError

MAX_VISITS = 30
_MAX_WIDTH = 5000  # visits times coefficients
_MAX_VALUES = 200_000_000  # and times patients


@dataclass(frozen=True, eq=False)
class TrialTable:
    """The rows that are analysed, by patient and then visit."""

    x: np.ndarray
    y: np.ndarray
    seen: np.ndarray  # (patient, visit)
    design: Design
    covariates: pd.DataFrame
    levels: dict[str, list[Any] | None]  # of each covariate; None if it is numeric
    categorical: set[str | None]
    visits: list[Any]
    arms: list[Any]  # the reference first
    cell_counts: np.ndarray  # (visit, arm)
    row_counts: pd.Series
    notes: list[str]


def read_trial(
    table: pd.DataFrame, text: str, subject: str, visit: str, arm: str | None, reference: Any
) -> TrialTable:
    formula = _fixed_formula(text, arm)
    roles = [visit] if arm is None else [visit, arm]
    outcomes = columns_in(formula.response)
    columns.require_columns(table, [subject, *roles, *outcomes, *formula.covariates])
    patient = columns.subject_codes(table[subject])
    levels = learn_levels(table.assign(**dict.fromkeys(roles, 0)), [formula])
    levels |= {name: _ordered_levels(table[name]) for name in roles}
    read = read_covariates(table, dict.fromkeys(outcomes) | levels)
    gaps = read.isna()
    no_outcome = gaps[outcomes].any(axis=1).to_numpy()
    used = ~gaps.any(axis=1).to_numpy()
    if not used.any():
        raise DataError(f"No row has all of {list(read)}. Fill them in, or use fewer covariates.")
    n_patients, read, patient = patient.max() + 1, read[used], pd.factorize(patient[used])[0]
    for name in roles:
        read[name] = read[name].cat.remove_unused_categories()
    arms, arm_code = ["all"], np.zeros(len(read), dtype=int)
    if arm is not None:
        arms = _reference_first(list(read[arm].cat.categories), reference, arm)
        read[arm] = read[arm].cat.reorder_categories(arms)
        arm_code = read[arm].cat.codes.to_numpy(int)
    visits, visit_code = list(read[visit].cat.categories), read[visit].cat.codes.to_numpy(int)
    cell = patient * len(visits) + visit_code
    _require_schedule(table[visit][used], cell, len(visits))

    if arm is not None:
        columns.refuse(
            table[arm][used],
            pd.Series(arm_code).groupby(patient).transform("nunique") > 1,
            "row(s) of patients who are in more than one arm",
            "Give the arm as randomised. For a crossover, that is the sequence.",
        )
    order = np.argsort(cell)
    read = read.iloc[order]
    design = Design.learn(formula, read, np.ones(len(read), dtype=bool))
    seen = np.zeros((patient.max() + 1, len(visits)), dtype=bool)
    seen[patient, visit_code] = True
    _require_size(seen, len(design.labels))
    x, y = design.matrix(read), Evaluator().numbers(formula.response, read)
    cell_counts = np.zeros((len(visits), len(arms)), dtype=int)
    np.add.at(cell_counts, (visit_code, arm_code), 1)
    if not x.any(axis=0).all() and not cell_counts.all():
        v, a = np.argwhere(cell_counts == 0)[0]
        raise DataError(
            f"No patient of arm {columns.shown(arms[a])} has a usable row at {visit!r} "
            f"{columns.shown(visits[v])}. Drop that visit, or merge it with another.",
            visit,
        )
    if len(y) <= x.shape[1]:
        raise DataError(f"{len(y)} row(s) cannot determine {x.shape[1]} coefficients. Add data.")
    require_independent(x, design.labels, read.index)
    _require_variation(x, y, read[visit])
    counts = {
        "rows_given": len(table),
        "rows_used": len(y),
        "rows_without_outcome": no_outcome.sum(),
        "rows_without_covariate": (~used & ~no_outcome).sum(),
        "patients_given": n_patients,
        "patients_used": len(seen),
    }
    notes = [
        f"{counts['rows_used']:,} of {len(table):,} rows and {len(seen):,} of {n_patients:,} "
        f"patients were analysed. {counts['rows_without_outcome']:,} row(s) have no outcome, and "
        f"{counts['rows_without_covariate']:,} more lack a visit, arm or covariate."
    ]
    categorical = {category_column(factor) for factor in design.levels}
    return TrialTable(
        x,
        y,
        seen,
        design,
        read[list(levels)],
        levels | {visit: visits},
        categorical,
        visits,
        arms,
        cell_counts,
        pd.Series(counts, name="count"),
        notes,
    )


def _fixed_formula(text: str, arm: str | None) -> Formula:
    formula = parse_formula(text)
    if formula.random or formula.offsets or formula.event:
        raise DataError(
            f"The formula {text!r} must have a numeric outcome and fixed terms only. The "
            "unstructured covariance stands for any random effects of patients."
        )
    if arm is not None and arm not in formula.covariates:
        raise DataError(
            f"The formula has no term in {arm!r}. Add one, name the arms' column in `arm`, or "
            "give arm=None for a single group.",
            arm,
        )
    return formula


def _ordered_levels(column: pd.Series) -> list[Any]:
    """Week 8 comes before week 16."""
    levels = columns.levels_of(column)
    if column.dtype == "category" or not all(isinstance(level, str) for level in levels):
        return levels
    return sorted(
        levels, key=lambda level: re.sub(r"\d+", lambda n: n[0].zfill(20), level.casefold())
    )


def _reference_first(arms: list[Any], reference: Any, name: str) -> list[Any]:
    if reference is None:
        return arms
    if reference not in arms:
        raise DataError(
            f"Column {name!r} has no arm {reference!r} to serve as `reference`. Use one of "
            f"{arms[:20]}.",
            name,
        )
    return sorted(arms, key=lambda arm: bool(arm != reference))


def _require_schedule(visit: pd.Series, cell: np.ndarray, n_visits: int) -> None:
    if n_visits > MAX_VISITS:
        raise DataError(
            f"Column {visit.name!r} has {n_visits:,} different visits, and the limit is "
            f"{MAX_VISITS}. Give the scheduled visit, not the actual time.",
            str(visit.name),
        )
    columns.refuse(
        visit,
        pd.Series(cell).duplicated(),
        "visit(s) that a patient has twice",
        "Keep one row per patient and visit (the step resolve_duplicates).",
    )


def _require_size(seen: np.ndarray, n_coefficients: int) -> None:
    if seen.shape[1] * n_coefficients > _MAX_WIDTH or seen.size * n_coefficients > _MAX_VALUES:
        raise DataError(
            f"{len(seen):,} patients, {seen.shape[1]} visits and {n_coefficients} coefficients are "
            f"too many: visits times coefficients may be {_MAX_WIDTH:,}, and times patients "
            f"{_MAX_VALUES:,}. Use fewer visits or terms."
        )


def _require_variation(x: np.ndarray, y: np.ndarray, visit: pd.Series) -> None:
    """The baseline visit has none, once it is subtracted or is a covariate."""
    for level in visit.cat.categories:
        own = (visit == level).to_numpy()
        lengths = np.linalg.norm(x[own], axis=0)
        scaled = x[own][:, lengths > 0] / lengths[lengths > 0]
        weights, _, rank, _ = np.linalg.lstsq(scaled, y[own])
        exact = np.abs(y[own] - scaled @ weights).max() <= 1e-11 * np.abs(y[own]).max()
        if exact and own.sum() > rank:
            raise DataError(
                f"At {visit.name!r} {columns.shown(level)} the outcome is constant or follows from "
                "the covariates. If that is the baseline visit, drop its rows.",
                str(visit.name),
                visit.index[own].tolist(),
            )
