"""The log posterior, its gradient, and a trajectory through it.

Each patient's two effects, and each study's six, are written as a conditional mean plus a
conditional SD times a coordinate, both under a Gaussian stand-in for the likelihood. So the
coordinates are nearly standard normal whatever the population's parameters are, which then move as
if the effects were integrated out. The density is the exact one, with the Jacobian.
"""

import math

import numpy as np

from trajecta.inference.compiled import entry, exp, inner, log, log_gamma, scalar
from trajecta.trials.beta.arrays import (
    BASELINE,
    BASELINE_PRECISION,
    DOSE_EXPONENT,
    DRUGS,
    EFFECT,
    ET50,
    HALF_NORMAL,
    HAZARD,
    LOG_NORMAL,
    N_EFFECTS,
    PER_DRUG,
    PLACEBO,
    PRECISION,
    RATE_RATIO,
    RATE_SUM,
    SHAPE,
    SLOPE,
    SLOPE_PRECISION,
    SLOWING,
    Arms,
    Cells,
    Guide,
    Metric,
    Patients,
    Prior,
    Problem,
    Work,
)

# The inverse logit as a mixture of normal distribution functions, by least squares, within 1e-6.
# Its average over a normal is then a closed form, which holds at SDs where quadrature fails.
MIXTURE_WEIGHTS = np.array([0.0464378, 0.29998868, 0.42736978, 0.20351186, 0.02269188])
MIXTURE_VARIANCES = np.array([0.800821, 1.5641838, 3.0430715, 5.9680024, 11.8227133])
_BEND = 3.0  # of the softplus that keeps a half-normal parameter positive
_NEARLY_NORMAL = 1e-4  # a gamma distribution with a smaller coefficient of variation


@scalar
def _digamma(x: float) -> float:
    """To 1e-4 near 0 and far better beyond. It steers proposals and enters no acceptance."""
    z, pair = x + 2.0, x * (x + 1.0)
    both = 1.0 / (z * pair)
    r = both * pair
    return log(z) - r * (0.5 + r * (1 / 12 - r * r / 120)) - (2.0 * x + 1.0) * both * z


@scalar
def _beta_log_density(logit: float, precision: float, log_share: float, log_rest: float) -> float:
    """Without the log gamma of the precision, and terms in the score alone."""
    odds = exp(min(max(logit, -30.0), 30.0))
    b = precision / (1.0 + odds)
    return b * (odds * log_share + log_rest) - log_gamma(b * odds) - log_gamma(b)


@inner
def _read_values(prior: Prior, w: Work) -> float:
    total = 0.0
    for i in range(w.value.size):
        x, scale = w.point[i], prior.scale[i]
        w.by_value[i] = 0.0
        if prior.kind[i] == HALF_NORMAL:
            size = (max(_BEND * x, 0.0) + math.log1p(math.exp(-abs(_BEND * x)))) / _BEND
            slope = 1.0 / (1.0 + math.exp(-_BEND * x))
            w.value[i], w.stretch[i] = scale * size, scale * slope
            total += math.log(slope) - 0.5 * size * size
            w.by_point[i] = _BEND * (1.0 - slope) - size * slope
        else:
            w.value[i], w.stretch[i] = prior.location[i] + scale * x, scale
            if prior.kind[i] == LOG_NORMAL:
                w.value[i] = math.exp(w.value[i])
                w.stretch[i] *= w.value[i]
            total -= 0.5 * x * x
            w.by_point[i] = -x
    return total


@inner
def _read_studies(guide: Guide, w: Work) -> None:
    for k in range(len(w.study)):
        for e in range(N_EFFECTS):
            typical, sd, information = w.value[e], w.value[N_EFFECTS + e], guide.information[k, e]
            kept = 1.0 / (1.0 + information * sd * sd)
            x = w.point[w.value.size + k * N_EFFECTS + e]
            standard = (guide.pull[k, e] - information * typical) * sd * kept + x * math.sqrt(kept)
            w.study[k, e], w.by_study[k, e] = typical + sd * standard, 0.0
        for e in range(3):
            w.precision[k, e] = math.exp(w.study[k, BASELINE_PRECISION + e])


