import json
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from known_signals import (
    G,
    assert_same,
    clock,
    measured,
    standing,
    tapping,
    through_csv,
    voice,
    walking,
)

import trajecta as tj
from trajecta.sensors.recordings import read_recording

approx = pytest.approx
XYZ = list("xyz")
WALK = walking(clock(12, 100, 0.3)).round(6)
TAPS = tapping(np.random.default_rng(0).uniform(0.15, 0.3, 40)).round(4)
VOWEL = np.full(140, 1 / 140)
NAN = np.nan
# Pressed after 0.3 s, released after 0.4, a false start, a miss, then 0.5 and 0.2.
EVENTS = pd.DataFrame(
    [
        *[(1, 1, NAN), (1.3, 1, 1), (1.35, 1, 1), (2, 0, NAN), (2.1, 0, 1), (2.4, 0, 0)],
        *[(2.6, 0, 1), (2.7, 0, 0), (3, 1, NAN), (4, 0, NAN)],
        *[(5, 1, NAN), (5.5, 1, 1), (6, 0, NAN), (6.2, 0, 0), (7, 1, NAN)],
    ],
    columns=["t", "visible", "pressed"],
)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return through_csv(WALK, tmp_path_factory.mktemp("walk"), "gait")


def scaled(table, columns, factor):
    return table.assign(**{name: table[name] * factor for name in columns})


def as_touch_events(taps):
    parts = [taps.assign(t=taps["t"] + delay, action=action) for action, delay in _ACTIONS]
    return pd.concat(parts).sort_values("t")


_ACTIONS = [("ACTION_DOWN", 0), ("ACTION_MOVE", 0.03), ("ACTION_UP", 0.08)]
_START = pd.Timestamp("2024-03-01 23:59:55")
SAME_WALK = {
    "g": scaled(WALK, XYZ, 1 / G),
    "mg": scaled(WALK, XYZ, 1000 / G),
    "ms": scaled(WALK, "t", 1e3),
    "ns": WALK.assign(t=(WALK["t"] * 1e9).round().astype("int64") + 380547239861000),
    "dates": WALK.assign(t=_START + pd.to_timedelta(WALK["t"], "s").dt.round("us")),
    "shuffled": WALK.sample(frac=1, random_state=0),
    "repeated": pd.concat([WALK, WALK[100:300]]),
    "columns": WALK[list("zxty")].assign(gyro_x=1.0, note="a"),
    "names": WALK.set_axis(["Time (s)", *(f"Acceleration {a} (m/s^2)" for a in XYZ)], axis=1),
    "gravity apart": WALK.assign(z=WALK["z"] - G, grav_x=0.0, grav_y=0.0, grav_z=G),
    "gravity twice": WALK.assign(grav_x=0.0, grav_y=0.0, grav_z=G),
}


@pytest.mark.parametrize("form", SAME_WALK)
def test_units_order_and_names_do_not_matter(form, walk, tmp_path):
    assert_same(through_csv(SAME_WALK[form], tmp_path, "gait"), walk, 1e-5)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n", "quoting": 1},
        {"float_format": "%.9E"},
    ],
    ids=str,
)
def test_as_spreadsheets_save_it(options, header, walk, tmp_path):
    assert_same(through_csv(WALK, tmp_path, "gait", header=header, **options), walk)


@pytest.mark.parametrize(
    ("before", "after"),
    [("sep=,\n", ""), ("NaN,0,0,9\n", ""), ("#N/A,0,0,9\n", ""), ("", "12.01,0.3")],
)
def test_damaged_ends_of_a_headerless_file(before, after, walk, tmp_path):
    file = tmp_path / "HopkinsPD_test-gait_accel_u1_phone_20240301_083000.csv"
    file.write_text(before + WALK.to_csv(header=False, index=False) + after)
    assert_same(measured(file), walk)


def test_mpower_motion(walk, tmp_path):
    table = scaled(WALK, XYZ, -1 / G).rename(columns={"t": "timestamp"})
    file = tmp_path / "accel_walking_outbound.json.items"
    file.write_text(json.dumps(table.to_dict("records")))
    assert_same(measured(file), walk, 1e-5)
    records = [
        {
            "timestamp": t,
            "attitude": {"x": 0, "y": 0, "z": 0, "w": 1},
            "rotationRate": {"x": 0, "y": 0, "z": 1},
            "userAcceleration": {"x": x, "y": y, "z": z + 1},
            "gravity": {"x": 0, "y": 0, "z": -1},
        }
        for t, x, y, z in table.to_numpy().tolist()
    ]
    file = tmp_path / "deviceMotion_walking_outbound.json"
    file.write_text(json.dumps(records))
    assert_same(measured(file), walk, 1e-5)


