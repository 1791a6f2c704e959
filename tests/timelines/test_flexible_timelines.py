"""The Gaussian-process, network and differential-equation models."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import flexible_cohorts as cohorts
import network_coverage
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.base import clone

import trajecta as tj
from trajecta.timelines import gp_basis
from trajecta.timelines.gp_course import ShiftCourse
from trajecta.timelines.gp_family import MonotoneFamily, lay_out
from trajecta.timelines.marginal import derivative, nudged
from trajecta.timelines.network_dynamics import Network, NetworkFamily, rates_of_change
from trajecta.timelines.quadrature import normal_rule

SAVED = Path(__file__).parent / "saved" / "flexible"
PAIR, LEVELS = ["marker", "score"], dict.fromkeys(cohorts.REGIONS, (0, 1))
NETWORK = tj.NetworkProgression(cohorts.REGIONS, cohorts.CHAIN)
CASES = {
    "gp": (tj.GPProgression([*PAIR, "steps"]), cohorts.three_shapes),
    "network": (NETWORK, cohorts.spreading()),
    "gp rate": (tj.DifferentialEquationModel(PAIR), cohorts.two_logistics),
    "polynomial rate": (
        tj.DifferentialEquationModel(PAIR, rate="polynomial"),
        cohorts.two_logistics,
    ),
}


@cache
def fitted(name):
    """With a tenth of the values missing, and ten subjects seen once."""
    model, curves = CASES[name]
    visits = cohorts.shifted_cohort(curves, 150, 1)
    gaps = np.random.default_rng(1).random(visits[model.outcomes].shape) < 0.1
    visits[model.outcomes] = visits[model.outcomes].mask(gaps)
    visits = visits[(visits["id"] >= 10) | (visits["time"] == 0)]
    visits = visits.dropna(subset=model.outcomes, how="all")
    return clone(model).set_params(random_state=1).fit(visits), visits, curves


@pytest.mark.parametrize("name", CASES)
def test_shifts_and_curves_are_recovered(name):
    model, visits, curves = fitted(name)
    found, true = model.stage(visits)["stage"], visits["time"] + visits["shift"]
    assert model.converged_
    assert np.corrcoef(found, true)[0, 1] > 0.98
    assert np.polyfit(true, found, 1)[0] == pytest.approx(1, abs=0.1)
    ages = np.linspace(-6, 9, 16)
    truth = pd.DataFrame(curves(ages))[model.outcomes].to_numpy()
    drawn = model.curves(ages + (found - true).median())["estimate"].to_numpy()
    assert (np.abs(drawn.reshape(truth.shape) - truth) / np.ptp(truth, axis=0)).max() < 0.06


@pytest.mark.parametrize("name", CASES)
def test_forecasts_of_new_patients_are_calibrated(name):
    model, _, curves = fitted(name)
    new = cohorts.shifted_cohort(curves, 150, 2)
    forecast = model.forecast(new[new["time"] < 2], [4], 0.9, n_draws=200)
    seen = new.loc[new["time"] == 4, model.outcomes].to_numpy().ravel()
    covered = tj.scoring.coverage(seen, forecast["lower"], forecast["upper"])
    assert covered == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("name", ["gp", "gp rate"])
def test_the_time_to_reach_a_value_is_the_true_one(name):
    model, _, curves = fitted(name)
    patient = pd.DataFrame({"id": "new", "time": [0, 1, 2]} | curves(np.arange(-4.0, -1)))
    found = model.time_to_reach(patient, "marker", 500, n_draws=200).loc["new"]
    assert found["lower"] < 4 < found["upper"]
    assert found["median"] == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("name", ["gp", "polynomial rate"])
def test_a_refit_to_its_own_simulation_finds_the_same_rates(name):
    model = fitted(name)[0]
    again = clone(model).fit(model.simulate(pd.DataFrame({"id": range(200)}), range(5), 1))

    def years_between(own):
        curve = own.curves(np.linspace(-15, 15, 61)).query("outcome == 'marker'")
        return np.ptp(np.interp([350, 650], curve["estimate"], curve["stage"]))

    assert years_between(again) == pytest.approx(years_between(model), rel=0.1)


@pytest.mark.parametrize("name", ["gp", "gp rate"])
def test_units_order_and_ids_do_not_matter(name):
    model, visits, _ = fitted(name)
    other = visits.sample(frac=1, random_state=0).iloc[:, ::-1]
    other = other.assign(id="p" + other["id"].astype(str), time=other["time"] * 12)
    other["marker"] = 5 - other["marker"] / 1000
    stages = clone(model).fit(other).stage(other)["stage"].sort_index() / 12
    np.testing.assert_allclose(stages, model.stage(visits)["stage"], atol=0.01)


@pytest.mark.parametrize("name", ["gp", "network", "gp rate"])
def test_a_saved_model_forecasts_alike(name, tmp_path):
    model, visits, _ = fitted(name)
    model.save(tmp_path / "model.trajecta")
    both = (
        m.forecast(visits[:20], [6], n_draws=8)
        for m in (model, tj.load(tmp_path / "model.trajecta"))
    )
    pd.testing.assert_frame_equal(*both)


@pytest.mark.parametrize(
    "kind", ["GPProgression", "NetworkProgression", "DifferentialEquationModel", "SubLign"]
)
def test_files_of_format_2_open(kind):
    """SubLign's too needs no torch."""
    model = tj.load(SAVED / f"{kind}-2.trajecta")
    patient = pd.read_csv(SAVED / f"{kind}-2.csv")
    np.testing.assert_allclose(model.stage(patient)["stage"], patient["stage"], atol=0.1)
    assert (model.summary()["sd"] > 0).all()


