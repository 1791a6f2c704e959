import numpy as np
import statsmodels.api as sm
from scipy import stats

from trajecta.imputation import impute_block


def cohort(n):
    rng = np.random.default_rng(0)
    known = rng.normal(50, 10, (n, 2))
    first = known @ [0.3, -0.1] + rng.normal(size=n)
    return known, np.column_stack([first, 2 * first + rng.normal(size=n)])


def test_draws_follow_the_exact_predictive_distribution():
    known, block = cohort(10)
    new, rng = np.array([[80.0, 30.0]]), np.random.default_rng(1)
    draws = [impute_block(known, block, new, rng)[0, 0] for _ in range(5000)]
    exact = sm.OLS(block[:, 0], sm.add_constant(known)).fit().get_prediction([1, *new[0]])
    predictive = stats.t(7, exact.predicted_mean[0], exact.se_obs[0])
    assert stats.kstest(draws, predictive.cdf).pvalue > 0.01


def test_later_columns_follow_earlier_ones():
    known, block = cohort(5000)
    drawn = impute_block(known, block, known, np.random.default_rng(1))
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(block.T), rtol=0.05)
    np.testing.assert_allclose(np.std(drawn[:, 1] - 2 * drawn[:, 0]), 1, rtol=0.05)


def test_collinear_and_constant_columns_are_tolerated():
    known, block = cohort(200)
    padded = np.column_stack([known, known.sum(axis=1), np.full(200, 0.1)])
    copies = np.column_stack([block[:, 0], 3 * block[:, 0], block[:, 1]])
    drawn = impute_block(padded, copies, padded, np.random.default_rng(1))
    np.testing.assert_allclose(drawn[:, 1], 3 * drawn[:, 0], atol=1e-8)
    np.testing.assert_allclose(drawn.std(axis=0), copies.std(axis=0), rtol=0.1)


def test_one_seed_gives_a_linear_function_of_the_new_rows():
    known, block = cohort(50)
    low, middle, high = (
        impute_block(known, block, known + shift, np.random.default_rng(1)) for shift in (0, 1, 2)
    )
    np.testing.assert_allclose(middle, (low + high) / 2)
