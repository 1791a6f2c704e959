"""The working Gaussian model, under which the effects can be integrated out.

Each observation has the working likelihood exp(pull * eta - weight * eta^2 / 2). It is exact for
Gaussian outcomes, and for Bernoulli ones given their Polya-Gamma weights.
"""

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_by_subject,
    add_product,
    add_scaled,
    clear,
    dot,
    factor_each,
    fill,
    scale,
    set_product,
    set_scaled,
    solve_each,
    solve_each_transposed,
    subtract_product,
)
from trajecta.glmm.kernels.layout import POLYA_GAMMA, ROW_TILE, Data, Event, Mixture, State
from trajecta.glmm.kernels.polya_gamma import polya_gamma
from trajecta.inference.compiled import inlined, inner, shared


@inlined
def _add_cross_products(d: Data, s: State, k: int, lo: int, hi: int) -> None:
    first = d.coefficient_start[k]
    width = d.coefficient_start[k + 1] - first
    weighted, product = s.by_tile[0, : hi - lo], s.by_tile[1, : hi - lo]
    for a in range(width + 1):
        if a < width:
            column = a
            set_product(weighted, s.weight[lo:hi], d.design[a, lo:hi])
        else:
            column = s.xwx.shape[1] - 1
            set_scaled(weighted, 1.0, s.pull[lo:hi])
            subtract_product(weighted, s.weight[lo:hi], s.offset[lo:hi])
            s.squares[k] += dot(weighted, weighted)
        for b in range(min(a + 1, width)):
            s.xwx[first + b, column] += dot(weighted, d.design[b, lo:hi])
        for r in range(d.effect_start[k], d.effect_start[k + 1]):
            set_product(product, weighted, d.design[d.effect_column[r], lo:hi])
            add_by_subject(s.zwx[r, column], d.subject[lo:hi], product)


@inner
def refresh(d: Data, s: State, rng: Generator, everything: bool) -> None:
    """Draw Polya-Gamma weights at ``s.eta`` and update the cross-products that they enter."""
    for k in range(d.kind.size):
        if d.kind[k] != POLYA_GAMMA and not everything:
            continue
        s.squares[k] = 0.0
        for a in range(d.coefficient_start[k], d.coefficient_start[k + 1]):
            clear(s.xwx[a])
        for r in range(d.effect_start[k], d.effect_start[k + 1]):
            for a in range(s.zwx.shape[1]):
                clear(s.zwx[r, a])
        for lo in range(d.row_start[k], d.row_start[k + 1], ROW_TILE):
            hi = min(lo + ROW_TILE, d.row_start[k + 1])
            if d.kind[k] == POLYA_GAMMA:
                polya_gamma(rng, s.eta[lo:hi], s.weight[lo:hi], s)
            _add_cross_products(d, s, k, lo, hi)


@inner
def _set_by_class(out: ndarray, values: ndarray, member: ndarray) -> None:
    for i in range(out.size):
        out[i] = values[member[i]]


@shared
def factorise(d: Data, s: State, m: Mixture | None, e: Event | None) -> None:
    """Factor each subject's posterior precision, and set ``s.other_pull``."""
    for r in range(s.effects.shape[0]):
        k = d.effect_outcome[r]
        for c in range(r + 1):
            entry = s.cholesky[r, c]
            if m is None:
                fill(entry, s.precision[0, r, c])
            else:
                for which in range(m.weights.size):
                    m.by_class[which] = s.precision[which, r, c]
                _set_by_class(entry, m.by_class, m.member)
            if d.effect_outcome[c] == k:
                add_scaled(entry, s.noise_precision[k], s.zwx[r, d.effect_column[c]])
        if m is None:
            clear(s.other_pull[r])
        else:
            for which in range(m.weights.size):
                m.by_class[which] = dot(s.precision[which, r], m.means[which])
            _set_by_class(s.other_pull[r], m.by_class, m.member)
        if e is not None:
            add_scaled(s.other_pull[r], 1.0, e.tilt[r])
    factor_each(s.cholesky)


@shared
def set_own_pulls(d: Data, s: State, coefficients: ndarray) -> None:
    """The functions below work under the coefficients last given here."""
    for r in range(s.effects.shape[0]):
        k, pull = d.effect_outcome[r], s.own_pull[r]
        first = d.coefficient_start[k]
        set_scaled(pull, 1.0, s.zwx[r, -1])
        for a in range(first, d.coefficient_start[k + 1]):
            add_scaled(pull, -coefficients[a], s.zwx[r, a - first])


@inner
def whitened_mean(d: Data, s: State, out: ndarray) -> None:
    for r in range(out.shape[0]):
        set_scaled(out[r], s.noise_precision[d.effect_outcome[r]], s.own_pull[r])
        add_scaled(out[r], 1.0, s.other_pull[r])
    solve_each(s.cholesky, out)


@inner
def _ratio_less(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] = a[i] / b[i] - out[i]


@inner
def whiten(d: Data, s: State) -> None:
    """Set ``s.white`` from the effects."""
    whitened_mean(d, s, s.white)
    for r in range(s.effects.shape[0]):
        _ratio_less(s.white[r], s.effects[r], s.cholesky[r, r])
        for c in range(r + 1, s.effects.shape[0]):
            add_product(s.white[r], s.cholesky[c, r], s.effects[c])


@shared
def colour(d: Data, s: State, out: ndarray) -> None:
    """Set ``out`` to the effects that ``s.white`` stands for."""
    whitened_mean(d, s, out)
    for r in range(out.shape[0]):
        add_scaled(out[r], 1.0, s.white[r])
    solve_each_transposed(s.cholesky, out)


@inner
def effect_gradient(d: Data, s: State, e: Event | None, r: int, out: ndarray) -> None:
    """Of each subject's working log-likelihood, in effect r."""
    k = d.effect_outcome[r]
    set_scaled(out, 1.0, s.own_pull[r])
    for c in range(d.effect_start[k], d.effect_start[k + 1]):
        subtract_product(out, s.zwx[r, d.effect_column[c]], s.effects[c])
    scale(out, s.noise_precision[k])
    if e is not None:
        add_scaled(out, 1.0, e.tilt[r])


@inner
def fresh_share(rng: Generator, corrected: bool | None) -> float:
    """Mostly propose a fresh draw; shorter steps escape where the working model is poor."""
    return rng.random() if corrected is not None and corrected and rng.random() < 0.3 else 1.0
