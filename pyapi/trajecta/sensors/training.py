"""From tables of assessments and pairs to arrays, in an order that depends on content alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort.columns import numeric_column, require_columns
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.sensors.pairs import pair_rows
from trajecta.sensors.timing import Diary

_TELLING_FEATURES = 30  # these mostly tell rows apart, and ranking hundreds is slow


@dataclass(frozen=True, eq=False)
class Cohort:
    values: np.ndarray  # (assessment, feature), NaN where missing
    who: np.ndarray
    time: np.ndarray
    pairs: np.ndarray  # (pair, worse or better)

    def only(self, rows: np.ndarray) -> "Cohort":
        """``rows`` is a mask. A pair stays if both its rows do."""
        pairs = (np.cumsum(rows) - 1)[self.pairs[rows[self.pairs].all(axis=1)]]
        return Cohort(self.values[rows], self.who[rows], self.time[rows], pairs)


def feature_values(table: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    require_columns(table, features, "The table of assessments")
    columns = table[list(features)]
    if (columns.dtypes != "float64").any() or np.isinf(columns.to_numpy()).any():
        return np.column_stack([numeric_column(column) for _, column in columns.items()])
    return np.array(columns.to_numpy(), order="C")  # checking hundreds one by one is slow


def read_cohort(
    assessments: pd.DataFrame, pairs: pd.DataFrame, features: Sequence[str], subject: str, time: str
) -> tuple[Cohort, pd.Index, dict[str, int]]:
    """Also returns the ID of each person's code, and counts of what was used and left out."""
    diary = Diary.of(assessments, subject, time, "seconds")  # any unit: only ratios of gaps count
    values, given = feature_values(assessments, features), pair_rows(assessments, pairs)
    missing = np.isnan(values)
    usable = ~missing.all(axis=1)
    cohort = Cohort(values, diary.who, diary.clock.elapsed, given).only(usable)
    if not len(cohort.pairs):
        raise DataError("No pair has feature values in both its assessments. Check the features.")
    counts = {
        "assessments_used": int(usable.sum()),
        "assessments_with_gaps": int(missing[usable][:, ~missing.all(axis=0)].any(axis=1).sum()),
        "assessments_without_features": int((~usable).sum()),
        "pairs_used": len(cohort.pairs),
        "pairs_without_features": len(given) - len(cohort.pairs),
    }
    who, present = pd.factorize(cohort.who)
    roles = [np.bincount(side, minlength=len(who)) for side in cohort.pairs.T]
    content = cohort.values[:, :_TELLING_FEATURES]
    if pd.DataFrame(content).duplicated().any():
        content = cohort.values
    order, codes = canonical_order(who, [cohort.time, *roles, *content.T])
    moved = np.argsort(order)[cohort.pairs]
    moved = moved[np.lexsort(moved.T)]
    people = diary.people[present[who[np.unique(codes, return_index=True)[1]]]]
    counts["people"] = len(people)
    return Cohort(cohort.values[order], codes[order], cohort.time[order], moved), people, counts
