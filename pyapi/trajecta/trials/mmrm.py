"""The mixed model for repeated measures, for a real trial's table."""

import os
from collections.abc import Mapping
from itertools import combinations
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from trajecta.cohort.columns import refuse, require_columns, shown
from trajecta.cohort.covariates import read_covariates
from trajecta.cohort.design import Design
from trajecta.errors import DataError, SettingError
from trajecta.inference import storage
from trajecta.inference.summary import Summary
from trajecta.inference.threads import one_blas_thread
from trajecta.settings import require_level
from trajecta.trials.mmrm_table import TrialTable, read_trial
from trajecta.trials.reml import RemlFit, fit_reml

_METHODS = {"satterthwaite": "Satterthwaite's", "kenward-roger": "Kenward and Roger's"}
_WEIGHTS = ("equal", "proportional")
_MAX_GRID = 20_000
_SAVED = ("visits_", "arms_", "notes_", "_levels", "_cells", "_counts")


class MMRM(BaseEstimator):
    """A linear model of repeated measures with an unstructured covariance, fitted by REML.

    Parameters
    ----------
    formula
        The mean, such as ``"change ~ baseline * week + arm * week + site"``.
    subject, visit, arm
        Columns. Visits and arms are categories, even if they are numbers. With ``arm=None`` there
        is one group.
    reference
        The arm with which the others are compared. By default, the first in order.
    method
        ``"satterthwaite"``, or ``"kenward-roger"``, which also widens the standard errors.
    weights
        How least-squares means average over categorical covariates: ``"equal"``, or
        ``"proportional"`` to the rows analysed. Numeric ones are held at their mean.
    """

    def __init__(
        self,
        formula: str,
        *,
        subject: str = "id",
        visit: str = "visit",
        arm: str | None = "arm",
        reference: str | float | None = None,
        method: str = "satterthwaite",
        weights: str = "equal",
    ) -> None:
        self.formula, self.subject, self.visit, self.arm = formula, subject, visit, arm
        self.reference, self.method, self.weights = reference, method, weights

    @one_blas_thread()
    def fit(self, visits: pd.DataFrame, y: None = None) -> Self:
        """Fit to a table with one row per patient and visit after baseline."""
        for name, known in (("method", list(_METHODS)), ("weights", list(_WEIGHTS))):
            if getattr(self, name) not in known:
                raise SettingError(f"{name} must be one of {known}, not {getattr(self, name)!r}.")
        trial = read_trial(visits, self.formula, self.subject, self.visit, self.arm, self.reference)
        try:
            fit = fit_reml(trial.x, trial.y, trial.seen, self.method == "kenward-roger")
        except np.linalg.LinAlgError:
            counts = trial.seen.sum(axis=0)
            raise DataError(
                f"The covariance of the {len(counts)} visits in {self.visit!r} cannot be "
                "estimated: there are too few patients, or the outcome at one visit follows from "
                f"the others. The sparsest visit, {shown(trial.visits[counts.argmin()])}, has "
                f"{counts.min()} patient(s). Drop or merge such visits, or use fewer covariates.",
                self.visit,
            ) from None
        self.visits_, self.arms_, self.row_counts_ = trial.visits, trial.arms, trial.row_counts
        self.notes_ = [
            f"REML with an unstructured covariance and {_METHODS[self.method]} degrees of "
            "freedom. Missing visits are taken to be missing at random.",
            *trial.notes,
        ]
        self._fit, self._design, self._levels = fit, trial.design, trial.levels
        self._cells, self._counts = self._least_squares_rows(trial), trial.cell_counts
        return self

    @property
    def covariance_(self) -> pd.DataFrame:
        """Of the visits. It is NaN for a pair that no patient has."""
        index = pd.Index(self.visits_, name=self.visit)
        return pd.DataFrame(self._fit.covariance, index, self.visits_, copy=True)

    @property
    def log_likelihood_(self) -> float:
        return self._fit.log_likelihood

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients. ``sd`` is the standard error."""
        check_is_fitted(self)
        index = pd.Index(self._design.labels, name="parameter")
        return self._tests(np.eye(len(index)), index, level)

    def means(self, level: float = 0.95) -> Summary:
        """Least-squares means by visit and arm, with the number ``n`` of patients measured."""
        check_is_fitted(self)
        index = pd.MultiIndex.from_product([self.visits_, self.arms_], names=["visit", "arm"])
        table = self._tests(self._cells.reshape(len(index), -1), index, level)
        table.insert(0, "n", self._counts.ravel())
        return table

    def differences(self, level: float = 0.95, *, pairwise: bool = False) -> Summary:
        """Each arm minus the reference at each visit, or every pair. p is not adjusted."""
        check_is_fitted(self)
        if len(self.arms_) < 2:
            raise SettingError("There are no arms to compare. Name their column in `arm`.")
        pairs = [
            pair for pair in combinations(range(len(self.arms_)), 2) if pairwise or not pair[0]
        ]
        versus, arm = np.array(pairs).T
        index = pd.MultiIndex.from_tuples(
            [(visit, self.arms_[b], self.arms_[a]) for visit in self.visits_ for a, b in pairs],
            names=["visit", "arm", "versus"],
        )
        rows = self._cells[:, arm] - self._cells[:, versus]
        return self._tests(rows.reshape(len(index), -1), index, level)

    def contrast(self, weights: Mapping[Any, float], level: float = 0.95) -> Summary:
        """A weighted sum of means, keyed by (visit, arm), or of coefficients, keyed by name."""
        check_is_fitted(self)
        labels = self._design.labels
        rows: dict[Any, np.ndarray] = dict(zip(labels, np.eye(len(labels)), strict=True))
        rows |= {
            (visit, arm): self._cells[v, a]
            for v, visit in enumerate(self.visits_)
            for a, arm in enumerate(self.arms_)
        }
        for key in weights:
            if key not in rows:
                raise SettingError(
                    f"There is no mean or coefficient {key!r}. Use a pair such as "
                    f"{(self.visits_[-1], self.arms_[-1])}, or a name from summary()."
                )
        row = np.asarray(sum(weight * rows[key] for key, weight in weights.items()))
        if not (row.any() and np.isfinite(row).all()):
            raise SettingError("The contrast's weights must be numbers that do not all cancel.")
        return self._tests(row[None], pd.Index(["contrast"]), level)

    def predict(self, table: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """``mean`` of patients like each row, with ``mean_lower`` and ``mean_upper``. ``lower`` and
        ``upper`` are for one such patient. Their own other visits are not used."""
        check_is_fitted(self)
        require_columns(table, self._levels)
        read = read_covariates(table, self._levels)
        for name in read:
            refuse(
                table[name], read[name].isna(), "missing value(s)", "Fill in or drop those rows."
            )
        found = self._tests(self._design.matrix(read), table.index, level)
        noise = np.diag(self._fit.covariance)[read[self.visit].cat.codes]
        reach = stats.t.ppf((1 + level) / 2, found["df"]) * np.sqrt(found["sd"] ** 2 + noise)
        mean = found["estimate"]
        bounds = {"lower": mean - reach, "upper": mean + reach}
        return pd.DataFrame(
            {"mean": mean, **bounds, "mean_lower": found["lower"], "mean_upper": found["upper"]}
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no patient rows. ``trajecta.load`` reads it."""
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {name: getattr(self, name) for name in _SAVED} | {
            "settings": self.get_params(),
            "fit": vars(self._fit),
            "design": self._design.to_state(),
            "row_counts": self.row_counts_.to_dict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"])
        for name in _SAVED:
            setattr(model, name, state[name])
        model._fit, model._design = RemlFit(**state["fit"]), Design.from_state(state["design"])
        model.row_counts_ = pd.Series(state["row_counts"], name="count")
        return model

    def _tests(self, rows: np.ndarray, index: pd.Index, level: float) -> Summary:
        require_level(level)
        with np.errstate(invalid="ignore"):  # the formula may fix a difference at zero
            estimate, sd, df = self._fit.test(rows)
            p_value = 2 * stats.t.sf(np.abs(estimate / sd), df)
        reach = stats.t.ppf((1 + level) / 2, df) * sd
        bounds = {"lower": estimate - reach, "upper": estimate + reach}
        table = Summary(
            {"estimate": estimate, "sd": sd, **bounds, "df": df, "p_value": p_value}, index
        )
        table.attrs["notes"] = self.notes_
        return table

    def _least_squares_rows(self, trial: TrialTable) -> np.ndarray:
        """(visit, arm, coefficient): the design's row for each least-squares mean."""
        others = trial.covariates.drop(columns=[self.visit, self.arm], errors="ignore")
        names = [name for name in others if name in trial.categorical]
        shares = pd.Series([1.0])
        if names and self.weights == "proportional":
            shares = others[names].value_counts()
            shares = shares[shares > 0]
        elif names:
            levels = [others[name].unique() for name in names]
            if prod(map(len, levels)) > _MAX_GRID:
                raise DataError(
                    f"The covariates {names} have over {_MAX_GRID:,} combinations to average "
                    'over. Merge rare categories, or use weights="proportional".'
                )
            shares = pd.Series(1.0, pd.MultiIndex.from_product(levels, names=names))
        grid = shares.index.to_frame(index=False)[names]
        for name, mean in others.drop(columns=names).mean().items():
            grid[name] = mean
        rows = []
        for visit in self.visits_:
            cells = pd.concat([grid] * len(self.arms_), ignore_index=True)
            cells[self.visit] = visit
            if self.arm is not None:
                cells[self.arm] = pd.Series(self.arms_).repeat(len(grid)).array
            matrix = trial.design.matrix(cells).reshape(len(self.arms_), len(grid), -1)
            rows.append(np.average(matrix, axis=1, weights=shares))
        return np.array(rows)
