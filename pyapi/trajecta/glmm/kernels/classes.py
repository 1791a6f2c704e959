"""Moves of the latent classes: membership, weights and means."""

import math

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_log_volumes,
    add_product,
    add_scaled,
    cholesky,
    clear,
    dot,
    half_log_determinant,
    scale,
    set_scaled,
    shift,
    solve_transposed,
    total,
)
from trajecta.glmm.kernels.covariance import accept_direction, take_class
from trajecta.glmm.kernels.layout import Data, Event, Mixture, Prior, State
from trajecta.glmm.kernels.likelihood import add_excess_gains, keep_proposals
from trajecta.glmm.kernels.variates import add_exponentials
from trajecta.glmm.kernels.working import (
    colour,
    effect_gradient,
    factorise,
    set_own_pulls,
    whitened_mean,
)
from trajecta.inference.compiled import inner

# Weights and means pull memberships after them, and the reverse. Overshooting hastens that drift.
_KEPT = -0.93
_FRESH = math.sqrt(1 - _KEPT**2)


@inner
def _working_evidence(d: Data, s: State, m: Mixture, out: ndarray) -> None:
    """The log probability of each subject's class and data, with their effects integrated out."""
    for c in range(m.weights.size):
        m.by_class[c] = math.log(m.weights[c]) + half_log_determinant(s.precision[c], s.matrices[0])
        for r in range(m.means.shape[1]):
            m.by_class[c] -= 0.5 * m.means[c, r] * dot(s.precision[c, r], m.means[c])
    for i in range(out.size):
        out[i] = m.by_class[m.member[i]]
    add_log_volumes(s.cholesky, out)
    whitened_mean(d, s, s.proposal)
    squares = s.by_subject[2]
    clear(squares)
    for r in range(s.effects.shape[0]):
        add_product(squares, s.proposal[r], s.proposal[r])
    add_scaled(out, 0.5, squares)


@inner
def move_membership(
    d: Data,
    s: State,
    m: Mixture,
    e: Event | None,
    rng: Generator,
    corrected: bool | None,
    gibbs: bool,
) -> None:
    """Propose another class for each subject, whose effects keep their whitened residuals.

    Barker's rule, ``gibbs``, forgets the old class at once. Metropolis's moves more often.
    """
    n_classes, margin, old = m.weights.size, s.by_subject[0], s.by_subject[1]
    _working_evidence(d, s, m, old)
    for i in range(old.size):
        m.before[i] = m.member[i]
        hop = 1 if n_classes == 2 else 1 + int(rng.random() * (n_classes - 1))
        other = int(m.member[i]) + hop
        m.member[i] = other if other < n_classes else other - n_classes
    factorise(d, s, m, e)
    _working_evidence(d, s, m, margin)
    add_scaled(margin, -1.0, old)
    if gibbs:
        for i in range(old.size):
            margin[i] += rng.logistic()
    else:
        add_exponentials(margin, rng)
    colour(d, s, s.proposal)
    if corrected is not None and corrected:
        add_excess_gains(d, s, e, margin)
    keep_proposals(s, margin)
    for i in range(old.size):
        m.member[i] = m.member[i] if margin[i] > 0 else m.before[i]
    factorise(d, s, m, e)


@inner
def _column(d: Data, r: int) -> int:
    return d.coefficient_start[d.effect_outcome[r]] + d.effect_column[r]


@inner
def _overrelaxed_gamma(rng: Generator, value: float, shape: float) -> float:
    """A gamma's cube root is nearly normal. Reflect it about its mode, and correct for the rest."""
    if rng.random() < 0.15:  # far out in a tail, every reflection is refused
        return rng.standard_gamma(shape)
    mode = math.exp(math.log(shape - 1 / 3) / 3)
    sd, old = 1 / (3 * math.sqrt(mode)), math.exp(math.log(value) / 3)
    before = (old - mode) / sd
    after = _KEPT * before + _FRESH * rng.standard_normal()
    new = mode + sd * after
    gain = (3 * shape - 1) * math.log(new / old) - (new * new * new - value)
    gain += 0.5 * (after * after - before * before)
    return new * new * new if new > 0 and gain > -rng.standard_exponential() else value


@inner
def move_means(d: Data, p: Prior, s: State, m: Mixture, rng: Generator) -> None:
    """Overrelax the weights, and each class's mean given its subjects' effects."""
    size, normal, step = s.effects.shape[0], s.matrices[0], s.vectors[0]
    # Times this total, the weights are independent gammas.
    scale(m.weights, rng.standard_gamma(float(m.weights.size + m.member.size)))
    for which in range(m.weights.size):
        count = take_class(s, m, which)
        m.weights[which] = _overrelaxed_gamma(rng, m.weights[which], 1.0 + count)
        for r in range(size):
            step[r] = total(s.deviations[r])
        for r in range(size):
            a = _column(d, r)
            for c in range(r + 1):
                normal[r, c] = count * s.precision[which, r, c]
            normal[r, r] += p.precision[a]
            normal[size, r] = dot(s.precision[which, r], step)
            normal[size, r] += p.precision[a] * (p.mean[a] - s.coefficients[a] - m.means[which, r])
        cholesky(normal, size)
        for r in range(size):
            step[r] = (1 - _KEPT) * normal[size, r] + _FRESH * rng.standard_normal()
        solve_transposed(normal, step, size)
        for r in range(size):
            m.means[which, r] += step[r]
    scale(m.weights, 1.0 / total(m.weights))


@inner
def move_mean_with_effects(
    d: Data,
    p: Prior,
    s: State,
    m: Mixture,
    e: Event | None,
    rng: Generator,
    which: int,
    r: int,
    corrected: bool | None,
) -> None:
    """Shift effect r of the class in hand, in its mean and in all its subjects."""
    a, step = _column(d, r), s.by_subject[1]
    effect_gradient(d, s, e, r, step)
    pull = p.precision[a] * (p.mean[a] - s.coefficients[a] - m.means[which, r]) + dot(step, s.mask)
    curvature = s.noise_precision[d.effect_outcome[r]] * dot(s.zwx[r, d.effect_column[r]], s.mask)
    curvature += p.precision[a]
    change = pull / curvature + rng.standard_normal() / math.sqrt(curvature)
    set_scaled(step, change, s.mask)
    if accept_direction(d, s, e, r, step, -rng.standard_exponential(), corrected):
        m.means[which, r] += change


@inner
def recentre(d: Data, s: State, m: Mixture) -> None:
    """Let each coefficient hold the mean over the classes. No subject's predictor changes."""
    for r in range(s.effects.shape[0]):
        mean = 0.0
        for c in range(m.weights.size):
            mean += m.weights[c] * m.means[c, r]
        for c in range(m.weights.size):
            m.means[c, r] -= mean
        shift(s.effects[r], -mean)
        s.coefficients[_column(d, r)] += mean
    set_own_pulls(d, s, s.coefficients)
