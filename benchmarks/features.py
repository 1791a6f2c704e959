"""Every public feature, as work for ``speed.py``. Inputs are seeded afresh at each run."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import flexible_cohorts
import numpy as np
import pandas as pd
import severity_cohorts

import trajecta as tj
from trajecta.batch.analyses import TIMELINES


@dataclass(frozen=True)
class Feature:
    """``make(n)`` gives the input for that many subjects, and ``call`` uses it through the API.

    ``analysis`` is the same work in an analysis file, whose data file is that input.
    """

    size: int
    make: Callable
    call: Callable
    analysis: dict | None = None


def fitting(size, make, model, kind, **settings):
    return Feature(
        size, make, lambda table: model(**settings).fit(table), {"type": kind} | settings
    )


def parkinsons(n):
    """With each patient's own pace, scales of other kinds, a group, and a time of leaving."""
    visits = tj.datasets.simulate_parkinsons(n)
    pace = np.random.default_rng().normal(0.1, 0.2, n)[pd.factorize(visits["id"])[0]]
    visits["updrs2"] += pace * visits["month"]
    by_patient = visits.groupby("id")
    return visits.assign(
        score=visits["updrs2"].round().clip(0, 52),
        grade=pd.qcut(visits["updrs1"], 4, labels=False),
        course=np.where(by_patient["updrs1"].transform("mean") > 12, "worse", "better"),
        end=by_patient["month"].transform("max") + 1 + by_patient["age"].transform("first") % 9,
        left=(by_patient["month"].transform("max") < 36) * 1,
    )


def with_gaps(n):
    table = tj.datasets.simulate_cadasil(n).drop(columns="id")
    return table.mask(np.random.default_rng().random(table.shape) < 0.15)


def cohorts():
    def written(n):
        parkinsons(n).to_csv("export.csv", sep=";", decimal=",", index=False)
        return pd.read_csv("export.csv", sep=";", decimal=",")

    yield (
        "read a file",
        Feature(5000, written, lambda _: tj.read_table(Path("export.csv")), {"type": "table"}),
    )
    window = {
        "subject": "id",
        "time": "month",
        "outcome": "updrs2",
        "target": 36,
        "window": [30, 42],
    }
    yield (
        "change from baseline",
        Feature(
            5000,
            parkinsons,
            partial(tj.shaping.change_from_baseline, **window),
            {"type": "table", "steps": [{"step": "change_from_baseline"} | window]},
        ),
    )
    roles = {"subject": "id", "time": "month", "columns": ["age", "male", "updrs2", "imbalance"]}
    yield (
        "describe a cohort",
        Feature(
            500, parkinsons, partial(tj.describe_cohort, **roles), {"type": "describe"} | roles
        ),
    )
    yield "impute", fitting(500, with_gaps, tj.MultipleImputer, "impute", engine="native")
    published = {
        "coefficients": {"Intercept": 2.0, "age": -0.06, "gait": -2.8},
        "std_errors": {"Intercept": 2.3, "age": 0.05, "gait": 1.2},
        "residual_sd": 7.5,
        "n": 290,
    }
    own = {"formula": "change ~ age + gait + egfr_7_34", "engine": "native"}
    updater = tj.ModelUpdater(published=tj.PublishedModel(**published), **own)
    yield (
        "update a model, cross-validated",
        Feature(
            400,
            tj.datasets.simulate_cadasil,
            lambda table: updater.fit(table).cross_validate(table),
            {"type": "update", "published": published, "cross_validate": True} | own,
        ),
    )


def mixed_models():
    plain = {"formulas": list(tj.datasets.PARKINSONS_FORMULAS), "time": "month", "engine": "native"}
    one = plain | {"formulas": ["updrs2 ~ month + age + (1 + month | id)"]}
    scales = plain | {"formulas": ["score ~ month + (1 | id)", "grade ~ month + (1 | id)"]}

    def feature(settings, then=lambda model, table: None, objects=None, **more):
        def call(table):
            then(tj.MultivariateGLMM(**settings, **objects or {}).fit(table), table)

        return Feature(200, parkinsons, call, {"type": "glmm"} | settings | more)

    yield "mixed model", feature(plain)
    yield (
        "mixed model and forecasts",
        feature(
            plain, lambda model, table: model.forecast(table, [48, 60]), forecast={"at": [48, 60]}
        ),
    )
    yield "mixed model, cross-validated", feature(plain, tj.cross_validate, cross_validate=True)
    yield (
        "bounded and ordinal scales",
        feature(
            scales,
            objects={"families": {"score": tj.Bounded(0, 52), "grade": "ordinal"}},
            families={"score": {"family": "bounded", "lower": 0, "upper": 52}, "grade": "ordinal"},
        ),
    )

    def two_kinds(n):
        visits = parkinsons(n)
        return visits.assign(updrs2=visits["updrs2"] + visits["male"] * (8 + visits["month"] / 2))

    def compare(table):
        fits = {k: tj.MultivariateGLMM(**one, n_components=k).fit(table) for k in (1, 2)}
        tj.compare_models({str(k): fit for k, fit in fits.items()}, table)

    classes = {"type": "glmm", "n_components": 2, "compare_classes": [1, 2]}
    yield "two classes against one", Feature(200, two_kinds, compare, classes | one)
    leaving, times = {"time": "end", "event": "left"}, {"landmarks": [18], "horizon": 12}
    yield (
        "dropout, cross-validated",
        feature(
            one,
            partial(tj.cross_validate_event, **times),
            {"dropout": tj.Dropout(**leaving)},
            dropout=leaving,
            cross_validate_event=times,
        ),
    )
    trial = {"outcome": "updrs2", "duration": 24, "history_visits": 2}
    yield "enrich a trial", feature(one, partial(tj.enrich, **trial), enrich=trial)
    groups = tj.DiscriminantAnalysis(tj.MultivariateGLMM(**one), group="course")
    yield (
        "classify by course",
        Feature(
            200,
            parkinsons,
            lambda table: groups.fit(table).classify(table),
            {"type": "discriminant", "group": "course", "classify": True} | one,
        ),
    )


