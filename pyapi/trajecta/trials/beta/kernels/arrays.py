"""What the sampler sees: arrays with no names, and the places of the parameters in a vector."""

from typing import Any, NamedTuple

import numpy as np

# A study has six effects: the intercepts of baseline, slope and log hazard, and the log precisions
# of baselines, slopes and scores. The vector starts with their typical values and their spreads.
BASELINE, SLOPE, HAZARD, BASELINE_PRECISION, SLOPE_PRECISION, PRECISION = range(6)
N_EFFECTS = 6
# The placebo's two rates are held as their sum, and twice the slower over their difference. Data
# fix little but the sum, so in the rates themselves the posterior is a narrow, curved ridge.
SHAPE, PLACEBO, RATE_SUM, RATE_RATIO, DRUGS = range(12, 17)
# Four for each drug follow, and then the covariates' coefficients.
EFFECT, ET50, DOSE_EXPONENT, SLOWING = range(4)
PER_DRUG = 4
NORMAL, LOG_NORMAL, HALF_NORMAL = range(3)


class Prior(NamedTuple):
    """By parameter. A normal prior with no scale holds its parameter still."""

    kind: np.ndarray
    location: np.ndarray
    scale: np.ndarray


class Cells(NamedTuple):
    """The distinct combinations of time and treatment."""

    time: np.ndarray
    drug: np.ndarray  # -1 for none
    log_dose: np.ndarray  # relative to the reference dose
    placebo: np.ndarray  # 1 where there is a placebo effect
    reference_time: float
    better: float


class Patients(NamedTuple):
    study: np.ndarray
    terms: np.ndarray  # (term, patient), with no intercepts
    first: np.ndarray  # of each patient's visits, and the end
    cell: np.ndarray  # by visit
    log_share: np.ndarray  # by visit: of the score's share of the range
    log_rest: np.ndarray
    followed: np.ndarray  # 1 if the patient is in the dropout model
    dropped: np.ndarray
    log_end: np.ndarray


class Arms(NamedTuple):
    """A reported mean is the mean at one node, or for a change the difference between two."""

    study: np.ndarray
    terms: np.ndarray  # (arm, term): means at entry
    covariance: np.ndarray  # (arm, 2, term, term): whole, and the part that reported means fix
    first_mean: np.ndarray
    value: np.ndarray  # by mean, as a share of the range
    size: np.ndarray
    first_node: np.ndarray
    mean: np.ndarray  # by node: its mean's place within the arm
    sign: np.ndarray
    cell: np.ndarray
    attrition: np.ndarray  # by node: the arm's cumulative hazard of dropout
    integrate: float  # 0 for the pseudo-patient


class Problem(NamedTuple):
    prior: Prior
    part: np.ndarray  # by term: BASELINE, SLOPE or HAZARD
    cells: Cells
    patients: Patients
    arms: Arms


class Guide(NamedTuple):
    """Gaussian stand-ins for the likelihood. They choose coordinates, and never the posterior."""

    weight: np.ndarray  # by visit, per unit of the scores' precision
    response: np.ndarray  # by visit, on the logit scale
    information: np.ndarray  # (study, effect)
    pull: np.ndarray  # (study, effect): the information times the estimate


class Metric(NamedTuple):
    """From coordinates that are nearly standard normal to the population's and the studies'."""

    centre: np.ndarray
    shared: np.ndarray  # (population coordinate, parameter or study effect)
    own: np.ndarray  # (study, effect, coordinate)


class Work(NamedTuple):
    """The kernels allocate nothing. A name that starts with ``by`` holds a gradient."""

    point: np.ndarray
    by_point: np.ndarray
    value: np.ndarray
    by_value: np.ndarray
    stretch: np.ndarray  # of each value, by its coordinate
    study: np.ndarray
    by_study: np.ndarray  # of the likelihood alone
    precision: np.ndarray  # (study, 3)
    cell: np.ndarray  # (cell, 8): the shift, the effective time, and six derivatives of the shift
    by_cell: np.ndarray
    linear: np.ndarray  # (part, patient)
    by_linear: np.ndarray
    patient: np.ndarray  # (patient, 7): Cholesky factor, two steps of the solution, and effects
    visit: np.ndarray  # (4, visit): logit, precision, and the gradient by each
    node: np.ndarray
    square: np.ndarray
    residual: np.ndarray
    product: np.ndarray
    moment: np.ndarray
    fitted: np.ndarray  # (reported mean, 2): its expectation and variance

    @classmethod
    def of(cls, problem: Problem, n_studies: int) -> "Work":
        n_values, n_cells = problem.prior.kind.size, problem.cells.time.size
        n_patients, arms = problem.patients.study.size, problem.arms
        most = int(np.diff(arms.first_node).max(initial=0))
        shapes: list[Any] = [
            *[n_values + n_studies * N_EFFECTS] * 2,
            *[n_values] * 3,
            *[(n_studies, N_EFFECTS)] * 2,
            (n_studies, 3),
            (n_cells, 8),
            (n_cells, 2),
            *[(3, n_patients)] * 2,
            (n_patients, 7),
            (4, problem.patients.cell.size),
            (most, 10),
            (most, most),
            (2, most),
            (2, problem.part.size, 3),
            (4, 3, 3),
            (arms.value.size, 2),
        ]
        return cls(*map(np.zeros, shapes))
