"""The temporal event-based model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.future import Times, future_table, visits_ahead
from trajecta.errors import ConvergenceWarning, DataError, SettingError, TrajectaWarning
from trajecta.events import temporal_kernels as kernels
from trajecta.events.base import DensitySetting, EventModel
from trajecta.events.markers import Marker
from trajecta.events.orders import Candidate, places_of
from trajecta.events.preparation import Labels
from trajecta.events.rows import MIN_PER_GROUP, OTHER, Rows, read_subjects, read_values
from trajecta.events.sampler import Posterior, sample
from trajecta.events.search import Search
from trajecta.events.tables import stage_table
from trajecta.events.temporal_forecast import forecast_batches
from trajecta.events.temporal_likelihood import PRIOR_SD, TemporalLikelihood, Visits
from trajecta.inference.forecasting import ForecastDraws, Forecaster, Result
from trajecta.inference.mcmc import Sampling
from trajecta.inference.randomness import RandomState, generator
from trajecta.progress import progress_bar

_N_PARAMETER_DRAWS = 100


class TemporalEBM(EventModel, Forecaster):
    """The order of events and the mean time spent in each stage, from repeat visits.

    Subjects pass through the stages one at a time and never back, with exponential stays. Visits
    may be at any times, in any unit, from any origin. ``group`` may change between a subject's
    visits. The other settings are those of `EventBasedModel`.

    Attributes
    ----------
    sequence_, stays_, first_stages_, timeline_, positions_, densities_, log_likelihood_,
    converged_, notes_, row_counts_
    """

    _max_events = 30
    _independent_rows = False
    subject: str

    def __init__(
        self,
        biomarkers: Sequence[str],
        *,
        subject: str,
        time: str,
        group: str | None = None,
        control: Labels = 0,
        case: Labels | None = 1,
        density: DensitySetting = "gaussian",
        stage_aware: bool = True,
        n_starts: int = 10,
        sampling: Sampling | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.biomarkers, self.subject, self.time = biomarkers, subject, time
        self.group, self.control, self.case = group, control, case
        self.density, self.stage_aware, self.n_starts = density, stage_aware, n_starts
        self.sampling, self.random_state = sampling, random_state
        self.n_jobs, self.progress = n_jobs, progress

    @property
    def log_likelihood_(self) -> float:
        return self._posterior.best.score

    @property
    def stays_(self) -> pd.Series:
        """The most likely mean time in each stage but the last, which is never left."""
        stays = np.exp(self._posterior.best.parameters[: len(self._names)])
        return pd.Series(stays, name="stay").rename_axis("stage")

    @property
    def first_stages_(self) -> pd.Series:
        """The most likely share of subjects in each stage at their first visit."""
        shares = self._posterior.best.parameters[len(self._names) :]
        return pd.Series(shares, name="share").rename_axis("stage")

    @property
    def timeline_(self) -> pd.DataFrame:
        """The mean time from stage 0 to each event: its posterior median and 95% interval."""
        found, n = self._posterior, len(self._names)
        elapsed = np.exp(found.parameters[..., :n]).cumsum(axis=2)
        times = np.take_along_axis(elapsed, places_of(found.orders[:, :, 0]), axis=2)
        bounds = np.quantile(times.reshape(-1, n), [0.5, 0.025, 0.975], axis=0).T
        table = pd.DataFrame(bounds, self.events_.index, ["estimate", "lower", "upper"])
        table.attrs.update(self._provenance())
        return table.iloc[found.best.orders[0]]

    def _times(self, table: pd.DataFrame) -> np.ndarray:
        columns.require_columns(table, [self.subject, self.time])
        times = columns.numeric_column(table[self.time])
        columns.refuse(table[self.time], np.isnan(times), "empty time(s)", "Fill them in.")
        return times

    def _refuse_repeats(self, table: pd.DataFrame, rows: Rows) -> Rows:
        measured = rows.measured
        keys = pd.DataFrame({"subject": rows.subject, "time": rows.time, "measured": measured})
        problem, remedy = "repeat(s) of a subject's time", "Combine them into one row per visit."
        columns.refuse(table[self.time], keys.duplicated() & measured, problem, remedy)
        return rows

    def _read(self, table: pd.DataFrame) -> Rows:
        return self._refuse_repeats(table, replace(super()._read(table), time=self._times(table)))

    def _choose_markers(self, rows: Rows, rng: np.random.Generator) -> list[Marker]:
        if "stage" in self._names:
            raise SettingError("Forecasts have an outcome 'stage'. Rename the biomarker 'stage'.")
        if (followed := int((np.bincount(rows.subject) > 1).sum())) < MIN_PER_GROUP:
            raise DataError(
                f"Column {self.subject!r} has {followed} subject(s) with repeat visits, and at "
                f"least {MIN_PER_GROUP} are needed. For single visits use EventBasedModel.",
                self.subject,
            )
        return self._fit_densities(rows, self._names, self.stage_aware, rng)

    def _optimise(
        self, rows: Rows, rng: np.random.Generator
    ) -> tuple[TemporalLikelihood, list[Candidate]]:
        rows = rows[np.lexsort((rows.time, rows.subject))]
        model = TemporalLikelihood(self._likelihood(rows.values), rows.subject, rows.time)
        with progress_bar("Searching", 1, self.progress) as bar:
            search = Search(self.n_starts, rng, self.n_jobs, bar.advance)
            return model, search.single(model, model.single.owner)

    def _describe(
        self, model: TemporalLikelihood, optima: list[Candidate], rng: np.random.Generator
    ) -> Posterior:
        settings = self.sampling or Sampling(max_iterations=20_000)
        found = sample(model, optima, settings, 1, rng, self.n_jobs, self.progress)
        self.seed_ = int(rng.integers(2**32))
        if not model.finished(found.best):
            self._settled = False
            text = "NOT CONVERGED: the search for the most likely stays stopped at its limit."
            self._remarks.append((text, ConvergenceWarning))
        spread = found.parameters[..., : model.n].std(axis=(0, 1))
        if vague := np.flatnonzero(spread > PRIOR_SD / 2).tolist():
            text = (
                f"Few subjects were seen to stay in or leave stage(s) {vague}, so those stays "
                "rest partly on the prior."
            )
            self._remarks.append((text, TrajectaWarning))
        return found

    def _reported(self) -> tuple[list[str], np.ndarray]:
        n, draws = len(self._names), self._posterior.parameters
        labels = [f"stay({k})" for k in range(n)] + [f"first_stage({k})" for k in range(n + 1)]
        return labels, np.concatenate([np.exp(draws[..., :n]), draws[..., n:]], axis=2)

    def _new_rows(self, table: pd.DataFrame) -> Rows:
        self._provenance()
        values, times = read_values(table, self._names), self._times(table)
        role, subject = np.full(len(table), OTHER), read_subjects(table, self.subject)
        rows = self._refuse_repeats(
            table, Rows(values, role, subject, times, np.arange(len(table)))
        )
        rows = rows.in_canonical_order()
        return rows[np.lexsort((~rows.measured, rows.time, rows.subject))]

    def _visits(self, rows: Rows) -> Visits:
        return Visits.of(self._likelihood(rows.values), rows.subject, rows.time)

    def log_likelihood(
        self,
        table: pd.DataFrame,
        sequence: Sequence[str] | None = None,
        stays: Sequence[float] | None = None,
        first_stages: Sequence[float] | None = None,
    ) -> float:
        """Of a table of visits, at the most likely parameters or at those that are given."""
        rows, n = self._new_rows(table), len(self._names)
        order = self._orders(self.sequence_ if sequence is None else sequence)[0]
        times = np.asarray(self.stays_ if stays is None else stays, float)
        shares = np.asarray(self.first_stages_ if first_stages is None else first_stages, float)
        if times.shape != (n,) or not (np.isfinite(times) & (times > 0)).all():
            raise SettingError(f"stays must be {n} positive times.")
        if shares.shape != (n + 1,) or shares.min() < 0 or not abs(shares.sum() - 1) < 1e-6:
            raise SettingError(f"first_stages must be {n + 1} shares that sum to 1.")
        rows = rows[rows.measured]
        return self._visits(rows).log_likelihood(order, np.r_[np.log(times), shares])

    def stage(self, table: pd.DataFrame, *, use_later_visits: bool = True) -> pd.DataFrame:
        """Each visit's stage and probabilities, given all of that subject's visits.

        ``stage`` follows the subject's most likely path, so it never falls. With
        ``use_later_visits=False`` it is the most probable stage given the visits up to then, as a
        check against later outcomes requires. A row with no biomarkers after a measured one gets
        the forecast for its time.
        """
        rows = self._new_rows(table)
        kept, path = rows.from_first_measurement(), np.zeros(len(rows), int)
        total = np.full((len(rows), len(self._names) + 1), self.first_stages_.to_numpy())
        if kept.any():
            visits, best = self._visits(rows[kept]), self._posterior.best
            draws, total[kept] = self._posterior.spaced(_N_PARAMETER_DRAWS), 0
            for orders, parameters in zip(*draws, strict=True):
                start, moves = visits.chain(parameters)
                stages = visits.filtered(visits.emitted(orders[0]), start, moves)[0]
                stages = (
                    kernels.smooth(stages, visits.gap, moves)[0] if use_later_visits else stages
                )
                total[kept] += stages / len(draws[0])
            emitted = visits.emitted(best.orders[0])[0]
            # The mean parameters, since the most likely ones may rule out a first stage.
            chain = visits.chain(draws[1].mean(axis=0))
            path[kept] = kernels.likeliest_paths(emitted, visits.gap, *chain)
        back = np.argsort(rows.source)
        return stage_table(
            total[back, None],
            rows.values[back],
            table.index,
            self._provenance(),
            stage=path[back] if use_later_visits else None,
            informed=kept[back],
        )

    def future_visits(
        self, history: pd.DataFrame, at: Sequence[float] = (), ahead: Sequence[float] = ()
    ) -> pd.DataFrame:
        """A table for `forecast`: the times ``at``, and ``ahead`` of each last measured visit."""
        rows = self._new_rows(history)
        measured = rows.measured[np.argsort(rows.source)]
        return visits_ahead(history[self.subject], history[self.time], measured, at, ahead)

    def map_forecast_draws(
        self,
        reduce: Callable[[ForecastDraws], Result],
        history: pd.DataFrame | None,
        at: Times,
        n_draws: int,
        random_state: RandomState,
    ) -> list[Result]:
        """The outcomes are ``stage`` and each biomarker."""
        return forecast_batches(self, reduce, history, at, n_draws, random_state)

    def simulate(
        self, patients: pd.DataFrame, times: Times, random_state: RandomState = None
    ) -> pd.DataFrame:
        """Visits of new patients, each with its true ``stage``. All share one posterior draw."""
        columns.require_columns(patients, [self.subject], "`patients`")
        at = future_table(patients, times, self.subject, self.time)[[self.subject, self.time]]
        draws = self.forecast_draws(None, at, 1, random_state=generator(random_state))
        outcomes = ["stage", *self.biomarkers]
        values = pd.DataFrame(draws.values.reshape(len(at), -1), columns=outcomes)
        return at.reset_index(drop=True).join(values.astype({"stage": int}))
