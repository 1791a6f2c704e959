import numpy as np
import pandas as pd
import pytest
from forecast_calibration import FORMULAS, calibration_table, simulate_cohort
from scipy import stats
from scipy.special import expit, softmax

import trajecta as tj
from trajecta.glmm import forecast as forecast_module

EFFECTS = ["score~Intercept", "score~year", "falls~Intercept", "falls~year", "imbalance~Intercept"]
# In a large cohort, the parameters' own error is a small part of a forecast's.
BRIEF = tj.Sampling(chains=2, warmup=100, draws=200, min_ess=20, max_r_hat=1.2)
COLUMNS = [
    "id",
    "year",
    "outcome",
    "mean",
    "median",
    "lower",
    "upper",
    "mean_lower",
    "mean_upper",
    "note",
]


def test_new_patients_forecasts_are_calibrated_and_sharpen():
    table = calibration_table(seed=0, n_draws=399, sampling=BRIEF)
    assert table.loc["score", "coverage"].between(0.93, 0.97).all()
    assert table["pit_p"].min() > 0.01 / len(table)
    for _, scores in table.groupby("outcome"):
        assert (np.diff(scores["crps"]) < 0).all()


def weighted_expectations(model, history, year):
    """An independent forecast: effects from their prior, weighted by the history's likelihood."""
    rng, results = np.random.default_rng(0), []
    pooled = pd.DataFrame({label: draws.ravel() for label, draws in model.draws_.items()})
    for _, theta in pooled.sample(400, random_state=0).iterrows():
        correlation = np.eye(5)
        for r, c in zip(*np.triu_indices(5, 1), strict=True):
            correlation[r, c] = correlation[c, r] = theta[f"cor({EFFECTS[r]},{EFFECTS[c]})"]
        sd = theta[[f"sd({effect})" for effect in EFFECTS]].to_numpy()
        b = rng.standard_normal((5000, 5)) @ np.linalg.cholesky(correlation).T * sd
        t = np.append(history["year"], year)
        x = np.array([np.ones(t.size), t, np.full(t.size, history["age"].iloc[0])])
        score, falls, imbalance = (
            theta[[f"{name}~Intercept", f"{name}~year", f"{name}~age"]].to_numpy() @ x
            + effects @ x[: effects.shape[1]]
            for name, effects in zip(model.families_, np.split(b, [2, 4], axis=1), strict=True)
        )
        log_weight = (
            np.nansum(stats.norm.logpdf(history["score"], score[:, :-1], theta["sigma(score)"]), 1)
            + np.nansum(stats.poisson.logpmf(history["falls"], np.exp(falls[:, :-1])), 1)
            + np.nansum(stats.bernoulli.logpmf(history["imbalance"], expit(imbalance[:, :-1])), 1)
        )
        ends = np.array([score[:, -1], falls[:, -1], expit(imbalance[:, -1])])
        results.append(np.array([ends, ends**2]) @ softmax(log_weight))
    mean, square = np.mean(results, axis=0)
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize(
    "values",
    [
        {"score": [12, 17], "falls": [3, 1], "imbalance": [0, 1]},
        {"score": np.nan, "falls": 0, "imbalance": 0},
        {"score": np.nan, "falls": np.nan, "imbalance": 1},
        {"score": [19, np.nan], "falls": np.nan, "imbalance": np.nan},
        {"score": np.nan, "falls": np.nan, "imbalance": np.nan},
    ],
)
def test_forecast_matches_importance_sampling(values, fitted):
    history = pd.DataFrame({"id": "new", "year": [0, 1.2], "age": 70} | values)
    expected = fitted.forecast_draws(history, [3], n_draws=10_000).expected.copy()
    expected[:, 1] = np.log(expected[:, 1])
    mean, sd = weighted_expectations(fitted, history, 3)
    assert (np.abs(expected.mean(axis=0) - mean) / sd).max() < 0.06
    np.testing.assert_allclose(expected.std(axis=0), sd, rtol=0.04)


def test_layout_follows_the_request(cohort, fitted):
    table = fitted.forecast(cohort[cohort["id"].isin([7, 2])][::-1], at=[9, 3])
    assert list(table) == COLUMNS
    assert table["id"].tolist() == [7] * 6 + [2] * 6
    assert table["year"].tolist()[:6] == [9, 9, 9, 3, 3, 3]
    assert table["outcome"].tolist()[:3] == ["score", "falls", "imbalance"]
    assert table.attrs["engine"].startswith("native")
    assert table["note"].str.contains("Outside the times").tolist() == (table["year"] == 9).tolist()
    score = table[table["outcome"] == "score"]
    assert (
        score[["lower", "mean_lower", "mean", "mean_upper", "upper"]].diff(axis=1).min(axis=1) > 0
    ).all()
    assert (
        (table.loc[table["outcome"] != "score", ["median", "lower", "upper"]] % 1 == 0).all().all()
    )