def test_dropouts_and_codes_are_not_tremor(tmp_path):
    table = standing(clock(), tremor=0.02)
    table.loc[[300, 1100], XYZ] = 0
    table.loc[[200, 500, 900, 1300, 1700], "x"] = 9999
    table.loc[700, "y"] = NAN
    found = through_csv(table, tmp_path, "balance")
    assert found["balance_tremor_rms"] == approx(0.02, rel=0.05)
    assert "1 row(s) that lack" in found.attrs["notes"][0]
    assert "7 row(s) of zeros" in found.attrs["notes"][1]


def test_samples_stamped_in_bursts(tmp_path):
    table = standing(clock(20, 200))
    table["t"] = np.arange(len(table)) // 3 * 0.015
    found = through_csv(table, tmp_path, "balance")
    assert found["balance_tremor_rms"] == approx(0.2, rel=0.03)


def test_mpower_taps_out_of_order(tmp_path):
    records = [
        {"TapTimeStamp": t, "TapCoordinate": f"{{{x}, {y}}}", "TappedButtonId": "TappedButtonLeft"}
        for t, x, y in TAPS.to_numpy().tolist()
    ]
    records[3]["TappedButtonId"] = "TappedButtonNone"
    (tmp_path / "tapping_results.json").write_text(json.dumps(records[::-1]))
    expected = through_csv(TAPS, tmp_path, "tapping")
    expected["tapping_miss_share"] = 1 / 41
    assert_same(measured(tmp_path / "tapping_results.json"), expected)


def test_an_empty_button_column_is_not_a_run_of_misses(tmp_path):
    assert np.isnan(through_csv(TAPS.assign(button=NAN), tmp_path, "tapping")["tapping_miss_share"])


@pytest.mark.parametrize("form", ["hopkinspd", "one target", "repeats"])
def test_touch_events_make_one_tap_each(form, tmp_path):
    events = as_touch_events(TAPS)
    if form == "hopkinspd":
        found = through_csv(events[list("txy")], tmp_path, "tapping", header=False)
    elif form == "one target":
        found = through_csv(events.assign(x=100), tmp_path, "tapping")
    else:
        events.loc[5, "x"] = 100
        found = through_csv(events, tmp_path, "tapping")
        assert found["tapping_repeat_share"] == approx(2 / 40)
    interval = TAPS["t"].diff().mean()
    assert found["tapping_count"] == 41
    assert found["tapping_interval_mean"] == approx(interval)
    assert found["tapping_dwell_mean"] == approx(0.08)
    assert found["tapping_flight_mean"] == approx(interval - 0.08)


@pytest.mark.parametrize("form", ["hopkinspd", "ms", "booleans"])
def test_reaction_events(form, tmp_path):
    if form == "hopkinspd":
        place = 300 + 0 * EVENTS["pressed"]
        table = EVENTS.assign(t=EVENTS["t"] + 1.7e9, x=place, y=place)
        table = table[["t", "x", "y", "visible", "pressed"]]
        found = through_csv(table, tmp_path, "reaction", header=False, na_rep="NaN")
    elif form == "ms":
        found = through_csv(scaled(EVENTS, "t", 1000)[::-1], tmp_path, "reaction")
    else:
        table = EVENTS.astype({"visible": "boolean", "pressed": "boolean"})
        found = through_csv(table, tmp_path, "reaction")
    names = ["press_time", "release_time", "lag_sum", "miss_share", "false_starts"]
    assert [found[f"reaction_{n}"] for n in names] == approx([0.4, 0.3, 1.4, 0.2, 0.2], abs=1e-6)


def test_stimuli_far_apart_are_still_in_seconds(tmp_path):
    rows = [
        (20 * k + lag, 1 - k % 2, 1 - k % 2 if lag else NAN) for k in range(6) for lag in (0, 0.4)
    ]
    found = through_csv(pd.DataFrame(rows, columns=EVENTS.columns), tmp_path, "reaction")
    assert found["reaction_lag_mean"] == approx(0.4)


