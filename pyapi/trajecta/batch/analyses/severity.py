"""type = "severity": from recordings or features to a 0-100 score, and its validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from trajecta import plots
from trajecta.batch.analyses import severity_report
from trajecta.batch.job import Job, Results
from trajecta.batch.recordings import lost_zones, skipped_files, with_zones
from trajecta.batch.report import Part, Section, picture
from trajecta.batch.scoring import score_table, typed_features
from trajecta.batch.sources import Source
from trajecta.cohort.columns import is_blank, refuse, require_columns
from trajecta.errors import SettingError
from trajecta.sensors.features.tasks import feature_catalogue
from trajecta.sensors.pairs import medication_pairs
from trajecta.sensors.score import SeverityScore
from trajecta.sensors.specification import PHONE_TASKS
from trajecta.sensors.timing import TimeUnit, on_one_clock, people_in
from trajecta.sensors.validation import validate_score

TAKERS = (SeverityScore,)


@dataclass(frozen=True)
class Pairs:
    data: Source  # with the columns worse and better
    key: str  # the column of the assessments whose values they hold


@dataclass(frozen=True)
class Validate:
    clinic: Source | None = None
    measures: Sequence[str] = ()
    group: str | None = None
    control: str | int | float | bool | None = None
    within_hours: float = 2
    retest_days: int = 14
    method: Literal["people", "paper"] = "people"


def run(
    job: Job,
    *,
    features: Sequence[str] | None = None,
    doses: Source | None = None,
    minutes_before: float = 60,
    minutes_after: tuple[float, float, float] = (30, 60, 120),
    pairs: Pairs | None = None,
    time_unit: TimeUnit | None = None,
    validate: Validate | None = None,
    plot: Sequence[str | int] = (),
    **settings: Any,
) -> Results:
    if doses is None and pairs is None:
        raise SettingError('Say what to learn from: doses = "doses.csv", or your own pairs.')
    names = {
        "subject": settings.pop("subject", job.subject or "id"),
        "time": settings.pop("time", job.time or "time"),
    }
    clock: dict[str, Any] = names | {"time_unit": time_unit}
    options = vars(validate or Validate()).copy()
    table, taken, options["clinic"] = _timed_tables(job, [doses, options["clinic"]], names["time"])
    table, around_doses = table.reset_index(drop=True), None
    if doses:
        around_doses = medication_pairs(
            table, taken, minutes_before=minutes_before, minutes_after=minutes_after, **clock
        )
    model = SeverityScore(features or _phone_features(table), **names, **settings, **job.options)
    model.fit(
        table, _given_pairs(job.load(pairs.data), table, pairs.key) if pairs else around_doses
    )
    validation = validate_score(model, table, pairs=around_doses, **clock, **options)
    accuracy = model.cross_validate()

    counts = model.row_counts_
    results = Results(
        f"A severity score from {counts['assessments_used']:,} assessments of "
        f"{counts['people']:,} people, and {counts['pairs_used']:,} pairs.",
        model=model,
        columns=[*typed_features(model, table), *options["measures"]],
    )
    scores = score_table(model, table, list(names.values()))
    scores.insert(3, "held_out_score", validation.scores)
    tables = {
        "scores": scores,
        "estimates": model.summary(),
        "task_shares": model.task_shares_.to_frame(),
        "accuracy": accuracy.scores,
        "accuracy_by_subject": accuracy.by_subject,
        "validation": validation.summary(),
        "correlations": validation.correlations,
        "clinic_matches": validation.matches,
        "skipped": (skipped := skipped_files(job.table)),
        "features": None if skipped is None else table,
    }
    for name, found in tables.items():
        if found is not None:
            results.add_table(name, found)

    parts: list[Part] = [] if plot else ["This patient has the most assessments."]
    people = table[names["subject"]][validation.scores.notna()]
    if around_doses is not None:
        people = people[people.isin(people.reindex(around_doses["worse"]))]
    for patient in plot or people.mode()[:1]:
        title = None if plot else "A patient"
        figure = plots.severity(
            validation.scores, table, patient, doses=taken, title=title, **clock
        )
        parts.append(picture(figure, "A patient's scores over time"))
    results.sections += [
        severity_report.score(model),
        severity_report.accuracy(accuracy),
        *severity_report.validity(validation),
        Section("Scores over time", parts),
    ]
    return results


def _timed_tables(job: Job, others: Sequence[Source | None], time: str) -> list[Any]:
    """The assessments and the other tables, or None for those not given, with comparable times."""
    table = job.table
    if job.source and lost_zones(table, time):
        table = with_zones(job.load, job.source, time)
    return on_one_clock([table, *(s and with_zones(job.load, s, time) for s in others)], time)


def _phone_features(table: pd.DataFrame) -> list[str]:
    if skipped_files(table) is not None:  # a joined rating such as gait_score is no feature
        return [name for name in feature_catalogue().index if name in table]
    starts = tuple(f"{task}_" for task in PHONE_TASKS)
    if not (found := [name for name in table if str(name).startswith(starts)]):
        raise SettingError(f"No column starts with one of {starts}. List them: features = [...].")
    return found


def _given_pairs(pairs: pd.DataFrame, table: pd.DataFrame, key: str) -> pd.DataFrame:
    require_columns(table, [key])
    require_columns(pairs, ["worse", "better"], "The table of pairs")
    labels = table[key]
    remedy = "Give each assessment a value of its own."
    refuse(labels, labels.duplicated() | is_blank(labels), "repeated or empty value(s)", remedy)
    rows = {}
    for side in ("worse", "better"):
        rows[side] = people_in(pairs[side], pd.Index(labels, dtype=object))
        refuse(pairs[side], rows[side] < 0, f"value(s) that are not in {key!r}", "Correct them.")
    return pd.DataFrame(rows)
