"""The published model, against closed forms. tests/papers holds its published figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, logit

import trajecta as tj
from trajecta.trials.treatments import DiseaseModifying, Symptomatic, Treatment

CAMD = tj.BetaProgression.camd()
MAN = pd.DataFrame({"id": [1], "mmse": 21, "age": 75.0, "female": 0, "apoe4": 0})


def copies(n, **changes):
    return MAN.loc[[0] * n].assign(id=range(n), **changes).reset_index(drop=True)


def shift(regimen, weeks, **changes):
    """What a regimen adds to one patient's logit."""
    one = np.ones(1, dtype=int)
    trial = CAMD.simulate_trials(MAN.assign(**changes), 0 * one, one, [[], regimen], weeks)
    return (logit(trial.expected / 70) - logit(trial.expected_control / 70))[0]


def test_the_medians_are_the_published_ones(shared):
    table = pd.read_csv(shared / "data" / "camd_posterior_medians.csv", index_col="parameter")
    m, terms = table["median"], ["BMMSE", "Age", "Apo1", "Apo2", "Gen"]
    expected = [
        *m[["nuEta", "lambdaEtaBMMSE", "nuAlpha", *(f"lambdaAlpha{term}" for term in terms)]],
        *(m["phiEta"], m["phiAlpha"], m["phiEpsilon"] ** -2, m["psiEta"], m["psiAlpha"]),
        *m[["kappaEta", "kappaAlpha", "kappaEpsilon"]] ** -0.5,
        *(m["aucPlacebo"], m["kel"], m["kel"] + m["keqMinusKel"]),
        *(m[f"{name}[{drug}]"] for drug in (1, 2, 3) for name in ("eStar", "et50", "gamma")),
        *m[["beta0", "betaAge", "betaBmmse", "v", "sdStudy"]],
    ]
    summary = CAMD.summary()
    assert_allclose(summary["estimate"], expected, rtol=1e-12)
    assert summary["sd"].isna().all()
    assert "no posterior uncertainty" in " ".join(summary.attrs["notes"])
    assert "10.1007/s10928-012-9263-3" in " ".join(summary.attrs["notes"])


def test_the_placebo_response_has_the_published_trough():
    weeks = [0, 19, 20.19, 21.5]
    on, off = (
        CAMD.simulate_trials(MAN, [0], [0], [[]], weeks, random_state=1, placebo=placebo).expected
        for placebo in (True, False)
    )
    effect = (logit(on / 70) - logit(off / 70))[0]
    assert effect[0] == 0 and effect.argmin() == 2
    assert effect[2] == pytest.approx(-0.0835, abs=5e-5)


def test_drugs_follow_dose_onset_washout_and_slowing():
    weeks = np.array([0, 3, 12, 30.0])
    by_hand = -(2**0.24145) * 0.1382 * (1 + 1.6185 / 12) * weeks / (1.6185 + weeks)
    assert_allclose(shift([Treatment("Donepezil", 10)], weeks), by_hand, atol=1e-12)
    stopped = Treatment(Symptomatic(0.2, unit="logit", washout=9), stop=12)
    assert_allclose(shift([stopped], weeks), [0, -0.2, -0.2, -0.05], atol=1e-12)
    slope = 0.005074 + 5 * 6.761e-4
    slowed = shift([Treatment(DiseaseModifying(0.4), start=3, stop=12)], weeks, mmse=16)
    assert_allclose(slowed, -0.4 * slope * np.array([0, 0, 9, 9]), atol=1e-12)


def test_scores_stay_on_the_scale_and_near_its_ends():
    patients = copies(4000, mmse=np.tile([0, 30], 2000))
    scores = CAMD.simulate(patients, [0, 500, 5000], 1, variation="study")["adas_cog"]
    assert scores.between(0, 70).all() and scores.min() < 0.01 and scores.max() > 69.99


def test_new_studies_have_the_published_spreads():
    n, size = 3000, 50
    trial = np.arange(n).repeat(size)
    found = CAMD.simulate_trials(
        copies(n * size), trial, 0 * trial, [[]], [0, 1], "study", 1, placebo=False
    )
    slopes = np.diff(logit(found.expected / 70)).reshape(n, size)
    # A sample variance's reciprocal is (size - 1) / chi-squared times the gamma precision.
    precision = (size - 3) / (size - 1) / slopes.var(axis=1, ddof=1) * 0.0077795**2
    assert precision.mean() == pytest.approx(1, abs=0.05)
    assert (precision**2).mean() == pytest.approx((1 + 1 / 2.7125) * 47 / 45, rel=0.1)
    starts = logit(found.expected[:, 0] / 70).reshape(n, size).mean(axis=1)
    assert starts.std() == pytest.approx(np.hypot(0.09536, 0.4138 / size**0.5), rel=0.05)


