"""The beta density of one score."""

import math

import numpy as np

from trajecta.inference.compiled import entry, exp, log, log_gamma, scalar


@scalar
def digamma(x: float) -> float:
    """To 1e-4 near 0 and far better beyond. It steers proposals and enters no acceptance."""
    z, pair = x + 2.0, x * (x + 1.0)
    both = 1.0 / (z * pair)
    r = both * pair
    return log(z) - r * (0.5 + r * (1 / 12 - r * r / 120)) - (2.0 * x + 1.0) * both * z


@scalar
def beta_log_density(logit: float, precision: float, log_share: float, log_rest: float) -> float:
    """Without the log gamma of the precision, and terms in the score alone."""
    odds = exp(min(max(logit, -30.0), 30.0))
    b = precision / (1.0 + odds)
    return b * (odds * log_share + log_rest) - log_gamma(b * odds) - log_gamma(b)


@entry
def beta_log_densities(
    logit: np.ndarray, precision: np.ndarray, share: np.ndarray, out: np.ndarray
) -> None:
    """Of (visit, draw), without terms in the score alone."""
    for j in range(share.size):
        log_share, log_rest = math.log(share[j]), math.log1p(-share[j])
        logits, precisions, row = logit[j], precision[j], out[j]
        for d in range(row.size):
            row[d] = beta_log_density(logits[d], precisions[d], log_share, log_rest)
            row[d] += log_gamma(precisions[d])
