"""Forecasts: each patient's effects given their visits so far, under each posterior draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from trajecta.cohort.columns import numeric_column, refuse, require_columns, subject_codes
from trajecta.cohort.future import Times, future_table
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.inference.forecasting import ForecastDraws
from trajecta.inference.threads import Advance, map_threads
from trajecta.progress import progress_bar
from trajecta.trials.beta.course import dosed_course
from trajecta.trials.beta.kernels.scores import beta_log_densities
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.posterior import Posterior
from trajecta.trials.beta.reading import earliest, labels_of, read_dosing, read_scores
from trajecta.trials.beta.simulation import draw_scores
from trajecta.trials.beta.specification import Specification
from trajecta.trials.beta.working import working_values

Result = TypeVar("Result")
_BATCH_VALUES = 200_000
_NEWTON_STEPS = 3
_MOVES_KNOWN, _MOVES_NEW = 3, 8  # a new study's spreads are proposed from their prior


@dataclass(frozen=True, eq=False)
class Request:
    study: np.ndarray  # by patient: the place among the fitted studies, or -1
    covariates: pd.DataFrame
    dosing: pd.DataFrame
    patient: np.ndarray  # by visit, past or to come
    time: np.ndarray
    share: np.ndarray  # NaN for those to come
    place: np.ndarray  # in the forecast; negative for the past
    rows: pd.DataFrame


def read_request(
    spec: Specification, studies: list[str], history: pd.DataFrame | None, at: Times, caveat: str
) -> Request:
    if history is not None:
        require_columns(history, [spec.subject, spec.time, spec.outcome], "The history")
    future = future_table(history, at, spec.subject, spec.time)
    if not len(future):
        raise DataError("`at` is empty. Give at least one time to forecast.")
    wanted = [spec.subject, spec.time, spec.study, spec.drug, spec.dose, *spec.levels]
    wanted += [spec.placebo] if isinstance(spec.placebo, str) else []
    tables = [future] if history is None else [history, future]
    for table in tables:
        require_columns(table, set(wanted) & set(table))
    both = pd.concat([table.loc[:, table.columns.isin(wanted)].astype(object) for table in tables])
    n_past, unit = len(both) - len(future), subject_codes(both[spec.subject])
    time, share = numeric_column(both[spec.time]), np.full(len(both), np.nan)
    refuse(future[spec.time], np.isnan(time[n_past:]), "empty time(s) in `at`", "Fill them in.")
    if history is not None:
        share[:n_past] = spec.share(read_scores(spec, history[spec.outcome]))
        timeless = np.isnan(time[:n_past]) & ~np.isnan(share[:n_past])
        refuse(history[spec.time], timeless, "gap(s) beside a score", "Fill in or drop those rows.")
    require_columns(both, spec.course_covariates, "The history or `at`")
    given = spec.read_covariates(both, spec.course_covariates)
    covariates, asked = earliest(given, unit, time), np.isin(unit, unit[n_past:])
    for name, column in covariates.items():
        remedy = f"Give {name!r} at one of their visits, or in `at`."
        absent = asked & column.isna().to_numpy()[unit]
        refuse(both[spec.subject], absent, f"row(s) of patients with no {name!r}", remedy)

    study = np.full(unit.max() + 1, -1 if spec.several_studies else 0)
    if spec.study in both:
        labels = pd.Series(labels_of(both[spec.study])).replace("", None)
        shared = labels.groupby(unit).transform("nunique") > 1
        refuse(both[spec.subject], shared, "row(s) of IDs in several studies", "Make IDs unique.")
        if spec.several_studies:
            study = pd.Index(studies, dtype=object).get_indexer(labels.groupby(unit).first())
    dosing = read_dosing(spec, both, unit, time)

    place = np.arange(len(both)) - n_past
    rows = np.flatnonzero(asked & ((place >= 0) | ~np.isnan(share)))
    content = [time[rows], share[rows], *(c.iloc[unit[rows]] for _, c in covariates.items())]
    rows = rows[canonical_order(pd.factorize(unit[rows])[0], content)[0]]
    patient, kept = pd.factorize(unit[rows])
    notes = np.where(study < 0, "As in a new study. ", "").astype(object)
    if spec.drugs:
        notes += np.where(dosing["drug"] == "", "No drug. ", "On " + dosing["drug"] + ". ")
    labelled = future[[spec.subject, spec.time]].reset_index(drop=True)
    labelled = labelled.assign(outcome=spec.outcome, note=caveat + notes[unit[n_past:]])
    return Request(
        *(study[kept], covariates.iloc[kept], dosing.iloc[kept]),
        *(patient, time[rows], share[rows], place[rows]),
        labelled.assign(note=labelled["note"].str.strip()),
    )


class _History:
    """Arrays here are (visit or patient, draw). ``fixed`` is the logit without own effects."""

    def __init__(
        self, n: int, patient: np.ndarray, time: np.ndarray, share: np.ndarray, fixed: np.ndarray
    ) -> None:
        self.patient, self.time, self.share, self.fixed = patient, time[:, None], share, fixed
        where = (patient, np.arange(patient.size))
        self.sums = [sparse.csr_array((time**k, where), (n, patient.size)) for k in range(3)]

    def _logits(self, effects: np.ndarray) -> np.ndarray:
        return effects[0][self.patient] + effects[1][self.patient] * self.time

    def log_likelihood(self, effects: np.ndarray, precision: np.ndarray) -> np.ndarray:
        logits = np.ascontiguousarray(self.fixed + self._logits(effects))
        out, by_visit = np.empty_like(logits), np.ascontiguousarray(precision[self.patient])
        beta_log_densities(logits, by_visit, self.share, out)
        return self.sums[0] @ out

    def expand(self, precisions: np.ndarray) -> None:
        """A Gaussian stand-in for the likelihood, about the mode under the average draw."""
        usual, fixed = precisions.mean(axis=2, keepdims=True), self.fixed.mean(axis=1)[:, None]
        observed, precision = logit(self.share)[:, None], usual[2][self.patient]
        logits = observed.clip(-4, 4)
        for _ in range(_NEWTON_STEPS + 1):
            weight, response = working_values(logits, precision, observed)
            self.curvature = [sums @ weight for sums in self.sums]
            self.pull = [sums @ (weight * (response - fixed)) for sums in self.sums[:2]]
            logits = fixed + self._logits(self.propose(usual, np.zeros((2, 1, 1)))[0])
        self.pull = [sums @ (weight * (response - self.fixed)) for sums in self.sums[:2]]

    def propose(self, precisions: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Effects, and the log of their prior density over their proposal density."""
        p0, p1, precision = precisions
        l0 = np.sqrt(precision * self.curvature[0] + p0)
        below = precision * self.curvature[1] / l0
        l1 = np.sqrt(precision * self.curvature[2] + p1 - below**2)
        y0 = precision * self.pull[0] / l0
        b1 = ((precision * self.pull[1] - below * y0) / l1 + noise[1]) / l1
        b0 = (y0 + noise[0] - below * b1) / l0
        squares = (noise**2).sum(axis=0) - p0 * b0**2 - p1 * b1**2
        return np.array([b0, b1]), squares / 2 + np.log(np.sqrt(p0 * p1) / (l0 * l1))


