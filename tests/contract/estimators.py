"""One small case for every estimator. A new estimator needs an entry in ``CASES``."""

from collections.abc import Callable
from dataclasses import dataclass, field

import flexible_cohorts
import numpy as np
import pandas as pd
import severity_cohorts

import trajecta as tj

SHORT = tj.Sampling(chains=2, warmup=20, draws=20, max_iterations=20)


@dataclass(frozen=True)
class Case:
    """``answer`` gives a number for each row of the table, in the unit of the column ``unit``."""

    model: object
    table: pd.DataFrame
    answer: Callable
    measured: list  # the columns that have units
    unit: str | None = None
    fit: Callable = lambda model, table: model.fit(table)
    holds_rows: bool = False
    needs: str | None = None  # a package
    settings_in_units: Callable = field(default=lambda factors: {})


def with_gaps(table, columns):
    gaps = np.random.default_rng(0).random((len(table), len(columns))) < 0.08
    gaps[:, 0] &= ~gaps.all(axis=1)
    return table.assign(**table[columns].mask(gaps))


def forecast_of(outcome, time):
    def answer(model, table):
        at = table[["id", time]].assign(**{time: table[time] + table[time].max()})
        found = model.forecast(table, at, n_draws=16)
        return found.loc[found["outcome"] == outcome, "mean"]

    return answer


def mixed_models():
    visits = tj.datasets.simulate_parkinsons(40, random_state=1)
    visits["updrs2"] += np.random.default_rng(0).random(len(visits))
    visits["sex"] = visits["male"].map({0: "female", 1: "male"})
    visits = with_gaps(visits[["id", "month", "sex", "doi", "updrs2", "imbalance"]], ["updrs2"])
    model = tj.MultivariateGLMM(
        ["updrs2 ~ month + doi + (1 + month | id)", "imbalance ~ month + (1 | id)"],
        time="month",
        engine="native",
        sampling=SHORT,
    )
    measured = ["updrs2", "month", "doi"]
    yield Case(model, visits, forecast_of("updrs2", "month"), measured, "updrs2")
    yield Case(
        tj.DiscriminantAnalysis(model, group="sex"),
        visits,
        lambda model, table: table.merge(model.classify(table), "left")["p_female"],
        measured,
    )


def tables_of_patients():
    rng = np.random.default_rng(1)
    age, marker, noise = rng.normal(size=(3, 60))
    table = pd.DataFrame({"id": range(60), "age": 60 + 8 * age, "marker": 3 + marker})
    table = table.assign(change=age + marker + noise, site=rng.choice(["north", "south"], 60))
    yield Case(
        tj.MultipleImputer("native", n_imputations=2, subject="id"),
        table.assign(age=table["age"].mask(table.index % 9 == 0), marker=table["marker"][:-7]),
        lambda model, table: model.transform(table)[1]["marker"],
        ["age", "marker"],
        "marker",
        holds_rows=True,
    )
    published = tj.PublishedModel(
        {"Intercept": -7, "age": 0.12},
        std_errors={"Intercept": 1, "age": 0.02},
        residual_sd=1.4,
        n=90,
    )
    yield Case(
        tj.ModelUpdater("change ~ age + marker + site", published),
        table,
        lambda model, table: model.predict(table).iloc[:, 0],
        ["marker"],
    )


def event_models():
    names, roles = ["b1", "b2", "b3"], {"group": "diagnosis", "subject": "id"}
    once = with_gaps(tj.datasets.simulate_events(90, 3, random_state=3), names)
    twice = with_gaps(tj.datasets.simulate_events(60, 3, n_visits=2, random_state=3), names)

    def stage(model, table):
        return model.stage(table)["expected_stage"]

    z_scores = [tj.events.ControlZScorer(names, group="diagnosis")]
    for model in (
        tj.EventBasedModel(names, density="kde", **roles),
        tj.DiscriminativeEBM(names, **roles),
        tj.SuStaIn(names, 2, thresholds=[2], prepare=z_scores, n_starts=3, sampling=SHORT, **roles),
    ):
        yield Case(model, once, stage, names)
    model = tj.TemporalEBM(names, time="years", sampling=SHORT, **roles)
    yield Case(model, twice, stage, [*names, "years"])


def latent_time_models():
    names = ["marker", "score"]
    visits = with_gaps(
        flexible_cohorts.shifted_cohort(flexible_cohorts.two_logistics, 40, 1), names
    )
    visits["time"] += visits["id"] / 37  # or all would be seen at the same times

    def stage(model, table):
        return model.stage(table)["stage"]

    for model in (
        tj.CourseMap(names),
        tj.ProgressionScore(names),
        tj.BayesianProgressionScore(names, sampling=SHORT),
        tj.SelfModellingRegression(names),
        tj.LatentTimeMixedModel(names, sampling=SHORT),
        tj.GPProgression(names),
        tj.NetworkProgression(names, {"marker": {"score": 1}}, max_iter=3),
        tj.DifferentialEquationModel(names),
    ):
        yield Case(model, visits, stage, [*names, "time"], "time")
    model = tj.SubLign(names, max_iter=20)
    yield Case(model, visits, stage, [*names, "time"], "time", needs="torch")


def severity_scores():
    table, doses = severity_cohorts.simulate_table(15, 4, 3)
    pairs, names = tj.sensors.medication_pairs(table, doses), severity_cohorts.features_of(table)
    hours = (table["time"] - table["time"].min()).dt.total_seconds() / 3600
    yield Case(
        tj.SeverityScore(names),
        with_gaps(table.assign(time=hours), names),
        lambda model, table: model.predict(table),
        [*names, "time"],
        fit=lambda model, table: model.fit(table, pairs),
    )


def finished_trials():
    visits = tj.datasets.simulate_parkinsons(60, random_state=1).query("month > 0")
    visits = visits.assign(
        arm=np.where(pd.factorize(visits["id"])[0] % 2, "drug", "placebo"),
        updrs2=visits["updrs2"] + np.random.default_rng(0).random(len(visits)),
    )
    yield Case(
        tj.MMRM("updrs2 ~ doi + arm * month", visit="month"),
        with_gaps(
            visits[["id", "month", "arm", "doi", "updrs2"]].reset_index(drop=True), ["updrs2"]
        ),
        lambda model, table: model.predict(table)["mean"],
        ["updrs2", "doi"],
        "updrs2",
    )


def bounded_scores():
    visits = tj.datasets.simulate_alzheimers(2, 30, 0, random_state=1)[0]
    visits["adas_cog"] += np.random.default_rng(0).random(len(visits)) / 100
    yield Case(
        tj.BetaProgression(slope="age", dropout_time="last_week", sampling=SHORT),
        with_gaps(visits, ["adas_cog"]),
        forecast_of("adas_cog", "week"),
        ["adas_cog", "week", "age", "dose"],
        "adas_cog",
        settings_in_units=lambda factors: {
            "bounds": (0, 70 * factors["adas_cog"]),
            "time_unit": 52 * factors["week"],
        },
    )


FAMILIES = (
    mixed_models,
    tables_of_patients,
    event_models,
    latent_time_models,
    finished_trials,
    bounded_scores,
    severity_scores,
)
CASES = {type(case.model).__name__: case for family in FAMILIES for case in family()}
