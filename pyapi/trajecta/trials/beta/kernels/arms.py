"""The likelihood of published arm means."""

import math

import numpy as np

from trajecta.inference.compiled import exp, inner
from trajecta.trials.beta.kernels.arrays import (
    BASELINE,
    BASELINE_PRECISION,
    HAZARD,
    PRECISION,
    SLOPE,
    SLOPE_PRECISION,
    Arms,
    Cells,
    Work,
)

# The inverse logit as a mixture of normal distribution functions, by least squares, within 1e-6.
# Its average over a normal is then a closed form, which holds at SDs where quadrature fails.
MIXTURE_WEIGHTS = np.array([0.0464378, 0.29998868, 0.42736978, 0.20351186, 0.02269188])
MIXTURE_VARIANCES = np.array([0.800821, 1.5641838, 3.0430715, 5.9680024, 11.8227133])


@inner
def _average_curve(mean: float, variance: float, out: np.ndarray) -> None:
    """The inverse logit and its first four derivatives, averaged over a normal distribution."""
    f0 = f1 = f2 = f3 = f4 = 0.0
    for q in range(MIXTURE_WEIGHTS.size):
        r = 1.0 / math.sqrt(variance + MIXTURE_VARIANCES[q])
        z = mean * r
        slope = MIXTURE_WEIGHTS[q] * r * exp(-0.5 * min(z * z, 900.0)) / math.sqrt(2 * math.pi)
        f0 += MIXTURE_WEIGHTS[q] * 0.5 * math.erfc(-z / math.sqrt(2.0))
        f1, f2 = f1 + slope, f2 - slope * r * z
        f3, f4 = f3 + slope * r * r * (z * z - 1.0), f4 + slope * r * r * r * z * (3.0 - z * z)
    out[0], out[1], out[2], out[3], out[4] = f0, f1, f2, f3, f4


@inner
def _normal_density(square: np.ndarray, residual: np.ndarray, n: int) -> float:
    """Leaves the gradients by the covariance in ``square``, and by the mean in ``residual[1]``."""
    total = 0.0
    for p in range(n):  # the sweep operator, which ends at minus the inverse
        inverse = 1.0 / square[p, p]
        total += 0.5 * math.log(inverse)
        for a in range(n):
            if a != p:
                ratio = square[a, p] * inverse
                for b in range(n):
                    square[a, b] -= ratio * square[p, b]
                square[a, p] = ratio
        for b in range(n):
            square[p, b] *= inverse
        square[p, p] = -inverse
    for a in range(n):
        solved = 0.0
        for b in range(n):
            solved -= square[a, b] * residual[0, b]
        residual[1, a] = solved
        total -= 0.5 * solved * residual[0, a]
    for a in range(n):
        for b in range(n):
            square[a, b] = 0.5 * (square[a, b] + residual[1, a] * residual[1, b])
    return total


@inner
def _arm_moments(arms: Arms, arm: int, part: np.ndarray, w: Work) -> tuple[float, float]:
    """The mean baseline and slope. ``moment[:2]`` gets the linear predictors' covariances."""
    start, k = w.value.size - part.size, arms.study[arm]
    for m in range(4):
        for e in range(3):
            w.moment[m, e, 0] = w.moment[m, e, 1] = w.moment[m, e, 2] = 0.0
    baseline, slope = w.study[k, BASELINE], w.study[k, SLOPE]
    for p in range(part.size):
        term = w.value[start + p] * arms.terms[arm, p]
        baseline += term if part[p] == BASELINE else 0.0
        slope += term if part[p] == SLOPE else 0.0
        for m in range(2):
            s0 = s1 = s2 = 0.0
            for q in range(part.size):
                term = arms.covariance[arm, m, p, q] * w.value[start + q]
                s0 += term if part[q] == BASELINE else 0.0
                s1 += term if part[q] == SLOPE else 0.0
                s2 += term if part[q] == HAZARD else 0.0
            w.product[m, p, 0], w.product[m, p, 1], w.product[m, p, 2] = s0, s1, s2
            for e in range(3):
                w.moment[m, part[p], e] += w.value[start + p] * w.product[m, p, e]
    return baseline, slope


