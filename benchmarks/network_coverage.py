"""How often a network's rates lie in their 95% intervals.

python benchmarks/network_coverage.py [COHORTS]
"""

import sys
import warnings

import flexible_cohorts as cohorts
import pandas as pd
from flexible_speed import RATES
from threadpoolctl import threadpool_limits

import trajecta as tj

CASES = [("diffusion", 0.35), ("reaction_diffusion", 0.35), ("acp", 0.35), ("acp", 0.6)]


def one_cohort(dynamics, growth, seed):
    levels = dict.fromkeys(cohorts.REGIONS, (0, 1))
    model = tj.NetworkProgression(
        cohorts.REGIONS, cohorts.CHAIN, dynamics=dynamics, levels=levels, random_state=seed
    ).fit(cohorts.shifted_cohort(cohorts.spreading(dynamics, growth), 200, seed))
    truth = RATES.mask(RATES.index == "growth", growth)
    found = model.summary().join(truth.rename("truth"), how="inner")
    return pd.DataFrame(
        {
            "estimate over truth": found["estimate"] / found["truth"],
            "coverage": found["truth"].between(found["lower"], found["upper"]),
            "converged": model.converged_,
        }
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", tj.ConvergenceWarning)
    seeds = range(100, 100 + int((sys.argv[1:] or [20])[0]))
    with threadpool_limits(1):
        for dynamics, growth in CASES:
            found = pd.concat([one_cohort(dynamics, growth, seed) for seed in seeds])
            means = found.groupby(level=0, sort=False).mean().round(2)
            print(
                dynamics, f"growth {growth}" * (dynamics != "diffusion"), f"\n{means}\n", flush=True
            )
