"""From patients and arms to the sampler's arrays, and from its vectors back to parameters."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trajecta.trials.beta.course import dose_ratio
from trajecta.trials.beta.kernels import arrays
from trajecta.trials.beta.kernels.arrays import (
    DRUGS,
    N_EFFECTS,
    PER_DRUG,
    Arms,
    Cells,
    Patients,
    Problem,
)
from trajecta.trials.beta.literature import ArmCovariates, Literature
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.reading import Cohort
from trajecta.trials.beta.specification import Specification
from trajecta.trials.treatments import drug_place


def drug_places(spec: Specification, dosing: pd.DataFrame) -> np.ndarray:
    codes, drugs = pd.factorize(dosing["drug"])
    return np.array([drug_place(d, spec.drugs) if d else -1 for d in drugs], dtype=np.int64)[codes]


def term_matrix(spec: Specification, covariates: pd.DataFrame, drug: np.ndarray) -> np.ndarray:
    """The terms of the baseline, the slope and the hazard, side by side with no intercepts."""
    parts = [spec.baseline.matrix(covariates), spec.slope.matrix(covariates)]
    return np.hstack([part[:, 1:] for part in (*parts, spec.dropout_matrix(covariates, drug))])


@dataclass(frozen=True, eq=False)
class Layout:
    """The sampler's intercepts are at ``origin``, and its hazard's time is in ``follow_up``s."""

    spec: Specification
    origin: np.ndarray | float = 0.0
    follow_up: float = 1.0

    @property
    def part(self) -> np.ndarray:
        spec = self.spec
        counts = [len(terms.labels) - 1 for terms in spec.parts] + [0] * (not spec.dropout)
        counts[arrays.HAZARD] += len(spec.drugs) * spec.dropout_by_arm
        return np.repeat(np.arange(3), counts)

    def parameters(self, values: np.ndarray) -> Parameters:
        """From an array of (draw, place in the vector)."""
        start = DRUGS + PER_DRUG * len(self.spec.drugs)
        terms, shape = values[:, start:], values[:, arrays.SHAPE]
        moved = terms * self.origin
        baseline, slope, dropout = (
            np.column_stack([values[:, e] - moved[:, own].sum(axis=1), terms[:, own]])
            for e, own in enumerate(self.part == np.arange(3)[:, None])
        )
        dropout[:, 0] -= shape * np.log(self.follow_up)
        by_drug = [values[:, DRUGS + place : start : PER_DRUG] for place in range(PER_DRUG)]
        benefit, rate_sum, ratio = values[:, arrays.PLACEBO : DRUGS].T
        offset = rate_sum * ratio / (2 + 2 * ratio)
        unit_area = Parameters(
            baseline=baseline,
            slope=slope,
            spread=np.exp(-values[:, arrays.BASELINE_PRECISION : N_EFFECTS] / 2),
            study_sd=values[:, N_EFFECTS : N_EFFECTS + arrays.HAZARD],
            study_cv=values[:, N_EFFECTS + arrays.BASELINE_PRECISION : 2 * N_EFFECTS],
            placebo=np.column_stack([np.ones(len(values)), offset, rate_sum - offset]),
            effect=by_drug[arrays.EFFECT],
            et50=by_drug[arrays.ET50],
            dose_exponent=by_drug[arrays.DOSE_EXPONENT],
            slowing=by_drug[arrays.SLOWING],
            dropout=dropout,
            dropout_shape=shape,
            dropout_sd=values[:, N_EFFECTS + arrays.HAZARD],
        )
        area = benefit / unit_area.placebo_benefit(np.array([self.spec.reference_time]))[:, 0]
        return replace(unit_area, placebo=np.column_stack([area, offset, rate_sum - offset]))


def vectors(spec: Specification, draws: Parameters) -> np.ndarray:
    """The inverse of ``Layout(spec).parameters``."""
    parts, (_, offset, onset) = [draws.baseline, draws.slope, draws.dropout], draws.placebo.T
    by_drug = np.stack([draws.effect, draws.et50, draws.dose_exponent, draws.slowing], axis=2)
    return np.column_stack(
        [
            *(part[:, 0] for part in parts),
            -2 * np.log(draws.spread),
            *(draws.study_sd, draws.dropout_sd, draws.study_cv, draws.dropout_shape),
            draws.placebo_benefit(np.array([spec.reference_time])),
            *(offset + onset, 2 * offset / (onset - offset)),
            by_drug.reshape(len(draws), -1),
            *(part[:, 1:] for part in parts),
        ]
    )


def _cell_keys(
    spec: Specification, dosing: pd.DataFrame, unit: np.ndarray, time: np.ndarray
) -> np.ndarray:
    pairs = pd.DataFrame({"drug": drug_places(spec, dosing), "dose": dosing["dose"].to_numpy()})
    log_dose = np.zeros(len(pairs))
    for (place, dose), rows in pairs.groupby(["drug", "dose"]).indices.items():
        log_dose[rows] = np.log(dose_ratio(spec, place, dose))
    treatment = np.column_stack([pairs["drug"], log_dose, dosing["placebo"]])
    return np.column_stack([time, treatment[unit]]).astype(float)


def _starts(unit: np.ndarray, n_units: int) -> np.ndarray:
    return np.searchsorted(unit, np.arange(n_units + 1))


def _patients(layout: Layout, cohort: Cohort, studies: pd.Index) -> tuple[Patients, np.ndarray]:
    spec, share = layout.spec, layout.spec.share(cohort.score)
    terms = term_matrix(spec, cohort.covariates, drug_places(spec, cohort.dosing))
    dropped = (cohort.dropped == 1) & bool(spec.dropout)
    followed = (dropped | (cohort.end > 0)) & bool(spec.dropout)
    # A dropout at time 0 has no Weibull density.
    soonest = cohort.end[cohort.end > 0].min(initial=layout.follow_up) / 2
    patients = Patients(
        study=studies.get_indexer(cohort.study),
        terms=np.ascontiguousarray((terms - layout.origin).T),
        first=_starts(cohort.patient, cohort.study.size),
        cell=np.zeros(0, dtype=np.int64),
        log_share=np.log(share),
        log_rest=np.log1p(-share),
        followed=followed.astype(float),
        dropped=dropped.astype(float),
        log_end=np.log(np.fmax(cohort.end, soonest) / layout.follow_up) * followed,
    )
    return patients, _cell_keys(spec, cohort.dosing, cohort.patient, cohort.time)


def _arm_moments(
    spec: Specification, covariates: ArmCovariates, arm: int, drug: int
) -> tuple[np.ndarray, np.ndarray]:
    patients, weight, reported = covariates.patients(arm)
    terms = term_matrix(spec, patients, np.full(weight.size, drug))
    mean, root = weight @ terms, np.sqrt(weight)[:, None]
    terms, reported = root * (terms - mean), root * (reported - weight @ reported)
    basis, sizes, _ = np.linalg.svd(reported, full_matrices=False)
    explained = basis[:, sizes > 1e-8].T @ terms
    return mean, np.array([terms.T @ terms, explained.T @ explained])


def _arms(
    layout: Layout, arms: Literature, covariates: ArmCovariates, studies: pd.Index, integrate: bool
) -> tuple[Arms, np.ndarray]:
    spec, n_arms = layout.spec, arms.study.size
    drugs = drug_places(spec, arms.dosing)
    moments = [_arm_moments(spec, covariates, arm, drug) for arm, drug in enumerate(drugs)]
    terms, covariance = map(np.array, zip(*moments, strict=True))
    mean = np.repeat(np.arange(arms.arm.size), 1 + arms.is_change)
    subtracted, arm = np.r_[False, np.diff(mean) == 0], arms.arm[mean]
    first_mean = _starts(arms.arm, n_arms)
    built = Arms(
        study=studies.get_indexer(arms.study),
        terms=terms - layout.origin,
        covariance=covariance * integrate,
        first_mean=first_mean,
        value=(arms.value - spec.bounds[0] * ~arms.is_change) / spec.span,
        size=arms.size,
        first_node=_starts(arm, n_arms),
        mean=mean - first_mean[arm],
        sign=np.where(subtracted, -1.0, 1.0),
        cell=np.zeros(0, dtype=np.int64),
        attrition=np.log(arms.entered[arm] / arms.size[mean]),
        integrate=float(integrate),
    )
    return built, _cell_keys(spec, arms.dosing, arm, np.where(subtracted, 0, arms.time[mean]))


def assemble(
    layout: Layout,
    prior: arrays.Prior,
    studies: list[str],
    cohort: Cohort | None,
    literature: tuple[Literature, ArmCovariates] | None,
    integrate: bool,
) -> Problem:
    spec, index, n_terms = layout.spec, pd.Index(studies), layout.part.size
    whole, real, start = np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros(1, dtype=np.int64)
    patients = Patients(whole, np.zeros((n_terms, 0)), start, whole, *[real] * 5)
    moments = np.zeros((0, n_terms)), np.zeros((0, 2, n_terms, n_terms))
    arms = Arms(whole, *moments, start, real, real, start, whole, real, whole, real, 1.0)
    visit_keys = node_keys = np.zeros((0, 4))
    if cohort:
        patients, visit_keys = _patients(layout, cohort, index)
    if literature:
        arms, node_keys = _arms(layout, *literature, index, integrate)
    keys, cell = np.unique(np.vstack([visit_keys, node_keys]), axis=0, return_inverse=True)
    time, drug, log_dose, placebo = keys.T.copy()
    cells = Cells(time, drug.astype(np.int64), log_dose, placebo, spec.reference_time, spec.better)
    of_visits, of_nodes = np.split(cell.ravel(), [len(visit_keys)])
    return Problem(
        prior, layout.part, cells, patients._replace(cell=of_visits), arms._replace(cell=of_nodes)
    )
