"""The sweep that both searches and samples orders of events, for any mixture of subtypes.

An event is a *step*, which multiplies a row's likelihood by a fixed ratio, or a knot of a *ramp*,
a z-score's piecewise linear course. Between two events every ramp is straight, so a row's
log-likelihood is a quadratic in the stage. Each event changes its three coefficients, and all
stages cost O(rows x events) whatever the number of biomarkers.

Rows lie in blocks of ``WIDTH``, and the inner loops run over a block so that they vectorise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from trajecta.inference.compiled.linking import SelfContained

WIDTH = 128
MAX_DRIFT = 300.0  # how far, in logs, weights may be multiplied before they are recomputed
_NOTHING = -1e300  # stands for log 0, since the kernels assume finite numbers
_WINDOW = 4

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # compiles sooner
_UNCOUNTED: dict[str, Any] = {"_nrt": False}
_kernel = njit(cache=True, pipeline_class=SelfContained, **_OPTIONS)
_helper = njit(**_OPTIONS, **_INNER)
# For helpers that allocate nothing. Counting references to their arrays would take half the time.
_leaf = njit(**_OPTIONS, **_INNER, **_UNCOUNTED)


class Arrays(NamedTuple):
    values: np.ndarray  # (block, feature, row): the ramps' z-scores, then the steps' log ratios
    seen: np.ndarray  # (block, ramp, row): 1 where measured. Gaps and padding are 0 in both.
    feature: np.ndarray  # this and the rest are by event
    before: np.ndarray  # the same biomarker's previous event, or -1
    after: np.ndarray
    z: np.ndarray
    z_max: np.ndarray
    size: np.ndarray  # a step's largest absolute log ratio


class Plan(NamedTuple):
    greedy: bool  # take the best place, where the sampler draws one
    given_stages: bool  # move events given drawn stages: cheap, but short-sighted
    stepwise: bool  # there are only steps, so all of an event's places can be scored at once
    proposal_rate: float  # exact moves per subtype and sweep. If stepwise or greedy, 1 means all.
    tolerated_drop: float  # a greedy move looks no further once it has lost this much
    patience: int  # a greedy run ends after this many sweeps without gain


@_helper
def _exp(x: float) -> float:
    """For x <= 0, to 13 digits. Unlike the C library's, it vectorises."""
    x = max(x, -700.0)
    n = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - n * 0.6931471805599453
    tail = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * tail)))))
    return series * np.int64((np.int64(np.int32(n)) + 1023) << 52).view(np.float64)