@inner
def _study_prior(guide: Guide, w: Work) -> float:
    """Also passes the likelihood's gradient from the studies to the coordinates."""
    total, n_studies = 0.0, len(w.study)
    for e in range(N_EFFECTS):
        typical, sd = w.value[e], w.value[N_EFFECTS + e]
        gamma = e >= BASELINE_PRECISION and sd > _NEARLY_NORMAL
        by_sd = 0.0
        if gamma:
            shape = 1.0 / (sd * sd)
            log_shape = math.log(shape)
            excess = math.lgamma(shape) - (shape - 0.5) * log_shape + shape
            total -= n_studies * (excess - 0.5 * math.log(2 * math.pi))
            by_sd += n_studies * (_digamma(shape) - log_shape + 0.5 / shape) * 2 * shape / sd
        for k in range(n_studies):
            place, information = w.value.size + k * N_EFFECTS + e, guide.information[k, e]
            kept = 1.0 / (1.0 + information * sd * sd)
            root, pull = math.sqrt(kept), guide.pull[k, e] - information * typical
            standard = pull * sd * kept + w.point[place] * root
            density, by_standard = -0.5 * standard * standard, -standard
            if gamma:
                grown = math.expm1(sd * standard)
                density, by_standard = (sd * standard - grown) / (sd * sd), -grown / sd
                by_sd += (standard * by_standard - 2.0 * density) / sd
            total += density + math.log(root)
            by_standard += w.by_study[k, e] * sd
            w.by_point[place] = by_standard * root
            w.by_value[e] += w.by_study[k, e] - by_standard * information * sd * kept
            lost = information * sd * kept
            moved = pull * kept * (2.0 * kept - 1.0) - w.point[place] * root * lost
            by_sd += w.by_study[k, e] * standard + by_standard * moved - lost
        w.by_value[N_EFFECTS + e] += by_sd
    return total


@inner
def _read_cells(cells: Cells, w: Work) -> None:
    reference, value, cell = cells.reference_time, w.value, w.cell
    gap = value[RATE_SUM] / (1.0 + value[RATE_RATIO])
    offset, left_then = 0.5 * gap * value[RATE_RATIO], math.exp(-gap * reference)
    for c in range(cells.time.size):
        since = max(cells.time[c], 0.0)
        fading = math.exp(offset * (reference - since)) / (1.0 - left_then)
        fading *= cells.better * cells.placebo[c]
        left = math.exp(-gap * since)
        shift = value[PLACEBO] * fading * (1.0 - left)
        by_offset, by_gap = shift * (reference - since), value[PLACEBO] * fading * since * left
        by_gap -= shift * reference * left_then / (1.0 - left_then)
        cell[c, 2] = fading * (1.0 - left)
        cell[c, 3] = (by_offset * offset + by_gap * gap) / value[RATE_SUM]
        cell[c, 4] = (0.5 * by_offset - by_gap) * gap / (1.0 + value[RATE_RATIO])
        cell[c, 1] = cells.time[c]
        if cells.drug[c] >= 0:
            at = DRUGS + PER_DRUG * cells.drug[c]
            et50, potency = (
                value[at + ET50],
                math.exp(value[at + DOSE_EXPONENT] * cells.log_dose[c]),
            )
            cell[c, 5] = cells.better * potency * (1.0 + et50 / reference) * since / (et50 + since)
            gain = value[at + EFFECT] * cell[c, 5]
            cell[c, 6] = gain * (1.0 / (reference + et50) - 1.0 / (et50 + since))
            cell[c, 7] = gain * cells.log_dose[c]
            cell[c, 1] -= value[at + SLOWING] * since
            shift += gain
        cell[c, 0], w.by_cell[c, 0], w.by_cell[c, 1] = shift, 0.0, 0.0


@inner
def _pass_cells_back(cells: Cells, w: Work) -> None:
    for c in range(cells.time.size):
        at = DRUGS + PER_DRUG * cells.drug[c]
        for i in range(3):
            w.by_value[PLACEBO + i] += w.by_cell[c, 0] * w.cell[c, 2 + i]
            if at >= DRUGS:
                w.by_value[at + i] += w.by_cell[c, 0] * w.cell[c, 5 + i]
        if at >= DRUGS:
            w.by_value[at + SLOWING] -= w.by_cell[c, 1] * max(cells.time[c], 0.0)


