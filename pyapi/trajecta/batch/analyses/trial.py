"""type = "trial": the power and size of a planned trial, by simulation."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from trajecta import plots
from trajecta.batch.analyses.trial_settings import Design, Progression
from trajecta.batch.job import Job, Results
from trajecta.batch.report import Bullets, Part, Section, number, picture, table
from trajecta.errors import SettingError
from trajecta.trials.beta.model import BetaProgression
from trajecta.trials.simulator import TrialSimulator
from trajecta.trials.sizing import SampleSize
from trajecta.trials.treatments import Treatment

TAKERS = (TrialSimulator,)
NEEDS_DATA = False
_AROUND = (0.25, 0.5, 0.75, 1, 1.5)  # multiples of the size found, if no sizes are given
_ROWS_PLOTTED = 500_000


def run(
    job: Job,
    *,
    progression: Progression,
    design: Design,
    patients: bool = True,
    n_patients: int | Sequence[int] = (),
    n_trials: int = 1000,
    power: float | None = None,
    test: str | None = None,
    max_patients: int = 20_000,
    type_1_error: bool = True,
    **settings: Any,
) -> Results:
    sizes = [n_patients] if isinstance(n_patients, int) else list(n_patients)
    if not sizes and power is None:
        raise SettingError("Give n_patients, such as [200, 400], or a wanted power, such as 0.8.")
    model = progression.model(job)
    given = _patients(job, model) if patients and len(job.table.columns) else None
    simulator = TrialSimulator(model, design.design, patients=given, **settings, **job.options)
    results = Results(
        f"Simulated trials of {simulator.outcome}.",
        model=None if progression.unfitted is None else model,
        columns=[*getattr(getattr(model, "specification_", None), "levels", ()), simulator.outcome],
    )
    if power is not None:
        found = simulator.sample_size(power, n_trials, test=test, max_patients=max_patients)
        _add_size(results, found)
        around = (round(found.n_patients * ratio) for ratio in _AROUND)
        sizes = sizes or [n for n in around if simulator.fewest_patients <= n <= max_patients]
        sizes.append(found.n_patients)
    curve = simulator.power_curve(sizes, n_trials, type_1_error=type_1_error)
    results.add_table("power", curve)
    results.sections += [
        _power(curve, power),
        _accuracy(curve, simulator),
        _design(simulator, sizes[-1], curve.attrs["notes"]),
    ]
    if progression.unfitted is not None:
        results.add_table("estimates", estimates := model.summary())
        results.sections.append(Section("The fitted model", [table(estimates)]))
    return results


def _patients(job: Job, model: Any) -> pd.DataFrame:
    """A published or saved model has its own names for the columns that the file names."""
    spec, table = getattr(model, "specification_", model), job.table
    # Another model enters patients at their times, whose unit may differ. This one only sorts them.
    for role in ("subject", "time") if isinstance(model, BetaProgression) else ("subject",):
        own, theirs = getattr(job, role), getattr(spec, role, None)
        if own in table and theirs and theirs not in table:
            table = table.assign(**{theirs: table[own]})
    return table


def _add_size(results: Results, found: SampleSize) -> None:
    names = [field.name for field in fields(found) if field.name not in ("per_arm", "table")]
    row = {name: getattr(found, name) for name in names}
    row |= {f"n({arm})": count for arm, count in found.per_arm.items()}
    results.add_table("sample_size", pd.DataFrame([row]), **found.table.attrs)
    results.sections.append(Section("Sample size", [found.statement]))


def _labelled(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.rename(index=str.upper, level="analysis").rename_axis(
        index={"n_patients": "patients"}
    )


def _power(curve: pd.DataFrame, wanted: float | None) -> Section:
    shown = pd.DataFrame(index=curve.index)
    for name, heading in (("power", "power"), ("type_1_error", "type I error")):
        if name in curve:
            pairs = zip(curve[name], curve[f"{name}_se"], strict=True)
            shown[heading] = [f"{share:.1%} ({error:.1%})" for share, error in pairs]
    shown["trials failed"] = curve["failed"]
    parts: list[Part] = [
        "Power is the share of trials that are significant in the drug's favour. The type I error "
        "is the share that are significant either way when no arm differs from another. Monte "
        "Carlo standard errors are in brackets. A trial whose analysis failed is not significant. "
        "A verdict that needs several tests to succeed errs less often than any one of them.",
        picture(plots.power_curve(curve, wanted), "Power against the number of patients"),
        table(_labelled(shown)),
    ]
    return Section("Power", parts)


def _accuracy(curve: pd.DataFrame, simulator: TrialSimulator) -> Section:
    known = curve[curve["effect"].notna()]
    pairs = zip(known["bias"], known["bias_se"], strict=True)
    shown = known[["effect", "bias", "sd", "mean_se", "coverage"]].assign(
        bias=[f"{number(bias)} ({number(error)})" for bias, error in pairs]
    )
    lead = (
        f"The effect is the true difference in {simulator.outcome}, drug minus control, had nobody "
        "left. Bias and SD describe the estimates' errors. The SD should match the "
        f"standard errors that trials report, and coverage should be {1 - simulator.alpha:.1%}."
    )
    shown = shown.rename(columns={"mean_se": "reported SE"})
    return Section("Accuracy of the estimates", [lead, table(_labelled(shown))])


def _design(simulator: TrialSimulator, size: int, notes: Sequence[str]) -> Section:
    plan = simulator.plan
    count = max(2, min(200, _ROWS_PLOTTED // (size * len(plan.visits))))
    visits = simulator.simulate(size, count)
    means = visits.groupby(["visit", "arm", "trial"], observed=True)["change"].mean()
    by_cell = means.groupby(level=["visit", "arm"], observed=True)
    spread = {"lower": by_cell.quantile(0.05), "upper": by_cell.quantile(0.95)}
    course = pd.DataFrame({"estimate": by_cell.mean(), **spread})
    arms = pd.DataFrame(
        {
            "takes": ["; ".join(map(_described, r)) or "placebo" for r in plan.arms.values()],
            "share of patients": [f"{a / plan.allocation.sum():.0%}" for a in plan.allocation],
        },
        pd.Index(list(plan.arms), name="arm"),
    )
    figure = plots.arm_means(
        course, f"Change in {simulator.outcome}", f"Time since baseline ({simulator.time})"
    )
    parts: list[Part] = [
        table(arms),
        f"The mean change of the patients who attend, over {count} trials of {size:,} patients. "
        "The bars hold 90% of those trials.",
        picture(figure, "Mean change by arm and visit"),
        Bullets(notes),
    ]
    return Section("Design and assumptions", parts)


def _described(treatment: Treatment) -> str:
    drug = treatment.drug
    if not isinstance(drug, str):
        (name, size), *rest = vars(drug).items()
        changed = [f"{key} {value}" for key, value in rest if value != getattr(type(drug), key)]
        kind = f"slowing by {100 * size:g}%" if name == "share" else f"a benefit of {size:g}"
        drug = ", ".join([kind, *changed])
    timing = {key: vars(treatment)[key] for key in ("dose", "start", "stop", "washout")}
    stated = {key: value for key, value in timing.items() if value != getattr(Treatment, key)}
    return ", ".join([drug, *(f"{key} {value:g}" for key, value in stated.items())])
