"""Coverage and error of ModelUpdater, for a cohort of 200 and published studies of several sizes.

python benchmarks/updating_coverage.py [runs] [method]
"""

import sys
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from rich.progress import track
from scipy.special import expit

import trajecta as tj

N_COHORT = 200


@dataclass(frozen=True)
class Scenario:
    n_published: int
    binary: bool = False
    n_old: int = 1  # with four, the paper gives only standard errors
    n_overlap: int = 0
    gaps: float = 0.0
    two_markers: bool = False  # a skewed one and a categorical one
    intercept_shift: float = 0.0

    @property
    def old(self):
        return {"x1": -0.5, "x2": 0.3, "x3": 0.0, "x4": 0.04} if self.n_old == 4 else {"x1": -0.5}

    @property
    def new(self):
        return {"marker": 0.5} | ({"gene[b]": 0.4, "gene[c]": -0.4} if self.two_markers else {})

    def people(self, n, rng):
        shared = np.sqrt(0.3 if self.n_old == 1 else 0.5)
        values = np.sqrt(1 - shared**2) * rng.standard_normal((n, self.n_old + 1))
        values += shared * rng.standard_normal((n, 1))
        table = pd.DataFrame(values, columns=[*self.old, "marker"])
        if self.two_markers:
            table["marker"] = np.exp(table["marker"] / 2)
            table["gene"] = np.array(["a", "b", "c"])[
                np.digitize(values[:, 0] + rng.normal(size=n), [-0.5, 0.5])
            ]
        eta = -1 + table[[*self.old, "marker"]] @ pd.Series(self.old | {"marker": 0.5})
        if self.two_markers:
            eta += 0.4 * (table["gene"] == "b") - 0.4 * (table["gene"] == "c")
        if self.n_old == 4:  # like age, far from zero: 60 with an SD of 10
            eta += 9 * self.old["x4"] * table["x4"]
            table["x4"] = 60 + 10 * table["x4"]
        return table.assign(eta=eta)

    def with_outcome(self, table, rng):
        eta = table.pop("eta")
        return table.assign(y=rng.binomial(1, expit(eta)) if self.binary else rng.normal(eta))


def run(scenario, seed, method="synthetic"):
    """By coefficient: whether the interval covers, and the squared errors of both fits."""
    rng = np.random.default_rng([scenario.n_published, scenario.binary, scenario.n_old, seed])
    study = scenario.people(scenario.n_published, rng)
    study = scenario.with_outcome(study.assign(eta=study["eta"] + scenario.intercept_shift), rng)
    x = sm.add_constant(study[list(scenario.old)])
    fit = (
        sm.Logit(study["y"], x).fit(disp=False) if scenario.binary else sm.OLS(study["y"], x).fit()
    )
    extras = {}
    if scenario.n_old == 1 or scenario.n_overlap:
        extras = {
            "n": scenario.n_published,
            "residual_sd": None if scenario.binary else fit.scale**0.5,
        }
    published = tj.PublishedModel(fit.params, std_errors=fit.bse, **extras)

    fresh = scenario.with_outcome(scenario.people(N_COHORT - scenario.n_overlap, rng), rng)
    cohort = pd.concat([study[: scenario.n_overlap].assign(seen=True), fresh.assign(seen=False)])
    for name in ("x1", "marker"):
        lost = rng.random(N_COHORT) < 2 * scenario.gaps * expit(cohort["y"] - cohort["y"].mean())
        cohort[name] = cohort[name].mask(lost)
    formula = "y ~ " + " + ".join([*scenario.old, "marker", *["gene"] * scenario.two_markers])
    settings = {"overlap": "seen", "separate_intercept": bool(scenario.intercept_shift)}
    updater = tj.ModelUpdater(
        formula, published, method=method, engine="native", random_state=seed, **settings
    )
    with warnings.catch_warnings(action="ignore", category=tj.TrajectaWarning):
        updater.fit(cohort)
    truth = pd.Series(scenario.old | scenario.new)
    summary = updater.summary().loc[truth.index]
    alone = updater.by_source(new_predictors=True)["cohort only", "estimate"][truth.index]
    return pd.DataFrame(
        {
            "covered": (summary["lower"] < truth) & (truth < summary["upper"]),
            "error": (summary["estimate"] - truth) ** 2,
            "alone": (alone - truth) ** 2,
            "rejected": updater.compatibility_["p_value"].iloc[-bool(scenario.intercept_shift)]
            < 0.05,
        }
    )


def summarise(scenario, runs):
    means = pd.concat(runs).groupby(level=0).mean()
    old, new = means.loc[list(scenario.old)], means.loc[list(scenario.new)]
    return {
        "old, lowest": old["covered"].min(),
        "old, highest": old["covered"].max(),
        "new, lowest": new["covered"].min(),
        "new, highest": new["covered"].max(),
        "old MSE / cohort's, worst": (old["error"] / old["alone"]).max(),
        "test rejects": means["rejected"].iloc[0],
    }


SCENARIOS = {
    f"{'logistic' if binary else 'linear'}, {n_old} old, n={n}": Scenario(n, binary, n_old)
    for binary, n_old, n in product((False, True), (1, 4), (160, 1000, 100_000))
} | {
    f"{'logistic' if binary else 'linear'}, n=290, {name}": Scenario(290, binary, **extra)
    for binary in (False, True)
    for name, extra in {
        "100 overlap": {"n_overlap": 100},
        "20% gaps": {"gaps": 0.2},
        "skewed and categorical markers": {"two_markers": True},
        "other intercept": {"intercept_shift": 1.0},
    }.items()
}

if __name__ == "__main__":
    n_runs, rows = int(sys.argv[1]) if sys.argv[1:] else 1000, {}
    for name, scenario in SCENARIOS.items():
        jobs = (delayed(run)(scenario, seed, *sys.argv[2:3]) for seed in range(n_runs))
        results = Parallel(-1, return_as="generator")(jobs)
        rows[name] = summarise(scenario, list(track(results, name, n_runs, transient=True)))
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