def _own_effects(
    history: _History,
    draws: Parameters,
    departures: np.ndarray,
    study: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """By independence Metropolis. In a new study, its intercepts count among the patient's own."""
    new = study < 0
    known = np.repeat(draws.spread.T[:, None] ** -2.0, study.size, axis=1)
    known[:, ~new] *= np.exp(departures[:, study[~new], 3:].T)
    shape = np.maximum(draws.study_cv.T[:, None], 1e-9) ** -2.0

    def precisions() -> np.ndarray:
        drawn = known.copy()
        ratio = rng.standard_gamma(shape, drawn[:, new].shape) / shape
        drawn[:, new] *= np.maximum(ratio, 1e-12)
        drawn[:2, new] = 1 / (1 / drawn[:2, new] + draws.study_sd.T[:, None] ** 2)
        return drawn

    history.expand(precisions())
    current, height = np.zeros(known.shape), np.full(known.shape[1:], -np.inf)
    moves = _MOVES_NEW if new.any() else _MOVES_KNOWN
    for _ in range(1 + moves * bool(history.share.size)):
        drawn = precisions()
        effects, ratio = history.propose(drawn, rng.standard_normal((2, *height.shape)))
        ratio += history.log_likelihood(effects, drawn[2])
        accept = ratio + rng.standard_exponential(height.shape) > height
        np.copyto(current[:2], effects, where=accept)
        np.copyto(current[2], drawn[2], where=accept)
        np.copyto(height, ratio, where=accept)
    return current[:2], current[2]


def _batch(
    spec: Specification,
    draws: Parameters,
    departures: np.ndarray,
    request: Request,
    visits: np.ndarray,
    rng: np.random.Generator,
) -> ForecastDraws:
    patient, members = pd.factorize(request.patient[visits])
    time, study = request.time[visits], request.study[members]
    covariates = request.covariates.iloc[members]
    start = spec.baseline.matrix(covariates) @ draws.baseline.T
    slope = spec.slope.matrix(covariates) @ draws.slope.T
    start[study >= 0] += departures[:, study[study >= 0], 0].T
    slope[study >= 0] += departures[:, study[study >= 0], 1].T
    shift, saved = dosed_course(spec, draws, request.dosing.iloc[members[patient]], time)
    fixed = start[patient] + slope[patient] * (time - saved).T + shift.T
    past = request.place[visits] < 0
    history = _History(
        study.size, patient[past], time[past], request.share[visits][past], fixed[past]
    )
    effects, precision = _own_effects(history, draws, departures, study, rng)
    who = patient[~past]
    expected = spec.to_score(fixed[~past] + effects[0][who] + effects[1][who] * time[~past, None])
    values = draw_scores(spec, expected, precision[who], rng)
    return ForecastDraws(request.rows.iloc[request.place[visits][~past]], values.T, expected.T)


def map_batches(
    reduce: Callable[[ForecastDraws], Result],
    spec: Specification,
    posterior: Posterior,
    request: Request,
    n_draws: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Result]:
    draws, departures = posterior.choose(n_draws, rng)
    first_visit = np.searchsorted(request.patient, request.patient)
    cuts = np.flatnonzero(np.diff(first_visit * n_draws // _BATCH_VALUES)) + 1
    batches = np.split(np.arange(request.patient.size), cuts)

    def work(task: tuple[np.ndarray, np.random.Generator], advance: Advance) -> Result:
        result = reduce(_batch(spec, draws, departures, request, *task))
        advance(1)
        return result

    with progress_bar("Forecasting", len(batches), progress) as bar:
        tasks = list(zip(batches, rng.spawn(len(batches)), strict=True))
        return map_threads(work, tasks, bar.advance, n_jobs)
