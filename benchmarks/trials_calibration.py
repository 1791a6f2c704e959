"""Type I error, bias and coverage of each trial design, and a check of the sample size found.

python benchmarks/trials_calibration.py [CASE ...]
"""

import sys

import trajecta as tj
from trajecta.trials import (
    Crossover,
    DelayedStart,
    DiseaseModifying,
    Parallel,
    Symptomatic,
    Treatment,
)

N_TRIALS = 10_000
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
    # Its "power" for disease modification is the rate of false claims.
    "delayed start, relief only": (DelayedStart(Symptomatic(3, 4), [26, 52, 78, 91], 52), 600, {}),
    "from a GLMM": (Parallel(PARALLEL.arms, [12, 24, 36]), 200, {"dropout": 0.3}),
    "the worst leave": (
        PARALLEL,
        400,
        {"dropout": {"placebo": 0.2, "drug": 0.35}, "dropout_ratio": 2, **EVERY_ANALYSIS},
    ),
    "missed visits": (Parallel(PARALLEL.arms, [26, 52, 78]), 200, {"missed": 0.1}),
}


def from_glmm():
    visits = tj.datasets.simulate_parkinsons(200, random_state=1)
    formula = "updrs2 ~ month + age + (1 + month | id)"
    model = tj.MultivariateGLMM(formula, time="month", engine="native", random_state=1, n_jobs=1)
    return {"model": model.fit(visits), "patients": visits}


def main(names):
    for name in names or CASES:
        design, size, settings = CASES[name]
        source = from_glmm() if name == "from a GLMM" else {"model": tj.BetaProgression.camd()}
        trials = tj.TrialSimulator(**source, design=design, **settings, random_state=1, n_jobs=1)
        print(name, trials.power(size, N_TRIALS).round(4).to_string(), sep="\n", flush=True)
        if name in ("parallel", "three arms", "crossover"):
            found = trials.sample_size(0.8)
            check = trials.power(found.n_patients, N_TRIALS, type_1_error=False)
            print(found.statement, f"In {N_TRIALS:,}: {check['power']['mmrm', found.test]:.3f}")


if __name__ == "__main__":
    main(sys.argv[1:])
