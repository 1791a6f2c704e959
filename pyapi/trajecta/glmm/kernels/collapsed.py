"""Moves under the working model, with the effects integrated out or drawn whole."""

import math

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_gram_block,
    add_scaled,
    cholesky,
    clear,
    copy_rows,
    multiply,
    scale,
    set_scaled,
    solve_transposed,
    subtract_product,
)
from trajecta.glmm.kernels.layout import LANES, SUBJECT_TILE, Data, Event, Mixture, Prior, State
from trajecta.glmm.kernels.likelihood import (
    EVERY_OUTCOME,
    accept_excess,
    add_excess_gains,
    keep_proposals,
)
from trajecta.glmm.kernels.variates import add_exponentials, add_normals
from trajecta.glmm.kernels.working import colour, fresh_share, set_own_pulls
from trajecta.inference.compiled import inlined, inner


@inlined
def _add_explained(d: Data, s: State, lo: int, hi: int, out: ndarray) -> None:
    """Add the cross-products that these subjects' effects explain. The response comes first."""
    count = hi - lo
    for r in range(s.effects.shape[0]):
        k = d.effect_outcome[r]
        first, used = d.coefficient_start[k], d.coefficient_start[k + 1]
        # Columns of later outcomes are zero in this row, and stay as they were allocated.
        for a in range(-1, used):
            column = s.whitened[r, a + 1, :count]
            if 0 <= a < first:
                clear(column)
            else:
                set_scaled(column, s.noise_precision[k], s.zwx[r, max(a - first, -1), lo:hi])
            if a < 0:
                add_scaled(column, 1.0, s.other_pull[r, lo:hi])
            for c in range(r):
                if a < d.coefficient_start[d.effect_outcome[c] + 1]:
                    subtract_product(column, s.cholesky[r, c, lo:hi], s.whitened[c, a + 1])
            multiply(column, s.cholesky[r, r, lo:hi])
            for i in range(count, count + -count % LANES):  # whole vectors are faster
                s.whitened[r, a + 1, i] = 0.0
        for a in range(0, used + 1, 4):
            for b in range(0, a + 1, 4):
                add_gram_block(out, s.whitened[r], a, b, count + -count % LANES)


@inner
def move_coefficients(
    d: Data,
    p: Prior,
    s: State,
    m: Mixture | None,
    e: Event | None,
    rng: Generator,
    corrected: bool | None,
) -> None:
    """Draw all coefficients with the effects integrated out; the effects follow them."""
    size, n_subjects = s.coefficients.size, s.effects.shape[1]
    schur, explained, new = s.matrices[0], s.matrices[1], s.vectors[0][:size]
    for a in range(size + 1):
        clear(schur[a])
        clear(explained[a])
    for lo in range(0, n_subjects, SUBJECT_TILE):
        _add_explained(d, s, lo, min(lo + SUBJECT_TILE, n_subjects), explained)
    for k in range(d.kind.size):
        first, noise = d.coefficient_start[k], s.noise_precision[k]
        for a in range(first, d.coefficient_start[k + 1]):
            for b in range(first, a + 1):
                schur[a, b] = noise * s.xwx[b, a - first]
            schur[a, a] += p.precision[a]
            schur[size, a] = noise * s.xwx[a, -1] + p.precision[a] * p.mean[a]
            if e is not None:
                schur[size, a] += e.coefficient_tilt[a]
    if m is not None:  # the coefficient moves every class's mean, and each has the prior
        for r in range(s.effects.shape[0]):
            a = d.coefficient_start[d.effect_outcome[r]] + d.effect_column[r]
            others = m.weights.size - 1
            schur[a, a] += others * p.precision[a]
            schur[size, a] += others * p.precision[a] * p.mean[a]
            for c in range(m.weights.size):
                schur[size, a] -= p.precision[a] * m.means[c, r]
    for a in range(size):
        schur[size, a] -= explained[a + 1, 0]
        for b in range(a + 1):
            schur[a, b] -= explained[a + 1, b + 1]
    cholesky(schur, size)
    share = fresh_share(rng, corrected)
    kept = math.sqrt(1.0 - share * share)
    for a in range(size):
        new[a] = (1.0 - kept) * schur[size, a] + share * rng.standard_normal()
    solve_transposed(schur, new, size)
    for a in range(size):
        new[a] += kept * s.coefficients[a]
    set_own_pulls(d, s, new)
    if corrected is not None and corrected:
        colour(d, s, s.proposal)
        if not accept_excess(d, s, e, EVERY_OUTCOME, new, -rng.standard_exponential()):
            set_own_pulls(d, s, s.coefficients)
            return
        copy_rows(s.effects, s.proposal)
    set_scaled(s.coefficients, 1.0, new)


@inner
def move_effects(
    d: Data, s: State, e: Event | None, rng: Generator, corrected: bool | None
) -> None:
    share = fresh_share(rng, corrected)
    kept = math.sqrt(1.0 - share * share)
    for r in range(s.effects.shape[0]):
        scale(s.white[r], kept)
        add_normals(s.white[r], share, rng)
    colour(d, s, s.proposal if corrected is not None and corrected else s.effects)
    if corrected is not None and corrected:
        margin = s.by_subject[0]
        clear(margin)
        add_exponentials(margin, rng)
        add_excess_gains(d, s, e, margin)
        keep_proposals(s, margin)