def test_the_sines_give_the_squared_exponential_kernel():
    x = np.linspace(-1, 1, 9)
    features = (gp_basis.basis(x) * gp_basis.weight_sds(0.7, 0.25))[:, 2:]
    exact = 0.49 * np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * 0.25**2))
    np.testing.assert_allclose(features @ features.T, exact, atol=1e-3)


def test_the_likelihood_and_its_gradient_agree_with_brute_force():
    model, visits, _ = fitted("gp")
    panel = model.check(visits).panel.take(np.arange(30))
    shifts = np.random.default_rng(0).normal(size=(30, 1))
    layout = lay_out(panel, gp_basis.KERNELS, shifts, np.full(3, 0.2), np.full((3, 2), 0.1))
    family = MonotoneFamily(panel, layout, slopes=True)
    parameters = family.parameters(family.start)
    course, one = ShiftCourse(parameters), panel.take(np.diff(panel.starts).argmax()[None])

    grid = np.linspace(-6, 6, 601) * layout.shift_sd
    density, curves = (
        stats.norm.pdf(grid, 0, layout.shift_sd),
        course.expected(one, grid[None, None]),
    )
    for k, seen in enumerate(one.seen.T):
        covariance = 0.01 * (1 + np.outer(one.elapsed, one.elapsed)) + 0.04 * np.eye(seen.size)
        residuals = one.values[seen, k] - curves[seen, k].T
        density *= stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).pdf(residuals)
    found = course.posterior(one, normal_rule(1, 32)).log_likelihood
    assert found == pytest.approx(np.log(integrate.trapezoid(density, grid)), abs=1e-3)

    step = 1e-4 * np.random.default_rng(1).normal(size=family.start.size)
    up, down = (family.evaluate(family.start + sign * step).value for sign in (1, -1))
    assert (up - down) / 2 == pytest.approx(family.evaluate(family.start).gradient @ step, rel=0.01)


def test_curves_stay_monotone_where_the_data_dip():
    def dipping(age):
        return cohorts.two_logistics(age) | {"score": age / 5 - 2 * np.exp(-(age**2) / 4)}

    model = tj.GPProgression(PAIR, random_state=1).fit(cohorts.shifted_cohort(dipping, 80, 1))
    curve = model.curves(np.linspace(-30, 30, 61)).query("outcome == 'score'")
    assert (curve[["estimate", "lower", "upper"]].diff().min() > -1e-9).all()


@pytest.mark.parametrize("dynamics", ["reaction_diffusion", "diffusion"])
def test_the_networks_rates_are_recovered(dynamics):
    truth = pd.Series(
        cohorts.TRANSFER * np.array([1, 1, 2]), ["transfer(a,b)", "transfer(b,c)", "transfer(c,d)"]
    )
    if dynamics == "diffusion":
        model = clone(NETWORK).set_params(dynamics=dynamics, levels=LEVELS, random_state=1)
        model.fit(cohorts.shifted_cohort(cohorts.spreading(dynamics), 150, 1))
    else:
        model, truth["growth"] = fitted("network")[0], cohorts.GROWTH
    found = model.summary().loc[truth.index]
    assert ((found["estimate"] - truth).abs() < 3 * found["sd"]).all()
    assert (found["sd"] < truth / 2).all()


def test_a_system_with_sharp_bends_has_its_rates_recovered():
    found = network_coverage.one_cohort("acp", 0.6, seed=1)
    assert found["coverage"].all()
    assert found["estimate over truth"].between(0.5, 2).all()


