import numpy as np
import pandas as pd
import pytest

from trajecta.cohort.covariates import learn_motion

N = 80
SUBJECT = np.repeat(np.arange(N), 4)


def visits(irregular):
    rng = np.random.default_rng(0)
    nominal = np.tile([0.0, 6, 12, 24], N)
    month = nominal + irregular * (nominal > 0) * rng.uniform(-1, 1, nominal.size)
    return rng, month, rng.uniform(50, 80, N)[SUBJECT]


def motion_of(x, month, stated=None):
    return learn_motion(pd.DataFrame({"x": x}), SUBJECT, month, stated or {})


@pytest.mark.parametrize("irregular", [False, True])
@pytest.mark.parametrize("recorded", ["exactly", "to a decimal", "in whole years", "with a typo"])
def test_age_at_the_visit_advances(recorded, irregular):
    _, month, entry = visits(irregular)
    age = entry + month / 12
    age = {"to a decimal": age.round(1), "in whole years": np.floor(age)}.get(recorded, age)
    if recorded == "with a typo":
        age[5] += 600
    assert motion_of(age, month).rates == {"x": pytest.approx(1 / 12, rel=0.07)}


def test_true_age_advances_against_nominal_visit_times():
    _, actual, entry = visits(irregular=True)
    nominal = visits(irregular=False)[1]
    assert motion_of(entry + actual / 12, nominal).rates["x"] == pytest.approx(1 / 12, rel=0.02)


@pytest.mark.parametrize("irregular", [False, True])
@pytest.mark.parametrize("kind", ["constant", "drifting", "switch", "stage", "tally"])
def test_measurements_are_carried_forward(kind, irregular):
    rng, month, entry = visits(irregular)
    x = {
        "constant": entry,
        "drifting": entry + 0.2 * month + rng.normal(0, 2, month.size),
        "switch": 1.0 * (month > rng.uniform(0, 40, N)[SUBJECT]),
        "stage": np.floor(rng.uniform(1, 3, N)[SUBJECT] + month * rng.uniform(0, 0.08, N)[SUBJECT]),
        "tally": rng.poisson(2, (N, 4)).cumsum(axis=1).ravel() * 1.0,
    }[kind]
    motion = motion_of(x, month)
    assert (motion.rates, motion.computed) == ({}, [])


@pytest.mark.parametrize("irregular", [False, True])
def test_other_functions_of_time_are_recognised(irregular):
    _, month, entry = visits(irregular)
    for x in (month**2, np.log1p(month), month * (SUBJECT % 2), month * entry):
        assert motion_of(x, month).computed == ["x"]


def test_a_visit_label_is_a_function_of_time():
    month = visits(irregular=False)[1]
    assert motion_of(pd.Categorical([f"m{m:g}" for m in month]), month).computed == ["x"]


def test_a_stated_rate_overrides():
    _, month, entry = visits(irregular=False)
    assert motion_of(entry + month / 12, month, {"x": 0}).rates == {}
    assert motion_of(entry, month, {"x": 2}).rates == {"x": 2}
