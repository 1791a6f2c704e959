import numpy as np
import pandas as pd
import pytest

from trajecta import scoring
from trajecta.errors import DataError, SettingError

LABELS, SCORES = [0, 1, 0, 1], [0.1, 0.8, 0.4, 0.3]
SCORERS = {
    "rmse": scoring.rmse,
    "absolute_bias": scoring.absolute_bias,
    "brier_score": scoring.brier_score,
    "coverage": lambda observed, values: scoring.coverage(observed, [0, 0, 0, 0], values),
    "crps": lambda observed, values: scoring.crps(observed, pd.DataFrame([values])),
    "pit": lambda observed, values: scoring.randomised_pit(observed, pd.DataFrame([values]), 0),
    "roc_auc": scoring.roc_auc,
    "delong_test": lambda observed, values: scoring.delong_test(observed, SCORES, values),
}


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(
    ("observed", "values", "message"),
    [
        ([0, 1, np.nan, 1], SCORES, "'observed' has 1 .* missing.* position 2. Fill"),
        (LABELS, [0.1, np.nan, 0.4, 0.3], r"missing.* position (1|\(0, 1\))"),
        (LABELS, [0.1, "<5", 0.4, 0.3], "not numeric, such as '<5'"),
        ([0, np.inf, 0, 1], SCORES, "infinite.* position 1"),
        (LABELS, SCORES[:3], "has 4 .* has 3"),
        ([], [], "is empty"),
        (np.array([LABELS]).T, SCORES, r"shape \(4, 1\)"),
        (pd.Series(LABELS), pd.Series(SCORES, index=[0, 1, 3, 2]), "2 against 3 at position 2"),
    ],
)
def test_every_score_refuses_bad_input(scorer, observed, values, message):
    with pytest.raises(DataError, match=message):
        SCORERS[scorer](observed, values)


@pytest.mark.parametrize(
    "observed",
    [
        [1, None],
        pd.Series([1, pd.NA], dtype="Int64"),
        pd.Series([True, pd.NA], dtype="boolean"),
        np.ma.array([1, 2], mask=[False, True]),
    ],
)
def test_every_kind_of_missing_value_is_found(observed):
    with pytest.raises(DataError, match=r"missing.* position 1"):
        scoring.rmse(observed, [1, 2])


@pytest.mark.parametrize(
    ("scorer", "arguments", "message"),
    [
        (scoring.brier_score, ([0, 2], [0, 1]), "other than 0 and 1.* position 1"),
        (scoring.roc_auc, ([1, 2, 1, 2], SCORES), "other than 0 and 1.* position 1"),
        (scoring.brier_score, ([0, 1], [0.2, 80]), r"outside \[0, 1\], such as 80.0"),
        (scoring.brier_score, ([0, 1], [-0.2, 1]), r"outside \[0, 1\].* position 0"),
        (scoring.coverage, ([1, 1], [0, 2], [2, 0]), "above 'upper'.* position 1"),
        (scoring.crps, ([1, 2], [1, 2]), r"shape \(n_draws, n_observations\)"),
        (scoring.crps, ([1, 2], np.ones((2, 5))), "5 column"),
        (scoring.crps, ([1, 2], [[1, 2], [1]]), "unequal length"),
        (scoring.rmse, (pd.to_datetime(["2020-01-01"]), [1]), "not numeric"),
        (scoring.roc_auc, ([0, 0, 0, 0], SCORES), "is 0 throughout"),
        (scoring.delong_test, ([1, 1, 1, 1], SCORES, SCORES), "is 1 throughout"),
        (scoring.roc_auc, ([0, 0, 1, 0], SCORES), r"1 for only one observation \(position 2"),
    ],
)
def test_input_that_does_not_suit_the_score_is_refused(scorer, arguments, message):
    with pytest.raises(DataError, match=message):
        scorer(*arguments)


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (["a", "b", np.nan, "d"], "'subject' has 1 .* missing.* position 2"),
        (["a", "b"], "'subject' has 2"),
        (["a", "b", "c", "b"], "1 for only one subject"),
        (pd.Series(list("abcd"), index=list("wxyz")), "different indexes"),
    ],
)
def test_bad_subjects_are_refused(subject, message):
    with pytest.raises(DataError, match=message):
        scoring.roc_auc(pd.Series(LABELS), SCORES, subject=subject)


def test_multi_indexes_are_compared():
    observed = pd.Series([1, 2], index=pd.MultiIndex.from_tuples([("a", 0), ("a", 18)]))
    assert scoring.rmse(observed, observed + 1) == 1
    with pytest.raises(DataError, match=r"\('a', 0\) against \('a', 18\)"):
        scoring.rmse(observed, observed[::-1])


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_level_must_be_a_proportion(level):
    with pytest.raises(SettingError, match="level"):
        scoring.roc_auc(LABELS, SCORES, level=level)
