"""Predictive checks: what was observed, beside what the model would have produced."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.cohort.columns import require_columns
from trajecta.cohort.covariates import read_covariates
from trajecta.errors import DataError, SettingError
from trajecta.trials.beta.course import dosed_course
from trajecta.trials.beta.kernels import arrays
from trajecta.trials.beta.literature import ArmCovariates, Literature, read_literature
from trajecta.trials.beta.notes import left_out
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.posterior import Posterior
from trajecta.trials.beta.problem import Layout, assemble, drug_places, vectors
from trajecta.trials.beta.reading import Cohort, labels_of, read_cohort
from trajecta.trials.beta.sampler import Surface
from trajecta.trials.beta.simulation import draw_dropout, draw_scores
from trajecta.trials.beta.specification import Specification

_PERCENTILES = (10, 50, 90)
STATISTICS = [*(f"p{p}" for p in _PERCENTILES), "mean"]
_MAX_TIMES, _BINS = 12, 8
_STRAGGLERS = 0.03  # a cluster with a smaller share of the visits joins its neighbours
_BATCH_VALUES, _MAX_VALUES = 2_000_000, 250_000_000


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """Each table has ``observed``, and the ``predicted`` median with ``lower`` and ``upper``."""

    scores: pd.DataFrame  # by group, time and statistic: percentiles and the mean of the scores
    means: pd.DataFrame  # by published mean
    dropout: pd.DataFrame  # by group and time: the share who have left, by Kaplan and Meier
    coverage: pd.DataFrame  # by kind of value: how many there are, and the share inside
    level: float
    outcome: str
    time: str
    notes: list[str]


def _beside(observed: np.ndarray, replicates: np.ndarray, level: float) -> pd.DataFrame:
    """``replicates`` is (draw, value)."""
    lower, median, upper = np.quantile(replicates, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    table = pd.DataFrame(
        {"observed": observed, "predicted": median, "lower": lower, "upper": upper}
    )
    return table.assign(inside=(lower <= observed) & (observed <= upper))


def groups_of(cohort: Cohort, visits: pd.DataFrame, by: str | None) -> np.ndarray:
    """By patient. The default is the treatment."""
    if by is None:
        return treatment_labels(cohort.dosing)
    require_columns(visits, [by])
    first = cohort.rows[np.unique(cohort.patient, return_index=True)[1]]
    return labels_of(visits[by])[first]


def treatment_labels(dosing: pd.DataFrame) -> np.ndarray:
    doses = dosing["dose"].map("{:g}".format, na_action="ignore").fillna("").astype(str)
    return (dosing["drug"] + " " + doses).str.strip().replace("", "no drug").to_numpy(dtype=object)


def _bins(time: np.ndarray) -> np.ndarray:
    """The scheduled times, or else clusters of nearby times."""
    distinct, codes = np.unique(time, return_inverse=True)
    if distinct.size <= _MAX_TIMES:
        return codes
    centres = np.unique(np.quantile(time, (np.arange(_BINS) + 0.5) / _BINS))
    for _ in range(30):  # k-means, merging clusters that split one visit's window
        centres = centres[np.r_[True, np.diff(centres) > np.ptp(centres) / (2 * _BINS)]]
        codes = np.searchsorted((centres[1:] + centres[:-1]) / 2, time)
        clusters = pd.Series(time).groupby(codes)
        centres = clusters.mean()[clusters.size() >= _STRAGGLERS * time.size].to_numpy()
    return codes


def replicate_scores(
    spec: Specification, cohort: Cohort, studies: dict[str, Parameters], rng: np.random.Generator
) -> np.ndarray:
    """(draw, visit), for new patients with the same covariates, treatments and visits."""
    n_draws = len(next(iter(studies.values())))
    scores = np.empty((n_draws, cohort.time.size), dtype=np.float32)
    start, slope = spec.baseline.matrix(cohort.covariates), spec.slope.matrix(cohort.covariates)
    for label, draws in studies.items():
        own = np.flatnonzero(cohort.study[cohort.patient] == label)
        batch = np.searchsorted(cohort.patient[own], cohort.patient[own]) * n_draws // _BATCH_VALUES
        for visits in np.split(own, np.flatnonzero(np.diff(batch)) + 1):
            (patient, members), time = pd.factorize(cohort.patient[visits]), cohort.time[visits]
            shift, saved = dosed_course(spec, draws, cohort.dosing.iloc[members[patient]], time)
            noise = rng.standard_normal((2, n_draws, members.size)) * draws.spread.T[:2, :, None]
            logits = (draws.baseline @ start[members].T + noise[0])[:, patient] + shift
            logits += (draws.slope @ slope[members].T)[:, patient] * (time - saved)
            expected = spec.to_score(logits + noise[1][:, patient] * time)
            scores[:, visits] = draw_scores(spec, expected, draws.spread[:, 2:] ** -2.0, rng)
    return scores


def score_tables(
    spec: Specification, cohort: Cohort, groups: np.ndarray, replicates: np.ndarray, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The statistics by group and time, and the single scores."""

    def statistics(scores: np.ndarray) -> np.ndarray:
        return np.stack([*np.percentile(scores, _PERCENTILES, axis=-1), scores.mean(axis=-1)], -1)

    keys = pd.DataFrame({"group": groups[cohort.patient], "bin": _bins(cohort.time)})
    tables = []
    for (group, _), visits in sorted(keys.groupby(["group", "bin"]).indices.items()):
        table = _beside(statistics(cohort.score[visits]), statistics(replicates[:, visits]), level)
        time = np.median(cohort.time[visits])
        place = {"group": group, "time": time, "n": visits.size, "statistic": STATISTICS}
        tables.append(pd.DataFrame(place).join(table))
    singles = _beside(spec.bounds[0] + spec.span * spec.share(cohort.score), replicates, level)
    return pd.concat(tables, ignore_index=True), singles


