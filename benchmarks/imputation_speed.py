"""CPU seconds of the native engine beside R's mice, on one thread each and with default methods.

trajecta's time is that of a whole `fit`, from table to completed tables, after compilation. mice's
is that of `mice()` alone, measured inside R. Each is the median of three runs. Needs R and mice.

    python benchmarks/imputation_speed.py
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import trajecta as tj
import trajecta_bridge

REPEATS = 3


def correlated(n, p, rng):
    return pd.DataFrame(rng.normal(size=(n, p)) + rng.normal(size=(n, 1)))


def scattered(rng):
    table = correlated(10_000, 20, rng)
    return table.mask(rng.random(table.shape) < 0.15)


def cohort_and_copies(rng, missing):
    """367 patients and five copies, which have a new outcome and lack the marker."""
    cohort = correlated(367, 10, rng)
    cohort.loc[:, 1:8] = cohort.loc[:, 1:8].mask(rng.random((367, 8)) < missing)
    table = pd.concat([cohort] * 6, ignore_index=True)
    table.loc[367:, 0] = table.loc[367:, 1:8].mean(axis=1) + rng.normal(size=5 * 367)
    table.loc[367:, 9] = np.nan
    return table


def mixed(rng):
    table = correlated(2000, 12, rng)
    for j, n_levels in enumerate([2, 2, 3, 3, 4, 4]):
        levels = pd.qcut(table[j], n_levels, labels=False)
        table[j] = pd.Categorical(levels, ordered=n_levels == 4)
    return table.mask(rng.random(table.shape) < 0.15)


CASES = {
    "10,000 x 20, 15% missing": (scattered, 5),
    "2,202 x 10, gaps in the marker": (lambda rng: cohort_and_copies(rng, 0), 50),
    "2,202 x 10, and 5% of covariates": (lambda rng: cohort_and_copies(rng, 0.05), 50),
    "2,000 x 12, half categorical": (mixed, 5),
}


def native_seconds(table, n_imputations):
    start = time.process_time()
    tj.MultipleImputer("native", n_imputations=n_imputations, progress=False).fit(table)
    return time.process_time() - start


def mice_seconds(table, n_imputations):
    arguments = {
        "values": table.astype(float).to_numpy(),
        "categorical": np.array([dtype == "category" for dtype in table.dtypes]),
        "ordered": np.array([getattr(dtype, "ordered", False) for dtype in table.dtypes]),
        "m": n_imputations,
    }
    script = Path(__file__).with_name("imputation_peer.R")
    return trajecta_bridge.call(script, "time_mice", arguments).value[0]


if __name__ == "__main__":
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # for R's process
    rows = []
    for name, (simulate, n_imputations) in CASES.items():
        case = simulate(np.random.default_rng(1)), n_imputations
        with threadpool_limits(1):
            first = native_seconds(*case)
            times = [(native_seconds(*case), mice_seconds(*case)) for _ in range(REPEATS)]
        native, mice = np.median(times, axis=0)
        rows.append((name, n_imputations, first, native, mice, mice / native))
    columns = ["table", "imputations", "first call", "native", "mice", "ratio"]
    print(pd.DataFrame(rows, columns=columns).round(3).to_string(index=False))
    print(f"Load average: {os.getloadavg()[0]:.1f}")
