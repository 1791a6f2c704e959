"""What gait and balance share: axes that do not turn with the phone, and their statistics."""

from itertools import combinations

import numpy as np

from trajecta.errors import DataError
from trajecta.sensors.features.resampling import LEAST_SECONDS, RATE
from trajecta.sensors.features.spectra import Spectrum
from trajecta.sensors.features.statistics import (
    PAIR,
    SERIES,
    SPECTRAL,
    Catalogue,
    Values,
    describe,
    entries,
    relate,
)
from trajecta.sensors.recordings.signals import GRAVITY

BLOCK = RATE // 2
_STILL = 1e-4  # m/s^2: below any sensor's noise, so what remains is rounding
_TREMOR, _FAST_TREMOR = (3.5, 7.5), (7.5, 12)
MOTION_SERIES = {
    "vertical": ("m/s^2", "vertical acceleration"),
    "major": ("m/s^2", "acceleration along the main horizontal axis"),
    "minor": ("m/s^2", "acceleration across the main horizontal axis"),
    "horizontal": ("m/s^2", "the size of horizontal acceleration"),
    "magnitude": ("m/s^2", "the size of acceleration, less gravity's"),
    "azimuth": ("rad", "the angle of horizontal acceleration from its main axis"),
    "tilt": ("rad", "the angle of acceleration from the vertical"),
}
_AXES = list(MOTION_SERIES)[:3]

CATALOGUE: Catalogue = {
    "tremor_power": ("(m/s^2)^2", "Power in 3.5-7.5 Hz, the band of parkinsonian tremor"),
    "tremor_rms": ("m/s^2", "Root mean square acceleration in 3.5-7.5 Hz"),
    "tremor_share": ("1", "Share of the power in 0.5-20 Hz that lies in 3.5-7.5 Hz"),
    "tremor_frequency": ("Hz", "Strongest frequency in 3-12 Hz, whether or not there is a tremor"),
    "fast_tremor_power": ("(m/s^2)^2", "Power in 7.5-12 Hz, the band of physiological tremor"),
    "acceleration_rms": ("m/s^2", "Root mean square acceleration, without gravity"),
    "jerk_rms": ("m/s^3", "Root mean square rate of change of acceleration"),
}
for _name, (_unit, _what) in MOTION_SERIES.items():
    CATALOGUE |= entries(_name, _unit, _what, SERIES | SPECTRAL)
for _name in _AXES:
    del CATALOGUE[f"{_name}_mean"]  # zero by construction
for _one, _other in combinations(_AXES, 2):
    CATALOGUE |= entries(f"{_one}_{_other}", "", f"the {_one} and {_other} axes", PAIR)


def blocks(acceleration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per half second, the mean acceleration and the root mean square movement about it."""
    parts = acceleration[:, : acceleration.shape[1] // BLOCK * BLOCK].reshape(3, -1, BLOCK)
    return parts.mean(axis=2), np.sqrt(parts.var(axis=2).sum(axis=0))


def trimmed(
    acceleration: np.ndarray, start: int, end: int, why: str, notes: list[str]
) -> np.ndarray:
    """Without this many blocks at the start and at the end."""
    if not start and not end:
        return acceleration
    kept = acceleration[:, start * BLOCK : acceleration.shape[1] - end * BLOCK]
    if kept.shape[1] < (LEAST_SECONDS - 0.2) * RATE:
        raise DataError(
            f"The recording is too short: {kept.shape[1] / RATE:.1f} s remain without {why}, and "
            f"{LEAST_SECONDS} s are needed."
        )
    notes.append(f"Left out {start / 2:g} s at the start and {end / 2:g} s at the end as {why}.")
    return kept


def body_axes(acceleration: np.ndarray, gravity: np.ndarray) -> np.ndarray:
    """Rows of movement along the vertical and the two principal horizontal axes.

    Measuring in units of the phone's own gravity also cancels an error in the sensor's gain.
    """
    size = np.linalg.norm(gravity, axis=0)
    up = gravity / np.maximum(size, _STILL)
    movement = (acceleration - gravity) * (GRAVITY / np.median(size))
    vertical = (movement * up).sum(axis=0)
    level = movement - vertical * up
    level -= level.mean(axis=1, keepdims=True)
    horizontal = np.linalg.eigh(level @ level.T)[1][:, :0:-1].T @ level
    # An axis has no sign of its own, so point it along the longer tail.
    horizontal[(horizontal * horizontal * horizontal).sum(axis=1) < 0] *= -1
    axes = np.vstack([vertical - vertical.mean(), horizontal])
    axes[axes.std(axis=1) < _STILL] = 0
    if not axes.any():
        raise DataError("The acceleration never changes, so the sensor was not recording.")
    return axes


def seven_series(axes: np.ndarray) -> np.ndarray:
    vertical, major, minor = axes
    upward, horizontal = vertical + GRAVITY, np.sqrt(major**2 + minor**2)
    return np.vstack(
        [
            axes,
            horizontal,
            np.sqrt(upward**2 + horizontal**2) - GRAVITY,
            np.arctan2(np.abs(minor), major),  # folded, since the full circle has a jump in it
            np.arctan2(horizontal, upward),
        ]
    )


def common_features(axes: np.ndarray) -> tuple[Values, Spectrum]:
    """The features of ``CATALOGUE``, and a spectrum whose first three rows are the axes'."""
    series = seven_series(axes)
    spectrum = Spectrum(series, RATE)
    total = spectrum.power[:3].sum(axis=0)
    tremor = total[spectrum.band(*_TREMOR)].sum()
    found = {
        "tremor_power": tremor,
        "tremor_rms": np.sqrt(tremor),
        "tremor_share": tremor / (total[spectrum.band(0.5, 20)].sum() or np.nan),
        "tremor_frequency": spectrum.peak(total, 3, 12),
        "fast_tremor_power": total[spectrum.band(*_FAST_TREMOR)].sum(),
        "acceleration_rms": np.sqrt(axes.var(axis=1).sum()),
        "jerk_rms": np.sqrt(total @ (2 * np.pi * spectrum.frequency) ** 2),
    }
    above = series > series.mean(axis=1, keepdims=True)
    crossings = (above[:, 1:] != above[:, :-1]).mean(axis=1) * RATE
    for name, values, power, rate in zip(
        MOTION_SERIES, series, spectrum.power, crossings, strict=True
    ):
        found |= describe(name, values)
        if found[f"{name}_range"] > 0:
            peak = spectrum.peak(power, 0.5, 20)
            found[f"{name}_crossing_rate"], found[f"{name}_dominant_frequency"] = rate, peak
            found[f"{name}_dominant_power"] = power[spectrum.band(peak - 0.25, peak + 0.25)].sum()
    for one, other in combinations(range(3), 2):
        found |= relate(f"{_AXES[one]}_{_AXES[other]}", axes[one], axes[other])
    return found, spectrum
