"""The time-to-event submodel: its likelihood, and the move of its own coefficients."""

import math

from numpy import ndarray
from numpy.random import Generator

from trajecta.glmm.kernels.algebra import (
    add_product,
    add_scaled,
    clear,
    copy_rows,
    dot,
    set_scaled,
    solve,
    solve_transposed,
)
from trajecta.glmm.kernels.layout import Data, Event, State
from trajecta.glmm.kernels.working import fresh_share
from trajecta.inference.compiled import exp, inlined, inner


@inner
def _fixed_parts(d: Data, e: Event, coefficients: ndarray) -> None:
    """Set ``e.links`` to their values with no effects."""
    for link in range(e.link_outcome.size):
        k = e.link_outcome[link]
        first = d.coefficient_start[k]
        copy_rows(e.links[link], e.link_offset[link])
        for a in range(d.coefficient_start[k + 1] - first):
            for g in range(e.base.shape[0]):
                add_scaled(e.links[link, g], coefficients[first + a], e.link_design[link, a, g])


@inner
def _combine(e: Event, hazard: ndarray, g: int, out: ndarray) -> None:
    n_columns = e.design.shape[0]
    clear(out)
    for a in range(hazard.size):
        add_scaled(out, hazard[a], e.design[a, g] if a < n_columns else e.links[a - n_columns, g])


@inlined
def _prepare(d: Data, e: Event, coefficients: ndarray) -> None:
    """Bring ``e.base`` and ``e.load`` up to date. NaN in ``e.seen`` says that the hazard moved."""
    current = True
    for a in range(coefficients.size):
        current &= coefficients[a] == e.seen[a]
    if current:
        return
    _fixed_parts(d, e, coefficients)
    for g in range(e.base.shape[0]):
        _combine(e, e.hazard, g, e.base[g])
        for r in range(e.load.shape[0] if math.isnan(e.seen[0]) else 0):
            clear(e.load[r, g])
            for link in range(e.link_outcome.size):
                if e.link_outcome[link] == d.effect_outcome[r]:
                    strength = e.hazard[e.design.shape[0] + link]
                    add_scaled(e.load[r, g], strength, e.link_design[link, d.effect_column[r], g])
    set_scaled(e.seen, 1.0, coefficients)


@inner
def set_log_hazard(d: Data, e: Event, coefficients: ndarray, effects: ndarray, g: int) -> None:
    _prepare(d, e, coefficients)
    set_scaled(e.log_hazard, 1.0, e.base[g])
    for r in range(effects.shape[0]):
        add_product(e.log_hazard, e.load[r, g], effects[r])


@inner
def _add_node(out: ndarray, eta: ndarray, happened: ndarray, exposure: ndarray) -> None:
    for i in range(out.size):
        out[i] += happened[i] * eta[i] - exposure[i] * exp(eta[i])


@inner
def event_log_likelihood(
    d: Data, e: Event, coefficients: ndarray, effects: ndarray, out: ndarray
) -> None:
    clear(out)
    for g in range(e.base.shape[0]):
        set_log_hazard(d, e, coefficients, effects, g)
        _add_node(out, e.log_hazard, e.happened[g], e.exposure[g])


@inner
def to_residuals(eta: ndarray, happened: ndarray, exposure: ndarray) -> float:
    """Replace log hazards by events less expected events. Return the log-likelihood."""
    result = 0.0
    for i in range(eta.size):
        expected = exposure[i] * exp(eta[i])
        result += happened[i] * eta[i] - expected
        eta[i] = happened[i] - expected
    return result


@inner
def _log_posterior(e: Event, hazard: ndarray, gradient: ndarray) -> float:
    """Also set the gradient, solved against the usual curvature's factor."""
    n_columns, result, eta = e.design.shape[0], 0.0, e.log_hazard
    for a in range(hazard.size):
        gradient[a] = -e.prior_precision[a] * (hazard[a] - e.prior_mean[a])
        result += 0.5 * gradient[a] * (hazard[a] - e.prior_mean[a])
    for g in range(e.base.shape[0]):
        _combine(e, hazard, g, eta)
        result += to_residuals(eta, e.happened[g], e.exposure[g])
        for a in range(hazard.size):
            gradient[a] += dot(eta, e.design[a, g] if a < n_columns else e.links[a - n_columns, g])
    solve(e.root, gradient, hazard.size)
    return result


@inner
def move_hazard(d: Data, s: State, e: Event, rng: Generator) -> None:
    """A Langevin step, which for a Gaussian posterior can be a fresh draw. It leaves the links'
    values in ``e.links``."""
    _fixed_parts(d, e, s.coefficients)
    for link in range(e.link_outcome.size):
        k = e.link_outcome[link]
        for r in range(d.effect_start[k], d.effect_start[k + 1]):
            for g in range(e.base.shape[0]):
                z = e.link_design[link, d.effect_column[r], g]
                add_product(e.links[link, g], z, s.effects[r])
    size = e.hazard.size
    here, there = s.vectors[0][:size], s.vectors[1][:size]
    step, new = s.vectors[2][:size], s.vectors[3][:size]
    current = _log_posterior(e, e.hazard, here)
    for _ in range(2):
        share = fresh_share(rng, True)
        drift = 1.0 - math.sqrt(1.0 - share * share)
        for a in range(size):
            step[a] = new[a] = drift * here[a] + share * rng.standard_normal()
        solve_transposed(e.root, new, size)
        add_scaled(new, 1.0, e.hazard)
        proposed = _log_posterior(e, new, there)
        gain = proposed - current
        for a in range(size):
            forth, back = step[a] - drift * here[a], step[a] + drift * there[a]
            gain += 0.5 * (forth * forth - back * back) / (share * share)
        if gain > -rng.standard_exponential():
            current = proposed
            set_scaled(e.hazard, 1.0, new)
            set_scaled(here, 1.0, there)
    e.seen[0] = math.nan
