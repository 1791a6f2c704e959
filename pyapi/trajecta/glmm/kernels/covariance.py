"""Moves of the effects' covariance, one class at a time."""

import math

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_product,
    add_scaled,
    cholesky,
    clear,
    copy_rows,
    dot,
    multiply,
    set_product,
    set_scaled,
    solve_transposed,
)
from trajecta.glmm.kernels.layout import TUNED, Data, Event, Mixture, Prior, State
from trajecta.glmm.kernels.likelihood import accept_excess
from trajecta.glmm.kernels.working import effect_gradient
from trajecta.inference.compiled import inlined, inner, log, scalar, shared

_SPREAD_STEPS = 4  # for each evaluation of the true likelihood
_KEEP_CORRELATIONS = 0.75  # the share of those steps that do


@inner
def _mark(mask: ndarray, member: ndarray, c: int) -> int:
    count = 0
    for i in range(mask.size):
        count += member[i] == c
        mask[i] = member[i] == c
    return count


@inner
def _set_deviations(out: ndarray, effect: ndarray, mean: float, mask: ndarray) -> None:
    for i in range(out.size):
        out[i] = mask[i] * (effect[i] - mean)


@shared
def take_class(s: State, m: Mixture | None, c: int) -> int:
    """Put class c in hand, and count its subjects."""
    if m is None:
        return s.effects.shape[1]
    count = _mark(s.mask, m.member, c)
    for r in range(s.effects.shape[0]):
        _set_deviations(s.deviations[r], s.effects[r], m.means[c, r], s.mask)
    return count


@inner
def summed_precision(s: State, r: int) -> float:
    result = 0.0
    for c in range(s.precision.shape[0]):
        result += s.precision[c, r, r]
    return result


@inner
def scale_prior_gain(p: Prior, s: State, r: int, change: float) -> float:
    """The prior's gain from a change in a diagonal precision, its scale integrated out."""
    old = p.effect_rate[r] + 0.5 * summed_precision(s, r)
    power = p.shape + 0.5 * p.effect_df * s.precision.shape[0]
    return -power * math.log((old + 0.5 * change) / old)


@shared
def move_precision(p: Prior, s: State, m: Mixture | None, rng: Generator) -> None:
    """Draw the Wishart's scales, which classes share, then each precision by Bartlett's method."""
    n_classes, size = s.precision.shape[:2]
    scatter, root, scales, u = s.matrices[0], s.matrices[1], s.vectors[0], s.deviations
    for r in range(size):
        scales[r] = rng.standard_gamma(p.shape + 0.5 * p.effect_df * n_classes)
        scales[r] /= p.effect_rate[r] + 0.5 * summed_precision(s, r)
    for which in range(n_classes):
        count, precision = take_class(s, m, which), s.precision[which]
        for r in range(size):
            for c in range(r + 1):
                scatter[r, c] = dot(u[r], u[c])
            scatter[r, r] += scales[r]
        cholesky(scatter, size)
        for r in range(size):
            clear(root[r])
            clear(precision[r])
            root[r, r] = math.sqrt(2.0 * rng.standard_gamma(0.5 * (p.effect_df + count - r)))
            for c in range(r + 1, size):
                root[r, c] = rng.standard_normal()
            solve_transposed(scatter, root[r], size)
        for c in range(size):
            for r in range(size):
                add_scaled(precision[r], root[c, r], root[c])


@inlined
def accept_direction(
    d: Data,
    s: State,
    e: Event | None,
    r: int,
    step: ndarray,
    threshold: float,
    corrected: bool | None,
) -> bool:
    """Add ``step`` to effect r, if that gains more excess than the threshold."""
    k = d.effect_outcome[r]
    if corrected is not None and corrected and (d.kind[k] == TUNED or e is not None):
        copy_rows(s.proposal, s.effects)
        add_scaled(s.proposal[r], 1.0, step)
        accepted = accept_excess(d, s, e, k, s.coefficients, threshold)
    else:
        accepted = threshold < 0
    if accepted:
        add_scaled(s.effects[r], 1.0, step)
    return accepted


