"""The native sampler's compiled moves. docs/sampler.md gives the mathematics.

Each observation has a Gaussian working likelihood, exp(pull * eta - weight * eta^2 / 2). It is
exact for Gaussian outcomes, and for Bernoulli ones given their Polya-Gamma weights. For counts it
is an approximation, so a move that changes their linear predictor is accepted or rejected on the
*excess*: the true log-likelihood minus the working one.

Subjects are the last axis of every array, so that the small per-subject factorisations run as
vector instructions across subjects. All kernels stay in this file, because numba's cache does not
notice edits to another.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy import ndarray
from numpy.random import Generator

GAUSSIAN, BERNOULLI, POISSON = range(3)

_ROW_TILE = 1024  # rows whose design stays in cache while its cross-products are taken
SUBJECT_TILE = 256  # subjects whose whitened columns fit in the fastest cache together
_BERNOULLI_SWEEPS = 3  # these moves are cheap, and a binary outcome's SD is the slowest parameter

# Kernels allocate nothing, so reference counting is off. NaN keeps its meaning: a move that
# produces one is rejected.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_inner = register_jitable(**_OPTIONS)
_scalar = register_jitable(forceinline=True, **_OPTIONS)
_entry = njit(cache=True, nogil=True, **_OPTIONS)


class Data(NamedTuple):
    """Observations, stacked by outcome. ``*_start[k]`` is where outcome k's part begins."""

    family: ndarray
    row_start: ndarray
    coefficient_start: ndarray
    effect_start: ndarray
    effect_outcome: ndarray
    effect_column: ndarray  # the design column that each random effect multiplies
    subject: ndarray
    y: ndarray
    design: ndarray  # (column, row)


class Prior(NamedTuple):
    mean: ndarray
    precision: ndarray
    effect_rate: ndarray
    residual_rate: ndarray
    effect_df: float
    residual_df: float
    shape: float


class State(NamedTuple):
    coefficients: ndarray
    effects: ndarray  # (effect, subject), with mean zero
    precision: ndarray  # of the random effects
    noise_precision: ndarray  # per outcome; 1 unless Gaussian
    offset: ndarray
    eta: ndarray
    weight: ndarray
    pull: ndarray
    excess: ndarray  # per subject
    # Weighted cross-products. The last column holds those with the working response.
    xwx: ndarray  # (coefficient, column + 1)
    zwx: ndarray  # (effect, column + 1, subject)
    cholesky: ndarray  # (effect, effect, subject), with reciprocals on the diagonal
    whitened: ndarray  # (effect, coefficient + 1, subject): zwx solved against that factor
    white: ndarray  # (effect, subject): the effects, standardised by their working posterior
    # Scratch
    proposal: ndarray  # (effect, subject)
    by_row: ndarray  # (3, row)
    waiting: ndarray  # rows that still need a weight
    by_subject: ndarray  # (3, subject)
    matrices: ndarray  # (2, size, size)
    vectors: ndarray  # (2, size)


# Vectors and small matrices


@_inner
def _dot(a: ndarray, b: ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@_inner
def _clear(out: ndarray) -> None:
    for i in range(out.size):
        out[i] = 0.0


@_inner
def _set_scaled(out: ndarray, factor: float, a: ndarray) -> None:
    for i in range(out.size):
        out[i] = factor * a[i]


@_inner
def _add_scaled(out: ndarray, factor: float, a: ndarray) -> None:
    for i in range(out.size):
        out[i] += factor * a[i]


@_inner
def _set_product(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] = a[i] * b[i]


@_inner
def _subtract_product(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] -= a[i] * b[i]


@_inner
def _multiply(out: ndarray, a: ndarray) -> None:
    for i in range(out.size):
        out[i] *= a[i]


@_inner
def _add_by_subject(out: ndarray, subject: ndarray, a: ndarray) -> None:
    for j in range(a.size):
        out[subject[j]] += a[j]


@_inner
def _cholesky(a: ndarray, size: int) -> None:
    """Factor the lower triangle in place. Row ``size`` comes out solved against the factor."""
    for j in range(size):
        for i in range(j, size + 1):
            value = a[i, j]
            for c in range(j):
                value -= a[i, c] * a[j, c]
            a[i, j] = math.sqrt(value) if i == j else value / a[j, j]


@_inner
def _solve_transposed(lower: ndarray, x: ndarray, size: int) -> None:
    for i in range(size - 1, -1, -1):
        x[i] /= lower[i, i]
        for j in range(i):
            x[j] -= lower[i, j] * x[i]


# Likelihoods. The C library's exp and log1p would keep these loops from being vectorised.

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))


