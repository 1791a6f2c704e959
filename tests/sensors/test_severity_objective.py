"""The objectives and their minimisers, against the formulas written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.tree import DecisionTreeRegressor

from trajecta.sensors.boosted import fit_boosted
from trajecta.sensors.linear import RidgeHinge, fit_linear
from trajecta.sensors.objective import Objective, hinge, rates_of_change
from trajecta.sensors.scaling import Scaling
from trajecta.sensors.starts import starting_weights


def problem(n_rows=120, n_features=6):
    rng = np.random.default_rng(0)
    features, pairs = rng.normal(size=(n_rows, n_features)), np.arange(n_rows).reshape(-1, 2)
    features[pairs[:, 0], :3] += 0.7
    return features, pairs, rates_of_change(np.arange(n_rows) // 10, rng.uniform(0, 9, n_rows))


def written_hinge(z, h=0.1):
    return np.select([z < -h, z <= h], [0, (z + h) ** 2 / (4 * h)], z)


def finite_differences(function, at, step=1e-6):
    return (
        np.array([function(at + e) - function(at - e) for e in step * np.eye(len(at))]) / step / 2
    )


def test_the_hinge_is_the_published_one():
    z = np.linspace(-1, 1, 401)
    assert_allclose(hinge(z), written_hinge(z), atol=1e-15)


def test_the_boosted_gradient_matches_finite_differences():
    features, pairs, rates = problem()
    objective, scores = Objective(np.r_[pairs, pairs[:9] + 1], rates, 0.7), features[:, 0]
    shortfall = 1 - scores[pairs] @ [1, -1]
    assert set(np.digitize(shortfall, [-0.1, 0.1])) == {0, 1, 2}
    assert_allclose(
        objective.gradient(scores), finite_differences(objective.value, scores), atol=1e-8
    )


def test_the_linear_gradient_matches_finite_differences():
    features, pairs, _ = problem()
    differences, w = np.subtract(*features[pairs.T]), np.eye(6)[0]
    objective = RidgeHinge(differences, np.arange(1.0, 7))
    found = objective.gradient(w, 1 - differences @ w)
    assert_allclose(found, finite_differences(objective.value, w), atol=1e-8)


@pytest.mark.parametrize("shape", [(120, 6), (20, 30), (600, 110), (60, 110)], ids=str)
def test_the_linear_weights_are_where_the_written_objective_is_flat(shape):
    features, pairs, rates = problem(*shape)
    differences, changes = np.subtract(*features[pairs.T]), rates @ features
    grid = [(s, o) for s in (0, 3) for o in (0.01, 5, 1000, 1e5)]
    costs = np.linspace(0.5, 2, shape[1])
    fits = fit_linear(features, pairs, rates, [0, 3], [0.01, 5, 1000, 1e5], costs)
    for (smoothness, weight), fit in zip(grid, fits, strict=True):

        def objective(w, smoothness=smoothness, weight=weight):
            order = written_hinge(1 - differences @ w).mean()
            return (costs @ w**2 / 2 + smoothness * ((changes @ w) ** 2).sum()) / weight + order

        w = fit.weights
        pull = np.clip((1.1 - differences @ w) / 0.2, 0, 1) @ differences / len(pairs)
        push = costs * w + 2 * smoothness * changes.T @ changes @ w
        assert_allclose(push / weight, pull, atol=1e-9)
        if shape[1] < 10:
            assert objective(fit.weights) <= minimize(objective, np.ones(shape[1])).fun + 1e-12


def test_the_starting_weights_are_near_the_minimum():
    features, pairs, _ = problem(600, 110)
    differences, ridges = np.subtract(*features[pairs.T]), np.outer([100, 1, 0.1], np.ones(110))
    for start, ridge in zip(starting_weights(differences, ridges), ridges, strict=True):
        assert_allclose(start, RidgeHinge(differences, ridge).minimise(0 * start), atol=2e-3)


def test_smoothness_is_the_mean_squared_rate_in_any_unit_of_time():
    who, time = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 1, 3, 3, 4, 8.0])
    scores = np.array([1, 4, 2, 50, 51, 59.0])
    gaps, changes = np.array([1, 2, 1, 4]), np.array([3, -2, 1, 8])
    for unit in (1, 3600, 1 / 365.25):
        found = rates_of_change(who, time * unit) @ scores
        assert found @ found == pytest.approx(((changes / gaps) ** 2).sum() / (gaps**-2.0).sum())


def test_tied_times_are_compared_with_each_other_in_any_order():
    rates = rates_of_change(np.zeros(3, int), np.array([0, 0, 5.0]))
    for scores in ([1, 3, 7], [3, 1, 7]):
        assert ((rates @ np.array(scores)) ** 2).sum() == pytest.approx((2**2 + 5**2) / 2)


def test_a_boosting_round_is_a_least_squares_tree_with_a_tenth_of_armijos_step():
    features, pairs, rates = problem(400, 4)
    features = (np.round(features * 8).clip(-20, 20) + 0.25) / 8  # binning then loses nothing
    objective, scores = Objective(pairs, rates, 0.5), np.zeros(400)
    for trees in fit_boosted(features, pairs, rates, [0.5], [1, 2, 3, 4], 2):
        gradient, step = objective.gradient(scores), 1e6
        tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=20, random_state=0)
        change = tree.fit(features, -400 * gradient).predict(features)
        start, slope = objective.value(scores), gradient @ change
        while objective.value(scores + step * change) > start + step * slope / 2:
            step /= 2
        scores = scores + step / 10 * change
        found = trees.scores(features)
        assert_allclose(found - found.mean(), scores - scores.mean(), atol=1e-6)
        assert_allclose(trees.parts(features).sum(axis=1), found, atol=1e-12)


def test_a_gap_gets_its_expectation_given_the_other_features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 2))  # correlated at 0.5
    values[:1000, 1] = np.nan
    scaled = Scaling.learn(values, np.arange(4000)).apply(values)
    assert_allclose(scaled[:1000, 1] / scaled[:1000, 0], 0.5, atol=0.04)