def test_dropout_is_weibull_and_ends_the_visits():
    visits = CAMD.simulate(copies(20_000, age=85.0, mmse=16), [0, 52], 1, dropout=True)
    staying = np.exp(-(52**0.93725) * np.exp(-4.883 + 0.16255 + 5 * 0.07367))
    assert list(visits) == ["id", "week", "adas_cog"]
    assert (visits["week"] == 52).sum() / 20_000 == pytest.approx(staying, abs=0.012)


def test_points_are_exact_means_and_the_linear_conversion_is_the_appendixs():
    def mean(week, added=0.0):
        start, sd = -0.7952 + 0.005074 * week + added, np.hypot(0.4138, 0.0077795 * week)
        return integrate.quad(lambda z: 70 * expit(start + sd * z) * stats.norm.pdf(z), -9, 9)[0]

    placebo = -5.2945 / (1 / 0.027475 - 1 / 0.081095) * -np.diff(np.exp([-0.3297, -0.97314]))[0]
    exact = {
        "baseline~Intercept": mean(0),
        "baseline~mmse": mean(0, -0.1251) - mean(0),
        "slope~Intercept": mean(52) - mean(0),
        "slope~female": mean(52, -52 * 6.5305e-4) - mean(52),
        "effect(donepezil)": mean(12, placebo) - mean(12, placebo - 0.1382),
    }
    assert_allclose(CAMD.summary("points")["estimate"][list(exact)], [*exact.values()], rtol=1e-6)
    linear = {
        "baseline~Intercept": 70 * expit(-0.7952),
        "slope~Intercept": 910 * 0.005074,
        "effect(donepezil)": 17.5 * 0.1382,
    }
    assert_allclose(CAMD.summary("linear")["estimate"][list(linear)], [*linear.values()])


def test_a_forecast_in_a_new_study_matches_importance_sampling():
    weeks, scores, rng = np.array([0, 26, 52.0]), np.array([14, 25, 37.0]), np.random.default_rng(0)
    n, spreads = 400_000, ((48.505, 0.4138), (2.7125, 0.0077795), (75.55, 0.1052))
    p0, p1, tau = (rng.gamma(kappa, 1 / (kappa * phi**2), n) for kappa, phi in spreads)
    start = rng.normal(-0.7952, np.sqrt(1 / p0 + 0.09536**2))
    slope = rng.normal(0.005074, np.sqrt(1 / p1 + 0.001637**2))
    share = expit(start + slope * weeks[:, None])
    weight = stats.beta.pdf(scores[:, None] / 70, share * tau, (1 - share) * tau).prod(axis=0)
    kept = rng.choice(n, 40_000, p=weight / weight.sum())
    ahead = expit(start + slope * 104)[kept]
    seen = 70 * rng.beta(ahead * tau[kept], (1 - ahead) * tau[kept])

    history = copies(3).assign(id=1, week=weeks, adas_cog=scores)
    model = tj.BetaProgression.camd(placebo=False)
    found = model.forecast(history, [104], n_draws=20_000, random_state=1).iloc[0]
    assert found["mean"] == pytest.approx(70 * ahead.mean(), abs=0.3)
    assert_allclose(
        found[["lower", "upper"]].astype(float), np.quantile(seen, [0.025, 0.975]), atol=0.8
    )


def test_virtual_patients_meet_the_criteria():
    patients = CAMD.virtual_patients(
        3000, {"mmse": (20, 24), "age": (70, None), "apoe4": {1, 2}}, 1
    )
    assert set(patients["mmse"]) == {20, 21, 22, 23, 24} and set(patients["apoe4"]) == {1, 2}
    assert patients["age"].min() >= 70 and patients["id"].is_unique


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CAMD.simulate(MAN, [0], regimen="aspirin"), "no drug 'aspirin'"),
        (lambda: CAMD.simulate(MAN.assign(drug="aspirin"), [0]), "no drug 'aspirin'"),
        (lambda: CAMD.simulate(MAN.drop(columns="age"), [0]), "'age'"),
        (lambda: CAMD.simulate(MAN.assign(apoe4=3), [0]), "apoe4"),
        (lambda: CAMD.simulate(MAN.assign(mmse=-4), [0]), "'mmse'.*row 0"),
        (lambda: CAMD.simulate(MAN.assign(female=2), [0]), "'female'.*row 0"),
        (lambda: CAMD.forecast(MAN.assign(week=0, adas_cog=9, age=999), [9]), "'age'.*row 0"),
        (lambda: CAMD.simulate(copies(2).assign(id=1), [0]), "repeated ID"),
        (lambda: CAMD.simulate(MAN, [0], regimen=Symptomatic(40)), "leaves the bounds"),
        (lambda: CAMD.virtual_patients(5, {"age": (140, 150)}), "Widen"),
        (lambda: CAMD.forecast(MAN.assign(week=0, adas_cog=71), [9]), "outside 0 to 70.*row 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tj.DataError, match=message):
        call()
