import numpy as np
import pytest
import soundfile
from known_signals import (
    assert_same,
    clock,
    measured,
    motion_table,
    standing,
    tapping,
    through_csv,
    voice,
    walking,
)
from scipy import signal, stats
from scipy.spatial.transform import Rotation
from sklearn.metrics import mutual_info_score

import trajecta as tj
from trajecta.sensors.features import feature_catalogue, recording_features
from trajecta.sensors.features.statistics import describe, relate
from trajecta.sensors.recordings import Motion, Sound

approx = pytest.approx


def of_motion(table, task):
    return recording_features(Motion(table["t"].to_numpy(), table[list("xyz")].to_numpy(), task))


def of_sound(samples, rate):
    return recording_features(Sound(samples, rate))


@pytest.mark.parametrize("cadence", [50, 84, 108, 140, 190])
@pytest.mark.parametrize(("rate", "unevenness"), [(25, 0), (100, 0.45), (400, 0.2)])
def test_cadence_is_recovered(cadence, rate, unevenness):
    found = of_motion(walking(clock(20, rate, unevenness), cadence), "gait")
    assert found["gait_cadence"] == approx(cadence, rel=0.005)
    assert found["gait_step_count"] == approx(cadence / 3, abs=2)  # those at the ends are cut
    assert found["gait_stride_time"] == approx(120 / cadence, rel=0.005)
    assert found["gait_stride_regularity"] > 0.95
    assert found["gait_step_time_cv"] < 1


@pytest.mark.parametrize("cadence", [50, 60, 75])
def test_a_slow_walk_that_is_quiet_between_heel_strikes_is_kept(cadence):
    time = clock()
    strikes = np.exp(-(((time[:, None] - np.arange(0.3, 20, 60 / cadence)) / 0.05) ** 2)).sum(
        axis=1
    )
    found = of_motion(motion_table(time, 0 * time, 0 * time, 6 * strikes), "gait")
    assert found["gait_cadence"] == approx(cadence, rel=0.01)
    assert found["gait_step_count"] >= cadence / 3 - 3


@pytest.mark.parametrize("frequency", [3.8, 4, 5])
def test_a_tremor_is_not_taken_for_steps(frequency):
    time = clock()
    with pytest.raises(tj.DataError, match="No walking"):
        of_motion(standing(time, frequency, 0.7), "gait")
    upward = 0.4 * np.sin(2 * np.pi * 1.8 * time) + 2 * np.sin(2 * np.pi * frequency * time)
    shuffle = of_motion(motion_table(time, 0 * time, 0 * time, upward), "gait")
    assert shuffle["gait_cadence"] == approx(108, rel=0.02)


def test_movement_without_rhythm_has_no_cadence():
    found = of_motion(motion_table(clock(), *np.zeros((3, 2000)), noise=2), "gait")
    assert found[["gait_cadence", "gait_step_count", "gait_step_time_cv"]].isna().all()
    assert found["gait_stride_regularity"] < 0.3 < found["gait_acceleration_rms"]


def test_uneven_steps_are_timed():
    steps = 0.55 + np.random.default_rng(0).normal(0, 0.02, 54) + 0.02 * (-1) ** np.arange(54)
    time = clock(steps.sum() + 0.6)
    strikes = np.exp(-(((time[:, None] - np.cumsum(steps)) / 0.07) ** 2)).sum(axis=1)
    found = of_motion(motion_table(time, 0 * time, 0 * time, 6 * (strikes - 0.22)), "gait")
    steps = steps[1:]
    strides = steps[1:] + steps[:-1]
    assert found["gait_step_time_cv"] == approx(100 * stats.variation(steps), rel=0.1)
    assert found["gait_stride_time_cv"] == approx(100 * stats.variation(strides), rel=0.1)
    difference = abs(steps[::2].mean() - steps[1::2].mean())
    assert found["gait_step_asymmetry"] == approx(100 * difference / steps.mean(), rel=0.1)


def test_standing_before_and_within_a_walk_does_not_slow_it():
    time = clock(30)
    table = walking(time)
    still = (time < 5) | ((time > 15) & (time < 20))
    table.loc[still] = motion_table(time, 0 * time, 0 * time, 0 * time)[still]
    found = of_motion(table, "gait")
    assert found["gait_cadence"] == approx(108, rel=0.01)
    assert found["gait_pause_share"] == approx(5 / 25, abs=0.04)
    assert "5 s at the start" in found.attrs["notes"][0]


@pytest.mark.parametrize("tremor", [0, 1])
def test_standing_is_not_a_walk(tremor):
    with pytest.raises(tj.DataError, match="No walking"):
        of_motion(standing(clock(), tremor=tremor), "gait")


