"""The simulator's MMRM beside R's mmrm, on the same trials of each design.

python benchmarks/trials_agreement.py

Rscript needs mmrm.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from trials_calibration import CASES

import trajecta as tj

N_TRIALS = 5


def by_r(trials, weights):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("trials.csv", "weights.csv")]
        trials.assign(second=trials["arm"].cat.codes).to_csv(paths[0], index=False)
        pd.DataFrame(weights).to_csv(paths[1], index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), *paths]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return np.loadtxt(printed.stdout.splitlines())


def largest_differences(name):
    design, size, settings = CASES[name]
    trials = tj.TrialSimulator(
        tj.BetaProgression.camd(), design, **settings | {"analyses": "mmrm"}, random_state=1
    )
    ours = trials.estimates(size, N_TRIALS)[["estimate", "sd", "df", "p_value"]]
    return (ours - by_r(trials.simulate(size, N_TRIALS), trials.plan.visit_weights)).abs().max()


if __name__ == "__main__":
    names = ["parallel", "parallel, small", "crossover", "delayed start", "missed visits"]
    print(pd.DataFrame({name: largest_differences(name) for name in names}).T.to_string())
