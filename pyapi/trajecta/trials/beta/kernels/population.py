"""The priors of the population and the studies, and the courses of placebo and drugs."""

import math

from trajecta.inference.compiled import inner
from trajecta.trials.beta.kernels.arrays import (
    BASELINE_PRECISION,
    DOSE_EXPONENT,
    DRUGS,
    EFFECT,
    ET50,
    HALF_NORMAL,
    LOG_NORMAL,
    N_EFFECTS,
    PER_DRUG,
    PLACEBO,
    RATE_RATIO,
    RATE_SUM,
    SLOWING,
    Cells,
    Guide,
    Prior,
    Work,
)
from trajecta.trials.beta.kernels.scores import digamma

_BEND = 3.0  # of the softplus that keeps a half-normal parameter positive
_NEARLY_NORMAL = 1e-4  # a gamma distribution with a smaller coefficient of variation


@inner
def read_values(prior: Prior, w: Work) -> float:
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
def read_studies(guide: Guide, w: Work) -> None:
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
def study_prior(guide: Guide, w: Work) -> float:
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
            by_sd += n_studies * (digamma(shape) - log_shape + 0.5 / shape) * 2 * shape / sd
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
def read_cells(cells: Cells, w: Work) -> None:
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
def pass_cells_back(cells: Cells, w: Work) -> None:
    for c in range(cells.time.size):
        at = DRUGS + PER_DRUG * cells.drug[c]
        for i in range(3):
            w.by_value[PLACEBO + i] += w.by_cell[c, 0] * w.cell[c, 2 + i]
            if at >= DRUGS:
                w.by_value[at + i] += w.by_cell[c, 0] * w.cell[c, 5 + i]
        if at >= DRUGS:
            w.by_value[at + SLOWING] -= w.by_cell[c, 1] * max(cells.time[c], 0.0)
