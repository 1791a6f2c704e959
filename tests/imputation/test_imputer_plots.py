import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import trajecta as tj

TABLE = pd.DataFrame(
    {
        "$tau$": [1.5, 2.0, np.nan, np.nan, 3.1, 0.2, 4.4, np.nan],
        "sex": ["f", "m", "f", None, "f", "f", "m", "f"],
        "age": [50, 61, 72, 55, 64, 58, 80, 69],
    }
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def imputer():
    return tj.MultipleImputer("native", n_imputations=3, random_state=1).fit(TABLE)


def test_missingness_counts_gaps_and_patterns():
    shares, patterns = tj.plots.missingness(TABLE).axes
    assert [bar.get_width() for bar in shares.patches] == [3 / 8, 1 / 8, 0]
    assert [label.get_text() for label in patterns.get_xticklabels()] == ["5", "2", "1"]


def test_the_trace_ends_at_the_completed_tables(imputer):
    lines = tj.plots.imputation_trace(imputer, "$tau$").axes[0].lines
    means = [table["$tau$"][[2, 3, 7]].mean() for table in imputer.completed_]
    np.testing.assert_allclose([line.get_ydata()[-1] for line in lines], means)


def test_observed_and_imputed_values_are_shown_apart(imputer):
    numbers, levels = tj.plots.imputed(imputer).axes
    assert "5 observed, 3 imputed" in numbers.get_title("left") and len(numbers.lines) == 3
    assert [bar.get_height() for bar in levels.patches] == [5 / 7, 2 / 7]
    with pytest.raises(tj.SettingError, match="among the imputed"):
        tj.plots.imputed(imputer, ["age"])
