"""What a reader of a fit should know."""

import warnings

import numpy as np
import pandas as pd

from trajecta.cohort.columns import shown
from trajecta.errors import ConvergenceWarning, TrajectaWarning
from trajecta.inference.mcmc import Run
from trajecta.trials.beta.literature import CHANGE
from trajecta.trials.beta.reading import Cohort
from trajecta.trials.beta.specification import Specification
from trajecta.trials.beta.training import Training

PSEUDO_PATIENT = (
    "Each arm was treated as one average patient. That biases its fitted means, by about a point "
    "of ADAS-cog."
)


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())


def left_out(cohort: Cohort) -> list[str]:
    """Losing whole patients to a covariate is worth a warning too."""
    if not cohort.left_out:
        return []
    note = f"Rows left out: {_listed(cohort.left_out)}."
    if set(cohort.left_out) - {"no score"}:
        warnings.warn(note, TrajectaWarning, stacklevel=3)
    return [note]


def reference_patient(spec: Specification) -> str:
    centres = {
        label: f"{label} = {value:.4g}"
        for terms in spec.parts
        for label, value in zip(terms.labels, terms.centre, strict=True)
        if value
    }
    where = ", ".join([*centres.values(), "other terms 0"]) if centres else "all terms 0"
    return f"Intercepts are those of the reference patient: {where}."


def reference_doses(spec: Specification) -> list[str]:
    if not spec.drugs:
        return [f"No drug was found in a column {spec.drug!r}, so nobody counts as treated."]
    doses = ", ".join(f"{d} {x:g}" for d, x in zip(spec.drugs, spec.reference_doses, strict=True))
    return [
        f"A drug's effect is its benefit at {spec.time} = {spec.reference_time:.4g}, on its "
        f"reference dose: {doses}."
    ]


def _unlike_patients(training: Training) -> list[str]:
    """Changes given as scores, or another version of the scale, would distort every estimate."""
    arms, (low, high) = training.literature, np.percentile(training.cohort.score, [1, 99])
    if not arms or not (far := ~arms.is_change & ((arms.value < low) | (arms.value > high))).any():
        return []
    row = arms.table.index[arms.rows[far].min()]
    note = (
        f"{far.sum()} published mean(s), as in row {shown(row)}, "
        f"lie outside {low:.3g} to {high:.3g}, which holds 98% of single patients' scores. Check "
        f"that they are on the same scale, and that changes are in a column {CHANGE!r}."
    )
    warnings.warn(note, TrajectaWarning, stacklevel=4)
    return [note]


def of_data(training: Training, unreported: dict[str, int]) -> list[str]:
    spec, cohort, literature = training.specification, training.cohort, training.literature
    notes = [*left_out(cohort), reference_patient(spec), *reference_doses(spec)]
    notes.append(
        f"{spec.outcome} runs from {spec.bounds[0]:g} to {spec.bounds[1]:g}, and "
        f"{'higher' if spec.higher_is_worse else 'lower'} is worse."
    )
    notes += _unlike_patients(training)
    notes.append(f"Terms: {'; '.join(part.design.formula.text for part in spec.parts)}.")
    if count := int(np.isin(cohort.score, spec.bounds).sum()):
        notes.append(f"{count} score(s) at a bound were moved {spec.margin:.3g} inside it.")
    if cohort.varying:
        notes.append(f"Each patient's earliest value was used for: {', '.join(cohort.varying)}.")
    if not spec.several_studies:
        notes.append("There is one study, so nothing here reflects variation between studies.")
    if spec.dropout and (count := int(np.isnan(cohort.end).sum())):
        notes.append(f"{count} patient(s) with no end of follow-up are not in the dropout model.")
    if spec.dropout and (count := int(((cohort.end == 0) & (cohort.dropped == 1)).sum())):
        notes.append(f"{count} dropout(s) at time 0 were placed halfway to the next earliest end.")
    if literature and (count := len(literature.table) - literature.rows.size):
        notes.append(f"{count} row(s) of the summaries hold no mean, or only a change at time 0.")
    if unreported:
        notes.append(
            f"Arms that do not report a covariate take the patients' distribution of it: "
            f"{_listed(unreported)}."
        )
    return notes


def of_priors(little_informed: list[str]) -> str:
    weak = f" They largely decide: {', '.join(little_informed)}." if little_informed else ""
    return f"The priors are trajecta's own, not the paper's.{weak}"


def not_converged(run: Run, labels: list[str]) -> str:
    ess, r_hat = run.diagnosis.ess_bulk, run.diagnosis.r_hat
    note = (
        f"NOT CONVERGED after {run.iterations} iterations: the largest R-hat is {r_hat.max():.3f} "
        f"({labels[r_hat.argmax()]}) and the least ESS {ess.min():.0f} ({labels[ess.argmin()]}). "
        "Raise Sampling(max_iterations=...), or simplify the model."
    )
    warnings.warn(note, ConvergenceWarning, stacklevel=3)
    return note


def study_counts(training: Training) -> pd.DataFrame:
    cohort, arms = training.cohort, training.literature
    counts = {
        "patients": pd.Series(cohort.study).value_counts(),
        "visits": pd.Series(cohort.study[cohort.patient]).value_counts(),
    }
    if arms:
        counts["arms"] = pd.Series(arms.study).value_counts()
        counts["means"] = pd.Series(arms.study[arms.arm]).value_counts()
        counts["patients_in_arms"] = pd.Series(arms.entered).groupby(arms.study).sum()
    return pd.DataFrame(counts).fillna(0).round().astype(int).sort_index().rename_axis("study")
