"""Type I error, bias and coverage of each trial design, and a check of the sample size found.

python benchmarks/trials_calibration.py [trials]
"""

import sys

import pandas as pd

import trajecta as tj
from trajecta.trials import Crossover, DelayedStart, DiseaseModifying, Parallel, Treatment

SLOWING = DiseaseModifying(0.4)
PARALLEL = Parallel({"placebo": None, "drug": SLOWING}, [13, 26, 39, 52, 65, 78])
DOSES = {"placebo": None, "5 mg": Treatment("donepezil", 5), "10 mg": Treatment("donepezil", 10)}
EVERY_ANALYSIS = {"analyses": ["mmrm", "ancova", "locf"]}
# By name: the design, its size and the simulator's settings.
CASES = {
    "parallel": (PARALLEL, 400, EVERY_ANALYSIS),
    "parallel, small": (PARALLEL, 60, {}),
    "three arms": (Parallel(DOSES, [6, 12, 24], [2, 1, 1]), 240, {}),
    "crossover": (Crossover("donepezil", 6, 3, [3, 6]), 60, {}),
    "delayed start": (DelayedStart(SLOWING, [26, 52, 65, 78, 91], 52), 600, {}),
    "the worst leave": (
        PARALLEL,
        400,
        {"dropout": {"placebo": 0.2, "drug": 0.35}, "dropout_ratio": 2, **EVERY_ANALYSIS},
    ),
    "missed visits": (Parallel(PARALLEL.arms, [26, 52, 78]), 200, {"missed": 0.1}),
}


def simulator(name):
    design, _, settings = CASES[name]
    return tj.TrialSimulator(
        tj.BetaProgression.camd(), design, **settings, random_state=1, n_jobs=1
    )


def main(n_trials=10_000):
    tables = {name: simulator(name).power(size, n_trials) for name, (_, size, _) in CASES.items()}
    print(pd.concat(tables).round(4).to_string())
    for name in ("parallel", "three arms", "crossover"):
        found = simulator(name).sample_size(0.8)
        check = simulator(name).power(found.n_patients, n_trials, type_1_error=False)
        print(name, found, f"in {n_trials} trials: {check['power']['mmrm', found.test]:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
