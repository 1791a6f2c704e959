"""A model's formulas, checked against a table and turned into arrays on the user's scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import learn_levels, read_covariates
from trajecta.cohort.design import Design
from trajecta.cohort.formula import Formula, columns_in, parse_formulas
from trajecta.cohort.motion import Motion, learn_motion
from trajecta.cohort.ordering import canonical_order
from trajecta.cohort.outcomes import Response
from trajecta.errors import DataError, SettingError
from trajecta.glmm import estimability
from trajecta.glmm.arrays import OutcomeArrays
from trajecta.inference.families import FAMILIES, Family


@dataclass(frozen=True, eq=False)
class Outcome:
    response: Response
    family: Family
    design: Design

    @property
    def name(self) -> str:
        return self.response.name

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}~{label}" for label in self.design.labels]

    def read(self, table: pd.DataFrame) -> np.ndarray:
        return _read_outcome(self.response, self.family, table)

    def arrays(self, y: np.ndarray, subject: np.ndarray, covariates: pd.DataFrame) -> OutcomeArrays:
        matrix, offset = self.design.matrix(covariates), self.design.offset(covariates)
        return OutcomeArrays(self.family.name, y, subject, matrix, self.design.random, offset)


@dataclass(frozen=True, eq=False)
class Specification:
    """All that is needed to read another table the way the training table was read."""

    subject: str
    time: str | None
    outcomes: list[Outcome]
    levels: dict[str, list[object] | None]
    motion: Motion
    time_range: tuple[float, float]

    @property
    def outcomes_used_as_covariates(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes if outcome.name in self.levels]


@dataclass(frozen=True, eq=False)
class TrainingData:
    specification: Specification
    outcomes: list[OutcomeArrays]
    counts: pd.DataFrame  # by outcome: subjects, rows used, and rows left out for each reason
    columns_with_gaps: dict[str, list[str]]  # by outcome
    repeated_visits: int  # rows that repeat another's subject and time


def prepare(
    texts: str | Sequence[str],
    families: Mapping[str, str],
    time: str | None,
    moves_with_time: Mapping[str, float],
    table: pd.DataFrame,
    recorded: pd.DataFrame | None = None,
) -> TrainingData:
    """``recorded`` is the table before imputation, whose noise would hide a covariate's motion."""
    formulas = parse_formulas(texts)
    subject_name = _subject_column(formulas)
    families = _checked_families(families, [str(formula.response) for formula in formulas])
    if not isinstance(time, str | None):
        raise SettingError(f"time must be the name of one column, not {time!r}.")
    needed = [name for f in formulas for name in columns_in(f.response) + f.covariates]
    columns.require_columns(table, [subject_name, *([time] if time else []), *needed])
    if table.empty:
        raise DataError("The table has no rows. Give one row per visit, for at least two subjects.")
    subject = columns.subject_codes(table[subject_name])
    estimability.require_subjects(table[subject_name], subject, "The table")
    times = columns.numeric_column(table[time]) if time else np.zeros(len(table))
    levels = learn_levels(table, formulas)
    if time in levels:
        levels[time] = None
    covariates = read_covariates(table, levels)
    _check_rates(moves_with_time, {name: levels[name] for name in levels if name != time})

    responses = [_response(formula, families, table) for formula in formulas]
    values = [_read_outcome(response, family, table) for response, family in responses]
    content = [times, *values, *(covariates[name] for name in covariates)]
    order, subject = canonical_order(subject, content)
    covariates, subject, times = covariates.iloc[order], subject[order], times[order]

    outcomes, arrays, counts, with_gaps = [], [], {}, {}
    for formula, (response, family), y in zip(formulas, responses, values, strict=True):
        y = y[order]
        measured = ~np.isnan(y)
        gaps = covariates[formula.covariates].isna()
        if time:
            gaps[time] = np.isnan(times)
        complete = ~gaps.any(axis=1).to_numpy()
        used = measured & complete
        estimability.require_rows(response.name, gaps[measured], subject[measured], subject_name)
        with_gaps[response.name] = list(gaps.columns[gaps[measured].any()])
        estimability.require_subjects(
            table[subject_name].iloc[order[used]], subject[used], response.name
        )
        outcome = Outcome(
            response, family, Design.learn(formula, covariates[complete], used[complete])
        )
        arrays.append(outcome.arrays(y[used], subject[used], covariates[used]))
        estimability.require_estimable(
            outcome.name, outcome.design, arrays[-1], covariates.index[used]
        )
        outcomes.append(outcome)
        counts[outcome.name] = {
            "subjects": np.unique(subject[used]).size,
            "rows_used": used.sum(),
            "outcome_missing": (~measured).sum(),
            "covariate_missing": (measured & ~complete).sum(),
        }

    if recorded is not None:
        covariates = read_covariates(recorded, levels).iloc[order]
    others = covariates.drop(columns=[time], errors="ignore")
    motion = learn_motion(others, subject, times, moves_with_time)
    repeated = pd.DataFrame({"subject": subject, "time": times}).dropna().duplicated().sum()
    time_range = (float(np.nanmin(times)), float(np.nanmax(times)))
    return TrainingData(
        Specification(subject_name, time, outcomes, levels, motion, time_range),
        arrays,
        pd.DataFrame.from_dict(counts, orient="index").rename_axis("outcome"),
        with_gaps,
        int(repeated) if time else 0,
    )


