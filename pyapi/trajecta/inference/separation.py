"""Finding the covariates that predict a discrete outcome perfectly."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog

from trajecta.inference.families import FAMILIES


def separating_columns(
    x: np.ndarray, y: np.ndarray, family: str, intercept: bool
) -> list[list[int]]:
    """Small sets of standardised columns, each of which separates with the intercept's help."""
    if _has_finite_fit(x, y, family):
        return []
    # +1 and -1: eta may rise or fall for ever at no loss. 0: it may not move.
    sign = 2 * y - 1 if family == "bernoulli" else -1.0 * (y == 0)

    def separates(columns: list[int]) -> bool:
        return bool(columns) and _has_free_direction(x[:, [0] * intercept + columns], sign)

    found, free = [], list(range(intercept, x.shape[1]))
    while separates(free):
        found.append(fewest(free, separates))
        free = [column for column in free if column not in found[-1]]
    return found


def _has_finite_fit(x: np.ndarray, y: np.ndarray, family: str) -> bool:
    """A quick proof of the usual case: under separation, Newton's steps never become small."""
    start = np.log(y.mean()) if family == "poisson" else 0.0
    eta = np.full(y.size, start) if (x[:, 0] == 1).all() else np.zeros(y.size)
    for _ in range(15):
        mean = FAMILIES[family].mean(eta)
        weight = mean * (1 - mean) if family == "bernoulli" else mean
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


def fewest(columns: list[int], suffice: Callable[[list[int]], bool]) -> list[int]:
    for column in columns:
        if suffice([column]) and not suffice([]):
            return [column]
    for column in reversed(columns):
        if suffice(fewer := [other for other in columns if other != column]):
            columns = fewer
    return columns