def event_models():
    names = [f"b{k}" for k in range(1, 7)]
    roles = {"biomarkers": names, "group": "diagnosis"}
    events = tj.datasets.simulate_events
    yield "event-based model", fitting(500, events, tj.EventBasedModel, "ebm", **roles)
    yield "discriminative EBM", fitting(500, events, tj.DiscriminativeEBM, "debm", **roles)
    settings = {"biomarkers": names[:5], "n_subtypes": 2, "thresholds": [1, 2, 3], "z_max": 5}
    yield "SuStaIn", fitting(500, tj.datasets.simulate_z_scores, tj.SuStaIn, "sustain", **settings)
    visits, roles = partial(events, n_visits=3), roles | {"subject": "id", "time": "years"}
    yield "temporal EBM", fitting(200, visits, tj.TemporalEBM, "tebm", **roles)


def latent_time_models():
    roles = {"outcomes": ["memory", "hippocampus", "function"], "subject": "id", "time": "age"}
    dementia = tj.datasets.simulate_dementia

    def spreading(n):
        return flexible_cohorts.shifted_cohort(flexible_cohorts.spreading(), n, None)

    for kind, (name, _) in TIMELINES.items():
        if kind == "network_progression":
            network = {"outcomes": flexible_cohorts.REGIONS, "network": flexible_cohorts.CHAIN}
            yield (
                name,
                fitting(
                    200, spreading, getattr(tj, name), kind, **roles | network | {"time": "time"}
                ),
            )
        elif kind != "sublign" or find_spec("torch"):
            yield name, fitting(200, dementia, getattr(tj, name), kind, **roles)
    models = {"map": tj.CourseMap(**roles), "score": tj.ProgressionScore(**roles)}
    written = {
        "map": {"type": "course_map"} | roles,
        "score": {"type": "progression_score"} | roles,
    }
    yield (
        "compare two forecasters",
        Feature(
            200,
            dementia,
            partial(tj.compare_forecasters, models),
            {"type": "compare", "models": written},
        ),
    )


def severity_scores():
    def assessed(n):
        table, doses = severity_cohorts.simulate_table(n, 10, 100, noise=2, seed=None)
        doses.to_csv("doses.csv", index=False)
        return table

    def score(table):
        pairs = tj.sensors.medication_pairs(table, pd.read_csv("doses.csv", parse_dates=["time"]))
        model = tj.SeverityScore(severity_cohorts.features_of(table)).fit(table, pairs)
        return tj.sensors.validate_score(model, table, pairs=pairs)

    def recorded(n):
        shutil.rmtree("recordings", ignore_errors=True)
        tj.datasets.simulate_recordings("recordings", n, 1, file_format="mixed")
        return "recordings"

    folder = {"type": "table", "data": {"file": "recordings"}}
    yield (
        "features of two assessments each",
        Feature(20, recorded, tj.sensors.extract_features, folder),
    )
    analysis = {"type": "severity", "doses": "doses.csv"}
    yield "severity score and its validation", Feature(100, assessed, score, analysis)


def simulated_trials():
    def published(n):
        visits, summaries = tj.datasets.simulate_alzheimers(max(2, n // 200), 200, 20)
        summaries.to_csv("means.csv", index=False)
        return visits

    yield (
        "beta regression with 20 summaries",
        Feature(
            600,
            published,
            lambda table: tj.BetaProgression().fit(table, pd.read_csv("means.csv")),
            {"type": "beta", "summaries": "means.csv"},
        ),
    )
    camd, visits = tj.BetaProgression.camd(), [26, 52, 78]
    design = tj.trials.Parallel({"placebo": None, "drug": "donepezil"}, visits)
    written = {"visits": visits, "arms": {"placebo": [], "drug": "donepezil"}}
    yield (
        "power of 400 drawn from a table",
        Feature(
            400,
            camd.virtual_patients,
            lambda table: tj.TrialSimulator(camd, design, patients=table).power(400),
            {"type": "trial", "progression": "camd", "design": written, "n_patients": 400},
        ),
    )
    trial, formula = tj.TrialSimulator(camd, design, missed=0.05), "change ~ baseline + arm * visit"
    yield "MMRM", fitting(400, trial.simulate, tj.MMRM, "mmrm", formula=formula)


FAMILIES = (
    cohorts,
    mixed_models,
    event_models,
    latent_time_models,
    simulated_trials,
    severity_scores,
)
FEATURES = {name: feature for family in FAMILIES for name, feature in family()}
