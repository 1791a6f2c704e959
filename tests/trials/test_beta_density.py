"""The sampler's density and gradient, against SciPy and against simulated arms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, ndtr

import trajecta as tj
from trajecta.datasets import simulate_alzheimers
from trajecta.datasets.alzheimers import arm_means
from trajecta.trials.beta import camd, checks, fitting
from trajecta.trials.beta.kernels import arrays
from trajecta.trials.beta.kernels.arms import MIXTURE_VARIANCES, MIXTURE_WEIGHTS
from trajecta.trials.beta.literature import ArmCovariates, read_literature
from trajecta.trials.beta.sampler import Surface

SLOWED = {"dropout_time": "last_week", "dropout_by_arm": True, "modifying": ["donepezil"]}


def surface_of(visits, summaries=None, integrate=True, **settings):
    training = tj.BetaProgression(**settings).check(visits, summaries)
    posed = fitting.pose(training, tj.BetaPriors(), integrate)
    surface = Surface(posed.problem, len(training.studies))
    point = surface.refresh_guide(surface.climb(np.zeros(surface.size), 8, spreads=False))
    return training, posed, surface, point


def test_the_normal_mixture_is_the_inverse_logit():
    x = np.linspace(-40, 40, 2001)
    mixture = ndtr(x[:, None] / np.sqrt(MIXTURE_VARIANCES)) @ MIXTURE_WEIGHTS
    assert_allclose(mixture, expit(x), atol=1e-6)


@pytest.mark.parametrize(("integrate", "slope_spread"), [(True, 0), (False, 0), (True, -50)])
def test_the_gradient_is_that_of_the_density(integrate, slope_spread):
    """The last case gives a study of means a huge spread, where quadrature would fail."""
    visits, summaries = simulate_alzheimers(2, 24, 2, random_state=1)
    _, _, surface, point = surface_of(visits, summaries, integrate, **SLOWED)
    rng = np.random.default_rng(0)
    point += rng.normal(0, 0.05, point.size)
    point[-arrays.N_EFFECTS + arrays.SLOPE_PRECISION] += slope_spread
    surface.state[0] = rng.normal(size=surface.state.shape[1])
    surface.at(point)
    gradient, nudges = surface.work.by_point.copy(), 1e-6 * np.eye(point.size)
    differences = [(surface.at(point + h) - surface.at(point - h)) / 2e-6 for h in nudges]
    assert_allclose(gradient, differences, rtol=1e-3, atol=0.01)


def test_the_density_is_the_models_with_the_coordinates_jacobian():
    visits, _ = simulate_alzheimers(2, 6, 0, random_state=5)
    visits.loc[[0, 9], "adas_cog"] = [0, 70]
    training, posed, surface, centre = surface_of(visits, slope="age", **SLOWED)
    spec, cohort, prior, work = (
        training.specification,
        training.cohort,
        posed.problem.prior,
        surface.work,
    )
    free, n = prior.scale > 0, surface.size

    def unknowns(x):
        surface.state[0, n:] = x[n:]
        height = surface.at(x[:n])
        values = np.where(free, work.value, x[: free.size])
        return height, np.r_[values, work.study.ravel(), work.patient[:, 5:].ravel()]

    def by_scipy(x):
        nudges = 1e-6 * np.eye(x.size)
        jacobian = np.array([unknowns(x + h)[1] - unknowns(x - h)[1] for h in nudges])
        unknowns(x)
        value, study, own = work.value, work.study, work.patient[:, 5:]
        total = np.linalg.slogdet(jacobian)[1] + stats.norm.logpdf(x[: free.size][~free]).sum()
        for kind, at, scale, v in zip(*(a[free] for a in (*prior, value)), strict=True):
            total += {
                arrays.NORMAL: stats.norm.logpdf(v, at, scale),
                arrays.LOG_NORMAL: stats.lognorm.logpdf(v, scale, scale=np.exp(at)),
                arrays.HALF_NORMAL: stats.halfnorm.logpdf(v, scale=scale),
            }[kind]
        total += stats.norm.logpdf(study[:, :3], value[:3], value[6:9]).sum()
        kappa, precision = value[9:12] ** -2, np.exp(study[:, 3:])
        total += stats.gamma.logpdf(precision, kappa, scale=np.exp(value[3:6]) / kappa).sum()
        total += study[:, 3:].sum()
        p = {k: v[0] for k, v in posed.layout.parameters(value[None]).labelled(spec).items()}
        mmse, age = spec.baseline.centre[1], spec.slope.centre[1]
        for i, (_, rows) in enumerate(visits.iloc[cohort.rows].groupby("id", sort=False)):
            first, t = rows.iloc[0], rows["week"].to_numpy()
            k, drug = training.studies.index(first["study"]), first["drug"]
            departure, m, a = study[k] - value[:6], first["mmse"] - mmse, first["age"] - age
            slope = p["slope~Intercept"] + departure[1] + p["slope~age"] * a
            logit = p["baseline~Intercept"] + departure[0] + p["baseline~mmse"] * m
            logit += own[i, 0] + (slope + own[i, 1]) * t
            kel, keq = p["placebo_offset_rate"], p["placebo_onset_rate"]
            logit -= p["placebo_area"] / (1 / kel - 1 / keq) * (np.exp(-kel * t) - np.exp(-keq * t))
            rate = (
                p["dropout~Intercept"] + departure[2] + p["dropout~age"] * a + p["dropout~mmse"] * m
            )
            if drug != "placebo":
                ratio = first["dose"] / visits["dose"][visits["drug"] == drug].max()
                et50, size = p[f"et50({drug})"], ratio ** p[f"dose_exponent({drug})"]
                logit -= size * p[f"effect({drug})"] * (1 + et50 / 12) * t / (et50 + t)
                logit -= p.get(f"slowing({drug})", 0) * slope * t
                rate += p[f"dropout~drug[{drug}]"]
            theta, tau = expit(logit), precision[k, 2]
            shares = rows["adas_cog"].replace({0: 0.5, 70: 69.5}) / 70
            total += stats.beta.logpdf(shares, theta * tau, (1 - theta) * tau).sum()
            total += stats.norm.logpdf(own[i], 0, precision[k, :2] ** -0.5).sum()
            leaving = stats.weibull_min.logpdf if first["dropped"] else stats.weibull_min.logsf
            shape = p["dropout_shape"]
            total += leaving(first["last_week"], shape, scale=np.exp(-rate / shape))
        return total

    rng = np.random.default_rng(0)
    points = np.r_[centre, np.zeros(24)] + rng.normal(0, 0.3, (3, n + 24))
    ours, theirs = [unknowns(x)[0] for x in points], [by_scipy(x) for x in points]
    assert np.ptp(ours) > 1
    assert_allclose(np.diff(ours), np.diff(theirs), atol=1e-4)


@pytest.fixture(scope="module")
def arms():
    """400 arms of one typical study, with dropout. Half report changes."""
    model, n, size, weeks = tj.BetaProgression.camd(), 400, 150, [0, 26, 78]
    patients = model.virtual_patients(n * size, random_state=1)
    visits = model.simulate(patients, weeks, 2, dropout=True).merge(patients)
    visits = visits.assign(study=(visits["id"] - 1) // size, drug="placebo", dose=0)
    even = visits["study"] % 2 == 0
    table = pd.concat([arm_means(visits[even]), arm_means(visits[~even], True)], ignore_index=True)
    return model, patients[:400].drop(columns="id"), table


def residuals(arms, integrate):
    model, reference, table = arms
    spec = model.specification_
    read = read_literature(spec, table)
    typical = dict.fromkeys(read.study, camd.medians())
    covariates = ArmCovariates(spec, read, reference, {})
    (mean,), (sd,) = checks.arm_moments(spec, read, covariates, typical, integrate)
    found = pd.DataFrame({"points": read.value - mean, "z": (read.value - mean) / sd})
    return found.groupby([read.is_change, read.time])


def test_an_arms_mean_and_sd_are_those_of_simulated_arms(arms):
    z = residuals(arms, integrate=True)["z"]
    assert (z.mean().abs() < 3.5 * z.sem()).all(), z.mean()
    assert_allclose(z.std(), 1, atol=0.17)


def test_the_pseudo_patient_is_about_a_point_too_low(arms):
    assert residuals(arms, integrate=False)["points"].mean()[False, 0] == pytest.approx(
        0.8, abs=0.1
    )
