"""Features on a common scale, with the gaps that missing tasks leave filled in."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

_REACH = 5.0  # in IQRs from the median: one failed recording must not set a weight or a score
_MAX_FACTORS, _ROWS_PER_FACTOR, _FEW_ROWS = 15, 10, 30
_LEAST_OWN_SHARE = 0.05  # of a feature's variance, which the factors do not explain
_BATCH = 4096
_IQR_IN_SDS = 1.349
FEWEST_PEOPLE = 3  # the mean and SD of fewer would give their values away


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each feature is cut off far from its median, and then standardised.

    Divided by its IQR, a feature with long tails would outweigh the others. A missing value gets
    its expectation given the row's others, under a factor model: the mean would pull the score of
    anyone who skips a task towards 50.

    These arrays are saved, so none may be a median or an extreme, which is one patient's value.
    """

    floor: np.ndarray
    ceiling: np.ndarray
    mean: np.ndarray
    spread: np.ndarray  # infinite for an unused feature, which then counts for nothing
    loadings: np.ndarray  # (feature, factor)
    own_variance: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, who: np.ndarray) -> "Scaling":
        lower, median, upper = _quartiles(values)
        noise = 1e-12 * np.abs(median)  # differences of this size are rounding, in any unit
        unused = _of_too_few(~np.isnan(values), np.abs(values - median) > noise, who)
        reach = _REACH * (upper - lower)
        tied = (upper - lower <= noise) & ~unused
        reach[tied] = _REACH * _IQR_IN_SDS * np.nanstd(values[:, tied], axis=0)
        median[unused], reach[unused] = 0, 0
        mean, covariance = _moments(np.clip(values, median - reach, median + reach))
        sd = np.sqrt(np.diag(covariance))
        spread = np.where(unused, np.inf, sd)
        # Moved out to whole SDs from the mean, the two cut-offs no longer average to the median.
        below, above = (
            sd * np.ceil(np.round((reach + side * (median - mean)) / spread, 6)) for side in (-1, 1)
        )
        factors = _factor_model(covariance / np.outer(spread, spread), len(values))
        return cls(mean - below, mean + above, mean, spread, *factors)

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = np.clip(values, self.floor, self.ceiling)
        scaled -= self.mean
        scaled /= self.spread
        gapped = np.flatnonzero(np.isnan(scaled).any(axis=1))
        for start in range(0, len(gapped), _BATCH):
            rows = gapped[start : start + _BATCH]
            scaled[rows] = self._filled(scaled[rows])
        # Rounding must not decide a tree's split or a tie, as it would differ between units.
        return scaled.astype(np.float32).astype(float)

    def _filled(self, scaled: np.ndarray) -> np.ndarray:
        missing, n_factors = np.isnan(scaled), self.loadings.shape[1]
        weighted = self.loadings / self.own_variance[:, None]
        products = np.einsum("jk,jl->jkl", weighted, self.loadings).reshape(len(weighted), -1)
        precision = (~missing @ products).reshape(-1, n_factors, n_factors) + np.eye(n_factors)
        evidence = np.where(missing, 0, scaled) @ weighted
        factors = np.linalg.solve(precision, evidence[..., None])[..., 0]
        return np.where(missing, factors @ self.loadings.T, scaled)


def _of_too_few(known: np.ndarray, unusual: np.ndarray, who: np.ndarray) -> np.ndarray:
    """The features that hardly anyone has, or in which hardly anyone differs from the median."""
    people = sparse.csr_array((np.ones(len(who), bool), (who, np.arange(len(who)))))
    n_people = len(np.unique(who))
    have, differ = ((people @ rows).sum(axis=0) for rows in (known, unusual))
    return (have < min(FEWEST_PEOPLE, n_people)) | (differ < min(FEWEST_PEOPLE, n_people / 2))


def _quartiles(values: np.ndarray) -> np.ndarray:
    """NumPy's nanquantile would take longer than the rest of a fit."""
    ordered, last = np.sort(values.T), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    place = np.outer(last, [0.25, 0.5, 0.75])
    below, above = (
        np.take_along_axis(ordered, f(place).astype(int), 1) for f in (np.floor, np.ceil)
    )
    return np.nan_to_num(below + (above - below) * (place % 1)).T


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrites ``values``. Each covariance comes from the rows that have both features."""
    missing = np.isnan(values)
    values[missing] = 0
    gapped = (~missing[missing.any(axis=1)]).astype(np.float32)
    counts = (gapped.T @ gapped).astype(float) + len(values) - len(gapped)
    mean = values.sum(axis=0) / np.maximum(np.diag(counts), 1)
    values -= mean
    values[missing] = 0
    # Features that are seldom seen together get a covariance near zero, not a wild one.
    fewest = np.minimum(np.maximum.outer(np.diag(counts), np.diag(counts)), _FEW_ROWS)
    return mean, values.T @ values / np.maximum(np.maximum(counts, fewest), 1)


def _factor_model(correlation: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Probabilistic principal components: the loadings, and the variance that they leave."""
    n_features, n_varying = len(correlation), int(np.count_nonzero(np.diag(correlation)))
    n_factors = max(1, min(_MAX_FACTORS, n_varying // 2, n_rows // _ROWS_PER_FACTOR))
    sizes, axes = linalg.eigh(correlation, subset_by_index=[n_features - n_factors, n_features - 1])
    rest = max(n_varying - sizes.sum(), 0) / max(n_varying - n_factors, 1)
    loadings = axes * np.sqrt(np.maximum(sizes - rest, 0))
    return loadings, np.maximum(1 - (loadings**2).sum(axis=1), _LEAST_OWN_SHARE)
