"""New patients' scores and times of dropout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from trajecta.cohort.columns import refuse, require_columns, subject_codes
from trajecta.cohort.future import Times, read_times
from trajecta.errors import DataError, SettingError
from trajecta.trials.beta.course import dosed_regimen, regimen_course
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.reading import read_dosing
from trajecta.trials.beta.specification import Specification
from trajecta.trials.treatments import Regimen, as_regimen, drug_place

Variation: TypeAlias = Literal["typical", "study", "posterior"]


@dataclass(frozen=True, eq=False)
class SimulatedTrials:
    """Arrays by patient, in the table's order, and by time. Nothing is hidden after dropout."""

    scores: np.ndarray
    expected: np.ndarray  # given the patient's effects, under their own regimen
    expected_control: np.ndarray  # the same patient under the first regimen
    dropout: np.ndarray  # (patient,): visits after this time are missed; inf with no dropout


def studies_under(
    draws: Parameters, variation: Variation, count: int, rng: np.random.Generator
) -> Parameters:
    if variation not in ("typical", "study", "posterior"):
        raise SettingError(
            f"variation must be 'typical', 'study' or 'posterior', not {variation!r}."
        )
    source = draws if variation == "posterior" else draws.median()
    chosen = source[np.resize(rng.permutation(len(source)), count)]
    return chosen if variation == "typical" else chosen.in_study(chosen.study_departures(rng))


def draw_scores(
    spec: Specification, expected: np.ndarray, precision: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    share = np.clip((expected - spec.bounds[0]) / spec.span, 1e-12, 1 - 1e-12)
    scores = spec.bounds[0] + spec.span * rng.beta(share * precision, (1 - share) * precision)
    return np.minimum(scores, spec.bounds[1])  # rounding


def draw_dropout(log_hazard: np.ndarray, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weibull times of leaving."""
    return (rng.exponential(size=log_hazard.shape) / np.exp(log_hazard)) ** (1 / shape)


def simulate_trials(
    spec: Specification,
    studies: Parameters,
    covariates: pd.DataFrame,
    trial: np.ndarray,
    arm: np.ndarray,
    regimens: Sequence[Regimen],
    times: np.ndarray,
    placebo: bool,
    dropout: bool,
    rng: np.random.Generator,
) -> SimulatedTrials:
    """``studies`` holds each trial's parameters."""
    courses = [regimen_course(spec, studies, regimen, times, placebo) for regimen in regimens]
    shift, saved = (np.stack(part) for part in zip(*courses, strict=True))
    spread = studies.spread[trial]
    baseline = np.einsum("ij,ij->i", spec.baseline.matrix(covariates), studies.baseline[trial])
    mean_slope = np.einsum("ij,ij->i", spec.slope.matrix(covariates), studies.slope[trial])
    own = rng.standard_normal((len(trial), 2)) * spread[:, :2]
    untreated = (baseline + own[:, 0])[:, None] + (mean_slope + own[:, 1])[:, None] * times
    expected, control = (
        spec.to_score(untreated + shift[taken, trial] - mean_slope[:, None] * saved[taken, trial])
        for taken in (arm, 0)
    )
    scores = draw_scores(spec, expected, spread[:, 2:] ** -2.0, rng)
    leaves = np.full(len(trial), np.inf)
    if dropout and spec.dropout:
        at_entry = np.array([_drug_at_entry(spec, regimen) for regimen in regimens])
        terms = spec.dropout_matrix(covariates, at_entry[arm])
        log_hazard = np.einsum("ij,ij->i", terms, studies.dropout[trial])
        leaves = draw_dropout(log_hazard, studies.dropout_shape[trial], rng)
    return SimulatedTrials(scores, expected, control, leaves)


def _drug_at_entry(spec: Specification, regimen: Regimen) -> int:
    for treatment in regimen:
        if isinstance(treatment.drug, str) and treatment.start <= 0 and treatment.dose != 0:
            return drug_place(treatment.drug, spec.drugs)
    return -1


def read_codes(name: str, codes: np.ndarray, n_rows: int, limit: float = np.inf) -> np.ndarray:
    codes = np.asarray(codes)
    if not n_rows or codes.shape != (n_rows,) or codes.dtype.kind not in "iu":
        raise DataError(f"{name} must hold one whole number for each of the {n_rows} patients.")
    if (wrong := np.flatnonzero((codes < 0) | (codes >= limit))).size:
        raise DataError(f"{name} is {codes[wrong[0]]} in row {wrong[0]}, which is out of range.")
    return codes


def read_schedule(times: Times) -> np.ndarray:
    if isinstance(times, pd.DataFrame):
        raise DataError("Give the times as a list, which applies to every patient.")
    at = read_times(times)
    if not at.size or np.isnan(at).any():
        raise DataError(f"The times must be one or more numbers, not {times!r}.")
    return at


def read_patients(
    spec: Specification, patients: pd.DataFrame, regimen: Regimen | None
) -> tuple[np.ndarray, list[Regimen]]:
    """Each patient's arm, and the arms' regimens."""
    require_columns(patients, [spec.subject], "The table of patients")
    if not len(patients):
        raise DataError("The table of patients is empty. Give a row for each.")
    ids = patients[spec.subject]
    unit = subject_codes(ids)
    refuse(ids, ids.duplicated(), "repeated ID(s)", "Give one row for each patient.")
    if regimen is not None:
        return np.zeros_like(unit), [as_regimen(regimen)]
    dosing = read_dosing(spec, patients, unit, np.ones(unit.size))
    arm = dosing.groupby(["drug", "dose"], dropna=False, sort=False).ngroup().to_numpy()
    first = dosing.drop_duplicates(["drug", "dose"])
    return arm, list(map(dosed_regimen, first["drug"], first["dose"]))
