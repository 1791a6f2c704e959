"""Tuning and fitting at the size of Zhan et al. (2018), against scikit-learn's linear SVM.

The SVM ranks the same pairs, over the same folds and grid. It gets the smoothness penalty exactly,
by a change of coordinates, and uses its quickest solver. It is timed as a whole, with the same
scaling of each fold, and by its `fit` calls alone. Its final refit is left out.
`--paper-grid` has ten values of each penalty and ten folds, and takes several minutes.
`--all` also times nested cross-validation and the boosted score.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from severity_cohorts import features_of, simulate_table
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import trajecta as tj
from trajecta.sensors.objective import rates_of_change
from trajecta.sensors.scaling import Scaling


def svm_accuracy(training):
    """CPU seconds by smoothness, and the best candidate's held-out accuracy."""
    cohort, grid = training.cohort, training.grid
    seconds, right = dict.fromkeys(grid.smoothnesses, 0.0), dict.fromkeys(grid.candidates, 0)
    for fold in range(len(training.trials)):
        train, test = cohort.only(training.folds != fold), cohort.only(training.folds == fold)
        scaling = Scaling.learn(train.values, train.who)
        x, x_test = scaling.apply(train.values), scaling.apply(test.values)
        changes = rates_of_change(train.who, train.time) @ x
        roughness, basis = np.linalg.eigh(changes.T @ changes)
        sign = (-1) ** np.arange(len(train.pairs))
        gaps = sign[:, None] * np.subtract(*x[train.pairs.T])
        for smoothness in grid.smoothnesses:
            whiten = basis / np.sqrt(1 + 2 * smoothness * roughness.clip(0))
            rows, test_rows = gaps @ whiten, np.subtract(*x_test[test.pairs.T]) @ whiten
            for weight in grid.efforts:
                start = time.process_time()
                svm = LinearSVC(C=weight / len(rows), fit_intercept=False, dual=False).fit(
                    rows, sign
                )
                seconds[smoothness] += time.process_time() - start
                right[smoothness, weight] += (svm.decision_function(test_rows) > 0).sum()
    return seconds, max(right.values()) / len(cohort.pairs)


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def main():
    powers = list(10.0 ** np.arange(-2, 8))
    paper = {"smoothness": powers, "order_weight": powers, "n_folds": 10}
    settings, rows = paper if "--paper-grid" in sys.argv else {}, {}
    for label, noise in (("noisy", 6), ("clean", 1.5)):
        table, doses = simulate_table(129, 24, 435, noise=noise)
        table = table[:6148]
        pairs = tj.sensors.medication_pairs(table, doses)
        model = tj.SeverityScore(features_of(table), **settings)
        _, ours = timed(lambda: model.fit(table, pairs))  # noqa: B023
        (seconds, accuracy), whole = timed(lambda: svm_accuracy(model._training))  # noqa: B023
        rows[label] = {
            "trajecta, s": ours,
            "SVM, s": whole,
            "ratio": ours / whole,
            "SVM's fit calls, s": sum(seconds.values()),
            "ratio to those": ours / sum(seconds.values()),
            "SVM at the least smoothness alone, s": seconds[min(seconds)],
            "trajecta, best accuracy": model.tuning_["accuracy"].max(),
            "SVM, best accuracy": accuracy,
        }
        if "--all" in sys.argv:
            boosted = tj.SeverityScore(features_of(table), method="boosted")
            rows[label]["cross_validate, s"] = timed(model.cross_validate)[1]
            rows[label]["boosted, s"] = timed(lambda: boosted.fit(table, pairs))[1]  # noqa: B023
            rows[label]["boosted, best accuracy"] = boosted.tuning_["accuracy"].max()
    print(pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
