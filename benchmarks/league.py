"""The league table on two real cohorts: ``python benchmarks/league.py [paquid] [pbcseq]``.

No model has covariates, and none was tuned. SubLign enters if PyTorch is installed.
"""

import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import trajecta as tj

SHARED = Path(__file__).resolve().parents[2] / "shared"
TOPS = {"MMSE": 30, "BVRT": 15, "IST": 40}


def latent_time_models(outcomes: list[str], **settings: object) -> dict[str, object]:
    models = {
        "course map": tj.CourseMap(outcomes, **settings),
        "course map, 2 subtypes": tj.CourseMap(outcomes, n_subtypes=2, **settings),
        "progression score": tj.ProgressionScore(outcomes, **settings),
        "Bayesian score": tj.BayesianProgressionScore(outcomes, **settings),
        "self-modelling": tj.SelfModellingRegression(outcomes, **settings),
        "latent-time mixed": tj.LatentTimeMixedModel(outcomes, **settings),
        "GP progression": tj.GPProgression(outcomes, **settings),
        "differential equation": tj.DifferentialEquationModel(outcomes, **settings),
    }
    return models | ({"SubLign": tj.SubLign(outcomes, **settings)} if find_spec("torch") else {})


def show(forecasts: pd.DataFrame, subject: str, units: dict[str, float]) -> None:
    """Errors pooled over the outcomes, each over its unit, with a paired bootstrap of subjects."""
    unit, seen = forecasts["outcome"].map(units), forecasts["observed"]
    scored = forecasts.assign(
        mae=(forecasts["median"] - seen).abs() / unit,
        crps=forecasts["crps"] / unit,
        coverage=seen.between(forecasts["lower"], forecasts["upper"]),
    )
    table = scored.groupby("model")[["mae", "crps", "coverage"]].mean()
    sums = scored.pivot_table("mae", subject, "model", "sum")
    size = len(sums)
    counts = np.random.default_rng(1).multinomial(size, np.full(size, 1 / size), 4000)
    totals = pd.DataFrame(counts @ sums.to_numpy(), columns=sums.columns)
    gains = 1 - totals.div(totals["last value"], axis=0)
    table["gain"] = 1 - table["mae"] / table.loc["last value", "mae"]
    table["lower"], table["upper"] = gains.quantile(0.025), gains.quantile(0.975)
    print(f"{len(scored) // len(table)} values of {size} subjects")
    print(table.sort_values("mae").round(4).to_string(), end="\n\n", flush=True)


def paquid() -> None:
    """Each subject's last visit, from the others. Fold 0 is the split that leaspy was scored on."""
    visits = pd.read_csv(SHARED / "data/paquid.csv")
    tested = pd.read_csv(SHARED / "reference/timelines/logistic_paquid/test.csv")["ID"]
    ids = np.random.default_rng(1).permutation(visits["ID"].unique())
    others = ids[~np.isin(ids, tested.str.lstrip("p").astype(int))]
    visits["part"] = visits["ID"].map(pd.Series(1 + np.arange(others.size) % 2, others)).fillna(0)
    mixed = tj.MultivariateGLMM(
        [f"{name} ~ age + I((age - 80) ** 2) + (1 + age | ID)" for name in TOPS],
        families={name: tj.Bounded(0, top) for name, top in TOPS.items()},
        time="age",
    )
    ranges = {name: (top, 0) for name, top in TOPS.items()}
    models = {"mixed model": mixed} | latent_time_models(
        list(TOPS), subject="ID", time="age", ranges=ranges
    )
    league = tj.compare_forecasters(
        models,
        visits,
        fold_by="part",
        last_visits=1,
        classes={"MMSE": [24]},
        random_state=1,
        n_jobs=1,
        progress=True,
    )
    print(league.scores, end="\n\n")
    show(league.forecasts, "ID", TOPS)
    show(league.forecasts[league.forecasts["fold"] == 0], "ID", TOPS)


def pbcseq() -> None:
    """All later visits, from those of the first two and a half years."""
    visits = tj.datasets.load_pbc().assign(year=lambda table: table["day"] / 365.25)
    outcomes = ["lbili", "albumin", "platelet"]
    mixed = tj.MultivariateGLMM([f"{o} ~ year + (1 + year | id)" for o in outcomes], time="year")
    models = {"mixed model": mixed} | latent_time_models(outcomes, subject="id", time="year")
    league = tj.compare_forecasters(
        models,
        visits,
        n_folds=3,
        origin=2.5,
        classes={"lbili": np.log([2])},
        random_state=1,
        n_jobs=1,
        progress=True,
    )
    print(league.scores, tj.datasets.pbc.PBC_CREDIT, sep="\n", end="\n\n")
    show(league.forecasts, "id", visits[outcomes].std().to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore", tj.ConvergenceWarning)  # the tables' notes repeat them
    for name in sys.argv[1:] or ["paquid", "pbcseq"]:
        start = time.process_time()
        {"paquid": paquid, "pbcseq": pbcseq}[name]()
        print(f"{name}: {time.process_time() - start:.0f} CPU seconds\n", flush=True)
