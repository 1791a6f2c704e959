from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import trajecta as tj
import trajecta_bridge

HERE = Path(__file__).parent


def completed_tables():
    """From a formula, so that they are the same in every NumPy version."""
    i = np.arange(60)
    x, b = np.sin(i * 1.7), np.cos(i * 2.3)
    y = 0.5 * b - x + np.sin(i**2)
    table = pd.DataFrame({"x": x, "y": y, "event": 1.0 * (y + np.cos(i**3) > 0)})
    return [table.assign(b=np.where(i % 3 == 0, np.sin(i * m + m), b)) for m in range(1, 7)]


def ours():
    tables = completed_tables()
    fits = [
        [smf.ols("y ~ x + b", table).fit() for table in tables],
        [smf.logit("event ~ x + b", table).fit(disp=False, tol=1e-12) for table in tables],
        [smf.ols("y ~ x", table).fit() for table in tables],
    ]
    return pd.concat(map(tj.pool, fits))


def test_matches_stored_mice_pool():
    stored = pd.read_csv(HERE / "mice_pool.csv")
    np.testing.assert_allclose(ours()[list(stored)], stored, rtol=1e-8)


@pytest.mark.r("mice")
def test_matches_live_mice_pool():
    tables = [{name: table[name].to_numpy() for name in table} for table in completed_tables()]
    expected = trajecta_bridge.call(HERE / "mice_pool.R", "pool_tables", {"tables": tables}).value
    np.testing.assert_allclose(ours(), expected, rtol=1e-8)


def test_plain_estimates_follow_rubins_formulas():
    row = tj.pool([1.0, 2.0, 3.0], variances=[1.0, 2.0, 3.0]).iloc[0]
    total, df = 2 + 4 / 3, 2 * (1 + 1.5) ** 2
    assert row[["estimate", "sd", "df"]].tolist() == pytest.approx([2, np.sqrt(total), df])
    assert row["upper"] == pytest.approx(2 + stats.t.ppf(0.975, df) * np.sqrt(total))


def test_imputations_that_agree_give_the_complete_data_answer():
    row = tj.pool([2.0, 2.0], variances=[1.0, 1.0]).iloc[0]
    assert row[["df", "fmi", "upper"]].tolist() == pytest.approx([np.inf, 0, 2 + 1.959964])


def test_series_are_matched_by_label():
    first, second = pd.Series({"a": 1.0, "b": 10.0}), pd.Series({"b": 10.0, "a": 1.0})
    pooled = tj.pool([first, second], variances=[second**2, first**2])
    assert pooled["estimate"].to_dict() == pooled["sd"].to_dict() == {"a": 1, "b": 10}
    with pytest.raises(tj.DataError, match="'b' lacks an estimate"):
        tj.pool([first, first[:1]], variances=[first, first])


@pytest.mark.parametrize(
    ("estimates", "variances"), [([1.0], [1.0]), ([1, 2], None), ([1, 2], [1]), ([1, 2], [1, -1])]
)
def test_bad_input(estimates, variances):
    with pytest.raises(tj.DataError):
        tj.pool(estimates, variances)


def test_other_statsmodels_fits():
    table = completed_tables()[0].assign(site=np.arange(60) % 6, level=np.arange(60) % 3)
    table["y"] += table["site"]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": table["site"]}, "use_t": True}
    clustered = smf.ols("y ~ x", table).fit(**options)
    assert tj.pool(fit for fit in [clustered] * 2)["df"].max() == pytest.approx(5 * 6 / 8)
    for fit, labels in [
        (smf.mixedlm("y ~ x", table, groups="site").fit(), ["Intercept", "x"]),
        (smf.phreg("np.exp(y) ~ x + b", table).fit(), ["x", "b"]),
        (smf.mnlogit("level ~ 0 + x", table).fit(disp=False), ["x[0]", "x[1]"]),
    ]:
        pooled = tj.pool([fit, fit])
        assert list(pooled.index) == labels
        np.testing.assert_allclose(pooled["estimate"], np.ravel(fit.params)[: len(labels)])
