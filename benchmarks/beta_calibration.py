"""Does BetaProgression recover the published model, with honest intervals, from patients and means?

Each replicate simulates 12 trials of 120 patients, and fits all the patients; 4 trials' patients
with the other 8 as arm means; the same with the pseudo-patient shortcut; and the 4 trials alone.

    python benchmarks/beta_calibration.py [replicates]
"""

import sys

import numpy as np
import pandas as pd

import trajecta as tj
from trajecta.datasets.alzheimers import arm_means
from trajecta.trials.beta.camd import REFERENCE_DOSES

SAMPLING = tj.Sampling(chains=2, min_ess=100, max_r_hat=1.05, max_iterations=3000)
TRUTH = tj.BetaProgression.camd().summary()["estimate"]
SHOWN = ["baseline~Intercept", "baseline~mmse", "slope~Intercept", "slope~mmse"]
SHOWN += [f"effect({drug})" for drug in REFERENCE_DOSES]


def replicate(seed):
    visits, _ = tj.datasets.simulate_alzheimers(12, 120, 0, random_state=seed)
    trials = [trial for _, trial in visits.groupby("study")]
    own = pd.concat(trials[:4])
    means = pd.concat([arm_means(t, n % 2 == 1) for n, t in enumerate(trials[4:])])
    fits = {
        "all patients": (visits, None, "integrated"),
        "8 as means": (own, means, "integrated"),
        "pseudo-patient": (own, means, "pseudo_patient"),
        "4 alone": (own, None, "integrated"),
    }
    for name, (rows, summaries, method) in fits.items():
        model = tj.BetaProgression(
            dropout_time="last_week",
            reference_doses=REFERENCE_DOSES,
            arm_means=method,
            sampling=SAMPLING,
            random_state=seed,
            n_jobs=1,
        ).fit(rows, summaries)
        found = model.summary()
        yield pd.DataFrame(
            {
                "fit": name,
                "seed": seed,
                "converged": model.converged_,
                "error": found["estimate"] - TRUTH,
                "sd": found["sd"],
                "width": found["upper"] - found["lower"],
                "covered": TRUTH.between(found["lower"], found["upper"]),
            }
        ).reset_index()


def report(found):
    by_fit = found.groupby("fit", sort=False)
    print(f"\n{found['seed'].nunique()} replicates, {len(TRUTH)} parameters, 95% intervals")
    print(by_fit[["covered", "converged"]].mean().round(3))
    cells = found.groupby(["parameter", "fit"], sort=False)
    print("\nCoverage\n", cells["covered"].mean().unstack(sort=False).round(2).to_string())
    bias = (cells["error"].mean() / cells["sd"].mean()).unstack(sort=False)
    print(f"\nBias in posterior SDs, +-{found['seed'].nunique() ** -0.5:.2f}")
    print(bias.round(2).to_string())
    errors = found.pivot(index=["parameter", "seed"], columns="fit", values="error")
    moved = errors[["8 as means", "pseudo-patient"]].sub(errors["all patients"], axis=0)
    moved = moved.div(cells["sd"].mean().xs("8 as means", level="fit"), axis=0, level="parameter")
    print("\nMove from the fit to all patients, in posterior SDs")
    print(moved.groupby("parameter").agg(["mean", "sem"]).loc[SHOWN].round(2).to_string())
    widths = cells["width"].mean().unstack(sort=False).loc[SHOWN]
    print("\nWidth of the interval, over that from 4 trials alone")
    print(widths.div(widths["4 alone"], axis=0).round(2).to_string(), flush=True)


if __name__ == "__main__":
    count, tables = int(sys.argv[1]) if sys.argv[1:] else 100, []
    for seed in np.arange(1, count + 1):
        tables += replicate(int(seed))
        if seed % 20 == 0 or seed == count:
            report(pd.concat(tables, ignore_index=True))
