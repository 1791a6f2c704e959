"""Imputation by logistic, multinomial and proportional-odds regression.

Parameters are drawn by the Bayesian bootstrap: each draw maximises a randomly weighted likelihood.
A normal approximation would fail under perfect prediction, where many of its draws contradict
the data. A weak normal prior keeps the maximum finite.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, logit

from trajecta.imputation.arrays import Draw, Target
from trajecta.imputation.linear import with_intercept

SLOPE_SD, _INTERCEPT_SD = 3.0, 10.0  # in log odds: per SD of a number, or between two levels
_MAX_STEPS = 100
_CLOSE_ENOUGH = 0.01  # squared distance to the maximum, in standard errors, before the last step

# The log-likelihood, and a way to get its gradient and information at the same point.
Objective = Callable[[np.ndarray], tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]]


def _maximise(objective: Objective, point: np.ndarray, prior_sd: np.ndarray) -> np.ndarray:
    """Newton's method with step halving. Both likelihoods are concave."""
    precision = prior_sd**-2.0
    value, derivatives = objective(point)
    for _ in range(_MAX_STEPS):
        gradient, information = derivatives()
        gradient = gradient - precision * point
        step = np.linalg.solve(information + np.diag(precision), gradient)
        done, floor = gradient @ step < _CLOSE_ENOUGH, value - precision @ point**2 / 2 - 1e-6
        value, derivatives = objective(point + step)
        while value - precision @ (point + step) ** 2 / 2 < floor:
            step /= 2
            value, derivatives = objective(point + step)
        point = point + step
        if done:
            break
    return point


def draw_levels(cumulative: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From the cumulative probabilities of every level but the last."""
    return (rng.random(cumulative.shape[1]) > cumulative).sum(axis=0).astype(float)


def _log_probabilities(coefficients: np.ndarray, terms: np.ndarray) -> np.ndarray:
    scores = np.vstack([np.zeros(terms.shape[1]), coefficients.reshape(-1, len(terms)) @ terms])
    scores -= scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))


def fit_multinomial(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    probabilities = draw_multinomial(x, y, target, rng)
    return lambda new, rng: draw_levels(probabilities(new)[:-1].cumsum(axis=0), rng)


def draw_multinomial(
    x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """One draw of the model, as a function that gives each level's probability."""
    terms, weight = with_intercept(x), rng.standard_exponential(len(y))
    counts = (y == np.arange(target.n_levels)[:, None]) * weight
    size, root = len(terms), terms * np.sqrt(weight)

    def objective(point: np.ndarray) -> tuple[float, Callable]:
        log_p = _log_probabilities(point, terms)

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            p = np.exp(log_p[1:])
            spread = (p[:, None, :] * root).reshape(-1, len(y))
            information = -(spread @ spread.T)
            for start in range(0, len(point), size):
                block = slice(start, start + size)
                information[block, block] += spread[block] @ root.T
            return ((counts[1:] - weight * p) @ terms.T).ravel(), information

        return float(np.vdot(counts, log_p)), derivatives

    start, totals = np.zeros((target.width, size)), counts.sum(axis=1)
    start[:, 0] = np.log(totals[1:] / totals[0])
    prior_sd = np.tile(np.r_[_INTERCEPT_SD, np.full(len(x), SLOPE_SD)], target.width)
    drawn = _maximise(objective, start.ravel(), prior_sd)
    return lambda new: np.exp(_log_probabilities(drawn, with_intercept(new)))


def fit_ordered(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """A level's probability is expit(upper - eta) expit(eta - lower) (1 - exp(lower - upper)).

    So this is a logistic regression with up to two rows per value, plus a term in the cut-points.
    """
    n_cuts, weight = target.width, rng.standard_exponential(len(y))
    totals = np.bincount(y.astype(int), weight)
    cuts = np.arange(n_cuts)[:, None]
    under, over = np.vstack([y == cuts, -x]), -np.vstack([y - 1 == cuts, -x])
    terms = np.hstack([under[:, y < n_cuts], over[:, y > 0]])
    weight = np.r_[weight[y < n_cuts], weight[y > 0]]
    widths = np.diff(np.eye(n_cuts, len(terms)), axis=0)

    def objective(point: np.ndarray) -> tuple[float, Callable]:
        score, width = point @ terms, widths @ point

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            miss, push = expit(-score), 1 / np.expm1(width)
            gradient = terms @ (weight * miss) + (totals[1:-1] * push) @ widths
            information = (terms * (weight * miss * (1 - miss))) @ terms.T
            return gradient, information + (widths.T * totals[1:-1] * push * (1 + push)) @ widths

        if (width <= 0).any():
            return -np.inf, derivatives
        return weight @ log_expit(score) + totals[1:-1] @ np.log(-np.expm1(-width)), derivatives

    start = np.r_[logit(totals.cumsum()[:-1] / totals.sum()), np.zeros(len(x))]
    prior_sd = np.r_[np.full(n_cuts, _INTERCEPT_SD), np.full(len(x), SLOPE_SD)]
    drawn = _maximise(objective, start, prior_sd)
    return lambda new, rng: draw_levels(expit(drawn[:n_cuts, None] - drawn[n_cuts:] @ new), rng)
