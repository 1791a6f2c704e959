import numpy as np
import pandas as pd
import pytest

from trajecta.cohort.motion import learn_motion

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


@pytest.mark.parametrize("jitter", [0.1, 0.5, 2])
def test_true_times_advance_against_nominal_ones(jitter):
    rng, nominal, entry = visits(irregular=False)
    years = (nominal + (nominal > 0) * rng.normal(0, jitter, nominal.size)) / 12
    for x in (years, entry + years, np.floor(entry + years)):
        assert motion_of(x, nominal).rates == {"x": pytest.approx(1 / 12, rel=0.07)}


def test_real_study_days_advance_against_visit_weeks(shared):
    scores = pd.read_csv(shared / "data" / "cdisc_pilot_adascog.csv")
    subject, week = pd.factorize(scores["subject"])[0], scores["visit_week"].to_numpy(float)
    motion = learn_motion(scores[["study_day", "adas_cog11"]].astype(float), subject, week, {})
    assert motion.rates == {"study_day": pytest.approx(7, rel=0.05)}
    assert motion.must_be_given == []


@pytest.mark.parametrize("irregular", [False, True])
@pytest.mark.parametrize("kind", ["constant", "drifting", "switch", "stage", "rare switch"])
def test_measurements_are_carried_forward(kind, irregular):
    rng, month, entry = visits(irregular)
    x = {
        "constant": entry,
        "drifting": entry + 0.2 * month + rng.normal(0, 2, month.size),
        "switch": 1.0 * (month > rng.uniform(0, 40, N)[SUBJECT]),
        "stage": np.floor(rng.uniform(1, 3, N)[SUBJECT] + month * rng.uniform(0, 0.08, N)[SUBJECT]),
        "rare switch": 1.0 * ((month > 10) & (SUBJECT < 2)),
    }[kind]
    motion = motion_of(x, month)
    assert (motion.rates, motion.must_be_given) == ({}, [])


@pytest.mark.parametrize("irregular", [False, True])
def test_other_functions_of_time_are_recognised(irregular):
    _, month, entry = visits(irregular)
    arm, age = SUBJECT % 2 * 1.0, entry + month / 12
    stored = [month**2, np.log1p(month), (month - 12) ** 2, month * arm, (month > 0) * arm]
    stored += [(month - 12).clip(0) * arm, month * entry, month * age, (age - 65) ** 2, np.log(age)]
    for x in stored:
        table = pd.DataFrame({"x": x, "arm": arm, "age": age, "entry": entry})
        motion = learn_motion(table, SUBJECT, month, {})
        assert (motion.computed, list(motion.rates)) == (["x"], ["age"])


def test_a_line_at_each_subjects_own_rate_is_told_apart():
    _, month, dose = visits(irregular=True)
    motion = motion_of(dose * month, month)
    assert (motion.individual, motion.computed, motion.rates) == (["x"], [], {})


@pytest.mark.parametrize("irregular", [False, True])
def test_a_visit_label_is_a_function_of_time(irregular):
    labels = pd.Categorical(["BL", "V02", "V04", "V06"] * N)
    assert motion_of(labels, visits(irregular)[1]).computed == ["x"]


def test_a_stated_rate_overrides():
    _, month, entry = visits(irregular=False)
    assert motion_of(entry + month / 12, month, {"x": 0}).rates == {}
    assert motion_of(entry, month, {"x": 2}).rates == {"x": 2}
