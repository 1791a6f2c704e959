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
from trajecta.updating.regression import Cohort, fit_glm, mean_of, slope_of, standardised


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


def centre_of(covariance: np.ndarray) -> np.ndarray:
    """The row of the design at which a fit's level is independent of its slopes."""
    return np.append(1.0, -np.linalg.solve(covariance[1:, 1:], covariance[1:, 0]))


def as_published(
    published: PublishedModel, labels: Sequence[str], cohorts: Sequence[Cohort], overlap: np.ndarray
) -> Evidence:
    """Papers rarely give correlations, so those come from the same model fitted to the cohort."""
    table, n = published.table(), overlap.size
    places = np.array([place for place, label in enumerate(labels) if label in table.index])
    order = table.index.get_indexer([labels[place] for place in places])
    table = table.iloc[order]
    whole = np.mean([_covariance_like_the_study(cohort, overlap) for cohort in cohorts], axis=0)
    own = whole[np.ix_(places, places)]
    ratios = table["sd"].to_numpy() / np.sqrt(np.diag(own))
    if np.isfinite(ratios).any():
        typical = np.nanmedian(ratios)
    elif published.n:
        own_sd = np.sqrt(cohorts[0].reduced_variance)
        typical = np.sqrt(n / published.n) * (published.residual_sd or own_sd) / own_sd
    else:
        raise DataError(
            "Nothing says how precise the published model is. Give its std_errors or intervals, "
            "or at least its sample size n."
        )
    ratios = np.where(np.isnan(ratios), typical, ratios)
    covariance = own * np.outer(ratios, ratios)
    if published.covariance is not None:
        covariance = published.covariance_matrix()[np.ix_(order, order)]
    elif places[0] == 0:
        # How the level's error goes with the slopes' rests on the study's unknown covariate
        # means. Taking it as independent keeps a wrong guess from leaking into the slopes.
        centre = centre_of(own)
        level = centre @ covariance @ centre
        covariance[0, 1:] = covariance[1:, 0] = -covariance[1:, 1:] @ centre[1:]
        covariance[0, 0] = level - covariance[0, 1:] @ centre[1:]
    covariance = covariance + np.diag(table["rounding"] ** 2)
    return Evidence(places, table["estimate"].to_numpy(), covariance, published.n or n / typical**2)


def _covariance_like_the_study(cohort: Cohort, overlap: np.ndarray) -> np.ndarray:
    """For a fit to the cohort's number of people. Those from the study show its mix best."""
    x = cohort.x[overlap]
    if (
        len(x) < 5 * x.shape[1]
        or np.linalg.matrix_rank(standardised(cohort.x)[overlap]) < x.shape[1]
    ):
        return cohort.reduced_covariance
    information = (x.T * slope_of(mean_of(x @ cohort.reduced, cohort.binary), cohort.binary)) @ x
    return np.linalg.inv(information) * cohort.reduced_variance * overlap.mean()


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
