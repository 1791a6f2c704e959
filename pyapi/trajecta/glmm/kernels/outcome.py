"""Moves that concern one outcome, under its true likelihood. ``s.eta`` is current throughout."""

import math
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_by_subject,
    add_product,
    add_scaled,
    add_to_rows,
    clear,
    copy_rows,
    dot,
    set_scaled,
    total,
    total_gain,
)
from trajecta.glmm.kernels.covariance import (
    scale_prior_gain,
    summed_precision,
    take_class,
)
from trajecta.glmm.kernels.hazard import event_log_likelihood
from trajecta.glmm.kernels.layout import ROW_TILE, Data, Event, Mixture, Prior, State
from trajecta.glmm.kernels.likelihood import predict, row_log_likelihood
from trajecta.glmm.kernels.variates import add_exponentials, add_normals
from trajecta.inference.compiled import inlined, inner, shared

NO_EFFECT: Any = np.int64(-1)


@inlined
def _residual_squares(d: Data, s: State, k: int) -> float:
    """From the cross-products, unless rounding in their differences would show."""
    first, result, fitted = d.coefficient_start[k], s.squares[k], s.by_subject[1]
    for a in range(first, d.coefficient_start[k + 1]):
        half = 0.5 * s.coefficients[a] * s.xwx[a, a - first] - s.xwx[a, -1]
        for b in range(first, a):
            half += s.coefficients[b] * s.xwx[b, a - first]
        result += 2.0 * s.coefficients[a] * half
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        set_scaled(fitted, -2.0, s.own_pull[r])
        for c in range(d.effect_start[k], d.effect_start[k + 1]):
            add_product(fitted, s.zwx[r, d.effect_column[c]], s.effects[c])
        result += dot(fitted, s.effects[r])
    if result > 1e-5 * s.squares[k]:
        return result
    lo, hi = d.row_start[k], d.row_start[k + 1]
    predict(d, s, k, s.coefficients, s.effects)
    add_scaled(s.eta[lo:hi], -1.0, d.y[lo:hi])
    return dot(s.eta[lo:hi], s.eta[lo:hi])


@inner
def move_noise(d: Data, p: Prior, s: State, rng: Generator, k: int) -> None:
    """Draw a Gaussian outcome's precision. This needs ``s.own_pull``, and not ``s.eta``."""
    scale = rng.standard_gamma(p.shape + 0.5 * p.residual_df)
    scale /= p.residual_rate[k] + 0.5 * s.noise_precision[k]
    draw = rng.standard_gamma(0.5 * (p.residual_df + d.row_start[k + 1] - d.row_start[k]))
    s.noise_precision[k] = 2.0 * draw / (scale + _residual_squares(d, s, k))
    s.shape[d.shape_start[k]] = -0.5 * math.log(s.noise_precision[k])


@inner
def _normal_gain(old: float, new: float, mean: float, precision: float) -> float:
    return -0.5 * precision * (new - old) * (new + old - 2.0 * mean)


