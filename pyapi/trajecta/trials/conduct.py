"""Enrol, follow and analyse a batch of simulated trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.design import require_independent
from trajecta.errors import DataError
from trajecta.trials.attrition import Attrition
from trajecta.trials.designs import Plan
from trajecta.trials.estimators import ESTIMATORS
from trajecta.trials.setting import Setting
from trajecta.trials.sources import Courses, Order
from trajecta.trials.treatments import DiseaseModifying

_PILOT_PATIENTS = 2000
_SMALLEST_POOL = 2000
_RAREST = 0.02  # share of candidates who pass screening
_MAX_TERMS = 60
# Of the trials and then the null trials: patients, scores, and effects by trial, arm and visit.
_Followed: TypeAlias = Iterator[tuple[pd.DataFrame, np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Batch:
    patients: pd.DataFrame  # by trial and then patient, with the outcomes' baselines
    arm: np.ndarray  # by patient, in every trial
    scores: np.ndarray  # (trial, patient, baseline and visits), NaN where not measured
    targets: np.ndarray  # (trial, comparison): the true effects

    def first(self, n_trials: int) -> "Batch":
        patients = self.patients.iloc[: n_trials * len(self.arm)]
        return Batch(patients, self.arm, self.scores[:n_trials], self.targets[:n_trials])


@dataclass(frozen=True, eq=False)
class Findings:
    """Of many trials, which are on the first axis."""

    tests: np.ndarray  # (trial, analysis, estimate or standard error or df, comparison)
    targets: np.ndarray  # (trial, comparison)
    lost: np.ndarray  # the share of patients without the last visit
    draw: np.ndarray  # trials with the same number share their parameters

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0]))
        )


@dataclass(eq=False)
class Conduct:
    plan: Plan
    setting: Setting
    attrition: Attrition
    covariates: Sequence[str]
    analyses: Sequence[str]
    pass_rate: float = field(init=False)
    _levels: dict[str, list | None] = field(init=False)

    def __post_init__(self) -> None:
        """A pilot, so that faults in the settings appear before the work starts."""
        rng, n_arms = np.random.default_rng(0), len(self.plan.arms)
        arm = np.arange(_PILOT_PATIENTS) % n_arms
        patients, courses = self._candidates(np.arange(len(arm)) // 100, arm, False, rng)
        self.pass_rate = float(courses.eligible.mean())
        if self.pass_rate < _RAREST:
            raise DataError(
                f"Only {self.pass_rate:.1%} of patients meet entry={dict(self.setting.screening)} "
                f"at screening, and the limit is {_RAREST:.0%}. Widen it, or select on covariates."
            )
        patients = patients[courses.eligible]
        columns.require_columns(patients, self.covariates, "For `covariates`, the patients' table")
        self._levels = {
            name: None
            if columns.holds_numbers(patients[name])
            else columns.levels_of(patients[name])
            for name in self.covariates
        }
        baseline = self.setting.source.outcome
        self._levels[baseline] = None
        terms = self._terms(patients)
        if len(terms) > _MAX_TERMS:
            raise DataError(f"covariates has over {_MAX_TERMS} terms. Merge rare categories.")
        try:
            matrix = np.column_stack([np.ones(len(patients)), *terms.values()])
            require_independent(matrix, ["Intercept", *terms], patients.index)
        except DataError as error:
            raise DataError(
                f"The analysis cannot adjust for {error.column!r}: among these patients it is "
                "constant, or follows from the rest. Change `covariates` or `entry`."
            ) from None

    @property
    def fewest_patients(self) -> int:
        """Two in each arm, and enough for the last visit's regression on all before it."""
        n_terms = sum(len(levels) - 1 if levels else 1 for levels in self._levels.values())
        n_visits = len(self.plan.visits) if "mmrm" in self.analyses else 1
        by_arm = 2 * self.plan.allocation.sum() / self.plan.allocation.min()
        return max(int(np.ceil(by_arm - 1e-9)), len(self.plan.arms) + n_terms + n_visits)

    def _terms(self, patients: pd.DataFrame) -> dict[str, np.ndarray]:
        terms = {}
        for name, levels in self._levels.items():
            if levels is None:
                terms[name] = columns.numeric_column(patients[name])
            for level in (levels or [])[1:]:
                terms[f"{name}[{level}]"] = (patients[name] == level).to_numpy(float)
        return terms

    def _candidates(
        self,
        trial: np.ndarray,
        arm: np.ndarray,
        null: bool,
        rng: np.random.Generator,
        seed: int = 0,
    ) -> tuple[pd.DataFrame, Courses]:
        plan, setting = self.plan, self.setting
        regimens = [plan.null if null else regimen for regimen in plan.arms.values()]
        patients = setting.recruitment.draw(len(arm), rng)
        order = Order(patients, trial, arm, regimens, plan.visits, setting.screening, seed)
        courses = setting.source.courses(order)
        baselines = {name: column.array for name, column in courses.baselines.items()}
        return patients.assign(**baselines), courses

    def _enrol(
        self, n_trials: int, sizes: np.ndarray, null: bool, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, Courses, np.ndarray]:
        """Candidates, and (trial, patient) the rows of those who enter."""
        asked, seed = sizes, int(rng.integers(2**32))
        if self.setting.screening:
            asked = np.ceil((1.2 * sizes + 4 * np.sqrt(sizes)) / self.pass_rate).astype(int)
        # With the seed kept, a study that few pass is screened for longer, and is not replaced.
        for _ in range(6):
            arm = np.tile(np.repeat(np.arange(len(sizes)), asked), n_trials)
            trial = np.arange(n_trials).repeat(asked.sum())
            patients, courses = self._candidates(trial, arm, null, rng, seed)
            blocks = np.split(courses.eligible.reshape(n_trials, -1), np.cumsum(asked)[:-1], axis=1)
            taken = [b & (b.cumsum(axis=1) <= size) for b, size in zip(blocks, sizes, strict=True)]
            if len(rows := np.flatnonzero(np.hstack(taken))) == n_trials * sizes.sum():
                return patients, courses, rows.reshape(n_trials, -1)
            asked = 2 * asked
        raise DataError(
            f"In some trials hardly anyone meets entry={dict(self.setting.screening)}. Widen it."
        )

    def follow(self, n_trials: int, n_patients: int, rng: np.random.Generator) -> Iterator[Batch]:
        """The trials, and then, if asked for, as many in which no arm differs from another."""
        plan, sizes = self.plan, self.plan.arm_sizes(n_patients)
        arm = np.repeat(np.arange(len(sizes)), sizes)
        follow = self._follow_pool if self.setting.source.pooled else self._follow_new
        for patients, scores, effects in follow(n_trials, sizes, rng):
            worsening = self.setting.source.better * (scores[:, :, :1] - scores[:, :, 1:])
            scores[:, :, 1:][~self.attrition.attended(worsening, arm, plan.visits, rng)] = np.nan
            targets = np.einsum("tav,ca,cv->tc", effects, plan.arm_weights, plan.target_weights)
            yield Batch(patients, arm, scores, targets)

    def _follow_new(self, n_trials: int, sizes: np.ndarray, rng: np.random.Generator) -> _Followed:
        for null in (False, True):
            patients, courses, rows = self._enrol(n_trials, sizes, null, rng)
            scores = courses.scores[rows]
            scores[:, :, 1:][self.plan.visits > courses.leaves[rows][:, :, None]] = np.nan
            effects = np.add.reduceat(courses.effects[rows], sizes.cumsum() - sizes, axis=1)
            yield patients.iloc[rows.ravel()], scores, effects / sizes[:, None]

    def _follow_pool(self, n_trials: int, sizes: np.ndarray, rng: np.random.Generator) -> _Followed:
        """Simulating is the slow step, so the trials randomise patients from one pool. None takes
        a patient twice, which makes each an exact sample of the model."""
        # The decline that a drug slows is the pool's mean. Its error adds share^2 n / (4 pool) to
        # the variance of an estimate, and this keeps that to 2%.
        drugs = ([treatment.drug for treatment in regimen] for regimen in self.plan.arms.values())
        share = max(sum(abs(d.share) for d in r if isinstance(d, DiseaseModifying)) for r in drugs)
        wanted = max(_SMALLEST_POOL, round(sizes.sum() * max(1, 12.5 * min(share, 1) ** 2)))
        patients, courses, (pool,) = self._enrol(1, np.array([wanted]), False, rng)
        rows = np.array([rng.choice(pool, sizes.sum(), replace=False) for _ in range(n_trials)])
        assert courses.by_regimen is not None
        means = courses.by_regimen[:, pool, 1:].mean(axis=1)
        for taken in (np.arange(len(sizes)), np.zeros(len(sizes), dtype=int)):
            scores = courses.by_regimen[taken.repeat(sizes), rows]
            effects = np.tile(means[taken] - means[0], (n_trials, 1, 1))
            yield patients.iloc[rows.ravel()], scores, effects

    def analyse(self, batch: Batch, first: int) -> Findings:
        """The changes from baseline, with each arm, the baseline and covariates at each visit.
        ``first`` is the number of the batch's first trial."""
        plan, shape = self.plan, batch.scores.shape[:2]
        adjusted = np.stack([*self._terms(batch.patients).values()], axis=1).reshape(*shape, -1)
        arms = np.broadcast_to(np.eye(len(plan.arms))[batch.arm], (*shape, len(plan.arms)))
        x = np.concatenate([arms, adjusted - adjusted.mean(axis=1, keepdims=True)], axis=2)
        terms = np.pad(plan.arm_weights, [(0, 0), (0, adjusted.shape[2])])
        change = batch.scores[:, :, 1:] - batch.scores[:, :, :1]
        tests = [ESTIMATORS[name](x, change, terms, plan.visit_weights) for name in self.analyses]
        return Findings(
            np.array(tests).transpose(2, 0, 1, 3),
            batch.targets,
            np.isnan(change[:, :, -1]).mean(axis=1),
            first + np.arange(len(change)) * (not self.setting.source.pooled),
        )
