"""Ways to combine a cohort with published evidence, and the covariance that they all share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from trajecta.errors import EngineError
from trajecta.updating.evidence import Evidence
from trajecta.updating.regression import Cohort, fit_glm, mean_of, slope_of

Method = Callable[[Evidence], np.ndarray]  # bound to one cohort
_STEP = 0.01  # of a standard error


def with_covariance(
    method: Method, cohort: Cohort, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """The delta method. Every estimate is the cohort's own fit plus a function of the gap between
    the published coefficients and the cohort's, so the errors of both sources enter."""
    estimate = method(evidence)
    root = np.linalg.cholesky(evidence.gap_covariance(cohort.reduced_covariance))
    moved = [method(replace(evidence, estimate=evidence.estimate + _STEP * d)) for d in root.T]
    response = (np.array(moved) - estimate).T / _STEP
    shared = response @ np.linalg.solve(root, cohort.cross_covariance[:, evidence.places].T)
    return estimate, cohort.full_covariance - shared - shared.T + response @ response.T


def combined(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    """The published model's coefficients from both sources, weighted by their precision."""
    return cohort.reduced + cohort.reduced_covariance[:, evidence.places] @ _pull(cohort, evidence)


def _pull(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    gap = evidence.estimate - cohort.reduced[evidence.places]
    return np.linalg.solve(evidence.gap_covariance(cohort.reduced_covariance), gap)


def bayes(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    """The posterior mean under a normal approximation to the cohort's likelihood, with the
    published estimate as the prior for the coefficients that the new model implies."""
    return cohort.full + cohort.cross_covariance[:, evidence.places] @ _pull(cohort, evidence)


def partial_regression(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    exact = replace(evidence, covariance=0 * evidence.covariance)
    return _implying(cohort, combined(cohort, exact))


def _implying(cohort: Cohort, target: np.ndarray) -> np.ndarray:
    """Keep the cohort's new effects, and move the old ones until the model implies ``target``."""
    wanted, offset = mean_of(cohort.x @ target, cohort.binary), cohort.z @ cohort.full
    shift = fit_glm(cohort.x, wanted, cohort.binary, offset=offset)
    return cohort.full + np.linalg.lstsq(cohort.z, cohort.x @ shift)[0]


def constrained_likelihood(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    """Chatterjee et al. (2016), constrained to both sources' estimate of the published model.
    That is the published one itself when its study is huge."""
    target, y, binary = combined(cohort, evidence), cohort.y, cohort.binary
    wanted, start = mean_of(cohort.x @ target, binary), _implying(cohort, target)
    # Orthonormal columns and a unit residual SD make the equations equally scaled.
    unit = np.sqrt(cohort.reduced_variance)
    (z, upper), x = np.linalg.qr(cohort.z), np.linalg.qr(cohort.x).Q
    eta = cohort.z @ start

    def parts(unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        mean = mean_of(eta + unit * z @ unknowns[: z.shape[1]], binary)
        residual, excess = (y - mean) / unit, (mean - wanted) / unit
        multiplier = x @ unknowns[z.shape[1] :]
        score = residual if binary else residual / np.mean(residual**2)
        return score, multiplier * slope_of(mean, binary), excess, 1 - multiplier * excess

    def stationarity(unknowns: np.ndarray) -> np.ndarray:
        score, push, excess, room = parts(unknowns)
        return np.concatenate([z.T @ (score + push / room), x.T @ (excess / room)])

    zeros = np.zeros(z.shape[1] + x.shape[1])
    # Starting from ones keeps the solver's relative steps a sensible size.
    solution = optimize.root(lambda v: stationarity(v - 1), zeros + 1, tol=1e-11).x - 1
    if not (np.abs(stationarity(solution)).max() < 1e-6 and parts(solution)[-1].min() > 0):
        raise EngineError(
            "The constrained likelihood has no maximum, because the cohort conflicts with the "
            "published model. Use separate_intercept=True or method='empirical_bayes'."
        )
    return start + unit * np.linalg.solve(upper, solution[: z.shape[1]])


def empirical_bayes(cohort: Cohort, evidence: Evidence) -> np.ndarray:
    """Moves from the constrained estimate back to the cohort's own as the two disagree."""
    try:
        constrained = constrained_likelihood(cohort, evidence)
    except EngineError:  # under such conflict its weight is slight, so first order will do
        constrained = bayes(cohort, evidence)
    gap = cohort.full - constrained
    conflict = gap @ np.linalg.solve(cohort.full_covariance, gap)
    return constrained + gap * conflict / (1 + conflict)


ALTERNATIVES: dict[str, Callable[[Cohort, Evidence], np.ndarray]] = {
    "constrained": constrained_likelihood,
    "partial": partial_regression,
    "bayes": bayes,
    "empirical_bayes": empirical_bayes,
    "cohort": lambda cohort, _: cohort.full,
}
