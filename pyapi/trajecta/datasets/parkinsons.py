"""A simulated Parkinson's cohort, shaped by Tables 1 and 2 of Wang et al. (2017).

The paper is "Predicting the multi-domain progression of Parkinson's disease: a Bayesian
multivariate generalized linear mixed-effect model". No patient's data is used.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special, stats

from trajecta.settings import require_count

_SOURCE = "Simulated data, not real patients; shaped by Tables 1 and 2 of Wang et al. (2017)."

# Table 1. Arrays run over the visits; pairs are the mean and the SD.
_MONTHS = np.array([0, 18, 36])
_ATTENDING = np.array([76, 65, 52])
_SHARE_MALE = 47 / 76
_AGE, _EDUCATION, _DOI = (63.2, 8.4), (14.9, 2.7), (5.1, 5.5)
_DOI_RANGE = (0.1, 25.3)  # from the paper's text
_HAMD = np.array([7.7, 7.4, 6.8]), np.array([4.6, 4.5, 6.4])
_MOCA = np.array([24.9, 24.7, 24.3]), np.array([3.6, 4.2, 4.1])
_LEDD = np.array([608, 823, 917]), np.array([465, 547, 578])

_OUTCOMES = ("updrs2", "updrs1", "imbalance")
# The first two columns are Table 2's medians. The third is ours.
_COEFFICIENTS = {
    "Intercept": (13.522, 26.351, 0.5),
    "month": (-0.042, -0.016, -0.02),
    "age": (0.035, 0.075, 0.05),
    "education": (-0.108, -0.575, -0.04),
    "male": (0.805, -1.925, -1.2),
    "doi": (0.549, 0.037, 0.08),
    "hamd": (0.283, 0.439, 0.01),
    "moca": (-0.320, -0.311, -0.2),
    "ledd_z": (1.066, 0.360, 0.9),
}
_COVARIATES = list(_COEFFICIENTS)[1:]

# Ours, except the correlation of 0.55.
_RESIDUAL_SD = {"updrs2": 2.7, "updrs1": 3.6}
_INTERCEPT_SD = np.array([4.5, 4.0, 1.8])
_INTERCEPT_CORRELATION = np.array([[1.0, 0.55, 0.4], [0.55, 1.0, 0.3], [0.4, 0.3, 1.0]])
_VISIT_CORRELATION = 0.75  # of the normal scores behind a covariate at two visits

PARKINSONS_FORMULAS = tuple(
    f"{outcome} ~ {' + '.join(_COVARIATES)} + (1 | id)" for outcome in _OUTCOMES
)


def simulate_parkinsons(
    n_subjects: int = 76, *, random_state: int | np.random.Generator | None = None
) -> pd.DataFrame:
    """Return simulated visits, one per row, from the model of `PARKINSONS_FORMULAS`.

    These are not real patients. `parkinsons_truth` gives the generating parameters. Columns:

    - ``id`` ("SIM0001", ...) and ``month`` (0, 18 or 36);
    - at entry: ``age``, ``education`` and ``doi`` (duration of illness) in years, and ``male``;
    - at the visit: ``hamd`` (depression) and ``moca`` (cognition) in points, and ``ledd_z``, the
      levodopa equivalent daily dose standardised by Table 1's mean and SD over all visits;
    - outcomes: ``updrs2`` and ``updrs1`` (MDS-UPDRS parts II and I), and ``imbalance`` (0/1).

    From Wang et al. (2017): the covariates' means and SDs at each visit and the retention of
    76, 65 and 52 (Table 1); the coefficients of the two scores (Table 2); and the scores'
    correlation of 0.55, which we apply to their random intercepts.

    Ours: the residual and random-intercept SDs; the correlations with ``imbalance``; its
    coefficients, which have the paper's signs but are milder, because the paper's show
    separation; the covariates' distributions, independent of each other and correlated across
    visits; and dropout that is permanent and completely at random. The paper says that it
    standardised HAMD; we apply its coefficient per point.

    The scores are neither rounded nor clipped, so the model holds exactly and a score can be
    negative. Their means follow from Table 2 and are not Table 1's: at entry ``updrs2`` averages
    about 11 against 9.0, and ``updrs1`` about 17 against 10.9.
    """
    require_count("n_subjects", n_subjects, 1)
    rng = np.random.default_rng(random_state)

    # Those last in a random queue leave first, which makes dropout monotone and its size exact.
    n_attending = np.round(n_subjects * _ATTENDING / _ATTENDING[0])
    subject, visit = np.nonzero(rng.permutation(n_subjects)[:, None] < n_attending)
    digits = max(4, len(str(n_subjects)))
    ids = np.array([f"SIM{number:0{digits}}" for number in range(1, n_subjects + 1)], dtype=object)
    visits = pd.DataFrame(
        {"id": ids[subject], "month": _MONTHS[visit]}
        | {name: values[subject] for name, values in _entry_covariates(n_subjects, rng).items()}
        | {name: grid[subject, visit] for name, grid in _visit_covariates(n_subjects, rng).items()}
    )

    normal = rng.standard_normal((n_subjects, len(_OUTCOMES)))
    deviations = normal @ np.linalg.cholesky(_INTERCEPT_CORRELATION).T * _INTERCEPT_SD
    coefficients = np.array(list(_COEFFICIENTS.values()))
    linear = (
        coefficients[0] + deviations[subject] + visits[_COVARIATES].to_numpy() @ coefficients[1:]
    )
    for outcome, predictor in zip(_OUTCOMES, linear.T, strict=True):
        if outcome in _RESIDUAL_SD:
            visits[outcome] = rng.normal(predictor, _RESIDUAL_SD[outcome])
        else:
            visits[outcome] = rng.binomial(1, special.expit(predictor))
    visits.attrs["source"] = _SOURCE
    return visits


def parkinsons_truth() -> pd.Series:
    """Return the parameters behind `simulate_parkinsons`, labelled as in a model's summary."""
    truth: dict[str, float] = {}
    for k, outcome in enumerate(_OUTCOMES):
        truth |= {f"{outcome}~{term}": values[k] for term, values in _COEFFICIENTS.items()}
    truth |= {f"sigma({outcome})": sd for outcome, sd in _RESIDUAL_SD.items()}
    effects = [f"{outcome}~Intercept" for outcome in _OUTCOMES]
    truth |= {f"sd({effect})": sd for effect, sd in zip(effects, _INTERCEPT_SD, strict=True)}
    for i, j in combinations(range(len(effects)), 2):
        truth[f"cor({effects[i]},{effects[j]})"] = _INTERCEPT_CORRELATION[i, j]
    return pd.Series(truth, name="truth").rename_axis("parameter")


