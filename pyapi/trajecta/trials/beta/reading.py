"""From a table of visits to checked patients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort.columns import (
    LIST_CODES,
    is_blank,
    numeric_column,
    refuse,
    require_columns,
)
from trajecta.cohort.covariates import read_covariates
from trajecta.cohort.design import level_label
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.trials.beta.specification import Columns
from trajecta.trials.recruitment import patient_codes

ONE_STUDY = "all patients"
_NO_DRUG = {"", "placebo", "pbo", "sham", "vehicle", "none", "no", "control", "untreated"}
_NO_DRUG |= {"0", "false"}


@dataclass(frozen=True, eq=False)
class Cohort:
    """Patients, and then their visits, in an order that depends on content alone."""

    study: np.ndarray  # labels
    covariates: pd.DataFrame  # indexed by the label of each patient's first row
    dosing: pd.DataFrame
    end: np.ndarray  # NaN where follow-up is unknown
    dropped: np.ndarray
    patient: np.ndarray
    time: np.ndarray
    score: np.ndarray
    rows: np.ndarray  # each visit's position in the table
    left_out: dict[str, int]  # rows, by reason
    varying: list[str]  # covariates that changed within a patient


def labels_of(column: pd.Series) -> np.ndarray:
    """As text, so that 7 in one table is "7" in another. A blank is empty text."""
    codes, values = pd.factorize(column)
    return np.array([*(level_label(value).strip() for value in values), ""], dtype=object)[codes]


def study_labels(names: Columns, table: pd.DataFrame) -> np.ndarray:
    if names.study not in table:
        return np.full(len(table), ONE_STUDY, dtype=object)
    require_columns(table, [names.study])
    refuse(table[names.study], is_blank(table[names.study]), "gap(s)", "Name each row's study.")
    return labels_of(table[names.study])


def read_scores(names: Columns, column: pd.Series, hint: str = "") -> np.ndarray:
    scores, (low, high) = numeric_column(column), names.bounds
    remedy = f"{hint}Correct them, or set bounds to the scale's range. {LIST_CODES}"
    refuse(
        column, (scores < low) | (scores > high), f"score(s) outside {low:g} to {high:g}", remedy
    )
    return scores


def read_flags(column: pd.Series) -> np.ndarray:
    flags = numeric_column(column)
    other = ~np.isin(flags, [0, 1]) & ~np.isnan(flags)
    refuse(column, other, "value(s) other than 0 and 1", "Write 1 for yes and 0 for no.")
    return flags


def earliest(values: Any, unit: np.ndarray, time: np.ndarray) -> Any:
    """By unit, the first known value of each column."""
    order = np.argsort(time, kind="stable")
    return values.iloc[order].groupby(unit[order]).first()


def _constant(column: pd.Series, values: np.ndarray, unit: np.ndarray, remedy: str) -> np.ndarray:
    """By unit, the one value that its rows give, or NaN."""
    series = pd.Series(values)
    own = series.groupby(unit).first().to_numpy()
    refuse(column, series.notna() & (values != own[unit]), "value(s) that change", remedy)
    return own


def read_dosing(
    names: Columns, table: pd.DataFrame, unit: np.ndarray, time: np.ndarray
) -> pd.DataFrame:
    """By patient or arm: ``drug`` (empty for none), ``dose`` (NaN if not given) and ``placebo``."""
    dosing = pd.DataFrame({"drug": "", "dose": np.nan, "placebo": True}, range(unit.max() + 1))
    if isinstance(names.placebo, str) and names.placebo in table:
        column = table[names.placebo]
        flags = _constant(column, read_flags(column), unit, "Give each patient or arm one value.")
        refuse(column, np.isnan(flags)[unit], "gap(s)", "Write 1 in a trial and 0 elsewhere.")
        dosing["placebo"] = flags == 1
    elif not names.placebo:
        dosing["placebo"] = False
    if names.drug not in table:
        return dosing

    require_columns(table, [names.drug, *({names.dose} & set(table))])
    remedy = (
        "The model takes one drug and dose for each patient or arm, from time 0. Use the "
        "randomised ones, and leave out visits after a switch."
    )
    labels = labels_of(table[names.drug])
    codes, spellings = pd.factorize(pd.Series(labels).str.casefold())
    drugs = pd.Series(labels).groupby(codes).min().to_numpy()
    codes = np.where(spellings.isin(_NO_DRUG)[codes], -1.0, codes)
    dose = numeric_column(table[names.dose]) if names.dose in table else np.full(len(table), np.nan)
    if names.dose in table:
        refuse(table[names.dose], dose < 0, "negative dose(s)", f"Correct them. {LIST_CODES}")
    codes[dose == 0] = -1
    # Before the first dose, a row may well say that nothing is taken.
    codes[((labels == "") & (dose != 0)) | ((codes < 0) & ~(time > 0))] = np.nan
    own = np.nan_to_num(_constant(table[names.drug], codes, unit, remedy), nan=-1).astype(int)
    dosing["drug"] = np.append(drugs, "")[own]
    if names.dose in table:
        unnamed = (labels == "") & (own[unit] < 0) & (dose > 0)
        refuse(table[names.dose], unnamed, "dose(s) of no drug", f"Fill in {names.drug!r}.")
        taken = np.where((own[unit] >= 0) & (dose > 0), dose, np.nan)
        dosing["dose"] = _constant(table[names.dose], taken, unit, remedy)
    return dosing


def _follow_up(names: Columns, visits: pd.DataFrame, unit: np.ndarray) -> np.ndarray:
    if names.dropout_time is None or names.dropout_time not in visits:
        return np.full((2, unit.max() + 1), np.nan)
    require_columns(visits, [names.dropout_time, names.dropped])
    ends, flags, remedy = visits[names.dropout_time], visits[names.dropped], "Give a patient one."
    refuse(ends, numeric_column(ends) < 0, "negative time(s)", f"Correct them. {LIST_CODES}")
    end = _constant(ends, numeric_column(ends), unit, remedy)
    dropped = _constant(flags, read_flags(flags), unit, remedy)
    remedy = "Give both the end of follow-up and whether it was a dropout, or neither."
    refuse(ends, (np.isnan(end) & (dropped == 1))[unit], "gap(s) for dropouts", remedy)
    refuse(flags, (np.isnan(dropped) & ~np.isnan(end))[unit], "gap(s)", remedy)
    return np.array([end, dropped])


def read_cohort(names: Columns, visits: pd.DataFrame) -> Cohort:
    require_columns(visits, [names.subject, names.time, names.outcome, *names.levels])
    if not len(visits):
        raise DataError("The table of visits is empty. Give one row per visit.")
    study = study_labels(names, visits)
    unit = patient_codes(visits[names.subject], study)
    time, score = numeric_column(visits[names.time]), read_scores(names, visits[names.outcome])
    given = read_covariates(visits, names.levels)
    # Rows at one time are taken in the order of their values.
    by_value = np.lexsort([score, *(pd.factorize(c, sort=True)[0] for _, c in given.items()), time])
    covariates = earliest(given.iloc[by_value], unit[by_value], time[by_value])
    dosing = read_dosing(names, visits, unit, time)
    end, dropped = _follow_up(names, visits, unit)

    reasons = {"no score": np.isnan(score), "no time": np.isnan(time)}
    reasons |= {f"no {name}": covariates[name].isna().to_numpy()[unit] for name in names.levels}
    used, left_out = np.ones(len(visits), dtype=bool), {}
    for reason, bad in reasons.items():
        if count := int((bad & used).sum()):
            left_out[reason], used = count, used & ~bad
    if not used.any():
        raise DataError(f"No row can be used. Rows left out: {left_out}. Fill in those columns.")

    rows = np.flatnonzero(used)
    content = [time[rows], score[rows], *(c.iloc[unit[rows]] for _, c in covariates.items())]
    content += [dosing["drug"].iloc[unit[rows]], end[unit[rows]]]
    order, codes = canonical_order(pd.factorize(unit[rows])[0], content)
    rows, codes = rows[order], codes[order]
    rows = rows[np.lexsort([time[rows], codes, pd.factorize(study[rows])[0]])]
    patient, kept = pd.factorize(unit[rows])
    first = rows[np.unique(patient, return_index=True)[1]]
    return Cohort(
        study=study[first],
        covariates=covariates.iloc[kept].set_axis(visits.index[first]),
        dosing=dosing.iloc[kept].set_axis(visits.index[first]),
        end=end[kept],
        dropped=dropped[kept],
        patient=patient,
        time=time[rows],
        score=score[rows],
        rows=rows,
        left_out=left_out,
        varying=[name for name in names.levels if given[name].groupby(unit).nunique().max() > 1],
    )