@pytest.mark.parametrize(
    "text",
    [
        "trial,reaction_time\n1,0.3\n2,\n3,0.4\n4,0.5\n",
        "trial,rt\nNA,NA\n1,300\n2,NA\n3,400\n4,500\n",
        "stimulus,response\n1,1.3\n2,\n3,3.4\n,3.9\n4,4.5\n",
    ],
)
def test_reaction_trials(text, tmp_path):
    (tmp_path / "reaction.csv").write_text(text)
    found = measured(tmp_path / "reaction.csv")
    assert found[["reaction_press_time", "reaction_miss_share"]].tolist() == approx([0.4, 0.25])


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.wav", "PCM_U8", 8000),
        ("a.wav", "ULAW", 8000),
        ("a.WAV", "PCM_16", 22050),
        ("a.wav", "PCM_24", 48000),
        ("a.wav", "FLOAT", 8000),
        ("a.flac", "PCM_16", 44100),
        ("a.raw", "PCM_16", 44100),
    ],
)
def test_audio_formats(name, subtype, rate, tmp_path):
    sound = voice(VOWEL, rate)
    soundfile.write(tmp_path / name, sound, rate, subtype)
    found = measured(tmp_path / name)
    assert found["voice_pitch"] == approx(140, rel=0.002)
    assert found["voice_loudness"] == approx(20 * np.log10(sound.std()), abs=0.3)


def test_opposed_channels_do_not_cancel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.outer(voice(VOWEL, 16000), [1, -1]), 16000)
    assert measured(tmp_path / "a.wav")["voice_pitch"] == approx(140, rel=0.002)


def test_m4a(tmp_path, monkeypatch):
    av = pytest.importorskip("av")
    file = tmp_path / "audio_audio.m4a"
    with av.open(str(file), "w") as container:
        stream = container.add_stream("aac", rate=44100, layout="mono")
        samples = voice(VOWEL, 44100)[None].astype("float32")
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.sample_rate = 44100
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert measured(file)["voice_pitch"] == approx(140, rel=0.002)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(tj.FileError, match="corrupt"):
        measured(file)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(tj.FileError, match="needs PyAV"):
        measured(file)


def csv(table):
    return table.to_csv(index=False).encode()


@pytest.mark.parametrize(
    ("name", "contents", "reason"),
    [
        ("gait.csv", b"", "empty"),
        ("voice.raw", b"\1", "empty"),
        ("gait.csv", b"t,x,y,z\n", "no rows"),
        ("gait.csv", csv(WALK[:1]), "too short"),
        ("gait.csv", csv(WALK[:300]), "too short: 3.0 s"),
        ("gait.csv", csv(WALK[::10]), "sampling rate is 10"),
        ("gait.csv", csv(WALK.assign(t=range(len(WALK)))), "put its unit in its name"),
        ("gait.csv", csv(WALK.assign(z=WALK["z"] - G)), "not gravity"),
        ("gait.csv", csv(WALK.assign(z=NAN)), "corrupt"),
        ("gait.csv", csv(WALK) + b"13,oops,0,0\n", "'oops' in row 1202"),
        ("gait.csv", csv(TAPS), "no acceleration"),
        ("gait.csv", b"1,2,3\n4,5,6\n", "no header and 3 columns"),
        ("balance.csv", csv(WALK.assign(x=0, y=0, z=G)), "never changes"),
        ("balance.csv", csv(standing(clock(601, 20))), "limit is 600 s"),
        ("gait.json", b'[{"timestamp": 1, "x"', "corrupt"),
        ("gait.json", b"[]", "empty"),
        ("gait.json", b"[1, 2]", "not a list of records"),
        ("tapping.csv", csv(TAPS[:5]), "too short"),
        ("tapping.csv", csv(WALK), "only motion"),
        ("tapping.json", b'[{"TapTimeStamp": 0, "TapCoordinate": "here"}]', "not points"),
        ("reaction.csv", csv(EVENTS[:3]), "too short"),
        ("reaction.csv", csv(EVENTS.assign(visible=2)), "other than 0 and 1"),
        ("voice.wav", b"<html>Not found</html>", "not audio"),
        ("gait.wav", b"RIFF", "needs a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_reason(name, contents, reason, tmp_path):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(tj.TrajectaError, match=reason):
        measured(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "rate", "reason"),
    [
        (np.zeros(0), 8000, "empty"),
        (np.zeros(16000), 8000, "No sustained voice"),
        (np.random.default_rng(0).normal(0, 0.1, 16000), 8000, "No sustained voice"),
        (np.full(16000, NAN), 8000, "corrupt"),
        (np.append(voice(VOWEL, 8000), 1e30), 8000, "corrupt"),
        (voice(VOWEL[:20], 8000), 8000, "too short"),
        (voice(VOWEL, 4000), 4000, "4000 Hz"),
    ],
)
def test_bad_audio_gets_its_reason(samples, rate, reason, tmp_path):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    with pytest.raises(tj.TrajectaError, match=reason):
        measured(tmp_path / "a.wav")


def test_audio_cut_off_in_transfer(tmp_path):
    file = tmp_path / "a.wav"
    soundfile.write(file, voice(VOWEL, 16000), 16000)
    file.write_bytes(file.read_bytes()[:25000])
    with pytest.raises(tj.FileError, match="ends after"):
        read_recording(file)
