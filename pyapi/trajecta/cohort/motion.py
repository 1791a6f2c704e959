"""How covariates follow time, and their values at times when they were not recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

_SUBJECTS_EXAMINED = 500
_MAX_KNOTS = 30


@dataclass(frozen=True)
class Motion:
    """Covariates that are not listed stay at their last value."""

    rates: dict[str, float]  # those that advance at one rate for everyone, per unit of time
    computed: list[str]  # functions of time and of other covariates, such as a stored square
    individual: list[str]  # straight lines at each subject's own rate, such as cumulative dose

    @property
    def must_be_given(self) -> list[str]:
        return self.computed + self.individual

    def fill(self, covariates: pd.DataFrame, subject: np.ndarray, time: np.ndarray) -> pd.DataFrame:
        """Fill gaps from the subject's latest earlier row, or else the next later one."""
        order = np.lexsort((np.nan_to_num(time, nan=-np.inf), subject))
        known = covariates.reset_index(drop=True)
        steady = known.drop(columns=self.must_be_given)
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
    rows = np.lexsort((time, subject))
    rows = rows[np.isfinite(time[rows])]
    followed = np.flatnonzero(np.bincount(subject[rows]) > 1)[:_SUBJECTS_EXAMINED]
    rows = rows[np.isin(subject[rows], followed)]
    covariates, subject, time = covariates.iloc[rows], subject[rows], time[rows]

    paths, modifiers = {}, [np.ones((rows.size, 1))]
    for name in covariates:
        column = covariates[name]
        numeric = column.dtype != "category"
        x = column.to_numpy() if numeric else _codes_in_time_order(column, time)
        path = _Path(x, time, subject, numeric)
        if path.change.any():
            paths[name] = path
        elif numeric:
            modifiers.append(np.column_stack([modifiers[0], x]))
        elif np.unique(x).size <= 6:
            modifiers.append(x[:, None] == np.unique(x))

    motion = Motion({name: float(rate) for name, rate in stated.items() if rate}, [], [])
    clocks = [time, *(covariates[name].to_numpy() for name in motion.rates)]
    # The steadiest first, so that age is a clock before its square is examined.
    for name, path in sorted(paths.items(), key=lambda item: item[1].unexplained):
        if name in stated:
            continue
        exact = path.is_clock_up_to_rounding()
        if not exact and any(map(path.is_spanned_by, _bases(clocks, modifiers))):
            motion.computed.append(name)
        elif not exact and path.is_straight():
            motion.individual.append(name)
        elif exact or path.is_clock_up_to_jitter():
            motion.rates[name] = path.rate
            clocks.append(path.values)
            modifiers.append(np.column_stack([modifiers[0], path.values]))
    return motion


def _codes_in_time_order(column: pd.Series, time: np.ndarray) -> np.ndarray:
    order, codes = np.argsort(time), np.empty(time.size)
    codes[order] = pd.factorize(column.iloc[order])[0]
    return np.where(codes < 0, np.nan, codes)


def _bases(clocks: list[np.ndarray], modifiers: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Any broken line in one clock, times one other covariate."""
    for clock in clocks:
        knots = np.unique(clock[np.isfinite(clock)])
        count = min(_MAX_KNOTS, max(4, clock.size // 10))
        if knots.size > count:
            knots = np.unique(np.nanquantile(clock, np.linspace(0, 1, count)))
        hats = np.column_stack([np.interp(clock, knots, peak) for peak in np.eye(knots.size)])
        for modifier in modifiers:
            yield (hats[:, :, None] * modifier[:, None, :]).reshape(clock.size, -1)


class _Path:
    """A covariate's changes since each subject's first visit. Rows are sorted by subject, time."""

    def __init__(self, x: np.ndarray, time: np.ndarray, subject: np.ndarray, numeric: bool) -> None:
        self.values, self.numeric = x, numeric
        known = np.isfinite(x)
        x, time, subject = x[known], time[known], subject[known]
        first = np.searchsorted(subject, subject)
        later = time > time[first]
        self.subject = subject[later]
        self.change, self.elapsed = (x - x[first])[later], (time - time[first])[later]
        self.rate, self.unexplained, self.misfit = 0.0, 1.0, np.inf
        if not self.change.any():
            return
        # A few mistyped values must not hide a clock, so the worst twentieth is set aside.
        error = np.abs(self.change - np.median(self.change / self.elapsed) * self.elapsed)
        for _ in range(2):
            good = error <= np.quantile(error, 0.95)
            self.rate = float(self.change[good].sum() / self.elapsed[good].sum())
            error = np.abs(self.change - self.rate * self.elapsed)
        if self.rate and numeric:
            self.misfit = np.quantile(error, 0.95)
            self.unexplained = np.sum(error[good] ** 2) / np.sum(self.change[good] ** 2)

    def is_clock_up_to_rounding(self) -> bool:
        """Such as age in whole years."""
        typical_change = abs(self.rate) * np.mean(self.elapsed)
        values = np.unique(self.values[np.isfinite(self.values)])
        resolution = 1.01 * np.median(np.diff(values))
        rounded = values.size >= 8 and self.misfit <= resolution <= 4 * typical_change
        return bool(self.misfit <= 0.01 * typical_change or (rounded and self._keeps_direction()))

    def is_clock_up_to_jitter(self) -> bool:
        """Such as true age against the visits' nominal times. A few values make a scale instead."""
        return bool(self.unexplained <= 0.15 and self._keeps_direction()) and (
            np.unique(self.values[np.isfinite(self.values)]).size >= 8
        )

    def _keeps_direction(self) -> bool:
        return bool(np.mean(self.change * self.rate >= 0) >= 0.98)

    def is_straight(self) -> bool:
        speed = self.change / self.elapsed
        pairs = (self.subject[1:] == self.subject[:-1]) & ((speed[1:] != 0) | (speed[:-1] != 0))
        same = np.isclose(speed[1:][pairs], speed[:-1][pairs], rtol=1e-3, atol=0)
        return bool(self.numeric and same.size >= 5 and same.all())

    def is_spanned_by(self, basis: np.ndarray) -> bool:
        """Whether the basis explains the values almost exactly, and far better than a clock."""
        known = np.isfinite(self.values + basis.sum(axis=1))
        basis, x = basis[known], self.values[known]
        if x.size < 2 * basis.shape[1]:
            return False
        residual = x - basis @ np.linalg.lstsq(basis, x)[0]
        limit = min(0.01, 0.05 * self.unexplained) if self.numeric else 0.02
        return bool(residual @ residual <= limit * (self.change @ self.change))
