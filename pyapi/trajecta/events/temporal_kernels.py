"""A chain that moves through the stages in continuous time, seen at visits.

Visits are sorted by subject and time. ``gap`` gives each visit's distance from the one before as
an index into the distinct gaps, and is -1 at a subject's first visit.
"""

import math

import numpy as np
from numba import njit

from trajecta.inference.compiled.linking import SelfContained

_kernel = njit(
    cache=True, pipeline_class=SelfContained, nogil=True, fastmath=True, error_model="numpy"
)

# No one visit can count for more than this against a stage, or its subject's paths could all
# underflow.
_FLOOR = -300.0


@_kernel
def transitions(rates: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """(gap, from, to), for gaps that rise.

    By uniformisation: a Poisson mixture of a jump matrix's powers. All its terms are positive, so
    equal or very different rates lose no accuracy. Each gap continues from the one before.
    """
    n, fastest = rates.size + 1, 0.0
    for rate in rates:
        fastest = max(fastest, rate)
    leave = np.zeros(n)
    for stage in range(n - 1):
        leave[stage] = rates[stage] / fastest
    result, term = np.empty((gaps.size, n, n)), np.empty((n, n))
    now, reached = np.zeros((n, n)), 0.0  # transposed, so that the inner loops are contiguous
    for stage in range(n):
        now[stage, stage] = 1.0
    for index in range(gaps.size):
        n_pieces = int(fastest * (gaps[index] - reached) / 100) + 1
        mean = fastest * (gaps[index] - reached) / n_pieces
        for _ in range(n_pieces):
            weight, count = math.exp(-mean), 0
            for b in range(n):
                for a in range(n):
                    term[b, a], now[b, a] = now[b, a], weight * now[b, a]
            while mean > 0 and (count < mean or weight > 1e-16 or (reached == 0 and count < n + 8)):
                count += 1
                weight *= mean / count
                for b in range(n - 1, -1, -1):
                    stay, arrive = 1 - leave[b], leave[b - 1] if b else 0.0
                    for a in range(b + 1):
                        term[b, a] = term[b, a] * stay + term[b - 1, a] * arrive
                        now[b, a] += weight * term[b, a]
        reached = gaps[index]
        for a in range(n):
            for b in range(n):
                result[index, a, b] = now[b, a]
    return result


@_kernel
def emissions(log_ratios: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, float]:
    """(visit, stage) likelihoods relative to each visit's highest, and the sum of those logs."""
    result, total = np.empty((len(log_ratios), order.size + 1)), 0.0
    for visit in range(len(result)):
        running, top, result[visit, 0] = 0.0, 0.0, 0.0
        for place in range(order.size):
            running += log_ratios[visit, order[place]]
            result[visit, place + 1], top = running, max(top, running)
        for stage in range(order.size + 1):
            result[visit, stage] = math.exp(max(result[visit, stage] - top, _FLOOR))
        total += top
    return result, total


@_kernel
def forward(
    emitted: np.ndarray, gap: np.ndarray, start: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each visit's stage given the visits so far, and the log-likelihood."""
    filtered, result, n = np.empty_like(emitted), 0.0, start.size
    for visit in range(len(emitted)):
        total, index = 1e-300, gap[visit]
        for b in range(n):
            prior = start[b] if index < 0 else 0.0
            for a in range(b + 1 if index >= 0 else 0):
                prior += filtered[visit - 1, a] * moves[index, a, b]
            filtered[visit, b] = prior * emitted[visit, b]
            total += filtered[visit, b]
        for b in range(n):
            filtered[visit, b] /= total
        result += math.log(total)
    return filtered, result


@_kernel
def smooth(
    filtered: np.ndarray, gap: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each visit's stage given all visits, and the log-likelihood's slope in each move."""
    smoothed, slopes, n = filtered.copy(), np.zeros_like(moves), filtered.shape[1]
    for visit in range(len(filtered) - 1, 0, -1):
        index = gap[visit]
        if index < 0:
            continue
        for a in range(n):
            smoothed[visit - 1, a] = 0.0
        for b in range(n):
            prior = 1e-300
            for a in range(b + 1):
                prior += filtered[visit - 1, a] * moves[index, a, b]
            for a in range(b + 1):
                slope = filtered[visit - 1, a] / prior * smoothed[visit, b]
                slopes[index, a, b] += slope
                smoothed[visit - 1, a] += slope * moves[index, a, b]
    return smoothed, slopes


@_kernel
def draw_paths(
    filtered: np.ndarray, gap: np.ndarray, moves: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """Joint draws of the stages, backwards from each last visit, as (draw, visit)."""
    paths, n = np.empty(uniform.shape, np.int64), filtered.shape[1]
    below = np.empty(n)
    for draw in range(len(uniform)):
        index, later = -1, 0
        for visit in range(len(filtered) - 1, -1, -1):
            total = 0.0
            for a in range(n):
                total += filtered[visit, a] * (1.0 if index < 0 else moves[index, a, later])
                below[a] = total
            later = 0
            for a in range(n - 1):
                later += below[a] < total * uniform[draw, visit]
            paths[draw, visit], index = later, gap[visit]
    return paths


@_kernel
def likeliest_paths(
    emitted: np.ndarray, gap: np.ndarray, start: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Viterbi's algorithm."""
    best, n = np.empty_like(emitted), start.size
    for visit in range(len(emitted)):
        top, index = 1e-300, gap[visit]
        for b in range(n):
            prior = start[b] if index < 0 else 0.0
            for a in range(b + 1 if index >= 0 else 0):
                prior = max(prior, best[visit - 1, a] * moves[index, a, b])
            best[visit, b] = prior * emitted[visit, b]
            top = max(top, best[visit, b])
        for b in range(n):
            best[visit, b] /= top
    path, index, later = np.zeros(len(emitted), np.int64), -1, 0
    for visit in range(len(emitted) - 1, -1, -1):
        top = 0.0
        for a in range(n):
            value = best[visit, a] * (1.0 if index < 0 else moves[index, a, later])
            if value > top * (1 + 1e-9):
                top, path[visit] = value, a
        index, later = gap[visit], path[visit]
    return path


@_kernel
def update_stays(
    log_stays: np.ndarray,
    path: np.ndarray,
    gap: np.ndarray,
    gaps: np.ndarray,
    moves: np.ndarray,
    prior: tuple[float, float, float],
    noise: np.ndarray,
    uniform: np.ndarray,
) -> np.ndarray:
    """Metropolis steps for each log mean stay, in place, given the stages at the visits. ``prior``
    is their mean, SD and lower limit. Returns the new moves."""
    counts, n = np.zeros_like(moves), log_stays.size
    left, seen = np.zeros(n + 1), np.zeros(n + 1)
    for visit in range(path.size):
        if gap[visit] >= 0:
            a, b = path[visit - 1], path[visit]
            counts[gap[visit], a, b] += 1
            seen[b] += 1
            for stage in range(a, b):
                left[stage] += 1
    rates = np.empty(n)
    for stage in range(n):
        rates[stage] = math.exp(-log_stays[stage])
    for turn in range(noise.size):
        stage = turn % n
        old = log_stays[stage]
        new = old + noise[turn] * 2.4 / math.sqrt(min(left[stage], seen[stage]) + 1)
        if new < prior[2]:
            continue
        rates[stage] = math.exp(-new)
        proposed = transitions(rates, gaps)
        gain = ((old - prior[0]) ** 2 - (new - prior[0]) ** 2) / (2 * prior[1] ** 2)
        for index in range(gaps.size):
            for a in range(stage + 1):
                for b in range(stage, n + 1):
                    if counts[index, a, b]:
                        ratio = max(proposed[index, a, b], 1e-300) / max(moves[index, a, b], 1e-300)
                        gain += counts[index, a, b] * math.log(ratio)
        if gain > math.log(1 - uniform[turn]):
            log_stays[stage], moves = new, proposed
        rates[stage] = math.exp(-log_stays[stage])
    return moves