@inner
def move_shape(d: Data, p: Prior, s: State, rng: Generator, k: int) -> None:
    """A random walk of the family's own parameters, with more steps the more they are."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    first, last = d.shape_start[k], d.shape_start[k + 1]
    rows, new = s.by_row[0, lo:hi], s.vectors[0]
    row_log_likelihood(d, k, lo, s.eta[lo:hi], s.shape, True, rows)
    current = total(rows)
    for _ in range(2 + last - first):
        set_scaled(new[: s.shape.size], 1.0, s.shape)
        length = (0.7 if rng.random() < 0.15 else 2.4) / math.sqrt(last - first)
        for a in range(first, last):
            add_scaled(new[first:last], length * rng.standard_normal(), s.shape_root[a, first:last])
        row_log_likelihood(d, k, lo, s.eta[lo:hi], new, True, rows)
        proposed = total(rows)
        gain = proposed - current
        for a in range(first, last):
            gain += _normal_gain(s.shape[a], new[a], p.shape_mean[a], p.shape_precision[a])
        if gain > -rng.standard_exponential():
            current = proposed
            set_scaled(s.shape, 1.0, new)


@shared
def subject_log_likelihood(
    d: Data,
    s: State,
    e: Event | None,
    k: int,
    factor: float,
    r: int,
    shape: ndarray,
    coefficients: ndarray,
    effects: ndarray,
    out: ndarray,
) -> None:
    """Of any event, and of outcome k with its predictor changed in two ways: multiplied by
    ``factor``, and with ``s.by_subject[2]`` added to effect r, unless that is ``NO_EFFECT``."""
    if e is None:
        clear(out)
    else:
        event_log_likelihood(d, e, coefficients, effects, out)
    for lo in range(d.row_start[k], d.row_start[k + 1], ROW_TILE):
        hi = min(lo + ROW_TILE, d.row_start[k + 1])
        eta, rows, subject = s.by_tile[0, : hi - lo], s.by_tile[1, : hi - lo], d.subject[lo:hi]
        set_scaled(eta, 1.0, s.eta[lo:hi])
        if factor != 1:
            _rescale(eta, factor, s.offset[lo:hi])
        if r != NO_EFFECT:
            add_to_rows(eta, d.design[d.effect_column[r], lo:hi], subject, s.by_subject[2])
        row_log_likelihood(d, k, lo, eta, shape, d.rescalable[k], rows)
        add_by_subject(out, subject, rows)


@inlined
def _step_to_prior_draw(s: State, m: Mixture | None, rng: Generator, r: int, out: ndarray) -> None:
    step = out if m is None else s.by_subject[3]
    clear(out)
    for which in range(s.precision.shape[0]):
        take_class(s, m, which)
        precision = s.precision[which, r]
        clear(step)
        add_normals(step, 1.0 / math.sqrt(precision[r]), rng)
        for c in range(s.effects.shape[0]):
            add_scaled(step, -precision[c] / precision[r], s.deviations[c])
        if m is not None:
            add_product(out, step, s.mask)


@inner
def _settle(margin: ndarray, current: ndarray, proposed: ndarray, step: ndarray) -> None:
    """Keep the steps that gain more than minus the margin."""
    for i in range(step.size):
        old, new, length = current[i], proposed[i], step[i]
        accept = new - old > -margin[i]
        current[i], step[i] = (new if accept else old), (length if accept else 0.0)


@inner
def move_from_prior(
    d: Data, s: State, m: Mixture | None, e: Event | None, rng: Generator, k: int
) -> None:
    """Propose each of the outcome's effects from its prior, given the others.

    A subject who stays at a floor has a long tail that the working model reaches slowly.
    The log-likelihoods in ``s.by_subject[0]`` are current before and after.
    """
    lo, hi = d.row_start[k], d.row_start[k + 1]
    eta, subject = s.eta[lo:hi], d.subject[lo:hi]
    current, proposed, step = s.by_subject[0], s.by_subject[1], s.by_subject[2]
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        z = d.design[d.effect_column[r], lo:hi]
        _step_to_prior_draw(s, m, rng, r, step)
        if e is not None:
            copy_rows(s.proposal, s.effects)
            add_scaled(s.proposal[r], 1.0, step)
        subject_log_likelihood(d, s, e, k, 1.0, r, s.shape, s.coefficients, s.proposal, proposed)
        clear(s.by_subject[3])
        add_exponentials(s.by_subject[3], rng)
        _settle(s.by_subject[3], current, proposed, step)
        add_scaled(s.effects[r], 1.0, step)
        add_to_rows(eta, z, subject, step)


@inlined
def _class_means_gain(d: Data, p: Prior, s: State, m: Mixture, r: int, factor: float) -> float:
    """What rescaling gains in the class means' prior and volume, beyond one coefficient's."""
    a = d.coefficient_start[d.effect_outcome[r]] + d.effect_column[r]
    overall = s.coefficients[a]
    gain = (m.weights.size - 1) * math.log(factor)
    gain -= _normal_gain(overall, factor * overall, p.mean[a], p.precision[a])
    for c in range(m.weights.size):
        mean = overall + m.means[c, r]
        gain += _normal_gain(mean, factor * mean, p.mean[a], p.precision[a])
    return gain


@inner
def _rescale(eta: ndarray, factor: float, offset: ndarray) -> None:
    for j in range(eta.size):
        eta[j] = factor * eta[j] + (1.0 - factor) * offset[j]


@inner
def move_scale(
    d: Data, p: Prior, s: State, m: Mixture | None, e: Event | None, rng: Generator, k: int
) -> None:
    """Rescale the outcome's coefficients, effects, their SDs and any thresholds together."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    effects = range(d.effect_start[k], d.effect_start[k + 1])
    n_classes = s.precision.shape[0]
    log_factor = (6.0 if d.shape_start[k] == d.shape_start[k + 1] else 3.0) / math.sqrt(hi - lo)
    log_factor *= rng.standard_normal()
    factor = math.exp(log_factor)
    coefficients, shape = s.vectors[0][: s.coefficients.size], s.vectors[1][: s.shape.size]
    set_scaled(coefficients, 1.0, s.coefficients)
    set_scaled(shape, 1.0, s.shape)
    gain = -len(effects) * n_classes * p.effect_df * log_factor
    for a in range(d.coefficient_start[k], d.coefficient_start[k + 1]):
        coefficients[a] *= factor
        gain += log_factor + _normal_gain(
            s.coefficients[a], coefficients[a], p.mean[a], p.precision[a]
        )
    for a in range(d.shape_start[k], d.shape_start[k + 1]):
        shape[a] += log_factor
        gain += _normal_gain(s.shape[a], shape[a], p.shape_mean[a], p.shape_precision[a])
    if e is not None:
        copy_rows(s.proposal, s.effects)
    for r in effects:
        gain += scale_prior_gain(p, s, r, summed_precision(s, r) * (1.0 / (factor * factor) - 1.0))
        set_scaled(s.proposal[r], factor, s.effects[r])
        if m is not None:
            gain += _class_means_gain(d, p, s, m, r, factor)
    current, proposed = s.by_subject[0], s.by_subject[1]
    subject_log_likelihood(d, s, e, k, factor, NO_EFFECT, shape, coefficients, s.proposal, proposed)
    if gain + total_gain(proposed, current) > -rng.standard_exponential():
        _rescale(s.eta[lo:hi], factor, s.offset[lo:hi])
        set_scaled(current, 1.0, proposed)
        set_scaled(s.coefficients, 1.0, coefficients)
        set_scaled(s.shape, 1.0, shape)
        for r in effects:
            set_scaled(s.effects[r], 1.0, s.proposal[r])
            for which in range(n_classes):
                if m is not None:
                    m.means[which, r] *= factor
                for c in range(s.effects.shape[0]):
                    s.precision[which, r, c] /= factor
                    s.precision[which, c, r] /= factor
