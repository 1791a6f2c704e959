"""What a patient's other visits say about a gap.

A mixed model of a column's observed values gives a draw of each patient's own level and slope.
That draw joins the predictors, so any engine's single-level method keeps the variance within and
between patients.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from trajecta.imputation import kernels
from trajecta.imputation.arrays import Target
from trajecta.imputation.linear import DONORS, with_intercept


class Patients:
    def __init__(self, subject: np.ndarray, time: np.ndarray | None) -> None:
        self.subject, self.timed = subject, time is not None
        self.time = np.zeros(len(subject)) if time is None else time
        _, self.first_row, self._visits = np.unique(subject, return_index=True, return_counts=True)
        self._members = sparse.csr_array((np.ones(len(subject)), (subject, range(len(subject)))))

    def sums(self, terms: np.ndarray) -> np.ndarray:
        return (self._members @ terms.T).T

    def means(self, terms: np.ndarray) -> np.ndarray:
        return self.sums(terms) / self._visits

    def slopes(self, terms: np.ndarray) -> np.ndarray:
        """Slopes, shrunk where follow-up is short, and a last row that says by how much."""
        centred = self.time - self.means(self.time)[self.subject]
        products = self.sums(np.vstack([terms, centred]) * centred)
        return products / (products[-1] + 1)

    def effect_sums(self, terms: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By patient and over the rows seen, Z'Z's lower triangle and Z' terms, for Z = [1, t]."""
        moments = self.sums(self.time ** np.arange(3)[:, None] * seen).T
        terms = np.where(seen, terms, 0)
        sums = np.stack([self.sums(terms).T, self.sums(terms * self.time).T], axis=1)
        return np.ascontiguousarray(moments), np.ascontiguousarray(sums)


@dataclass(frozen=True, eq=False)
class MixedModel:
    """One posterior draw of a linear model with an intercept and a slope for each patient."""

    coefficients: np.ndarray
    ridge: np.ndarray
    sigma: float

    @classmethod
    def draw(
        cls, x: np.ndarray, y: np.ndarray, seen: np.ndarray, of: Patients, rng: np.random.Generator
    ) -> Self:
        terms = with_intercept(x, y)
        observed = terms[:, seen]
        gram = observed @ observed.T
        kept = np.r_[kernels.factor(gram).diagonal()[:-1] > 0, True]
        moments, sums = of.effect_sums(terms[kept], seen)
        present = moments[:, 0] > 0
        coefficients = np.zeros(len(x) + 1)
        coefficients[kept[:-1]], ridge, sigma = kernels.draw_mixed_model(
            gram[np.ix_(kept, kept)], moments[present], sums[present], observed.shape[1], rng
        )
        return cls(coefficients, ridge, sigma)

    def fixed(self, x: np.ndarray) -> np.ndarray:
        return self.coefficients[0] + self.coefficients[1:] @ x

    def effect(
        self, x: np.ndarray, y: np.ndarray, seen: np.ndarray, of: Patients, rng: np.random.Generator
    ) -> np.ndarray:
        """A draw of how far the patient lies from the population, at each row."""
        residual = y - self.fixed(x)
        moments, sums = of.effect_sums(residual[None, :], seen)
        level, slope = kernels.draw_effects(moments, sums, self.ridge, self.sigma, rng).T
        return level[of.subject] + slope[of.subject] * of.time


def carried_beyond_donors(
    drawn: np.ndarray, expected: np.ndarray, y: np.ndarray, y_expected: np.ndarray, target: Target
) -> np.ndarray:
    """Move a donor's value by as much as the gap's expectation lies beyond the outermost donors'.

    Patients who drop out often go on to be worse than anyone observed. Matching alone would cap
    them, and so flatten their slopes.
    """
    ranked = np.sort(y_expected)
    beyond = expected - expected.clip(ranked[:DONORS].mean(), ranked[-DONORS:].mean())
    beyond = (drawn + beyond).clip(*target.limits) - drawn
    if target.step:
        beyond = np.trunc(beyond / target.step) * target.step
    return np.where(np.isin(drawn, y), drawn + beyond, drawn)
