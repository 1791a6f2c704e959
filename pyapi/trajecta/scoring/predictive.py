"""Scores for whole predictive distributions, given as draws."""

import numpy as np
from numpy.typing import ArrayLike

from trajecta.scoring._checks import numbers, require_aligned


def crps(observed: ArrayLike, draws: ArrayLike) -> np.ndarray:
    """Return each observation's continuous ranked probability score; lower is better.

    ``draws`` has shape (n_draws, n_observations). The score is E|X - y| - E|X - X'| / 2, in the
    outcome's units. The second term averages over distinct pairs (the fair estimator), so with
    independent draws their number does not bias the score. A single draw counts as a point
    forecast and scores its absolute error.
    """
    errors = _draws_less_observed(observed, draws)
    n_draws = len(errors)
    mean_distance = np.abs(errors).mean(axis=0)
    if n_draws == 1:
        return mean_distance
    # In the sum over pairs, a sorted draw is added once for each draw below it and subtracted
    # once for each draw above it.
    errors.sort(axis=0)
    below_less_above = 2.0 * np.arange(n_draws) - (n_draws - 1)
    return mean_distance - below_less_above @ errors / (n_draws * (n_draws - 1))


def randomised_pit(
    observed: ArrayLike, draws: ArrayLike, random_state: int | np.random.Generator | None
) -> np.ndarray:
    """Return each observation's probability integral transform, randomised over ties.

    ``draws`` has shape (n_draws, n_observations). The observation takes a random rank among the
    draws equal to it, spread evenly over that rank's share of [0, 1]. The result is exactly
    uniform when the observation is exchangeable with its draws, however few or discrete they are.
    """
    errors = _draws_less_observed(observed, draws)
    below, tied = (errors < 0).sum(axis=0), (errors == 0).sum(axis=0)
    jitter = np.random.default_rng(random_state).random(errors.shape[1])
    return (below + jitter * (tied + 1)) / (len(errors) + 1)


def _draws_less_observed(observed: ArrayLike, draws: ArrayLike) -> np.ndarray:
    value, sample = numbers(observed, "observed"), numbers(draws, "draws", ndim=2)
    require_aligned(observed=observed, draws=draws)
    return sample - value
