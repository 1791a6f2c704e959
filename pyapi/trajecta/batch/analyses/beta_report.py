"""The report on a beta regression, in words for a trial team."""

from typing import Any

from trajecta import plots
from trajecta.batch.report import Bullets, Part, Section, picture, table
from trajecta.trials.beta.checks import PredictiveCheck
from trajecta.trials.beta.model import BetaProgression

# By the start of a parameter's label.
_IN_POINTS = {
    "baseline~Intercept": "baseline~Intercept is the mean score at entry.",
    "slope~Intercept": "slope~Intercept is the mean change in the first year, with no placebo "
    "effect. Other terms are what one more unit of a covariate adds to the baseline or the change.",
    "sd(": "sd is how patients differ, and sd(residual) the noise from visit to visit.",
    "study_sd(": "study_sd is how studies differ, beyond their covariates.",
    "placebo_peak": "placebo_peak is the greatest benefit of being in a trial.",
    "effect(": "effect is a drug's benefit over placebo, at the reference dose and time.",
}
_IN_LOGITS = {
    "precision": "precision is larger where the noise from visit to visit is smaller.",
    "study_cv(": "study_cv is the coefficient of variation of a precision between studies.",
    "placebo_": "The placebo's benefit builds at the onset rate and fades at the offset rate.",
    "et50(": "et50 is the time to half of a drug's final effect.",
    "dose_exponent(": "Doubling a dose multiplies its effect by 2 to the power dose_exponent.",
    "slowing(": "slowing is the share of the mean decline that a drug removes.",
    "dropout~": "dropout~ terms are log hazard ratios. A shape below 1 means a falling hazard.",
}
_FIGURES: dict[Any, str] = {
    "scores": "Patients' scores: the median, and the 10th and 90th percentiles.",
    "means": "Published means. Those of one study tend to miss together.",
    "dropout": "The share who have dropped out, by Kaplan and Meier.",
}


def _meanings(meanings: dict[str, str], labels: Any) -> Bullets:
    return Bullets([text for key, text in meanings.items() if labels.str.startswith(key).any()])


def data(model: BetaProgression) -> Section:
    totals = model.study_counts_.sum()
    text = f"{totals['patients']:,} patients made {totals['visits']:,} visits."
    if "arms" in totals:
        text += (
            f" They are fitted together with {totals['means']:,} published means, from "
            f"{totals['arms']:,} arms of {totals['patients_in_arms']:,} patients in all."
        )
    return Section(
        "Data and assumptions", [text, table(model.study_counts_), Bullets(model.notes_)]
    )


def points(model: BetaProgression) -> Section:
    exact = model.summary("points")
    shown = exact[["estimate", "lower", "upper", "unit"]]
    lead = (
        "These are means over patients with the reference covariates, in a typical study. Lower to "
        "upper is a 95% interval. The last column takes a logit for a quarter of the range, as "
        "Rogers et al. (2012) do, which holds only near the middle of the scale."
    )
    shown = shown.assign(linear_approximation=model.summary("linear")["estimate"])
    return Section("The course in points", [lead, _meanings(_IN_POINTS, exact.index), table(shown)])


def _check_parts(check: PredictiveCheck) -> list[Part]:
    coverage = check.coverage.rename(columns={"inside": "coverage"})
    parts: list[Part] = [
        f"About {check.level:.0%} of values should lie inside the model's intervals. The mean "
        "error is predicted minus observed.",
        table(coverage),
    ]
    for kind, caption in _FIGURES.items():
        if len(getattr(check, kind)):
            parts += [caption, picture(plots.predictive_check(check, kind), caption)]
    return parts


def checks(check: PredictiveCheck) -> Section:
    lead = (
        "The fitted model simulated these studies again, with new patients who have the same "
        "covariates and visits. The same data made the fit, so coverage tends to be high."
    )
    return Section("Predictive checks", [lead, *_check_parts(check)])


def validation(study: str, check: PredictiveCheck) -> Section:
    lead = (
        f"The model was fitted without {study}, and predicted it as a new study. Its values share "
        "that study's quirks, so they tend to be inside or outside together."
    )
    return Section(f"Validation on {study}", [lead, *_check_parts(check)])


def estimates(model: BetaProgression) -> Section:
    summary = model.summary()
    verdict = "It converged." if model.converged_ else "It did NOT CONVERGE: do not report these."
    lead = f"The model's own parameters, in logits and per unit of {model.time}. {verdict}"
    shown = table(summary.drop(columns="mean"))
    return Section("Estimates", [lead, _meanings(_IN_LOGITS, summary.index), shown])