def dropout_table(
    spec: Specification,
    cohort: Cohort,
    groups: np.ndarray,
    studies: dict[str, Parameters],
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    followed = ~np.isnan(cohort.end)
    if not spec.dropout or not followed.any():
        return pd.DataFrame()
    terms = spec.dropout_matrix(cohort.covariates, drug_places(spec, cohort.dosing))
    tables = []
    for group in np.unique(groups[followed]):
        own = followed & (groups == group)
        # A group is watched for as long as its shortest study, so that its make-up stays the same.
        last = pd.Series(cohort.end[own]).groupby(cohort.study[own]).quantile(0.9).min()
        times = np.linspace(0, last, 7)[1:]
        stays = stats.CensoredData.right_censored(cohort.end[own], cohort.dropped[own] == 0)
        staying = stats.ecdf(stays).sf.evaluate(times)
        left = np.zeros((len(next(iter(studies.values()))), times.size))
        for label, draws in studies.items():
            log_hazard = draws.dropout @ terms[own & (cohort.study == label)].T
            leaves = draw_dropout(log_hazard, draws.dropout_shape[:, None], rng)
            left += np.column_stack([(leaves <= time).sum(axis=1) for time in times])
        place = pd.DataFrame({"group": group, "time": times, "n": own.sum()})
        tables.append(
            place.join(_beside((1 - staying).round(12), (left / own.sum()).round(12), level))
        )
    return pd.concat(tables, ignore_index=True)


def arm_moments(
    spec: Specification,
    arms: Literature,
    covariates: ArmCovariates,
    studies: dict[str, Parameters],
    integrate: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """By draw and published mean, its expectation and SD in points."""
    by_study = np.stack([vectors(spec, studies[label]) for label in studies], axis=1)
    n_values, n_effects = by_study.shape[2], arrays.N_EFFECTS
    # With these priors and no guide, the sampler's coordinates are the values themselves.
    prior = arrays.Prior(np.full(n_values, arrays.NORMAL), np.zeros(n_values), np.ones(n_values))
    problem = assemble(Layout(spec), prior, list(studies), None, (arms, covariates), integrate)
    surface, fitted = Surface(problem, len(studies)), []
    for own in by_study:
        shared = np.r_[np.zeros(n_effects), np.ones(n_effects), own[0, 2 * n_effects :]]
        surface.at(np.r_[shared, own[:, :n_effects].ravel()])
        fitted.append(surface.work.fitted.T.copy())
    mean, variance = np.swapaxes(fitted, 0, 1)
    return spec.bounds[0] * ~arms.is_change + spec.span * mean, spec.span * np.sqrt(variance)


def mean_table(arms: Literature, replicates: np.ndarray, level: float) -> pd.DataFrame:
    place = {
        "study": arms.study[arms.arm],
        "group": treatment_labels(arms.dosing)[arms.arm],
        "time": arms.time,
        "n": arms.size,
        "statistic": np.where(arms.is_change, "change", "mean"),
    }
    table = pd.DataFrame(place).join(_beside(arms.value, replicates, level))
    return table.set_axis(arms.table.index[arms.rows]).iloc[np.argsort(arms.rows)]


class Checker:
    def __init__(
        self,
        spec: Specification,
        posterior: Posterior,
        level: float,
        n_draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.spec, self.posterior, self.level = spec, posterior, level
        self.n_draws, self.rng = n_draws, rng
        self.scores, self.singles, self.means, self.dropout = (pd.DataFrame() for _ in range(4))
        self.notes: list[str] = []

    def _studies(self, labels: np.ndarray) -> dict[str, Parameters]:
        distinct = list(dict.fromkeys(labels))
        if new := sorted(set(distinct) - set(self.posterior.studies)):
            how = "a new study" if self.spec.several_studies else "the one study that was fitted"
            self.notes.append(f"Predicted as {how}: {', '.join(new)}.")
        draws = self.posterior.in_studies(distinct, self.n_draws, self.rng)
        return dict(zip(distinct, draws, strict=True))

    def add_patients(self, visits: pd.DataFrame, by: str | None) -> None:
        spec, level, rng = self.spec, self.level, self.rng
        cohort = read_cohort(spec, visits)
        if cohort.time.size * self.n_draws > _MAX_VALUES:
            raise SettingError(
                f"{self.n_draws} replicates of {cohort.time.size} visits are too many to hold. "
                "Lower n_draws, or check one study at a time."
            )
        self.notes += left_out(cohort)
        groups, studies = groups_of(cohort, visits, by), self._studies(cohort.study)
        replicates = replicate_scores(spec, cohort, studies, rng)
        self.scores, self.singles = score_tables(spec, cohort, groups, replicates, level)
        self.dropout = dropout_table(spec, cohort, groups, studies, level, rng)

    def add_means(
        self,
        summaries: pd.DataFrame,
        reference: pd.DataFrame,
        sds: dict[str, float],
        integrate: bool,
    ) -> None:
        spec, arms = self.spec, read_literature(self.spec, summaries)
        covariates = ArmCovariates(spec, arms, read_covariates(reference, spec.levels), sds)
        mean, sd = arm_moments(spec, arms, covariates, self._studies(arms.study), integrate)
        self.means = mean_table(arms, self.rng.normal(mean, sd), self.level)

    def result(self, attrs: dict[str, Any]) -> PredictiveCheck:
        tables = {
            "single scores": self.singles,
            "statistics of scores": self.scores,
            "arm means": self.means,
            "dropout": self.dropout,
        }
        rows = {
            kind: (len(t), t["inside"].mean(), (t["predicted"] - t["observed"]).mean())
            for kind, t in tables.items()
            if len(t)
        }
        if not rows:
            raise DataError("There is nothing to check. Give visits, summaries or both.")
        coverage = pd.DataFrame.from_dict(rows, "index", columns=["count", "inside", "mean_error"])
        shown = [self.scores, self.means, self.dropout, coverage.rename_axis("values")]
        for table in shown:
            table.attrs = attrs | {"notes": attrs["notes"] + self.notes}
        return PredictiveCheck(
            self.scores,
            self.means,
            self.dropout,
            shown[-1],
            self.level,
            self.spec.outcome,
            self.spec.time,
            self.notes,
        )
