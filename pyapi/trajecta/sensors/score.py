"""A severity score, learned from pairs of assessments without clinical ratings."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from trajecta.cohort.columns import require_columns
from trajecta.errors import DataError, SettingError, TrajectaWarning
from trajecta.inference import storage
from trajecta.inference.engines import native_version
from trajecta.inference.parallel import map_tasks
from trajecta.inference.randomness import RandomState, generator
from trajecta.inference.summary import Summary
from trajecta.sensors.boosted import Trees
from trajecta.sensors.held_out import PairAccuracy, Training, fold_scorers, pair_accuracy
from trajecta.sensors.linear import Weights
from trajecta.sensors.scaling import FEWEST_PEOPLE, Scaling
from trajecta.sensors.specification import WHOLE_SCORE, feature_tasks, penalty_grid
from trajecta.sensors.timing import people_in
from trajecta.sensors.training import feature_values, read_cohort
from trajecta.sensors.tuning import Scorer, choose, fit_candidates, person_folds, try_without
from trajecta.settings import require_count

_SAVED = ("penalties_", "row_counts_", "notes_", "engine_")
SCALE_END = 10.0  # the points at each end, into which all more extreme scores are squeezed


class SeverityScore(BaseEstimator):
    """Disease severity score learning (Dyagilev and Saria, 2016; Zhan et al., 2018).

    Learns a score from 0 to 100 that puts pairs of assessments in their known order, and changes
    smoothly in time. It must be trained and validated on your own cohort.

    Parameters
    ----------
    features
        Numeric columns, which may have gaps.
    subject, time
        Columns. Times are time stamps, or numbers in any unit.
    method
        ``"linear"`` weighs the features. ``"boosted"`` sums regression trees.
    tasks
        Each task's features. By default a feature such as ``gait_cadence`` belongs to the phone
        task that starts its name, and any other to ``"other"``.
    smoothness, order_weight, n_trees
        One value, or several to choose from on held-out people. ``order_weight`` is for the linear
        score and ``n_trees`` for the boosted one.
    depth
        Of the boosted score's trees. Above 1, features can interact.
    n_folds
        Folds of people, or fewer if there are fewer people.

    Attributes
    ----------
    penalties_ : dict
        The chosen values.
    tuning_ : DataFrame
        Each candidate's accuracy in held-out people. The best of these is flattered by having been
        picked, so report ``cross_validate()``.
    task_shares_ : Series
        Each task's share of the absolute points in the training assessments.
    row_counts_ : dict
    notes_ : list of str
    """

    def __init__(
        self,
        features: Sequence[str],
        *,
        subject: str = "id",
        time: str = "time",
        method: Literal["linear", "boosted"] = "linear",
        tasks: Mapping[str, Sequence[str]] | None = None,
        smoothness: float | Sequence[float] | None = None,
        order_weight: float | Sequence[float] | None = None,
        n_trees: int | Sequence[int] | None = None,
        depth: int = 1,
        n_folds: int = 5,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.features, self.subject, self.time = features, subject, time
        self.method, self.tasks, self.depth = method, tasks, depth
        self.smoothness, self.order_weight, self.n_trees = smoothness, order_weight, n_trees
        self.n_folds, self.random_state = n_folds, random_state
        self.n_jobs, self.progress = n_jobs, progress

    def fit(self, assessments: pd.DataFrame, pairs: pd.DataFrame) -> Self:
        """``pairs`` has columns ``worse`` and ``better``, holding row labels of ``assessments``."""
        tasks = feature_tasks(self.features, self.tasks, [self.subject, self.time])
        grid, effort = penalty_grid(
            self.method, self.smoothness, self.order_weight, self.n_trees, self.depth, tasks
        )
        require_count("n_folds", self.n_folds, 2)
        cohort, people, counts = read_cohort(
            assessments, pairs, list(tasks.index), self.subject, self.time
        )
        folds = person_folds(cohort, self.n_folds, generator(self.random_state))
        run = partial(map_tasks, n_jobs=self.n_jobs, progress=self.progress)
        held_out = [folds == fold for fold in range(folds.max() + 1)]
        if not all((~rows[cohort.pairs]).all(axis=1).any() for rows in held_out):
            held_out = []  # some fold would leave no pair to train on
        trials = run(partial(try_without, cohort, grid), held_out, label="Choosing the penalties")
        training = Training(cohort, people, folds, grid, trials)
        right, who = training.results(dict(enumerate(trials)))
        best = choose(grid, right, who)
        [[scorer]] = run(partial(fit_candidates, cohort), [grid.only(best)], label="Fitting")
        if not scorer.gain:
            raise DataError(
                "No feature tells the worse assessments from the better ones, so there is no score "
                "to learn. Check the features and the pairs."
            )
        self._scorer, self._training, self._fold_scorers = scorer, training, list[Scorer]()
        self.penalties_ = dict(zip(["smoothness", effort], grid.candidates[best], strict=True))
        self.tuning_ = pd.DataFrame(grid.candidates, columns=list(self.penalties_)).assign(
            accuracy=right.mean(axis=0) if len(right) else np.nan
        )
        self.row_counts_ = counts
        self.engine_ = f"native ({native_version()})"
        self._describe(tasks, [trial.scorers[best] for trial in trials])
        self.notes_ = [*pairs.attrs.get("notes", []), *self._notes(right[:, best])]
        return self

    def predict(self, assessments: pd.DataFrame) -> pd.Series:
        """Each row's score, on the scale fixed at training. A row with no features gets NaN."""
        return _bounded(self._fitted.points(self._values(assessments)), assessments)

    def contributions(
        self, assessments: pd.DataFrame, by: Literal["task", "feature"] = "task"
    ) -> pd.DataFrame:
        """Each row's points by task or feature. With ``baseline_`` they add up to its score, where
        that lies between 10 and 90. A missing task has the points that the others predict."""
        if by not in ("task", "feature"):
            raise SettingError(f"by must be 'task' or 'feature', not {by!r}.")
        parts = self._fitted.parts(self._values(assessments))
        if by == "task":
            return self._by_task(parts).set_axis(assessments.index)
        return pd.DataFrame(parts, assessments.index, self._features.index)[list(self.features)]

    @property
    def baseline_(self) -> float:
        return 50 - self._fitted.gain * self._fitted.origin

    def summary(self) -> Summary:
        """The features, by their ``share`` of the absolute points.

        A linear score's ``estimate`` is in points per SD of the feature. Its ``sd`` and interval,
        from leaving out each fold, show how stable that penalised weight is. A boosted score's
        ``estimate`` is the feature's mean absolute points.
        """
        _ = self._fitted
        summary = Summary(self._features.sort_values("share", ascending=False, kind="stable"))
        summary.attrs.update(engine=self.engine_, notes=[*self.notes_])
        return summary

    def cross_validate(self) -> PairAccuracy:
        """The accuracy on training pairs, of models tuned and fitted without the person."""
        training, scorers = self._held_out()
        tables, owners = [], []
        for fold, scorer in enumerate(scorers):
            test = training.cohort.only(training.folds == fold)
            scores = self._by_task(scorer.parts(test.values))
            scores = scores.where(self._by_task(~np.isnan(test.values)) > 0)
            scores.insert(0, WHOLE_SCORE, np.nan_to_num(scorer.points(test.values), nan=50))
            gaps = scores.to_numpy()[test.pairs[:, 0]] - scores.to_numpy()[test.pairs[:, 1]]
            tables.append(pd.DataFrame(np.heaviside(np.round(gaps, 9), 0), columns=scores.columns))
            owners.append(test.who[test.pairs[:, 0]])
        right = pd.concat(tables, ignore_index=True)
        if right.empty:
            raise DataError("No pair lies within one fold of people. Lower n_folds.")
        ids = pd.Series(training.people[np.concatenate(owners)].tolist(), name=self.subject)
        found = pair_accuracy(right if len(self.task_shares_) > 1 else right[[WHOLE_SCORE]], ids)
        split = self.row_counts_["pairs_used"] - len(right)
        notes = [f"{split:,} pairs of people in different folds could not be held out."]
        found.scores.attrs.update(engine=self.engine_, notes=notes * bool(split))
        return found

    def held_out_scores(self, assessments: pd.DataFrame) -> pd.Series:
        """Like ``predict``, but nobody is scored by a model that was tuned or fitted on them.

        These are the scores to validate. People are recognised by their IDs.
        """
        values, training = self._values(assessments), self._require_training()
        require_columns(assessments, [self.subject], "The table of assessments")
        person = people_in(assessments[self.subject], training.people)
        points = self._scorer.points(values)
        if (person >= 0).any():
            folds = training.folds[np.unique(training.cohort.who, return_index=True)[1]]
            for fold, scorer in enumerate(self._held_out()[1]):
                rows = (person >= 0) & (folds[person] == fold)
                points[rows] = scorer.points(values[rows])
        return _bounded(points, assessments)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no IDs or patient rows. ``trajecta.load`` reads it."""
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        scorer, settings = asdict(self._fitted), storage.saved_settings(self)
        if self.row_counts_["people"] < FEWEST_PEOPLE:
            raise DataError(
                f"A score learned from fewer than {FEWEST_PEOPLE} people is not saved, since the "
                "file would describe them. Fit it to more people."
            )
        settings["features"] = [str(name) for name in self.features]
        for name in ("smoothness", "order_weight", "n_trees"):
            settings[name] = np.asarray(settings[name], dtype=object).tolist()
        settings["tasks"] = self.tasks and {task: list(own) for task, own in self.tasks.items()}
        return {
            "settings": settings,
            "scorer": scorer,
            "features": self._features.reset_index().to_dict("list"),
            "tuning": self.tuning_.to_dict("list"),
            "task_shares": self.task_shares_.to_dict(),
            **{name: getattr(self, name) for name in _SAVED},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model, scorer = cls(**state["settings"]), state["scorer"]
        rule = (Weights if "weights" in scorer["rule"] else Trees)(**scorer["rule"])
        model._scorer = Scorer(Scaling(**scorer["scaling"]), rule, scorer["origin"], scorer["gain"])
        model._features = pd.DataFrame(state["features"]).set_index("parameter")
        model.tuning_ = pd.DataFrame(state["tuning"])
        model.task_shares_ = pd.Series(state["task_shares"], name="share").rename_axis("task")
        for name in _SAVED:
            setattr(model, name, state[name])
        return model

    @property
    def _fitted(self) -> Scorer:
        if "_scorer" not in vars(self):
            raise NotFittedError("This SeverityScore is not fitted yet. Call fit first.")
        return self._scorer

    def _values(self, assessments: pd.DataFrame) -> np.ndarray:
        _ = self._fitted
        return feature_values(assessments, list(self._features.index))

    def _require_training(self) -> Training:
        _ = self._fitted
        if "_training" not in vars(self):
            raise SettingError(
                "A saved score does not know who trained it, so it cannot hold them out. Fit it "
                "again or, if none of these people trained it, validate the result of predict."
            )
        return self._training

    def _held_out(self) -> tuple[Training, list[Scorer]]:
        training = self._require_training()
        self._fold_scorers = self._fold_scorers or fold_scorers(
            training, self.n_jobs, self.progress
        )
        return training, self._fold_scorers

    def _by_task(self, parts: np.ndarray) -> pd.DataFrame:
        tasks = self._features["task"].to_numpy()
        return pd.DataFrame({t: parts[:, tasks == t].sum(axis=1) for t in sorted(set(tasks))})

    def _describe(self, tasks: pd.Series, refits: list[Scorer]) -> None:
        scorer = self._scorer
        parts = scorer.parts(self._training.cohort.values)
        parts -= parts.mean(axis=0)
        estimate = points = np.abs(parts).mean(axis=0)
        sd = np.full(len(tasks), np.nan)
        if isinstance(scorer.rule, Weights):
            # The points of a step of one SD in each feature, under this fit and each refit.
            step = np.nan_to_num(scorer.scaling.spread, posinf=0)
            estimate, *others = (
                fit.gain * fit.rule.parts(step / fit.scaling.spread) for fit in [scorer, *refits]
            )
            if others:
                sd = np.sqrt((len(others) - 1) * np.var(others, axis=0))
        reach = stats.t.ppf(0.975, len(refits) - 1) * sd
        columns = {"estimate": estimate, "sd": sd, "lower": estimate - reach}
        columns |= {"upper": estimate + reach, "task": tasks, "share": points / points.sum()}
        self._features = pd.DataFrame(columns, tasks.index).rename_axis("parameter")
        shares = self._by_task(parts).abs().mean().sort_values(ascending=False, kind="stable")
        self.task_shares_ = (shares / shares.sum()).rename("share").rename_axis("task")

    def _notes(self, right: np.ndarray) -> list[str]:
        counts, notes = self.row_counts_, []
        if count := counts["assessments_with_gaps"]:
            notes.append(f"{count:,} assessments lack some features, which their others predict.")
        if count := counts["assessments_without_features"]:
            notes.append(
                f"{count:,} assessments have no features. They are left out, with their "
                f"{counts['pairs_without_features']:,} pairs."
            )
        if unused := list(self._features.index[np.isinf(self._scorer.scaling.spread)]):
            more = f" and {len(unused) - 10} more" * (len(unused) > 10)
            notes.append(
                f"Constant or empty in all but {FEWEST_PEOPLE - 1} people at most, and so unused: "
                f"{', '.join(unused[:10])}{more}."
            )
        caveat = ""
        if not len(right) and len(self.tuning_) > 1:
            caveat = "Too few people have pairs to hold any out, so the penalties were not tuned."
        elif len(right) and right.mean() - 0.5 < 1 / np.sqrt(len(right)):
            caveat = (
                "In held-out people the score orders pairs no better than chance might. Check the "
                "features and the pairs, and see cross_validate."
            )
        if caveat:
            warnings.warn(caveat, TrajectaWarning, stacklevel=3)
        return notes + [caveat] * bool(caveat)


def _bounded(points: np.ndarray, assessments: pd.DataFrame) -> pd.Series:
    """The ends bend towards 0 and 100. Cut off there, the sickest patients would all tie."""
    middle = np.clip(points, SCALE_END, 100 - SCALE_END)
    beyond = points - middle
    scores = middle + beyond / (1 + np.abs(beyond) / SCALE_END)
    return pd.Series(scores, assessments.index, name="score")
