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
from trajecta.inference.forecasting import require_level
from trajecta.inference.mcmc import require_count
from trajecta.updating.prediction import predictions, read_predictors
from trajecta.updating.published_terms import Terms, read_terms

_INTERCEPT_NAMES = {"intercept", "(intercept)", "const", "constant", "_cons"}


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

    def __post_init__(self) -> None:
        require_level(self.level)
        if self.n is not None:
            require_count("n", self.n, len(self.coefficients) + 1)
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
        """``estimate`` and ``sd`` by term, as log odds if logistic. ``sd`` is NaN if not given."""
        table = self._listed()
        return table[~self._is_reference(table)]

    def covariance_matrix(self) -> np.ndarray:
        assert self.covariance is not None
        names = self.table().index
        matrix = self.covariance.rename(index=_term, columns=_term).reindex(names, columns=names)
        for name in names[matrix.isna().any()][:1]:
            raise DataError(f"The published covariance has a gap at {name!r}. Fill it in.")
        if not np.allclose(matrix, matrix.T, atol=0):
            raise DataError("The published covariance is not symmetric. Check its entries.")
        return matrix.to_numpy(dtype=float)

    def terms(self, table: pd.DataFrame) -> Terms:
        listed = self._listed()
        is_reference = self._is_reference(listed)
        return read_terms([*listed.index[~is_reference]], [*listed.index[is_reference]], table)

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
        x = terms.matrix(read_predictors(table, levels))
        unknown = np.full((len(published),) * 2, np.nan)
        covariance = unknown if self.covariance is None else self.covariance_matrix()
        noise = (self.residual_sd or np.nan) if self.known_family == "gaussian" else None
        df = self.n - len(published) if self.n and noise else np.inf
        result = predictions(x, published["estimate"].to_numpy(), covariance, noise, df, level)
        return result.set_axis(table.index)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("coefficients", "std_errors", "intervals"):
            state[name] = None if state[name] is None else dict(state[name])
        return state | {
            "covariance": None if self.covariance is None else self.covariance.to_dict()
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        covariance = state["covariance"] and pd.DataFrame(state["covariance"])
        return cls(**state | {"covariance": covariance})

    def _listed(self) -> pd.DataFrame:
        estimate = self._on_link_scale(_numbers(self.coefficients, "coefficient"))
        sd = pd.Series(np.nan, estimate.index)
        given = [_numbers(self.std_errors, "standard error")] if self.std_errors is not None else []
        if self.intervals is not None:
            given.append(self._interval_sds(estimate))
        if self.covariance is not None:
            given.append(
                np.sqrt(_numbers(self.covariance.stack().loc[_diagonal].droplevel(0), "variance"))
            )
        for errors in given:
            for name in errors.index.difference(estimate.index)[:1]:
                raise DataError(f"{name!r} has a published error but no coefficient. Correct it.")
            sd.update(errors)
        table = pd.DataFrame({"estimate": estimate, "sd": sd}).rename_axis("parameter")
        for name in table.index[(table["sd"] <= 0) & ~self._is_reference(table)][:1]:
            raise DataError(f"The published error of {name!r} must be positive. Correct it.")
        return table

    @staticmethod
    def _is_reference(table: pd.DataFrame) -> pd.Series:
        category = table.index.astype(str).str.endswith("]")
        return category & (table["estimate"] == 0) & ~(table["sd"] > 0)

    def _interval_sds(self, estimate: pd.Series) -> pd.Series:
        intervals = dict(self.intervals or {})
        for name in [name for name, pair in intervals.items() if np.shape(pair) != (2,)][:1]:
            raise DataError(f"The published interval of {name!r} must be (lower, upper).")
        lower, upper = (
            self._on_link_scale(_numbers({k: v[end] for k, v in intervals.items()}, "interval"))
            for end in (0, 1)
        )
        centre = estimate.reindex(lower.index)
        for name in lower.index[(centre < lower) | (centre > upper)][:1]:
            raise DataError(
                f"The published interval of {name!r} does not hold its coefficient. Give both on "
                "the same scale, and set odds_ratios=True if they are odds ratios."
            )
        linear = self.n and self.known_family == "gaussian"
        df = (self.n or 0) - len(estimate) if linear else np.inf
        return (upper - lower) / (2 * stats.t.ppf((1 + self.level) / 2, df))

    def _on_link_scale(self, values: pd.Series) -> pd.Series:
        if not self.odds_ratios:
            return values
        for name in values.index[values <= 0][:1]:
            raise DataError(
                f"The published odds ratio of {name!r} must be positive. An intercept goes in as "
                "odds: exp() of the published log odds."
            )
        return np.log(values)


def _diagonal(entries: pd.Series) -> np.ndarray:
    return entries.index.get_level_values(0) == entries.index.get_level_values(1)


def _term(name: Any) -> str:
    return INTERCEPT if str(name).lower() in _INTERCEPT_NAMES else str(name)


def _numbers(values: Any, what: str) -> pd.Series:
    if not isinstance(values, Mapping | pd.Series):
        raise DataError(f"Give each published {what} by name, as in {{'age': 0.1}}.")
    numbers = pd.to_numeric(pd.Series(dict(values), dtype=object), errors="coerce").astype(float)
    for name in numbers.index[~np.isfinite(numbers)][:1]:
        raise DataError(f"The published {what} of {name!r} is {values[name]!r}. Give a number.")
    return numbers.rename(_term)