@inner
def arm_density(arms: Arms, arm: int, cells: Cells, part: np.ndarray, w: Work) -> float:
    """An arm's means are jointly normal. Their covariance is that of one patient's scores, to
    second order in a Hermite expansion, over the larger of two sample sizes; less what the
    reported means of covariates have fixed."""
    baseline, slope = _arm_moments(arms, arm, part, w)
    k, node, square, moment, bent = arms.study[arm], w.node, w.square, w.moment, arms.integrate
    v0, v1, noise = 1 / w.precision[k, 0], 1 / w.precision[k, 1], 1 / (1 + w.precision[k, 2])
    x00, x01, x11 = moment[0, 0, 0] + v0, moment[0, 0, 1], moment[0, 1, 1]
    k00, k01, k11 = moment[1, 0, 0], moment[1, 0, 1], moment[1, 1, 1]
    at, first = arms.first_mean[arm], arms.first_node[arm]
    n, n_nodes = arms.first_mean[arm + 1] - at, arms.first_node[arm + 1] - first
    least = 1.0
    for a in range(n):
        w.residual[0, a], least = arms.value[at + a], min(least, 1.0 / arms.size[at + a])
        for b in range(n):
            square[a, b] = 0.0
    for i in range(n_nodes):
        c, lost, a = arms.cell[first + i], arms.attrition[first + i], arms.mean[first + i]
        t, u = cells.time[c], w.cell[c, 1]
        # Those who remain differ from those who entered, as far as covariates predict dropout.
        own_slope = slope - lost * moment[0, SLOPE, HAZARD]
        mean = baseline - lost * moment[0, BASELINE, HAZARD] + own_slope * u + w.cell[c, 0]
        _average_curve(mean, bent * (x00 + v1 * t * t + (2.0 * x01 + x11 * u) * u), node[i])
        node[i, 5], node[i, 6], node[i, 7] = t, u, 1.0 / arms.size[at + a]
        node[i, 8], node[i, 9] = math.sqrt(node[i, 1]), own_slope
        w.residual[0, a] -= arms.sign[first + i] * node[i, 0]
    for i in range(n_nodes):
        t, u = node[i, 5], node[i, 6]
        for j in range(n_nodes):
            whole = x00 + v1 * t * node[j, 5] + x01 * (u + node[j, 6]) + x11 * u * node[j, 6]
            fixed = k00 + k01 * (u + node[j, 6]) + k11 * u * node[j, 6]
            slopes = node[i, 1] * node[j, 1]
            one = (slopes + 0.5 * bent * node[i, 2] * node[j, 2] * whole) * whole
            one += noise * node[i, 8] * node[j, 8] if t == node[j, 5] else 0.0
            both = one * min(node[i, 7], node[j, 7]) - slopes * fixed * least
            sign = arms.sign[first + i] * arms.sign[first + j]
            square[arms.mean[first + i], arms.mean[first + j]] += sign * both
    for a in range(n):
        w.fitted[at + a, 0] = arms.value[at + a] - w.residual[0, a]
        w.fitted[at + a, 1] = square[a, a]
    total = _normal_density(square, w.residual, n)

    by_baseline = by_slope = by_v1 = by_noise = 0.0
    by_x00 = by_x01 = by_x11 = by_k00 = by_k01 = by_k11 = 0.0
    for i in range(n_nodes):
        t, u, a = node[i, 5], node[i, 6], arms.mean[first + i]
        by_f0, by_f1, by_f2, by_u = arms.sign[first + i] * w.residual[1, a], 0.0, 0.0, 0.0
        for j in range(n_nodes):
            s, v = node[j, 5], node[j, 6]
            whole = x00 + v1 * t * s + x01 * (u + v) + x11 * u * v
            by_both = arms.sign[first + i] * arms.sign[first + j] * square[a, arms.mean[first + j]]
            by_one, slopes = by_both * min(node[i, 7], node[j, 7]), node[i, 1] * node[j, 1]
            fixed = k00 + k01 * (u + v) + k11 * u * v
            by_f1 += 2.0 * node[j, 1] * (by_one * whole - by_both * least * fixed)
            by_f2 += by_one * bent * node[j, 2] * whole * whole
            if t == s:
                by_f1 += by_one * noise * node[j, 8] / node[i, 8]
                by_noise += by_one * node[i, 8] * node[j, 8]
            by_whole = by_one * (slopes + bent * node[i, 2] * node[j, 2] * whole)
            by_fixed = -by_both * least * slopes
            by_x00, by_v1 = by_x00 + by_whole, by_v1 + by_whole * t * s
            by_x01, by_x11 = by_x01 + by_whole * (u + v), by_x11 + by_whole * u * v
            by_k00, by_k01 = by_k00 + by_fixed, by_k01 + by_fixed * (u + v)
            by_k11 += by_fixed * u * v
            by_u += 2.0 * (by_whole * (x01 + x11 * v) + by_fixed * (k01 + k11 * v))
        by_mean = by_f0 * node[i, 1] + by_f1 * node[i, 2] + by_f2 * node[i, 3]
        by_whole = 0.5 * bent * (by_f0 * node[i, 2] + by_f1 * node[i, 3] + by_f2 * node[i, 4])
        by_x00, by_v1 = by_x00 + by_whole, by_v1 + by_whole * t * t
        by_x01, by_x11 = by_x01 + 2.0 * by_whole * u, by_x11 + by_whole * u * u
        c, lost = arms.cell[first + i], arms.attrition[first + i]
        w.by_cell[c, 0] += by_mean
        w.by_cell[c, 1] += by_u + by_mean * node[i, 9] + 2.0 * by_whole * (x01 + x11 * u)
        by_baseline, by_slope = by_baseline + by_mean, by_slope + by_mean * u
        moment[2, BASELINE, HAZARD] -= lost * by_mean
        moment[2, SLOPE, HAZARD] -= lost * by_mean * u
    moment[2, 0, 0], moment[2, 0, 1], moment[2, 1, 1] = by_x00, by_x01, by_x11
    moment[3, 0, 0], moment[3, 0, 1], moment[3, 1, 1] = by_k00, by_k01, by_k11
    w.by_study[k, BASELINE] += by_baseline
    w.by_study[k, SLOPE] += by_slope
    w.by_study[k, BASELINE_PRECISION] -= by_x00 * v0
    w.by_study[k, SLOPE_PRECISION] -= by_v1 * v1
    w.by_study[k, PRECISION] -= by_noise * noise * (1.0 - noise)
    for p in range(part.size):
        own = part[p]
        by = by_baseline if own == BASELINE else by_slope if own == SLOPE else 0.0
        by *= arms.terms[arm, p]
        for m in range(2):
            for e in range(3):
                by += (moment[2 + m, own, e] + moment[2 + m, e, own]) * w.product[m, p, e]
        w.by_value[w.value.size - part.size + p] += by
    return total
