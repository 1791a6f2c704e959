"""type = "beta": a bounded score's course, from patients' visits and published means."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta import plots
from trajecta.batch.analyses import beta_report
from trajecta.batch.analyses.glmm import Forecast, chosen_patients, with_covariates
from trajecta.batch.forecasting import columns_read, visits_to_forecast
from trajecta.batch.job import Job, Results
from trajecta.batch.report import Part, Section, picture
from trajecta.batch.sources import Source
from trajecta.cohort.columns import is_blank, numeric_column, require_columns
from trajecta.settings import require_count, require_level
from trajecta.trials.beta.checks import PredictiveCheck
from trajecta.trials.beta.model import BetaProgression

TAKERS = (BetaProgression,)


@dataclass(frozen=True)
class Check:
    by: str | None = None
    level: float = 0.9
    n_draws: int = 500

    def __post_init__(self) -> None:
        require_level(self.level)
        require_count("n_draws", self.n_draws, 20)


def run(
    job: Job,
    *,
    summaries: Source | None = None,
    check: Check | None = None,
    held_out: str | int | Sequence[str | int] = (),
    forecast: Forecast | None = None,
    **settings: Any,
) -> Results:
    named = {key: name for key in ("subject", "time") if (name := getattr(job, key))}
    model, options = BetaProgression(**named | settings, **job.options), asdict(check or Check())
    tables = job.table, job.load(summaries) if summaries else None
    others = job.load(forecast.data) if forecast and forecast.data else job.table
    # Before the main fit, so that a misspelt study costs nothing.
    studies = [held_out] if isinstance(held_out, str | int) else held_out
    validations = {str(s): model.validate(*tables, held_out=s, **options) for s in studies}
    model.fit(*tables)
    results = Results(
        f"The course of {model.outcome}, by beta regression.",
        model=model,
        columns=columns_read(model.specification_),
    )
    results.add_table("estimates", model.summary())
    results.add_table("points", model.summary("points"))
    results.add_table("points_linear", model.summary("linear"))
    results.add_table("studies", model.study_counts_)
    checked = model.predictive_check(*tables, **options)
    _add_checks(results, "check", {"": checked})
    _add_checks(results, "validation", validations)
    results.sections += [
        beta_report.data(model),
        beta_report.points(model),
        beta_report.checks(checked),
        *(beta_report.validation(study, found) for study, found in validations.items()),
        *([_forecasts(results, model, others, forecast)] if forecast else []),
        beta_report.estimates(model),
    ]
    return results


def _add_checks(results: Results, prefix: str, checks: dict[str, PredictiveCheck]) -> None:
    for kind in ("coverage", "scores", "means", "dropout"):
        parts = {study: own for study, c in checks.items() if len(own := getattr(c, kind))}
        if parts:
            tidy = [own.reset_index(drop=kind != "coverage") for own in parts.values()]
            joined = pd.concat(tidy, keys=list(parts), names=["held_out"])
            joined = joined.reset_index("held_out", drop="" in parts).reset_index(drop=True)
            converged = all(own.attrs["converged"] for own in tidy)
            results.add_table(
                f"{prefix}_{kind}", joined, engine=tidy[0].attrs["engine"], converged=converged
            )


def _forecasts(
    results: Results, model: BetaProgression, visits: pd.DataFrame, wanted: Forecast
) -> Section:
    subject, time = model.subject, model.time
    require_columns(visits, [subject, time])
    history = visits[~is_blank(visits[time])]
    if model.specification_.levels:
        history = with_covariates(model, history)[0]
    future = visits_to_forecast(model, history, wanted.at, wanted.ahead)
    results.add_table("forecasts", model.forecast(history, future, wanted.level))
    parts: list[Part] = [
        f"forecasts.csv has {len(future):,} future visits of {future[subject].nunique():,} "
        f"patients, who stay on their treatment. Lower to upper is a {wanted.level:.0%} interval "
        "for the score that will be measured."
    ]
    if left_out := visits[subject].nunique() - history[subject].nunique():
        parts.append(f"{left_out} patient(s) have no forecast: they lack a time or a covariate.")
    if len(shown := chosen_patients(history, subject, wanted.plot)):
        ahead = future[future[subject].isin(shown[subject])]
        times = numeric_column(pd.concat([shown, ahead])[time])
        grid = np.linspace(times.min(), times.max())
        figure = plots.forecast(model, shown, grid, level=wanted.level)
        parts.append(picture(figure, "Forecasts of single patients"))
    return Section("Forecasts", parts)
