"""The speed, rhythm, fatigue and accuracy of finger tapping."""

import numpy as np

from trajecta.errors import DataError
from trajecta.sensors.features.statistics import (
    PAIR,
    Catalogue,
    Values,
    describe,
    entries,
    relate,
    slope,
)
from trajecta.sensors.recordings.signals import Touches

_LEAST_TAPS, _LEAST_SECONDS = 8, 3
_SPACING = "spacing"  # the distance between the two targets, so that screens are comparable
_GROUPS = {"": "all taps", "left_": "left taps", "right_": "right taps"}

CATALOGUE: Catalogue = {
    "count": ("taps", "Taps made"),
    "rate": ("taps/s", "Taps per second"),
    "interval_cv": ("%", "Coefficient of variation of the time between taps"),
    "fatigue": ("%", "How much longer intervals are in the last quarter than in the first"),
    "interval_trend": ("%/s", "Change in the interval over the task"),
    "hesitation_share": ("1", "Share of intervals over twice the median"),
    "asymmetry": ("%", "Difference between the intervals of the two directions, over their mean"),
    "repeat_share": ("1", "Share of taps on the same side as the one before"),
    "miss_share": ("1", "Share of taps that hit no button"),
    "scatter": (_SPACING, "Root mean square distance of taps from their side's centre"),
    "drift": (_SPACING, "Mean distance between successive taps on one side"),
    **entries("interval", "s", "the time between taps"),
    **entries("dwell", "s", "the time spent on a target"),
    **entries("flight", "s", "the time spent crossing over"),
    **entries("dwell_flight", "", "dwell and flight times", PAIR),
}
for _prefix, _which in _GROUPS.items():
    CATALOGUE |= entries(f"{_prefix}x", _SPACING, f"the horizontal position of {_which}")
    CATALOGUE |= entries(f"{_prefix}y", _SPACING, f"the vertical position of {_which}")
    CATALOGUE |= entries(f"{_prefix}x_y", "", f"the two coordinates of {_which}", PAIR)
for _name in ("y_median", "left_x_median", "right_x_median"):
    del CATALOGUE[_name]  # these set the origin and the unit


def measure(recording: Touches, notes: list[str]) -> Values:
    x, y = recording.x, recording.y
    if (right := _on_the_right(x)) is None and (right := _on_the_right(y)) is not None:
        x, y = y, x
        notes.append("The targets lie one above the other, so x and y were exchanged.")
    taps, by_side = np.arange(len(x)), False
    if recording.is_down is not None:
        taps = taps[recording.is_down]
    elif right is None:
        notes.append("The touches do not show two targets, so each row counts as one tap.")
    else:
        visits = np.flatnonzero(np.append(True, right[1:] != right[:-1]))
        if by_side := _are_events(visits, len(x)):
            taps = visits
    time = recording.time[taps]
    if len(taps) < _LEAST_TAPS or time[-1] - time[0] < _LEAST_SECONDS:
        raise DataError(
            f"The recording is too short: {len(taps)} tap(s) in {time[-1] - time[0]:.1f} s, and "
            f"{_LEAST_TAPS} taps and {_LEAST_SECONDS} s are needed."
        )
    found = _timing(time) | {"miss_share": recording.missed[taps].mean()}
    if _are_events(taps, len(x)):
        lifts = recording.time[np.append(taps[1:], len(x)) - 1]
        dwell, flight = lifts - time, time[1:] - lifts[:-1]
        found |= describe("dwell", dwell) | describe("flight", flight)
        found |= relate("dwell_flight", dwell[:-1], flight)
    if right is not None:
        sides = right[taps]
        found["repeat_share"] = np.nan if by_side else np.mean(sides[1:] == sides[:-1])
        found |= _placing(time, x[taps], y[taps], sides)
    return found


def _are_events(starts: np.ndarray, n_rows: int) -> bool:
    """A log of touch events has at least a down and an up for each tap."""
    return bool(np.mean(np.diff(starts, append=n_rows) > 1) > 0.75)


def _on_the_right(x: np.ndarray) -> np.ndarray | None:
    """Each touch's side, or None unless the touches fall in two clusters."""
    if np.isnan(x).any():
        return None
    ordered = np.sort(x)
    # Not the mid-range, which one stray touch would move.
    right = x > (ordered[len(x) // 10] + ordered[-1 - len(x) // 10]) / 2
    if min(right.sum(), (~right).sum()) < 3:
        return None
    centres = np.array([np.median(x[~right]), np.median(x[right])])
    spread = np.median(np.abs(x - centres[right.astype(int)]))
    return x > centres.mean() if centres[1] - centres[0] > 6 * spread else None


def _timing(time: np.ndarray) -> Values:
    intervals = np.diff(time)
    mean, quarter = intervals.mean(), max(1, len(intervals) // 8) * 2  # even, for both directions
    found = describe("interval", intervals)
    return found | {
        "count": len(time),
        "rate": 1 / mean,
        "interval_cv": 100 * found["interval_sd"] / mean,
        "fatigue": 100 * (intervals[-quarter:].sum() / (intervals[:quarter].sum() or np.nan) - 1),
        "interval_trend": 100 * slope(np.arange(len(intervals)) * mean, intervals) / mean,
        "hesitation_share": np.mean(intervals > 2 * found["interval_median"] + 1e-9),
    }


def _placing(time: np.ndarray, x: np.ndarray, y: np.ndarray, right: np.ndarray) -> Values:
    left, intervals = ~right, np.diff(time)
    if min(left.sum(), right.sum()) < 3:
        return {}
    centres = np.median(x[left]), np.median(x[right])
    spacing = centres[1] - centres[0]
    x, y = (x - sum(centres) / 2) / spacing, (y - np.median(y)) / spacing
    found: Values = {}
    for prefix, chosen in zip(_GROUPS, (slice(None), left, right), strict=True):
        found |= describe(f"{prefix}x", x[chosen]) | describe(f"{prefix}y", y[chosen])
        found |= relate(f"{prefix}x_y", x[chosen], y[chosen])
    sides = [(x + 1j * y)[side] for side in (left, right)]
    found["scatter"] = np.sqrt(sum(len(side) * side.var() for side in sides) / len(x))
    found["drift"] = np.concatenate([np.abs(np.diff(side)) for side in sides]).mean()
    out, back = intervals[left[:-1] & right[1:]], intervals[right[:-1] & left[1:]]
    if len(out) and len(back):
        found["asymmetry"] = 100 * abs(out.mean() - back.mean()) / intervals.mean()
    return found
