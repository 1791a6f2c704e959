"""Kernels compiled ahead of use, for the container: ``python -m trajecta.batch.warm_up``."""

import tempfile
import warnings
from itertools import product
from typing import Any

import pandas as pd

import trajecta as tj
from trajecta.inference.compiled import compiled_likelihood
from trajecta.inference.families import FAMILIES


def compile_kernels() -> None:
    """Run small analyses that call every kernel with the types that real ones do."""
    visits = tj.datasets.simulate_parkinsons(40, random_state=1)
    model = tj.MultivariateGLMM(
        ["updrs2 ~ month + (1 + month | id)", "imbalance ~ month + (1 | id)"],
        time="month",
        sampling=tj.Sampling(chains=2, warmup=10, draws=10, max_iterations=10),
        engine="native",
        random_state=1,
    )
    table = visits[["id", "month", "age", "updrs2", "hamd", "imbalance"]].copy()
    for step, name in enumerate(["updrs2", "hamd", "imbalance"], 5):
        table[name] = table[name].mask(table.index % step == 0)
    with warnings.catch_warnings(action="ignore", category=tj.TrajectaWarning):
        model.fit(visits).forecast(visits, at=[60], n_draws=2)
        _fit_every_kind(model, visits)
        cohort = tj.datasets.simulate_events(60, 3, n_visits=2, random_state=1)
        roles: dict[str, Any] = {"subject": "id", "time": "years", "group": "diagnosis"}
        timed = tj.TemporalEBM(["b1", "b2", "b3"], **roles, sampling=model.sampling, random_state=1)
        timed.fit(cohort).stage(cohort)
        tj.CourseMap(["updrs2", "hamd"], time="month", max_iter=2).fit(visits)
        tj.GPProgression(["updrs2"], time="month", max_iter=2).fit(visits)
        trial = tj.datasets.simulate_alzheimers(1, 30, 0, random_state=1)[0]
        course = tj.BetaProgression(slope="1", sampling=model.sampling, random_state=1)
        course.fit(trial).forecast(trial, at=[60], n_draws=2)
        with tempfile.TemporaryDirectory() as folder:
            tj.datasets.simulate_recordings(folder, 1, 1, random_state=1)
            tj.sensors.extract_features(folder)
        falls = visits.assign(fell=visits.index % 4 == 0)
        tj.describe_cohort(falls, subject="id", time="month", columns=["fell"])
        for subject, columns in (("id", table), (None, table.drop(columns="id"))):
            imputer = tj.MultipleImputer("native", n_imputations=1, subject=subject, random_state=1)
            imputer.fit(columns).transform(columns)


def _fit_every_kind(model: tj.MultivariateGLMM, visits: pd.DataFrame) -> None:
    for kind in FAMILIES.values():
        compiled_likelihood(kind.kernel)
    visits = visits.assign(end=40, died=visits["male"])
    model.set_params(families={"imbalance": "ordinal"})
    for classes, dropout in product((1, 2), (None, tj.Dropout("end", "died"))):
        model.set_params(n_components=classes, dropout=dropout).fit(visits)
        model.forecast(visits, at=[60], n_draws=2)
        model.log_likelihood(visits, n_draws=2)


if __name__ == "__main__":
    compile_kernels()