def _subject_column(formulas: list[Formula]) -> str:
    subjects = list(dict.fromkeys(f.subject for f in formulas if f.subject is not None))
    if len(subjects) != 1:
        raise DataError(
            f"The formulas must group by one column, the subject's ID, but they name {subjects}. "
            "Write the random part as (1 | id), and give a site or centre as a covariate."
        )
    return subjects[0]


def _checked_families(families: Mapping[str, str], names: list[str]) -> dict[str, str]:
    if twice := [name for name in names if names.count(name) > 1]:
        raise DataError(f"Outcome {twice[0]!r} has more than one formula. Keep one.")
    if not isinstance(families, Mapping):
        raise SettingError(f"families must map outcomes to families: {{{names[0]!r}: 'poisson'}}.")
    unspaced = {name.replace(" ", ""): name for name in names}  # log(y+1) is named log(y + 1)
    families = {
        name if name in names else unspaced.get(str(name).replace(" ", ""), name): family
        for name, family in families.items()
    }
    for name, family in families.items():
        if name not in names:
            raise DataError(f"families names {name!r}, but the outcomes are {names}. Correct it.")
        if family not in FAMILIES:
            raise SettingError(f"The family of {name!r} is {family!r}. Use one of {[*FAMILIES]}.")
    return families


def _check_rates(rates: Mapping[str, float], levels: Mapping[str, list[object] | None]) -> None:
    if not isinstance(rates, Mapping) or not all(isinstance(r, Real) for r in rates.values()):
        raise SettingError("moves_with_time must map covariates to numbers: {'age': 1 / 12}.")
    for name, rate in rates.items():
        if name not in levels:
            raise SettingError(f"moves_with_time names {name!r}, which is not a covariate.")
        if rate and levels[name]:
            raise SettingError(f"moves_with_time gives a rate to {name!r}, which is not numeric.")


def _response(
    formula: Formula, families: Mapping[str, str], table: pd.DataFrame
) -> tuple[Response, Family]:
    stated = families.get(str(formula.response))
    response = Response.learn(formula, table, None if stated is None else stated == "bernoulli")
    return response, FAMILIES[stated or ("bernoulli" if response.levels else "gaussian")]


def _read_outcome(response: Response, family: Family, table: pd.DataFrame) -> np.ndarray:
    y = response.read(table)
    columns.refuse(
        pd.Series(y, index=table.index, name=response.name),
        ~family.allows(y) & ~np.isnan(y),
        f"value(s) that a {family.name} outcome cannot have",
        f"Each must be {family.requirement}: set missing-value codes to NaN, or change the family.",
    )
    return y