@_scalar
def _exp(x: float) -> float:
    x = min(max(x, -700.0), 700.0)
    power = np.rint(x * (1 / math.log(2)))
    rest = x - power * math.log(2)
    total = 0.0
    for term in _EXP_SERIES:
        total = total * rest + term
    return total * np.int64((np.int64(power) + 1023) << 52).view(np.float64)


@_scalar
def _softplus(x: float) -> float:
    small = _exp(-abs(x))
    shift = 1.0 if small > math.sqrt(2) - 1 else 0.0
    ratio = (small - shift) / (small + shift + 2.0)  # log(u / v) = 2 atanh((u - v) / (u + v))
    total = 0.0
    for term in _ATANH_SERIES:
        total = total * (ratio * ratio) + term
    return max(x, 0.0) + shift * math.log(2) + total * ratio


@_inner
def _log_likelihood(family: int, y: ndarray, eta: ndarray, out: ndarray) -> None:
    if family == BERNOULLI:
        for j in range(y.size):
            out[j] = y[j] * eta[j] - _softplus(eta[j])
    else:
        for j in range(y.size):
            out[j] = y[j] * eta[j] - _exp(eta[j])


@_scalar
def _try_polya_gamma(eta: float, normal: float, uniform: float) -> float:
    """One round of rejection sampling for PG(1, eta): the draw, or -1.

    The proposal is an inverse Gaussian. The acceptance probability is a theta series, whose two
    forms (Devroye 2009) reach double precision in a few terms on either side of x = 1.
    """
    z, half = 0.5 * abs(eta), 0.5 * normal * normal
    small = 1.0 / (z + half + math.sqrt(half * (2.0 * z + half)))
    scaled = uniform * (1.0 + z * small)
    x = small if scaled <= 1.0 else 1.0 / (z * z * small)
    unused = scaled if scaled <= 1.0 else (scaled - 1.0) / (z * small)  # uniform again
    t = _exp(max(-4.0 / x if x <= 1.0 else -(math.pi**2) * x, -50.0))
    cube, base = t * t * t, 0.5 * math.pi * x
    series = 1.0 - 3.0 * t + cube * (5.0 - 7.0 * cube)
    factor = base * math.sqrt(base) * _exp(min(0.5 / x, 1.0) - 0.25 * math.pi * base)
    return -1.0 if unused > series * (1.0 if x <= 1.0 else factor) else 0.25 * x


@_inner
def _polya_gamma(rng: Generator, eta: ndarray, out: ndarray, s: State) -> None:
    waiting, tilt, value, uniform = s.waiting, s.by_row[0], s.by_row[1], s.by_row[2]
    count = eta.size
    for j in range(count):
        waiting[j], tilt[j] = j, eta[j]
    while count:
        for j in range(count):
            value[j], uniform[j] = rng.standard_normal(), rng.random()
        for j in range(count):
            value[j] = _try_polya_gamma(tilt[j], value[j], uniform[j])
        tried, count = count, 0
        for j in range(tried):
            out[waiting[j]] = value[j]
            waiting[count], tilt[count] = waiting[j], tilt[j]
            count += value[j] < 0


