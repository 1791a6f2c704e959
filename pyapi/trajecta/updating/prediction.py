"""Predictions with intervals, from coefficients and their covariance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from trajecta.cohort import columns
from trajecta.cohort.covariates import read_covariates
from trajecta.settings import require_level


def read_predictors(table: pd.DataFrame, levels: Mapping[str, list[Any] | None]) -> pd.DataFrame:
    columns.require_columns(table, levels)
    covariates = read_covariates(table, levels)
    for name in covariates:
        remedy = "Fill them in, or predict for each table that MultipleImputer completes."
        columns.refuse(table[name], covariates[name].isna(), "missing value(s)", remedy)
    return covariates


def predictions(
    x: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    residual_sd: float | None,
    df: float,
    level: float,
) -> pd.DataFrame:
    """With no ``residual_sd`` the model is logistic, and ``mean`` is a probability."""
    require_level(level)
    eta, variance = x @ coefficients, np.maximum(np.sum((x @ covariance) * x, axis=1), 0)
    sides = np.array([[-1], [1]]) * stats.t.ppf((1 + level) / 2, df)
    mean, for_mean = eta, eta + sides * np.sqrt(variance)
    if residual_sd is None:
        mean, for_mean = expit(eta), expit(for_mean)
        for_value = 1.0 * (mean > np.array([[1 + level], [1 - level]]) / 2)
    else:
        for_value = eta + sides * np.sqrt(variance + residual_sd**2)
    names = ["mean", "lower", "upper", "mean_lower", "mean_upper"]
    return pd.DataFrame(np.vstack([mean, for_value, for_mean]).T, columns=names)
