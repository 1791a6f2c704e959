"""CPU time per iteration, and peak memory, as the subjects grow tenfold. Each has 10 visits.

python benchmarks/glmm_scaling.py [subjects ...]
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd

import trajecta as tj
from trajecta.glmm.native import NativeChain


def cohort(n, rng):
    visits = tj.datasets.simulate_parkinsons(n, random_state=rng).query("month == 0")
    visits = visits.loc[visits.index.repeat(10)].assign(month=np.tile(np.arange(10) * 6, n))
    for score in ("updrs1", "updrs2"):
        visits[score] += rng.normal(0, 3, len(visits))
    visits["imbalance"] ^= rng.random(len(visits)) < 0.15
    return visits


def measure(n):
    """The chains are timed inside a whole fit, whose checks would swamp so short a run."""
    seconds, run = [], NativeChain.run

    def timed(chain, n_draws, thin, advance):
        start = time.process_time()
        draws = run(chain, n_draws, thin, advance)
        seconds.append((time.process_time() - start) / (n_draws * thin))
        return draws

    sampling = tj.Sampling(warmup=3, max_iterations=max(20, 300_000 // n))
    model = tj.MultivariateGLMM(
        tj.datasets.PARKINSONS_FORMULAS, time="month", engine="native", sampling=sampling, n_jobs=1
    )
    NativeChain.run = timed
    model.fit(cohort(n, np.random.default_rng()))
    NativeChain.run = run
    return {
        "ms per iteration": 1000 * np.median(seconds[sampling.chains :]),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", tj.ConvergenceWarning)
    sizes = sorted(map(int, sys.argv[1:])) or [1000, 10_000, 100_000]
    table = pd.DataFrame.from_dict({n: measure(n) for n in sizes}, orient="index")
    print(table.join((table / table.shift()).add_suffix(", growth")).round(2).to_string())
