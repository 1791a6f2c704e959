import shutil
from datetime import datetime
from pathlib import PurePath

import numpy as np
import pandas as pd
import pytest
from known_signals import clock, walking
from sensor_features_recovery import errors

import trajecta as tj
from trajecta.sensors import extraction
from trajecta.sensors.extraction import extract_features
from trajecta.sensors.recordings import find_recordings
from trajecta.sensors.recordings.names import subject_and_time, task_of


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return tj.datasets.simulate_recordings(folder, 6, 1, file_format="mixed", random_state=1)


@pytest.fixture(scope="module")
def found(study):
    return extract_features(study.folder)


def test_a_study_in_three_formats(study, found):
    assert found.skipped.empty and len(found.recordings) == 8 * 5 + 4 * 4
    pd.testing.assert_frame_equal(found.table[["id", "time"]], study.truth[["id", "time"]])
    assert list(found.table.columns[2:]) == list(found.features.index)
    has_reaction = ~found.table["id"].isin(["P003", "P006"])  # mPower has no such task
    assert found.table["reaction_press_time"].notna().equals(has_reaction)
    # People differ in much besides severity, so compare each with themself after the dose.
    names = ["voice_jitter", "tapping_interval_mean", "gait_step_time_cv", "balance_sway_rms"]
    assert (found.table.groupby("id")[names].diff().mean() < 0).all()


def test_the_simulator_s_settings_are_recovered():
    typical = errors(8, seed=0).abs().median()
    assert (typical.filter(regex="cadence|frequency|pitch|interval|rms") < 2).all()
    assert (typical < 15).all()


def test_the_simulator_overwrites_nothing(study):
    with pytest.raises(tj.FileError, match="not an empty folder"):
        tj.datasets.simulate_recordings(study.folder, 1, 1)


@pytest.mark.parametrize("many", [1000, 1], ids=["threads", "processes"])
def test_n_jobs_does_not_matter(study, found, many, monkeypatch):
    monkeypatch.setattr(extraction, "_MANY_FILES", many)
    pd.testing.assert_frame_equal(extract_features(study.folder, n_jobs=2).table, found.table)


def test_bad_files_are_listed_and_do_not_stop_the_rest(study, found, tmp_path):
    folder = shutil.copytree(study.folder, tmp_path / "copy")
    first = min((folder / "P001").iterdir())
    (first / "voice.wav").write_bytes(b"")
    (first / "gait.csv").write_bytes(np.random.default_rng(0).bytes(3000))
    (first / "tapping.csv").write_text("t,x,y\n0,1,1\n0.2,9,1\n")
    (first / "gait.json").write_text('[{"t": [1], "x": {}, "y": 1, "z": 1}]')
    (first / ".DS_Store").write_text("x")
    (folder / "notes.txt").write_text("x")
    with pytest.warns(tj.TrajectaWarning, match="5 of 58 file"):
        result = extract_features(folder)
    reasons = result.skipped.set_index(result.skipped["file"].str.split("/").str[-1])["reason"]
    assert "empty" in reasons["voice.wav"] and "too short" in reasons["tapping.csv"]
    assert "which task" in reasons["notes.txt"] and reasons["gait.csv"] and reasons["gait.json"]
    expected = found.table.copy()
    expected.loc[0, expected.columns.str.match("voice|gait|tapping")] = np.nan
    pd.testing.assert_frame_equal(result.table, expected)


def test_a_folder_with_nothing_usable(tmp_path):
    with pytest.raises(tj.FileError, match="holds no files"):
        extract_features(tmp_path)
    (tmp_path / "notes.txt").write_text("x")
    with pytest.warns(tj.TrajectaWarning):
        result = extract_features(tmp_path)
    assert result.table.empty and result.skipped["file"].tolist() == ["notes.txt"]


@pytest.mark.parametrize("dtype", ["category", "string", "object"])
def test_an_index_table_in_any_order(study, found, dtype):
    index = found.recordings[["task", "time", "id", "file"]].sample(frac=1, random_state=0)
    index = index.astype(str).astype(dtype)
    before = index.copy()
    table = extract_features(index, folder=study.folder).table
    pd.testing.assert_frame_equal(table, found.table, check_dtype=False, check_categorical=False)
    pd.testing.assert_frame_equal(index, before)


