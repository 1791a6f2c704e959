"""Features of mhealthtools' sample recordings: python benchmarks/sensor_features_real.py"""

from pathlib import Path

import pandas as pd

from trajecta.sensors.features import feature_catalogue, recording_features
from trajecta.sensors.recordings import read_recording

FOLDER = Path(__file__).parents[2] / "shared" / "data"
SHOWN = {
    ("phone_tapping", "tapping"): "count rate interval_cv fatigue miss_share",
    ("phone_balance", "balance"): "sway_rms tremor_rms",
    ("phone_rest_tremor", "balance"): "tremor_rms tremor_frequency",
    ("phone_walk", "gait"): "cadence step_regularity stride_regularity",
}

if __name__ == "__main__":
    for (name, task), features in SHOWN.items():
        found = recording_features(read_recording(FOLDER / f"{name}.csv", task))
        print(f"\n{name}", *found.attrs["notes"], sep="\n")
        shown = feature_catalogue().loc[[f"{task}_{feature}" for feature in features.split()]]
        print(shown.assign(value=found.round(3))[["value", "unit"]].to_string(header=False))
    walk = pd.read_csv(FOLDER / "phone_walk.csv")
    turning = (walk.filter(like="gyro").to_numpy() * walk.filter(like="grav")).sum(axis=1).mean()
    print(f"The walk's gyroscope turns about the vertical at {turning:.1f} rad/s on average.")
