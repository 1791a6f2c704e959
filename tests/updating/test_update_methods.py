import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import updating_coverage
from scipy import optimize
from scipy.special import expit
from updating_coverage import Scenario

import trajecta as tj

ORDER = ["Intercept", "age", "sex[T.male]"]
SHARING = ["synthetic", "constrained", "bayes"]


def in_sds(a, b):
    return ((a["estimate"] - b["estimate"]) / b["sd"]).abs().max()


def test_cohort_only_equals_statsmodels(cohort, people, publish, update):
    for outcome, fit in [
        ("y", smf.ols("y ~ age + sex + marker", cohort).fit()),
        ("event", smf.logit("event ~ age + sex + marker", cohort).fit(disp=0)),
    ]:
        model = update(
            publish(people(300, 1), outcome), f"{outcome} ~ age + sex + marker", method="cohort"
        )
        expected = pd.concat([fit.params, fit.bse, fit.conf_int(), fit.pvalues], axis=1)
        np.testing.assert_allclose(
            model.summary().iloc[:, :5], expected.loc[[*ORDER, "marker"]], rtol=1e-6
        )
        frame = fit.get_prediction(cohort[:5]).summary_frame()
        ours = model.predict(cohort[:5])
        columns = ["mean", "mean_lower", "mean_upper"] + ["lower", "upper"] * (outcome == "y")
        theirs = frame.drop(columns=frame.columns[1])
        np.testing.assert_allclose(ours[columns], theirs, rtol=1e-6)


def test_bayes_equals_the_linear_closed_form(cohort, people, publish, update):
    published = publish(people(160, 1), covariance=True)
    full, reduced = (
        smf.ols("y ~ age + sex + marker", cohort).fit(),
        smf.ols("y ~ age + sex", cohort).fit(),
    )
    own = reduced.cov_params().loc[ORDER, ORDER]
    shared = own * full.scale / reduced.scale
    order = [name.replace("T.", "") for name in ORDER]
    gain = shared.to_numpy() @ np.linalg.inv(
        own.to_numpy() + published.covariance.loc[order, order]
    )
    gap = published.coefficients[order].to_numpy() - reduced.params[ORDER].to_numpy()
    model = update(published, method="bayes")
    expected = [*(full.params[ORDER] + gain @ gap), full.params["marker"]]
    variance = np.diag(full.cov_params().loc[ORDER, ORDER].to_numpy() - gain @ shared.to_numpy())
    summary = model.summary()
    assert np.abs((summary["estimate"] - expected) / summary["sd"]).max() < 0.01
    np.testing.assert_allclose(summary["sd"], [*np.sqrt(variance), full.bse["marker"]], rtol=0.005)


def test_partial_regression_equals_its_definition(cohort, people, publish, update):
    published = publish(people(160, 1))
    marker = smf.ols("marker ~ age + sex", cohort).fit()
    residuals = cohort["y"] - published.predict(cohort)["mean"]
    effect = residuals @ marker.resid / (marker.resid @ marker.resid)
    old = published.coefficients.rename({"sex[male]": ORDER[2]}) - effect * marker.params
    ours = update(published, method="partial").summary()["estimate"]
    np.testing.assert_allclose(ours, [*old[ORDER], effect], rtol=1e-8)


