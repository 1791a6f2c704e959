"""The sections of a severity score's report."""

from trajecta import plots
from trajecta.batch.report import Bullets, Part, Section, picture, table
from trajecta.sensors.held_out import PairAccuracy
from trajecta.sensors.score import SeverityScore
from trajecta.sensors.validation import Validation

_FEATURES_SHOWN = 15


def score(model: SeverityScore) -> Section:
    chosen = " and ".join(f"{name} = {value:g}" for name, value in model.penalties_.items())
    unit = "points per SD of the feature" if model.method == "linear" else "mean absolute points"
    return Section(
        "The score",
        [
            f"This {model.method} score runs from 0 to 100, and higher is more severe. Half of the "
            "training assessments lie above 50. It was learned from this cohort, so its points are "
            "not those of the published mPDS or of another study.",
            Bullets([*model.notes_, f"It was fitted with {chosen}."]),
            "Each task's share of the points:",
            table(model.task_shares_.to_frame()),
            f"The features with the largest shares. Estimates are {unit}. Correlated features "
            "share their weight, so a small one does not show that a feature is unimportant.",
            table(model.summary().head(_FEATURES_SHOWN).dropna(axis=1, how="all")),
        ],
    )


def accuracy(found: PairAccuracy) -> Section:
    return Section(
        "Accuracy",
        [
            "The share of pairs put in the right order, by models that were tuned and fitted "
            "without that person. Chance is 0.5, and a tie is wrong. Accuracy is the mean over "
            "people, with its 95% interval, and pooled is the share of all pairs.",
            table(found.scores),
            Bullets(found.scores.attrs["notes"]),
        ],
    )


def validity(validation: Validation) -> list[Section]:
    parts: list[Part] = [
        "Lower to upper is a 95% interval. The ICC is the share of one assessment's variance that "
        "lies between patients, and its SD is that of one patient's scores from day to day. The "
        "fall on medication has Wilcoxon's W and a one-sided p. The assessment after a dose is "
        "always the later one, so practice and the time of day add to that fall.",
        table(validation.summary()),
        Bullets(validation.notes),
    ]
    sections = [Section("Validation", parts)]
    if validation.correlations is not None:
        parts = [
            "Each point is a patient's clinic visit, and lines join one patient's visits.",
            picture(plots.clinic_agreement(validation), "The score against the clinic's ratings"),
            table(validation.correlations),
        ]
        sections.append(Section("Agreement with the clinic", parts))
    return sections
