"""Time feature extraction against tsfresh: python benchmarks/sensor_features_speed.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tsfresh
from scipy.spatial.transform import Rotation

from trajecta.datasets import phone_signals, simulate_recordings
from trajecta.sensors.extraction import extract_features
from trajecta.sensors.features import motion
from trajecta.sensors.features.resampling import evenly_sampled
from trajecta.sensors.features.statistics import describe
from trajecta.sensors.features.tasks import measure
from trajecta.sensors.recordings import Motion

# Those of our statistics that tsfresh has. It lacks DFA, Teager energy, the mode and the pairs.
SETTINGS = {
    **dict.fromkeys(["mean", "standard_deviation", "median", "minimum", "maximum"]),
    **dict.fromkeys(["skewness", "kurtosis", "root_mean_square"]),
    "quantile": [{"q": 0.25}, {"q": 0.75}],
    "binned_entropy": [{"max_bins": 16}],
    "autocorrelation": [{"lag": 1}],
}


def timed(work):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def in_our_terms(theirs, n):
    """tsfresh differs in small-sample corrections and in the base of logarithms."""
    return pd.DataFrame(
        {
            "mean": theirs["mean"],
            "sd": theirs["standard_deviation"] * np.sqrt(n / (n - 1)),
            "q1": theirs["quantile__q_0.25"],
            "median": theirs["median"],
            "q3": theirs["quantile__q_0.75"],
            "range": theirs["maximum"] - theirs["minimum"],
            "skewness": theirs["skewness"] * (n - 2) / np.sqrt(n * (n - 1)),
            "kurtosis": (theirs["kurtosis"] * (n - 2) * (n - 3) / (n - 1) - 6) / (n + 1),
            "mean_square": theirs["root_mean_square"] ** 2,
            "entropy": theirs["binned_entropy__max_bins_16"] / np.log(2),
            "autocorrelation": theirs["autocorrelation__lag_1"] * (n - 1) / n,
        }
    )


def against_tsfresh(n_walks, seconds):
    rng, walks = np.random.default_rng(1), []
    for _ in range(n_walks):
        clock = phone_signals.sensor_clock(rng, seconds, 100)
        steps = phone_signals.walk(rng, clock, cadence=rng.normal(110, 8), step_cv=3, bounce=2)
        sensed = phone_signals.as_sensed(rng, steps, Rotation.random(None, rng), 0.02)
        walks.append(Motion(clock, sensed, "gait"))
    even = [evenly_sampled(walk, []) for walk in walks]
    axes = [motion.body_axes(one, one.mean(axis=1, keepdims=True)) for one in even]
    series = [row for one in axes for row in motion.seven_series(one)]
    lengths = np.array([len(row) for row in series])
    ids = np.repeat(np.arange(len(series)), lengths)
    long = pd.DataFrame({"id": ids, "x": np.concatenate(series)})
    theirs, peer = timed(
        lambda: tsfresh.extract_features(
            long, SETTINGS, column_id="id", n_jobs=0, disable_progressbar=True
        )
    )
    ours, same = timed(lambda: pd.DataFrame([describe("x", row) for row in series]))
    _, whole = timed(lambda: [measure(walk) for walk in walks])
    expected = in_our_terms(theirs.rename(columns=lambda name: name[3:]), lengths)
    return {
        "walks": f"{n_walks} of {seconds} s",
        "tsfresh": peer,
        "same features": same,
        "ratio": peer / same,
        "largest difference": np.abs(ours["x_" + expected.columns] - expected.to_numpy()).max(
            axis=None
        ),
        "all gait features from raw samples": whole,
    }


def whole_study(file_format):
    with tempfile.TemporaryDirectory() as folder:
        simulate_recordings(folder, 25, 4, file_format=file_format, random_state=1)
        result, seconds = timed(lambda: extract_features(folder))
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.*"))
    n = len(result.table)
    return {"format": file_format, "ms per assessment": 1000 * seconds / n, "kB": size / n / 1000}


if __name__ == "__main__":
    print("CPU seconds")
    sizes = [(20, 10), (200, 30), (50, 120)]
    print(pd.DataFrame([against_tsfresh(*size) for size in sizes]).to_string(index=False))
    formats = ["plain", "hopkinspd", "mpower"]
    print(pd.DataFrame(map(whole_study, formats)).round(1).to_string(index=False))