def test_constrained_likelihood_equals_a_direct_maximisation(people, update):
    """Over the coefficients and a probability for each row, under the published constraint."""
    small = people(40, 3).assign(age=lambda d: (d["age"] - 60) / 10)
    z, y = np.column_stack([np.ones(40), small["age"], small["marker"]]), small["event"].to_numpy()
    wanted = expit(z[:, :2] @ [-0.2, 0.6])

    def constraints(v):
        return np.append((v[3:] * (expit(z @ v[:3]) - wanted)) @ z[:, :2], v[3:].sum() - 40)

    best = optimize.minimize(
        lambda v: np.sum(np.logaddexp(0, z @ v[:3]) - y * (z @ v[:3]) - np.log(v[3:])),
        np.r_[-0.2, 0.6, 0.1, np.ones(40)],
        method="SLSQP",
        bounds=[(None, None)] * 3 + [(1e-3, None)] * 40,
        constraints={"type": "eq", "fun": constraints},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    exact = tj.PublishedModel({"Intercept": -0.2, "age": 0.6}, n=10**12, decimals=12)
    ours = update(exact, "event ~ age + marker", small, method="constrained").summary()
    np.testing.assert_allclose(ours["estimate"], best.x[:3], atol=1e-5)


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_efficient_methods_agree_in_large_samples(outcome, people, publish, update):
    formula, table = f"{outcome} ~ age * marker + sex", people(4000, 2)
    table["marker"] = np.exp(table["marker"] / 2) if outcome == "y" else table["marker"]
    published = publish(people(8000, 1), outcome)
    synthetic, constrained, bayes = (
        update(published, formula, table, method=m).summary() for m in SHARING
    )
    assert max(in_sds(synthetic, bayes), in_sds(constrained, bayes)) < 0.25
    np.testing.assert_allclose(synthetic["sd"], bayes["sd"], rtol=0.05)


@pytest.mark.parametrize("binary", [False, True])
def test_default_intervals_cover_and_beat_the_cohort_alone(binary):
    scenario = Scenario(160, binary, n_old=4)
    runs = [updating_coverage.run(scenario, seed) for seed in range(100)]
    means = pd.concat(runs).groupby(level=0).mean()
    assert 0.92 <= means["covered"].mean() <= 0.98
    assert means["error"][:"x4"].drop("marker").div(means["alone"]).mean() < 0.9


def test_synthetic_rows_weigh_no_more_than_the_study(people, publish, update):
    assert 100 < update(publish(people(160, 1))).synthetic_weight_ <= 160
    assert update(publish(people(20_000, 1))).synthetic_weight_ == 5 * 250


def test_the_papers_procedure_counts_synthetic_rows_as_people(people, publish, update):
    published = publish(people(160, 1))
    paper, sound = update(published, method="paper"), update(published)
    assert paper.synthetic_weight_ == 5 * 250
    assert "too small" in repr(paper.summary())
    old = paper.by_source()
    np.testing.assert_allclose(old["updated", "sd"] / old["cohort only", "sd"], 6**-0.5, rtol=0.12)
    assert paper.summary()["sd"]["age"] < 0.7 * sound.summary()["sd"]["age"]


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_overlapping_patients_count_once(outcome, cohort, people, publish, update):
    """Then the update without the marker is the fit to everyone, each once."""
    others = people(150, 1)
    published = publish(pd.concat([cohort[:120], others]), outcome, covariance=True)
    everyone = publish(pd.concat([cohort, others]), outcome).table()
    table, formula = cohort.assign(seen=cohort.index < 120), f"{outcome} ~ age + sex + marker"
    marked = update(published, formula, table, overlap="seen").by_source()["updated"]
    assert in_sds(marked, everyone) < 0.3
    np.testing.assert_allclose(marked["sd"], everyone["sd"][marked.index], rtol=0.05)
    unmarked = update(published, formula, table).by_source()["updated"]
    assert (unmarked["sd"] < 0.92 * marked["sd"]).all()


def test_another_intercept_is_detected_and_can_be_left_out(people, publish, update):
    study = people(1000, 1)
    same, shifted = publish(study), publish(study.assign(y=study["y"] + 2))
    with pytest.warns(tj.TrajectaWarning, match="separate_intercept=True"):
        tests = update(shifted).compatibility_["p_value"]
    assert tests.iloc[0] < 1e-10 < 0.01 < tests["slopes"]
    for method in [*SHARING, "partial"]:
        a, b = (update(p, method=method, separate_intercept=True) for p in (same, shifted))
        np.testing.assert_allclose(a.summary(), b.summary(), rtol=1e-5)
    alone = update(shifted, method="cohort").summary()
    assert in_sds(update(shifted, method="empirical_bayes").summary(), alone) < 0.2


def test_gaps_in_the_cohort_are_imputed_and_widen_the_errors(cohort, people, publish, update):
    published, table = publish(people(300, 1)), cohort.copy()
    table.loc[::3, "marker"], table.loc[::10, "sex"], table.loc[:4, "y"] = np.nan, None, np.nan
    complete, model = update(published).summary(), update(published, table=table)
    assert (model.row_counts_["outcome_missing"], model.row_counts_["rows_used"]) == (5, 245)
    assert 0.15 < model.summary()["fmi"]["marker"] < 0.6
    assert model.summary()["sd"]["marker"] > complete["sd"]["marker"]
    assert in_sds(model.summary(), complete) < 2


@pytest.mark.parametrize("method", [*SHARING, "partial", "empirical_bayes"])
def test_units_order_and_reference_level_change_nothing(method, cohort, people, publish, update):
    study = people(300, 1)

    def changed(table):
        sex = pd.Categorical(table["sex"], ["male", "female"])
        return table.assign(
            y=table["y"] * 1000, age=table["age"] * 365, marker=table["marker"] / 1e4, sex=sex
        )

    plain = update(publish(study, covariance=True), method=method)
    shuffled = changed(cohort).sample(frac=1, random_state=0)
    other = update(publish(changed(study), covariance=True), table=shuffled, method=method)
    difference = other.predict(changed(cohort)) / 1000 - plain.predict(cohort)
    assert difference.abs().max(axis=None) < (0.02 if method == "synthetic" else 1e-4)
    reordered = update(publish(study, covariance=True), table=cohort[::-1], method=method)
    pd.testing.assert_frame_equal(reordered.summary(), plain.summary())


@pytest.mark.r("mice")
def test_the_papers_procedure_runs_on_mice(people, publish, update):
    published = publish(people(300, 1))
    in_r, native = (update(published, method="paper", engine=e) for e in ("auto", "native"))
    assert in_r.engine_ == "mice"
    assert in_sds(in_r.summary(), native.summary()) < 1


def test_rounding_a_coefficient_does_not_move_every_prediction(cohort, update):
    """Age's true effect without the marker is 0.065, and either rounding is worth 0.3 at 60."""
    for age in (0.06, 0.07):
        published = tj.PublishedModel({"Intercept": -4.4, "age": age, "sex[male]": 0.6}, n=5000)
        model = update(published)
        assert model.compatibility_["p_value"].min() > 0.01
        assert abs(model.predict(cohort)["mean"].mean() - cohort["y"].mean()) < cohort["y"].sem()


def test_a_coefficient_that_the_study_barely_estimated_gets_little_weight(people, publish, update):
    study = people(1000, 1)
    study = pd.concat([study.query("sex == 'female'"), study.query("sex == 'male'")[:3]])
    table = update(publish(study)).by_source(new_predictors=True)
    assert (table["updated", "sd"] <= 1.01 * table["cohort only", "sd"]).all()
