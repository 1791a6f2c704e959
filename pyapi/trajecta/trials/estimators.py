"""The planned analyses of many simulated trials at once.

``x`` is (trial, patient, term) and ``y`` is (trial, patient, visit), with NaN where a visit was
missed. Every term has a coefficient at each visit. A contrast weighs the terms by a row of
``terms`` and the visits by the same row of ``visits``. Each analysis returns (3, trial, contrast):
estimates, standard errors and degrees of freedom, all NaN for a trial whose analysis failed. A term
that no contrast weighs is left out of a visit where it adds nothing, as an empty category does.
"""

from contextlib import suppress

import numpy as np

from trajecta.trials.reml import fit_reml

_SINGULAR = 1e-9


def mmrm(x: np.ndarray, y: np.ndarray, terms: np.ndarray, visits: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(y)
    results, optional = _mmrm_under_dropout(x, y, terms, visits), np.abs(terms).sum(axis=0) == 0
    weights = (visits[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)
    for trial in np.flatnonzero((seen[:, :, 1:] > seen[:, :, :-1]).any(axis=(1, 2))):
        results[:, trial] = _mmrm_with_gaps(x[trial], y[trial], weights, optional)
    return results


def ancova(x: np.ndarray, y: np.ndarray, terms: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Of the patients who have the visits that a contrast weighs. It is an MMRM of one visit."""
    results = np.empty((3, len(x), len(terms)))
    for visit in np.unique(visits, axis=0):
        outcome = y[:, :, visit != 0] @ visit[visit != 0, None]
        own = (visits == visit).all(axis=1)
        results[:, :, own] = _mmrm_under_dropout(x, outcome, terms[own], np.ones((own.sum(), 1)))
    return results


def locf(x: np.ndarray, y: np.ndarray, terms: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """ANCOVA with the last observation after baseline carried forward."""
    latest = np.maximum.accumulate(~np.isnan(y) * np.arange(y.shape[2]), axis=2)
    return ancova(x, np.take_along_axis(y, latest, axis=2), terms, visits)


ESTIMATORS = {"mmrm": mmrm, "ancova": ancova, "locf": locf}


def _mmrm_with_gaps(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, optional: np.ndarray
) -> np.ndarray:
    attended = ~np.isnan(y).all(axis=1)
    x, y = x[attended], y[attended]
    seen = ~np.isnan(y)
    patient, visit = np.nonzero(seen)
    design = np.zeros((len(visit), y.shape[1], x.shape[1]))
    design[np.arange(len(visit)), visit] = x[patient]
    kept = _cholesky((x.T * seen.T[:, None, :]) @ x)[1]
    if (kept | optional).all():
        with suppress(np.linalg.LinAlgError):
            return fit_reml(design[:, kept], y[seen], seen, False).test(weights[:, kept.ravel()])
    return np.full((3, len(weights)), np.nan)


def _cholesky(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower factors, and which columns they keep: those that do not follow from earlier ones.
    Any other has the identity's row and column. NumPy's own would fail the whole stack for one."""
    lower, kept = np.zeros_like(matrices), np.empty(matrices.shape[:2], dtype=bool)
    for j in range(matrices.shape[1]):
        column = matrices[:, j:, j] - (lower[:, j:, :j] @ lower[:, j, :j, None])[:, :, 0]
        kept[:, j] = column[:, 0] > _SINGULAR * matrices[:, j, j]
        lower[:, j:, j] = column / np.sqrt(np.where(kept[:, j], column[:, 0], np.inf))[:, None]
    return np.where(kept[:, :, None], lower, np.eye(matrices.shape[1])), kept


def _mmrm_under_dropout(
    x: np.ndarray, y: np.ndarray, terms: np.ndarray, visits: np.ndarray
) -> np.ndarray:
    """If nobody returns after a missed visit, the restricted likelihood is a product of
    regressions of each visit on the terms and the earlier visits, and needs no iteration."""
    (n_trials, _, q), n_visits = x.shape, y.shape[2]
    seen = ~np.isnan(y)
    values = np.concatenate([x, np.where(seen, y, 0)], axis=2)
    free, optional = np.empty((n_trials, n_visits)), ~terms.any(axis=0)
    sound = np.ones(n_trials, dtype=bool)
    recursion = np.tile(np.eye(n_visits), (n_trials, 1, 1))  # from outcomes to innovations
    effects, spreads = np.empty((2, n_trials, n_visits, len(terms)))
    slope_roots = []  # of the variance of each visit's slopes on the earlier ones
    for j in range(n_visits):
        own = values[:, :, : q + j + 1]
        lower, kept = _cholesky((own * seen[:, :, j, None]).swapaxes(1, 2) @ own)
        sound &= (kept[:, :q] | optional).all(axis=1) & kept[:, q:].all(axis=1)
        free[:, j] = np.maximum(seen[:, :, j].sum(axis=1) - kept[:, :q].sum(axis=1), 1)
        inverse = np.linalg.inv(lower)
        coefficients = -inverse[:, -1, :-1] * lower[:, -1, -1:]
        variance = lower[:, -1, -1:] ** 2 / free[:, j, None]
        recursion[:, j, :j] = -coefficients[:, q:]
        effects[:, j] = coefficients[:, :q] @ terms.T
        spreads[:, j] = variance * ((inverse[:, :q, :q] @ terms.T) ** 2).sum(axis=1)
        slope_roots.append(np.sqrt(variance)[:, :, None] * inverse[:, q:-1, q:-1])
    loadings = np.linalg.inv(recursion)
    weights = (visits @ loadings).swapaxes(1, 2)  # of each visit's innovation
    shares = weights**2 * spreads
    # The variance of the estimated variance: from the residual variances, then from the slopes.
    doubt = (2 * shares**2 / free[:, :, None]).sum(axis=1)
    pulls = loadings @ (weights * spreads)
    for j, root in enumerate(slope_roots):
        doubt += 4 * weights[:, j] ** 2 * ((root @ pulls[:, :j]) ** 2).sum(axis=1)
    total = shares.sum(axis=1)
    results = np.array([(weights * effects).sum(axis=1), np.sqrt(total), 2 * total**2 / doubt])
    results[:, ~sound] = np.nan
    return results
