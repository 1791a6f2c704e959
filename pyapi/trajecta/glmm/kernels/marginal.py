"""Each subject's likelihood with their effects integrated out, in a model of one class."""

from numpy import ndarray

from trajecta.glmm.kernels.algebra import (
    add_by_subject,
    add_log_volumes,
    add_product,
    add_scaled,
    clear,
    copy_rows,
    factor_each,
    fill,
    half_log_determinant,
    multiply,
    set_product,
    set_scaled,
    shift,
    solve_each,
    solve_each_transposed,
    subtract_product,
)
from trajecta.glmm.kernels.hazard import event_log_likelihood, set_log_hazard
from trajecta.glmm.kernels.layout import Data, Event, State
from trajecta.glmm.kernels.likelihood import predict, row_derivatives, row_log_likelihood
from trajecta.inference.compiled import by_reference, entry, exp, inlined, inner, log

_NEWTON_STEPS, _HALVINGS = 100, 40
_TOLERANCE = 1e-6  # of the squared step, in posterior SDs


@inner
def _log_joint(
    d: Data, s: State, e: Event | None, effects: ndarray, whole: bool, out: ndarray
) -> None:
    """But for the constant of the effects' normal density."""
    if e is None:
        clear(out)
    else:
        event_log_likelihood(d, e, s.coefficients, effects, out)
    for k in range(d.kind.size):
        lo, hi = d.row_start[k], d.row_start[k + 1]
        predict(d, s, k, s.coefficients, effects)
        row_log_likelihood(d, k, lo, s.eta[lo:hi], s.shape, whole, s.by_row[0, lo:hi])
        add_by_subject(out, d.subject[lo:hi], s.by_row[0, lo:hi])
    pulled = s.by_subject[4]
    for r in range(effects.shape[0]):
        set_scaled(pulled, 0.5 * s.precision[0, r, r], effects[r])
        for c in range(r):
            add_scaled(pulled, s.precision[0, r, c], effects[c])
        subtract_product(out, pulled, effects[r])


@inlined
def _add_outcome_derivatives(d: Data, s: State, k: int) -> None:
    lo, hi = d.row_start[k], d.row_start[k + 1]
    row_derivatives(d, s, k, s.effects)
    slope, curvature, product = s.by_row[0, lo:hi], s.by_row[1, lo:hi], s.by_row[2, lo:hi]
    subject = d.subject[lo:hi]
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        z = d.design[d.effect_column[r], lo:hi]
        set_product(product, slope, z)
        add_by_subject(s.white[r], subject, product)
        for c in range(d.effect_start[k], r + 1):
            set_product(product, curvature, z)
            multiply(product, d.design[d.effect_column[c], lo:hi])
            add_by_subject(s.cholesky[r, c], subject, product)


@inner
def _to_expected(log_hazard: ndarray, exposure: ndarray) -> None:
    for i in range(exposure.size):
        log_hazard[i] = exposure[i] * exp(log_hazard[i])


@inner
def _add_event_derivatives(d: Data, s: State, e: Event) -> None:
    expected, weighted = e.log_hazard, s.by_subject[4]
    for g in range(e.base.shape[0]):
        set_log_hazard(d, e, s.coefficients, s.effects, g)
        _to_expected(expected, e.exposure[g])
        for r in range(s.effects.shape[0]):
            set_product(weighted, expected, e.load[r, g])
            add_product(s.white[r], e.happened[g], e.load[r, g])
            add_scaled(s.white[r], -1.0, weighted)
            for c in range(r + 1):
                add_product(s.cholesky[r, c], weighted, e.load[c, g])


@inner
def _newton_step(d: Data, s: State, e: Event | None) -> float:
    """Set ``s.cholesky`` and, in ``s.white``, the step. Return the largest squared length."""
    size, lengths = s.effects.shape[0], s.by_subject[3]
    for r in range(size):
        clear(s.white[r])
        for c in range(size):
            add_scaled(s.white[r], -s.precision[0, r, c], s.effects[c])
            fill(s.cholesky[r, c], s.precision[0, r, c])
    for k in range(d.kind.size):
        _add_outcome_derivatives(d, s, k)
    if e is not None:
        _add_event_derivatives(d, s, e)
    factor_each(s.cholesky)
    clear(lengths)
    solve_each(s.cholesky, s.white)
    for r in range(size):
        add_product(lengths, s.white[r], s.white[r])
    solve_each_transposed(s.cholesky, s.white)
    longest = 0.0
    for length in lengths:
        longest = max(longest, length)
    return longest


@inner
def _find_modes(d: Data, s: State, e: Event | None) -> None:
    """From the present effects. Leaves their log joint density in ``s.by_subject[0]``."""
    current, proposed, lengths = s.by_subject[0], s.by_subject[1], s.by_subject[3]
    _log_joint(d, s, e, s.effects, False, current)
    for _ in range(_NEWTON_STEPS):
        if _newton_step(d, s, e) < _TOLERANCE:
            return
        moved = False
        for _ in range(_HALVINGS):
            copy_rows(s.proposal, s.effects)
            for r in range(s.effects.shape[0]):
                add_scaled(s.proposal[r], 1.0, s.white[r])
            _log_joint(d, s, e, s.proposal, False, proposed)
            settled = True
            for i in range(current.size):
                better = proposed[i] > current[i]
                moved |= better and lengths[i] >= _TOLERANCE
                current[i] = proposed[i] if better else current[i]
                lengths[i] *= 0.0 if better else 0.25
                settled &= lengths[i] < _TOLERANCE
                for r in range(s.effects.shape[0]):
                    s.effects[r, i] = s.proposal[r, i] if better else s.effects[r, i]
                    s.white[r, i] *= 0.0 if better else 0.5
            if settled:
                break
        if not moved:  # rounding hides any further gain
            return


@inner
def _add_ratios(out: ndarray, weight: float, value: ndarray, peak: ndarray, lift: float) -> None:
    for i in range(out.size):
        out[i] += weight * exp(max(value[i] - peak[i] + lift, -200.0))


@entry
def integrate(
    data: Data,
    state: State,
    event: Event | None,
    points: ndarray,
    weights: ndarray,
    out: ndarray,
) -> None:
    """Adaptive quadrature. ``points`` and ``weights`` are a rule for the standard normal; with no
    points this is Laplace's approximation."""
    d, s, e = by_reference(data), by_reference(state), by_reference(event)
    _find_modes(d, s, e)
    peak, value, ratio = s.by_subject[0], s.by_subject[1], s.by_subject[2]
    clear(ratio)
    for n in range(weights.size):
        length = 0.0
        for r in range(s.effects.shape[0]):
            fill(s.proposal[r], points[n, r])
            length += points[n, r] * points[n, r]
        solve_each_transposed(s.cholesky, s.proposal)
        for r in range(s.effects.shape[0]):
            add_scaled(s.proposal[r], 1.0, s.effects[r])
        _log_joint(d, s, e, s.proposal, False, value)
        _add_ratios(ratio, weights[n], value, peak, 0.5 * length)
    _log_joint(d, s, e, s.effects, True, out)
    add_log_volumes(s.cholesky, out)
    shift(out, half_log_determinant(s.precision[0], s.matrices[0]))
    for i in range(out.size if weights.size else 0):
        out[i] += log(ratio[i])
