"""The area under the ROC curve, its variance, and the comparison of two areas.

The variance is that of DeLong, DeLong and Clarke-Pearson (1988), as Obuchowski (1997) extends it
to clustered observations.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from trajecta.errors import DataError
from trajecta.scoring._checks import events, known_values, numbers, require_aligned
from trajecta.settings import require_level


@dataclass(frozen=True)
class Auc:
    """An area under the ROC curve, with its standard error and a normal interval cut to [0, 1]."""

    estimate: float
    sd: float
    lower: float
    upper: float


@dataclass(frozen=True)
class AucComparison:
    """A two-sided test of ``difference = auc_a - auc_b``, whose standard error is ``sd``."""

    auc_a: float
    auc_b: float
    difference: float
    sd: float
    z: float
    p_value: float


def roc_auc(
    observed: ArrayLike, score: ArrayLike, *, subject: ArrayLike | None = None, level: float = 0.95
) -> Auc:
    """Return the chance that an event (1) outscores a non-event (0), a tie counting half.

    Give ``subject``, one ID per observation, when patients contribute several visits: treating
    those as independent usually makes the interval too narrow. The interval rests on large
    samples, and has no width when the score separates the classes perfectly.
    """
    require_level(level)
    event, cluster, (wins,) = _prepare(observed, subject, score=score)
    estimate, sd = _area(wins, event), _standard_error(wins, event, cluster)
    margin = float(stats.norm.ppf((1 + level) / 2)) * sd
    return Auc(estimate, sd, max(estimate - margin, 0.0), min(estimate + margin, 1.0))


def delong_test(
    observed: ArrayLike, score_a: ArrayLike, score_b: ArrayLike, *, subject: ArrayLike | None = None
) -> AucComparison:
    """Test whether two scores for the same 0/1 observations have the same AUC.

    ``subject`` is as in `roc_auc`. Scores that rank the observations alike give a p-value of 1.
    """
    event, cluster, (wins_a, wins_b) = _prepare(observed, subject, score_a=score_a, score_b=score_b)
    # The area is linear in the wins, so differencing them takes care of the covariance.
    lead = wins_a - wins_b
    difference, sd = _area(lead, event), _standard_error(lead, event, cluster)
    with np.errstate(divide="ignore"):
        z = float(np.divide(difference, sd)) if difference else 0.0
    p_value = float(2 * stats.norm.sf(abs(z)))
    return AucComparison(_area(wins_a, event), _area(wins_b, event), difference, sd, z, p_value)


def _prepare(
    observed: ArrayLike, subject: ArrayLike | None, **scores: ArrayLike
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Check the inputs; return the events, a cluster code per row, and each score's wins."""
    event = events(observed)
    values = [numbers(score, name, allow_infinite=True) for name, score in scores.items()]
    if subject is None:
        cluster = np.arange(len(event))
    else:
        cluster, _ = pd.factorize(known_values(subject, "subject"))
    require_aligned(observed=observed, subject=subject, **scores)
    for label in (0, 1):
        n_clusters = len(np.unique(cluster[event == label]))
        if n_clusters == 0:
            raise DataError(
                f"'observed' is {1 - label} throughout, but an AUC needs both classes. "
                "Pool more observations, or use the Brier score."
            )
        if n_clusters == 1:
            unit = "observation" if subject is None else "subject"
            raise DataError(
                f"'observed' is {label} for only one {unit} (position {np.argmax(event == label)})"
                f", but the variance of an AUC needs two in each class. Pool more {unit}s, or use "
                "the Brier score."
            )
    return event, cluster, [_wins(score, event) for score in values]


def _wins(score: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Count, for each row, its pairs with the other class in which the event scores higher."""
    # A midrank among all rows less the midrank in the row's own class counts the other class's
    # rows below it, ties as halves.
    wins = stats.rankdata(score)
    wins[event] -= stats.rankdata(score[event])
    wins[~event] = event.sum() - (wins[~event] - stats.rankdata(score[~event]))
    return wins


def _area(wins: np.ndarray, event: np.ndarray) -> float:
    return float(wins[event].mean() / (~event).sum())


def _standard_error(wins: np.ndarray, event: np.ndarray, cluster: np.ndarray) -> float:
    """Return Obuchowski's standard error, which is DeLong's when every cluster has one row."""
    n_clusters = cluster.max() + 1
    variance, totals = 0.0, []
    for rows in (event, ~event):
        total = np.bincount(cluster[rows], wins[rows] - wins[rows].mean(), minlength=n_clusters)
        n_with_class = len(np.unique(cluster[rows]))
        variance += n_with_class / (n_with_class - 1) * float(total @ total)
        totals.append(total)
    # Only subjects seen in both classes contribute to this covariance.
    variance += 2 * n_clusters / (n_clusters - 1) * float(totals[0] @ totals[1])
    # Rounding can take a variance of zero just below it.
    return float(np.sqrt(max(variance, 0.0)) / (event.sum() * (~event).sum()))
