"""A prediction model as a paper reports it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.cohort import columns
from trajecta.cohort.design import INTERCEPT
from trajecta.errors import DataError, SettingError
from trajecta.inference import storage
from trajecta.settings import require_count, require_level
from trajecta.updating import reported
from trajecta.updating.prediction import predictions, read_predictors
from trajecta.updating.published_terms import Terms, read_terms


@dataclass(frozen=True, eq=False)
class PublishedModel:
    """The coefficients of a published linear or logistic model, with what is known of their error.

    Parameters
    ----------
    coefficients
        By term: ``"Intercept"``, a column (``"age"``), a category (``"sex[male]"``), a cut-point
        (``"bpf < 0.863"``), arithmetic (``"age / 10"``) or a product (``"age:sex[male]"``).
        A reference category may be listed with no effect and no error.
    std_errors, intervals, covariance
        The coefficients' uncertainty, in whichever form the paper gives it. ``intervals`` are
        (lower, upper) at ``level``. ``covariance`` is a DataFrame labelled by term.
    n
        How many people the model was fitted on.
    residual_sd
        Of a linear model, if it is known.
    odds_ratios
        Whether ``coefficients`` and ``intervals`` are odds ratios. The intercept is then the odds
        at zero.
    family
        ``"gaussian"`` or ``"bernoulli"``. ``residual_sd`` or ``odds_ratios`` implies it, and a
        :class:`ModelUpdater` otherwise takes it from the outcome.
    decimals
        To how many the coefficients were rounded, which adds to their error. By default, the most
        that any of them has, and at least two.
    """

    coefficients: Mapping[str, float]
    std_errors: Mapping[str, float] | None = None
    intervals: Mapping[str, tuple[float, float]] | None = None
    covariance: pd.DataFrame | None = None
    n: int | None = None
    residual_sd: float | None = None
    odds_ratios: bool = False
    family: str | None = None
    level: float = 0.95
    decimals: int | None = None

    def __post_init__(self) -> None:
        require_level(self.level)
        if self.n is not None:
            require_count("n", self.n, len(self.coefficients) + 1)
        if self.decimals is not None:
            require_count("decimals", self.decimals, 0)
        if self.residual_sd is not None and not 0 < self.residual_sd < np.inf:
            raise SettingError(f"residual_sd must be positive, not {self.residual_sd!r}.")
        implied = {self.family, self.residual_sd and "gaussian", self.odds_ratios and "bernoulli"}
        if implied - {None, False} not in (set(), {"gaussian"}, {"bernoulli"}):
            raise SettingError(
                "family must be 'gaussian', which may have residual_sd, or 'bernoulli', which may "
                "have odds_ratios."
            )
        if self.odds_ratios and self.std_errors is not None:
            raise SettingError(
                "An odds ratio's standard error can be on either scale. Give `intervals`, or give "
                "log odds ratios with their standard errors and family='bernoulli'."
            )
        if self.table().empty:
            raise DataError("The published model has no coefficients.")
        if self.covariance is not None and np.linalg.eigvalsh(self.covariance_matrix()).min() <= 0:
            raise DataError("The published covariance is not positive definite. Give std_errors.")

    @property
    def known_family(self) -> str | None:
        implied = "bernoulli" if self.odds_ratios else "gaussian" if self.residual_sd else None
        return self.family or implied

    def table(self) -> pd.DataFrame:
        """By term, as log odds if logistic: ``estimate``, its ``sd`` if given, and the SD of
        its ``rounding``."""
        return self._listed().query("not reference").drop(columns="reference")

    def covariance_matrix(self) -> np.ndarray:
        return reported.covariance_matrix(self.covariance, self.table().index)

    def terms(self, table: pd.DataFrame) -> Terms:
        is_reference = self._listed()["reference"]
        names = is_reference.index
        return read_terms([*names[~is_reference]], [*names[is_reference]], table)

    def predict(self, table: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """``mean`` for each row, with the intervals that the published numbers allow."""
        published = self.table()
        if self.known_family is None:
            raise SettingError("Say which model this is: family='gaussian' or 'bernoulli'.")
        if INTERCEPT not in published.index:
            raise DataError(
                "The published model has no 'Intercept', so it cannot be evaluated. Add it, or let "
                "ModelUpdater estimate one."
            )
        columns.require_columns(table, [])
        terms = self.terms(table)
        levels = {
            name: None if columns.holds_numbers(table[name]) else columns.levels_of(table[name])
            for name in terms.sources
        }
        covariates = read_predictors(table, levels)
        x = terms.with_references(covariates).matrix(covariates)
        unknown = np.full((len(published),) * 2, np.nan)
        covariance = unknown if self.covariance is None else self.covariance_matrix()
        covariance = covariance + np.diag(published["rounding"] ** 2)
        noise = (self.residual_sd or np.nan) if self.known_family == "gaussian" else None
        df = self.n - len(published) if self.n and noise else np.inf
        result = predictions(x, published["estimate"].to_numpy(), covariance, noise, df, level)
        return result.set_axis(table.index)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("coefficients", "std_errors", "intervals"):
            state[name] = None if state[name] is None else reported.by_name(state[name], name)
        return state | {
            "covariance": None if self.covariance is None else self.covariance.to_dict()
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        covariance = state["covariance"] and pd.DataFrame(state["covariance"])
        return cls(**state | {"covariance": covariance})

    def _listed(self) -> pd.DataFrame:
        df = (
            self.n - len(self.coefficients)
            if self.n and self.known_family == "gaussian"
            else np.inf
        )
        return reported.coefficient_table(
            self.coefficients,
            self.std_errors,
            self.intervals,
            self.covariance,
            stats.t.ppf((1 + self.level) / 2, df),
            self.odds_ratios,
            self.decimals,
        )
