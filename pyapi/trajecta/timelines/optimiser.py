"""Maximising a marginal likelihood, and the uncertainty that its curvature leaves."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from trajecta.errors import EngineError
from trajecta.inference.threads import task_advance
from trajecta.progress import progress_bar
from trajecta.timelines.fit import Fit
from trajecta.timelines.marginal import Family, Point

N_DRAWS = 1000
TOLERANCE = 0.002  # the gain in log-likelihood that a further step may promise
ROUGH_TOLERANCE = 0.5
_LONGEST_STEP = 1.0  # in any one parameter
_MANY_SUBJECTS = 600
_PATIENCE = 12  # steps without a gain, after which a finer quadrature or a new curvature is due
_DAMPING = 4.0
_PROBE = 0.25  # of the differences that measure curvature, in standard errors


@dataclass(frozen=True, eq=False)
class Summit:
    point: Point
    curvature: np.ndarray
    n_iter: int
    promised: float  # the gain still expected from another step

    @property
    def root(self) -> np.ndarray:
        """Times its transpose, the covariance of the estimate."""
        return np.linalg.inv(np.linalg.cholesky(self.curvature)).T


def _outer_products(family: Family, point: Point) -> np.ndarray:
    centred = point.scores - point.scores.mean(axis=0)
    prior = np.diag(1 / np.minimum(family.prior_sd, 10) ** 2)
    return _bounded(family, centred.T @ centred + prior + family.penalty_curvature(point.vector))


def _bounded(family: Family, curvature: np.ndarray) -> np.ndarray:
    """Positive, and in no direction much flatter than the prior alone makes it."""
    sd = np.minimum(family.prior_sd, 10)
    scaled = curvature * np.outer(sd, sd)
    with suppress(np.linalg.LinAlgError):  # it usually is so already, which is quicker to show
        cho_factor(scaled - (0.5 + 1e-12 * np.trace(scaled)) * np.eye(len(sd)), check_finite=False)
        return curvature
    values, axes = np.linalg.eigh(scaled)
    axes = axes / sd[:, None]
    return axes * np.maximum(values, 0.5 + 1e-12 * values.max()) @ axes.T


def _newton(curvature: np.ndarray, point: Point) -> tuple[np.ndarray, float]:
    step = cho_solve(cho_factor(curvature), point.gradient)
    return step, float(step @ point.gradient) / 2


def climb(
    family: Family,
    point: Point,
    max_iter: int,
    tolerance: float = TOLERANCE,
    curvature: np.ndarray | None = None,
    advance: Callable[[float], None] = lambda amount: None,
) -> Summit:
    """Scoring steps, whose curvature is the scores' covariance, and then BFGS once they slow."""
    scoring = curvature is None
    if curvature is None:
        curvature = _outer_products(family, point)
    step, promised = _newton(curvature, point)
    n_iter, fresh, best, stalled = 0, True, point.value, 0
    while promised > tolerance and n_iter < max_iter and stalled < _PATIENCE:
        n_iter += 1
        advance(1)
        task_advance.get()(0)
        # Far from the top, a full scoring step would slide along the flattest ridge. BFGS is left
        # undamped: it has to follow such ridges, and the more they promise the less it would move.
        if scoring and promised > 2:
            step = _newton(curvature + (promised - 2) * _DAMPING * np.eye(len(step)), point)[0]
        trial = _search(family, point, step, curvature, promised)
        if trial is None and (fresh or tolerance > TOLERANCE):
            break
        scoring &= trial is not None and trial.value - point.value > 2
        fresh = scoring or trial is None
        if trial is None or scoring:
            curvature = _outer_products(family, trial or point)
        else:
            moved, change = trial.vector - point.vector, point.gradient - trial.gradient
            curvature = _bounded(family, _updated(curvature, moved, change))
        point = trial or point
        step, promised = _newton(curvature, point)
        best, stalled = (point.value, 0) if point.value > best + tolerance else (best, stalled + 1)
    return Summit(point, curvature, n_iter, promised)


