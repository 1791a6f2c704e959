"""Rubin's rules, for estimates from several imputed tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.errors import DataError, SettingError
from trajecta.inference.summary import Summary
from trajecta.settings import require_level


@dataclass(frozen=True, eq=False)
class Pooled:
    estimate: np.ndarray
    covariance: np.ndarray
    df: np.ndarray
    fmi: np.ndarray  # the fraction of missing information

    @classmethod
    def of(cls, estimates: Any, covariances: Any, complete_df: float) -> Self:
        """One estimate and covariance matrix per imputation. A single one means no gaps."""
        estimates, within = np.asarray(estimates), np.mean(covariances, axis=0)
        m, size = estimates.shape
        if m == 1:
            return cls(estimates[0], within, np.full(size, float(complete_df)), np.zeros(size))
        between = (1 + 1 / m) * np.atleast_2d(np.cov(estimates, rowvar=False))
        total = within + between
        share = np.diag(between) / np.diag(total)
        # Barnard and Rubin (1999), as a sum of reciprocals so that it holds when all agree.
        with np.errstate(divide="ignore"):
            observed = (1 + 2 / (complete_df + 1)) / complete_df / (1 - share)
            df = 1 / (share**2 / (m - 1) + observed)
        return cls(estimates.mean(axis=0), total, df, share + (1 - share) * 2 / (df + 3))

    def summary(self, labels: Sequence[Any], level: float = 0.95) -> Summary:
        require_level(level)
        sd = np.sqrt(np.diag(self.covariance))
        margin = sd * stats.t.ppf((1 + level) / 2, self.df)
        columns = {
            "estimate": self.estimate,
            "sd": sd,
            "lower": self.estimate - margin,
            "upper": self.estimate + margin,
            "p_value": 2 * stats.t.sf(np.abs(self.estimate / sd), self.df),
            "df": self.df,
            "fmi": self.fmi,
        }
        return Summary(columns, index=pd.Index(labels, name="parameter"))


def pool(
    fits: Any, variances: Any = None, *, df: float | None = None, level: float = 0.95
) -> Summary:
    """Combine one analysis per imputed table, as R's ``mice::pool`` does.

    Parameters
    ----------
    fits
        Fitted statsmodels results, or plain estimates: one number, vector or Series per table.
    variances
        With plain estimates, their squared standard errors, in the same layout.
    df
        The residual degrees of freedom of one analysis. By default those of the statsmodels
        fits, and infinite for plain estimates.

    Returns
    -------
    ``estimate``, ``sd``, ``lower``, ``upper``, ``p_value``, Barnard and Rubin's ``df``, and
    ``fmi``, the fraction of missing information.
    """
    if variances is None:
        fits = list(fits) if isinstance(fits, Iterable) else [fits]
        if not all(hasattr(fit, "params") and hasattr(fit, "bse") for fit in fits):
            raise DataError("Pass fitted statsmodels results, or estimates with their variances.")
        if df is None:
            df = min(map(_residual_df, fits), default=np.inf)
        variances = [_labelled(fit, fit.bse) ** 2 for fit in fits]
        fits = [_labelled(fit, fit.params) for fit in fits]
    estimates, variances = _by_imputation(fits), _by_imputation(variances)
    if len(estimates) < 2:
        raise DataError(f"Pooling needs at least two imputations, not {len(estimates)}.")
    if variances.shape != estimates.shape:
        raise DataError(
            f"The estimates have shape {estimates.shape}, but their variances {variances.shape}. "
            "Give one variance for each estimate."
        )
    if not isinstance(variances.columns, pd.RangeIndex):
        variances = variances.reindex(columns=estimates.columns)
    usable = np.isfinite(estimates.to_numpy() + variances.to_numpy()) & (variances.to_numpy() > 0)
    for imputation, column in np.argwhere(~usable)[:1]:
        raise DataError(
            f"Parameter {estimates.columns[column]!r} lacks an estimate or a positive variance in "
            f"imputation {imputation}. Fit the same terms to every table, and check that fit."
        )
    if df is not None and not df > 0:
        raise SettingError(f"df must be positive, not {df!r}.")
    covariances = [np.diag(row) for row in variances.to_numpy()]
    pooled = Pooled.of(estimates, covariances, np.inf if df is None else df)
    return pooled.summary(estimates.columns, level)


def _residual_df(fit: Any) -> float:
    """A cluster-robust fit has about as many as it has clusters."""
    return getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", np.inf)


def _labelled(fit: Any, values: Any) -> pd.Series:
    if isinstance(values, pd.DataFrame):  # one equation per level
        values = values.stack()
        return values.set_axis([f"{term}[{level}]" for term, level in values.index])
    values = pd.Series(values)
    if hasattr(fit, "fe_params"):  # a mixed model's other entries are ratios, not variances
        values = values.iloc[: len(fit.fe_params)]
    names = getattr(getattr(fit, "model", None), "exog_names", None) or []
    unnamed = isinstance(values.index, pd.RangeIndex) and len(names) == len(values)
    return values.set_axis(names) if unnamed else values


def _by_imputation(values: Any) -> pd.DataFrame:
    return pd.DataFrame(values if isinstance(values, pd.DataFrame) else list(values), dtype=float)