@_inner
def _predict(d: Data, s: State, k: int, coefficients: ndarray, effects: ndarray) -> None:
    """Fill in outcome k's part of the linear predictor."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    eta, subject, first = s.eta[lo:hi], d.subject[lo:hi], d.coefficient_start[k]
    _set_scaled(eta, 1.0, s.offset[lo:hi])
    for a in range(d.coefficient_start[k + 1] - first):
        _add_scaled(eta, coefficients[first + a], d.design[a, lo:hi])
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        z, effect = d.design[d.effect_column[r], lo:hi], effects[r]
        for j in range(eta.size):
            eta[j] += z[j] * effect[subject[j]]


@_inner
def _excess(d: Data, s: State, coefficients: ndarray, effects: ndarray, out: ndarray) -> None:
    _clear(out)
    for k in range(d.family.size):
        if d.family[k] >= POISSON:
            lo, hi = d.row_start[k], d.row_start[k + 1]
            _predict(d, s, k, coefficients, effects)
            eta, excess = s.eta[lo:hi], s.by_row[0, lo:hi]
            weight, pull = s.weight[lo:hi], s.pull[lo:hi]
            _log_likelihood(d.family[k], d.y[lo:hi], eta, excess)
            for j in range(eta.size):
                excess[j] -= eta[j] * (pull[j] - 0.5 * weight[j] * eta[j])
            _add_by_subject(out, d.subject[lo:hi], excess)


@_inner
def _accept_excess(d: Data, s: State, coefficients: ndarray, threshold: float) -> bool:
    """Say whether ``s.proposal`` gains more excess than the threshold; if so, keep the excess."""
    excess = s.by_subject[0]
    _excess(d, s, coefficients, s.proposal, excess)
    gain = 0.0
    for i in range(excess.size):
        gain += excess[i] - s.excess[i]
    if gain > threshold:
        _set_scaled(s.excess, 1.0, excess)
    return gain > threshold


# The working Gaussian model


@_inner
def _add_cross_products(d: Data, s: State, k: int, lo: int, hi: int) -> None:
    first = d.coefficient_start[k]
    width = d.coefficient_start[k + 1] - first
    weighted, product = s.by_row[0, : hi - lo], s.by_row[1, : hi - lo]
    for a in range(width + 1):
        if a < width:
            column = a
            _set_product(weighted, s.weight[lo:hi], d.design[a, lo:hi])
        else:
            column = s.xwx.shape[1] - 1
            _set_scaled(weighted, 1.0, s.pull[lo:hi])
            _subtract_product(weighted, s.weight[lo:hi], s.offset[lo:hi])
        for b in range(min(a + 1, width)):
            s.xwx[first + b, column] += _dot(weighted, d.design[b, lo:hi])
        for r in range(d.effect_start[k], d.effect_start[k + 1]):
            _set_product(product, weighted, d.design[d.effect_column[r], lo:hi])
            _add_by_subject(s.zwx[r, column], d.subject[lo:hi], product)


@_inner
def _refresh(d: Data, s: State, rng: Generator, everything: bool) -> None:
    """Draw Polya-Gamma weights at ``s.eta`` and update the cross-products that they enter."""
    for k in range(d.family.size):
        if d.family[k] != BERNOULLI and not everything:
            continue
        for a in range(d.coefficient_start[k], d.coefficient_start[k + 1]):
            _clear(s.xwx[a])
        for r in range(d.effect_start[k], d.effect_start[k + 1]):
            for a in range(s.zwx.shape[1]):
                _clear(s.zwx[r, a])
        for lo in range(d.row_start[k], d.row_start[k + 1], _ROW_TILE):
            hi = min(lo + _ROW_TILE, d.row_start[k + 1])
            if d.family[k] == BERNOULLI:
                _polya_gamma(rng, s.eta[lo:hi], s.weight[lo:hi], s)
            _add_cross_products(d, s, k, lo, hi)


@_inner
def _factorise(d: Data, s: State) -> None:
    """Factor each subject's posterior precision, and solve the cross-products against it."""
    n_coefficients = s.coefficients.size
    for r in range(s.effects.shape[0]):
        k = d.effect_outcome[r]
        noise, first = s.noise_precision[k], d.coefficient_start[k]
        for c in range(r + 1):
            entry, prior = s.cholesky[r, c], s.precision[r, c]
            for i in range(entry.size):
                entry[i] = prior
            if d.effect_outcome[c] == k:
                _add_scaled(entry, noise, s.zwx[r, d.effect_column[c]])
            for e in range(c):
                _subtract_product(entry, s.cholesky[r, e], s.cholesky[c, e])
            if c < r:
                _multiply(entry, s.cholesky[c, c])
            else:
                for i in range(entry.size):
                    entry[i] = 1.0 / math.sqrt(entry[i])
        # Columns of later outcomes are zero in this row, and stay as they were allocated.
        used = d.coefficient_start[k + 1]
        for index in range(used + 1):
            a = index if index < used else n_coefficients
            column = s.whitened[r, a]
            if a < first:
                _clear(column)
            else:
                _set_scaled(column, noise, s.zwx[r, a - first if index < used else -1])
            for c in range(r):
                if index == used or a < d.coefficient_start[d.effect_outcome[c] + 1]:
                    _subtract_product(column, s.cholesky[r, c], s.whitened[c, a])
            _multiply(column, s.cholesky[r, r])


