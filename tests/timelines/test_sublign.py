import subprocess
import sys
from importlib.util import find_spec

import flexible_cohorts as cohorts
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import trajecta as tj
from trajecta.timelines.sublign import SubLign

OUTCOMES = ["marker", "score", "volume"]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed.")


@pytest.fixture(scope="module")
def model():
    visits = cohorts.subtype_cohort(200, 1)
    visits[OUTCOMES] = visits[OUTCOMES].mask(np.random.default_rng(1).random((1000, 3)) < 0.1)
    visits = visits[(visits["id"] >= 10) | (visits["time"] == 0)]
    return SubLign(OUTCOMES, random_state=1).fit(visits)


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(sys, "path", [])  # all else is imported already
    monkeypatch.delitem(sys.modules, "trajecta.timelines.sublign_network", raising=False)
    with pytest.raises(tj.EngineError, match=r"pip install '.\[torch\]'"):
        SubLign(OUTCOMES).fit(cohorts.subtype_cohort(20, 1))


@needs_torch
def test_naming_the_model_does_not_import_torch():
    code = "import sys, trajecta; trajecta.SubLign; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@needs_torch
def test_new_patients_subtypes_and_delays_are_recovered(model):
    new = cohorts.subtype_cohort(100, 2)
    truth = new.groupby("id").first()
    assert model.converged_
    for found in (model.encode(new), model.individual_parameters(new)):
        assert adjusted_rand_score(truth["kind"], found["subtype"]) > 0.9
        assert np.corrcoef(truth["delay"], found["delay"])[0, 1] > 0.98
        assert np.polyfit(truth["delay"], found["delay"], 1)[0] == pytest.approx(1, abs=0.1)


@needs_torch
def test_each_subtypes_curves_are_recovered(model):
    new, ages = cohorts.subtype_cohort(100, 2), np.linspace(1, 12, 12)
    errors = model.stage(new)["stage"] - new["time"] - new["delay"]
    for kind in (0, 1):
        truth = pd.DataFrame(cohorts.subtype_curves(ages, np.array(kind))).to_numpy()
        found = model.curves(ages + errors[new["kind"] == kind].mean(), subtype=kind + 1)
        gaps = found["estimate"].to_numpy().reshape(truth.shape) - truth
        assert (np.abs(gaps) / np.ptp(truth, axis=0)).max() < 0.05


@needs_torch
def test_forecasts_from_a_short_history_are_calibrated(model):
    new = cohorts.subtype_cohort(150, 3)
    forecast = model.forecast(new[new["time"] < 2], [4], 0.9, n_draws=80)
    seen = new.loc[new["time"] == 4, OUTCOMES].to_numpy().ravel()
    covered = tj.scoring.coverage(seen, forecast["lower"], forecast["upper"])
    assert covered == pytest.approx(0.9, abs=0.06)


@needs_torch
def test_it_is_saved_with_its_encoder_and_answers_the_other_calls(model, tmp_path):
    model.save(tmp_path / "model.trajecta")
    loaded = tj.load(tmp_path / "model.trajecta")
    new = loaded.simulate(pd.DataFrame({"id": range(20)}), range(4), 1)
    pd.testing.assert_frame_equal(loaded.encode(new), model.encode(new))
    curves = cohorts.subtype_curves(np.arange(1.0, 4), np.array(0))
    patient = pd.DataFrame({"id": "new", "time": range(3)} | curves)
    found = loaded.time_to_reach(patient, "score", 17.5, n_draws=80)
    assert found["median"].item() == pytest.approx(8.5, abs=0.5)


@needs_torch
def test_a_capped_fit_is_flagged_and_ignores_units_and_order():
    visits = cohorts.subtype_cohort(30, 1)
    other = visits.sample(frac=1, random_state=0).assign(time=lambda v: v["time"] * 12)
    model = SubLign(OUTCOMES, curve="quadratic", max_iter=20, random_state=1)
    with pytest.warns(tj.ConvergenceWarning, match="still learning"):
        years, months = (model.fit(v).stage(v)["stage"].sort_index() for v in (visits, other))
    np.testing.assert_allclose(months / 12, years, atol=0.01)


def noisier(visits, seed):
    """With noise of 15% of each outcome's range."""
    noise = np.random.default_rng(seed).normal(0, 0.145, (len(visits), 3)) * [600, 25, 1]
    return visits.assign(**(visits[OUTCOMES] + noise))


@needs_torch
def test_noisy_data_keep_their_delays_and_a_rare_subtype_its_size():
    visits = cohorts.subtype_cohort(300, 1).query("time < 4 and (kind == 0 or id < 60)")
    visits = noisier(visits, 1)
    model = SubLign(OUTCOMES, random_state=1).fit(visits)
    staged, true = model.stage(visits), visits["time"] + visits["delay"]
    assert np.polyfit(true, staged["stage"], 1)[0] == pytest.approx(1, abs=0.15)
    assert (staged["stage"] - true).std() < true.std() / 4
    share = model.summary().loc["share[subtype 2]", "estimate"]
    assert share == pytest.approx(visits["kind"].mean(), abs=0.03)
    assert not any("hardly tell" in note for note in model.notes_)


@needs_torch
def test_the_longest_delay_is_uncertain_unless_it_is_given(model):
    assert model._fit.draws["longest"].std() > 0
    given = SubLign(OUTCOMES, max_delay=10, max_iter=20, random_state=1)
    with pytest.warns(tj.ConvergenceWarning):
        given.fit(cohorts.subtype_cohort(30, 1))
    np.testing.assert_allclose(
        given._fit.draws["longest"] * given.specification_.time_scale, 10, 1e-5
    )


@needs_torch
def test_a_subtype_that_is_not_there_is_noted():
    visits = cohorts.subtype_cohort(150, 1).query("kind == 0")
    assert (
        "hardly tell some subtypes apart" in SubLign(OUTCOMES, random_state=1).fit(visits).notes_[0]
    )


@needs_torch
def test_the_asymptotes_are_uncertain_unless_they_are_stated(model):
    free = model.curves([1000], subtype=1).set_index("outcome")
    assert (free["lower"] < [800, 5, 4]).all() and (free["upper"] > [800, 5, 4]).all()
    stated = SubLign(OUTCOMES, ranges={"marker": (0, 1000)}, max_iter=100, random_state=1)
    with pytest.warns(tj.ConvergenceWarning):
        stated.fit(cohorts.subtype_cohort(60, 1))
    assert stated.curves([1000], subtype=1).loc[0, "upper"] == pytest.approx(1000)


@needs_torch
def test_an_outcomes_direction_and_the_origin_of_time_do_not_matter():
    visits = cohorts.subtype_cohort(30, 1)
    other = visits.assign(marker=5 - visits["marker"] / 1000, time=visits["time"] + 2015)
    model = SubLign(OUTCOMES, max_iter=20, random_state=1)
    with pytest.warns(tj.ConvergenceWarning):
        plain, turned = (model.fit(v).stage(v)["stage"] for v in (visits, other))
    np.testing.assert_allclose(turned - 2015, plain, atol=0.01)
