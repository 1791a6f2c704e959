"""Calibration of forecasts for 2,000 simulated new patients, as their history grows.

python benchmarks/forecast_calibration.py [seed]
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import trajecta as tj

FORMULAS = [
    "score ~ year + age + (1 + year | id)",
    "falls ~ year + age + (1 + year | id)",
    "imbalance ~ year + age + (1 | id)",
]
FAMILIES = {"falls": "poisson"}
N_VISITS = 5


def simulate_cohort(n_subjects, rng):
    """Irregular visits, with one outcome of each family and correlated random effects."""
    sd = np.array([4.0, 1.0, 0.7, 0.15, 2.0])
    covariance = (0.4 + 0.6 * np.eye(5)) * np.outer(sd, sd)
    subject = np.repeat(np.arange(n_subjects), N_VISITS)
    b = rng.multivariate_normal(np.zeros(5), covariance, n_subjects, method="cholesky")[subject].T
    visit = np.tile(np.arange(N_VISITS), n_subjects)
    year = visit + (visit > 0) * rng.uniform(-0.3, 0.3, visit.size)
    age = rng.normal(65, 8, n_subjects)[subject]
    return pd.DataFrame(
        {
            "id": subject,
            "visit": visit,
            "year": year,
            "age": age,
            "score": rng.normal(5 + 0.1 * age + b[0] + (1.5 + b[1]) * year, 2.5),
            "falls": rng.poisson(np.exp(-1 + 0.02 * age + b[2] + (0.1 + b[3]) * year)),
            "imbalance": rng.binomial(1, expit(-5 + 0.05 * age + b[4] + 0.3 * year)),
        }
    )


def calibration_table(seed, n_draws=2000, sampling=None):
    """Scores at each patient's last visit, so that the 2,000 values are independent."""
    rng = np.random.default_rng(seed)
    model = tj.MultivariateGLMM(
        FORMULAS,
        families=FAMILIES,
        time="year",
        engine="native",
        sampling=sampling,
        random_state=rng,
    ).fit(simulate_cohort(2000, rng))
    patients = simulate_cohort(2000, rng)
    target = patients[patients["visit"] == N_VISITS - 1]
    rows = {}
    for n_earlier in (0, 1, 2, 4):
        history = patients[patients["visit"] < n_earlier]
        draws = model.forecast_draws(history, target[["id", "year", "age"]], n_draws)
        forecast = draws.summarise()
        for outcome in model.families_:
            own, y = (forecast["outcome"] == outcome).to_numpy(), target[outcome].to_numpy()
            bounds = forecast.loc[own, ["lower", "upper", "mean_lower", "mean_upper"]].to_numpy().T
            pit = tj.scoring.randomised_pit(y, draws.values[:, own], rng)
            rows[outcome, n_earlier] = {
                "coverage": tj.scoring.coverage(y, *bounds[:2]),
                "mean_coverage": tj.scoring.coverage(y, *bounds[2:]),
                "pit_p": stats.kstest(pit, "uniform").pvalue,
                "crps": tj.scoring.crps(y, draws.values[:, own]).mean(),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.rename_axis(["outcome", "earlier visits"]).sort_index()


if __name__ == "__main__":
    print(calibration_table(int(sys.argv[1]) if sys.argv[1:] else 0).round(3).to_string())
