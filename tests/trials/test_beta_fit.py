"""Fits of BetaProgression. benchmarks/beta_calibration.py is the long version."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from beta_cdisc import cdisc_model, cdisc_visits
from numpy.testing import assert_allclose

import trajecta as tj
from trajecta.datasets import simulate_alzheimers
from trajecta.papers import rogers2012
from trajecta.trials import Parallel
from trajecta.trials.beta import fitting, sampler
from trajecta.trials.beta.camd import REFERENCE_DOSES
from trajecta.trials.beta.population import Moments

BRIEF = tj.Sampling(chains=2, draws=200, min_ess=40, max_r_hat=1.1)
SHORT = tj.Sampling(chains=2, warmup=20, draws=20, max_iterations=20)
VISITS, SUMMARIES = simulate_alzheimers(3, 90, 9, random_state=1)
EFFECTS = [f"effect({drug})" for drug in REFERENCE_DOSES]
short_chains = pytest.mark.filterwarnings("ignore::trajecta.ConvergenceWarning")


def unfitted(**settings):
    usual = {"dropout_time": "last_week", "reference_doses": REFERENCE_DOSES, "sampling": BRIEF}
    return tj.BetaProgression(**usual | settings, random_state=1, n_jobs=1)


@pytest.fixture(scope="module")
def model():
    return unfitted().fit(VISITS, SUMMARIES)


def test_the_published_model_is_recovered(model):
    found, truth = model.summary(), tj.BetaProgression.camd().summary()["estimate"]
    z = (found["mean"] - truth) / found["sd"]
    assert model.converged_ and z.notna().all()
    assert z.abs().max() < 3.5 and 0.6 < np.sqrt((z**2).mean()) < 1.4
    assert "trajecta's own" in " ".join(found.attrs["notes"])
    assert model.study_counts_[["patients", "arms"]].sum().tolist() == [270, 27]


def test_summaries_narrow_the_drug_effects(model):
    alone = unfitted().fit(VISITS).summary()
    assert (model.summary()["sd"][EFFECTS] < 0.7 * alone["sd"][EFFECTS]).all()


def test_the_pseudo_patient_is_flagged_and_raises_the_baseline(model):
    shortcut = unfitted(arm_means="pseudo_patient").fit(VISITS, SUMMARIES)
    ours, theirs = (
        m.summary("points")["estimate"]["baseline~Intercept"] for m in (model, shortcut)
    )
    assert 0.3 < theirs - ours < 1.2 and "biases" in shortcut.notes_[-1]


def test_the_sampler_starts_with_many_precise_means():
    """One of these studies has slopes so varied that the climb to the mode used to get lost."""
    visits, summaries = simulate_alzheimers(10, 340, 73, random_state=1)
    training = unfitted().check(visits, summaries)
    problem, rng = fitting.pose(training, tj.BetaPriors(), True).problem, np.random.default_rng(1)
    assert sampler.start_chains(problem, 83, 1, 20, rng, lambda _: None)[0].step > 0.05


def test_a_slowing_drug_is_recovered_on_a_falling_scale_in_months():
    rng, month = np.random.default_rng(1), np.tile([0, 6, 12, 18, 24], 400)
    who = np.arange(400).repeat(5)
    start, own = rng.normal([1, 0], [0.5, 0.015], (400, 2))[who].T
    share = 1 / (1 + np.exp(-start - (own - 0.05 * (1 - 0.4 * (who % 2))) * month))
    visits = pd.DataFrame({"id": who, "month": month, "drug": np.where(who % 2, "new", "PBO")})
    visits["moca"] = 30 * rng.beta(60 * share, 60 * (1 - share))
    settings = {"bounds": (0, 30), "higher_is_worse": False, "time": "month", "placebo": False}
    fit = tj.BetaProgression("moca", **settings, modifying=["new"], sampling=BRIEF, random_state=1)
    found = fit.fit(visits).summary()
    truth = pd.Series({"slowing(new)": 0.4, "effect(new)": 0, "slope~Intercept": -0.05})
    truth = pd.concat([truth, pd.Series({"sd(slope)": 0.015, "precision": 60})])
    assert ((found["mean"] - truth) / found["sd"]).abs().max() < 3
    assert found["sd"]["slowing(new)"] < 0.08
    assert fit.summary("points")["estimate"]["slope~Intercept"] < -3


def test_another_scale_does_not_inherit_the_bounds_or_direction_of_adas_cog():
    visits = VISITS.assign(moca=30 - VISITS["adas_cog"] * 3 / 7, cdr=VISITS["adas_cog"] / 4)
    with pytest.raises(tj.SettingError, match="Set bounds"):
        tj.BetaProgression("moca").check(visits)
    with pytest.raises(tj.SettingError, match="Set higher_is_worse"):
        tj.BetaProgression("moca", bounds=(0, 30)).check(visits)
    assert tj.BetaProgression("cdr", bounds=(0, 18)).check(visits).specification.higher_is_worse


def test_age_is_refused_as_the_time():
    with pytest.raises(tj.DataError, match="from each patient's baseline"):
        unfitted(time="years").check(VISITS.assign(years=VISITS["age"] - 40 + VISITS["week"] / 52))


@short_chains
def test_changes_given_as_scores_are_noticed():
    means = SUMMARIES.dropna(subset="adas_cog").drop(columns="change")
    with pytest.raises(tj.DataError, match="go in a column 'change'"):
        unfitted().check(VISITS, means.assign(adas_cog=means["week"] / 20))
    with pytest.warns(tj.TrajectaWarning, match="in a column 'change'"):
        unfitted(sampling=SHORT).fit(VISITS, means.query("study == 'S04'").assign(adas_cog=2))


def test_a_trial_that_outlasts_the_data_gets_a_warning(model, tmp_path):
    model.save(tmp_path / "model.trajecta")
    in_days = Parallel({"placebo": None, "drug": "donepezil"}, [84, 168])
    with pytest.warns(tj.TrajectaWarning, match="in the unit of 'week'"):
        tj.TrialSimulator(tj.load(tmp_path / "model.trajecta"), in_days)


def test_a_handful_of_patients_ages_are_not_kept():
    ages = [61.3, 70.2, 74.9, 80.1, 93.4]
    assert not any(str(age) in repr(Moments.of(pd.DataFrame({"age": ages}))) for age in ages)


@short_chains
def test_dropout_that_was_not_fitted_cannot_be_simulated():
    fit = unfitted(dropout_time=None, sampling=SHORT).fit(VISITS)
    with pytest.raises(tj.SettingError, match="no dropout"):
        fit.simulate(fit.virtual_patients(5), [0, 52], dropout=True)


def test_forecasts_of_later_visits_are_calibrated(model):
    early, later = VISITS[VISITS["week"] <= 12], VISITS[VISITS["week"] > 12]
    found = model.forecast(early, later[["id", "week"]], level=0.8, n_draws=400)
    inside = later["adas_cog"].reset_index(drop=True).between(found["lower"], found["upper"])
    assert inside.mean() == pytest.approx(0.8, abs=0.06)


def test_checks_pass_the_models_own_data_and_fail_shifted_data(model):
    check = model.predictive_check(VISITS, SUMMARIES, n_draws=200)
    assert check.coverage["inside"]["single scores"] == pytest.approx(0.9, abs=0.04)
    assert (check.coverage["inside"] > 0.75).all()
    assert check.means.index.equals(SUMMARIES.index)
    for kind in ("scores", "means", "dropout"):
        assert tj.plots.predictive_check(check, kind).axes[0].collections
    plt.close("all")
    moved = VISITS.assign(adas_cog=(VISITS["adas_cog"] + 8).clip(upper=70))
    wrong = model.predictive_check(moved, by="study", n_draws=200)
    assert wrong.coverage["inside"]["statistics of scores"] < 0.3
    with pytest.raises(tj.SettingError, match="show must be"):
        tj.plots.predictive_check(wrong, "means")


@short_chains
def test_validation_never_sees_the_held_out_study():
    own = VISITS["study"] == "S02"
    moved = VISITS.assign(adas_cog=VISITS["adas_cog"].mask(own, VISITS["adas_cog"] / 2))
    first, second = (
        unfitted(sampling=SHORT).validate(table, SUMMARIES, held_out="S02", n_draws=300)
        for table in (VISITS, moved)
    )
    assert first.coverage["count"]["single scores"] == own.sum()
    assert "Predicted as a new study: S02." in first.notes
    assert_allclose(first.scores["predicted"], second.scores["predicted"])
    assert first.coverage["inside"]["single scores"] > 0.8
    assert second.coverage["inside"]["statistics of scores"] < 0.3


@short_chains
def test_the_order_and_dtypes_of_summaries_change_nothing():
    other = SUMMARIES.sample(frac=1, random_state=0).iloc[:, ::-1].convert_dtypes()
    first, second = (unfitted(sampling=SHORT).fit(VISITS, s).summary() for s in (SUMMARIES, other))
    assert_allclose(first["estimate"], second["estimate"], rtol=1e-9)
    assert not first.attrs["converged"] and "NOT CONVERGED" in first.attrs["notes"][0]


@short_chains
def test_it_can_be_compared_with_other_forecasters():
    model = tj.BetaProgression(slope="mmse", sampling=SHORT)
    league = tj.compare_forecasters({"beta": model}, VISITS, n_folds=3, n_draws=50, random_state=1)
    assert "beta" in league.scores.reset_index()["model"].tolist()


def test_the_cdisc_pilot_converges_and_needs_dropout_by_arm(shared):
    visits = cdisc_visits(shared / "data")
    model = cdisc_model().fit(visits)
    found, inside = model.summary(), model.predictive_check(visits).coverage["inside"]
    assert model.converged_ and found["lower"]["dropout~drug[Xanomeline]"] > 0.5
    # A straight line through the logits of the baseline scores gives these.
    assert_allclose(found["estimate"][:2], [-1.24, -0.168], rtol=0.04)
    assert inside["single scores"] == pytest.approx(0.9, abs=0.03) and inside["dropout"] > 0.8
    pooled = cdisc_model(by_arm=False, sampling=BRIEF).fit(visits)
    assert pooled.predictive_check(visits).coverage["inside"]["dropout"] < 0.5


def test_a_file_saved_earlier_opens():
    model = tj.load(Path(__file__).with_name("saved") / "beta-2.trajecta")
    assert model.summary()["estimate"]["baseline~mmse"] == pytest.approx(-0.130246, rel=1e-5)
    patients = model.virtual_patients(5, random_state=1)
    assert len(model.simulate(patients, [0, 12], 1, regimen="donepezil")) == 10
    assert model.forecast(VISITS[:3], [52])["mean"].between(0, 70).all()


def test_the_published_model_can_be_saved(tmp_path):
    model = tj.BetaProgression.camd()
    model.save(tmp_path / "camd.trajecta")
    first, second = (
        m.simulate(m.virtual_patients(9, None, 1), [0, 9], 1)
        for m in (model, tj.load(tmp_path / "camd.trajecta"))
    )
    pd.testing.assert_frame_equal(first, second)


def changed(table, row, **cells):
    return table.assign(
        **{name: table[name].mask(table.index == row, v) for name, v in cells.items()}
    )


@pytest.mark.parametrize(
    ("visits", "summaries", "message"),
    [
        (changed(VISITS, 7, adas_cog=70.5), None, "'adas_cog'.*outside 0 to 70.*row 7"),
        (changed(VISITS, 7, drug="galantamine"), None, "'drug'.*change.*row 7"),
        (changed(VISITS, 7, dropped=2), None, "'dropped'.*row 7"),
        (VISITS.assign(dropped=0), None, "no dropout"),
        (VISITS.assign(week=VISITS["week"] + 4000), None, "from each patient's baseline"),
        (VISITS.replace("donepezil", "donepzil"), None, "Row .* unknown drug 'donepzil'"),
        (VISITS, changed(SUMMARIES, 4, n=np.nan), "'n'.*without a sample size.*row 4"),
        (VISITS, SUMMARIES.drop(columns="n"), "'n'"),
        (VISITS, changed(SUMMARIES, 4, adas_cog=-1), "outside 0 to 70.*row 4"),
        (VISITS, changed(SUMMARIES, 4, female=55), "'female'.*row 4.*fraction"),
        (VISITS.assign(female=VISITS["female"] + 1), SUMMARIES, "'female'.*coding"),
        (VISITS, changed(SUMMARIES, 4, week=0), "twice for one arm"),
        (VISITS, changed(SUMMARIES, 0, **{"apoe4[1]": 40}), "row 0.*add up to 1"),
        (VISITS, SUMMARIES.replace("S04", "S01"), "count twice"),
    ],
)
def test_bad_input_is_named(visits, summaries, message):
    with pytest.raises(tj.DataError, match=message):
        unfitted().fit(visits, summaries)


def test_a_study_that_is_not_there_cannot_be_held_out():
    with pytest.raises(tj.DataError, match="Cannot hold out 'S99'"):
        unfitted().validate(VISITS, held_out="S99")


def test_the_paper_is_refitted_to_data_like_its_own(monkeypatch):
    monkeypatch.setattr(rogers2012, "_PATIENTS", rogers2012._STUDIES)
    table = tj.papers.reproduce("rogers2012", VISITS).set_index("quantity")
    assert table.loc["baseline~mmse", "published"] == -0.1251
    assert table.loc["baseline~mmse", "ours"] == pytest.approx(-0.1251, abs=0.02)
    assert table.loc["effect(donepezil)", "verdict"] == "not comparable"
