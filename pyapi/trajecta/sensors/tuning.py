"""Fit every candidate without some people, and choose among them on those people's pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np

from trajecta.errors import DataError
from trajecta.scoring.folds import subject_folds
from trajecta.sensors.boosted import Trees
from trajecta.sensors.linear import Weights
from trajecta.sensors.objective import rates_of_change
from trajecta.sensors.scaling import Scaling
from trajecta.sensors.training import Cohort

Rule = Weights | Trees


@dataclass(frozen=True)
class Grid:
    """``efforts`` say how hard the pairs are fitted: order weights, or numbers of trees."""

    engine: Callable[..., Sequence[Rule]]
    smoothnesses: Sequence[float]
    efforts: Sequence[float]

    @property
    def candidates(self) -> list[tuple[float, float]]:
        return list(product(self.smoothnesses, self.efforts))

    def only(self, candidate: int) -> "Grid":
        smoothness, effort = self.candidates[candidate]
        return Grid(self.engine, [smoothness], [effort])


@dataclass(frozen=True, eq=False)
class Scorer:
    """From features to points. ``origin`` is the raw score of 50, and ``gain`` points per unit."""

    scaling: Scaling
    rule: Rule
    origin: float
    gain: float

    def points(self, values: np.ndarray) -> np.ndarray:
        """Not yet brought within 0 to 100."""
        points = 50 + self.gain * (self.rule.scores(self.scaling.apply(values)) - self.origin)
        return np.where(self._blank(values), np.nan, points)

    def parts(self, values: np.ndarray) -> np.ndarray:
        parts = self.gain * self.rule.parts(self.scaling.apply(values))
        return np.where(self._blank(values)[:, None], np.nan, parts)

    def _blank(self, values: np.ndarray) -> np.ndarray:
        return (np.isnan(values) | np.isinf(self.scaling.spread)).all(axis=1)


def fit_candidates(cohort: Cohort, grid: Grid) -> list[Scorer]:
    scaling = Scaling.learn(cohort.values, cohort.who)
    features, rates = scaling.apply(cohort.values), rates_of_change(cohort.who, cohort.time)
    rules = grid.engine(features, cohort.pairs, rates, grid.smoothnesses, grid.efforts)
    if isinstance(rules[0], Weights):
        scores = np.array([cast(Weights, rule).weights for rule in rules]) @ features.T
    else:
        scores = np.array([rule.scores(features) for rule in rules])
    scorers, quantiles = [], np.quantile(scores, [0, 0.15, 0.5, 0.85, 1], axis=1)
    for rule, (least, low, median, high, most) in zip(rules, quantiles.T, strict=True):
        # Where most assessments tie, but for rounding, the extremes set the scale.
        width = high - low if high - low > 1e-9 * (most - least) else most - least
        scorers.append(Scorer(scaling, rule, median, 50 / width if width else 0.0))
    return scorers


def person_folds(cohort: Cohort, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. People with pairs are shared out evenly, and so are the others."""
    paired = np.isin(np.arange(cohort.who.max() + 1), cohort.who[cohort.pairs])
    # A pair of two people can be held out only if they share a fold.
    across = np.ptp(cohort.who[cohort.pairs], axis=1).all()
    n_folds = min(n_folds, int(paired.sum()) // (2 if across else 1))
    folds = np.zeros(len(paired), int)
    if n_folds > 1:
        folds[paired] = subject_folds(np.arange(paired.sum()), n_folds, rng)
        folds[~paired] = rng.permutation((~paired).sum()) % n_folds
    return folds[cohort.who]


@dataclass(frozen=True, eq=False)
class Trial:
    """The candidates as fitted without some people, and those people's pairs in the right order."""

    scorers: list[Scorer]
    pairs: np.ndarray  # a mask of the cohort's pairs
    right: np.ndarray  # (those pairs, candidate)


def try_without(cohort: Cohort, grid: Grid, held_out: np.ndarray) -> Trial:
    training, test = cohort.only(~held_out), cohort.only(held_out)
    if not len(training.pairs):
        raise DataError(
            "Holding people out leaves no pair to train on. Give pairs of more people, or one "
            "value of each penalty and validate on other people."
        )
    scorers = fit_candidates(training, grid)
    features = scorers[0].scaling.apply(test.values)
    scores = np.column_stack([scorer.rule.scores(features) for scorer in scorers])
    right = scores[test.pairs[:, 0]] > scores[test.pairs[:, 1]]  # a tie is not right
    return Trial(scorers, held_out[cohort.pairs].all(axis=1), right)


def choose(grid: Grid, right: np.ndarray, who: np.ndarray) -> int:
    """The least effort, and then smoothness, within two standard errors of the best accuracy.

    Pairs within a person say nothing of the differences between people, and a score that fits them
    harder than they demand ranks people worse. ``right`` is (pair, candidate); ``who`` each pair's.
    """
    if not len(right):
        return 0
    accuracy = right.mean(axis=0)
    best = np.argmax(accuracy)
    behind = right[:, [best]].astype(float) - right
    by_person = np.zeros((who.max() + 1, len(accuracy)))
    np.add.at(by_person, who, behind - behind.mean(axis=0))
    error = np.sqrt((by_person**2).sum(axis=0)) / len(right)
    close = np.flatnonzero(accuracy[best] - accuracy <= 2 * error + 1e-12)
    return int(min(close, key=lambda c: grid.candidates[c][::-1]))
