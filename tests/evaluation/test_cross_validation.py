import numpy as np
import pandas as pd
import pytest

import trajecta as tj

FORMULAS = ["updrs2 ~ month + hamd + (1 | id)", "imbalance ~ month + moca + (1 | id)"]
MODEL = tj.MultivariateGLMM(FORMULAS, time="month")
VISITS = tj.datasets.simulate_parkinsons(150, random_state=0)


def validate(visits=VISITS, model=MODEL, **settings):
    return tj.cross_validate(model, visits, **{"n_folds": 3, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def result():
    return validate()


def test_every_model_is_scored_on_the_same_later_visits(result):
    later = VISITS[VISITS["month"] > 0]
    assert result.scores.loc["updrs2"].index.tolist() == ["joint", "uncorrelated", "last value"]
    assert (result.scores["n"] == len(later)).all()
    assert result.forecasts.groupby("id")["fold"].nunique().max() == 1
    scored = result.forecasts.query("outcome == 'updrs2'").merge(later, on=["id", "month"])
    assert (scored["observed"] == scored["updrs2"]).all()
    assert not hasattr(MODEL, "draws_")


def test_scores_follow_their_definitions(result):
    error = (VISITS["updrs2"] - VISITS.groupby("id")["updrs2"].transform("first"))[
        VISITS["month"] > 0
    ]
    last, joint = result.scores.loc["updrs2", "last value"], result.scores.loc["updrs2", "joint"]
    assert last["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert last["absolute_bias"] == last["crps"] == pytest.approx(error.abs().mean())
    assert joint["crps"] < last["crps"]
    assert 0.9 < joint["coverage"] < 0.99
    binary = result.scores.loc["imbalance"]
    np.testing.assert_allclose(binary["brier"], binary["crps"], atol=0.005)
    tests = result.auc_tests.loc["imbalance"]
    np.testing.assert_allclose(tests["auc_b"], binary["auc"][tests.index])
    assert tests["p_value"].between(0, 1).all()


def test_order_ids_and_threads_change_nothing(result):
    shuffled = VISITS.sample(frac=1, random_state=0).assign(id=lambda d: d["id"].str[::-1])
    pd.testing.assert_frame_equal(validate(shuffled, n_jobs=1).scores, result.scores)


def test_later_covariates_are_hidden_unless_asked_for():
    """With the answer in a covariate, any leak would make the forecasts nearly perfect."""
    noise = np.random.default_rng(0).normal(0, 0.1, len(VISITS))
    visits = VISITS.assign(twin=VISITS["updrs2"] + noise)
    model = tj.MultivariateGLMM("updrs2 ~ twin + (1 | id)", time="month")
    hidden = validate(visits, model).scores["rmse"]["updrs2"]
    assert hidden["joint"] == pytest.approx(hidden["last value"], rel=0.02)
    revealed = validate(visits, model, later_covariates=True).scores
    assert revealed["rmse"]["updrs2", "joint"] < 0.15
    assert "after the forecast origin" in revealed.attrs["notes"][0]


def test_no_subject_is_forecast_by_a_fit_that_saw_them(monkeypatch):
    fit, forecast, checked = tj.MultivariateGLMM.fit, tj.MultivariateGLMM.map_forecast_draws, []

    def remember(model, visits):
        model.seen = set(visits["id"])
        return fit(model, visits)

    def check(model, reduce, history, at, *rest):
        checked.append((model.seen & set(at["id"]), history["month"].max(), list(at)))
        return forecast(model, reduce, history, at, *rest)

    monkeypatch.setattr(tj.MultivariateGLMM, "fit", remember)
    monkeypatch.setattr(tj.MultivariateGLMM, "map_forecast_draws", check)
    assert set(validate(origin=20).forecasts["month"]) == {36}
    assert checked == [(set(), 18, ["id", "month"])] * 6


def test_what_cannot_be_forecast_is_counted():
    visits = VISITS.assign(site=np.where(VISITS["male"], "a", "b"))
    complete = visits["id"].value_counts().loc[lambda n: n == 3].index
    visits.loc[visits["id"] == complete[0], "site"] = "rare"
    visits.loc[(visits["id"] == complete[1]) & (visits["month"] == 0), "updrs2"] = np.nan
    result = validate(visits, tj.MultivariateGLMM("updrs2 ~ site + (1 | id)", time="month"))
    assert result.left_out.tolist() == [2, 2]
    assert (result.scores["n"] == (visits["month"] > 0).sum() - 4).all()


def test_unconverged_folds_are_flagged():
    model = tj.MultivariateGLMM(FORMULAS, time="month", sampling=tj.Sampling(max_iterations=20))
    with pytest.warns(tj.ConvergenceWarning):
        assert "NOT CONVERGED in 6 of 6" in repr(validate(model=model).scores)


def test_bad_requests():
    with pytest.raises(tj.DataError, match="after the forecast origin"):
        validate(history_visits=3)
    with pytest.raises(tj.SettingError, match="n_folds"):
        validate(n_folds=1)
    with pytest.raises(tj.SettingError, match="not both"):
        validate(origin=0, history_visits=1)


def test_only_functions_of_time_are_known_in_advance():
    visits = VISITS.assign(square=VISITS["month"] ** 2, dose=VISITS["doi"] * VISITS["month"])
    known = validate(visits, tj.MultivariateGLMM("updrs2 ~ square + (1 | id)", time="month"))
    assert known.scores.attrs["notes"] == [
        "As functions of time, these were known in advance: square."
    ]
    with pytest.raises(tj.DataError, match="'dose' grows at each subject's own rate"):
        validate(visits, tj.MultivariateGLMM("updrs2 ~ dose + (1 | id)", time="month"))


def test_rows_that_the_fits_leave_out_are_reported():
    visits = VISITS.copy()
    later = visits.index[visits["month"] == 36]
    visits.loc[later[:5], "month"] = np.nan
    result = validate(visits, tj.MultivariateGLMM(FORMULAS[0], time="month"))
    assert result.left_out.to_dict() == {"the visit has no time": 5}
    assert "5 row(s) with a value of updrs2 were left out" in result.scores.attrs["notes"][0]
