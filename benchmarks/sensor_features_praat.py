"""Voice features beside Praat's. Needs praat-parselmouth, which trajecta does not use.

python benchmarks/sensor_features_praat.py [FOLDER OF WAV FILES]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
from parselmouth.praat import call
from scipy.signal import resample_poly

from trajecta.datasets.phone_signals import vowel
from trajecta.sensors.features import recording_features
from trajecta.sensors.recordings import Sound, read_recording

LIMITS = (0, 0, 0.0001, 0.02, 1.3)


def praat(recording):
    sound = parselmouth.Sound(recording.samples.astype(float), recording.rate)
    pitch = sound.to_pitch()
    pulses = call([sound, pitch], "To PointProcess (cc)")
    return pd.Series(
        {
            "pitch": call(pitch, "Get quantile", 0, 0, 0.5, "Hertz"),
            "jitter": 100 * call(pulses, "Get jitter (local)", *LIMITS),
            "jitter_rap": 100 * call(pulses, "Get jitter (rap)", *LIMITS),
            "shimmer": 100 * call([sound, pulses], "Get shimmer (local)", *LIMITS, 1.6),
            "shimmer_apq5": 100 * call([sound, pulses], "Get shimmer (apq5)", *LIMITS, 1.6),
            "hnr": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
        }
    )


def ours(recording):
    return recording_features(recording).rename(lambda name: name.removeprefix("voice_"))


def generated(seconds, rate, pitch, jitter, shimmer, hnr):
    settings = {"pitch": pitch, "jitter": jitter, "shimmer": shimmer, "hnr": hnr}
    return Sound(
        0.1 * vowel(np.random.default_rng(1), seconds=seconds, rate=rate, **settings), rate
    )


def main(folder):
    real = {file.stem: read_recording(file) for file in sorted(folder.glob("*.wav"))}
    made = {
        f"made {case}": generated(4, 44100, *case)
        for case in [(85, 0.3, 2, 30), (120, 1, 4, 20), (210, 2, 8, 15), (330, 0.5, 3, 25)]
    }
    rows = {}
    for name, recording in (real | made).items():
        rows[name, "Praat"] = reference = praat(recording)
        rows[name, "trajecta"] = ours(recording)[reference.index]
    print(pd.DataFrame(rows).T.round(3).to_string())

    print("\nA jitter of 1% and a shimmer of 5%, one at a time. High voices' pulses overlap.")
    by_pitch = {
        (name, measure.__name__): {
            pitch: measure(generated(4, 16000, pitch, *sizes, 50))[name]
            for pitch in range(80, 301, 20)
        }
        for name, sizes in (("jitter", (1, 0)), ("shimmer", (0, 5)))
        for measure in (praat, ours)
    }
    print(pd.DataFrame(by_pitch).round(2).to_string())

    print("\nLargest change (%) when a real vowel is resampled to 11,025-48,000 Hz")
    changes = [
        ours(Sound(resample_poly(sound.samples, rate, sound.rate), rate)) / ours(sound)
        for sound in real.values()
        for rate in (11025, 16000, 22050, 44100, 48000)
    ]
    print((100 * (pd.DataFrame(changes) - 1).abs().max())[reference.index].round(2).to_string())

    print("\nCPU seconds for 20 s at 44,100 Hz")
    long = generated(20, 44100, 140, 1, 4, 20)
    for measure in (praat, ours):
        start = time.process_time()
        for _ in range(3):
            measure(long)
        print(f"{measure.__name__:6} {(time.process_time() - start) / 3:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "data")
