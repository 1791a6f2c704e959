"""Nested cross-validation: each person is scored by a model tuned and fitted without them."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from trajecta.errors import DataError
from trajecta.inference.parallel import map_tasks
from trajecta.sensors.statistics import mean_of_people
from trajecta.sensors.training import Cohort
from trajecta.sensors.tuning import Grid, Scorer, Trial, choose, try_without


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit keeps in memory for cross-validation. It is never saved."""

    cohort: Cohort
    people: pd.Index
    folds: np.ndarray  # by row
    grid: Grid
    trials: list[Trial]  # by fold

    def __repr__(self) -> str:
        return f"Training({len(self.people)} people)"

    def results(self, trials: dict[int, Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's own pairs as judged by its trial, and the person of each."""
        pairs = self.cohort.pairs
        right, who = [np.zeros((0, len(self.grid.candidates)), bool)], [np.zeros(0, int)]
        for fold, trial in trials.items():
            own = (self.folds[pairs[trial.pairs]] == fold).all(axis=1)
            right.append(trial.right[own])
            who.append(self.cohort.who[pairs[trial.pairs][own, 0]])
        return np.concatenate(right), np.concatenate(who)


@dataclass(frozen=True, eq=False)
class PairAccuracy:
    """The share of pairs that were put in the right order. A tie is not right.

    Attributes
    ----------
    scores
        For the whole score and for each task's part alone: ``accuracy``, the mean over people,
        with its 95% interval; and ``pooled``, the share of all pairs.
    by_subject
        Each person's ``pairs`` and ``accuracy``.
    """

    scores: pd.DataFrame
    by_subject: pd.DataFrame


def fold_scorers(training: Training, n_jobs: int | None, progress: bool | None) -> list[Scorer]:
    """A fit without two folds helps to tune the models of both, which halves the work."""
    grid, folds = training.grid, range(len(training.trials))
    if len(folds) < (least := 2 + (len(grid.candidates) > 1)):
        raise DataError(
            f"Scoring people who were held out of training needs at least {least} folds of people "
            f"with pairs, and there are {max(len(folds), 1)}. Add people, or raise n_folds."
        )
    if len(grid.candidates) == 1:
        return [trial.scorers[0] for trial in training.trials]
    twos = list(combinations(folds, 2))
    trials = map_tasks(
        partial(try_without, training.cohort, grid),
        [np.isin(training.folds, two) for two in twos],
        n_jobs=n_jobs,
        label="Tuning without each fold",
        progress=progress,
    )
    scorers = []
    for fold in folds:
        inner = {sum(two) - fold: t for two, t in zip(twos, trials, strict=True) if fold in two}
        scorers.append(training.trials[fold].scorers[choose(grid, *training.results(inner))])
    return scorers


def pair_accuracy(right: pd.DataFrame, ids: pd.Series) -> PairAccuracy:
    """``right`` has a row per pair, and a column per score, NaN where a pair lacks that task."""
    by_person = right.groupby(ids.to_numpy(), sort=False).mean()
    rows = {}
    for name, column in right.dropna(axis=1, how="all").items():
        mean = mean_of_people(by_person[name].dropna().to_numpy())
        rows[name] = {
            "accuracy": mean["estimate"],
            "lower": np.clip(mean["lower"], 0, 1),
            "upper": np.clip(mean["upper"], 0, 1),
            "pooled": column.mean(),
            "pairs": column.count(),
            "people": by_person[name].count(),
        }
    by_subject = right.iloc[:, 0].groupby(ids.to_numpy()).agg(pairs="size", accuracy="mean")
    scores = pd.DataFrame.from_dict(rows, orient="index").rename_axis("score")
    return PairAccuracy(scores, by_subject.rename_axis(ids.name))
