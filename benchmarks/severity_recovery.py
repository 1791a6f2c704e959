"""From simulated raw recordings to a score, against the hidden severity of new people.

Each study trains on the recordings and dose times of 30 people and scores 20 others. Give seeds
as arguments to repeat it on other studies.
"""

import sys
import tempfile

import pandas as pd
from threadpoolctl import threadpool_limits

import trajecta as tj


def extracted_study(n_people, n_days, seed):
    """The features beside the hidden ``severity``, the features' names, and the study."""
    with tempfile.TemporaryDirectory() as folder:
        study = tj.datasets.simulate_recordings(
            folder, n_people, n_days, file_format="mixed", random_state=seed
        )
        found = tj.sensors.extract_features(folder)
    table = pd.merge_asof(
        found.table.astype({"id": str, "time": "datetime64[s]"}).sort_values("time"),
        study.truth.astype({"id": str, "time": "datetime64[s]"}).sort_values("time"),
        on="time",
        by="id",
        direction="nearest",
    )
    return table.merge(study.subjects), list(found.features.index), study


def recovery(table, features, doses, n_training, **settings):
    trains = table["id"].isin(sorted(set(table["id"]))[:n_training])
    training, new = table[trains], table[~trains]
    model = tj.SeverityScore(features, **settings)
    model.fit(training, tj.sensors.medication_pairs(training, doses))
    scores, patients = model.predict(new), new["group"] == "patient"
    pairs = tj.sensors.medication_pairs(new, doses)
    return {
        "r": scores.corr(new["severity"]),
        "r, patients alone": scores[patients].corr(new["severity"]),
        "pair accuracy": (scores[pairs["worse"]].array > scores[pairs["better"]].array).mean(),
    }


def main():
    rows = {}
    for seed in map(int, sys.argv[1:] or range(21, 27)):
        table, features, study = extracted_study(50, 5, seed)
        for method in ("linear", "boosted"):
            rows[method, seed] = recovery(table, features, study.doses, 30, method=method)
    print(pd.DataFrame(rows).T.rename_axis(["method", "seed"]).sort_index().round(3))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
