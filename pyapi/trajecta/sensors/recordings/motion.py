"""Accelerometer tables."""

import numpy as np

from trajecta.errors import DataError
from trajecta.sensors.recordings.columns import Columns
from trajecta.sensors.recordings.signals import GRAVITY, Motion

_ACCELERATION = "(?:a|acc|accel|acceleration|accelerometer|gf)"
_WITHOUT_GRAVITY = f"(?:user|linear|lin){_ACCELERATION}"
_GRAVITY = "(?:grav|gravity)"  # not gx, which is usually a gyroscope
_ONE_G = {"m/s^2": GRAVITY, "g": 1.0, "mg": 1000.0}
_LARGEST = 50 * GRAVITY  # beyond a phone's range, so a code such as 9999
_STEP_SECONDS = (1 / 900, 0.5)  # steps of 1 are more often a row count than 1,000 Hz


def motion_from(columns: Columns, task: str) -> Motion:
    measured = _vector(columns, _ACCELERATION, _WITHOUT_GRAVITY, "")
    if measured is None:
        raise columns.lacking("acceleration (x, y and z, or acc_x, acc_y and acc_z)")
    gravity = _vector(columns, _GRAVITY)
    both = measured if gravity is None else np.hstack([measured, gravity])
    time, values = columns.timed(both, *_STEP_SECONDS)
    acceleration = values[:, :3]
    if gravity is not None:
        # Apps differ in whether the acceleration beside a gravity column includes it.
        moving = acceleration - values[:, 3:]
        if np.linalg.norm(acceleration.mean(axis=0)) < np.linalg.norm(moving.mean(axis=0)):
            acceleration = acceleration + values[:, 3:]
    acceleration = acceleration * (GRAVITY / _one_g(acceleration))
    # One such row would outweigh all the sway and tremor of a recording.
    sensed = acceleration.any(axis=1) & (np.abs(acceleration) < _LARGEST).all(axis=1)
    if not sensed.all():
        columns.notes.append(f"Left out {(~sensed).sum()} row(s) of zeros or of over 50 g.")
    return Motion(time[sensed], acceleration[sensed], task, columns.notes)


def _vector(columns: Columns, *stems: str) -> np.ndarray | None:
    for stem in stems:
        names = [columns.find(f"{stem}{axis}(axis)?|{axis}(axis)?{stem}") for axis in "xyz"]
        if all(names):
            return np.column_stack([columns.numbers(name) for name in names if name])
    return None


def _one_g(acceleration: np.ndarray) -> float:
    """Gravity is what stays when the movement is averaged out, and its size gives the unit."""
    sizes = np.abs(acceleration).max(axis=1)
    usual = acceleration[sizes <= 20 * np.median(sizes)]
    parts = np.array_split(usual, min(5, len(usual)))
    steady = np.median([np.linalg.norm(part.mean(axis=0)) for part in parts])
    for size in _ONE_G.values():
        if 0.7 < steady / size < 1.3:
            return size
    raise DataError(
        f"The steady part of the acceleration is {steady:.3g}, which is not gravity in "
        f"{', '.join(_ONE_G)}. Export it with gravity, or add grav_x, grav_y and grav_z."
    )
