"""What a published model says that the cohort does not already, and whether the two agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.cohort.design import INTERCEPT
from trajecta.errors import DataError
from trajecta.inference.pooling import Pooled
from trajecta.updating.published import PublishedModel
from trajecta.updating.regression import Cohort, fit_glm, mean_of


@dataclass(frozen=True, eq=False)
class Evidence:
    """An estimate of some columns of the published design, whose first is the intercept."""

    places: np.ndarray
    estimate: np.ndarray
    covariance: np.ndarray
    size: float  # how many people it stands for

    def slopes(self) -> "Evidence":
        kept = self.places > 0
        covariance = self.covariance[np.ix_(kept, kept)]
        return Evidence(self.places[kept], self.estimate[kept], covariance, self.size)

    def gap_covariance(self, cohort_covariance: np.ndarray) -> np.ndarray:
        return self.covariance + cohort_covariance[np.ix_(self.places, self.places)]


def as_published(
    published: PublishedModel, labels: Sequence[str], cohort: Cohort, own_covariance: np.ndarray
) -> Evidence:
    """Papers rarely give correlations, so those come from the same model fitted to the cohort."""
    table = published.table()
    places = np.array([labels.index(name) for name in table.index])
    own = own_covariance[np.ix_(places, places)]
    ratios = table["sd"].to_numpy() / np.sqrt(np.diag(own))
    if np.isfinite(ratios).any():
        typical = np.nanmedian(ratios)
    elif published.n:
        own_sd = np.sqrt(cohort.reduced_variance)
        typical = np.sqrt(len(cohort.y) / published.n) * (published.residual_sd or own_sd) / own_sd
    else:
        raise DataError(
            "Nothing says how precise the published model is. Give its std_errors or intervals, "
            "or at least its sample size n."
        )
    ratios = np.where(np.isnan(ratios), typical, ratios)
    covariance = own * np.outer(ratios, ratios)
    if published.covariance is not None:
        covariance = published.covariance_matrix()
    size = min(published.n or np.inf, len(cohort.y) / typical**2)
    return Evidence(places, table["estimate"].to_numpy(), covariance, size)


def completed_coefficients(
    evidence: Evidence, x: np.ndarray, y: np.ndarray, binary: bool
) -> np.ndarray:
    """All coefficients, with an unpublished intercept fitted to these rows."""
    coefficients = np.zeros(x.shape[1])
    coefficients[evidence.places] = evidence.estimate
    if 0 not in evidence.places:
        offset = x @ coefficients
        coefficients[:1] = fit_glm(x[:, :1], y, binary, offset=offset, start=-offset.mean()[None])
    return coefficients


def without_overlap(
    evidence: Evidence, cohorts: Sequence[Cohort], overlap: np.ndarray, n: int | None
) -> Evidence:
    """The estimate that the published study would have had without the patients in the cohort.

    Its score sums to zero, so the others' score is minus theirs: one Newton step removes them.
    """
    if not overlap.any():
        return evidence
    if n is None or overlap.sum() >= n:
        raise DataError(
            f"{overlap.sum()} patients are marked as also in the published study, whose size n is "
            f"{n}. Give its full size. If it has nobody else, use method='cohort' with no overlap."
        )
    scores = []
    for cohort in cohorts:
        x, y = cohort.x[overlap], cohort.y[overlap]
        if 0 not in evidence.places and np.ptp(y) == 0:
            raise DataError("The overlap's outcomes are all alike. Give the published 'Intercept'.")
        eta = x @ completed_coefficients(evidence, x, y, cohort.binary)
        scores.append(x.T @ (y - mean_of(eta, cohort.binary)) / cohort.reduced_variance)
    rest = 1 - overlap.sum() / n
    covariance = evidence.covariance / rest
    estimate = evidence.estimate - covariance @ np.mean(scores, axis=0)[evidence.places]
    return replace(evidence, estimate=estimate, covariance=covariance, size=evidence.size * rest)


def compatibility(evidence: Evidence, own: Pooled) -> pd.DataFrame:
    """Wald tests that the published coefficients also hold in the cohort's population."""
    tested = {"slopes": evidence.slopes()}
    if 0 in evidence.places:
        tested = {f"slopes and {INTERCEPT.lower()}": evidence} | tested
    rows = {}
    for name, part in tested.items():
        if df := part.places.size:
            gap = part.estimate - own.estimate[part.places]
            statistic = gap @ np.linalg.solve(part.gap_covariance(own.covariance), gap)
            denominator = min(own.df[part.places].mean(), 1e7)
            rows[name] = (statistic, df, stats.f.sf(statistic / df, df, denominator))
    columns = ["statistic", "df", "p_value"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("tested")