@inner
def move_expansion(
    d: Data,
    p: Prior,
    s: State,
    m: Mixture | None,
    e: Event | None,
    rng: Generator,
    which: int,
    r: int,
    corrected: bool | None,
) -> None:
    """Add a combination of all effects to effect r, and transform the covariance to match.

    This is the non-centred update, which mixes where subjects' own data say little. It acts on the
    class in hand, ``which``.
    """
    size, u, old = s.effects.shape[0], s.deviations, s.precision[which]
    noise = s.noise_precision[d.effect_outcome[r]]
    gradient, curved = s.by_subject[1], s.by_subject[2]
    effect_gradient(d, s, e, r, gradient)
    normal, mix = s.matrices[0], s.vectors[0]
    for c in range(size):
        set_product(curved, s.zwx[r, d.effect_column[r]], u[c])
        normal[size, c] = dot(gradient, u[c])
        for b in range(c + 1):
            normal[c, b] = noise * dot(curved, u[b])
    cholesky(normal, size)
    for c in range(size):
        mix[c] = normal[size, c] + rng.standard_normal()
    solve_transposed(normal, mix, size)
    stretch, precision = 1.0 + mix[r], s.matrices[1]
    gain = -(size + p.effect_df) * math.log(abs(stretch))
    step = s.by_subject[2]
    clear(step)
    for c in range(size):
        for b in range(size):
            v, w = mix[c] / stretch, mix[b] / stretch
            precision[c, b] = old[c, b] - (v * old[r, b] + w * old[r, c]) + v * w * old[r, r]
        gain += scale_prior_gain(p, s, c, precision[c, c] - old[c, c])
        add_scaled(step, mix[c], u[c])
    if accept_direction(d, s, e, r, step, -rng.standard_exponential() - gain, corrected):
        copy_rows(old, precision)
        if m is not None:
            add_scaled(s.deviations[r], 1.0, step)


# Below, a subject's working log-likelihood in their deviation x is pull * x - weight * x^2 / 2.
# Given their other effects, x has a normal prior. Its mean is ``centre`` and its precision ``own``,
# until a move multiplies that mean by ``lean`` and the SD by ``stretch``.


@inner
def _evidence(pull: ndarray, weight: ndarray, centre: ndarray, lean: float, own: float) -> float:
    """The log-likelihood with x integrated out."""
    variance, result = 1.0 / own, 0.0
    for i in range(pull.size):
        mean, spread = lean * centre[i], 1.0 + weight[i] * variance
        slope = pull[i] - weight[i] * mean
        result += mean * (pull[i] + slope) + slope * slope * variance / spread - log(spread)
    return 0.5 * result


@inner
def _follow(
    x: ndarray, pull: ndarray, weight: ndarray, centre: ndarray, lean: float, own: float, new: float
) -> None:
    """Replace ``pull`` by the step that keeps each x's place in its working posterior."""
    for i in range(x.size):
        before, after = own + weight[i], 1.0 / (new + weight[i])
        residual = x[i] - (pull[i] + own * centre[i]) / before
        mean = (pull[i] + new * lean * centre[i]) * after
        pull[i] = mean + residual * math.sqrt(before * after) - x[i]


@scalar
def _respread(old: ndarray, r: int, a: int, b: int, lean: float, stretch: float) -> float:
    """The change in entry (a, b) of the precision."""
    factor = (1.0 if a == r else lean) * (1.0 if b == r else lean) / (stretch * stretch)
    return old[r, a] * old[r, b] / old[r, r] * (factor - 1.0)


@inner
def move_spread(
    d: Data,
    p: Prior,
    s: State,
    m: Mixture | None,
    e: Event | None,
    rng: Generator,
    which: int,
    count: int,
    r: int,
    corrected: bool | None,
) -> None:
    """Change the spread of effect r in the class in hand, with that effect integrated out.

    Where the data barely shows an effect, its values and its SD pin each other, centred or not.
    Some steps keep its correlations, and the others its covariances.
    """
    size, u, old = s.effects.shape[0], s.deviations, s.precision[which]
    pull, weight, centre, own = s.by_subject[1], s.by_subject[2], s.by_subject[3], old[r, r]
    effect_gradient(d, s, e, r, pull)
    set_scaled(weight, s.noise_precision[d.effect_outcome[r]], s.zwx[r, d.effect_column[r]])
    if m is not None:
        multiply(pull, s.mask)
        multiply(weight, s.mask)
    add_product(pull, weight, u[r])
    clear(centre)
    for c in range(size):
        if c != r:
            add_scaled(centre, -old[r, c] / own, u[c])
    lean, stretch, current = 1.0, 1.0, _evidence(pull, weight, centre, 1.0, own)
    narrowest = -math.log(max(count, 1)) / 3
    for _ in range(_SPREAD_STEPS):
        # A variance near zero needs long steps on the log scale.
        factor = math.exp(2.0 * math.exp(narrowest * rng.random()) * rng.standard_normal())
        a, b = lean * (factor if rng.random() < _KEEP_CORRELATIONS else 1.0), stretch * factor
        proposed = _evidence(pull, weight, centre, a, own / (b * b))
        proposed += (size - 1) * math.log(a) - (p.effect_df + size - 1) * math.log(b)
        for c in range(size):
            proposed += scale_prior_gain(p, s, c, _respread(old, r, c, c, a, b))
        if proposed - current > -rng.standard_exponential():
            lean, stretch, current = a, b, proposed
    if stretch == 1:
        return
    _follow(u[r], pull, weight, centre, lean, own, own / (stretch * stretch))
    if accept_direction(d, s, e, r, pull, -rng.standard_exponential(), corrected):
        new = s.matrices[1]
        for c in range(size):
            for other in range(size):
                new[c, other] = old[c, other] + _respread(old, r, c, other, lean, stretch)
        copy_rows(old, new)
        if m is not None:
            add_scaled(u[r], 1.0, pull)