@_inner
def _add_whitened_mean(
    d: Data, s: State, r: int, coefficients: ndarray, sign: float, out: ndarray
) -> None:
    _add_scaled(out, sign, s.whitened[r, -1])
    for a in range(d.coefficient_start[d.effect_outcome[r] + 1]):
        _add_scaled(out, -sign * coefficients[a], s.whitened[r, a])


@_inner
def _whiten(d: Data, s: State) -> None:
    """Set ``s.white`` from the effects."""
    for r in range(s.effects.shape[0]):
        white, effect, diagonal = s.white[r], s.effects[r], s.cholesky[r, r]
        for i in range(white.size):
            white[i] = -effect[i] / diagonal[i]
        for c in range(r + 1, s.effects.shape[0]):
            _subtract_product(white, s.cholesky[c, r], s.effects[c])
        _add_whitened_mean(d, s, r, s.coefficients, 1.0, white)
        _set_scaled(white, -1.0, white)


@_inner
def _colour(d: Data, s: State, coefficients: ndarray, out: ndarray) -> None:
    """Set ``out`` to the effects that ``s.white`` stands for under these coefficients."""
    for r in range(out.shape[0] - 1, -1, -1):
        _set_scaled(out[r], 1.0, s.white[r])
        _add_whitened_mean(d, s, r, coefficients, 1.0, out[r])
        for c in range(r + 1, out.shape[0]):
            _subtract_product(out[r], s.cholesky[c, r], out[c])
        _multiply(out[r], s.cholesky[r, r])


@_inner
def _fresh_share(rng: Generator, corrected: bool) -> float:
    """Mostly propose a fresh draw; shorter steps escape where the working model is poor."""
    return rng.random() if corrected and rng.random() < 0.3 else 1.0


# Moves


@_inner
def _move_coefficients(d: Data, p: Prior, s: State, rng: Generator, corrected: bool) -> None:
    """Draw all coefficients with the effects integrated out; the effects follow them."""
    size, n_subjects = s.coefficients.size, s.excess.size
    schur, new = s.matrices[0], s.vectors[0]
    for a in range(size + 1):
        _clear(schur[a])
    for k in range(d.family.size):
        first, noise = d.coefficient_start[k], s.noise_precision[k]
        for a in range(first, d.coefficient_start[k + 1]):
            for b in range(first, a + 1):
                schur[a, b] = noise * s.xwx[b, a - first]
            schur[a, a] += p.precision[a]
            schur[size, a] = noise * s.xwx[a, -1] + p.precision[a] * p.mean[a]
    for r in range(s.effects.shape[0]):
        used = d.coefficient_start[d.effect_outcome[r] + 1]
        for lo in range(0, n_subjects, SUBJECT_TILE):
            hi = min(lo + SUBJECT_TILE, n_subjects)
            for index in range(used + 1):
                a = index if index < used else size
                column = s.whitened[r, a, lo:hi]
                for b in range(min(index + 1, used)):
                    schur[a, b] -= _dot(column, s.whitened[r, b, lo:hi])
    _cholesky(schur, size)
    share = _fresh_share(rng, corrected)
    kept = math.sqrt(1.0 - share * share)
    for a in range(size):
        new[a] = (1.0 - kept) * schur[size, a] + share * rng.standard_normal()
    _solve_transposed(schur, new, size)
    for a in range(size):
        new[a] += kept * s.coefficients[a]
    if corrected:
        _colour(d, s, new, s.proposal)
        if not _accept_excess(d, s, new, -rng.standard_exponential()):
            return
        for r in range(s.effects.shape[0]):
            _set_scaled(s.effects[r], 1.0, s.proposal[r])
    _set_scaled(s.coefficients, 1.0, new)


