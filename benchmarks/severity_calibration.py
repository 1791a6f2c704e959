"""Do validate_score's intervals and tests hold their level when people are assessed repeatedly?"""

import numpy as np
import pandas as pd

from trajecta.sensors.statistics import correlation, intraclass_correlation


def coverage(n_people, true_r, n_studies, rng):
    """Each person has 2 to 5 visits, and 80% of each measure's variance lies between people."""
    covered, covariance = [], [[1, true_r], [true_r, 1]]
    for _ in range(n_studies):
        who = np.repeat(np.arange(n_people), rng.integers(2, 6, n_people))
        lasting, passing = (
            rng.multivariate_normal([0, 0], covariance, n) for n in (n_people, len(who))
        )
        x, y = (2 * lasting[who] + passing).T
        found = {
            "r, people": (correlation(x, y, who), true_r),
            "r, paper": (correlation(x, y, np.arange(len(who))), true_r),
            "ICC": (intraclass_correlation(x, who), 0.8),
        }
        covered.append({k: f["lower"] < truth < f["upper"] for k, (f, truth) in found.items()})
    return pd.DataFrame(covered).mean()


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = {(n, r): coverage(n, r, 2000, rng) for n in (8, 20, 60) for r in (0, 0.8)}
    print(
        "Coverage of 95% intervals, by people and true r", pd.DataFrame(rows).T.round(3), sep="\n"
    )
