"""CPU seconds for 1,000 simulated and analysed trials of 400 patients, beside the same loop in R.

python benchmarks/trials_speed.py

Rscript needs mmrm, nlme and lme4. R runs fewer trials, and its time is scaled to 1,000.
"""

import subprocess
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits
from trials_calibration import PARALLEL, from_glmm

import trajecta as tj
from trajecta.trials import DiseaseModifying, Parallel

N_TRIALS, N_PATIENTS, PEER_TRIALS = 1000, 400, 50


def seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def simulator(model=None, design=PARALLEL, **settings):
    model = model or tj.BetaProgression.camd()
    return tj.TrialSimulator(model, design, analyses="mmrm", **settings, random_state=1, n_jobs=1)


def ours(**settings):
    spent, found = seconds(lambda: simulator(**settings).estimates(N_PATIENTS, N_TRIALS))
    return [N_TRIALS, spent, found["estimate"].mean(), found["sd"].mean()]


def peers():
    command = ["Rscript", Path(__file__).with_name("trials_peer.R"), PEER_TRIALS, N_PATIENTS]
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    for line in printed.stdout.splitlines():
        name, count, each, *found = line.split(";")
        yield f"R {name}", [int(count), float(each) * N_TRIALS, *map(float, found)]


def main():
    monthly = Parallel({"placebo": None, "drug": DiseaseModifying(0.4)}, [6, 12, 18, 24, 30, 36])
    rows = {
        "trajecta, first call": ours(variation="typical"),
        "trajecta": ours(variation="typical"),
        "trajecta, 5% of visits missed": ours(variation="typical", missed=0.05),
        "trajecta, from a GLMM": ours(**from_glmm(), design=monthly, dropout=0.3),
        **dict(peers()),
    }
    table = pd.DataFrame(rows, ["trials run", "seconds", "mean estimate", "mean SE"]).T
    print(table.assign(ratio=table["seconds"] / table["seconds"]["trajecta"]).round(2).to_string())
    for size in (400, 40_000):
        trial = simulator(missed=0.05).simulate(size)
        model = tj.MMRM("change ~ baseline * visit + arm * visit")
        spent = seconds(lambda: model.fit(trial).differences())[0]  # noqa: B023
        print(f"MMRM of a table of {size:,} patients: {spent:.2f} s")
    print(f"Sample size: {seconds(simulator().sample_size)[0]:.1f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
