"""The estimator that users see."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from trajecta.cohort.future import Times
from trajecta.errors import DataError, SettingError
from trajecta.inference import storage
from trajecta.inference.engines import native_version
from trajecta.inference.forecasting import ForecastDraws, Forecaster
from trajecta.inference.mcmc import Diagnosis, Sampling
from trajecta.inference.randomness import RandomState, generator
from trajecta.inference.summary import Summary, summarise_draws
from trajecta.settings import require_count, require_jobs, require_level
from trajecta.trials.beta import camd, checks, fitting, forecast, notes, points, simulation
from trajecta.trials.beta.checks import PredictiveCheck
from trajecta.trials.beta.population import Moments, Population, recruit
from trajecta.trials.beta.posterior import Posterior
from trajecta.trials.beta.priors import BetaPriors
from trajecta.trials.beta.reading import labels_of, study_labels
from trajecta.trials.beta.simulation import SimulatedTrials, Variation
from trajecta.trials.beta.specification import Specification
from trajecta.trials.beta.training import Training, prepare
from trajecta.trials.criteria import Criteria
from trajecta.trials.treatments import Regimen, as_regimen

Result = TypeVar("Result")
_SETTING_CLASSES = {"priors": BetaPriors, "sampling": Sampling}
_SAVED = ("converged_", "n_iter_", "engine_", "engine_version_", "notes_", "_usual_sds", "_seed")


class BetaProgression(Forecaster, BaseEstimator):
    """The course of a bounded score, from patients' visits and published arm means together.

    The model is that of Rogers et al. (2012), and the defaults suit ADAS-cog.

    Parameters
    ----------
    outcome, bounds, higher_is_worse
        The score's column, its least and greatest possible values, and its direction. A column
        with ``adas`` in its name needs neither: it runs from 0 to 70, and higher is worse. Any
        other needs its bounds, and its direction unless patients' scores rise on average.
    baseline, slope
        Terms such as ``"mmse + C(site)"``, or ``"1"`` for none. By default, those of the paper's
        that the table has: ``mmse``; and ``mmse``, ``age``, ``apoe4`` and ``female``.
    subject, time, study, drug, dose
        Columns. Time runs from the baseline. The last three need not exist.
    time_unit
        ``"day"``, ``"week"``, ``"month"``, ``"year"``, or how many units make a year. By default,
        the one in the time column's name.
    placebo
        Whether there is a placebo effect, or a 0/1 column that says who has one.
    reference_doses, reference_time
        Where drugs' effects are stated: by default at the highest dose, after 12 weeks. If doses
        are given, any other drug in the data is an error.
    modifying
        Drugs that may also remove a share of the slope.
    dropout_time, dropped
        Columns: when follow-up ended, and 1 if that was a dropout. With ``dropout_time``, a Weibull
        model is fitted too.
    dropout, dropout_by_arm
        Its terms, by default ``age`` and ``mmse``; and whether each drug has a hazard ratio.
    arm_means
        ``"integrated"`` averages over an arm's patients. ``"pseudo_patient"`` takes the arm for one
        average patient, which is biased.
    centre
        By term, its value for the reference patient. By default, MMSE 21, age 75, 0 for
        indicators, and the mean of anything else.
    margin
        A score at a bound moves this far inside. By default, 1/140 of the range.
    priors, sampling
        See :class:`BetaPriors` and :class:`Sampling`.

    Attributes
    ----------
    draws_ : dict of arrays
        By parameter, an array of (chain, draw).
    converged_ : bool
    study_counts_ : DataFrame
        By study, the patients, visits, arms and means that were used.
    notes_ : list of str
        What a reader of the results should know, including any rows left out.
    """

    _population: Population

    def __init__(
        self,
        outcome: str = "adas_cog",
        *,
        bounds: tuple[float, float] | None = None,
        higher_is_worse: bool | None = None,
        baseline: str | None = None,
        slope: str | None = None,
        subject: str = "id",
        time: str = "week",
        time_unit: str | float | None = None,
        study: str = "study",
        drug: str = "drug",
        dose: str = "dose",
        placebo: bool | str = True,
        reference_doses: Mapping[str, float] | None = None,
        reference_time: float | None = None,
        modifying: Sequence[str] = (),
        dropout_time: str | None = None,
        dropped: str = "dropped",
        dropout: str | None = None,
        dropout_by_arm: bool = False,
        arm_means: Literal["integrated", "pseudo_patient"] = "integrated",
        centre: Mapping[str, float] | None = None,
        margin: float | None = None,
        priors: BetaPriors | None = None,
        sampling: Sampling | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.outcome = outcome
        self.bounds = bounds
        self.higher_is_worse = higher_is_worse
        self.baseline = baseline
        self.slope = slope
        self.subject = subject
        self.time = time
        self.time_unit = time_unit
        self.study = study
        self.drug = drug
        self.dose = dose
        self.placebo = placebo
        self.reference_doses = reference_doses
        self.reference_time = reference_time
        self.modifying = modifying
        self.dropout_time = dropout_time
        self.dropped = dropped
        self.dropout = dropout
        self.dropout_by_arm = dropout_by_arm
        self.arm_means = arm_means
        self.centre = centre
        self.margin = margin
        self.priors = priors
        self.sampling = sampling
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @classmethod
    def camd(cls, placebo: bool = True) -> Self:
        """The published ADAS-cog model, at its posterior medians, which carry no uncertainty.

        Time is in weeks and doses in mg a day. Outside a trial, set ``placebo=False``.
        """
        model = cls(placebo=placebo)
        spec = model.specification_ = camd.specification(placebo)
        model._posterior, model._population = Posterior.point(camd.medians()), camd.CamdPopulation()
        model.converged_, model.n_iter_, model._seed, model._usual_sds = True, 0, 0, {}
        model.engine_, model.engine_version_ = "published medians", "adsim 3.0"
        model.notes_ = [*camd.NOTES, notes.reference_patient(spec), *notes.reference_doses(spec)]
        model.study_counts_ = pd.DataFrame()
        return model

    def check(self, visits: pd.DataFrame, summaries: pd.DataFrame | None = None) -> Training:
        """Check the settings and read the tables as ``fit`` does, without sampling."""
        for name, kind in _SETTING_CLASSES.items():
            if not isinstance(getattr(self, name), kind | None):
                raise SettingError(f"{name} must be a trajecta.{kind.__name__}(...), or None.")
        if self.arm_means not in ("integrated", "pseudo_patient"):
            raise SettingError(
                f"arm_means must be 'integrated' or 'pseudo_patient', not {self.arm_means!r}."
            )
        require_jobs(self.n_jobs)
        return prepare(self, visits, summaries)

    def fit(self, visits: pd.DataFrame, summaries: pd.DataFrame | None = None) -> Self:
        """Fit to a table with one row per visit, and optionally to published means.

        ``summaries`` has a row per arm and time, with the study, time, drug and dose, ``n``, and
        the mean score under the outcome's name or the mean ``change`` from baseline. It may give
        covariates' means under their names, SDs as in ``mmse_sd``, shares as in ``apoe4[1]``, and
        ``arm`` to tell like arms apart.
        """
        training, rng = self.check(visits, summaries), generator(self.random_state)
        integrate = self.arm_means == "integrated"
        posed = fitting.pose(training, self.priors or BetaPriors(), integrate)
        remarks = notes.of_data(training, posed.unreported)
        posterior, run, little_informed = fitting.sample(
            posed, training.studies, self.sampling or Sampling(), rng, self.n_jobs, self.progress
        )
        spec = training.specification
        score = float(spec.to_score(np.median(posterior.draws.baseline[:, 0])))
        self.specification_, self._posterior = replace(spec, reference_score=score), posterior
        self._population = Moments.of(training.cohort.covariates)
        self._usual_sds = fitting.within_study_sds(training.cohort)
        self.converged_, self.n_iter_ = run.diagnosis.converged, run.iterations
        self.engine_, self.engine_version_ = "native", native_version()
        self.study_counts_, self._seed = notes.study_counts(training), int(rng.integers(2**63))
        self.notes_ = [*remarks, notes.of_priors(little_informed)]
        if training.literature and not integrate:
            self.notes_.append(notes.PSEUDO_PATIENT)
        if not self.converged_:
            self.notes_.insert(0, notes.not_converged(run, list(self.draws_)))
        return self

    @property
    def outcomes(self) -> list[str]:
        """As other forecasters name theirs, so that they can be compared."""
        return [self.outcome]

    @property
    def draws_(self) -> dict[str, np.ndarray]:
        spec = self._fitted()
        return self._posterior.by_chain(self._posterior.draws.labelled(spec))

    def summary(self, scale: Literal["logit", "points", "linear"] = "logit") -> Summary:
        """Each parameter's posterior median, SD, 95% interval, mean and diagnostics.

        ``"points"`` gives exact means in points and points a year, for patients with the reference
        covariates. ``"linear"`` gives the paper's conversion, in which a logit is a quarter of the
        range. Benefits are positive.
        """
        spec, conversions = self._fitted(), {"points": points.exact, "linear": points.linear}
        if scale == "logit":
            return self._summarise(self._posterior.draws.labelled(spec))
        if scale not in conversions:
            raise SettingError(f"scale must be 'logit', 'points' or 'linear', not {scale!r}.")
        converted = conversions[scale](spec, self._posterior.draws)
        table = self._summarise({label: values for label, (values, _) in converted.items()})
        table["unit"] = [unit for _, unit in converted.values()]
        return table

    def _summarise(self, named: dict[str, np.ndarray]) -> Summary:
        draws = np.array(list(self._posterior.by_chain(named).values()))
        if self._posterior.n_chains > 1:
            diagnosis = Diagnosis.of(draws, Sampling())
            return summarise_draws(list(named), draws[:, None], diagnosis, self._provenance())
        columns = {"estimate": draws.ravel()} | dict.fromkeys(["sd", "lower", "upper"], np.nan)
        return self._stamped(Summary(columns, pd.Index(list(named), name="parameter")))

    def virtual_patients(
        self, n: int, criteria: Criteria | None = None, random_state: RandomState = None
    ) -> pd.DataFrame:
        """Patients from the model's population who meet entry criteria.

        A criterion is a range with both ends included, as in ``{"mmse": (16, 26), "age": (60,
        None)}``, one value, or a set of values.
        """
        require_count("n", n, 1)
        subject = self._fitted().subject
        patients = recruit(self._population, n, criteria or {}, generator(random_state))
        patients.insert(0, subject, np.arange(1, n + 1))
        return patients

    def simulate(
        self,
        patients: pd.DataFrame,
        times: Times,
        random_state: RandomState = None,
        *,
        placebo: bool = True,
        regimen: Regimen | None = None,
        dropout: bool = False,
        variation: Variation = "typical",
    ) -> pd.DataFrame:
        """Visits of new patients in one study: the subject, time and outcome columns.

        ``patients`` has a row for each, with the ID and covariates. Everyone takes ``regimen``, or
        else what the table's drug and dose columns say. ``variation`` is as in
        :meth:`simulate_trials`.
        """
        spec, at = self._fitted(), simulation.read_schedule(times)
        if dropout and not spec.dropout:
            raise SettingError("This model has no dropout to simulate. Refit it with dropout_time.")
        arm, regimens = simulation.read_patients(spec, patients, regimen)
        trial = self.simulate_trials(
            *(patients, np.zeros_like(arm), arm, regimens, at, variation, random_state),
            placebo=placebo,
            dropout=dropout,
        )
        visits = patients[[spec.subject]].iloc[np.arange(len(patients)).repeat(at.size)]
        visits = visits.assign(
            **{spec.time: np.tile(at, arm.size), spec.outcome: trial.scores.ravel()}
        )
        return self._stamped(visits[(at <= trial.dropout[:, None]).ravel()].reset_index(drop=True))

    def simulate_trials(
        self,
        patients: pd.DataFrame,
        trial: np.ndarray,
        arm: np.ndarray,
        regimens: Sequence[Regimen],
        times: Times,
        variation: Variation = "typical",
        random_state: RandomState = None,
        *,
        placebo: bool = True,
        dropout: bool = True,
    ) -> SimulatedTrials:
        """Many trials at once, as arrays.

        ``trial`` and ``arm`` number each row of ``patients`` from 0. ``arm`` indexes ``regimens``,
        of which the first is the control. Each trial is the ``"typical"`` study at the posterior
        medians, a new ``"study"`` at those medians, or a new study under a draw of the
        ``"posterior"``.
        """
        spec, rng = self._fitted(), generator(random_state)
        covariates = spec.covariates(patients, dropout)
        trial = simulation.read_codes("trial", trial, len(patients))
        arm = simulation.read_codes("arm", arm, len(patients), len(regimens))
        studies = simulation.studies_under(self._posterior.draws, variation, trial.max() + 1, rng)
        plans, at = [as_regimen(regimen) for regimen in regimens], simulation.read_schedule(times)
        placebo = placebo and bool(spec.placebo)
        return simulation.simulate_trials(
            spec, studies, covariates, trial, arm, plans, at, placebo, dropout, rng
        )

    def map_forecast_draws(
        self,
        reduce: Callable[[ForecastDraws], Result],
        history: pd.DataFrame | None,
        at: Times,
        n_draws: int,
        random_state: RandomState,
    ) -> list[Result]:
        spec, posterior = self._fitted(), self._posterior
        caveat = "" if self.converged_ else "NOT CONVERGED. "
        request = forecast.read_request(spec, posterior.studies, history, at, caveat)
        rng, running = self._generator(random_state), (self.n_jobs, self.progress)
        return forecast.map_batches(reduce, spec, posterior, request, n_draws, rng, *running)

    def predictive_check(
        self,
        visits: pd.DataFrame | None = None,
        summaries: pd.DataFrame | None = None,
        *,
        by: str | None = None,
        level: float = 0.9,
        n_draws: int = 500,
        random_state: RandomState = None,
    ) -> PredictiveCheck:
        """Set data beside replicates from the model, by treatment or by the column ``by``.

        Replicates have new patients with the same covariates and visits. A study that was fitted
        keeps its own effects. Any other is predicted as a new one, which makes this a validation.
        """
        require_level(level)
        require_count("n_draws", n_draws, 20)
        spec, rng = self._fitted(), self._generator(random_state)
        checker = checks.Checker(spec, self._posterior, level, n_draws, rng)
        if visits is not None:
            checker.add_patients(visits, by)
        if summaries is not None:
            reference = self._population.draw(fitting.REFERENCE_PATIENTS, {}, rng)
            checker.add_means(summaries, reference, self._usual_sds, self.arm_means == "integrated")
        return checker.result(self._provenance())

    def validate(
        self,
        visits: pd.DataFrame,
        summaries: pd.DataFrame | None = None,
        *,
        held_out: Any,
        **options: Any,
    ) -> PredictiveCheck:
        """Fit a copy of the model without the study ``held_out``, and predict that study.

        ``options`` are those of :meth:`predictive_check`.
        """
        training = self.check(visits, summaries)
        label = labels_of(pd.Series([held_out]))[0]
        if label not in training.studies or len(training.studies) < 3:
            raise DataError(
                f"Cannot hold out {held_out!r}. Name one of the studies, {sorted(training.studies)}"
                ", and leave at least two to show how studies vary."
            )
        kept, held = [], []
        for table in (visits, summaries if training.literature else None):
            own = None if table is None else study_labels(training.specification, table) == label
            kept.append(None if table is None or own is None else table[~own])
            held.append(table[own] if table is not None and own is not None and own.any() else None)
        return clone(self).fit(*kept).predictive_check(*held, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no patient rows. ``trajecta.load`` reads it."""
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        spec, settings = self._fitted(), storage.saved_settings(self)
        settings |= {name: asdict(settings[name]) for name in _SETTING_CLASSES if settings[name]}
        return {name: getattr(self, name) for name in _SAVED} | {
            "settings": settings,
            "specification": spec.to_state(),
            "posterior": self._posterior.to_state(),
            "population": vars(self._population),
            "study_counts": self.study_counts_.to_dict("tight"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        settings = dict(state["settings"])
        settings |= {n: kind(**settings[n]) for n, kind in _SETTING_CLASSES.items() if settings[n]}
        settings["bounds"] = settings["bounds"] and tuple(settings["bounds"])
        model = cls(**settings)
        for name in _SAVED:
            setattr(model, name, state[name])
        model.specification_ = Specification.from_state(state["specification"])
        model._posterior = Posterior.from_state(state["posterior"])
        moments = state["population"]
        model._population = Moments(**moments) if moments else camd.CamdPopulation()
        model.study_counts_ = pd.DataFrame.from_dict(state["study_counts"], "tight")
        return model

    def _generator(self, random_state: RandomState) -> np.random.Generator:
        return generator(self._seed if random_state is None else random_state)

    def _stamped(self, table: Any) -> Any:
        table.attrs = self._provenance()
        return table

    def _fitted(self) -> Specification:
        if not hasattr(self, "specification_"):
            raise NotFittedError(
                "This BetaProgression is not fitted yet. Call fit(visits), or use "
                "BetaProgression.camd()."
            )
        return self.specification_

    def _provenance(self) -> dict[str, Any]:
        self._fitted()
        engine = f"{self.engine_} ({self.engine_version_})"
        return {"engine": engine, "converged": self.converged_, "notes": list(self.notes_)}
