"""Visit tables: variance within and between patients survives imputation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pandas.testing import assert_frame_equal
from scipy.special import expit

import trajecta as tj

MICE = pytest.param("mice", marks=pytest.mark.r("mice"))


def impute(table, engine="native", m=5, **settings):
    settings = {"subject": "id", "n_imputations": m, "random_state": 1} | settings
    return tj.MultipleImputer(engine, **settings).fit(table)


def visits(n, slope_sd=0.0, n_visits=5):
    rng = np.random.default_rng(0)
    patient, month = np.divmod(np.arange(n * n_visits), n_visits)
    arm, level, slope = (np.arange(n) % 2)[patient], *rng.normal(size=(2, n))[:, patient]
    score = 2 * level + (1 + 0.5 * arm + slope_sd * slope) * month + rng.normal(size=len(month))
    table = pd.DataFrame({"id": patient, "month": month, "arm": arm, "score": score})
    return table.assign(age=level + rng.normal(size=n)[patient]), rng


def components(table, values):
    """Variance within and between patients, about each arm's mean at each month."""
    residual = values - values.groupby([table["month"], table["arm"]]).transform("mean")
    by_patient = residual.groupby(table["id"])
    within = by_patient.var().mean()
    return within, by_patient.mean().var() - (within / by_patient.size()).mean()


@pytest.mark.parametrize("engine", ["native", "sklearn", "miceforest", MICE])
def test_variance_within_and_between_patients_is_kept(engine):
    full, rng = visits(800)
    table = full.assign(score=full["score"].mask(rng.random(len(full)) < 0.4))
    fit = impute(table, engine, time="month")
    for completed in (fit.completed_, fit.transform(table)):
        found = np.mean([components(one, one["score"]) for one in completed], axis=0)
        np.testing.assert_allclose(found, components(full, full["score"]), rtol=0.1)


def test_uneven_visits_without_a_time_keep_their_variances():
    full, rng = visits(2000)
    full = full[full["month"] < 2 + full["id"] % 4]
    full = full.assign(score=full["score"] - (1 + 0.5 * full["arm"]) * full["month"])
    table = full.assign(score=full["score"].mask(rng.random(len(full)) < 0.4), month=0)
    found = np.mean([components(full, one["score"]) for one in impute(table).completed_], axis=0)
    np.testing.assert_allclose(found, components(full, full["score"]), rtol=0.07)


@pytest.mark.parametrize("n_levels", [2, 3])
def test_levels_agree_across_a_patients_visits_as_often_as_they_should(n_levels):
    full, rng = visits(1500)
    full["score"] = pd.qcut(full["score"] - full["month"], n_levels, labels=False).astype(
        "category"
    )
    table = full.assign(score=full["score"].mask(rng.random(len(full)) < 0.4))
    completed = impute(table).completed_
    found = np.mean([components(one, one["score"].eq(0) * 1.0) for one in completed], axis=0)
    np.testing.assert_allclose(found, components(full, full["score"].eq(0) * 1.0), rtol=0.07)


@pytest.mark.parametrize("method", [None, "norm"])
def test_a_mixed_models_slopes_survive_dropout_of_the_worst(method):
    full, rng = visits(600, slope_sd=0.7)
    leaves = rng.random(len(full)) < expit(full["score"].groupby(full["id"]).shift() - 5)
    table = full.assign(score=full["score"].mask(leaves.groupby(full["id"]).cummax()))

    def slopes(one):
        wide = one.pivot(index="id", columns="month", values="score")
        slope = np.polyfit(wide.columns, wide.T, 1)[0]  # balanced, so these give the model's fit
        return slope[::2].mean(), slope[1::2].mean(), slope.std()

    completed = impute(table, m=20, methods=method).completed_
    model = smf.mixedlm("score ~ month * arm + age", table.dropna(), "~month", groups="id").fit()
    expected = model.params["month"] + np.r_[0, model.params["month:arm"]]
    found = np.mean([slopes(one) for one in completed], axis=0)
    np.testing.assert_allclose(found[:2], expected, atol=0.03)
    np.testing.assert_allclose(found, slopes(full), atol=0.08)


@pytest.mark.parametrize("engine", ["native", "sklearn", "miceforest", MICE])
def test_constant_columns_take_one_value_per_patient(engine):
    full, rng = visits(400)
    unknown = full["id"] >= 250
    table = full.assign(
        age=full["age"].mask(unknown | (full["month"] > 0)),
        arm=full["arm"].map({0: "placebo", 1: "drug"}).mask(full["id"] % 7 == 0),
        score=full["score"].mask(rng.random(len(full)) < 0.1),
    )
    fit = impute(table, engine, m=2, n_iterations=2, time="month")
    assert fit.columns_["per_patient"].to_dict() == {"arm": True, "score": False, "age": True}
    for one in fit.completed_ + fit.transform(table):
        assert one.groupby("id")[["age", "arm"]].nunique(dropna=False).eq(1).all(axis=None)
        assert one["age"][~unknown].equals(full["age"][~unknown])
        assert one["age"][unknown].corr(full["age"]) > 0.25  # 0.47 in expectation


def test_scores_pass_the_observed_range_but_not_a_floor():
    table, _ = visits(200, slope_sd=0.7)
    score = (10 * table["score"]).round().clip(lower=0)
    table["score"] = score.mask(score.groupby(table["id"]).shift() > 70)
    default, matched = (impute(table, methods=m).completed_[0]["score"] for m in (None, "pmm"))
    assert default.min() == 0 and default.max() > table["score"].max()
    assert (default % 1 == 0).all() and matched.isin(table["score"]).all()


def test_time_since_baseline_is_found_and_may_have_gaps_in_new_rows():
    table, rng = visits(50)
    table = table.assign(noise=rng.normal(size=250), now=table["age"] + table["month"] / 12)
    fit = impute(table)
    assert "slope in 'month'" in fit.notes_[-1]
    assert fit.transform(table.assign(month=table["month"][1:]))[0].notna().all(axis=None)
    assert "level only" in impute(table.drop(columns="month")).notes_[-1]


def test_the_id_is_never_a_predictor_and_its_type_and_the_order_do_not_matter():
    table, rng = visits(40)
    table["score"] = (table["score"] + table["id"]).mask(rng.random(len(table)) < 0.3)
    other = table.assign(id="P" + (table["id"] * 7 % 40).astype(str)).sample(frac=1, random_state=0)
    first, second = (impute(one, m=1, time="month").completed_[0] for one in (table, other))
    assert_frame_equal(first.drop(columns="id"), second.drop(columns="id").sort_index())


@pytest.mark.parametrize("name", ["id", "month"])
def test_missing_ids_and_times_are_refused(name):
    table, _ = visits(10)
    table[name] = table[name].mask(table.index == 3)
    with pytest.raises(tj.DataError, match=f"'{name}' has 1 .* in row 3"):
        impute(table, time="month")
