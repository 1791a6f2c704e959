"""A Hamiltonian trajectory through the whole density."""

import math

import numpy as np

from trajecta.inference.compiled import entry, inner
from trajecta.trials.beta.kernels.arms import arm_density
from trajecta.trials.beta.kernels.arrays import N_EFFECTS, Guide, Metric, Problem, Work
from trajecta.trials.beta.kernels.patients import (
    dropout_density,
    pass_linear_back,
    pass_patients_back,
    patient_density,
    place_patients,
    read_linear,
    score_visits,
)
from trajecta.trials.beta.kernels.population import (
    pass_cells_back,
    read_cells,
    read_studies,
    read_values,
    study_prior,
)


@inner
def _read_point(metric: Metric, x: np.ndarray, point: np.ndarray) -> None:
    n_shared = len(metric.shared)
    for i in range(point.size):
        point[i] = metric.centre[i]
    for g in range(n_shared):
        row, amount = metric.shared[g], x[g]
        for i in range(point.size):
            point[i] += row[i] * amount
    for k in range(len(metric.own)):
        at = n_shared + k * N_EFFECTS
        for e in range(N_EFFECTS):
            for f in range(N_EFFECTS):
                point[at + e] += metric.own[k, e, f] * x[at + f]


@inner
def _pass_point_back(metric: Metric, by_point: np.ndarray, by_x: np.ndarray) -> None:
    n_shared = len(metric.shared)
    for g in range(n_shared):
        row, total = metric.shared[g], 0.0
        for i in range(by_point.size):
            total += row[i] * by_point[i]
        by_x[g] = total
    for k in range(len(metric.own)):
        at = n_shared + k * N_EFFECTS
        for f in range(N_EFFECTS):
            total = 0.0
            for e in range(N_EFFECTS):
                total += metric.own[k, e, f] * by_point[at + e]
            by_x[at + f] = total


@entry
def glide(
    problem: Problem,
    guide: Guide,
    metric: Metric,
    w: Work,
    state: np.ndarray,
    n_steps: int,
    step: float,
) -> float:
    """Advance the position, momentum and gradient in ``state``, and return the log density.

    The flow of a standard normal density is a rotation, so only the remainder is discretised.
    One step of no length evaluates the position.
    """
    x, momentum, by_x = state[0], state[1], state[2]
    patients, cells, part, own = problem.patients, problem.cells, problem.part, w.point.size
    cosine, sine, total = math.cos(step), math.sin(step), 0.0
    for remaining in range(n_steps, 0, -1):
        for i in range(x.size):
            kicked = momentum[i] + 0.5 * step * (by_x[i] + x[i])
            x[i], momentum[i] = cosine * x[i] + sine * kicked, cosine * kicked - sine * x[i]
        _read_point(metric, x, w.point)
        total = read_values(problem.prior, w)
        read_studies(guide, w)
        read_cells(cells, w)
        read_linear(patients, part, w)
        place_patients(patients, cells, guide, x[own:], w)
        score_visits(patients, w.visit)
        pass_patients_back(patients, cells, guide, by_x[own:], w)
        total += dropout_density(patients, w)
        pass_linear_back(patients, part, w)
        for arm in range(problem.arms.study.size):
            total += arm_density(problem.arms, arm, cells, part, w)
        pass_cells_back(cells, w)
        total += study_prior(guide, w)
        for i in range(w.value.size):
            w.by_point[i] += w.by_value[i] * w.stretch[i]
        _pass_point_back(metric, w.by_point, by_x)
        for i in range(x.size):
            momentum[i] += 0.5 * step * (by_x[i] + x[i])
        if remaining == 1:
            total += patient_density(patients, w)
    return total
