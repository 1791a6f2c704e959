"""Who can enter a simulated trial."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.trials.criteria import Criteria, admitted, choices, entry_range, is_closed

_FEW_PATIENTS = 30


@dataclass(frozen=True)
class Recruitment:
    draw: Callable[[int, np.random.Generator], pd.DataFrame]  # covariates, a row per patient
    note: str


def patient_codes(ids: pd.Series, study: Any) -> np.ndarray:
    """Studies number their patients separately, so one ID in two studies is two people."""
    return pd.factorize(columns.subject_codes(ids) * (len(ids) + 1) + pd.factorize(study)[0])[0]


def from_model(model: Any, entry: Criteria) -> Recruitment:
    return Recruitment(
        lambda n, rng: model.virtual_patients(n, entry, rng),
        "Patients are drawn from the model's own population.",
    )


def from_criteria(entry: Criteria, needed: Collection[str]) -> Recruitment:
    """With neither a table nor a population, the criteria are all that is known."""
    for name in needed:
        if name not in entry:
            raise DataError(
                f"The model needs {name!r}. Give a table of `patients`, or its values in `entry`.",
                name,
            )
    draws = {name: _uniform(name, entry[name]) for name in sorted(entry)}
    return Recruitment(
        lambda n, rng: pd.DataFrame({name: draw(n, rng) for name, draw in draws.items()}, range(n)),
        "Patients' covariates are independent, and uniform over the entry criteria.",
    )


def _uniform(name: str, rule: Any) -> Callable[[int, np.random.Generator], Any]:
    if (values := choices(rule)) is not None:
        listed = pd.Series(values)
        return lambda n, rng: listed.array.take(rng.integers(len(listed), size=n))
    low, high = entry_range(name, rule)
    if not is_closed(rule):
        raise DataError(f"Without `patients`, entry[{name!r}] needs both its ends.", name)
    return lambda n, rng: rng.uniform(low, high, n)


def first_visits(
    table: pd.DataFrame, subject: str, time: str, study: str | None, names: list[str]
) -> pd.DataFrame:
    """One row per patient. Of a visit table: the first visit that has all of ``names``, if any."""
    columns.require_columns(table, names, "`patients`")
    if not len(table):
        raise DataError("`patients` has no rows. Give at least one patient.")
    complete = ~np.any([np.zeros(len(table)), *(columns.is_blank(table[n]) for n in names)], axis=0)
    if subject not in table:
        return table[names]
    patient = columns.subject_codes(table[subject])
    if study in table:
        patient = patient_codes(table[subject], table[study])
    when = columns.numeric_column(table[time]) if time in table else np.zeros(len(table))
    distinct = ~table[names].assign(**{subject: patient}).duplicated().to_numpy()
    order = np.lexsort((when, ~complete, patient))
    first = order[np.unique(patient[order], return_index=True)[1]]
    tied = complete & distinct & (when == when[first][patient])
    columns.refuse(
        table[subject],
        tied & (np.bincount(patient, tied)[patient] > 1),
        "row(s) that differ within a patient's first visit",
        f"Give one row per patient, or their visits' times in {time!r}.",
    )
    return table[names].iloc[first]


def from_table(patients: pd.DataFrame, entry: Criteria) -> Recruitment:
    gaps = patients.apply(columns.is_blank).any(axis=1).to_numpy()
    pool = patients[~gaps]
    for name, rule in entry.items():
        if not isinstance(rule, set | frozenset):
            columns.refuse_numbers_as_text(pool[name], "give them as a set")
        for word in choices(rule) or ():
            if isinstance(word, str) and not patients[name].isin([word]).any():
                raise DataError(
                    f"None of the `patients` has {name!r} {word!r}. Correct `entry` to one of "
                    f"{columns.levels_of(patients[name])[:20]}.",
                    name,
                )
    pool = pool[admitted(pool, entry)]
    if not len(pool):
        raise DataError(
            f"None of the {len(patients):,} `patients` has all of {list(patients)} and meets "
            f"entry={dict(entry)}. Widen the criteria, or fill the gaps."
        )
    content = [np.zeros(len(pool)), *(pool[name] for name in sorted(pool, key=str))]
    pool = pool.iloc[canonical_order(np.arange(len(pool)), content)[0]]
    note = (
        f"Patients are drawn, with replacement, from {len(pool):,} of the {len(patients):,} given: "
        f"{gaps.sum():,} lack a covariate, and {(~gaps).sum() - len(pool):,} miss the criteria."
    )
    if len(pool) < _FEW_PATIENTS:
        note += " So few may not represent those whom the trial would enrol."
    return Recruitment(
        lambda n, rng: pool.iloc[rng.integers(len(pool), size=n)].reset_index(drop=True), note
    )