@pytest.mark.parametrize("frequency", [4.0, 5.3, 6.9])
@pytest.mark.parametrize(("rate", "unevenness"), [(30, 0), (50, 0.3), (200, 0.45)])
def test_tremor_and_sway_are_recovered(frequency, rate, unevenness):
    found = of_motion(standing(clock(20, rate, unevenness), frequency), "balance")
    assert found["balance_tremor_frequency"] == approx(frequency, abs=0.02)
    assert found["balance_tremor_rms"] == approx(0.2, rel=0.03)
    assert found["balance_sway_rms"] == approx(np.hypot(0.1, 0.05), rel=0.02)
    assert found["balance_sway_area"] == approx(np.pi * stats.chi2.ppf(0.95, 2) * 0.005, rel=0.03)


def test_fast_vibration_is_not_aliased_into_tremor():
    found = of_motion(standing(clock(20, 200), frequency=45, tremor=1), "balance")
    assert found["balance_tremor_rms"] < 0.01


def test_pocketing_the_phone_is_not_sway():
    table = standing(clock(25))
    table["x"] += 5 * np.sin(6 * table["t"]) * (table["t"] < 2)
    assert of_motion(table, "balance")["balance_sway_rms"] == approx(0.112, rel=0.03)


@pytest.mark.parametrize(("task", "make"), [("gait", walking), ("balance", standing)])
def test_no_motion_feature_changes_when_the_phone_is_turned(task, make):
    table = make(clock(20, 100, 0.3))
    expected, values = of_motion(table, task), table[list("xyz")].to_numpy()
    assert expected.notna().all()
    # iOS reports minus the acceleration that Android does.
    for turn in [*Rotation.random(5, 3).as_matrix(), np.diag([1, -1, -1]), -np.eye(3)]:
        table[list("xyz")] = values @ turn
        assert_same(of_motion(table, task), expected)


def test_gaps_are_bridged_or_cut():
    table = standing(clock(30))
    time = table["t"]
    found = of_motion(table[~time.between(4, 8) & ~time.between(20, 20.2)], "balance")
    assert found["balance_tremor_rms"] == approx(0.2, rel=0.02)
    assert "longest stretch: 22.0 s" in found.attrs["notes"][0]
    assert "Bridged 1 gap" in found.attrs["notes"][1]


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100, 48000, 96000])
@pytest.mark.parametrize("pitch", [80, 147, 260])
def test_pitch_jitter_and_shimmer_are_recovered(rate, pitch):
    rng = np.random.default_rng(pitch)
    periods, sizes = rng.normal(1, 0.01, 2 * pitch) / pitch, rng.normal(1, 0.04, 2 * pitch + 1)
    found = of_sound(voice(periods, rate, sizes), rate)
    assert found["voice_pitch"] == approx(pitch, rel=0.005)
    for name, values in (("jitter", periods), ("shimmer", sizes)):
        true = 100 * np.abs(np.diff(values)).mean() / values.mean()
        assert found[f"voice_{name}"] == approx(true, rel=0.05)


def test_pitch_is_the_fundamental_and_not_the_tallest_harmonic():
    phase = 2 * np.pi * 110 * clock(2, 22050)
    sound = 0.02 * np.sin(phase) + 0.3 * np.sin(2 * phase) + 0.2 * np.sin(3 * phase)
    found = of_sound(sound, 22050)
    assert found["voice_pitch"] == approx(110, rel=0.001)
    assert found["voice_jitter"] < 0.02


def test_vocal_tremor_noise_and_duration():
    periods = 2 ** (0.5 / 12 * np.sin(2 * np.pi * 5.5 * np.arange(450) / 150)) / 150
    sound = voice(periods, 16000)
    found = of_sound(np.pad(sound, 8000), 16000)
    assert found["voice_duration"] == approx(3, abs=0.06)
    assert found["voice_pitch_tremor_frequency"] == approx(5.5, abs=0.05)
    assert found["voice_pitch_tremor"] == approx(0.5 / np.sqrt(2), rel=0.1)
    steady = voice(np.full(450, 1 / 150), 16000)
    white = np.random.default_rng(0).standard_normal(len(steady))
    noise = signal.sosfilt(signal.butter(8, 2800, fs=16000, output="sos"), white)
    noisy = steady + noise * steady.std() / noise.std() / 10
    assert of_sound(noisy, 16000)["voice_hnr"] == approx(20, abs=1)


def test_gain_and_offset_change_only_loudness():
    sound = voice(np.random.default_rng(0).normal(1, 0.01, 250) / 125, 16000)
    expected = of_sound(sound, 16000)
    expected["voice_loudness"] -= 20
    assert_same(of_sound(sound / 10 + 0.05, 16000), expected, 1e-3)


def test_tap_intervals_and_fatigue(tmp_path):
    intervals = np.repeat([0.2, 0.22, 0.24, 0.26], 20)
    found = through_csv(tapping(intervals), tmp_path, "tapping")
    assert found["tapping_count"] == 81
    assert found["tapping_interval_mean"] == approx(0.23)
    assert found["tapping_rate"] == approx(1 / 0.23)
    assert found["tapping_fatigue"] == approx(30)
    assert found["tapping_interval_cv"] == approx(100 * stats.variation(intervals, ddof=1))
    assert found["tapping_scatter"] == approx(np.sqrt(2) * 6 / 160, rel=0.15)
    limping = through_csv(tapping([0.15, 0.25] * 30), tmp_path, "tapping")
    assert limping["tapping_asymmetry"] == approx(50)