@_inner
def _move_effects(d: Data, s: State, rng: Generator, corrected: bool) -> None:
    share = _fresh_share(rng, corrected)
    kept = math.sqrt(1.0 - share * share)
    n_effects, n_subjects = s.effects.shape
    for r in range(n_effects):
        for i in range(n_subjects):
            s.white[r, i] = kept * s.white[r, i] + share * rng.standard_normal()
    _colour(d, s, s.coefficients, s.proposal if corrected else s.effects)
    if corrected:
        excess = s.by_subject[0]
        _excess(d, s, s.coefficients, s.proposal, excess)
        for i in range(n_subjects):
            if excess[i] - s.excess[i] > -rng.standard_exponential():
                s.excess[i] = excess[i]
                for r in range(n_effects):
                    s.effects[r, i] = s.proposal[r, i]


@_inner
def _move_noise(d: Data, p: Prior, s: State, rng: Generator, k: int) -> None:
    """Draw a Gaussian outcome's precision. Its part of ``s.eta`` is left holding residuals."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    residual = s.eta[lo:hi]
    _add_scaled(residual, -1.0, d.y[lo:hi])
    scale = rng.standard_gamma(p.shape + 0.5 * p.residual_df)
    scale /= p.residual_rate[k] + 0.5 * s.noise_precision[k]
    draw = rng.standard_gamma(0.5 * (p.residual_df + residual.size))
    s.noise_precision[k] = 2.0 * draw / (scale + _dot(residual, residual))


@_inner
def _move_precision(p: Prior, s: State, rng: Generator) -> None:
    """Draw the Wishart's scales, then the precision by Bartlett's decomposition."""
    size, n_subjects = s.effects.shape
    scatter, root = s.matrices[0], s.matrices[1]
    for r in range(size):
        for c in range(r + 1):
            scatter[r, c] = _dot(s.effects[r], s.effects[c])
        scale = rng.standard_gamma(p.shape + 0.5 * p.effect_df)
        scatter[r, r] += scale / (p.effect_rate[r] + 0.5 * s.precision[r, r])
    _cholesky(scatter, size)
    for r in range(size):
        _clear(root[r])
        _clear(s.precision[r])
        root[r, r] = math.sqrt(2.0 * rng.standard_gamma(0.5 * (p.effect_df + n_subjects - r)))
        for c in range(r + 1, size):
            root[r, c] = rng.standard_normal()
        _solve_transposed(scatter, root[r], size)
    for e in range(size):
        for r in range(size):
            _add_scaled(s.precision[r], root[e, r], root[e])


@_inner
def _scale_prior_gain(p: Prior, r: int, old: float, new: float) -> float:
    """The prior's change with a diagonal entry of the precision, its scale integrated out."""
    ratio = (p.effect_rate[r] + 0.5 * new) / (p.effect_rate[r] + 0.5 * old)
    return -(p.shape + 0.5 * p.effect_df) * math.log(ratio)


