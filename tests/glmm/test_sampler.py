import calibration
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arviz_stats.base import array_stats
from numba import vectorize
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

import trajecta as tj
from trajecta.glmm.kernels.polya_gamma import try_polya_gamma
from trajecta.glmm.kernels.variates import normal_at, uniform_at
from trajecta.inference import compiled
from trajecta.inference.mcmc import Diagnosis

# Only the benchmark runs these. The other cases cover each of their moves.
COVERED = {"gaussian", "bernoulli", "poisson", "everything"}


@pytest.mark.parametrize("case", [case for case in calibration.CASES if case not in COVERED])
def test_simulation_based_calibration(case):
    found = (calibration.ranks_unless_refused(case, seed, thin=10) for seed in range(200))
    ranks = [one for one in found if one is not None]
    assert len(ranks) >= 200 - 2 * calibration.CASES[case].vague
    assert calibration.p_value(ranks) > 0.002


def test_calibration_notices_a_wrong_prior():
    ranks = [calibration.ranks("bernoulli", seed, thin=10, rate=0.7) for seed in range(200)]
    assert calibration.p_value(ranks) < 0.002


@vectorize
def _polya_gamma(eta, normal, uniform):
    return try_polya_gamma(eta, normal, uniform)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from the branch that is not taken
@pytest.mark.parametrize("eta", [0.0, 1e-9, 0.7, -3.0, 12.0, 400.0])
def test_polya_gamma_draws_have_the_known_laplace_transform(eta):
    rng = np.random.default_rng(0)
    draws = _polya_gamma(eta, rng.standard_normal(400_000), rng.random(400_000))
    draws = draws[draws >= 0]
    assert draws.size / 400_000 == pytest.approx(expit(abs(eta)), abs=0.004)
    for t in np.array([0.2, 1, 5]) / draws.mean():
        exact = np.cosh(eta / 2) / np.cosh(np.sqrt(eta**2 / 4 + t / 2))
        values = np.exp(-t * draws)
        assert abs(values.mean() - exact) < 4 * stats.sem(values)


def test_vector_random_numbers_are_splitmix_and_independent_normals():
    uniform = vectorize(lambda key, i: uniform_at(key, i))
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    np.testing.assert_allclose(uniform(1234567, np.arange(1, 4)), np.divide(published, 2.0**64))
    places = 2 * np.arange(200_000)
    draws = vectorize(lambda key, i: normal_at(key, i))(7, places)
    radius = np.sqrt(-2 * np.log(uniform(7, places + 1)))
    np.testing.assert_allclose(draws, -radius * np.cos(np.pi * uniform(7, places)), atol=1e-13)
    assert stats.kstest(draws, "norm").pvalue > 0.001
    assert stats.pearsonr(draws[1:] ** 2, draws[:-1] ** 2).pvalue > 0.001


