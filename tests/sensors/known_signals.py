"""Signals with known properties, made without the product's own simulator."""

import numpy as np
import pandas as pd

from trajecta.sensors.features import recording_features
from trajecta.sensors.recordings import read_recording

G = 9.80665


def clock(seconds=20, rate=100, unevenness=0.0):
    n = int(seconds * rate)
    return (np.arange(n) + unevenness * np.random.default_rng(0).uniform(-1, 1, n)) / rate


def motion_table(time, forward, sideways, upward, noise=0.01):
    values = np.column_stack([forward, sideways, upward + G])
    values += noise * np.random.default_rng(1).standard_normal(values.shape)
    return pd.DataFrame(np.column_stack([time, values]), columns=list("txyz"))


def walking(time, cadence=108):
    phase = 2 * np.pi * cadence / 60 * time
    upward = 2 * np.sin(phase) + 0.6 * np.sin(2 * phase + 1)
    return motion_table(
        time, np.cos(phase) + 0.3 * np.cos(2 * phase), np.sin(phase / 2) / 2, upward
    )


def standing(time, frequency=5.0, tremor=0.2):
    """Sway has a root mean square of 0.1 along one axis and 0.05 along the other."""

    def wave(size, hertz):
        return np.sqrt(2) * size * np.sin(2 * np.pi * hertz * time)

    return motion_table(time, wave(0.1, 0.4), wave(0.05, 0.65), wave(tremor, frequency))


def tapping(intervals):
    time, rng = np.append(0, np.cumsum(intervals)), np.random.default_rng(2)
    x, y = rng.normal(0, 6, (2, len(time)))
    return pd.DataFrame({"t": time, "x": x + 100 + 160 * (np.arange(len(x)) % 2), "y": y + 400})


def voice(periods, rate, sizes=1.0):
    """One smooth burst per period, which dies away before the next."""
    onsets = 0.01 + np.append(0, np.cumsum(periods))
    sound = np.zeros(int((onsets[-1] + 0.02) * rate))
    for onset, size in zip(onsets, np.broadcast_to(sizes, onsets.shape), strict=True):
        near = np.arange(int((onset - 0.004) * rate), int((onset + 0.004) * rate))
        age = near / rate - onset
        sound[near] += 0.4 * size * np.exp(-((age / 0.0007) ** 2)) * np.cos(2 * np.pi * 800 * age)
    return sound


def measured(file, task=None, **options):
    return recording_features(read_recording(file, task, **options))


def through_csv(table, folder, task, **options):
    table.to_csv(folder / f"{task}.csv", index=False, **options)
    return measured(folder / f"{task}.csv")


def assert_same(found, expected, tolerance=1e-6):
    pd.testing.assert_series_equal(found, expected, rtol=tolerance, atol=tolerance)