@_inner
def _move_expansion(
    d: Data, p: Prior, s: State, rng: Generator, r: int, stretch_only: bool, corrected: bool
) -> None:
    """Add a combination of all effects to effect r, and transform the covariance to match.

    This is the non-centred update, which mixes where subjects' own data say little.
    """
    size, n_subjects = s.effects.shape
    k = d.effect_outcome[r]
    first, noise = d.coefficient_start[k], s.noise_precision[k]
    gradient, curved = s.by_subject[1], s.by_subject[2]
    _set_scaled(gradient, 1.0, s.zwx[r, -1])
    for a in range(first, d.coefficient_start[k + 1]):
        _add_scaled(gradient, -s.coefficients[a], s.zwx[r, a - first])
    for c in range(d.effect_start[k], d.effect_start[k + 1]):
        _subtract_product(gradient, s.zwx[r, d.effect_column[c]], s.effects[c])
    normal, mix = s.matrices[0], s.vectors[0]
    for c in range(r if stretch_only else 0, r + 1 if stretch_only else size):
        _set_product(curved, s.zwx[r, d.effect_column[r]], s.effects[c])
        normal[size, c] = noise * _dot(gradient, s.effects[c])
        for e in range(c if stretch_only else 0, c + 1):
            normal[c, e] = noise * _dot(curved, s.effects[e])
    if stretch_only:  # a variance near zero needs long steps on the log scale
        _clear(mix)
        spread = 2.0 * math.exp(-0.5 * math.log(n_subjects) * rng.random())
        mix[r] = math.exp(spread * rng.standard_normal()) - 1.0
        gain = mix[r] * (normal[size, r] - 0.5 * mix[r] * normal[r, r])
    else:
        _cholesky(normal, size)
        for c in range(size):
            mix[c] = normal[size, c] + rng.standard_normal()
        _solve_transposed(normal, mix, size)
        gain = -size * math.log(abs(1.0 + mix[r]))
    stretch, precision = 1.0 + mix[r], s.matrices[1]
    gain -= p.effect_df * math.log(abs(stretch))
    for c in range(size):
        for e in range(size):
            u, v = mix[c] / stretch, mix[e] / stretch
            cross = u * s.precision[r, e] + v * s.precision[r, c]
            precision[c, e] = s.precision[c, e] - cross + u * v * s.precision[r, r]
        gain += _scale_prior_gain(p, c, s.precision[c, c], precision[c, c])
    threshold = -rng.standard_exponential() - gain
    corrected = corrected and d.family[k] >= POISSON
    if not (corrected or threshold < 0):
        return
    for c in range(size):
        _set_scaled(s.proposal[c], 1.0, s.effects[c])
    for c in range(size):
        _add_scaled(s.proposal[r], mix[c], s.effects[c])
    if not corrected or _accept_excess(d, s, s.coefficients, threshold):
        _set_scaled(s.effects[r], 1.0, s.proposal[r])
        for c in range(size):
            _set_scaled(s.precision[c], 1.0, precision[c])


@_inner
def _subject_log_likelihood(d: Data, s: State, k: int, eta: ndarray, out: ndarray) -> None:
    lo, hi = d.row_start[k], d.row_start[k + 1]
    _log_likelihood(d.family[k], d.y[lo:hi], eta, s.by_row[0, lo:hi])
    _clear(out)
    _add_by_subject(out, d.subject[lo:hi], s.by_row[0, lo:hi])


@_inner
def _move_from_prior(d: Data, s: State, rng: Generator, k: int) -> None:
    """Propose each effect of a discrete outcome from its prior, under the true likelihood.

    A subject who never had the event has a long tail that the working model reaches slowly.
    ``s.eta`` and the log-likelihoods in ``s.by_subject[0]`` are current before and after.
    """
    lo, hi = d.row_start[k], d.row_start[k + 1]
    eta, trial, subject = s.eta[lo:hi], s.by_row[1, lo:hi], d.subject[lo:hi]
    current, proposed, step = s.by_subject[0], s.by_subject[1], s.by_subject[2]
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        z, spread = d.design[d.effect_column[r], lo:hi], 1.0 / math.sqrt(s.precision[r, r])
        for i in range(step.size):
            step[i] = spread * rng.standard_normal()
        for c in range(s.effects.shape[0]):
            _add_scaled(step, -s.precision[r, c] / s.precision[r, r], s.effects[c])
        for j in range(eta.size):
            trial[j] = eta[j] + z[j] * step[subject[j]]
        _subject_log_likelihood(d, s, k, trial, proposed)
        for i in range(step.size):
            accept = proposed[i] - current[i] > -rng.standard_exponential()
            current[i] = proposed[i] if accept else current[i]
            step[i] = step[i] if accept else 0.0
        _add_scaled(s.effects[r], 1.0, step)
        for j in range(eta.size):
            eta[j] += z[j] * step[subject[j]]