def test_forecast_does_not_depend_on_order_ids_or_threads(cohort, fitted, monkeypatch):
    monkeypatch.setattr(forecast_module, "_VALUES_PER_BATCH", 10_000)
    history = cohort[:100]
    first = fitted.forecast(history, [5, 6], n_draws=200)
    monkeypatch.setattr(fitted, "n_jobs", 1)
    shuffled = history.sample(frac=1, random_state=0).assign(id=lambda d: -d["id"])
    second = fitted.forecast(shuffled, [5, 6], n_draws=200).assign(id=lambda d: -d["id"])
    pd.testing.assert_frame_equal(second.sort_values("id", kind="stable", ignore_index=True), first)
    draws = fitted.forecast_draws(history, [5, 6], 200)
    pd.testing.assert_frame_equal(draws.summarise(), first)


def test_one_outcome_informs_the_others_only_in_the_joint_model(cohort, fitted, make_model):
    history = pd.DataFrame({"id": ["low", "high"], "year": 0, "age": 65, "score": [2, 22]})

    def gap(model):
        table = model.forecast(history, [1]).set_index(["outcome", "id"])["mean"]
        return table["imbalance", "high"] - table["imbalance", "low"]

    assert gap(fitted) > 0.15
    assert abs(gap(make_model(correlated=False).fit(cohort))) < 0.04


def test_parameter_uncertainty_is_shared_between_patients(cohort, make_model):
    model = make_model(FORMULAS[0]).fit(cohort)
    at = pd.DataFrame({"id": range(3000), "year": 0, "age": 0})
    draws = model.forecast_draws(None, at, 1000)
    assert draws.rows["note"].eq("No earlier outcomes.").all()
    uncertainty = model.summary().loc["score~Intercept", "sd"]
    assert draws.expected.mean(axis=1).std() == pytest.approx(uncertainty, rel=0.1)


@pytest.fixture(scope="module")
def with_moving_covariates(cohort, make_model):
    visits = cohort.assign(age=cohort["age"] + cohort["year"], square=cohort["year"] ** 2)
    visits["mood"] = np.random.default_rng(0).normal(size=len(visits))
    visits["score"] += 3 * visits["mood"] + visits["age"]
    return visits, make_model("score ~ age + mood + (1 + year | id)").fit(visits)


def test_covariates_are_carried_forward_and_age_advances(with_moving_covariates):
    visits, model = with_moving_covariates
    history = visits[:3]
    at = pd.DataFrame({"id": [0], "year": 4.0})
    given = at.assign(age=history["age"][0] + 4, mood=history["mood"][2])
    filled, explicit = model.forecast(history, at), model.forecast(history, given)
    np.testing.assert_allclose(filled[COLUMNS[3:-1]], explicit[COLUMNS[3:-1]])
    assert filled["note"][0] == "Carried forward: mood. Advanced with time: age."
    assert explicit["note"][0] == ""


def test_a_covariate_computed_from_time_is_never_held_still(with_moving_covariates, make_model):
    visits, _ = with_moving_covariates
    model = make_model("score ~ year + square + (1 | id)").fit(visits)
    with pytest.raises(tj.DataError, match="'square' is computed from time"):
        model.forecast(visits[:3], [4])


def test_time_in_a_spline_and_an_interaction(cohort, make_model):
    visits = cohort.assign(arm=np.where(cohort["id"] % 2, "drug", "placebo"))
    bend = np.where(visits["arm"] == "drug", 6 * (visits["year"] - 2) ** 2, 0)
    formula = "score ~ bs(year, df=4) * arm + (1 | id)"
    model = make_model(formula).fit(visits.assign(score=visits["score"] + bend))
    patients = pd.DataFrame({"id": [1, 2], "arm": ["drug", "placebo"]})
    means = model.forecast(patients, [0, 2, 4])["mean"].to_numpy().reshape(2, 3)
    np.testing.assert_allclose(np.diff(means[0] - means[1]), [-24, 24], atol=2.5)


def test_simulated_patients_resemble_the_truth(make_model):
    rng = np.random.default_rng(3)
    truth = simulate_cohort(1000, rng)
    model = make_model(sampling=BRIEF).fit(truth)
    patients = truth[truth["visit"] == 0]
    simulated = model.simulate(patients, [0, 1, 2, 3, 4], random_state=0)
    assert list(simulated) == ["id", "year", "age", "score", "falls", "imbalance"]
    outcomes = list(model.families_)
    np.testing.assert_allclose(simulated[outcomes].mean(), truth[outcomes].mean(), rtol=0.2)
    np.testing.assert_allclose(simulated[outcomes].corr(), truth[outcomes].corr(), atol=0.1)
    first = simulated[simulated["year"] == 0]
    assert abs(np.corrcoef(first["score"], patients["score"])[0, 1]) < 0.15  # they are new people
