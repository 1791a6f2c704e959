from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import trajecta as tj

SAVED = Path(__file__).parent / "saved" / "imputer-2.trajecta"


def awkward_table():
    rng = np.random.default_rng(1)
    grade = pd.Categorical(rng.choice(["low", "high", "mid"], 60), ["low", "mid", "high"], True)
    table = pd.DataFrame(
        {
            7: rng.normal(size=60),
            "count": pd.array(rng.poisson(9, 60), "Int64"),
            "grade": grade,
            "rank": pd.Categorical(rng.integers(1, 4, 60)),
            "site": rng.choice(["01", "02", "03"], 60),
        },
        pd.Index(range(160, 100, -1), name="patient"),
    )
    return table.mask(rng.random(table.shape) < 0.15).assign(seen=pd.Timestamp("2020-01-02"))


def imputer():
    settings = {"methods": {7: "norm"}, "predictors": {"count": [7, "grade"]}}
    return tj.MultipleImputer("native", n_imputations=2, random_state=1, **settings)


def test_tables_types_and_settings_come_back(tmp_path):
    table = awkward_table()
    fitted = imputer().fit(table)
    fitted.save(tmp_path / "imputer.trajecta", include_data=True)
    loaded = tj.load(tmp_path / "imputer.trajecta")
    for name in ("missing_", "columns_", "trace_"):
        assert_frame_equal(getattr(loaded, name), getattr(fitted, name))
    assert loaded.logged_events_.to_dict() == fitted.logged_events_.to_dict()
    assert_frame_equal(pd.concat(loaded.completed_), pd.concat(fitted.completed_))
    assert_frame_equal(*(pd.concat(own.transform(table[:20])) for own in (loaded, fitted)))


def test_a_file_saved_earlier_opens():
    loaded, table = tj.load(SAVED), awkward_table()
    assert loaded.missing_.equals(table.isna())
    assert loaded.completed_[1][7].where(table[7].notna()).equals(table[7])
    assert loaded.transform(table[:20])[0].notna().all(axis=None)


def test_a_column_of_mixed_types_is_named(tmp_path):
    table = awkward_table().assign(remark=["see notes", 3] * 30)
    fitted = tj.MultipleImputer("native", n_imputations=1, methods={"remark": None}).fit(table)
    with pytest.raises(tj.FileError, match="column 'remark'"):
        fitted.save(tmp_path / "imputer.trajecta", include_data=True)
