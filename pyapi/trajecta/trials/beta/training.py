"""From the settings and the tables to a specification, with notes on what was assumed."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trajecta.cohort.columns import require_columns, shown
from trajecta.cohort.covariates import learn_levels
from trajecta.cohort.design import Design, require_independent
from trajecta.cohort.formula import Formula, parse_formula
from trajecta.errors import DataError, SettingError
from trajecta.trials.beta import camd
from trajecta.trials.beta.literature import Literature, read_literature
from trajecta.trials.beta.reading import Cohort, read_cohort
from trajecta.trials.beta.specification import (
    MARGIN_SHARE,
    REFERENCE_WEEKS,
    WEEKS_PER_YEAR,
    Columns,
    Specification,
    Terms,
)
from trajecta.trials.treatments import drug_place

if TYPE_CHECKING:
    from trajecta.trials.beta.model import BetaProgression

_PER_YEAR = {"day": 7 * WEEKS_PER_YEAR, "week": WEEKS_PER_YEAR, "month": 12, "year": 1}
_LEAST_PATIENTS, _MAX_STUDIES = 5, 2000
_ADAS_BOUNDS = (0, 70)


@dataclass(frozen=True, eq=False)
class Training:
    specification: Specification
    cohort: Cohort
    literature: Literature | None
    studies: list[str]


def prepare(model: "BetaProgression", visits: pd.DataFrame, summaries: Any) -> Training:
    require_columns(visits, [model.subject, model.time, model.outcome])
    # A column with its usual name may be absent. One that the user has named may not.
    named = [getattr(model, key) for key in ("study",) if getattr(model, key) != key]
    named += [name for name in (model.placebo, model.dropout_time) if isinstance(name, str)]
    require_columns(visits, named)
    for key in ("drug", "dose"):
        name = getattr(model, key)
        if name != key and name not in getattr(summaries, "columns", ()):
            require_columns(visits, [name])
    if model.dropout_time is None and (model.dropout or model.dropout_by_arm):
        raise SettingError("A dropout model needs dropout_time: the column where follow-up ends.")

    parts = ["baseline", "slope", *(["dropout"] if model.dropout_time else [])]
    formulas = {part: _formula(model, part, visits) for part in parts}
    require_columns(visits, [name for formula in formulas.values() for name in formula.covariates])
    names = _columns(model, learn_levels(visits, list(formulas.values())))
    cohort = read_cohort(names, visits)
    _require_enough(names, cohort)
    empty = summaries is None or (isinstance(summaries, pd.DataFrame) and not len(summaries))
    literature = None if empty else read_literature(names, summaries)
    studies = list(dict.fromkeys([*cohort.study, *(literature.study if literature else ())]))
    if len(studies) > _MAX_STUDIES:
        raise DataError(
            f"Column {names.study!r} names {len(studies)} studies. The limit is {_MAX_STUDIES}. "
            "Check that it is not an ID."
        )
    if literature:
        _require_no_overlap(cohort, literature)
        if isinstance(names.placebo, str):
            require_columns(summaries, [names.placebo], "The table of summaries")
        if names.drug not in summaries and cohort.dosing["drug"].any():
            require_columns(summaries, [names.drug], "The table of summaries")

    terms = {part: _terms(formula, cohort, model.centre) for part, formula in formulas.items()}
    labels = {label for part in terms.values() for label in part.labels[1:]}
    for label in set(model.centre or ()) - labels:
        raise SettingError(f"centre names {label!r}. Use one of the terms: {sorted(labels)}.")
    per_year = _per_year(model.time_unit, model.time)
    reference_time = model.reference_time
    if reference_time is None:
        reference_time = REFERENCE_WEEKS * per_year / WEEKS_PER_YEAR
    dosing = pd.concat([cohort.dosing, *([literature.dosing] if literature else [])])
    spec = Specification(
        **{field.name: getattr(names, field.name) for field in fields(names)},
        higher_is_worse=_higher_is_worse(model, cohort),
        per_year=per_year,
        reference_time=_positive("reference_time", reference_time),
        baseline=terms["baseline"],
        slope=terms["slope"],
        dropout=terms.get("dropout"),
        dropout_by_arm=bool(model.dropout_by_arm),
        **_drugs(model, dosing[dosing["drug"] != ""]),
        several_studies=len(studies) > 1,
        reference_score=np.nan,
        last_time=float(np.r_[cohort.time, literature.time if literature else []].max()),
    )
    return Training(spec, cohort, literature, studies)


def _positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise SettingError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def _is_adas(model: "BetaProgression") -> bool:
    return "adas" in str(model.outcome).casefold()


def _higher_is_worse(model: "BetaProgression", cohort: Cohort) -> bool:
    """Falling scores may be a decline or a response to treatment, so the user must say which."""
    if model.higher_is_worse is not None:
        return bool(model.higher_is_worse)
    usual_time = pd.Series(cohort.time).groupby(cohort.patient).transform("mean").to_numpy()
    if not _is_adas(model) and (cohort.time - usual_time) @ cohort.score <= 0:
        raise SettingError(
            f"Patients' {model.outcome!r} falls over time. Set higher_is_worse=False if that is a "
            "decline, as in the MMSE, or higher_is_worse=True if it is an improvement."
        )
    return True


def _columns(model: "BetaProgression", levels: dict[str, list[Any] | None]) -> Columns:
    if model.bounds is None and not _is_adas(model):
        raise SettingError(
            f"Set bounds to the least and greatest possible {model.outcome!r}, such as (0, 30). "
            f"Those of ADAS-cog are {_ADAS_BOUNDS}."
        )
    bounds = list(np.ravel(_ADAS_BOUNDS if model.bounds is None else model.bounds))
    if not (len(bounds) == 2 and all(isinstance(b, Real) and math.isfinite(b) for b in bounds)):
        raise SettingError(f"bounds must be two numbers, such as (0, 70), not {model.bounds!r}.")
    low, high = map(float, bounds)
    span = _positive("The upper bound less the lower", high - low)
    margin = span * MARGIN_SHARE if model.margin is None else _positive("margin", model.margin)
    if margin >= span / 4:
        raise SettingError(f"margin must be under a quarter of the scale, not {margin:g}.")
    given: dict[str, Any] = {f.name: getattr(model, f.name, None) for f in fields(Columns)}
    given |= {"bounds": (low, high), "margin": margin, "levels": levels}
    return Columns(**given)


def _per_year(unit: str | float | None, column: str) -> float:
    if isinstance(unit, Real):
        return _positive("time_unit", unit)
    words = re.findall("[a-z]+", str(column if unit is None else unit).lower())
    found = {word.removesuffix("s") for word in words} & set(_PER_YEAR)
    if len(found) != 1:
        raise SettingError(
            f"Set time_unit to the unit of {column!r}: one of {list(_PER_YEAR)}, or how many of "
            "them make a year."
        )
    return float(_PER_YEAR[found.pop()])


def _formula(model: "BetaProgression", part: str, visits: pd.DataFrame) -> Formula:
    text = getattr(model, part)
    if text is None:
        present = [
            t for name, t in camd.TERMS[part].items() if name in set(visits) - {model.outcome}
        ]
        text = " + ".join(present)
    if not isinstance(text, str) or "~" in text.strip()[1:]:
        raise SettingError(f"{part} must list terms, such as 'age + C(site)', not {text!r}.")
    formula = parse_formula(f"{part} ~ {text.strip().removeprefix('~') or 1}")
    if formula.random or formula.offsets or () not in formula.fixed:
        raise SettingError(f"{part} takes plain terms. Its intercept and random part are built in.")
    for name in {model.time, model.outcome, model.subject} & set(formula.covariates):
        raise SettingError(f"{part} takes what is known at entry. Remove {name!r} from it.")
    return formula


def _terms(formula: Formula, cohort: Cohort, centre: Mapping[str, float] | None) -> Terms:
    design = Design.learn(formula, cohort.covariates, np.ones(len(cohort.study), dtype=bool))
    matrix = design.matrix(cohort.covariates)
    require_independent(matrix, design.labels, cohort.covariates.index)
    means = np.where(np.isin(matrix, [0, 1]).all(axis=0), 0.0, matrix.mean(axis=0))
    # The paper's reference patient serves wherever the data could hold one.
    chosen = {
        label: camd.CENTRE[label]
        for label, column in zip(design.labels, matrix.T, strict=True)
        if column.min() <= camd.CENTRE.get(label, np.nan) <= column.max()
    } | dict(centre or {})
    return Terms(design, np.array([*map(chosen.get, design.labels, means)], dtype=float))


def _require_enough(names: Columns, cohort: Cohort) -> None:
    followed = int((pd.Series(cohort.time).groupby(cohort.patient).nunique() > 1).sum())
    if followed < _LEAST_PATIENTS:
        raise DataError(
            f"Only {followed} patient(s) have scores at two times, and the model needs "
            f"{_LEAST_PATIENTS}. Check the columns {names.subject!r} and {names.time!r}."
        )
    if np.ptp(cohort.score) == 0:
        raise DataError(f"Column {names.outcome!r} is constant. Check it.", names.outcome)
    times = pd.Series(cohort.time).groupby(cohort.patient)
    first, lengths = times.min(), times.max() - times.min()
    late = first.min() > np.ptp(cohort.time) or first.median() > 2 * lengths.max()  # as with age
    if late or cohort.time.max() <= 0:
        raise DataError(
            f"Column {names.time!r} runs from {cohort.time.min():g} to {cohort.time.max():g}. "
            "Count time from each patient's baseline (the step time_since_baseline).",
            names.time,
        )
    if names.dropout_time and not ((cohort.dropped == 1) & (cohort.end > 0)).any():
        raise DataError(
            f"Column {names.dropped!r} shows no dropout after time 0. Leave out dropout_time.",
            names.dropped,
        )


def _require_no_overlap(cohort: Cohort, literature: Literature) -> None:
    def arms(source: Cohort | Literature) -> list[tuple[str, str, float]]:
        drug, dose = source.dosing["drug"].str.casefold(), source.dosing["dose"].fillna(0)
        return list(zip(source.study, drug, dose, strict=True))

    own = set(arms(cohort))
    for row, arm in zip(literature.dosing.index, arms(literature), strict=True):
        if arm in own:
            raise DataError(
                f"Row {shown(row)} of the summaries is an arm of study {arm[0]!r} whose patients "
                "are in the visits too, so they would count twice. Drop it, or rename the study."
            )


def _drugs(model: "BetaProgression", treated: pd.DataFrame) -> dict[str, Any]:
    declared = list(model.reference_doses or {})
    groups = dict(list(treated.groupby(treated["drug"].str.casefold())))
    drugs = [own["drug"].min() for own in groups.values()]
    references, responses = [], []
    for drug, own in zip(drugs, groups.values(), strict=True):
        doses = own["dose"]
        if doses.isna().any() and doses.notna().any():
            raise DataError(
                f"Drug {drug!r} has no dose in row {shown(doses.index[doses.isna()][0])}, but has "
                f"one elsewhere. Fill in the column {model.dose!r}.",
                model.dose,
            )
        reference, several = np.nan_to_num(doses.max(), nan=1.0), doses.nunique() > 1
        if model.reference_doses:
            if drug.casefold() not in map(str.casefold, declared):
                raise DataError(
                    f"Row {shown(doses.index[0])} has the unknown drug {drug!r}. Correct it to one "
                    f"of {declared}, or add it to reference_doses.",
                    model.drug,
                )
            given = model.reference_doses[declared[drug_place(drug, declared)]]
            if several or doses.isna().all():  # a lone dose is its own reference
                reference = _positive(f"The reference dose of {drug!r}", given)
        references.append(float(reference))
        responses.append(bool(several))
    listed = [model.modifying] if isinstance(model.modifying, str) else model.modifying
    slowing = {drug_place(drug, drugs) for drug in listed}
    return {
        "drugs": drugs,
        "reference_doses": references,
        "dose_response": responses,
        "modifying": [place in slowing for place in range(len(drugs))],
    }
