import io
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from severity_cohorts import features_of, simulate_table

import trajecta as tj
from trajecta.batch.sources import sha256

EXAMPLE = Path(__file__).parents[2] / "examples" / "phone"
HEAD = '[data]\nfile = "features.csv"\n[[analysis]]\ntype = "severity"\n'


@pytest.fixture
def cohort(study):
    table, doses = simulate_table(12, 4, 10, noise=0.3)
    table["visit"] = [f"V{row}" for row in table.index]
    table.to_csv("features.csv", index=False)
    doses.to_csv("doses.csv", index=False)
    return table, tj.sensors.medication_pairs(table, doses)


def test_the_example_goes_from_recordings_to_a_report_and_a_longitudinal_model(study):
    runpy.run_path(EXAMPLE / "simulate.py")["write_study"](study.folder, 10, 2)
    shutil.copy(EXAMPLE / "analysis.toml", study.folder)
    pd.read_csv("data/subjects.csv").assign(gait_score=1).to_csv("data/subjects.csv", index=False)
    broken = min(Path("data/recordings/P002").rglob("gait.csv"))
    broken.write_bytes(b"")
    result = study.run("--jobs", 1)
    assert result.exit_code == 0, result.output
    report = study.text("out/report.html")
    assert "1 of 200 files were skipped" in report and "P002" not in report
    assert "gait_score" not in study.text("out/severity/estimates.csv")
    assert "empty" in pd.read_csv("out/severity/skipped.csv")["reason"].item()
    found = pd.read_csv("out/severity/validation.csv", index_col="parameter")["estimate"]
    assert (found[["fall on medication", "patients less controls"]] > 0.5).all()
    # These few patients' ratings differ by noise alone, so r has no size to expect.
    rated, scored = (
        pd.read_csv(file, parse_dates=["time"]).sort_values("time")
        for file in ("data/clinic.csv", "out/severity/scores.csv")
    )
    both = pd.merge_asof(rated, scored, on="time", by="id", direction="nearest")
    both = both.merge(pd.read_csv("data/subjects.csv"), on="id").query("group == 'patient'")
    assert found["r with rating"] == pytest.approx(both["rating"].corr(both["held_out_score"]))

    shutil.copytree("data/recordings/P002", "new/P002")
    applied = study.command("forecast", "out/severity/model.trajecta", "new")
    scores = pd.read_csv("out/severity/scores.csv").query("id == 'P002'")
    printed = pd.read_csv(io.StringIO(applied.stdout))
    assert_allclose(printed["score"], scores["score"])
    assert printed["missing_tasks"].dropna().tolist() == ["gait"]
    assert broken.parent.name in applied.stderr

    model, mornings = runpy.run_path(EXAMPLE / "progression.py")["fit_progression"](
        "out/severity/scores.csv"
    )
    slope = model.summary().loc["score~week"]
    score, week = mornings.groupby("id")[["score", "week"]].diff().dropna().to_numpy().T
    assert len(mornings) == 20
    assert slope["estimate"] == pytest.approx(score @ week / (week @ week), abs=slope["sd"] / 4)


def test_a_changed_recording_changes_the_folders_hash(tmp_path):
    recording = tmp_path / "P1" / "2024-03-01_0830" / "gait.csv"
    recording.parent.mkdir(parents=True)
    hashes = set()
    for content in (b"1", b"2", b"1"):
        recording.write_bytes(content)
        hashes.add(sha256(tmp_path))
    assert len(hashes) == 2


@pytest.mark.parametrize(
    "source", ['doses = "doses.csv"', 'pairs = { data = "pairs.csv", key = "visit" }']
)
def test_a_feature_table_gives_the_numbers_of_the_api(study, cohort, source):
    table, pairs = cohort
    pairs.map(table["visit"].get).to_csv("pairs.csv", index=False)
    study.write(source, HEAD)
    assert study.run().exit_code == 0
    model = tj.SeverityScore(features_of(table), random_state=1).fit(table, pairs)
    scores = pd.read_csv("out/severity/scores.csv")
    assert_allclose(scores["score"], model.predict(table), atol=1e-6)
    assert_allclose(scores["held_out_score"], model.held_out_scores(table), atol=1e-6)
    study.command("forecast", "out/severity/model.trajecta", "features.csv", "--out", "new.csv")
    assert_allclose(pd.read_csv("new.csv")["score"], scores["score"])


@pytest.mark.parametrize(
    ("of_assessments", "of_doses"), [("-05:00", "Z"), ("Z", "-05:00"), ("", "-05:00"), ("", "Z")]
)
def test_files_in_different_time_zones_are_aligned(study, cohort, of_assessments, of_doses):
    for file, zone in (("features.csv", of_assessments), ("doses.csv", of_doses)):
        table = pd.read_csv(file, parse_dates=["time"])
        times = table["time"] + pd.Timedelta(hours=5 * (zone == "Z"))
        table.assign(time=times.astype(str) + zone).to_csv(file, index=False)
    study.write('doses = "doses.csv"', HEAD)
    result = study.run()
    if (of_assessments, of_doses) == ("", "Z"):
        assert result.exit_code and "without a time zone" in " ".join(result.output.split())
    else:
        assert "48 doses gave 48 pairs" in study.text("out/report.html")


def test_an_analysis_with_nothing_to_learn_from_says_so(study, cohort):
    study.write("", HEAD)
    result = study.run()
    assert result.exit_code and 'doses = "doses.csv"' in result.output
