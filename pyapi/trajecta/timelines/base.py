"""The estimator that every latent-time model extends."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from trajecta.cohort.future import Times, read_times
from trajecta.errors import ConvergenceWarning, DataError, SettingError, TrajectaWarning
from trajecta.inference import storage
from trajecta.inference.engines import native_version
from trajecta.inference.mcmc import Diagnosis, Sampling
from trajecta.inference.randomness import RandomState, generator
from trajecta.inference.summary import Summary, summarise_draws
from trajecta.settings import require_count, require_jobs, require_level
from trajecta.timelines.course import Parameters
from trajecta.timelines.fit import Fit
from trajecta.timelines.panel import Panel
from trajecta.timelines.patients import PatientQueries
from trajecta.timelines.specification import Specification
from trajecta.timelines.training import Ranges, TrainingData, prepare

_CURVE_DRAWS = 400
_FORM = ("curve", "n_subtypes", "method", "correlated", "rate", "degree")  # how to read a fit


class Timeline(PatientQueries, BaseEstimator):
    """A model of outcomes along a disease timeline, on which each subject has their own place.

    Parameters
    ----------
    outcomes, subject, time
        Columns of the table. Time may be an age or the time since any event, in any unit.
    ranges
        By outcome, the two ends of its scale with the healthy one first, such as
        ``{"mmse": (30, 0)}``. Forecasts stay within them. For other outcomes the direction is
        learned from the data.
    n_jobs
        How many batches of subjects run at once. Results do not depend on it.
    progress
        Whether to show a progress bar. By default, only in a terminal or a notebook.

    Attributes
    ----------
    converged_ : bool
    n_iter_ : int
    log_likelihood_, bic_ : float
        With the subjects' effects integrated out, on the outcomes' own scales. NaN for a model
        that has no such likelihood.
    individual_parameters_ : DataFrame
        Of the training subjects. It is not saved.
    row_counts_ : DataFrame
        By outcome, the subjects and rows used, and the rows left out for each reason.
    notes_ : list of str
        What a reader of the results should know.
    """

    outcomes: str | Sequence[str]
    subject: str
    time: str
    ranges: Ranges
    random_state: RandomState

    @abstractmethod
    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit: ...

    @abstractmethod
    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        """The summary's rows, on the user's scale. Every array has a leading axis of draws."""

    def check(self, visits: pd.DataFrame) -> TrainingData:
        """Check the settings and the table as ``fit`` does, without fitting."""
        require_jobs(self.n_jobs)
        settings = self.get_params(deep=False)
        require_count("max_iter", settings.get("max_iter", 1), 1)
        if not isinstance(settings.get("sampling"), Sampling | None):
            raise SettingError("sampling must be a trajecta.Sampling(...), or None.")
        covariates = settings.get("covariates")
        return prepare(visits, self.outcomes, self.subject, self.time, self.ranges, covariates)

    def fit(self, visits: pd.DataFrame, y: None = None) -> Self:
        """Fit to a table with one row per visit."""
        data, rng = self.check(visits), generator(self.random_state)
        for text in data.warnings:
            warnings.warn(text, TrajectaWarning, stacklevel=2)
        seed = int(rng.integers(2**63))
        self.specification_ = data.specification
        if hasattr(self, "_fit"):  # if this fit fails, the last one must not meet its scales
            del self._fit
        fit = self._estimate(data.panel, data.specification, rng)
        notes = [*fit.notes, *data.warnings, *data.notes]
        if not fit.converged:
            if not any(note.startswith("NOT CONVERGED") for note in fit.notes):
                notes.insert(0, f"NOT CONVERGED after {fit.n_iter} iteration(s).")
            warnings.warn(notes[0], ConvergenceWarning, stacklevel=2)
        self._adopt(fit, data.specification, data.counts, notes, seed, native_version())
        self._n_subjects = data.panel.n_subjects
        self.individual_parameters_ = self._individual_table(data.request)
        return self

    def _adopt(
        self,
        fit: Fit,
        spec: Specification,
        counts: pd.DataFrame,
        notes: list[str],
        seed: int,
        engine_version: str,
    ) -> None:
        self._fit, self._forecast_seed = fit, seed
        self._fitted_form = {name: getattr(self, name) for name in _FORM if hasattr(self, name)}
        self.specification_, self.row_counts_, self.notes_ = spec, counts, notes
        self.converged_, self.n_iter_ = bool(fit.converged), fit.n_iter
        self.engine_, self.engine_version_ = "native", engine_version
        standard = np.nan if fit.log_likelihood is None else fit.log_likelihood
        self.log_likelihood_ = standard - counts["used"].to_numpy() @ np.log(np.abs(spec.spans))

    @property
    def bic_(self) -> float:
        penalty = (self._fit.n_parameters or np.nan) * np.log(self._n_subjects)
        return float(penalty - 2 * self.log_likelihood_)

    def summary(self) -> Summary:
        """Each population parameter's estimate, SD and 95% interval."""
        provenance, fit = self._provenance(), self._fit
        provenance["notes"].append(f"Fitted by {fit.method}.")
        rows = self._describe(fit.stacked())
        values = np.array(list(rows.values()))
        estimate, draws = values[:, 0], values[:, 1:]
        if fit.n_chains:
            chains = draws.reshape(len(draws), fit.n_chains, -1)
            diagnosis = Diagnosis.of(chains, Sampling())
            return summarise_draws(list(rows), chains[:, None], diagnosis, provenance)
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
        summary = Summary(
            {"estimate": estimate, "sd": draws.std(axis=1, ddof=1), "lower": lower, "upper": upper},
            index=pd.Index(list(rows), name="parameter"),
        )
        summary.attrs.update(provenance)
        return summary

    def _noise_rows(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec = self.specification_
        sd = np.sqrt(np.einsum("nkk->kn", draws["noise"])) * np.abs(spec.spans)[:, None]
        return {f"sigma({name})": own for name, own in zip(spec.names, sd, strict=True)}

    def curves(
        self, stages: Times, level: float = 0.95, *, subtype: int | None = None
    ) -> pd.DataFrame:
        """The typical subject's outcomes at these disease ages: the ``estimate``, and the interval
        that the population's parameters leave. With ``subtype``, that subtype's, by time."""
        require_level(level)
        spec, fit = self._fitted(), self._fit
        n_subtypes = self._course(fit.estimate).n_subtypes
        if subtype is not None and subtype not in range(1, n_subtypes + 1):
            raise SettingError(f"subtype must be from 1 to {n_subtypes}, not {subtype!r}.")
        ages = read_times(stages)
        if not ages.size or np.isnan(ages).any():
            raise DataError("Give at least one disease age, and no empty ones.")
        panel = Panel.of_one(spec.standard_time(ages), len(spec.names), len(spec.column_labels))

        def curve(parameters: Parameters) -> np.ndarray:
            course = self._course(parameters)
            effects = course.typical(None if subtype is None else subtype - 1)
            return spec.user_values(course.expected(panel, effects[None, :, None])).ravel()

        draws = [curve(fit.draw(i)) for i in fit.spread(_CURVE_DRAWS)]
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        table = pd.DataFrame(
            {
                "stage": ages.repeat(len(spec.names)),
                "outcome": spec.names * ages.size,
                "estimate": curve(fit.estimate),
                "lower": lower,
                "upper": upper,
                "note": self._notes(np.array([""]))[0],
            }
        )
        return self._stamped(table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no IDs or patient rows. ``trajecta.load`` reads it."""
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        self._provenance()
        return {
            "settings": {k: _plain(v) for k, v in storage.saved_settings(self).items()},
            "specification": self.specification_.to_state(),
            "fit": vars(self._fit),
            "counts": self.row_counts_.to_dict("list"),
            "n_subjects": self._n_subjects,
            "notes": self.notes_,
            "seed": self._forecast_seed,
            "engine_version": self.engine_version_,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        settings = dict(state["settings"])
        if settings.get("sampling"):
            settings["sampling"] = Sampling(**settings["sampling"])
        model, spec = cls(**settings), Specification.from_state(state["specification"])
        counts = pd.DataFrame(state["counts"], pd.Index(spec.names, name="outcome"))
        rest = state["notes"], state["seed"], state["engine_version"]
        model._adopt(Fit(**state["fit"]), spec, counts, *rest)
        model._n_subjects = state["n_subjects"]
        return model


def _plain(setting: Any) -> Any:
    if isinstance(setting, Sampling):
        return asdict(setting)
    listed = isinstance(setting, pd.Index | pd.Series | np.ndarray)
    return setting.tolist() if listed else setting
