"""The synthetic-data method of Gu et al. (2019), weighted by the published study's size."""

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit

from trajecta.imputation import impute_block
from trajecta.updating.evidence import Evidence, centre_of
from trajecta.updating.methods import Method
from trajecta.updating.regression import Cohort, fit_glm


def synthetic_weight(n_rows: int, replicates: int, evidence: Evidence) -> float:
    """How many people the synthetic rows stand for, together."""
    return min(n_rows * replicates, evidence.size)


def synthetic_data(cohort: Cohort, weight: float, replicates: int, seed: int) -> Method:
    """Copy the rows, give the copies outcomes from the published model, impute their new
    predictors, and fit real and synthetic rows together.

    The same is done with the cohort's own coefficients in place of the published ones, on the same
    random numbers. That should return the cohort's own fit, so what it adds is the error of the
    draws and of the imputation model, and is subtracted.
    """
    x, y, n = cohort.x, cohort.y, len(cohort.y)
    # Each column of z is a part that x determines, plus a part along the new directions.
    old = np.linalg.lstsq(x, cohort.z)[0]
    new, mixing = _new_directions(cohort.z - x @ old, cohort.z)
    # A binary outcome enters as both values, weighted by their probabilities: the mean over draws.
    copies = np.tile(x, (replicates * (1 + cohort.binary), 1))
    both_values = np.repeat([0.0, 1.0], n * replicates)
    noise = np.random.default_rng([seed, 0]).normal(
        0, np.sqrt(cohort.reduced_variance), len(copies)
    )

    def stacked_design(outcomes: np.ndarray) -> np.ndarray:
        z = copies @ old
        if new.size:
            known, rng = np.column_stack([x[:, 1:], y]), np.random.default_rng([seed, 1])
            z += impute_block(known, new, np.column_stack([copies[:, 1:], outcomes]), rng) @ mixing
        return np.vstack([cohort.z, z])

    binary_design = stacked_design(both_values) if cohort.binary else None

    def fit_with(coefficients: np.ndarray) -> np.ndarray:
        eta = copies @ coefficients
        if binary_design is None:
            outcomes, shares = eta + noise, np.ones(eta.size)
            design = stacked_design(outcomes)
        else:
            outcomes, shares = both_values, expit((2 * both_values - 1) * eta)
            design = binary_design
        weights = np.concatenate([np.ones(n), shares * weight / (n * replicates)])
        return fit_glm(design, np.append(y, outcomes), cohort.binary, weights, start=cohort.full)

    error = fit_with(cohort.reduced) - cohort.full
    return lambda evidence: fit_with(_generating(cohort, evidence, weight / (n + weight))) - error


def _generating(cohort: Cohort, evidence: Evidence, share: float) -> np.ndarray:
    """The published coefficients, moved towards the cohort's wherever they are too imprecise to
    deserve the synthetic rows' ``share`` of the fit: a predictor rare in that study, or rounding.

    The level and the slopes are treated apart, so that an intercept never biases a slope.
    """
    own, slopes = cohort.reduced_covariance, evidence.slopes()
    centre, move = centre_of(own), np.zeros(len(own))
    if slopes.places.size:
        total = slopes.gap_covariance(own)
        deserved, axes = eigh(own[1:, 1:], total)
        gap = axes.T @ (slopes.estimate - cohort.reduced[1:])
        move[1:] = total @ axes @ (np.minimum(deserved / share, 1) * gap)
        move[0] = -centre[1:] @ move[1:]
    if 0 in evidence.places:
        deserved = centre @ own @ centre / (centre @ evidence.gap_covariance(own) @ centre)
        move[0] += min(deserved / share, 1) * centre @ (evidence.estimate - cohort.reduced)
    return cohort.reduced + move


def _new_directions(residuals: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Independent columns, and the weights that rebuild ``residuals`` from them."""
    scale = np.linalg.norm(z, axis=0)
    # Unlike singular vectors, columns taken in order do not flip sign with rounding error.
    chosen: list[int] = []
    for column in range(z.shape[1]):
        trial = residuals[:, [*chosen, column]] / scale[[*chosen, column]]
        if np.linalg.matrix_rank(trial, tol=1e-9) > len(chosen):
            chosen.append(column)
    new = residuals[:, chosen] / residuals[:, chosen].std(axis=0)
    return new, np.linalg.lstsq(new, residuals)[0]
