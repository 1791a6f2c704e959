import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from trajecta.scoring import absolute_bias, brier_score, coverage, rmse


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (rmse, metrics.root_mean_squared_error),
        (absolute_bias, metrics.mean_absolute_error),
        (brier_score, metrics.brier_score_loss),
    ],
)
def test_agrees_with_scikit_learn(ours, theirs):
    rng = np.random.default_rng(0)
    observed, predicted = rng.integers(0, 2, 50), rng.random(50)
    score = ours(observed, predicted)
    assert type(score) is float
    assert score == pytest.approx(theirs(observed, predicted))


def test_coverage_includes_both_ends():
    assert coverage([0, 1, 2, 3], [1, 1, 1, 1], [2, 2, 2, 2]) == 0.5


def test_coverage_allows_one_sided_intervals():
    assert coverage([0, 0], [-np.inf, 1], [1, np.inf]) == 0.5


@pytest.mark.parametrize("dtype", ["bool", "boolean", "Int64", "uint8", "object", "category"])
def test_any_numeric_column_type_can_be_scored(dtype):
    assert rmse(pd.Series([1, 0], dtype=dtype), pd.Series([0, 1], dtype=dtype)) == 1
