"""The true likelihood, and its *excess* over the working one.

A move that is reversible under the working model is accepted on its gain in excess.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from trajecta.glmm.kernels.algebra import (
    add_by_subject,
    add_scaled,
    add_to_rows,
    clear,
    dot,
    set_scaled,
    shift,
    subtract_product,
    take_where,
    total_gain,
)
from trajecta.glmm.kernels.hazard import event_log_likelihood
from trajecta.glmm.kernels.layout import ROW_TILE, TUNED, Data, Event, State
from trajecta.inference.compiled import call_likelihood, inlined, inner, shared

EVERY_OUTCOME: Any = np.int64(-1)
STEP = 1e-3  # of finite differences


@inner
def _predict_tile(
    d: Data, s: State, k: int, lo: int, hi: int, coefficients: ndarray, effects: ndarray
) -> None:
    eta, subject, first = s.eta[lo:hi], d.subject[lo:hi], d.coefficient_start[k]
    set_scaled(eta, 1.0, s.offset[lo:hi])
    for a in range(d.coefficient_start[k + 1] - first):
        if coefficients[first + a] != 0:
            add_scaled(eta, coefficients[first + a], d.design[a, lo:hi])
    for r in range(d.effect_start[k], d.effect_start[k + 1]):
        add_to_rows(eta, d.design[d.effect_column[r], lo:hi], subject, effects[r])


@shared
def predict(d: Data, s: State, k: int, coefficients: ndarray, effects: ndarray) -> None:
    """Fill in outcome k's part of the linear predictor."""
    for lo in range(d.row_start[k], d.row_start[k + 1], ROW_TILE):
        _predict_tile(d, s, k, lo, min(lo + ROW_TILE, d.row_start[k + 1]), coefficients, effects)


@inner
def row_log_likelihood(
    d: Data, k: int, lo: int, eta: ndarray, shape: ndarray, whole: bool, out: ndarray
) -> None:
    """``eta`` and ``out`` are rows of outcome k, from ``lo``. ``shape`` is that of all outcomes."""
    hi, own = lo + eta.size, shape[d.shape_start[k] : d.shape_start[k + 1]]
    call_likelihood(d.likelihood[k], d.y[lo:hi], d.side[lo:hi], eta, own, whole, out)


@inner
def _differences(below: ndarray, at: ndarray, above: ndarray) -> None:
    for j in range(at.size):
        slope, curvature = above[j] - below[j], 2 * at[j] - above[j] - below[j]
        below[j], at[j] = slope / (2 * STEP), max(1e-6, curvature / (STEP * STEP))


@inner
def row_derivatives(d: Data, s: State, k: int, effects: ndarray) -> None:
    """Put the slope and curvature of outcome k's log-likelihood first in ``s.by_row``."""
    lo, hi = d.row_start[k], d.row_start[k + 1]
    predict(d, s, k, s.coefficients, effects)
    eta = s.eta[lo:hi]
    shift(eta, -2 * STEP)
    for place in range(3):
        shift(eta, STEP)
        row_log_likelihood(d, k, lo, eta, s.shape, False, s.by_row[place, lo:hi])
    shift(eta, -STEP)
    _differences(s.by_row[0, lo:hi], s.by_row[1, lo:hi], s.by_row[2, lo:hi])


@inner
def _can_change(d: Data, k: int, only: int) -> bool:
    """Whether row k of the excess can change. The last is the event's."""
    return k == d.kind.size or (d.kind[k] == TUNED and (only == k or only < 0))


@inner
def _subtract_working(out: ndarray, eta: ndarray, pull: ndarray, weight: ndarray) -> None:
    for j in range(eta.size):
        out[j] -= eta[j] * (pull[j] - 0.5 * weight[j] * eta[j])


@shared
def excess(
    d: Data,
    s: State,
    e: Event | None,
    only: int,
    coefficients: ndarray,
    effects: ndarray,
    out: ndarray,
) -> None:
    for k in range(d.kind.size):
        if _can_change(d, k, only):
            clear(out[k])
            for lo in range(d.row_start[k], d.row_start[k + 1], ROW_TILE):
                hi = min(lo + ROW_TILE, d.row_start[k + 1])
                _predict_tile(d, s, k, lo, hi, coefficients, effects)
                eta, rows = s.eta[lo:hi], s.by_tile[0, : hi - lo]
                row_log_likelihood(d, k, lo, eta, s.shape, False, rows)
                _subtract_working(rows, eta, s.pull[lo:hi], s.weight[lo:hi])
                add_by_subject(out[k], d.subject[lo:hi], rows)
    if e is not None:
        event_log_likelihood(d, e, coefficients, effects, out[-1])
        for r in range(effects.shape[0]):
            subtract_product(out[-1], e.tilt[r], effects[r])
        shift(out[-1], -dot(e.coefficient_tilt, coefficients) / effects.shape[1])


@inlined
def accept_excess(
    d: Data, s: State, e: Event | None, only: int, coefficients: ndarray, threshold: float
) -> bool:
    """Say whether ``s.proposal`` gains more excess than the threshold; if so, keep the excess."""
    excess(d, s, e, only, coefficients, s.proposal, s.proposed_excess)
    gain = 0.0
    for k in range(s.excess.shape[0]):
        if _can_change(d, k, only):
            gain += total_gain(s.proposed_excess[k], s.excess[k])
    for k in range(s.excess.shape[0] if gain > threshold else 0):
        if _can_change(d, k, only):
            set_scaled(s.excess[k], 1.0, s.proposed_excess[k])
    return gain > threshold


@inlined
def add_excess_gains(d: Data, s: State, e: Event | None, out: ndarray) -> None:
    """Add each subject's gain under ``s.proposal``."""
    excess(d, s, e, EVERY_OUTCOME, s.coefficients, s.proposal, s.proposed_excess)
    for k in range(s.excess.shape[0]):
        if _can_change(d, k, EVERY_OUTCOME):
            add_scaled(out, 1.0, s.proposed_excess[k])
            add_scaled(out, -1.0, s.excess[k])


@inner
def keep_proposals(s: State, margin: ndarray) -> None:
    """For the subjects whose margin is positive."""
    for r in range(s.effects.shape[0]):
        take_where(s.effects[r], s.proposal[r], margin)
    for k in range(s.excess.shape[0]):
        take_where(s.excess[k], s.proposed_excess[k], margin)
