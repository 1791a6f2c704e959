"""The estimator that users see."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from trajecta.cohort.design import INTERCEPT, Design
from trajecta.errors import SeparationWarning, SettingError, TrajectaWarning
from trajecta.imputation.imputer import MultipleImputer
from trajecta.inference import storage
from trajecta.inference.engines import native_version
from trajecta.inference.pooling import Pooled
from trajecta.inference.randomness import RandomState, generator
from trajecta.inference.summary import Summary
from trajecta.settings import require_count
from trajecta.updating import analysis, validation
from trajecta.updating.analysis import Plan, Update
from trajecta.updating.data import CohortData, read_cohort
from trajecta.updating.prediction import predictions, read_predictors
from trajecta.updating.published import PublishedModel

_CONFLICT_P = 0.01
_SAVED = (
    "engine_",
    "engine_version_",
    "family_",
    "replicates_",
    "synthetic_weight_",
    "residual_sd_",
    "notes_",
    "row_counts_",
)


class ModelUpdater(BaseEstimator):
    """Extend a published linear or logistic model with new predictors, using a cohort.

    Parameters
    ----------
    formula
        The new model, such as ``"change ~ age + marker"``. It contains the published terms.
    published
        A :class:`PublishedModel` of the same outcome.
    method
        ``"synthetic"``, ``"constrained"``, ``"partial"``, ``"bayes"``, ``"empirical_bayes"`` or
        ``"cohort"``. ``"paper"`` is the synthetic-data procedure as first published, whose standard
        errors are too small.
    replicates
        Synthetic copies of the cohort. From a list, ten-fold cross-validation chooses.
    separate_intercept
        Use the published slopes only, as when the populations differ in their baseline risk.
    overlap
        A column that is true for patients who were also in the published study.
    n_imputations, engine
        For the :class:`MultipleImputer` that fills the cohort's gaps.

    Attributes
    ----------
    compatibility_ : DataFrame
        Tests of whether the published model holds in the cohort.
    covariance_ : DataFrame
    residual_sd_ : float or None
    replicates_ : int
    tuning_ : Series or None
        Cross-validated MSPE by number of replicates.
    synthetic_weight_ : float
        How many people the synthetic rows stand for.
    row_counts_ : dict
    family_, engine_, engine_version_ : str
    notes_ : list of str
    """

    def __init__(
        self,
        formula: str,
        published: PublishedModel,
        *,
        method: str = "synthetic",
        replicates: int | Sequence[int] = 5,
        separate_intercept: bool = False,
        overlap: str | None = None,
        n_imputations: int = 20,
        engine: str = "auto",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.formula = formula
        self.published = published
        self.method = method
        self.replicates = replicates
        self.separate_intercept = separate_intercept
        self.overlap = overlap
        self.n_imputations = n_imputations
        self.engine = engine
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, table: pd.DataFrame, y: None = None) -> Self:
        """Fit to a table with one row per patient."""
        plans, rng = self._plans(), generator(self.random_state)
        data = read_cohort(self.formula, self.published, self.overlap, table)
        folds = validation.Folds(10, False, self.n_jobs, self.progress)
        plan, self.tuning_ = validation.tuned(data, plans, folds, rng)
        update = analysis.run_update(data, plan, rng)

        self._design, self._fits, self._levels = update.design, update.fits, data.levels
        self._published_labels = list(data.terms.factors)
        self.compatibility_, self.residual_sd_ = update.compatibility, update.residual_sd
        self.replicates_, self.synthetic_weight_ = plan.replicates, update.synthetic_weight
        self.family_ = "bernoulli" if data.binary else "gaussian"
        self.engine_ = update.imputer.engine_ if update.imputer else "native"
        self.engine_version_ = (
            update.imputer.engine_version_ if update.imputer else native_version()
        )
        self.row_counts_ = {
            "rows_used": data.y.size,
            "outcome_missing": len(table) - data.y.size,
            "with_imputed_predictors": int(data.covariates.isna().any(axis=1).sum()),
            "also_in_published_study": int(data.overlap.sum()),
        }
        self.notes_ = self._notes(data, update)
        return self

    @property
    def covariance_(self) -> pd.DataFrame:
        covariance = self._fit(analysis.UPDATED).covariance
        return pd.DataFrame(covariance, self._design.labels, self._design.labels)

    def summary(self, level: float = 0.95) -> Summary:
        """The updated coefficients, as log odds ratios if the outcome is binary."""
        return self._stamped(self._fit(analysis.UPDATED).summary(self._design.labels, level))

    def with_and_without(self) -> Summary:
        """The updated model with its new predictors, beside the same update without them."""
        return self._side_by_side({"with": analysis.UPDATED, "without": analysis.UPDATED_OLD})

    def by_source(self, new_predictors: bool = False) -> Summary:
        """The published, cohort-only and updated coefficients, side by side."""
        cohort = analysis.COHORT if new_predictors else analysis.COHORT_OLD
        updated = analysis.UPDATED if new_predictors else analysis.UPDATED_OLD
        sources = {"published": analysis.PUBLISHED, "cohort only": cohort, "updated": updated}
        return self._side_by_side(sources)

    def predict(self, table: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """``mean`` for each row, with ``lower`` and ``upper`` for the value that will be observed,
        and ``mean_lower`` and ``mean_upper`` for its expectation."""
        fit = self._fit(analysis.UPDATED)
        x = self._design.matrix(read_predictors(table, self._levels))
        result = predictions(
            x, fit.estimate, fit.covariance, self.residual_sd_, fit.df.min(), level
        )
        return self._stamped(result.set_axis(table.index))

    def cross_validate(
        self, table: pd.DataFrame, n_folds: int = 10, *, independent_draws: bool = False
    ) -> validation.PredictionErrors:
        """Held-out errors of the published, cohort-only and updated models. It needs no ``fit``.

        Each is scored at its estimates, and at coefficients sampled from their joint distribution.
        ``independent_draws`` ignores their correlations, as the CADASIL paper did, which inflates
        the error of any model with uncentred predictors.
        """
        plans, rng = self._plans(), generator(self.random_state)
        data = read_cohort(self.formula, self.published, self.overlap, table)
        folds = validation.Folds(n_folds, independent_draws, self.n_jobs, self.progress)
        result = validation.validate(data, plans, folds, rng)
        result.predictions.index = table.index[result.predictions.index]
        engine = validation.in_a_loop(plans[0]).imputer.engine
        unscored = {"no outcome": len(table) - data.y.size, "overlap": data.overlap.sum()}
        unscored["a rare category"] = len(table) - len(result.predictions) - sum(unscored.values())
        notes = [
            f"{count} row(s) were not scored: {why}." for why, count in unscored.items() if count
        ]
        result.scores.attrs.update(engine=f"{engine} ({native_version()})", notes=notes)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no patient rows. ``trajecta.load`` reads it."""
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        self._fit(analysis.UPDATED)
        settings = storage.saved_settings(self) | {"published": self.published.to_state()}
        return {
            "settings": settings,
            "results": {name: getattr(self, name) for name in _SAVED},
            "design": self._design.to_state(),
            "levels": self._levels,
            "published_labels": self._published_labels,
            "fits": {name: vars(fit) for name, fit in self._fits.items()},
            "compatibility": self.compatibility_.to_dict("tight"),
            "tuning": None if self.tuning_ is None else self.tuning_.to_frame().to_dict("tight"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        published = PublishedModel.from_state(state["settings"]["published"])
        model = cls(**state["settings"] | {"published": published})
        for name in _SAVED:
            setattr(model, name, state["results"][name])
        model._design, model._levels = Design.from_state(state["design"]), state["levels"]
        model._published_labels = state["published_labels"]
        model._fits = {name: Pooled(**fit) for name, fit in state["fits"].items()}
        model.compatibility_ = pd.DataFrame.from_dict(state["compatibility"], "tight")
        model.tuning_ = state["tuning"] and pd.DataFrame.from_dict(state["tuning"], "tight")["mspe"]
        return model

    def _plans(self) -> list[Plan]:
        if self.method not in analysis.METHODS:
            raise SettingError(f"method must be one of {analysis.METHODS}, not {self.method!r}.")
        candidates = np.ravel(self.replicates).tolist() or [None]
        for replicates in candidates:
            require_count("replicates", replicates, 1)
        require_count("n_imputations", self.n_imputations, 2)
        imputer = MultipleImputer(
            engine=self.engine,
            n_imputations=self.n_imputations,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )
        return [
            Plan(self.published, self.method, replicates, self.separate_intercept, imputer)
            for replicates in (candidates if self.method in ("synthetic", "paper") else [0])
        ]

    def _fit(self, name: str) -> Pooled:
        if not hasattr(self, "_fits"):
            raise NotFittedError("This ModelUpdater is not fitted yet. Call fit(table) first.")
        return self._fits[name]

    def _side_by_side(self, sources: dict[str, str]) -> Summary:
        tables = {}
        for heading, name in sources.items():
            fit, has_new = self._fit(name), name in (analysis.UPDATED, analysis.COHORT)
            table = fit.summary(self._design.labels if has_new else self._published_labels)
            if name == analysis.PUBLISHED:  # only what the paper gave, not what was filled in
                given = self.published.table()
                p_value = 2 * stats.norm.sf((given["estimate"] / given["sd"]).abs())
                table = given.assign(p_value=p_value)
            tables[heading] = table[["estimate", "sd", "p_value"]].rename(self._as_in_formula)
        return self._stamped(Summary(pd.concat(tables, axis=1)))

    def _as_in_formula(self, label: str) -> str:
        """A published cut-point ``x < 1`` is the formula's ``I(x < 1)``."""
        wrapped = {name.replace(" ", ""): name for name in self._design.labels}
        return wrapped.get(f"I({label.replace(' ', '')})", label)

    def _stamped(self, table: Any) -> Any:
        table.attrs.update(engine=f"{self.engine_} ({self.engine_version_})", notes=[*self.notes_])
        return table

    def _notes(self, data: CohortData, update: Update) -> list[str]:
        counts, notes = self.row_counts_, [f"Method: {self.method}."]
        if self.synthetic_weight_:
            notes[0] += f" The synthetic rows stand for {self.synthetic_weight_:.0f} people."
        if data.response.coding:
            notes.append(f"In {data.response.name}, {data.response.coding}.")
        if counts["outcome_missing"]:
            notes.append(f"{counts['outcome_missing']} row(s) with no outcome were left out.")
        if rows := counts["with_imputed_predictors"]:
            gaps = ", ".join(data.covariates.columns[data.covariates.isna().any()])
            notes.append(f"Gaps in {rows} row(s) were imputed {self.n_imputations} times: {gaps}.")
        if self.method == "paper":
            notes.append(
                "These standard errors count synthetic rows as real people, so they are too small "
                "unless the published study was far larger. Any overlap counts twice."
            )
        elif shared := counts["also_in_published_study"]:
            notes.append(f"{shared} patient(s) who were also in the published study count once.")
        for factor in data.terms.references:
            notes.append(f"The published reference for {factor.expression} is {factor.level!r}.")
        if self.published.table()["sd"].isna().any():
            notes.append("Standard errors that were not published assume a case mix like this one.")
        if update.separating:
            notes.append(
                f"Separation in {data.response.name}: {', '.join(update.separating)} predicts it "
                "perfectly in some of the cohort. A weak prior keeps the fit finite, so a new "
                "predictor's estimate then shows its sign, not its size."
            )
            warnings.warn(notes[-1], SeparationWarning, stacklevel=3)
        own_intercept = self.separate_intercept or INTERCEPT not in self.published.table().index
        if own_intercept:
            notes.append("The intercept is the cohort's own.")
        tests = update.compatibility["p_value"]
        p = tests.get("slopes", 1.0) if own_intercept else tests.iloc[0]
        if p < _CONFLICT_P:
            remedy = "method='empirical_bayes' or 'cohort'"
            if tests.get("slopes", 1.0) >= _CONFLICT_P:
                remedy = "separate_intercept=True"
            notes.append(
                f"The published model does not hold in this cohort (p = {p:.2g}). Check its units "
                f"and coding. If they are right, use {remedy}."
            )
            if self.method not in ("cohort", "empirical_bayes"):
                warnings.warn(notes[-1], TrajectaWarning, stacklevel=3)
        return notes