@_leaf
def _sum_of_logs(positive: np.ndarray) -> float:
    """Multiplies mantissas and adds exponents, to take one logarithm per block."""
    product, exponent = 1.0, np.int64(0)
    for j in range(WIDTH):
        bits = np.float64(positive[j]).view(np.int64)
        exponent += (bits >> 52) - 1023
        product *= np.int64((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000).view(np.float64)
    return math.log(product) + exponent * 0.6931471805599453


@_leaf
def _below(rng: np.random.Generator, count: int) -> int:
    return int(rng.random() * count)


@_helper
def _locate(order: np.ndarray) -> np.ndarray:
    place = np.empty_like(order)
    for index in range(order.size):
        place[order[index]] = index
    return place


@_leaf
def _move(order: np.ndarray, place: np.ndarray, event: int, target: int) -> None:
    direction = 1 if target > place[event] else -1
    for index in range(place[event], target, direction):
        order[index] = order[index + direction]
        place[order[index]] = index
    order[target], place[event] = event, target


@_leaf
def _allowed(a: Arrays, place: np.ndarray, event: int) -> tuple[int, int]:
    """The first and last places that keep the biomarker's levels in order."""
    before, after = a.before[event], a.after[event]
    return (0 if before < 0 else place[before] + 1), (place.size if after < 0 else place[after]) - 1


@_leaf
def _considered(
    a: Arrays, place: np.ndarray, event: int, greedy: bool, rng: np.random.Generator
) -> tuple[int, int]:
    """Far places are seldom drawn, so the sampler mostly looks within a random window."""
    low, high = _allowed(a, place, event)
    if greedy or high - low < 2 * _WINDOW or rng.random() < 0.15:
        return low, high
    width = _WINDOW + place.size // 10
    start = place[event] - _below(rng, width)
    return max(low, start), min(high, start + width - 1)


@_leaf
def _choose(
    scores: np.ndarray, low: int, high: int, now: int, greedy: bool, rng: np.random.Generator
) -> int:
    best = now
    for index in range(low, high + 1):
        if scores[index] > scores[best] + 1e-9:
            best = index
    if greedy:
        return best
    top, total = scores[best], 0.0
    for index in range(low, high + 1):
        total += _exp(scores[index] - top)
        scores[index] = total
    total *= rng.random()
    while low < high and scores[low] < total:
        low += 1
    return low


@_leaf
def _line(
    z: np.ndarray, z_max: np.ndarray, place: np.ndarray, first: int, second: int
) -> tuple[int, int, float, float]:
    """A ramp between two of its events, -1 being an end: its stages, intercept and slope."""
    start, low = (0, 0.0) if first < 0 else (place[first] + 1, z[first])
    end, high = (place.size + 1, z_max[first]) if second < 0 else (place[second] + 1, z[second])
    slope = (high - low) / (end - start)
    return start, end, low + slope * (0.5 - start), slope


@_kernel
def weigh(
    a: Arrays,
    order: np.ndarray,
    log_share: float,
    rival: np.ndarray,
    weights: np.ndarray,
    top: np.ndarray,
    total: np.ndarray,
) -> float:
    """The log-likelihood of one subtype beside its ``rival``, the log of all the others.

    Fills ``weights`` (block, stage, row) and their ``total`` with the rival, both divided by
    ``exp(top)``. If ``weights`` has one block, that is reused.
    """
    n, n_ramps, place = order.size, a.seen.shape[1], _locate(order)
    values, seen = a.values, a.seen
    lines = np.zeros((n_ramps + n, 4))  # intercept and slope, before and after
    for event in range(n):
        if a.feature[event] < n_ramps:
            at = n_ramps + place[event]
            _, _, lines[at, 0], lines[at, 1] = _line(a.z, a.z_max, place, a.before[event], event)
            _, _, lines[at, 2], lines[at, 3] = _line(a.z, a.z_max, place, event, a.after[event])
            if a.before[event] < 0:
                lines[a.feature[event], 2], lines[a.feature[event], 3] = lines[at, 0], lines[at, 1]
    constant, linear, square = np.empty(WIDTH), np.empty(WIDTH), np.empty(WIDTH)
    peak, summed, result = np.empty(WIDTH), np.empty(WIDTH), 0.0
    for block in range(len(values)):
        out = weights[block % len(weights)]
        for j in range(WIDTH):
            constant[j], linear[j], square[j], peak[j] = log_share, 0.0, 0.0, rival[block, j]
        for at in range(-1, n_ramps + n):
            stage = at - n_ramps + 1
            feature = a.feature[order[stage - 1]] if stage > 0 else at
            if feature >= n_ramps:
                for j in range(WIDTH):
                    constant[j] += values[block, feature, j]
            elif at >= 0:
                a0, s0, a1, s1 = lines[at, 0], lines[at, 1], lines[at, 2], lines[at, 3]
                aa, as_, ss = (a1 * a1 - a0 * a0) / 2, a1 * s1 - a0 * s0, (s1 * s1 - s0 * s0) / 2
                for j in range(WIDTH):
                    x, measured = values[block, feature, j], seen[block, feature, j]
                    constant[j] += x * (a1 - a0) - measured * aa
                    linear[j] += x * (s1 - s0) - measured * as_
                    square[j] -= measured * ss
            if stage >= 0:
                for j in range(WIDTH):
                    value = constant[j] + stage * (linear[j] + stage * square[j])
                    out[stage, j], peak[j] = value, max(peak[j], value)
        for j in range(WIDTH):
            summed[j] = _exp(rival[block, j] - peak[j])
        for stage in range(n + 1):
            for j in range(WIDTH):
                weight = _exp(out[stage, j] - peak[j])
                out[stage, j] = weight
                summed[j] += weight
        for j in range(WIDTH):
            top[block, j], total[block, j] = peak[j], summed[j]
            result += peak[j]
        result += _sum_of_logs(summed)
    return result


@_helper
def _score_places(
    weights: np.ndarray,
    rest: np.ndarray,
    ratio: np.ndarray,
    now: int,
    low: int,
    high: int,
    later: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The log-likelihood with a step at each place, from sums over the stages on either side.

    Nothing is subtracted, so nothing cancels.
    """
    n = weights.shape[1] - 1
    earlier, inverse, total = np.empty(WIDTH), np.empty(WIDTH), np.empty(WIDTH)
    for target in range(low, high + 1):
        scores[target] = 0.0
    for block in range(len(weights)):
        w, r = weights[block], ratio[block]
        for j in range(WIDTH):
            earlier[j], inverse[j], later[high + 1, j] = rest[block, j], 1 / r[j], 0.0
        for stage in range(n + 1):
            if stage < low or stage > high + 1:
                for j in range(WIDTH):
                    earlier[j] += w[stage, j]
        for target in range(high, low - 1, -1):
            if target >= now:
                for j in range(WIDTH):
                    later[target, j] = later[target + 1, j] + w[target + 1, j]
            else:
                for j in range(WIDTH):
                    later[target, j] = later[target + 1, j] + w[target, j] * r[j]
        for target in range(low, high + 1):
            if target <= now:
                for j in range(WIDTH):
                    earlier[j] += w[target, j]
            else:
                for j in range(WIDTH):
                    earlier[j] += w[target + 1, j] * inverse[j]
            for j in range(WIDTH):
                total[j] = earlier[j] + later[target, j]
            scores[target] += _sum_of_logs(total)


@_helper
def _place_steps(
    a: Arrays,
    ratios: np.ndarray,
    order: np.ndarray,
    log_share: float,
    rival: np.ndarray,
    weights: np.ndarray,
    greedy: bool,
    rng: np.random.Generator,
) -> None:
    """Place each step by its full conditional, with stages and subtypes summed out."""
    n, place, drift = order.size, _locate(order), 2 * MAX_DRIFT
    top, rest = np.empty_like(rival), np.empty_like(rival)
    scores, later, first = np.empty(n), np.empty((n + 1, WIDTH)), _below(rng, n)
    for turn in range(n):
        event = (first + turn) % n
        now, (low, high) = place[event], _considered(a, place, event, greedy, rng)
        if low == high:
            continue
        if drift + a.size[event] > MAX_DRIFT:
            weigh(a, order, log_share, rival, weights, top, rest)
            for block in range(len(rest)):
                for j in range(WIDTH):
                    rest[block, j] = _exp(rival[block, j] - top[block, j])
            drift = 0.0
        ratio = ratios[event]
        _score_places(weights, rest, ratio, now, low, high, later, scores)
        target = _choose(scores, low, high, now, greedy, rng)
        if target == now:
            continue
        for block in range(len(weights)):
            for stage in range(now + 1, target + 1):
                for j in range(WIDTH):
                    weights[block, stage, j] = weights[block, stage + 1, j] / ratio[block, j]
            for stage in range(now, target, -1):
                for j in range(WIDTH):
                    weights[block, stage, j] = weights[block, stage - 1, j] * ratio[block, j]
        drift += a.size[event]
        _move(order, place, event, target)


@_helper
def _propose_places(
    a: Arrays,
    order: np.ndarray,
    log_share: float,
    rival: np.ndarray,
    current: float,
    n_proposals: int,
    plan: Plan,
    rng: np.random.Generator,
) -> bool:
    """Moves of any event, each scored afresh with stages and subtypes summed out."""
    n, place, changed = order.size, _locate(order), False
    weights, top, total = np.empty((1, n + 1, WIDTH)), np.empty_like(rival), np.empty_like(rival)
    first = _below(rng, n)
    for turn in range(2 * n if plan.greedy else n_proposals):
        if plan.greedy:
            event, step = (first + turn // 2) % n, 2 * (turn % 2) - 1
        else:  # symmetric, and mostly near
            event, step = _below(rng, n), (2 * _below(rng, 2) - 1) * int(n ** (rng.random() ** 3))
        best, (low, high) = place[event], _allowed(a, place, event)
        while low <= place[event] + step <= high:
            _move(order, place, event, place[event] + step)
            gain = weigh(a, order, log_share, rival, weights, top, total) - current
            if gain > (1e-7 if plan.greedy else math.log(1 - rng.random())):
                best, current, changed = place[event], current + gain, True
            if not plan.greedy or gain < -plan.tolerated_drop:
                break
        _move(order, place, event, best)
    return changed


@_helper
def _draw_stages(
    a: Arrays, weights: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each row's subtype and stage. Returns running sums over stages k, by subtype and
    feature, of x, kx, 1, k and k squared."""
    n_subtypes, n_blocks, n_stages, _ = weights.shape
    n_features, n_ramps = a.values.shape[1], a.seen.shape[1]
    cells = np.zeros((2, n_features, n_subtypes * n_stages))
    left, cell = np.empty(WIDTH), np.empty(WIDTH, np.int64)
    for block in range(n_blocks):
        for j in range(WIDTH):
            left[j], cell[j] = rng.random(), 0
        for flat in range(n_subtypes * n_stages - 1):
            subtype, stage = flat // n_stages, flat % n_stages
            for j in range(WIDTH):
                left[j] -= weights[subtype, block, stage, j] * scale[subtype, block, j]
                cell[j] += left[j] > 0
        for feature in range(n_features):
            for j in range(WIDTH):
                cells[0, feature, np.uint64(cell[j])] += a.values[block, feature, j]
                if feature < n_ramps:
                    cells[1, feature, np.uint64(cell[j])] += a.seen[block, feature, j]
    sums = np.zeros((n_subtypes, n_features, n_stages + 1, 5))
    for subtype in range(n_subtypes):
        for feature in range(n_features):
            for k in range(n_stages):
                flat = subtype * n_stages + k
                x, count = cells[0, feature, flat], cells[1, feature, flat]
                for term, value in enumerate((x, k * x, count, k * count, k * k * count)):
                    sums[subtype, feature, k + 1, term] = sums[subtype, feature, k, term] + value
    return sums


@_leaf
def _place_given_stages(
    a: Arrays,
    order: np.ndarray,
    place: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
    greedy: bool,
    rng: np.random.Generator,
) -> None:
    """Place each event by its full conditional given the stages, at no cost per row."""
    n, n_ramps, first = order.size, a.seen.shape[1], _below(rng, order.size)
    feature, before, after, z, z_max = a.feature, a.before, a.after, a.z, a.z_max

    def part(event: int) -> float:
        """The terms of the log-likelihood that depend on this event's place."""
        f, result = feature[event], 0.0
        if f >= n_ramps:
            return -sums[f, place[event] + 1, 0]
        for one, other in ((before[event], event), (event, after[event])):
            i, j, level, slope = _line(z, z_max, place, one, other)
            result += level * (sums[f, j, 0] - sums[f, i, 0])
            result += slope * (sums[f, j, 1] - sums[f, i, 1])
            result -= level * level * (sums[f, j, 2] - sums[f, i, 2]) / 2
            result -= level * slope * (sums[f, j, 3] - sums[f, i, 3])
            result -= slope * slope * (sums[f, j, 4] - sums[f, i, 4]) / 2
        return result

    for turn in range(n):
        event = (first + turn) % n
        now, (low, high) = place[event], _considered(a, place, event, greedy, rng)
        _move(order, place, event, low)
        passed, scores[low] = 0.0, part(event)
        for target in range(low + 1, high + 1):
            neighbour = order[target]
            passed -= part(neighbour)
            order[target - 1], order[target] = neighbour, event
            place[neighbour], place[event] = target - 1, target
            passed += part(neighbour)
            scores[target] = passed + part(event)
        _move(order, place, event, _choose(scores, low, high, now, greedy, rng))


@_leaf
def _mix(
    top: np.ndarray, total: np.ndarray, shares: np.ndarray, peak: np.ndarray, absent: np.int64
) -> float:
    """Put the subtypes' likelihoods on one scale, ``peak``, whose sum is returned."""
    result = 0.0
    for block in range(len(peak)):
        for j in range(WIDTH):
            peak[block, j] = _NOTHING
        for subtype in range(len(top)):
            if subtype != absent:
                for j in range(WIDTH):
                    peak[block, j] = max(peak[block, j], top[subtype, block, j])
        for subtype in range(len(top)):
            for j in range(WIDTH):
                relative = _exp(min(top[subtype, block, j] - peak[block, j], 0.0))
                shares[subtype, block, j] = (
                    relative * total[subtype, block, j] * (subtype != absent)
                )
        for j in range(WIDTH):
            result += peak[block, j]
    return result


@_leaf
def _blend(shares: np.ndarray, fractions: np.ndarray, blend: np.ndarray) -> float:
    result = 0.0
    for block in range(len(blend)):
        for j in range(WIDTH):
            blend[block, j] = 1e-300
        for subtype in range(fractions.size):
            fraction = fractions[subtype]
            for j in range(WIDTH):
                blend[block, j] += fraction * shares[subtype, block, j]
        result += _sum_of_logs(blend[block])
    return result


@_leaf
def _update_fractions(
    shares: np.ndarray,
    fractions: np.ndarray,
    blend: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
) -> None:
    """EM if greedy; otherwise Metropolis transfers between two subtypes, under a flat prior."""
    n, current = fractions.size, _blend(shares, fractions, blend)
    for _ in range((3 if plan.given_stages else 100) if plan.greedy else 4 * (n - 1)):
        if plan.greedy:
            for subtype in range(n):
                members = 0.0
                for block in range(len(blend)):
                    for j in range(WIDTH):
                        members += shares[subtype, block, j] / blend[block, j]
                fractions[subtype] = max(fractions[subtype] * members / blend.size, 1e-12)
            previous, current = current, _blend(shares, fractions, blend)
            if current < previous + 1e-9:
                break
            continue
        giver = _below(rng, n)
        taker = (giver + 1 + _below(rng, n - 1)) % n
        amount = (2 * rng.random() - 1) * min(1.0, 2 * 8 ** rng.random() / math.sqrt(blend.size))
        given, taken = fractions[giver], fractions[taker]
        if -taken < amount < given:
            fractions[giver], fractions[taker] = given - amount, taken + amount
            proposed = _blend(shares, fractions, blend)
            if proposed - current > math.log(1 - rng.random()):
                current = proposed
            else:
                fractions[giver], fractions[taker] = given, taken


@_kernel
def sweep(
    a: Arrays,
    ratios: np.ndarray,
    orders: np.ndarray,
    fractions: np.ndarray,
    plan: Plan,
    n_draws: int,
    thin: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Update ``orders`` and ``fractions`` in place. Each row of the result holds the orders, the
    fractions and the log-likelihood up to a constant. ``ratios`` is (event, block, row)."""
    (n_subtypes, n), shape = orders.shape, (len(orders), len(a.values), WIDTH)
    weights = np.empty((n_subtypes, len(a.values), n + 1, WIDTH))
    top, total, shares = np.empty(shape), np.empty(shape), np.empty(shape)
    peak, blend, alone = np.empty(shape[1:]), np.empty(shape[1:]), np.full(shape[1:], _NOTHING)
    draws, nobody = np.empty((n_draws, orders.size + n_subtypes + 1)), np.int64(-1)
    for c in range(n_subtypes):
        weigh(a, orders[c], 0.0, alone, weights[c], top[c], total[c])
    best, stale, scores = _NOTHING, 0, np.empty(n)
    for iteration in range(n_draws * thin):
        if plan.given_stages:
            _mix(top, total, shares, peak, nobody)
            _blend(shares, fractions, blend)
            for c in range(n_subtypes):
                for block in range(len(blend)):
                    for j in range(WIDTH):
                        shares[c, block, j] *= fractions[c] / (blend[block, j] * total[c, block, j])
            sums = _draw_stages(a, weights, shares, rng)
            for c in range(n_subtypes):
                place = _locate(orders[c])
                _place_given_stages(a, orders[c], place, sums[c], scores, plan.greedy, rng)
                weigh(a, orders[c], 0.0, alone, weights[c], top[c], total[c])
        count = int(plan.proposal_rate + rng.random())
        for c in range(n_subtypes if count else 0):
            current = _mix(top, total, shares, peak, nobody) + _blend(shares, fractions, blend)
            log_share, rival = math.log(fractions[c]), alone
            if n_subtypes > 1:
                _mix(top, total, shares, peak, np.int64(c))
                _blend(shares, fractions, blend)
                rival = peak
                for block in range(len(blend)):
                    for j in range(WIDTH):
                        rival[block, j] += math.log(blend[block, j])
            if plan.stepwise:
                _place_steps(a, ratios, orders[c], log_share, rival, weights[c], plan.greedy, rng)
            elif not _propose_places(a, orders[c], log_share, rival, current, count, plan, rng):
                continue
            weigh(a, orders[c], 0.0, alone, weights[c], top[c], total[c])
        score = _mix(top, total, shares, peak, nobody)
        if n_subtypes > 1:
            _update_fractions(shares, fractions, blend, plan, rng)
        score += _blend(shares, fractions, blend)
        draw = draws[iteration // thin]
        for c in range(n_subtypes):
            for index in range(n):
                draw[c * n + index] = orders[c, index]
            draw[orders.size + c] = fractions[c]
        draw[-1] = score
        best, stale = (score, 0) if score > best + 1e-7 else (best, stale + 1)
        if plan.greedy and stale >= plan.patience:
            return draws[: iteration // thin + 1]
    return draws
