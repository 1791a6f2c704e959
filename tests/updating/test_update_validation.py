import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.base import clone

import trajecta as tj


@pytest.fixture(scope="module")
def updater(people, publish):
    published = publish(people(300, 1))
    return tj.ModelUpdater("y ~ age + sex + marker", published, n_imputations=3, random_state=0)


@pytest.fixture(scope="module")
def result(updater, cohort):
    return updater.cross_validate(cohort)


def test_only_real_rows_are_scored_and_the_marker_helps(result, updater, cohort):
    predictions, scores = result.predictions, result.scores.xs("estimates", level="coefficients")
    pd.testing.assert_series_equal(predictions["observed"], cohort["y"], check_names=False)
    np.testing.assert_allclose(predictions["published"], updater.published.predict(cohort)["mean"])
    errors = predictions.drop(columns="observed").sub(cohort["y"], axis=0)
    np.testing.assert_allclose(scores["mspe"], (errors**2).mean())
    np.testing.assert_allclose(scores["mape"], errors.abs().mean())
    assert scores["mspe"]["updated"] < 0.9 * scores["mspe"]["published"]


def test_leave_one_out_equals_the_closed_form(updater, cohort):
    fit = smf.ols(updater.formula, cohort[:40]).fit()
    result = clone(updater).set_params(method="bayes").cross_validate(cohort[:40], n_folds=40)
    expected = cohort["y"][:40] - fit.get_influence().resid_press
    np.testing.assert_allclose(result.predictions["cohort only"], expected)


def test_sampled_coefficients_add_their_variance(result, updater, cohort):
    def added(scores):
        return scores["mspe"]["cohort only", "sampled"] - scores["mspe"]["cohort only", "estimates"]

    assert added(result.scores) == pytest.approx(4 / 225, rel=0.25)  # p / n, with unit noise
    assert added(updater.cross_validate(cohort, independent_draws=True).scores) > 10 * 4 / 225


def test_a_held_out_outcome_never_reaches_its_prediction(updater, cohort):
    table = cohort.assign(marker=cohort["marker"].mask(cohort.index % 4 == 0))
    top = table["y"][table["marker"].isna()].idxmax()
    table.loc[top, "y"] = table["y"].max() + 1  # the largest either way, so folds stay the same
    wild = table.assign(y=table["y"].mask(table.index == top, 1000))
    a, b = (updater.cross_validate(t, 3).predictions.loc[top] for t in (table, wild))
    np.testing.assert_allclose(a.drop("observed"), b.drop("observed"))


def test_overlapping_patients_are_not_scored(updater, cohort):
    table = cohort.assign(seen=cohort.index < 90)
    result = clone(updater).set_params(overlap="seen").cross_validate(table, 4)
    assert list(result.predictions.index) == list(range(90, 250))


def test_threads_and_row_order_change_nothing(result, updater, cohort):
    other = clone(updater).set_params(n_jobs=2).cross_validate(cohort[::-1])
    pd.testing.assert_frame_equal(other.scores, result.scores)


def test_tuning_prefers_few_replicates_of_a_wrong_model(updater, cohort):
    wrong = tj.PublishedModel(
        {"Intercept": 0.0, "age": 0.0, "sex[male]": 0.0}, std_errors={"sex[male]": 0.01}
    )
    with pytest.warns(tj.TrajectaWarning, match="does not hold"):
        model = clone(updater).set_params(published=wrong, replicates=[5, 1]).fit(cohort)
    assert model.replicates_ == model.tuning_.idxmin() == 1


def test_plots_show_the_numbers(result):
    figure = tj.plots.calibration(result.predictions, n_groups=5)
    lowest = result.predictions.nsmallest(50, "published").mean()
    np.testing.assert_allclose(
        figure.axes[0].lines[1].get_xydata()[0], lowest[["published", "observed"]]
    )
    errors = tj.plots.prediction_errors(result)
    np.testing.assert_allclose(
        errors.axes[0].lines[0].get_xdata().astype(float), result.scores["mspe"][::2]
    )
    errors.savefig(io.BytesIO())
    plt.close("all")


def test_simulated_cadasil_has_the_papers_figures():
    assert len(tj.datasets.simulate_cadasil()) == 367
    table = tj.datasets.simulate_cadasil(100_000, random_state=0)
    assert "Simulated" in table.attrs["source"]
    effect = smf.ols(tj.datasets.CADASIL_FORMULA, table).fit().params["egfr_7_34"]
    figures = [table["change"].mean(), table["change"].std(), effect]
    np.testing.assert_allclose(figures, [-1.7, 7.8, -1.4], atol=0.15)
    assert table["egfr_7_34"].mean() == pytest.approx(0.332, abs=0.005)


@pytest.mark.parametrize("values", [("rare", "usual"), (1, 0)])
def test_a_lone_category_stays_in_training(values, updater, cohort):
    table = cohort.assign(site=np.where(cohort.index == 7, *values))
    result = clone(updater).set_params(formula="y ~ age + sex + site").cross_validate(table, 3)
    assert list(cohort.index.difference(result.predictions.index)) == [7]
    assert result.scores.attrs["notes"] == ["1 row(s) were not scored: a rare category."]


@pytest.mark.parametrize("method", ["synthetic", "paper"])
def test_the_cadasil_analysis_runs_end_to_end(method):
    formula = tj.datasets.CADASIL_FORMULA
    study = smf.ols(
        formula.removesuffix("+ egfr_7_34"), tj.datasets.simulate_cadasil(290, random_state=1)
    ).fit()
    names = {"I(bpf < 0.863)[T.True]": "bpf < 0.863"}
    published = tj.PublishedModel(
        study.params.rename(names), std_errors=study.bse.rename(names), n=290
    )
    table = tj.datasets.simulate_cadasil(random_state=0)
    table.loc[::20, "lacunes"] = np.nan
    model = tj.ModelUpdater(
        formula, published, method=method, n_imputations=3, engine="native", random_state=0
    )
    assert model.fit(table).with_and_without()["without", "estimate"].isna().sum() == 1
    sources = model.by_source()
    assert (sources["updated", "sd"] < sources["cohort only", "sd"]).all()
    assert model.cross_validate(table, 3).scores["rmspe"].between(6.5, 9).all()
