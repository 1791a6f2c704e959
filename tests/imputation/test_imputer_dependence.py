"""Columns that go missing together, restate each other, or are levels."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trajecta as tj


def imputer(**settings):
    return tj.MultipleImputer(
        **{"engine": "native", "n_imputations": 5, "random_state": 0} | settings
    )


@pytest.mark.parametrize("noisy", ["adas", "zadas"])
def test_a_missed_visit_is_imputed_from_every_outcomes_earlier_values(noisy):
    """Dropout follows the precise outcome. Ignoring it gives the noisy one a slope of -0.14."""
    rng, subject, t = np.random.default_rng(0), np.repeat(range(1500), 5), np.tile(range(5), 1500)
    level = rng.normal(size=1500)[subject]
    visits = pd.DataFrame(
        {"id": subject, "t": t, noisy: rng.normal(level, 1.5), "mmse": rng.normal(level, 0.3)}
    )
    leaves = rng.random(1500) < expit(3 * visits["mmse"][t == 0].to_numpy())
    visits.loc[leaves[subject] & (t > 0), [noisy, "mmse"]] = np.nan
    tables = imputer(subject="id", time="t").fit(visits).completed_
    assert abs(np.mean([np.polyfit(t, table[noisy], 1)[0] for table in tables])) < 0.06


@pytest.mark.parametrize("total", ["adl", "total"])
def test_a_total_follows_its_items_and_informs_them_in_new_rows(total):
    items = pd.DataFrame(
        np.random.default_rng(0).integers(5, size=(400, 3)), columns=["i1", "i2", "i3"]
    )
    table = items.assign(**{total: items.sum(axis=1)}).astype(float)
    training, new = table[:300].copy(), table[300:]
    training.iloc[::4] = np.nan
    fitted = imputer().fit(training.assign(age=np.arange(300)))
    for completed in fitted.completed_:
        assert completed[list(items)].isin(range(5)).all(axis=None)
        np.testing.assert_allclose(completed[list(items)].sum(axis=1), completed[total])
    for completed in fitted.transform(new.assign(i1=np.nan, age=100)):
        np.testing.assert_array_equal(completed["i1"], new["i1"])


@pytest.mark.parametrize("n_levels", [2, 3])
def test_the_forest_keeps_a_categorys_effect(n_levels):
    rng, ratios = np.random.default_rng(0), []
    for seed in range(12):
        x = rng.normal(size=1000)
        level = (np.c_[0 * x, -x - 1, x][:, :n_levels] + rng.gumbel(size=(1000, n_levels))).argmax(
            1
        )
        y = rng.normal((level == 1) - 0.5 * x)
        full = pd.DataFrame({"x": x, "y": y, "z": pd.Categorical(level)})
        table = full.assign(z=full["z"].mask(rng.random(1000) < expit(y - 0.7)))
        completed = (
            imputer(engine="miceforest", n_imputations=2, random_state=seed).fit(table).completed_
        )
        effects = [
            np.linalg.lstsq(np.c_[x * 0 + 1, x, t["z"] == 1], y)[0][2] for t in [full, *completed]
        ]
        ratios.append(np.mean(effects[1:]) / effects[0])
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


def test_a_tick_box_column_warns():
    table = pd.DataFrame({"age": np.arange(20.0), "stroke": [1, np.nan] * 10})
    with pytest.warns(tj.TrajectaWarning, match=r"'stroke' has one value.*tick box"):
        imputer().fit(table)
