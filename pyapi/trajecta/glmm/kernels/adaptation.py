"""Fitting the working likelihoods: in tuning, and to each draw of a forecast."""

import math

from trajecta.glmm.kernels.algebra import (
    add_product,
    dot,
    scale,
    solve_each_transposed,
)
from trajecta.glmm.kernels.hazard import set_log_hazard, to_residuals
from trajecta.glmm.kernels.layout import TUNED, Data, Event, State
from trajecta.glmm.kernels.likelihood import row_derivatives
from trajecta.glmm.kernels.working import whitened_mean
from trajecta.inference.compiled import inner

REACH = 3.0  # of a Newton step, where the likelihood is nearly straight


@inner
def adapt(d: Data, s: State, e: Event | None, share: float) -> None:
    """A row's weight is its mean curvature, and its working slope at its mean predictor is its
    mean slope. The event's working likelihood has its mean slope, and no curvature."""
    for k in range(d.kind.size):
        if d.kind[k] == TUNED:
            row_derivatives(d, s, k, s.effects)
            for j in range(d.row_start[k], d.row_start[k + 1]):
                slope = s.pull[j] - s.weight[j] * s.mean_eta[j]
                slope += share * (s.by_row[0, j] - slope)
                s.weight[j] += share * (s.by_row[1, j] - s.weight[j])
                s.mean_eta[j] += share * (s.eta[j] - s.mean_eta[j])
                s.pull[j] = slope + s.weight[j] * s.mean_eta[j]
    if e is not None:
        for r in range(e.tilt.shape[0]):
            scale(e.tilt[r], 1.0 - share)
        scale(e.coefficient_tilt, 1.0 - share)
        for g in range(e.base.shape[0]):
            set_log_hazard(d, e, s.coefficients, s.effects, g)
            residual = e.log_hazard
            to_residuals(residual, e.happened[g], e.exposure[g])
            scale(residual, share)
            for r in range(e.tilt.shape[0]):
                add_product(e.tilt[r], residual, e.load[r, g])
            for link in range(e.link_outcome.size):
                k, strength = e.link_outcome[link], e.hazard[e.design.shape[0] + link]
                first = d.coefficient_start[k]
                for a in range(d.coefficient_start[k + 1] - first):
                    slope = strength * dot(residual, e.link_design[link, a, g])
                    e.coefficient_tilt[first + a] += slope


@inner
def mend_misfits(d: Data, s: State) -> bool:
    """Expand afresh the rows whose working slope is far out at the working mode. Say if any were.

    An outlying patient's mode can move a long way from one population draw to the next.
    """
    whitened_mean(d, s, s.proposal)
    solve_each_transposed(s.cholesky, s.proposal)
    mended = False
    for k in range(d.kind.size):
        if d.kind[k] == TUNED:
            row_derivatives(d, s, k, s.proposal)
            for j in range(d.row_start[k], d.row_start[k + 1]):
                slope, curvature = s.by_row[0, j], s.by_row[1, j]
                misfit = slope - s.pull[j] + s.weight[j] * s.eta[j]
                if abs(misfit) > 1.0 + 2.0 * math.sqrt(max(curvature, s.weight[j])):
                    mended = True
                    s.weight[j] = max(curvature, min(s.weight[j], abs(slope) / REACH))
                    s.pull[j] = slope + s.weight[j] * s.eta[j]
    return mended
