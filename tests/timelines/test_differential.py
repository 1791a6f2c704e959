"""The differential-equation model's rates, clock and stages, against simulated truth."""

from pathlib import Path

import flexible_cohorts as cohorts
import numpy as np
import pandas as pd
import pytest

import trajecta as tj
from trajecta.timelines import phase_regression

SAVED = Path(__file__).parent / "saved" / "flexible"
PAIR = ["marker", "score"]
ANCHORS = {name: float(value) for name, value in cohorts.two_logistics(np.array(0.0)).items()}
TOP_RATE = 600 / 16  # the marker's, at its anchor


def cohort(n_subjects, seed, noise=0.03, times=range(4), speed_sd=0.0):
    """``age`` is the true disease age, and ``noise`` a share of each outcome's range."""
    rng = np.random.default_rng(seed)
    who, time = np.arange(n_subjects).repeat(len(times)), np.tile(times, n_subjects)
    speed = rng.lognormal(-(speed_sd**2) / 2, speed_sd, n_subjects)
    age = rng.uniform(-10, 6, n_subjects)[who] + speed[who] * time
    values = pd.DataFrame(cohorts.two_logistics(age))
    values += noise * np.array([600, 25]) * rng.normal(size=values.shape)
    return values.assign(id=who, time=time, age=age)


def fit(visits, outcomes=PAIR, **settings):
    settings = {"anchors": {name: ANCHORS[name] for name in outcomes}, "random_state": 1} | settings
    return tj.DifferentialEquationModel(outcomes, **settings).fit(visits)


def covers(table, truth):
    return tj.scoring.coverage(truth, table["lower"], table["upper"])


@pytest.mark.parametrize("rate", ["gp", "polynomial"])
@pytest.mark.parametrize(
    "design",
    [
        {"n_subjects": 300, "noise": 0.01, "times": range(0, 10, 2)},
        {"n_subjects": 5000, "noise": 0.15},
    ],
    ids=["long follow-up", "much noise"],
)
def test_the_rate_curve_is_not_flattened(rate, design):
    model = fit(cohort(seed=1, **design), ["marker"], rate=rate)
    found = model.summary().loc["rate(marker)"]
    assert model.converged_
    assert abs(found["estimate"] - TOP_RATE) < 3 * found["sd"] < TOP_RATE / 5
    tails = model.rates("marker", [260, 740])
    assert ((tails["estimate"] - 13.5).abs() < 0.75 * (tails["upper"] - tails["lower"])).all()


def test_a_curves_bend_is_not_taken_for_noise():
    found = fit(cohort(300, 1, 0.01, range(0, 10, 2))).summary()["estimate"]
    np.testing.assert_allclose(found[["sigma(marker)", "sigma(score)"]], [6, 0.25], rtol=0.1)


def test_stage_intervals_allow_for_each_subjects_pace():
    visits = cohort(200, 1, speed_sd=0.4)
    staged, last = fit(visits).stage(visits), visits["time"] == 3
    assert covers(staged[last], visits["age"][last]) > 0.9
    assert (staged["upper"] - staged["lower"]).median() < 3.5
    np.testing.assert_allclose(staged.groupby("id")["stage"].diff().dropna(), 1, atol=0.3)


def test_stage_intervals_allow_for_the_clocks_error():
    """With few subjects the clock is unsure, however often a new one is measured."""
    new = cohort(20, 0, times=np.zeros(40))
    first = new.drop_duplicates("id").index
    covered = [
        covers(fit(cohort(30, seed)).stage(new).loc[first], new["age"][first]) for seed in range(8)
    ]
    assert np.mean(covered) > 0.88


def test_a_wide_stated_range_changes_nothing():
    visits, ages = cohort(100, 1), [-6, 3, 6]
    plain, wide = (fit(visits, ["marker"], ranges=r) for r in (None, {"marker": (0, 1e5)}))
    np.testing.assert_allclose(wide.curves(ages)["estimate"], plain.curves(ages)["estimate"], 1e-4)


@pytest.mark.parametrize("origin", [70, 2015, -50_000])
def test_curves_do_not_depend_on_the_origin_of_time(origin):
    visits = cohort(100, 1).query("-5 < age < 5")  # still changing at both ends
    plain, moved = (
        fit(v).curves([-3, 0, 3]) for v in (visits, visits.eval("time = time + @origin"))
    )
    pd.testing.assert_frame_equal(moved, plain, rtol=1e-5)


def test_summaries_follow_units_and_direction():
    visits = cohort(100, 1)
    other = visits.assign(marker=5 - visits["marker"] / 1000, time=visits["time"] * 365.25)
    plain, turned = (fit(v, ["marker"], anchors=None).summary() for v in (visits, other))
    factors = np.array([[-365_250, 365_250], [365_250, 365_250], [1000, 1000]])
    np.testing.assert_allclose(
        turned[["estimate", "sd"]] * factors, plain[["estimate", "sd"]], 1e-4
    )


def test_a_correction_that_has_not_settled_is_flagged(monkeypatch):
    monkeypatch.setattr(phase_regression, "_MAX_ROUNDS", 1)
    with pytest.warns(tj.ConvergenceWarning):
        assert not fit(cohort(100, 1, times=range(0, 10, 2))).converged_


def test_a_file_without_a_grid_or_clock_errors_answers_every_call():
    model = tj.load(SAVED / "DifferentialEquationModel-2.trajecta")
    patient = pd.read_csv(SAVED / "DifferentialEquationModel-2.csv")
    name = model.specification_.names[0]
    anchor = model.curves([0])["estimate"][0]
    rate = model.summary().loc[f"rate({name})", "estimate"]
    assert model.rates(name, [anchor])["estimate"].item() == pytest.approx(rate)
    for table in (
        model.forecast(patient, [6], n_draws=8),
        model.individual_parameters(patient),
        model.time_to_reach(patient, name, anchor, n_draws=8),
        model.simulate(pd.DataFrame({"id": [1]}), range(3), 1),
    ):
        assert np.isfinite(table.select_dtypes("number")).all(axis=None)


def test_a_real_cohorts_rate_curve_has_no_ripples():
    visits = tj.datasets.load_pbc().query("id <= 100")
    model = tj.DifferentialEquationModel("lbili", time="month", random_state=1).fit(visits)
    rates = model.rates("lbili", np.linspace(-0.5, 1.5, 9))["estimate"]
    assert model.converged_ and rates.is_monotonic_increasing
