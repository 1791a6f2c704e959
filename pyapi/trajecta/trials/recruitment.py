"""Who can enter a simulated trial."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.trials.beta.population import _meets as meets
from trajecta.trials.beta.population import entry_range

_FEW_PATIENTS = 30


@dataclass(frozen=True)
class Recruitment:
    draw: Callable[[int, np.random.Generator], pd.DataFrame]  # covariates, a row per patient
    note: str


def admitted(patients: pd.DataFrame, entry: Mapping[str, Any]) -> np.ndarray:
    eligible = np.ones(len(patients), dtype=bool)
    for name, rule in entry.items():
        eligible &= meets(patients[name], rule)
    return eligible


def describe_criteria(entry: Mapping[str, Any]) -> str:
    def stated(name: str, rule: Any) -> str:
        if (values := _choices(rule)) is not None:
            return " or ".join(map(str, values))
        low, high = entry_range(name, rule)
        return f"{low:g}" if low == high else f"{low:g} to {high:g}"

    return "; ".join(f"{name} {stated(name, rule)}" for name, rule in entry.items())


def _choices(rule: Any) -> list[Any] | None:
    """None for a range."""
    values = list(rule) if isinstance(rule, set | frozenset | list | tuple) else [rule]
    listed = values and (isinstance(rule, set | frozenset) or isinstance(values[0], str))
    return sorted(values, key=str) if listed else None


def from_model(model: Any, entry: Mapping[str, Any]) -> Recruitment:
    return Recruitment(
        lambda n, rng: model.virtual_patients(n, entry, rng),
        "Patients are drawn from the model's own population.",
    )


def from_criteria(entry: Mapping[str, Any], needed: Collection[str]) -> Recruitment:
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


def is_closed(rule: Any) -> bool:
    return not (isinstance(rule, list | tuple) and {None, np.inf, -np.inf} & set(rule))


def _uniform(name: str, rule: Any) -> Callable[[int, np.random.Generator], Any]:
    if (values := _choices(rule)) is not None:
        choices = pd.Series(values)
        return lambda n, rng: choices.array.take(rng.integers(len(choices), size=n))
    low, high = entry_range(name, rule)
    if not is_closed(rule):
        raise DataError(f"Without `patients`, entry[{name!r}] needs both its ends.", name)
    return lambda n, rng: rng.uniform(low, high, n)


def first_visits(table: pd.DataFrame, subject: str, time: str, names: list[str]) -> pd.DataFrame:
    """One row per patient. Of a visit table: the first visit that has all of ``names``, if any."""
    columns.require_columns(table, names, "`patients`")
    if not len(table):
        raise DataError("`patients` has no rows. Give at least one patient.")
    complete = ~np.any([np.zeros(len(table)), *(columns.is_blank(table[n]) for n in names)], axis=0)
    if subject not in table:
        return table[names]
    patient = columns.subject_codes(table[subject])
    when = columns.numeric_column(table[time]) if time in table else np.zeros(len(table))
    twice = pd.DataFrame({"patient": patient, "when": when})
    distinct = ~table[names].assign(**{subject: patient}).duplicated().to_numpy()
    order = np.lexsort((when, ~complete, patient))
    first = order[np.unique(patient[order], return_index=True)[1]]
    tied = complete & distinct & (twice["when"] == when[first][patient])
    columns.refuse(
        table[subject],
        tied & (np.bincount(patient, tied)[patient] > 1),
        "row(s) that differ within a patient's first visit",
        f"Give one row per patient, or their visits' times in {time!r}.",
    )
    return table[names].iloc[first]


def from_table(patients: pd.DataFrame, entry: Mapping[str, Any]) -> Recruitment:
    gaps = patients.apply(columns.is_blank).any(axis=1).to_numpy()
    pool = patients[~gaps]
    for name, rule in entry.items():
        if not isinstance(rule, set | frozenset):
            columns.refuse_numbers_as_text(pool[name], "give them as a set")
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