def _entry_covariates(n_subjects: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw the covariates that are fixed at entry, one value per subject."""
    # A beta distribution has the long right tail of the durations and keeps to their range.
    shortest, span = _DOI_RANGE[0], _DOI_RANGE[1] - _DOI_RANGE[0]
    mean, variance = (_DOI[0] - shortest) / span, (_DOI[1] / span) ** 2
    concentration = mean * (1 - mean) / variance - 1
    share_of_range = rng.beta(mean * concentration, (1 - mean) * concentration, n_subjects)
    return {
        "age": rng.normal(*_AGE, n_subjects).round(1),
        "education": rng.normal(*_EDUCATION, n_subjects).round(),
        "male": rng.binomial(1, _SHARE_MALE, n_subjects),
        "doi": (shortest + span * share_of_range).round(1),
    }


def _visit_covariates(n_subjects: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw the covariates that change, each with shape (n_subjects, n_visits)."""
    lasting = rng.standard_normal((3, n_subjects, 1))
    passing = rng.standard_normal((3, n_subjects, len(_MONTHS)))
    hamd, moca, ledd = (
        np.sqrt(_VISIT_CORRELATION) * lasting + np.sqrt(1 - _VISIT_CORRELATION) * passing
    )
    return {
        "hamd": _rating(hamd, *_HAMD, maximum=52),
        "moca": _rating(moca, *_MOCA, maximum=30),
        "ledd_z": _standardised_dose(ledd, *_LEDD),
    }


def _rating(normal: np.ndarray, mean: np.ndarray, sd: np.ndarray, *, maximum: int) -> np.ndarray:
    """Map normal scores to whole points from 0 to ``maximum``, with each visit's mean and SD."""
    # A beta-binomial meets both moments within the scale; clipping a normal would shift them.
    share = mean / maximum
    dispersion = sd**2 / (maximum * share * (1 - share))
    concentration = (maximum - dispersion) / (dispersion - 1)
    alpha, beta = share * concentration, (1 - share) * concentration
    points = np.empty(normal.shape, dtype=int)
    for visit in range(normal.shape[1]):
        steps = stats.betabinom.pmf(np.arange(maximum), maximum, alpha[visit], beta[visit]).cumsum()
        points[:, visit] = np.searchsorted(steps, special.ndtr(normal[:, visit]))
    return points


def _standardised_dose(normal: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Map normal scores to log-normal doses with each visit's mean and SD, then standardise."""
    log_variance = np.log1p((sd / mean) ** 2)
    dose = mean * np.exp(np.sqrt(log_variance) * normal - log_variance / 2)
    # The population's moments, not the sample's, so that a unit is the same in every cohort.
    overall_mean = np.average(mean, weights=_ATTENDING)
    overall_variance = np.average(sd**2 + (mean - overall_mean) ** 2, weights=_ATTENDING)
    return (dose - overall_mean) / np.sqrt(overall_variance)
