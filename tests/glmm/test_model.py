import pickle

import numpy as np
import pandas as pd
import pytest
from forecast_calibration import FORMULAS
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import trajecta as tj
from trajecta.glmm import sampling


def test_summary_is_labelled_and_states_its_engine(fitted):
    summary = fitted.summary()
    assert list(summary) == [
        "estimate",
        "sd",
        "lower",
        "upper",
        "mean",
        "ess_bulk",
        "ess_tail",
        "r_hat",
    ]
    assert {"score~year", "sigma(score)", "cor(score~year,imbalance~Intercept)"} < set(
        summary.index
    )
    assert "Engine: native (trajecta" in repr(summary)
    assert "Engine: native" in summary[:2]._repr_html_()
    assert fitted.families_ == {"score": "gaussian", "falls": "poisson", "imbalance": "bernoulli"}
    assert fitted.draws_["score~year"].shape[0] == 4
    assert np.median(fitted.draws_["score~year"]) == pytest.approx(
        summary["estimate"]["score~year"]
    )


def test_row_order_column_order_ids_names_and_threads_change_no_draw(cohort, fitted, make_model):
    names = {"score": "1st score", "year": "years since BL", "age": "stop('x'); <b>"}
    visits = cohort.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=names)
    visits["id"] = [f"P{-i}" for i in visits["id"]]
    visits.index = ["same"] * len(visits)
    before, formulas = visits.copy(), FORMULAS
    for old, new in names.items():
        formulas = [formula.replace(old, f"`{new}`") for formula in formulas]
    model = make_model(formulas, families={"falls": "poisson"}, time=names["year"], n_jobs=1)
    np.testing.assert_array_equal(model.fit(visits).summary(), fitted.summary())
    pd.testing.assert_frame_equal(visits, before)


@pytest.mark.parametrize("engine", ["native", pytest.param("mixak", marks=pytest.mark.mixak)])
@pytest.mark.parametrize("factor", [1000, 1e-6])
def test_units_change_nothing_else(engine, factor, cohort, make_model, assert_same_posterior):
    formulas = [FORMULAS[0], FORMULAS[2]]
    plain = make_model(formulas, engine=engine).fit(cohort).summary()
    visits = cohort.assign(
        score=cohort["score"] * factor, age=cohort["age"] * factor, year=cohort["year"] / factor
    )
    scaled = make_model(formulas, engine=engine, random_state=1).fit(visits).summary()
    for label in scaled.index[~scaled.index.str.startswith("cor")]:
        power = ("score" in label) - ("age" in label) + ("year" in label)
        scaled.loc[label, ["mean", "sd"]] /= factor**power
    assert_same_posterior(scaled, plain)


def test_time_as_a_calendar_year_gives_the_same_forecast(cohort, fitted, make_model):
    shifted = cohort.assign(year=cohort["year"] + 2015)
    expected = fitted.forecast(cohort[:3], [6])
    forecast = make_model().fit(shifted).forecast(shifted[:3], [2021])
    width = expected["mean_upper"] - expected["mean_lower"]
    assert ((forecast["mean"] - expected["mean"]).abs() < 0.04 * width).all()


def test_order_of_formulas_only_reorders(cohort, fitted, make_model, assert_same_posterior):
    backwards = make_model(FORMULAS[::-1], families={"falls": "poisson"}).fit(cohort).summary()
    assert "cor(imbalance~Intercept,score~year)" in backwards.index
    common = fitted.summary().index.intersection(backwards.index)
    assert_same_posterior(backwards.loc[common], fitted.summary().loc[common])


def test_uncorrelated_model_equals_separate_fits(cohort, make_model, assert_same_posterior):
    together = make_model(correlated=False).fit(cohort).summary()
    assert together.index.str.startswith("cor").sum() == 2
    alone = make_model(FORMULAS[0], random_state=1).fit(cohort).summary()
    assert_same_posterior(together.loc[alone.index], alone)


def test_nullable_and_categorical_dtypes_read_like_plain_ones(cohort, fitted, make_model):
    visits = cohort.convert_dtypes().astype({"id": "category", "imbalance": "boolean"})
    visits["score"] = visits["score"].astype(object)
    np.testing.assert_array_equal(make_model().fit(visits).summary(), fitted.summary())


