"""One update: complete the cohort, apply the method to each completed table, and pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from trajecta.cohort.design import Design
from trajecta.imputation.imputer import MultipleImputer
from trajecta.inference.pooling import Pooled
from trajecta.updating import evidence as sources
from trajecta.updating.data import CohortData, checked_designs
from trajecta.updating.methods import ALTERNATIVES, with_covariance
from trajecta.updating.published import PublishedModel
from trajecta.updating.regression import Cohort, mean_of, residual_variance
from trajecta.updating.synthetic import synthetic_data, synthetic_weight

METHODS = ("synthetic", "paper", *ALTERNATIVES)
# The first two have the formula's terms, and the others the published ones.
UPDATED, COHORT = "updated", "cohort only"
UPDATED_OLD, COHORT_OLD = "updated, without new predictors", "cohort only, without new predictors"
PUBLISHED = "published"


@dataclass(frozen=True, eq=False)
class Plan:
    published: PublishedModel
    method: str
    replicates: int
    separate_intercept: bool
    imputer: MultipleImputer  # not fitted


@dataclass(frozen=True, eq=False)
class Update:
    design: Design
    fits: dict[str, Pooled]
    residual_sd: float | None
    compatibility: pd.DataFrame
    synthetic_weight: float
    separating: list[str]
    imputer: MultipleImputer | None  # the one whose engine filled gaps, if any did


def imputation_table(covariates: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """The outcome helps to impute. It goes last, under a name that no covariate has."""
    name = max(covariates.columns, key=len, default="") + " outcome"
    return covariates.assign(**{name: y})


def fit_imputer(plan: Plan, table: pd.DataFrame, rng: np.random.Generator) -> MultipleImputer:
    return clone(plan.imputer).set_params(random_state=int(rng.integers(2**31))).fit(table)


def run_update(data: CohortData, plan: Plan, rng: np.random.Generator) -> Update:
    imputer, completed = None, [data.covariates]
    if data.covariates.isna().any(axis=None):
        imputer = fit_imputer(plan, imputation_table(data.covariates, data.y), rng)
        completed = imputer.completed_
    design = Design.learn(data.formula, completed[0], np.ones(data.y.size, bool))
    designs = [checked_designs(data, design, table) for table in completed]
    new = [Cohort.fit(z, x, data.y, data.binary) for z, x in designs]
    old = [Cohort.fit(x, x, data.y, data.binary) for _, x in designs]
    fits = {COHORT: _own_fit(new), COHORT_OLD: _own_fit(old)}

    labels, x = list(data.terms.factors), designs[0][1]
    published = sources.as_published(plan.published, labels, old, data.overlap)
    coefficients = sources.completed_coefficients(published, x, data.y, data.binary)
    fits[PUBLISHED] = _published_fit(published, coefficients, x)
    evidence = sources.without_overlap(published, old, data.overlap, plan.published.n)
    compatibility = sources.compatibility(evidence, fits[COHORT_OLD])
    if plan.separate_intercept:
        evidence, published = evidence.slopes(), published.slopes()

    weight = 0.0
    if plan.method == "paper":
        coefficients = sources.completed_coefficients(published, x, data.y, data.binary)
        stacked, y = _with_synthetic_rows(data, plan, coefficients, rng)
        imputer, weight = fit_imputer(plan, stacked, rng), y.size - data.y.size
        for name, matrix in ((UPDATED, design.matrix), (UPDATED_OLD, data.terms.matrix)):
            stacks = [matrix(table) for table in imputer.completed_]
            fits[name] = _own_fit([Cohort.fit(z, z, y, data.binary) for z in stacks])
    else:
        if plan.method == "synthetic":
            weight = synthetic_weight(data.y.size, plan.replicates, evidence)
        for name, cohorts in ((UPDATED, new), (UPDATED_OLD, old)):
            fits[name] = _updated_fit(cohorts, evidence, plan, weight, rng)

    separating = [design.labels[a] for a in sorted({a for c in new for a in c.separating})]
    variances = [residual_variance(z, data.y, fits[UPDATED].estimate) for z, _ in designs]
    residual_sd = None if data.binary else float(np.sqrt(np.mean(variances)))
    return Update(design, fits, residual_sd, compatibility, float(weight), separating, imputer)


def _own_fit(cohorts: Sequence[Cohort]) -> Pooled:
    estimates = [cohort.full for cohort in cohorts]
    return Pooled.of(estimates, [cohort.full_covariance for cohort in cohorts], cohorts[0].df)


def _published_fit(published: sources.Evidence, coefficients: np.ndarray, x: np.ndarray) -> Pooled:
    spread = np.eye(x.shape[1])[:, published.places]
    if 0 not in published.places:  # a fitted intercept offsets the slopes' errors at the mean
        spread[0] = -x[:, published.places].mean(axis=0)
    return Pooled.of([coefficients], [spread @ published.covariance @ spread.T], np.inf)


def _updated_fit(
    cohorts: list[Cohort],
    evidence: sources.Evidence,
    plan: Plan,
    weight: float,
    rng: np.random.Generator,
) -> Pooled:
    if not evidence.places.size:
        return _own_fit(cohorts)
    synthetic = plan.method == "synthetic"
    if synthetic and len(cohorts) == 1 and cohorts[0].z.shape != cohorts[0].x.shape:
        cohorts = cohorts * plan.imputer.n_imputations  # each imputes the synthetic rows anew
    results = []
    for cohort in cohorts:
        if synthetic:
            method = synthetic_data(cohort, weight, plan.replicates, int(rng.integers(2**63)))
        else:
            method = partial(ALTERNATIVES[plan.method], cohort)
        results.append(with_covariance(method, cohort, evidence))
    estimates, covariances = zip(*results, strict=True)
    return Pooled.of(estimates, covariances, cohorts[0].df)


def _with_synthetic_rows(
    data: CohortData, plan: Plan, coefficients: np.ndarray, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """The paper's table: copies of the rows, each with a drawn outcome and no new predictor."""
    sources_known = data.covariates[data.terms.sources].notna().all(axis=1).to_numpy()
    copies = data.covariates[data.terms.sources][sources_known]
    mean = mean_of(data.terms.matrix(copies) @ coefficients, data.binary)
    spread = plan.published.residual_sd or np.sqrt(np.mean((data.y[sources_known] - mean) ** 2))
    means = np.tile(mean, plan.replicates)
    y = np.append(data.y, rng.binomial(1, means) if data.binary else rng.normal(means, spread))
    covariates = pd.concat([data.covariates] + [copies] * plan.replicates, ignore_index=True)
    return imputation_table(covariates.astype(data.covariates.dtypes), y), y