@_inner
def _move_logit_scale(d: Data, p: Prior, s: State, rng: Generator, k: int) -> None:
    """Rescale a binary outcome's coefficients, effects and their SDs together."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    effects = range(d.effect_start[k], d.effect_start[k + 1])
    coefficients = range(d.coefficient_start[k], d.coefficient_start[k + 1])
    log_factor = 6.0 / math.sqrt(hi - lo) * rng.standard_normal()
    factor = math.exp(log_factor)
    gain = (len(coefficients) - len(effects) * p.effect_df) * log_factor
    for r in effects:
        gain += _scale_prior_gain(p, r, s.precision[r, r], s.precision[r, r] / factor**2)
    for a in coefficients:
        old, new = s.coefficients[a] - p.mean[a], factor * s.coefficients[a] - p.mean[a]
        gain -= 0.5 * p.precision[a] * (new * new - old * old)
    trial, current, proposed = s.by_row[1, lo:hi], s.by_subject[0], s.by_subject[1]
    _set_scaled(trial, factor, s.eta[lo:hi])
    _add_scaled(trial, 1.0 - factor, s.offset[lo:hi])
    _subject_log_likelihood(d, s, k, trial, proposed)
    for i in range(current.size):
        gain += proposed[i] - current[i]
    if gain > -rng.standard_exponential():
        _set_scaled(s.eta[lo:hi], 1.0, trial)
        _set_scaled(current, 1.0, proposed)
        for a in coefficients:
            s.coefficients[a] *= factor
        for r in effects:
            _set_scaled(s.effects[r], factor, s.effects[r])
            for c in range(s.effects.shape[0]):
                s.precision[r, c] /= factor
                s.precision[c, r] /= factor


@_entry
def iterate(
    d: Data,
    p: Prior,
    s: State,
    rng: Generator,
    draws: ndarray,
    thin: int,
    corrected: bool,
    effects_only: bool,
) -> None:
    """Run ``thin`` iterations for each row of ``draws``, and write the population parameters there.

    ``corrected`` must be true for exact draws when there is a count outcome. With
    ``effects_only`` the caller sets the population parameters, and the effects keep their place in
    the working posterior from one call to the next.
    """
    n_outcomes, n_effects = d.family.size, s.effects.shape[0]
    for iteration in range(draws.shape[0] * thin):
        _refresh(d, s, rng, iteration == 0)
        _factorise(d, s)
        if corrected:
            if effects_only and iteration == 0:
                _colour(d, s, s.coefficients, s.effects)
            _whiten(d, s)
            _excess(d, s, s.coefficients, s.effects, s.excess)
        if not effects_only:
            _move_coefficients(d, p, s, rng, corrected)
        _move_effects(d, s, rng, corrected)
        if not effects_only:
            _move_precision(p, s, rng)
            for move in range(2 * n_effects):
                _move_expansion(d, p, s, rng, move // 2, move % 2 == 1, corrected)
        for k in range(n_outcomes):
            _predict(d, s, k, s.coefficients, s.effects)
            if d.family[k] == GAUSSIAN:
                if not effects_only:
                    _move_noise(d, p, s, rng, k)
                continue
            eta = s.eta[d.row_start[k] : d.row_start[k + 1]]
            _subject_log_likelihood(d, s, k, eta, s.by_subject[0])
            for _ in range(_BERNOULLI_SWEEPS if d.family[k] == BERNOULLI else 1):
                _move_from_prior(d, s, rng, k)
                if d.family[k] == BERNOULLI and not effects_only:
                    _move_logit_scale(d, p, s, rng, k)
                    _move_precision(p, s, rng)
        draw = draws[iteration // thin]
        for a in range(s.coefficients.size):
            draw[a] = s.coefficients[a]
        for k in range(n_outcomes):
            draw[s.coefficients.size + k] = s.noise_precision[k]
        for r in range(n_effects):
            for c in range(n_effects):
                draw[s.coefficients.size + n_outcomes + r * n_effects + c] = s.precision[r, c]
    if effects_only:
        _whiten(d, s)
