"""How often each engine's pooled 95% interval covers a slope, when its predictor has gaps.

With n = 300: x ~ N(0, 1), b = 0.3 x + N(0, 1), y = -0.5 x + 0.5 b + N(0, 1), and b is missing with
probability expit(y). Every engine meets the same data sets, and makes 10 imputations of each.

    python benchmarks/imputation_coverage.py [runs] [engine ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import trajecta as tj
from trajecta.progress import progress_bar

SLOPE = 0.5
CASES = [
    ("mice", "pmm"),
    ("mice", "norm"),
    ("native", "pmm"),
    ("native", "norm"),
    ("miceforest", None),
    ("sklearn", None),
]


def simulate(rng, n=300):
    x = rng.normal(size=n)
    b = 0.3 * x + rng.normal(size=n)
    y = -0.5 * x + SLOPE * b + rng.normal(size=n)
    return pd.DataFrame({"x": x, "b": np.where(rng.random(n) < expit(y), np.nan, b), "y": y})


def pooled_slope(completed):
    """Of b, in the regression of y on x and b."""
    estimates, variances, df = [], [], len(completed[0]) - 3
    for table in completed:
        x, b, y = table.to_numpy(dtype=float).T
        design = np.column_stack([np.ones(len(y)), x, b])
        coefficients, squares, *_ = np.linalg.lstsq(design, y)
        estimates.append(coefficients[2])
        variances.append(squares[0] / df * np.linalg.inv(design.T @ design)[2, 2])
    return tj.pool(estimates, variances=variances, df=df).iloc[0]


def study(engine, method, runs):
    slopes = []
    with progress_bar(f"{engine} {method or ''}", runs, None) as bar:
        for run in range(runs):
            rng = np.random.default_rng(run)
            imputer = tj.MultipleImputer(
                engine,
                n_imputations=10,
                methods=method,
                random_state=rng,
                progress=False,
            )
            slopes.append(pooled_slope(imputer.fit(simulate(rng)).completed_))
            bar.advance(1)
    slopes = pd.DataFrame(slopes)
    covered = (slopes["lower"] <= SLOPE) & (slopes["upper"] >= SLOPE)
    return {
        "engine": engine,
        "method": method or "",
        "coverage": covered.mean(),
        "coverage_se": covered.sem(),
        "mean_estimate": slopes["estimate"].mean(),
        "sd_of_estimates": slopes["estimate"].std(),
        "mean_width": (slopes["upper"] - slopes["lower"]).mean(),
    }


if __name__ == "__main__":
    runs, engines = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:]
    with threadpool_limits(1):
        rows = [study(*case, runs) for case in CASES if not engines or case[0] in engines]
    print(pd.DataFrame(rows).round(3).to_string(index=False))
