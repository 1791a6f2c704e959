"""How well features recover what was generated: python benchmarks/sensor_features_recovery.py"""

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from trajecta.datasets import phone_signals
from trajecta.sensors.features import recording_features
from trajecta.sensors.recordings import Motion, Sound, Touches


def sensed(rng, task, movement, **settings):
    clock = phone_signals.sensor_clock(rng, 30, rng.choice([30, 50, 100, 200]))
    values = movement(rng, clock, **settings)
    return Motion(
        clock, phone_signals.as_sensed(rng, values, Rotation.random(None, rng), 0.02), task
    )


def one_trial(rng):
    """Yields a feature's name, its true value and the recording's features."""
    cadence, step_cv = rng.uniform(60, 180), rng.uniform(2, 8)
    walk = {"cadence": cadence, "step_cv": step_cv, "bounce": rng.uniform(0.5, 3)}
    found = recording_features(sensed(rng, "gait", phone_signals.walk, **walk))
    yield "gait_cadence", cadence, found
    yield "gait_step_time_cv", step_cv, found

    stand = {"sway": 0.1, "tremor": rng.uniform(0.05, 1), "frequency": rng.uniform(3.8, 7.2)}
    found = recording_features(sensed(rng, "balance", phone_signals.stand, **stand))
    yield "balance_tremor_frequency", stand["frequency"], found
    yield "balance_tremor_rms", stand["tremor"], found
    yield "balance_sway_rms", stand["sway"], found

    # One fault at a time, since each also shows in the others' measures.
    clean = {"pitch": rng.uniform(75, 300), "jitter": 0, "shimmer": 0, "hnr": 50}
    rate = int(rng.choice([8000, 16000, 22050, 44100, 48000]))
    for name, limits in {"shimmer": (2, 10), "hnr": (10, 30), "jitter": (0.3, 2)}.items():
        voice = clean | {name: rng.uniform(*limits)}
        sound = phone_signals.vowel(rng, seconds=5, rate=rate, **voice)
        found = recording_features(Sound(sound, rate))
        yield f"voice_{name}", voice[name], found
    yield "voice_pitch", clean["pitch"], found

    interval = rng.uniform(0.1, 0.6)
    time, places = phone_signals.taps(
        rng, seconds=20, interval=interval, cv=10, fatigue=10, scatter=0.05
    )
    found = recording_features(Touches(time, *places.T, np.zeros(len(time))))
    yield "tapping_interval_mean", interval, found


def errors(n_trials, seed):
    """Per trial and feature, the error in percent of the true value."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {name: 100 * (found[name] / true - 1) for name, true, found in one_trial(rng)}
        for _ in range(n_trials)
    )


def change_when_turned(n_trials, seed):
    """The largest change in any motion feature, relative to its size or to 1."""
    rng, changes = np.random.default_rng(seed), []
    for _ in range(n_trials):
        for one in (
            sensed(rng, "gait", phone_signals.walk, cadence=110, step_cv=4, bounce=2),
            sensed(rng, "balance", phone_signals.stand, sway=0.1, tremor=0.1, frequency=5),
        ):
            turned = Motion(one.time, Rotation.random(None, rng).apply(one.acceleration), one.task)
            before, after = recording_features(one), recording_features(turned)
            changes.append(((after - before).abs() / before.abs().clip(lower=1)).max())
    return max(changes)


if __name__ == "__main__":
    table = errors(300, seed=1)
    summary = {"median": table.median(), "95% within": table.abs().quantile(0.95)}
    print(pd.DataFrame(summary | {"worst": table.abs().max()}).round(2).to_string())
    print(f"Largest change when the phone is turned: {change_when_turned(100, seed=1):.0e}")
