"""The likelihood of patients' visits and dropout."""

import math

import numpy as np

from trajecta.inference.compiled import exp, inner
from trajecta.trials.beta.kernels.arrays import (
    BASELINE,
    BASELINE_PRECISION,
    HAZARD,
    PRECISION,
    SHAPE,
    SLOPE,
    SLOPE_PRECISION,
    Cells,
    Guide,
    Patients,
    Work,
)
from trajecta.trials.beta.kernels.scores import beta_log_density, digamma


@inner
def place_patients(patients: Patients, cells: Cells, guide: Guide, x: np.ndarray, w: Work) -> None:
    """Each patient's effects from their coordinates, and the logit at each visit."""
    visit, cell, saved = w.visit, w.cell, w.patient
    for i in range(patients.study.size):
        k, baseline, slope = patients.study[i], w.linear[BASELINE, i], w.linear[SLOPE, i]
        precision = w.precision[k, 2]
        visits = range(np.uint64(patients.first[i]), np.uint64(patients.first[i + 1]))
        h0 = h1 = q00 = q01 = q11 = 0.0
        for j in visits:
            c = np.uint64(patients.cell[j])
            t, weight = cells.time[c], precision * guide.weight[j]
            visit[0, j] = baseline + slope * cell[c, 1] + cell[c, 0]
            gap = weight * (guide.response[j] - visit[0, j])
            h0, h1 = h0 + gap, h1 + gap * t
            q00, q01, q11 = q00 + weight, q01 + weight * t, q11 + weight * t * t
        r0 = 1.0 / math.sqrt(q00 + w.precision[k, 0])  # the Cholesky factor's diagonal, inverted
        below = q01 * r0
        r1 = 1.0 / math.sqrt(q11 + w.precision[k, 1] - below * below)
        y0 = h0 * r0
        y1 = (h1 - below * y0) * r1
        b1 = (y1 + x[2 * i + 1]) * r1
        b0 = (y0 + x[2 * i] - below * b1) * r0
        saved[i, 0], saved[i, 1], saved[i, 2], saved[i, 3], saved[i, 4] = r0, r1, below, y0, y1
        saved[i, 5], saved[i, 6] = b0, b1
        for j in visits:
            visit[0, j] += b0 + b1 * cells.time[np.uint64(patients.cell[j])]
            visit[1, j] = precision


@inner
def score_visits(patients: Patients, visit: np.ndarray) -> None:
    logit, precision, by_logit, by_precision = visit[0], visit[1], visit[2], visit[3]
    log_share, log_rest = patients.log_share, patients.log_rest
    for j in range(logit.size):
        odds = exp(min(max(logit[j], -30.0), 30.0))
        rest = 1.0 / (1.0 + odds)
        a, b = precision[j] * odds * rest, precision[j] * rest
        by_a, by_b = log_share[j] - digamma(a), log_rest[j] - digamma(b)
        by_logit[j], by_precision[j] = a * rest * (by_a - by_b), a * by_a + b * by_b


