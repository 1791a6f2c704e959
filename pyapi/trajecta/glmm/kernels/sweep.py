"""One iteration of the sampler."""

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.adaptation import adapt, mend_misfits
from trajecta.glmm.kernels.algebra import set_scaled
from trajecta.glmm.kernels.classes import (
    move_mean_with_effects,
    move_means,
    move_membership,
    recentre,
)
from trajecta.glmm.kernels.collapsed import move_coefficients, move_effects
from trajecta.glmm.kernels.covariance import move_expansion, move_precision, move_spread, take_class
from trajecta.glmm.kernels.hazard import move_hazard
from trajecta.glmm.kernels.layout import GAUSSIAN, POLYA_GAMMA, Data, Event, Mixture, Prior, State
from trajecta.glmm.kernels.likelihood import EVERY_OUTCOME, excess, predict
from trajecta.glmm.kernels.outcome import (
    NO_EFFECT,
    move_from_prior,
    move_noise,
    move_scale,
    move_shape,
    subject_log_likelihood,
)
from trajecta.glmm.kernels.working import colour, factorise, refresh, set_own_pulls, whiten
from trajecta.inference.compiled import by_reference, entry, inlined, inner

_MENDING_ROUNDS = 12
# These moves are cheap, and without classes a binary outcome's SD is the slowest parameter.
_BERNOULLI_SWEEPS, _SWEEPS_WITH_CLASSES, _SWEEPS_IN_FORECASTS = 5, 2, 3


@inlined
def _move_outcome(
    d: Data,
    p: Prior,
    s: State,
    m: Mixture | None,
    e: Event | None,
    rng: Generator,
    k: int,
    corrected: bool | None,
    effects_only: bool,
) -> None:
    if d.kind[k] == GAUSSIAN:
        if not effects_only:
            move_noise(d, p, s, rng, k)
        return
    predict(d, s, k, s.coefficients, s.effects)
    if corrected is not None and d.shape_start[k + 1] > d.shape_start[k] and not effects_only:
        move_shape(d, p, s, rng, k)
    subject_log_likelihood(
        d, s, e, k, 1.0, NO_EFFECT, s.shape, s.coefficients, s.effects, s.by_subject[0]
    )
    sweeps = _BERNOULLI_SWEEPS if m is None else _SWEEPS_WITH_CLASSES
    if effects_only:
        sweeps = _SWEEPS_IN_FORECASTS
    for _ in range(sweeps if d.kind[k] == POLYA_GAMMA else 1):
        move_from_prior(d, s, m, e, rng, k)
        if d.rescalable[k] and not effects_only:
            move_scale(d, p, s, m, e, rng, k)
            move_precision(p, s, m, rng)


@inner
def _write(out: ndarray, start: int, values: ndarray) -> int:
    set_scaled(out[start : start + values.size], 1.0, values)
    return start + values.size


@inner
def _record(s: State, m: Mixture | None, e: Event | None, out: ndarray) -> None:
    """In the order of ``Draws.pack``, but with precisions in place of covariances."""
    place = _write(out, _write(out, 0, s.coefficients), s.shape)
    for which in range(s.precision.shape[0]):
        for r in range(s.effects.shape[0]):
            place = _write(out, place, s.precision[which, r])
    if m is not None:
        place = _write(out, place, m.weights)
        for which in range(m.weights.size):
            place = _write(out, place, m.means[which])
    else:
        out[place] = 1.0
        place += 1 + s.effects.shape[0]
    if e is not None:
        _write(out, place, e.hazard)


@entry
def iterate(
    data: Data,
    prior: Prior,
    state: State,
    mixture: Mixture | None,
    event: Event | None,
    rng: Generator,
    draws: ndarray,
    thin: int,
    corrected: bool | None,
    effects_only: bool,
    turn: int,
    resumed: bool,
) -> None:
    """Run ``thin`` iterations for each row of ``draws``, and write the population parameters there.

    ``corrected`` must be true for exact draws, if any working likelihood is not exact. None
    leaves that code uncompiled, which saves time in the commonest models. With
    ``effects_only`` the caller sets the population parameters, and the effects keep their place in
    the working posterior from one call to the next. Unless ``turn`` is negative, each row is also
    a round of tuning, counted from that. ``resumed`` says that nothing has changed since the last
    call, so the cross-products still hold.
    """
    d, p, s = by_reference(data), by_reference(prior), by_reference(state)
    m, e = by_reference(mixture), by_reference(event)
    n_classes, n_effects = state.precision.shape[:2]
    for iteration in range(draws.shape[0] * thin):
        refresh(d, s, rng, iteration % thin == 0 if turn >= 0 else iteration == 0 and not resumed)
        factorise(d, s, m, e)
        set_own_pulls(d, s, s.coefficients)
        if corrected is not None and corrected and effects_only and iteration == 0:
            for _ in range(_MENDING_ROUNDS if turn < 0 else 0):
                if not mend_misfits(d, s):
                    break
                refresh(d, s, rng, True)
                factorise(d, s, m, e)
                set_own_pulls(d, s, s.coefficients)
            colour(d, s, s.effects)
        if corrected is not None and corrected:
            whiten(d, s)
            excess(d, s, e, EVERY_OUTCOME, s.coefficients, s.effects, s.excess)
        if mixture is not None:
            for _ in range(n_classes - 1):
                move_membership(d, s, m, e, rng, corrected, effects_only)
        if not effects_only:
            move_coefficients(d, p, s, m, e, rng, corrected)
        move_effects(d, s, e, rng, corrected)
        if not effects_only:  # not a function: numba would compile all these moves once more
            if mixture is not None:
                move_means(d, p, s, m, rng)
            move_precision(p, s, m, rng)
            for which in range(n_classes):
                count, has_turn = take_class(s, m, which), rng.random() * n_classes < 1
                for r in range(n_effects):
                    if has_turn and count > n_effects:
                        move_expansion(d, p, s, m, e, rng, which, r, corrected)
                    move_spread(d, p, s, m, e, rng, which, count, r, corrected)
                    if mixture is not None and has_turn:
                        move_mean_with_effects(d, p, s, m, e, rng, which, r, corrected)
            if mixture is not None:
                recentre(d, s, m)
        for k in range(data.kind.size):
            _move_outcome(d, p, s, m, e, rng, k, corrected, effects_only)
        if event is not None and not effects_only:
            move_hazard(d, s, e, rng)
        _record(s, m, e, draws[iteration // thin])
        if corrected is not None and turn >= 0 and (iteration + 1) % thin == 0:
            adapt(d, s, e, 2 / (turn + iteration // thin + 4))
    if effects_only:
        whiten(d, s)