def test_the_networks_gradient_and_curvature_are_those_of_its_prior():
    panel = NETWORK.check(fitted("network")[1][:100]).panel
    kernel, shifts = gp_basis.KERNELS[-1:], np.zeros((panel.n_subjects, 1))
    layout = lay_out(panel, kernel, shifts, np.full(4, 0.2), np.full((4, 2), 0.1))
    family = NetworkFamily(
        panel,
        replace(layout, looseness=4.0),
        slopes=True,
        network=Network.read(cohorts.CHAIN, cohorts.REGIONS),
        dynamics="acp",
        slack=0.05,
        levels=np.full((4, 2), np.nan),
    )
    around = nudged(family.start)
    expected = derivative(np.array([family.local(vector).log_prior for vector in around]))[:, 0]
    np.testing.assert_allclose(family.local(family.start).prior_gradient, expected, atol=1e-3)
    jacobian = derivative(np.array([family._gaps(vector).sizes for vector in around]))
    precision = family.gap_density(family._gaps(family.start).sizes)[2].ravel()
    found = family.penalty_curvature(family.start)
    np.testing.assert_allclose(found, jacobian * precision @ jacobian.T, rtol=1e-5, atol=1e-4)


def test_too_many_regions_are_refused():
    visits = fitted("network")[1]
    many = {f"r{k}": visits["a"] + k for k in range(21)}
    with pytest.raises(tj.SettingError, match="limit is 20"):
        tj.NetworkProgression(list(many), {"r0": {"r1": 1}}).fit(visits.assign(**many))


def test_thresholds_gate_growth_and_transfer():
    system = {"transfer": np.ones((1, 1)), "growth": np.ones((1, 1))}
    system |= {"trigger": np.full((1, 2), 0.5), "plateau": np.full((1, 2), 1.5)}
    level = np.array([[[0.1, 1.0, 2.5], [0, 0, 0]]])
    source, target = rates_of_change(level, np.array([[0], [1]]), system)[0]
    np.testing.assert_allclose(target, [0, 1, 0], atol=0.02)
    np.testing.assert_allclose(source + target, [0.1, 1, 0], atol=0.02)


def test_a_quadratic_rate_is_that_of_the_logistic_and_anchors_set_the_clock():
    visits = fitted("polynomial rate")[1]
    anchors = {name: float(value) for name, value in cohorts.two_logistics(np.array(2.0)).items()}
    model = tj.DifferentialEquationModel(PAIR, rate="polynomial", anchors=anchors).fit(visits)
    values = np.array([10.0, 17.5, 25.0])
    rates = model.rates("score", [*values, -50])["estimate"]
    np.testing.assert_allclose(rates[:3], -(values - 5) * (30 - values) / 75, rtol=0.08)
    assert np.isnan(rates[3])
    np.testing.assert_allclose(model.curves([0])["estimate"], list(anchors.values()), rtol=1e-6)
    errors = model.stage(visits)["stage"] - (visits["time"] + visits["shift"] - 2)
    assert abs(errors.median()) < 0.2
    healthy = pd.DataFrame({"id": "new", "time": [0, 1, 2], "marker": 150.0, "score": 32.0})
    assert model.stage(healthy)["note"].str.contains("Only a bound").all()


def test_a_capped_fit_is_flagged():
    visits = fitted("network")[1]
    with pytest.warns(tj.ConvergenceWarning):
        model = clone(NETWORK).set_params(max_iter=1).fit(visits[:200])
    assert model.stage(visits[:5])["note"].str.startswith("NOT CONVERGED").all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"a": {"z": 1}}}, "names 'z'"),
        ({"network": {"a": {"b": 1}, "b": {"a": 2}}}, "two different strengths"),
        ({"network": {"a": {"b": -1}}}, "zero or more"),
        ({"network": {"a": {"a": 1}}}, "connects no two"),
        ({"network": np.ones((4, 4))}, "names 0"),
        ({"dynamics": "diffusion"}, "in `levels`"),
        ({"levels": {"a": (1, 1)}}, "differ"),
        ({"slack": 0}, "above zero"),
    ],
)
def test_unusable_networks_are_refused(settings, message):
    with pytest.raises(tj.SettingError, match=message):
        clone(NETWORK).set_params(**settings).fit(fitted("network")[1])


def test_an_outcome_without_slopes_or_an_anchor_off_its_course_is_refused():
    visits = fitted("gp rate")[1]
    once = visits.assign(score=visits["score"].where(visits["time"] == 0))
    with pytest.raises(tj.DataError, match="'score' has a slope in 0"):
        tj.DifferentialEquationModel(PAIR).fit(once)
    with pytest.raises(tj.DataError, match="'marker' is not seen to advance"):
        tj.DifferentialEquationModel(PAIR, anchors={"marker": 5000, "score": 20}).fit(visits)
