"""A model's covariates: their types, and their values at times when they were not recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.design import category_column
from trajecta.cohort.formula import Call, Formula


def learn_levels(table: pd.DataFrame, formulas: Sequence[Formula]) -> dict[str, list[Any] | None]:
    """Each covariate's categories, or None if it is numeric."""
    factors = [factor for formula in formulas for factor in formula.factors]
    marked = {category_column(factor) for factor in factors if isinstance(factor, Call)}
    levels: dict[str, list[Any] | None] = {}
    for name in dict.fromkeys(name for formula in formulas for name in formula.covariates):
        column = table[name]
        if columns.holds_numbers(column):
            levels[name] = None
            continue
        if name not in marked:
            columns.refuse_numbers_as_text(column)
        levels[name] = columns.levels_of(column)
    return levels


def read_covariates(table: pd.DataFrame, levels: Mapping[str, list[Any] | None]) -> pd.DataFrame:
    """The covariates as floats and categoricals. An absent column is all gaps."""
    read = {}
    for name, categories in levels.items():
        if name in table:
            columns.require_columns(table, [name])
        column = table[name] if name in table else pd.Series(np.nan, index=table.index)
        if categories is None:
            read[name] = columns.numeric_column(column)
        else:
            codes = columns.level_codes(column, categories)
            read[name] = pd.Categorical.from_codes(codes, categories)
    return pd.DataFrame(read, index=table.index)


@dataclass(frozen=True)
class Motion:
    """How covariates follow time. The others stay at their last value."""

    rates: dict[str, float]  # those that advance steadily, per unit of time
    computed: list[str]  # those computed from time in some other way, which must be given

    def fill(self, covariates: pd.DataFrame, subject: np.ndarray, time: np.ndarray) -> pd.DataFrame:
        """Fill gaps from the subject's latest earlier row, or else the next later one."""
        order = np.lexsort((np.nan_to_num(time, nan=-np.inf), subject))
        known = covariates.reset_index(drop=True)
        steady = known.drop(columns=self.computed)
        for name, rate in self.rates.items():
            steady[name] -= rate * time
        group = subject[order]
        steady = steady.iloc[order].groupby(group).ffill().groupby(group).bfill().sort_index()
        for name, rate in self.rates.items():
            steady[name] += rate * time
        for name in steady:
            known[name] = known[name].fillna(steady[name])
        return known.set_axis(covariates.index)


def learn_motion(
    covariates: pd.DataFrame, subject: np.ndarray, time: np.ndarray, stated: Mapping[str, float]
) -> Motion:
    """Find the covariates that move with time. A ``stated`` rate overrides, and 0 holds still."""
    rates = {name: float(rate) for name, rate in stated.items() if rate}
    order = np.lexsort((time, subject))
    candidates = {}
    for name in covariates.select_dtypes("number").columns.difference(list(stated), sort=False):
        x = covariates[name].to_numpy()
        rows = order[np.isfinite(x + time)[order]]
        path = _Path(x[rows], time[rows], subject[rows])
        if path.moves:
            candidates[name] = path
    rates |= {name: path.rate for name, path in candidates.items() if path.is_clock()}
    clocks = [time, *(covariates[name].to_numpy() for name in rates)]
    computed = []
    for name in covariates.select_dtypes("category").columns.difference(list(stated), sort=False):
        codes = pd.factorize(covariates[name].iloc[np.argsort(time)])[0][
            np.argsort(np.argsort(time))
        ]
        x = np.where(codes < 0, np.nan, codes)
        changes = pd.Series(x).groupby(subject).nunique().max() > 1
        if changes and _is_monotone_function(x, time):  # a visit's label
            computed.append(name)
    for name, path in candidates.items():
        if name in rates:
            continue
        x = covariates[name].to_numpy()
        if path.is_straight() or any(_is_monotone_function(x, clock) for clock in clocks):
            computed.append(name)
        elif path.misfit <= 0.2 * path.typical_change:  # real dates against nominal visit times
            rates[name] = path.rate
    return Motion(rates, computed)


class _Path:
    """A covariate's changes since each subject's first visit. Rows are sorted by subject, time."""

    def __init__(self, x: np.ndarray, time: np.ndarray, subject: np.ndarray) -> None:
        first = np.searchsorted(subject, subject)
        later = time > time[first]
        self.x, self.subject = x, subject[later]
        self.change, self.elapsed = (x - x[first])[later], (time - time[first])[later]
        self.moves = bool(self.change.any())
        if not self.moves:
            return
        # A few mistyped values must not hide a clock, so the worst twentieth is set aside.
        self.rate = float(np.median(self.change / self.elapsed))
        for _ in range(2):
            error = np.abs(self.change - self.rate * self.elapsed)
            self.misfit = np.quantile(error, 0.95)
            good = error <= self.misfit
            self.rate = float(self.change[good].sum() / self.elapsed[good].sum())
        self.misfit = np.quantile(np.abs(self.change - self.rate * self.elapsed), 0.95)
        self.typical_change = abs(self.rate) * np.mean(self.elapsed)
        self.moves = self.subject.size > 1

    def is_clock(self) -> bool:
        """Advances at one rate for everyone, exactly or up to rounding (age in whole years)."""
        if self.rate and self.misfit <= 0.01 * self.typical_change:
            return True
        values = np.unique(self.x)
        resolution = np.median(np.diff(values))
        return bool(
            values.size >= 8
            and self.misfit <= 1.01 * resolution <= 4 * self.typical_change
            and np.mean(self.change * self.rate >= 0) >= 0.99
        )

    def is_straight(self) -> bool:
        """A straight line at each subject's own rate, as a product with time would be."""
        speed = self.change / self.elapsed
        pairs = (self.subject[1:] == self.subject[:-1]) & ((speed[1:] != 0) | (speed[:-1] != 0))
        return pairs.sum() >= 5 and np.allclose(speed[1:][pairs], speed[:-1][pairs], 1e-3, 0)


def _is_monotone_function(x: np.ndarray, clock: np.ndarray) -> bool:
    known = np.isfinite(x + clock)
    order = np.argsort(clock[known])
    step, tick = np.diff(x[known][order]), np.diff(clock[known][order])
    monotone = (step >= 0).all() or (step <= 0).all()
    return bool(step.size >= 10 and monotone and not step[tick == 0].any())
