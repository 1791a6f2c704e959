"""What a table's columns seem to be, for a starting analysis file."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from trajecta import shaping
from trajecta.batch.suspects import suspected_codes
from trajecta.errors import TrajectaError
from trajecta.reading.spellings import names_a_date, names_an_id

_SUBJECT = (
    r"(?i)(patno|r?id|u?subj(ect)?_?(id)?|(record|study|pt)[ _]?(id|no|num)|(pat|part)\w*|.*[ _]id"
    r"|nr|no|n°|num[eé]ro)\W*"
)
_ELAPSED = r"(?i).*(month|year|week|day|time)s?([ _(].*)?"
_NOT_TIME = r"(?i).*(birth|dob|educ|stamp|update|entry).*"
_NOT_OUTCOME = r"(?i).*(uid|_complete|_instance|_censored)"
_FEWEST_FOR_SLOPES = 20  # patients with three visits
_SCHEDULES = {"EVENT_ID": "ppmi", "VISCODE2": "adni", "VISCODE": "adni"}
_SCALES = {"mmse": 30, "moca": 30, "mcatot": 30, "cdrsb": 18, "faq": 30, "alsfrsr": 48}  # from 0
_LIMIT = r"\s*[<>≤≥]=?\s*[\d.]+"
# Any other word among numbers may be a remark about a patient, and is not copied into the file.
_CODE = (
    r"(?i)unk(nown)?|n[./]?[adkipr]\.?|nask|asku|navu?|msk|oth|inv|qns|dk|x|none|refused|pending"
    r"|not? (done|data|applicable|available)"
)


@dataclass
class Guesses:
    table: pd.DataFrame  # after the steps
    subject: str | None = None
    time: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    codes: dict[str, list[Any]] = field(default_factory=dict)  # suspected, by column
    stray: dict[str, Any] = field(default_factory=dict)  # first row with other text, by column
    day_counts: list[str] = field(default_factory=list)  # dates that were saved as numbers
    repeats: int = 0  # rows with another's subject and time
    outcomes: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    sloped: list[str] = field(default_factory=list)  # outcomes that can show each patient's pace
    tops: dict[str, int] = field(default_factory=dict)  # of outcomes that are well-known scales

    def try_step(self, step: str, **settings: Any) -> bool:
        try:
            self.table = getattr(shaping, step)(self.table, **settings)
        except TrajectaError:
            return False
        self.steps.append({"step": step, **settings})
        return True


def guess(table: pd.DataFrame) -> Guesses:
    found = Guesses(table, _subject(table))
    for name in table:
        values = table[name].dropna().drop_duplicates()
        if values.dtype.kind in "iuf" and names_a_date(name) and values.min() > 1000:
            found.day_counts.append(name)
        if values.dtype.kind == "O" and name != found.subject:
            words = values[pd.to_numeric(values, errors="coerce").isna()].astype(str)
            limits = words.str.fullmatch(_LIMIT)
            if limits.any():
                found.try_step("assay_limits", columns=[name])
            if 0 < (~limits).sum() <= 3 and len(values) >= 3 * len(words):
                coded = words.str.fullmatch(_CODE)
                if coded.any():
                    found.codes[name] = sorted(words[coded])
                if len(others := words[~limits & ~coded]):
                    found.stray[name] = others.index[0]
        if name != found.subject and (codes := suspected_codes(found.table[name])):
            found.codes[name] = codes
    if found.subject is None or not table[found.subject].duplicated().any():
        return found

    found.time = _time(found, found.subject)
    table, by_subject = found.table, found.table.groupby(found.subject)
    clock = table[found.time] - by_subject[found.time].transform("mean") if found.time else None
    if found.time:
        found.repeats = table[[found.subject, found.time]].dropna().duplicated().sum()
    taken = [found.subject, found.time, *found.codes, *found.day_counts]
    for name in table.columns.difference(taken, sort=False):
        column, levels = table[name], table[name].nunique()
        numeric = column.dtype.kind in "iuf"
        if levels < 2 or "`" in name or names_an_id(name) or re.fullmatch(_NOT_OUTCOME, name):
            continue
        if (by_subject[name].nunique() <= 1).all():
            if column.notna().all() and (numeric or levels == 2):
                found.covariates.append(name)
        elif numeric and levels > 2 and column.count() > 1.2 * table[found.subject].nunique():
            within = column - by_subject[name].transform("mean")
            if clock is None or abs(within.corr(clock)) < 0.95:  # else it is another clock
                found.outcomes.append(name)
    for name in found.outcomes:
        if (by_subject[name].count() >= 3).sum() >= _FEWEST_FOR_SLOPES:
            found.sloped.append(name)
        top = _SCALES.get(re.sub(r"[\W_]|total$|score$", "", name.lower()))
        values = table[name].dropna()
        if top and values.between(0, top).all() and (values % 0.5 == 0).all():
            found.tops[name] = top
    return found


def _subject(table: pd.DataFrame) -> str | None:
    named = [n for n in table if re.fullmatch(_SUBJECT, n) and n not in _SCHEDULES]
    many = [n for n in [*named, *table.columns[:1]] if table[n].nunique() > len(table) / 500]
    usable = [n for n in many if n in named or _could_be_ids(table[n])]
    repeating = [n for n in usable if n in named and table[n].duplicated().any()]
    return next(iter(repeating + usable), None)


def _could_be_ids(column: pd.Series) -> bool:
    """An arm or a centre has too few values for the rows."""
    return column.dtype.kind in "iuO" and column.nunique() ** 2 >= len(column) / 4


def _is_clock(column: pd.Series, who: pd.Series) -> bool:
    """Rows mostly follow time, one way or the other, and planned times are shared. Neither holds
    for a measurement such as "walk time"."""
    moves = column.dropna().groupby(who).diff().dropna()
    ordered = max((moves >= 0).mean(), (moves <= 0).mean()) > 0.8
    return ordered or column.groupby(who).min().value_counts(normalize=True).max() > 0.8


def _time(found: Guesses, subject: str) -> str | None:
    table = found.table
    counts = table.groupby(subject).nunique()
    distinct = (counts.sum() / len(table)).sort_values(ascending=False, kind="stable")
    varying = [n for n in distinct.index if counts[n].max() > 1 and not re.match(_NOT_TIME, n)]
    numbers = [n for n in varying if table[n].dtype.kind in "iuf" and n not in found.day_counts]
    for name in numbers:
        if re.fullmatch(_ELAPSED, name) and _is_clock(table[name], table[subject]):
            return name
    into = "month" if "month" not in table else "months_since_baseline"
    for name in varying:
        dated = table[name].dtype.kind == "M"
        if dated and found.try_step("time_since_baseline", subject=subject, column=name, into=into):
            return into
    for name, schedule in _SCHEDULES.items():
        settings = {"column": name, "schedule": schedule, "unknown": "missing", "into": into}
        if name in varying and found.try_step("time_from_visit_codes", **settings):
            return into
    counters = (name for name in numbers if re.search("(?i)(?<![a-z])age|visit|wave", name))
    return next(counters, None)
