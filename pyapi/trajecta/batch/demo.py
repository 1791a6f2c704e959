"""The main job, end to end, on the Mayo Clinic's primary biliary cholangitis cohort."""

from pathlib import Path

import numpy as np
import pandas as pd

from trajecta import plots
from trajecta.batch.report import Code, Section, picture, render, table
from trajecta.datasets import PBC_CREDIT, load_pbc
from trajecta.evaluation.cross_validation import CrossValidation, cross_validate
from trajecta.glmm.model import MultivariateGLMM

FORMULAS = [
    "lbili ~ month + age + sex + (1 + month | id)",
    "albumin ~ month + age + sex + (1 + month | id)",
    "spiders ~ month + age + sex + (1 | id)",
]
FOLLOW_UP = 60  # months
HORIZONS = [12, 24]  # months after each patient's last visit
HISTORY_VISITS = 3


def run_demo(out: Path, *, engine: str = "auto", random_state: int = 1) -> list[Path]:
    """Write report.html, estimates.csv and forecasts.csv, and return their paths."""
    out.mkdir(parents=True, exist_ok=True)
    visits = load_pbc().query(f"month <= {FOLLOW_UP}")
    model = MultivariateGLMM(
        FORMULAS, time="month", engine=engine, random_state=random_state, progress=True
    ).fit(visits)
    last = visits.groupby("id", as_index=False)["month"].max()
    future = pd.concat(last.assign(month=last["month"] + ahead) for ahead in HORIZONS)
    forecasts = model.forecast(visits, future.sort_values(["id", "month"]))
    validation = cross_validate(
        MultivariateGLMM(FORMULAS, time="month"),
        visits,
        history_visits=HISTORY_VISITS,
        random_state=random_state,
        progress=True,
    )

    summary = model.summary()
    source = {key: summary.attrs[key] for key in ("engine", "converged")}
    contents = {
        "report.html": _report(model, visits, validation, random_state),
        "estimates.csv": summary.assign(**source).to_csv(lineterminator="\n"),
        "forecasts.csv": forecasts.assign(**source).to_csv(index=False, lineterminator="\n"),
    }
    for name, text in contents.items():
        (out / name).write_text(text, encoding="utf-8")
    return [out / name for name in contents]


def _report(
    model: MultivariateGLMM, visits: pd.DataFrame, validation: CrossValidation, seed: int
) -> str:
    summary = model.summary()
    notes = [*model.notes_, *validation.scores.attrs["notes"]]
    cohort = Section(
        "Cohort",
        [
            f"{visits['id'].nunique()} patients made {len(visits):,} visits in their first "
            f"{FOLLOW_UP} months. The outcomes are lbili (log serum bilirubin, mg/dl), albumin "
            "(g/dl) and spiders (spider angiomas, present or not). Grey lines are patients; orange "
            "is the mean of those still attending.",
            picture(
                plots.spaghetti(visits, list(model.families_), subject="id", time="month"),
                "Each patient's outcomes over time",
            ),
            table(model.row_counts_),
        ],
    )
    estimates = Section(
        "Estimates",
        [
            "One model links the outcomes through each patient's own levels and slopes. Age is "
            "in years at entry.",
            Code(FORMULAS),
            "Effects per unit of each covariate, as posterior medians with 95% intervals. Blue "
            "intervals exclude zero. Each row has its own scale.",
            picture(plots.forest(model), "Forest plot of the covariates' effects"),
            "In the table, sd is the spread between patients, sigma the spread within a patient, "
            "and cor the correlation between two of a patient's effects.",
            table(summary.drop(columns="mean")),
        ],
    )
    accuracy = Section(
        "Accuracy",
        [
            "In five-fold cross-validation by patient, later visits were forecast from the first "
            f"{HISTORY_VISITS}. The uncorrelated model fits each outcome alone; last value repeats "
            "the latest measurement. Lower is better, except for AUC, and for the coverage of the "
            "95% intervals, which should be near 95%.",
            table(validation.scores),
            "DeLong's test of the AUCs, allowing for several visits per patient:",
            table(validation.auc_tests.drop(columns=["sd", "z"])),
            " ".join(validation.scores.attrs["notes"]),
        ],
    )
    verdict = "converged" if model.converged_ else "did NOT converge"
    convergence = Section(
        "Convergence",
        [
            f"The chains {verdict} in {model.n_iter_:,} iterations each: the largest R-hat is "
            f"{summary['r_hat'].max():.3f} (limit 1.01) and the smallest bulk effective sample "
            f"size is {summary['ess_bulk'].min():.0f} (at least 400). The slowest parameters:",
            picture(plots.trace(model), "Trace plots of the slowest parameters"),
        ],
    )
    about = Section(
        "Limits and credit",
        [
            "The model assumes that leaving the study says nothing more about a patient than their "
            "recorded visits do. Many patients here died or had a transplant, and a forecast does "
            "not say whether a patient will live to that visit.",
            f"Data: {PBC_CREDIT}",
        ],
    )
    return render(
        "Forecasting primary biliary cholangitis",
        "A joint Bayesian mixed model of three outcomes in the Mayo Clinic trial cohort. "
        f"Engine: {summary.attrs['engine']}. Cross-validation: "
        f"{validation.scores.attrs['engine']}. Seed {seed}.",
        [note for note in notes if note.startswith(("NOT CONVERGED", "Separation"))],
        [cohort, estimates, _patients(model, visits), accuracy, convergence, about],
    )


def _patients(model: MultivariateGLMM, visits: pd.DataFrame) -> Section:
    """A patient chosen by rule, not by how well the forecast turns out."""
    complete = visits.dropna(subset=list(model.families_)).groupby("id").size()
    patient = visits[visits["id"] == complete.index[complete >= 6][0]]
    text = (
        f"The forecast for patient {patient['id'].iloc[0]}, the first with six complete visits, "
        "sharpens as visits come in. The patient's data helped to estimate the population's "
        "parameters, so the fair test is the cross-validation below. forecasts.csv has every "
        f"patient's forecast for {' and '.join(map(str, HORIZONS))} months after their last visit."
    )
    stages = {
        f"{patient['id'].iloc[0]} after {count} visit{'s' * (count > 1)}": count
        for count in (1, 3, 5)
    }
    history = pd.concat(patient[:count].assign(id=name) for name, count in stages.items())
    later = pd.concat(patient[count:].assign(id=name) for name, count in stages.items())
    figure = plots.forecast(model, history, np.linspace(0, FOLLOW_UP, 21), later=later)
    return Section("Forecasts", [text, picture(figure, "One patient's forecast at three stages")])