def _search(
    family: Family, point: Point, step: np.ndarray, curvature: np.ndarray, promised: float
) -> Point | None:
    step = step * min(1, _LONGEST_STEP / np.abs(step).max())
    for _ in range(5):
        trial = family.evaluate(point.vector + step, point)
        # The nodes move with the parameters, so value and gradient disagree by the quadrature's
        # error. Near the top, where that is all that is left, the gradient decides.
        gain = trial.value - point.value
        if gain > 0 or (gain > -1 and _newton(curvature, trial)[1] < promised):
            return trial
        step = step / 3
    return None


def _updated(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS, with Powell's damping to keep the curvature positive."""
    foreseen = curvature @ step
    expected, found = step @ foreseen, step @ change
    if found < 0.2 * expected:
        share = 0.8 * expected / (expected - found)
        change = share * change + (1 - share) * foreseen
    added = np.outer(change, change) / (step @ change)
    return curvature + added - np.outer(foreseen, foreseen) / expected


def _measured(family: Family, summit: Summit) -> np.ndarray:
    """The observed information. No direction is left flatter than the prior alone makes it."""
    point, root, order = summit.point, summit.root, family.order
    if order == 2 and len(point.scores) > _MANY_SUBJECTS:  # a coarse rule's error mostly cancels
        family.order = 1
        point = family.evaluate(point.vector, point)
    changes = [
        point.gradient - family.evaluate(point.vector + _PROBE * axis, point).gradient
        for axis in root.T
    ]
    family.order = order
    whitened = np.array(changes) @ root / _PROBE
    values, axes = np.linalg.eigh(whitened + whitened.T)
    least = ((root @ axes / np.minimum(family.prior_sd, 10)[:, None]) ** 2).sum(axis=0)
    back = np.linalg.solve(root.T, axes)
    return _bounded(family, back * np.maximum(np.abs(values) / 2, least) @ back.T)


def starting_point(family: Family) -> Point:
    point = family.evaluate(family.start)
    if not np.isfinite(point.value):
        raise EngineError(
            "The likelihood cannot be computed at the starting values. Check the outcomes and "
            "times for extreme values, such as missing-value codes."
        )
    return point


def find_summit(
    family: Family, max_iter: int, progress: bool | None, start: Point | None = None
) -> Summit:
    """Approach with a coarse quadrature. Then climb with a finer one, until the measured curvature
    promises no more. Finer ones still are tried if that fails."""
    with progress_bar("Fitting", max_iter, progress) as bar:
        family.order = 1
        point = start or starting_point(family)
        stretch = max(60, 2 * len(point.vector))  # after which BFGS is worth restarting
        summit = climb(family, point, min(max_iter, stretch), ROUGH_TOLERANCE, None, bar.advance)
        n_iter, curvature, orders = summit.n_iter, summit.curvature, [2, 2, 3, 3, 4, 4]
        while orders:
            family.order = orders[0]
            point = family.evaluate(summit.point.vector, summit.point)
            allowed = min(max_iter - n_iter, stretch)
            summit = climb(family, point, allowed, TOLERANCE, curvature, bar.advance)
            n_iter += summit.n_iter
            curvature = _measured(family, summit)
            promised = _newton(curvature, summit.point)[1]
            if promised <= 5 * TOLERANCE or n_iter >= max_iter:
                break
            if summit.n_iter < allowed:
                del orders[0]
    return Summit(summit.point, curvature, n_iter, promised)


def maximise(
    family: Family,
    rng: np.random.Generator,
    max_iter: int,
    progress: bool | None,
    start: Point | None = None,
) -> Fit:
    """The maximum, with draws from the normal approximation around it."""
    summit = find_summit(family, max_iter, progress, start)
    point, converged = summit.point, summit.promised <= 5 * TOLERANCE
    normal = rng.standard_normal((N_DRAWS // 2, len(point.vector)))
    pairs = np.stack([normal, -normal], axis=1).reshape(N_DRAWS, -1)
    remedy = "Raise max_iter, or" if summit.n_iter >= max_iter else "Look for outliers, or"
    warning = (
        f"NOT CONVERGED: after {summit.n_iter} iteration(s), the log-likelihood could still rise "
        f"by about {summit.promised:.2g}. {remedy} simplify the model."
    )
    return Fit(
        family.parameters(point.vector),
        family.build(family.split(point.vector + pairs @ summit.root.T)),
        converged,
        summit.n_iter,
        "maximum marginal likelihood",
        point.log_likelihood,
        len(point.vector),
        notes=[] if converged else [warning],
    )