def test_vectorised_functions_keep_full_precision():
    x = np.concatenate([np.linspace(-690, 690, 5001), np.linspace(-5, 5, 5001)])
    exp, softplus = vectorize(lambda v: compiled.exp(v)), vectorize(lambda v: compiled.softplus(v))
    np.testing.assert_allclose(exp(x), np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(softplus(x), np.logaddexp(0, x), rtol=1e-13, atol=1e-43)
    log, log_gamma = (
        vectorize(lambda v: compiled.log(v)),
        vectorize(lambda v: compiled.log_gamma(v)),
    )
    np.testing.assert_allclose(log(np.exp(x)), x, rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(log_gamma(np.exp(x / 20)), gammaln(np.exp(x / 20)), 1e-13, 1e-13)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_posterior_matches_quadrature(family):
    """An intercept and its SD, from so little data that the default prior's shape matters."""
    totals = np.array([0, 0, 0, 0, 1, 1, 2, 3, 4, 4, 0, 1])
    y = np.arange(4) < totals[:, None]
    y = y * (1 if family == "bernoulli" else totals[:, None])
    visits = pd.DataFrame({"id": np.repeat(np.arange(12), 4), "y": y.ravel()})
    model = tj.MultivariateGLMM(
        "y ~ 1 + (1 | id)",
        families={"y": family},
        engine="native",
        sampling=tj.Sampling(min_ess=8000),
        random_state=0,
    ).fit(visits)

    mean, log_sd = np.linspace(-14, 8, 111), np.linspace(-5, 3.5, 86)
    z = np.linspace(-6, 6, 601)
    eta = mean[:, None, None] + np.exp(log_sd)[:, None] * z
    cumulant = np.logaddexp(0, eta) if family == "bernoulli" else np.exp(np.minimum(eta, 50))
    log_density = sum(
        count * logsumexp(total * eta - 4 * cumulant - z**2 / 2, axis=-1)
        for total, count in zip(*np.unique(y.sum(axis=1), return_counts=True), strict=True)
    )
    rate = 10 / 36 / (9 if family == "bernoulli" else 1)
    log_density += -2 * log_sd - 1.2 * np.log(rate + np.exp(-2 * log_sd) / 2)
    log_density += -(mean[:, None] ** 2) / 2e4
    weights = np.exp(log_density - logsumexp(log_density))
    for draws, grid, marginal in [
        (model.draws_["y~Intercept"], mean, weights.sum(axis=1)),
        (np.log(model.draws_["sd(y~Intercept)"]), log_sd, weights.sum(axis=0)),
    ]:
        draws = draws[(draws >= grid[0]) & (draws <= grid[-1])]  # the SD's tail outruns any grid
        centre = grid @ marginal
        sd = np.sqrt((grid - centre) ** 2 @ marginal)
        assert abs(draws.mean() - centre) < 0.05 * sd
        assert draws.std() == pytest.approx(sd, rel=0.06)


def test_gaussian_fit_matches_reml(cohort, make_model):
    summary = make_model("score ~ year + age + (1 + year | id)").fit(cohort).summary()
    reml = sm.MixedLM.from_formula(
        "score ~ year + age", cohort, groups="id", re_formula="~year"
    ).fit()
    expected = [*reml.fe_params, np.sqrt(reml.scale), *np.sqrt(np.diag(reml.cov_re))]
    ours = summary[~summary.index.str.startswith("cor")]
    assert (np.abs(ours["estimate"] - expected) / ours["sd"]).max() < 0.5
    np.testing.assert_allclose(ours["sd"][:3], reml.bse_fe, rtol=0.1)


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-5])
def test_the_residual_sd_is_right_however_small_over_several_tiles(make_model, noise):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(301), 4)
    residual = pd.Series(rng.normal(0, noise, who.size))
    visits = pd.DataFrame({"id": who, "year": 0, "y": rng.normal(0, 3, 301)[who] + residual})
    found = make_model("y ~ 1 + (1 | id)", time=None).fit(visits).summary().loc["sigma(y)"]
    within = np.sqrt(residual.groupby(who).var().mean())
    assert found["estimate"] == pytest.approx(within, rel=0.01)


def test_an_offset_and_an_outcome_without_random_effects_match_a_glm(cohort, make_model):
    rng = np.random.default_rng(1)
    weeks = rng.uniform(1, 30, len(cohort))
    visits = cohort.assign(weeks=weeks, fits=rng.poisson(weeks * np.exp(0.2 * cohort["year"] - 1)))
    formulas = ["fits ~ year + offset(log(weeks))", "score ~ year + (1 | id)"]
    ours = make_model(formulas, families={"fits": "poisson"}).fit(visits).summary()[:2]
    x = sm.add_constant(visits["year"])
    glm = sm.GLM(visits["fits"], x, sm.families.Poisson(), exposure=weeks).fit()
    assert np.abs((ours["mean"].to_numpy() - glm.params) / glm.bse).max() < 0.1
    np.testing.assert_allclose(ours["sd"], glm.bse, rtol=0.06)


def test_a_variance_of_zero_still_converges(cohort, make_model):
    noise = np.random.default_rng(2).standard_normal(len(cohort))
    model = make_model("y ~ year + (1 + year | id)").fit(cohort.assign(y=noise))
    assert model.converged_
    assert model.summary().loc["sd(y~year)", "upper"] < 0.15


@pytest.mark.parametrize("n_draws", [4, 101, 500])
def test_diagnostics_are_arvizs(n_draws):
    walks = np.random.default_rng(0).normal(size=(3, 4, n_draws)).cumsum(axis=-1)
    walks[1] = walks[1].round()  # refused proposals leave ties
    walks[2, 0] *= 5
    found = Diagnosis.of(walks, tj.Sampling())
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(walks))
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(walks))