def test_a_two_valued_outcome_is_bernoulli_unless_told(cohort, make_model):
    visits = cohort.assign(status=np.where(cohort["imbalance"], "case", "Control"))
    plain = make_model("imbalance ~ year + (1 | id)").fit(visits).summary()
    chosen = make_model("status[case] ~ year + (1 | id)").fit(visits)
    np.testing.assert_array_equal(chosen.summary(), plain)
    default = make_model("status ~ year + (1 | id)").fit(visits)
    assert default.summary().loc["status~year", "upper"] < 0
    assert "1 means 'Control'" in default.notes_[0]
    assert "1 means 'Control'" in default.forecast(visits[:2], [3])["note"][0]
    told = make_model("imbalance ~ year + (1 | id)", families={"imbalance": "gaussian"})
    assert "sigma(imbalance)" in told.fit(visits).draws_


def test_rows_left_out_are_counted(cohort, make_model):
    visits = cohort.copy()
    visits.loc[:9, "score"] = np.nan
    visits.loc[8:11, "age"] = np.nan
    with pytest.warns(tj.TrajectaWarning, match="gaps in: age"):
        model = make_model().fit(visits)
    assert model.row_counts_.loc["score"].tolist() == [118, 588, 10, 2]
    assert model.row_counts_.loc["falls"].tolist() == [120, 596, 0, 4]


def test_priors_are_in_the_users_units(cohort, make_model):
    """The closed form: a normal prior times a nearly normal likelihood."""
    formula = FORMULAS[0]
    for label in ("score~age", "score~Intercept"):
        mean, sd = make_model(formula).fit(cohort).summary().loc[label, ["mean", "sd"]]
        priors = tj.Priors(coefficients={label: (mean + 2 * sd, sd)})
        pulled = make_model(formula, priors=priors).fit(cohort).summary().loc[label]
        assert pulled["mean"] == pytest.approx(mean + sd, abs=0.1 * sd)
        assert pulled["sd"] == pytest.approx(sd / np.sqrt(2), rel=0.07)


def test_scale_priors_are_in_the_users_units(cohort, make_model):
    scales = {"sigma(score)": 7.0, "sd(score~year)": 0.3, "sd(score~Intercept)": 9.0}
    sure = 1e6  # with shape / rate = df, each variance concentrates at its size squared
    priors = tj.Priors(scales=scales, effect_df=sure, residual_df=sure, shape=100 * sure, rate=100)
    summary = make_model(FORMULAS[0], priors=priors).fit(cohort).summary()
    np.testing.assert_allclose(summary["mean"][list(scales)], list(scales.values()), rtol=0.01)


def test_a_fit_that_hits_the_cap_is_flagged_everywhere(cohort, make_model):
    model = make_model(sampling=tj.Sampling(max_iterations=40))
    with pytest.warns(tj.ConvergenceWarning, match="NOT CONVERGED"):
        model.fit(cohort)
    assert not model.converged_
    assert model.n_iter_ == 240
    assert "NOT CONVERGED" in repr(model.summary())
    assert model.forecast(cohort[:2], [5])["note"].str.startswith("NOT CONVERGED").all()
    for figure in (tj.plots.forest(model), tj.plots.trace(model)):
        assert "NOT CONVERGED" in figure.get_suptitle()


def test_long_runs_reach_their_target_in_bounded_memory(cohort, make_model):
    model = make_model(FORMULAS[0], sampling=tj.Sampling(min_ess=12_000)).fit(cohort)
    assert model.summary()["ess_bulk"].min() >= 12_000
    assert model.draws_["score~year"].shape[1] <= 8000 < model.n_iter_


def test_clone_and_pickle(cohort, fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).summary()
    copy = pickle.loads(pickle.dumps(fitted))
    pd.testing.assert_frame_equal(copy.forecast(cohort[:3], [6]), fitted.forecast(cohort[:3], [6]))


def test_progress_is_shown_on_request(cohort, make_model, capsys):
    make_model(FORMULAS[0]).fit(cohort)
    assert capsys.readouterr() == ("", "")
    make_model(FORMULAS[0], progress=True).fit(cohort)
    assert "100%" in capsys.readouterr().err


def test_without_mixak_auto_is_native_and_naming_it_says_how_to_install(
    cohort, make_model, monkeypatch
):
    monkeypatch.setattr(sampling, "r_package_problem", lambda _: "Run `make r`.")
    assert make_model(FORMULAS[0], engine="auto").fit(cohort).engine_ == "native"
    with pytest.raises(tj.EngineError, match="make r"):
        make_model(engine="mixak").fit(cohort)


@pytest.mark.parametrize(
    "formula",
    ["score ~ 0 + year + (1 | id)", "score ~ (year | id)", "score ~ offset(age) + (1 | id)"],
)
def test_what_mixak_cannot_fit_goes_to_native(formula, cohort, make_model):
    assert make_model(formula, engine="auto").fit(cohort).engine_ == "native"
    with pytest.raises(tj.EngineError, match="cannot fit this model"):
        make_model(formula, engine="mixak").fit(cohort)