def test_tapping_does_not_depend_on_the_screen(tmp_path):
    table = tapping(np.random.default_rng(0).uniform(0.15, 0.3, 70))
    expected = through_csv(table, tmp_path, "tapping")
    larger = table.assign(x=3 * table["x"] + 40, y=3 * table["y"] - 7)
    assert_same(through_csv(larger, tmp_path, "tapping"), expected)
    upright = table.rename(columns={"x": "y", "y": "x"})
    assert_same(through_csv(upright, tmp_path, "tapping"), expected)


def test_statistics_match_their_definitions():
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -0.6], rng.gamma(2, size=1500))
    walk, sizes = np.cumsum(x - x.mean()), 2 ** np.arange(2, 9)
    rough = [signal.detrend(walk[: 1500 // n * n].reshape(-1, n)).std() for n in sizes]
    counts, edges = np.histogram(x, 16)
    centred = x - x.mean()
    expected = {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        **dict(zip(["q1", "median", "q3"], np.quantile(x, [0.25, 0.5, 0.75]), strict=True)),
        "iqr": stats.iqr(x),
        "mode": edges[counts.argmax() :][:2].mean(),
        "range": np.ptp(x),
        "skewness": stats.skew(x),
        "kurtosis": stats.kurtosis(x),
        "mean_square": np.mean(x**2),
        "entropy": stats.entropy(counts, base=2),
        "teager_energy": np.mean(x[1:-1] ** 2 - x[:-2] * x[2:]),
        "autocorrelation": centred[1:] @ centred[:-1] / (centred @ centred),
        "dfa": np.polyfit(np.log(sizes), np.log(rough), 1)[0],
    }
    assert describe("x", x) == approx({f"x_{name}": value for name, value in expected.items()})
    y = rng.normal(8, 3, 1500) - x
    pair, joint = relate("p", x, y), np.histogram2d(x, y, 16)[0].astype(int)
    assert pair["p_correlation"] == approx(-np.corrcoef(x, y)[0, 1])
    information = mutual_info_score(None, None, contingency=joint) / np.log(2)
    assert pair["p_mutual_information"] == approx(information)
    p, q = (np.histogram(v, np.histogram_bin_edges([x, y], 16))[0] for v in (x, y))
    entropy = stats.entropy(p, base=2) + stats.entropy(p, q + 0.5, base=2)
    assert pair["p_cross_entropy"] == approx(entropy)


def test_every_feature_has_a_name_a_unit_and_a_description():
    catalogue = feature_catalogue()
    assert catalogue.index.is_unique and catalogue.index.str.fullmatch("[a-z0-9_]+").all()
    assert catalogue.map(lambda text: bool(text) and "{" not in text).all(axis=None)
    assert catalogue.loc["gait_cadence", "unit"] == "steps/min"


# From Praat's defaults, by benchmarks/sensor_features_praat.py: pitch, jitter and shimmer.
@pytest.mark.parametrize(
    ("name", "praat"),
    [
        ("control_1", (131.209, 0.414, 3.881)),
        ("control_2", (110.373, 0.591, 9.032)),
        ("pd_1", (125.222, 0.666, 6.482)),
        ("pd_2", (106.835, 0.528, 9.245)),
    ],
)
def test_real_vowels_agree_with_praat_at_any_rate(shared, tmp_path, name, praat):
    file = shared / "data" / f"vowel_{name}.wav"
    names = ["voice_pitch", "voice_jitter", "voice_shimmer"]
    found = measured(file)[names]
    assert (np.abs(found.to_numpy() / praat - 1) < [0.02, 0.25, 0.05]).all()
    samples = signal.resample_poly(soundfile.read(file)[0], 441, 80)
    soundfile.write(tmp_path / "voice.wav", samples / 2, 44100)
    assert_same(measured(tmp_path / "voice.wav")[names], found, 0.005)


def test_real_phone_recordings(shared):
    taps = measured(shared / "data" / "phone_tapping.csv")
    assert taps["tapping_count"] == 181
    assert taps["tapping_rate"] == approx(9, abs=0.1)
    assert taps["tapping_miss_share"] == approx(16 / 181)
    stand = measured(shared / "data" / "phone_balance.csv")
    assert 0.02 < stand["balance_sway_rms"] < 0.5 and stand["balance_tremor_rms"] < 0.05
    assert "handling" in stand.attrs["notes"][0]
    hand = measured(shared / "data" / "phone_rest_tremor.csv", "balance")
    assert 4 < hand["balance_tremor_frequency"] < 8
    # This walker turns in tight circles throughout.
    walk = measured(shared / "data" / "phone_walk.csv")
    assert walk[["gait_cadence", "gait_step_count", "gait_stride_time"]].isna().all()
    assert "no steady rhythm" in walk.attrs["notes"][0]
