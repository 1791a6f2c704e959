"""Which visits of simulated patients are lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from trajecta.errors import DataError

_MAX_RATIO = 20


@dataclass(frozen=True, eq=False)
class Attrition:
    shares: np.ndarray  # by arm, of patients who leave before the last visit
    ratio: float  # of the hazard, per SD of worsening at the latest visit
    missed: float

    @classmethod
    def of(cls, dropout: Any, ratio: Any, missed: Any, arms: Sequence[str]) -> Self:
        if isinstance(dropout, Mapping) and set(map(str, dropout)) != set(arms):
            raise DataError(f"dropout must give a share for each of the arms {list(arms)}.")
        by_arm = dropout if isinstance(dropout, Mapping) else dict.fromkeys(arms, dropout)
        shares = {str(arm): _share("dropout", share) for arm, share in by_arm.items()}
        if not (isinstance(ratio, Real) and 1 / _MAX_RATIO <= float(ratio) <= _MAX_RATIO):
            raise DataError(
                f"dropout_ratio must be from {1 / _MAX_RATIO} to {_MAX_RATIO}, not {ratio!r}."
            )
        if ratio != 1 and not any(shares.values()):
            raise DataError("dropout_ratio needs a share of patients in dropout, such as 0.25.")
        return cls(np.array([shares[arm] for arm in arms]), float(ratio), _share("missed", missed))

    def attended(
        self, worsening: np.ndarray, arm: np.ndarray, visits: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """``worsening`` is (trial, patient, visit), since baseline. ``arm`` is by patient."""
        came = np.ones(worsening.shape, dtype=bool)
        if self.missed:
            came = rng.random(worsening.shape) >= self.missed
        if not self.shares.any():
            return came
        hazard = np.diff(visits, prepend=0) / visits[-1] * np.ones(worsening.shape)
        if self.ratio != 1:
            hazard *= self.ratio ** _latest_standardised(worsening, came)
        exposure, patience = hazard.cumsum(axis=2), rng.exponential(size=worsening.shape[:2])
        for number, share in enumerate(self.shares):
            exposure[:, arm == number] *= _rate(exposure[:, arm == number, -1], share)
        return came & (exposure <= patience[:, :, None])


def _share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < 1):
        raise DataError(f"{name} must be a share from 0 to below 1, such as 0.25, not {value!r}.")
    return float(value)


def _latest_standardised(worsening: np.ndarray, came: np.ndarray) -> np.ndarray:
    """Before each visit. Only what was measured counts, so visits are missing at random."""
    spread = worsening.std(axis=(0, 1))
    z = (worsening - worsening.mean(axis=(0, 1))) / np.where(spread > 0, spread, 1)
    latest = np.zeros(worsening.shape)
    for visit in range(1, worsening.shape[2]):
        latest[..., visit] = np.where(
            came[..., visit - 1], z[..., visit - 1], latest[..., visit - 1]
        )
    return latest


def _rate(exposure: np.ndarray, share: float) -> float:
    """The multiple of the hazard at which this share leaves."""
    even = -np.log1p(-share)
    if not share or np.ptp(exposure) < 1e-9:
        return even / exposure.mean()
    ends = even / exposure.max(), even / exposure.min()
    return brentq(lambda rate: np.exp(-rate * exposure).mean() - (1 - share), *ends, rtol=1e-6)