@inner
def _place_patients(patients: Patients, cells: Cells, guide: Guide, x: np.ndarray, w: Work) -> None:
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
def _score_visits(patients: Patients, visit: np.ndarray) -> None:
    logit, precision, by_logit, by_precision = visit[0], visit[1], visit[2], visit[3]
    log_share, log_rest = patients.log_share, patients.log_rest
    for j in range(logit.size):
        odds = exp(min(max(logit[j], -30.0), 30.0))
        rest = 1.0 / (1.0 + odds)
        a, b = precision[j] * odds * rest, precision[j] * rest
        by_a, by_b = log_share[j] - _digamma(a), log_rest[j] - _digamma(b)
        by_logit[j], by_precision[j] = a * rest * (by_a - by_b), a * by_a + b * by_b


@inner
def _pass_patients_back(
    patients: Patients, cells: Cells, guide: Guide, by_x: np.ndarray, w: Work
) -> None:
    visit, saved, last, normaliser = w.visit, w.patient, -1, 0.0
    for i in range(patients.study.size):
        k = patients.study[i]
        p0, p1, precision = w.precision[k, 0], w.precision[k, 1], w.precision[k, 2]
        if k != last:
            last, normaliser = k, precision * _digamma(precision)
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
def _patient_density(patients: Patients, w: Work) -> float:
    total, last, normaliser = 0.0, -1, 0.0
    logit, precision = w.visit[0], w.visit[1]
    for j in range(logit.size):
        total += _beta_log_density(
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
def _dropout(patients: Patients, w: Work) -> float:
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
def _read_linear(patients: Patients, part: np.ndarray, w: Work) -> None:
    for e in range(3):
        for i in range(patients.study.size):
            w.linear[e, i] = w.study[patients.study[i], e]
    for p in range(part.size):
        linear, term = w.linear[part[p]], patients.terms[p]
        coefficient = w.value[w.value.size - part.size + p]
        for i in range(linear.size):
            linear[i] += coefficient * term[i]


@inner
def _pass_linear_back(patients: Patients, part: np.ndarray, w: Work) -> None:
    for i in range(patients.study.size):
        for e in range(3):
            w.by_study[patients.study[i], e] += w.by_linear[e, i]
    for p in range(part.size):
        by_linear, term, total = w.by_linear[part[p]], patients.terms[p], 0.0
        for i in range(by_linear.size):
            total += by_linear[i] * term[i]
        w.by_value[w.value.size - part.size + p] += total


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
def _arm(arms: Arms, arm: int, cells: Cells, part: np.ndarray, w: Work) -> float:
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
        total = _read_values(problem.prior, w)
        _read_studies(guide, w)
        _read_cells(cells, w)
        _read_linear(patients, part, w)
        _place_patients(patients, cells, guide, x[own:], w)
        _score_visits(patients, w.visit)
        _pass_patients_back(patients, cells, guide, by_x[own:], w)
        total += _dropout(patients, w)
        _pass_linear_back(patients, part, w)
        for arm in range(problem.arms.study.size):
            total += _arm(problem.arms, arm, cells, part, w)
        _pass_cells_back(cells, w)
        total += _study_prior(guide, w)
        for i in range(w.value.size):
            w.by_point[i] += w.by_value[i] * w.stretch[i]
        _pass_point_back(metric, w.by_point, by_x)
        for i in range(x.size):
            momentum[i] += 0.5 * step * (by_x[i] + x[i])
        if remaining == 1:
            total += _patient_density(patients, w)
    return total


@entry
def beta_log_densities(
    logit: np.ndarray,
    precision: np.ndarray,
    share: np.ndarray,
    out: np.ndarray,
) -> None:
    """Of (visit, draw), without terms in the score alone."""
    for j in range(share.size):
        log_share, log_rest = math.log(share[j]), math.log1p(-share[j])
        logits, precisions, row = logit[j], precision[j], out[j]
        for d in range(row.size):
            row[d] = _beta_log_density(logits[d], precisions[d], log_share, log_rest)
            row[d] += log_gamma(precisions[d])
