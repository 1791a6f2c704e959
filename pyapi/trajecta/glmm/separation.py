"""Finding the covariates that predict a discrete outcome perfectly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from trajecta.glmm.arrays import OutcomeArrays
from trajecta.inference.families import FAMILIES

_FIRST_PAIRS = 200


@dataclass(frozen=True)
class Separation:
    """``columns`` separate the outcome. Within subjects, none at all may be needed."""

    columns: list[int]
    within_subjects: bool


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
            found.append(Separation(_fewest(free, separates), within_subjects=False))
            free = [column for column in free if column not in found[-1].columns]
    if outcome.family == "bernoulli" and intercept and 0 in outcome.random:
        # Each subject's own intercept can separate too, once the SD of intercepts grows unbounded.
        rows = pd.DataFrame({"subject": outcome.subject, "row": np.arange(outcome.y.size)})
        pairs = rows[outcome.y == 1].merge(rows[outcome.y == 0], on="subject")

        def orders(columns: list[int]) -> bool:
            return _orders_all(x[:, columns], pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy())

        if orders(free):
            found.append(Separation(_fewest(free, orders), within_subjects=True))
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


def _orders_all(x: np.ndarray, higher: np.ndarray, lower: np.ndarray) -> bool:
    """Whether some combination of the columns puts each ``higher`` row above its ``lower`` one."""
    if not higher.size or not x.shape[1]:
        return not higher.size
    for count in (_FIRST_PAIRS, higher.size):  # a few pairs usually settle it
        gaps = x[higher[:count]] - x[lower[:count]]
        if not linprog(
            np.zeros(x.shape[1]), -gaps, -np.ones(len(gaps)), bounds=(None, None)
        ).success:
            return False
    return True


def _fewest(columns: list[int], suffice: Callable[[list[int]], bool]) -> list[int]:
    for column in columns:
        if suffice([column]) and not suffice([]):
            return [column]
    for column in reversed(columns):
        if suffice(fewer := [other for other in columns if other != column]):
            columns = fewer
    return columns
