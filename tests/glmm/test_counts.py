"""Counts far from their Gaussian working model: wild, rare or huge."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import trajecta as tj


def counts(n_subjects, rate, sd, shape=None, seed=0):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n_subjects), 5)
    mean = rate * np.exp(rng.normal(0, sd, n_subjects))[subject]
    if shape:
        mean = mean * rng.gamma(shape, 1 / shape, mean.size)
    return pd.DataFrame({"id": subject, "t": np.arange(mean.size) % 5, "y": rng.poisson(mean)})


def fit(formula, visits, seed=0):
    settings = {"time": "t", "engine": "native", "sampling": tj.Sampling(max_iterations=20_000)}
    model = tj.MultivariateGLMM(formula, families={"y": "poisson"}, random_state=seed, **settings)
    assert model.fit(visits).converged_
    return model


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("formula", ["y ~ t + (1 | id)", "y ~ t + (1 + t | id)"])
def test_overdispersed_counts_converge_and_are_flagged(formula, seed):
    visits = counts(100, 5, 1, shape=0.2, seed=seed)
    model = fit(formula, visits, seed)
    assert "as much as a Poisson count" in model.notes_[0]
    assert "too narrow" in model.forecast(visits[:3], [4])["note"][0]


def test_one_wild_value():
    visits = counts(100, 3, 0.5)
    visits.loc[17, "y"] = 999
    assert fit("y ~ t + (1 | id)", visits).summary().loc["y~Intercept", "upper"] < np.log(6)


@pytest.mark.parametrize(("n_subjects", "rate", "sd"), [(500, 0.02, 1.5), (60, 1e6, 2)])
def test_rare_and_huge_counts_recover_the_truth(n_subjects, rate, sd):
    model = fit("y ~ t + (1 | id)", counts(n_subjects, rate, sd))
    summary = model.summary()
    assert ((summary["mean"] - [np.log(rate), 0, sd]).abs() < 3.5 * summary["sd"]).all()
    assert model.notes_ == []


def quadrature_quantiles(model, history):
    """Of a new subject's log rate, over a grid for each draw of the parameters."""
    eta = np.linspace(-8, 10, 6001)
    mean, sd = (model.draws_[k].ravel()[::4, None] for k in ("y~Intercept", "sd(y~Intercept)"))
    log_density = sum(history) * eta - len(history) * np.exp(eta) - ((eta - mean) / sd) ** 2 / 2
    return np.interp([0.1, 0.5, 0.9], softmax(log_density, axis=1).mean(axis=0).cumsum(), eta)


@pytest.mark.parametrize(("n_subjects", "sd"), [(20, 0.25), (100, 2)])
def test_forecasts_of_extreme_histories_match_quadrature(n_subjects, sd):
    """With the small cohort, the SD has posterior mass near zero."""
    model = fit("y ~ 1 + (1 | id)", counts(n_subjects, 2, sd))
    for y in ([0, 0, 0, 0], [4, 6, 5, 5], [30, 25, 35, 30], [379, 0, 1142, 41, 1, 2]):
        history = pd.DataFrame({"id": "new", "t": range(len(y)), "y": y})
        draws = np.log(model.forecast_draws(history, [4], 4000).expected)
        exact = quadrature_quantiles(model, y)
        error = np.quantile(draws, [0.1, 0.5, 0.9]) - exact
        assert np.abs(error).max() < 0.1 * (exact[2] - exact[0])