@inner
def pass_patients_back(
    patients: Patients, cells: Cells, guide: Guide, by_x: np.ndarray, w: Work
) -> None:
    visit, saved, last, normaliser = w.visit, w.patient, -1, 0.0
    for i in range(patients.study.size):
        k = patients.study[i]
        p0, p1, precision = w.precision[k, 0], w.precision[k, 1], w.precision[k, 2]
        if k != last:
            last, normaliser = k, precision * digamma(precision)
        r0, r1, below, y0, y1 = saved[i, 0], saved[i, 1], saved[i, 2], saved[i, 3], saved[i, 4]
        b0, b1 = saved[i, 5], saved[i, 6]
        visits = range(np.uint64(patients.first[i]), np.uint64(patients.first[i + 1]))
        g0, g1, by_precision = -p0 * b0, -p1 * b1, 0.0
        for j in visits:
            g0 += visit[2, j]
            g1 += visit[2, j] * cells.time[np.uint64(patients.cell[j])]
            by_precision += visit[3, j] + normaliser
        x0 = g0 * r0
        x1 = (g1 - below * x0) * r1
        by_x[2 * i], by_x[2 * i + 1] = x0, x1
        h1 = x1 * r1
        h0 = (x0 - below * h1) * r0
        q11 = -0.5 * r1 * (x1 * b1 + h1 * y1 + r1)
        by_below = -x0 * b1 - h1 * y0 - 2.0 * below * q11
        q00 = -0.5 * r0 * (x0 * b0 + h0 * y0 + r0 + by_below * below * r0)
        by_p0, by_p1 = 0.5 + p0 * (q00 - 0.5 * b0 * b0), 0.5 + p1 * (q11 - 0.5 * b1 * b1)
        # Scaling all three precisions together only scales the coordinates' share of the effects.
        own0, own1 = b0 / r0 + below * b1 - y0, b1 / r1 - y1
        by_precision -= 1.0 + 0.5 * (x0 * own0 + x1 * own1) + p0 * q00 + p1 * q11
        w.by_study[k, BASELINE_PRECISION] += by_p0
        w.by_study[k, SLOPE_PRECISION] += by_p1
        w.by_study[k, PRECISION] += by_precision
        by_baseline = by_slope = 0.0
        for j in visits:
            c = np.uint64(patients.cell[j])
            by_fixed = visit[2, j] - precision * guide.weight[j] * (h0 + h1 * cells.time[c])
            by_baseline, by_slope = by_baseline + by_fixed, by_slope + by_fixed * w.cell[c, 1]
            w.by_cell[c, 0] += by_fixed
            w.by_cell[c, 1] += by_fixed * w.linear[SLOPE, i]
        w.by_linear[BASELINE, i], w.by_linear[SLOPE, i] = by_baseline, by_slope


@inner
def patient_density(patients: Patients, w: Work) -> float:
    total, last, normaliser = 0.0, -1, 0.0
    logit, precision = w.visit[0], w.visit[1]
    for j in range(logit.size):
        total += beta_log_density(
            logit[j], precision[j], patients.log_share[j], patients.log_rest[j]
        )
    for i in range(patients.study.size):
        k, b0, b1 = patients.study[i], w.patient[i, 5], w.patient[i, 6]
        p0, p1 = w.precision[k, 0], w.precision[k, 1]
        if k != last:
            last, normaliser = k, math.lgamma(w.precision[k, 2])
        total += (patients.first[i + 1] - patients.first[i]) * normaliser
        total += math.log(w.patient[i, 0] * w.patient[i, 1] * math.sqrt(p0 * p1))
        total -= 0.5 * (p0 * b0 * b0 + p1 * b1 * b1)
    return total


@inner
def dropout_density(patients: Patients, w: Work) -> float:
    shape, linear, by_linear = w.value[SHAPE], w.linear[HAZARD], w.by_linear[HAZARD]
    total = by_shape = events = 0.0
    for i in range(linear.size):
        log_hazard = linear[i] + shape * patients.log_end[i]
        hazard = patients.followed[i] * exp(log_hazard)
        total += patients.dropped[i] * log_hazard - hazard
        by_linear[i] = patients.dropped[i] - hazard
        by_shape += by_linear[i] * patients.log_end[i]
        events += patients.dropped[i]
    w.by_value[SHAPE] += by_shape + events / shape
    return total + events * math.log(shape)


@inner
def read_linear(patients: Patients, part: np.ndarray, w: Work) -> None:
    for e in range(3):
        for i in range(patients.study.size):
            w.linear[e, i] = w.study[patients.study[i], e]
    for p in range(part.size):
        linear, term = w.linear[part[p]], patients.terms[p]
        coefficient = w.value[w.value.size - part.size + p]
        for i in range(linear.size):
            linear[i] += coefficient * term[i]


@inner
def pass_linear_back(patients: Patients, part: np.ndarray, w: Work) -> None:
    for i in range(patients.study.size):
        for e in range(3):
            w.by_study[patients.study[i], e] += w.by_linear[e, i]
    for p in range(part.size):
        by_linear, term, total = w.by_linear[part[p]], patients.terms[p], 0.0
        for i in range(by_linear.size):
            total += by_linear[i] * term[i]
        w.by_value[w.value.size - part.size + p] += total
