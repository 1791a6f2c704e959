"""Cohorts with known curves, for the Gaussian-process, differential-equation and SubLign models.

They are simulated here, by other means than the models' own.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.special import expit

Curves = Callable[[np.ndarray], dict[str, np.ndarray]]
REGIONS = ["a", "b", "c", "d"]
CHAIN = {"a": {"b": 1.0}, "b": {"c": 1.0}, "c": {"d": 2.0}}
TRANSFER, GROWTH = 0.03, 0.35  # per year, the first for a strength of 1


def three_shapes(age: np.ndarray) -> dict[str, np.ndarray]:
    """A sigmoid, a falling curve that steepens, and two steps."""
    return {
        "marker": 200 + 600 * expit(age / 3),
        "score": 30 - 3 * np.logaddexp(0, age / 2),
        "steps": expit((age + 5) / 1.3) + expit((age - 5) / 1.3),
    }


def two_logistics(age: np.ndarray) -> dict[str, np.ndarray]:
    return {"marker": 200 + 600 * expit(age / 4), "score": 30 - 25 * expit((age - 2) / 3)}


def spreading(dynamics: str = "reaction_diffusion", growth: float = GROWTH) -> Curves:
    """Along the chain, from region a."""
    strengths = np.diag([1.0, 1.0, 2.0], 1)
    strengths += strengths.T
    laplacian = np.diag(strengths.sum(axis=1)) - strengths

    def change(_: float, level: np.ndarray) -> np.ndarray:
        if dynamics == "diffusion":
            return -TRANSFER * laplacian @ level
        if dynamics == "acp":
            growing = level * expit(10 * (0.6 - level))
            return growth * growing - TRANSFER * laplacian @ (growing * expit(10 * (level - 0.3)))
        return growth * level * (1 - level) - TRANSFER * laplacian @ level

    start = [0.9, 0.1, 0.1, 0.1] if dynamics == "diffusion" else [0.03, 0.004, 0.001, 0.001]
    if dynamics != "diffusion":  # a faster one starts lower, to take off at the same time
        start = np.array(start) * np.exp(15 * (GROWTH - growth))
    path = solve_ivp(change, (-20, 30), start, dense_output=True, rtol=1e-8, atol=1e-12).sol
    return lambda age: dict(zip(REGIONS, path(age.clip(-20, 30)), strict=True))


def shifted_cohort(
    curves: Curves, n_subjects: int, seed: int, noise: float = 0.03, shift_sd: float = 5.0
) -> pd.DataFrame:
    """Five yearly visits. ``noise`` is a share of each outcome's range."""
    rng = np.random.default_rng(seed)
    who, year = np.arange(n_subjects).repeat(5), np.tile(np.arange(5.0), n_subjects)
    shift = rng.normal(0, shift_sd, n_subjects)
    shift = (shift - shift.mean())[who]
    ranges = {name: np.ptp(own) for name, own in curves(np.linspace(-12, 12)).items()}
    values = {
        name: own + noise * ranges[name] * rng.normal(size=own.size)
        for name, own in curves(year + shift).items()
    }
    return pd.DataFrame({"id": who, "time": year, "shift": shift} | values)


def subtype_curves(age: np.ndarray, subtype: np.ndarray) -> dict[str, np.ndarray]:
    """In subtype 0 the marker changes first, and in subtype 1 the score."""
    lead = np.where(subtype == 0, 2.5, -2.5)
    return {
        "marker": 200 + 600 * expit((age - 7 + lead) / 2),
        "score": 30 - 25 * expit((age - 7 - lead) / 2),
        "volume": 5 - expit((age - 7) / 3),
    }


def subtype_cohort(n_subjects: int, seed: int) -> pd.DataFrame:
    """Subjects enter up to ten years into the disease, and 60% are of subtype 0."""
    rng = np.random.default_rng(seed)
    who, year = np.arange(n_subjects).repeat(5), np.tile(np.arange(5.0), n_subjects)
    delay, subtype = rng.uniform(0, 10, n_subjects)[who], (who % 5 > 2).astype(int)
    noise = {"marker": 24, "score": 1, "volume": 0.04}
    values = {
        n: rng.normal(own, noise[n]) for n, own in subtype_curves(year + delay, subtype).items()
    }
    return pd.DataFrame({"id": who, "time": year, "delay": delay, "kind": subtype} | values)
