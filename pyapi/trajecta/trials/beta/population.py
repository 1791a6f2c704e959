"""Distributions of covariates, from which virtual patients are drawn. They hold no patient rows."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.errors import DataError
from trajecta.trials.criteria import Criteria, admitted

_FEW_VALUES = 6
_RAREST = 1e-3  # share of the population that entry criteria must admit


class Population(Protocol):
    def draw(self, n: int, criteria: Criteria, rng: np.random.Generator) -> pd.DataFrame:
        """Candidates, who need not meet the criteria."""
        ...


@dataclass(frozen=True, eq=False)
class Moments:
    """A Gaussian copula. A covariate with few values keeps their shares. Any other is a beta
    distribution with its mean and SD, between limits that are rounded outwards."""

    margins: dict[str, dict[str, Any]]
    correlation: np.ndarray

    @classmethod
    def of(cls, patients: pd.DataFrame) -> Self:
        margins = {str(name): _margin(column) for name, column in patients.items()}
        if not margins:
            return cls({}, np.zeros((0, 0)))
        scores = np.array([_normal_scores(column) for _, column in patients.items()])
        # Ties shrink a normal score's variance, and its covariances in the same proportion.
        variance = np.maximum(scores.var(axis=1), 0.05)
        correlation = scores @ scores.T / len(patients) / np.outer(variance, variance)
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        nearest = (vectors * np.maximum(values, 1e-3)) @ vectors.T
        return cls(margins, nearest / np.sqrt(np.outer(np.diag(nearest), np.diag(nearest))))

    def draw(self, n: int, criteria: Criteria, rng: np.random.Generator) -> pd.DataFrame:
        latent = np.linalg.cholesky(self.correlation) @ rng.standard_normal((len(self.margins), n))
        pairs = zip(self.margins.items(), latent, strict=True)
        return pd.DataFrame({name: _values(margin, z) for (name, margin), z in pairs}, range(n))


def _normal_scores(column: pd.Series) -> np.ndarray:
    codes = pd.factorize(column, sort=True)[0]
    shares = np.bincount(codes) / codes.size
    density = stats.norm.pdf(stats.norm.ppf(np.clip(np.r_[0, shares.cumsum()], 0, 1)))
    return (-np.diff(density) / shares)[codes]


def _margin(column: pd.Series) -> dict[str, Any]:
    shares = column.value_counts(normalize=True).sort_index()
    # Among a handful of patients, even their exact ages are few values.
    if column.dtype == "category" or len(shares) <= min(_FEW_VALUES, max(2, len(column) / 3)):
        return {"values": shares.index.tolist(), "shares": shares.to_numpy()}
    sd, whole = column.std(ddof=0), bool((column % 1 == 0).all())
    grid = 10 ** np.floor(np.log10(sd))
    low, high = np.floor(column.min() / grid) * grid, np.ceil(column.max() / grid) * grid
    limits = [low - 0.499 * whole, high + 0.499 * whole]
    return {"mean": column.mean(), "sd": sd, "limits": limits, "whole": whole}


def _values(margin: dict[str, Any], latent: np.ndarray) -> np.ndarray:
    if "shares" in margin:
        cuts = stats.norm.ppf(np.minimum(margin["shares"].cumsum()[:-1], 1))
        return pd.Series(margin["values"]).to_numpy()[np.searchsorted(cuts, latent)]
    (low, high), grid = margin["limits"], np.linspace(-5, 5, 501)
    mean, sd = (margin["mean"] - low) / (high - low), margin["sd"] / (high - low)
    size = mean * (1 - mean) / sd**2 - 1
    curve = stats.beta.ppf(stats.norm.cdf(grid), mean * size, (1 - mean) * size, low, high - low)
    values = np.interp(latent, grid, curve)
    return values.round() if margin["whole"] else values


def recruit(
    population: Population, n: int, criteria: Criteria, rng: np.random.Generator
) -> pd.DataFrame:
    parts, found, screened = [], 0, 0
    while found < n:
        wanted = 1.1 * (n - found) * (screened + 1) / (found + 1)
        candidates = population.draw(int(np.clip(wanted, 1000, 1e6)), criteria, rng)
        for name in criteria:
            if name not in candidates:
                raise DataError(
                    f"There is no covariate {name!r} to select on. Use {list(candidates)}.", name
                )
        eligible = admitted(candidates, criteria)
        parts.append(candidates[eligible])
        found, screened = found + int(eligible.sum()), screened + len(candidates)
        if screened > 20 / _RAREST and found < _RAREST * screened:
            raise DataError(
                f"Fewer than 1 in {1 / _RAREST:.0f} of the model's population meet the criteria "
                f"{dict(criteria)}. Widen them, or give a table of patients."
            )
    return pd.concat(parts, ignore_index=True).iloc[:n]
