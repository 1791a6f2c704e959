"""What many trials' findings say of a design."""

import numpy as np
import pandas as pd
from scipy import special

from trajecta.trials.conduct import Findings
from trajecta.trials.designs import Plan


def verdicts(plan: Plan, t: np.ndarray, df: np.ndarray, alpha: float) -> np.ndarray:
    """(..., test): whether each comparison and joint test is won. ``t`` is positive for a benefit,
    and NaN loses. One of several arms wins at Bonferroni's level."""
    p_value = 2 * special.stdtr(df, -t)
    won = p_value < alpha
    joint = {"all": won.all(axis=-1), "any": (p_value < alpha / t.shape[-1]).any(axis=-1)}
    return np.concatenate([won, *(joint[rule][..., None] for rule in plan.joint.values())], axis=-1)


def mean_and_error(values: np.ndarray, draw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over trials, leaving out NaN. The error allows for trials that share a draw, and is never
    less than that of independent ones, as by chance it could be with few draws."""
    known, starts = ~np.isnan(values), np.unique(draw, return_index=True)[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis=0) / known.sum(axis=0)
        deviations = np.where(known, values - mean, 0)
        by_draw = (np.add.reduceat(deviations, starts) ** 2).sum(axis=0)
        variance = np.maximum(by_draw, (deviations**2).sum(axis=0))
        variance = variance * len(starts) / np.float64(len(starts) - 1)
        return mean, np.sqrt(variance) / known.sum(axis=0)


def performance(
    plan: Plan, better: float, alpha: float, found: Findings, null: Findings | None = None
) -> pd.DataFrame:
    """A row for each analysis and test, in that order."""
    estimate, se, df = np.moveaxis(found.tests, 2, 0)
    by_test = {}
    won = verdicts(plan, better * estimate / se, df, alpha)
    by_test["power"], by_test["power_se"] = mean_and_error(won, found.draw)
    if null is not None:
        difference, null_se, null_df = np.moveaxis(null.tests, 2, 0)
        either = [verdicts(plan, sign * difference / null_se, null_df, alpha) for sign in (1, -1)]
        rates = mean_and_error(either[0] | either[1], null.draw)
        by_test["type_1_error"], by_test["type_1_error_se"] = rates
    error = estimate - found.targets[:, None]
    covered = np.where(np.isnan(error), np.nan, 2 * special.stdtr(df, -np.abs(error) / se) >= alpha)
    bias, bias_se = mean_and_error(error, found.draw)
    by_comparison = {
        "effect": np.broadcast_to(found.targets.mean(axis=0), bias.shape),
        "bias": bias,
        "bias_se": bias_se,
        "sd": np.sqrt(mean_and_error((error - bias) ** 2, found.draw)[0]),
        "mean_se": np.sqrt(mean_and_error(se**2, found.draw)[0]),
        "coverage": mean_and_error(covered, found.draw)[0],
    }
    for name, values in by_comparison.items():
        by_test[name] = np.pad(values, [(0, 0), (0, len(plan.joint))], constant_values=np.nan)
    for name, run in (("failed", found), ("failed_null", null)):
        if run is not None:
            failed = np.isnan(run.tests[:, :, 0])
            jointly = failed.any(axis=2, keepdims=True).repeat(len(plan.joint), axis=2)
            by_test[name] = np.concatenate([failed, jointly], axis=2).sum(axis=0)
    return pd.DataFrame({name: values.ravel() for name, values in by_test.items()})


def rescaled_power(
    plan: Plan, found: Findings, better: float, alpha: float, ratio: float
) -> np.ndarray:
    """By test, for the first analysis: the power had each trial been ``ratio`` times as large.
    Its true effect and the bias stay, and the rest of its error shrinks."""
    estimate, se, df = np.moveaxis(found.tests[:, 0], 1, 0)
    signal = found.targets + mean_and_error(estimate - found.targets, found.draw)[0]
    t = better * (signal * np.sqrt(ratio) + estimate - signal) / se
    return verdicts(plan, t, df * ratio, alpha).mean(axis=0)
