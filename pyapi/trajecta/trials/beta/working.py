"""The beta likelihood as a weighted least-squares problem."""

import numpy as np
from scipy.special import digamma, expit


def _trigamma(x: np.ndarray) -> np.ndarray:
    """Within 1%, which is ample for a weight."""
    return 1 / x**2 + 1 / (x + 0.5 + 1 / (12 * x + 9))


def working_values(
    logits: np.ndarray, precision: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fisher scoring's weights, per unit of precision, and responses. ``observed`` is in logits."""
    logits = logits.clip(-30, 30)
    a, b = precision * expit(logits), precision * expit(-logits)
    slope, variance = a * b / precision, _trigamma(a) + _trigamma(b)
    step = (observed - digamma(a) + digamma(b)) / (slope * variance)
    return slope**2 * variance / precision, logits + step.clip(-3, 3)
