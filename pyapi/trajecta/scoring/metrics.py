"""Scores for point forecasts, intervals and probabilities.

Inputs hold one value per observation. Missing values, unequal lengths and pandas indexes that
differ raise DataError: no observation is dropped.
"""

import numpy as np
from numpy.typing import ArrayLike

from trajecta.scoring._checks import events, numbers, reject, require_aligned


def rmse(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the root mean square error."""
    return float(np.sqrt(np.mean(_errors(observed, predicted) ** 2)))


def absolute_bias(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the mean absolute error, which Wang et al. (2017) call absolute bias (AB).

    Errors of opposite sign do not cancel.
    """
    return float(np.mean(np.abs(_errors(observed, predicted))))


def coverage(observed: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """Return the share of observations in the closed interval; a bound may be infinite."""
    value = numbers(observed, "observed")
    low = numbers(lower, "lower", allow_infinite=True)
    high = numbers(upper, "upper", allow_infinite=True)
    require_aligned(observed=observed, lower=lower, upper=upper)
    reject(low > high, low, "lower", "above 'upper'", "Check that the bounds are not swapped.")
    return float(np.mean((low <= value) & (value <= high)))


def brier_score(observed: ArrayLike, probability: ArrayLike) -> float:
    """Return the mean squared difference between 0/1 outcomes and their probabilities of 1."""
    event, chance = events(observed), numbers(probability, "probability")
    require_aligned(observed=observed, probability=probability)
    remedy = "Give probabilities, not percentages or log odds."
    reject((chance < 0) | (chance > 1), chance, "probability", "outside [0, 1]", remedy)
    return float(np.mean((chance - event) ** 2))


def _errors(observed: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    value, forecast = numbers(observed, "observed"), numbers(predicted, "predicted")
    require_aligned(observed=observed, predicted=predicted)
    return forecast - value
