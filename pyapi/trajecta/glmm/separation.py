"""Finding the covariates that predict a discrete outcome perfectly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from trajecta.glmm.arrays import OutcomeArrays
from trajecta.inference.families import FAMILIES

_FIRST_SUBJECTS = 40


@dataclass(frozen=True)
class Separation:
    """``columns`` separate the outcome. Within subjects, none at all may be needed."""

    columns: list[int]
    changing_subjects: int | None = None  # counted for separation within subjects only

    @property
    def within_subjects(self) -> bool:
        return self.changing_subjects is not None


def find_separation(outcome: OutcomeArrays, n_fixed: int, intercept: bool) -> list[Separation]:
    """``outcome`` is standardised."""
    if outcome.family == "gaussian":
        return []
    x, found = outcome.design[:, :n_fixed], []
    always = [0] if intercept else []
    free = list(range(intercept, n_fixed))
    if not _has_finite_fit(outcome, x):
        # +1 and -1: eta may rise or fall for ever at no loss. 0: it may not move.
        sign = 2 * outcome.y - 1 if outcome.family == "bernoulli" else -1.0 * (outcome.y == 0)

        def separates(columns: list[int]) -> bool:
            return bool(columns) and _has_free_direction(x[:, always + columns], sign)

        while separates(free):
            found.append(Separation(_fewest(free, separates)))
            free = [column for column in free if column not in found[-1].columns]
    if outcome.family == "bernoulli" and intercept and 0 in outcome.random:
        # Each subject's own intercept can separate too, once the SD of intercepts grows unbounded.
        share = np.bincount(outcome.subject, outcome.y) / np.bincount(outcome.subject).clip(1)
        changing = np.flatnonzero((share > 0) & (share < 1))

        def orders(columns: list[int]) -> bool:
            # A few subjects usually settle it.
            samples = (changing[:_FIRST_SUBJECTS], changing)
            return all(_orders_all(outcome, columns, subjects) for subjects in samples)

        if orders(free):
            found.append(Separation(_fewest(free, orders), changing.size))
        elif changing.size <= n_fixed + 2:
            # Each of them costs the likelihood one power of that growth, and each coefficient
            # adds one in volume.
            found.append(Separation([], changing.size))
    return found


def _has_finite_fit(outcome: OutcomeArrays, x: np.ndarray) -> bool:
    """A quick proof of the usual case: under separation, Newton's steps never become small."""
    family, y = FAMILIES[outcome.family], outcome.y
    start = np.log(y.mean()) if outcome.family == "poisson" else 0.0
    eta = np.full(y.size, start) if (x[:, 0] == 1).all() else np.zeros(y.size)
    for _ in range(15):
        mean = family.mean(eta)
        weight = mean * (1 - mean) if outcome.family == "bernoulli" else mean
        curvature = x.T @ (x * weight[:, None])
        if np.linalg.cond(curvature) > 1e12:
            return False
        step = x @ np.linalg.solve(curvature, x.T @ (y - mean))
        if (largest := np.abs(step).max()) < 1e-6:
            return True
        eta += step / max(1.0, largest / 5)
    return False


def _has_free_direction(x: np.ndarray, sign: np.ndarray) -> bool:
    rows = np.unique(np.column_stack([x, sign]), axis=0)
    x, sign = rows[:, :-1], rows[:, -1]
    loose, held = x[sign != 0] * sign[sign != 0, None], x[sign == 0]
    best = linprog(
        -loose.sum(axis=0), -loose, np.zeros(len(loose)), held, np.zeros(len(held)), bounds=(-1, 1)
    )
    return bool(best.success and (loose @ best.x).max(initial=0) > 1e-4)


def _orders_all(outcome: OutcomeArrays, columns: list[int], subjects: np.ndarray) -> bool:
    """Whether one combination of the columns, and a threshold each, splits these subjects' rows."""
    if not subjects.size or not columns:
        return not subjects.size
    rows = np.flatnonzero(np.isin(outcome.subject, subjects))
    own = np.searchsorted(subjects, outcome.subject[rows])
    thresholds = sparse.csr_array((np.ones(rows.size), (np.arange(rows.size), own)))
    x = sparse.hstack([sparse.csr_array(outcome.design[rows][:, columns]), thresholds])
    wrong_way = sparse.diags_array(1.0 - 2 * outcome.y[rows]) @ x
    nothing = np.zeros(x.shape[1])
    return bool(linprog(nothing, wrong_way, -np.ones(rows.size), bounds=(None, None)).success)


def _fewest(columns: list[int], suffice: Callable[[list[int]], bool]) -> list[int]:
    for column in columns:
        if suffice([column]) and not suffice([]):
            return [column]
    for column in reversed(columns):
        if suffice(fewer := [other for other in columns if other != column]):
            columns = fewer
    return columns
