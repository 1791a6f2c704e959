"""Held-out pair accuracy on real voice features: python severity_telemonitoring.py FILE.csv.

The file is the UCI Parkinsons Telemonitoring table (Tsanas and Little, 2009). It has no doses, so a
pair is two recordings whose motor UPDRS differs by at least 5 points: of one person, or of two. The
baseline is logistic regression on the pairs' differences. Each is tuned on training people.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import RobustScaler
from threadpoolctl import threadpool_limits

import trajecta as tj
from trajecta.sensors.statistics import mean_of_people

SUBJECT, TIME, RATING = "subject#", "test_time", "motor_UPDRS"
LEAST_GAP, PAIRS_EACH = 5, 200


def draw_pairs(table, within, rng):
    """Each person is in ``PAIRS_EACH`` pairs of their own, if their ratings allow any."""
    found = []
    for person, own in table.groupby(SUBJECT):
        others = own if within else table[table[SUBJECT] != person]
        gaps = np.subtract.outer(own[RATING].to_numpy(), others[RATING].to_numpy())
        if len(possible := np.argwhere(np.abs(gaps) >= LEAST_GAP)):
            i, j = rng.choice(possible, PAIRS_EACH).T
            two = np.where(
                gaps[i, j] > 0, [own.index[i], others.index[j]], [others.index[j], own.index[i]]
            )
            found.append(pd.DataFrame({"worse": two[0], "better": two[1], SUBJECT: person}))
    return pd.concat(found, ignore_index=True)


def logistic_ranking(table, features, pairs):
    scaler = RobustScaler().fit(table[features])
    worse, better = (scaler.transform(table.loc[pairs[s], features]) for s in ("worse", "better"))
    search = GridSearchCV(
        LogisticRegression(fit_intercept=False, max_iter=1000),
        {"C": np.logspace(-5, 2, 8)},
        cv=GroupKFold(5),
    )
    sign = (-1) ** np.arange(len(pairs))
    search.fit(sign[:, None] * (worse - better), sign, groups=pairs[SUBJECT])
    return lambda new: pd.Series(
        search.decision_function(scaler.transform(new[features])), new.index
    )


def accuracy_by_subject(table, within, rng):
    features, rows = list(table.loc[:, "Jitter(%)":"PPE"]), []
    for train, test in GroupKFold(6).split(table, groups=table[SUBJECT]):
        training, new = table.iloc[train], table.iloc[test]
        pairs, new_pairs = draw_pairs(training, within, rng), draw_pairs(new, within, rng)
        scorers = {"logistic": logistic_ranking(training, features, pairs)}
        for method in ("linear", "boosted"):
            model = tj.SeverityScore(features, subject=SUBJECT, time=TIME, method=method)
            scorers[method] = model.fit(training, pairs).predict
        right = {}
        for name, scorer in scorers.items():
            scores = scorer(new)
            right[name] = scores[new_pairs["worse"]].array > scores[new_pairs["better"]].array
        rows.append(pd.DataFrame(right).groupby(new_pairs[SUBJECT]).mean())
    return pd.concat(rows).sort_index()


def main():
    table = pd.read_csv(sys.argv[1])
    for label, within in (("Pairs within a person", True), ("Pairs of two people", False)):
        found = accuracy_by_subject(table, within, np.random.default_rng(1))
        print(f"{label}, by subject", found.round(2).to_string(), sep="\n")
        for method in ("linear", "boosted"):
            found[f"{method} less logistic"] = found[method] - found["logistic"]
        means = {name: mean_of_people(column.to_numpy()) for name, column in found.items()}
        print(f"Mean of {len(found)} people", pd.DataFrame(means).T.round(3), "", sep="\n")


if __name__ == "__main__":
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=tj.TrajectaWarning),
    ):
        main()
