import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trajecta as tj

SAVED = Path(__file__).with_name("saved")
FORMULA = "event ~ age + sex + ns(marker, 2) + poly(dose, 2) + band"


def extended(cohort):
    extra = {"dose": cohort.index % 7, "band": pd.cut(cohort.index % 10, [-1, 4, 9])}
    return cohort.assign(**extra, id="P-SECRET")


@pytest.fixture(scope="module")
def model(cohort, people, publish, update):
    published = publish(people(300, 1), "event", covariance=True)
    return update(published, FORMULA, extended(cohort), replicates=[1, 2], n_imputations=2)


def test_a_loaded_model_answers_as_the_original(model, cohort, tmp_path):
    model.save(tmp_path / "model.trajecta")
    loaded = tj.load(tmp_path / "model.trajecta")
    for ask in (
        lambda m: m.predict(extended(cohort)),
        lambda m: m.summary(),
        lambda m: m.by_source(),
        lambda m: m.with_and_without(),
        lambda m: m.compatibility_,
        lambda m: m.tuning_.to_frame(),
        lambda m: m.published.predict(cohort),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(model))
    assert loaded.summary().attrs == model.summary().attrs
    assert [path.name for path in tmp_path.iterdir()] == ["model.trajecta"]


def test_a_saved_model_holds_no_patient_rows(model, tmp_path):
    model.save(tmp_path / "model.trajecta")
    with zipfile.ZipFile(tmp_path / "model.trajecta") as archive:
        assert b"SECRET" not in archive.read("model.json")
        arrays = [np.load(archive.open(name)) for name in archive.namelist()[1:]]
    assert max(max(array.shape) for array in arrays) < 10


def test_a_published_model_is_saved_as_typed(tmp_path):
    published = tj.PublishedModel({"age": 1.1}, intervals={"age": (1, 1.2)}, odds_ratios=True)
    published.save(tmp_path / "paper.trajecta")
    pd.testing.assert_frame_equal(tj.load(tmp_path / "paper.trajecta").table(), published.table())


def test_format_1_still_opens():
    expected = pd.read_csv(SAVED / "format_1_predictions.csv")
    table = extended(expected[["age", "sex", "marker"]])
    predicted = tj.load(SAVED / "format_1.trajecta").predict(table)
    np.testing.assert_allclose(predicted, expected[list(predicted)], rtol=1e-10)


def test_damaged_and_newer_files_are_explained(tmp_path):
    path, whole = tmp_path / "model.trajecta", (SAVED / "format_1.trajecta").read_bytes()
    for content in (b"", b"id,age\n", whole[: len(whole) // 2], whole[:200] + b"x" + whole[201:]):
        path.write_bytes(content)
        with pytest.raises(tj.FileError, match="damaged"):
            tj.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 99, "trajecta_version": "9"}))
    with pytest.raises(tj.FileError, match=r"trajecta 9.*Upgrade"):
        tj.load(path)
