from itertools import product

import numpy as np
import pytest
from scipy import stats

from trajecta.scoring import crps, randomised_pit


def assert_unbiased(distribution, observed, exact, n_draws):
    n_repeats = 200_000 // n_draws
    draws = distribution.rvs((n_draws, n_repeats), random_state=np.random.default_rng(0))
    scores = crps(np.full(n_repeats, observed), draws)
    assert scores.mean() == pytest.approx(exact, abs=4 * stats.sem(scores))


@pytest.mark.parametrize("n_draws", [2, 5, 1000])
@pytest.mark.parametrize("z", [-2.5, 0, 0.7])
def test_crps_is_unbiased_for_the_gaussian_closed_form(z, n_draws):
    exact = 3 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert_unbiased(stats.norm(10, 3), 10 + 3 * z, exact, n_draws)


@pytest.mark.parametrize("n_draws", [2, 5, 1000])
@pytest.mark.parametrize("observed", [0, 3, 9])
def test_crps_is_unbiased_for_the_poisson_sum(observed, n_draws):
    counts = np.arange(60)
    exact = np.sum((stats.poisson.cdf(counts, 3.5) - (counts >= observed)) ** 2)
    assert_unbiased(stats.poisson(3.5), observed, exact, n_draws)


@pytest.mark.parametrize("observed", [0, 1])
def test_crps_averaged_over_every_bernoulli_sample_is_the_brier_score(observed):
    draws = np.array(list(product([0, 1], repeat=4))).T
    chance = stats.bernoulli.pmf(draws, 0.3).prod(axis=0)
    assert chance @ crps(np.full(16, observed), draws) == pytest.approx((0.3 - observed) ** 2)


def test_crps_equals_the_sum_over_pairs_and_leaves_the_draws_alone():
    values = 1e9 + np.random.default_rng(0).normal(size=(31, 6)).round(1)
    observed, draws = values[0], values[1:].copy()
    between = np.abs(draws[:, None] - draws).sum(axis=(0, 1)) / (30 * 29)
    expected = np.abs(draws - observed).mean(axis=0) - between / 2
    np.testing.assert_allclose(crps(observed, draws), expected, rtol=1e-12)
    np.testing.assert_array_equal(draws, values[1:])


def test_crps_of_one_draw_is_the_absolute_error():
    np.testing.assert_array_equal(crps([1, 5], [[3, 4]]), [2, 1])


@pytest.mark.parametrize("n_draws", [1, 3, 50])
@pytest.mark.parametrize("distribution", [stats.norm(), stats.poisson(1.5), stats.bernoulli(0.1)])
def test_pit_is_uniform_for_an_exchangeable_observation(distribution, n_draws):
    rng = np.random.default_rng(0)
    values = distribution.rvs((n_draws + 1, 20_000), random_state=rng)
    assert stats.kstest(randomised_pit(values[0], values[1:], rng), "uniform").pvalue > 0.001


def test_pit_lies_in_the_observations_ranks_and_follows_the_seed():
    observed, draws = [0, 1, 9], np.tile([[1], [1], [2]], 3)
    pit = randomised_pit(observed, draws, 1)
    assert ((pit >= [0, 0, 0.75]) & (pit <= [0.25, 0.75, 1])).all()
    np.testing.assert_array_equal(pit, randomised_pit(observed, draws, 1))
    assert (pit != randomised_pit(observed, draws, 2)).all()