def test_an_index_file_and_repeats(tmp_path):
    for cadence in (100, 120):
        walking(clock(), cadence).to_csv(tmp_path / f"{cadence}.csv", index=False)
    (tmp_path / "index.csv").write_text(
        "File;Subject;Time;Task\n100.csv;007;02/03/2024 08:30;Walking\n"
        "120.csv;007;02/03/2024 08:32;gait\nlost.csv;007;02/03/2024 08:33;voice\n"
        "other.csv;007;02/03/2024 08:34;memory\n"
    )
    with pytest.warns(tj.TrajectaWarning, match="2 of 4"):
        result = extract_features(tmp_path / "index.csv", read_options={"date_order": "dmy"})
    (row,) = result.table.to_dict("records")
    assert (row["id"], row["time"]) == ("007", pd.Timestamp("2024-03-02 08:30"))
    assert row["gait_cadence"] == pytest.approx(110, abs=0.2)
    assert result.skipped["reason"].str.contains("no file 'lost.csv'|'memory' is not").all()


def test_an_index_may_span_a_change_of_the_clocks(tmp_path):
    times = ["2024-10-27 02:50+02:00", "2024-10-27 02:50+01:00"]  # an hour apart
    index = pd.DataFrame({"file": ["b.csv", "a.csv"], "id": "P1", "time": times, "task": "gait"})
    for file, cadence in zip(index["file"], (90, 110), strict=True):
        walking(clock(8), cadence).to_csv(tmp_path / file, index=False)
    table = extract_features(index, folder=tmp_path).table
    assert table["gait_cadence"].round().tolist() == [90, 110]
    doses = pd.DataFrame({"id": ["P1"], "time": ["2024-10-27 00:55Z"]})
    assert tj.sensors.medication_pairs(table, doses).to_numpy().tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": ["soon", "2024-03-01"]}, "'soon' in row 0"),
        ({"time": [1709281800000, 1709281900000]}, 'unit="ms"'),
        ({"time": ["2024-03-01 08:00+01:00", "2024-04-01 08:00"]}, "without the time zone"),
        ({"id": ["a", None]}, "empty cell"),
        ({"file": ["a.csv", "./a.csv"]}, "repeated file"),
    ],
)
def test_a_faulty_index_is_refused(change, message):
    index = {"file": ["a.csv", "b.csv"], "id": "a", "time": "2024-03-01", "task": "gait"}
    with pytest.raises(tj.DataError, match=message):
        extract_features(pd.DataFrame(index | change))


def test_faulty_settings_are_refused(study):
    for settings in ({"within_minutes": -1}, {"read_options": {"sep": ";"}}, {"n_jobs": 0}):
        with pytest.raises(tj.SettingError):
            extract_features(study.folder, **settings)


def test_recordings_are_grouped_into_assessments():
    minutes = pd.to_timedelta([0, 1, 2, 5, 6, 60, 61], "min")
    index = pd.DataFrame(
        {
            "file": list("abcdefg"),
            "id": [1, 1, 1, 1, 1, 1, 2],
            "time": pd.Timestamp("2024-03-01") + minutes,
            "task": ["voice", "tapping", "tapping", "voice", "gait", "gait", "gait"],
        }
    )
    assert find_recordings(index)["assessment"].equals(
        index["time"][[0, 0, 0, 3, 3, 5, 6]].set_axis(index.index)
    )


@pytest.mark.parametrize(
    ("path", "subject", "hour", "task"),
    [
        ("HopkinsPD_test-dexterity-left_tap_ab_12_ph_20240301_243000.csv", "ab_12", 0, "tapping"),
        ("up/HopkinsPD_test-voice_audio_u1_ph_20240301_083000.raw", "u1", 8, "voice"),
        ("P01/2024-03-01_0830/accel_walking_rest.json.items", "P01", 8, "balance"),
        ("gait/P01/2024-03-01 08.30 PM walk.csv", "P01", 20, "gait"),
        ("site2/P01/reaction/20240301T083000.csv", "site2/P01", 8, "reaction"),
        ("PD-01_2024-03-01_0830_gait.csv", "PD-01", 8, "gait"),
        ("voice_P01_20240301_0830.wav", "P01", 8, "voice"),
    ],
)
def test_what_paths_say(path, subject, hour, task):
    assert subject_and_time(PurePath(path)) == (subject, datetime(2024, 3, 1, hour, 30))
    assert task_of(PurePath(path)) == task


@pytest.mark.parametrize(
    "path",
    [
        "HopkinsPD_test-gait_gyro_u1_ph_20240301_083000.csv",
        "HopkinsPD_test-rest-tremor_accel_u1_ph_20240301_083000.csv",
        "P01/2024-03-01_0830/gait_gyro.csv",
        "P01/2024-03-01_0830/audio_countdown.m4a",
        "P01/2024-13-01_0830/gait.csv",
        "accel_walking_2024-03-01_0830.csv",
        "P01/gait.csv",
    ],
)
def test_paths_that_cannot_be_placed(path):
    with pytest.raises(tj.FileError):
        task_of(PurePath(path)), subject_and_time(PurePath(path))
