"""What every estimator promises."""

import inspect
import pickle
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from estimators import CASES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import trajecta as tj

# The cases are too small, and their chains too short, to be good analyses.
pytestmark = pytest.mark.filterwarnings("ignore::trajecta.TrajectaWarning")
every = pytest.mark.parametrize("name", CASES)


def unfitted(name, n_jobs=1, **settings):
    if CASES[name].needs:
        pytest.importorskip(CASES[name].needs)
    model = clone(CASES[name].model).set_params(**settings)
    values = {"random_state": 1, "n_jobs": n_jobs}
    keys = {key: key.rpartition("__")[2] for key in model.get_params()}
    return model.set_params(**{key: values[own] for key, own in keys.items() if own in values})


def table_of(name):
    table = CASES[name].table.copy()
    return table.assign(id=[f"PATIENT{code:03}" for code in pd.factorize(table["id"])[0]])


def answers(name, model, table):
    """In the order of the case's own rows."""
    found = np.asarray(CASES[name].answer(model, table), dtype=float)
    return found[np.argsort(table.index)]


def refitted_answers(name, table, **settings):
    return answers(name, CASES[name].fit(unfitted(name, **settings), table), table)


@cache
def fitted(name):
    table = table_of(name)
    model = CASES[name].fit(unfitted(name), table)
    found = answers(name, model, table)
    assert np.isfinite(found).all() and found.std() > 0
    return model, table, found


def test_every_public_estimator_has_a_case():
    public = {name: getattr(tj, name) for name in tj.__all__}
    kinds = {n for n, k in public.items() if inspect.isclass(k) and issubclass(k, BaseEstimator)}
    assert kinds == set(CASES)


@every
def test_neither_the_table_nor_the_settings_are_modified(name):
    model, table, _ = fitted(name)
    pd.testing.assert_frame_equal(table, table_of(name))
    assert repr(model.get_params()) == repr(unfitted(name).get_params())


@every
def test_a_clone_has_the_settings_and_says_that_it_is_not_fitted(name):
    model, table, _ = fitted(name)
    assert repr(clone(model)) == repr(model)
    with pytest.raises(NotFittedError):
        CASES[name].answer(clone(model), table)


@every
def test_order_of_rows_and_columns_id_type_and_jobs_change_nothing(name):
    _, table, expected = fitted(name)
    other = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    other["id"] = pd.factorize(other["id"])[0]
    assert_allclose(refitted_answers(name, other, n_jobs=2), expected, rtol=1e-9, atol=1e-9)


@every
def test_units_change_nothing(name):
    """The factors are powers of two, which round nothing, so that short chains stay together."""
    (_, table, expected), case = fitted(name), CASES[name]
    factors = dict(zip(case.measured, [1024, 1 / 64, 16, 1 / 4], strict=False))
    other = table.assign(**{column: table[column] * by for column, by in factors.items()})
    found = refitted_answers(name, other, **case.settings_in_units(factors))
    assert_allclose(found / factors.get(case.unit, 1), expected, rtol=1e-6, atol=1e-6)


@every
def test_nullable_string_and_categorical_columns_read_like_plain_ones(name):
    model, table, expected = fitted(name)
    nullable = table.convert_dtypes()
    categorical = nullable.astype(dict.fromkeys(nullable.select_dtypes("string"), "category"))
    categorical["id"] = categorical["id"].cat.add_categories("unused")
    assert_allclose(refitted_answers(name, categorical), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(answers(name, model, nullable), expected, rtol=1e-9, atol=1e-9)


@every
@pytest.mark.parametrize("n_rows", [0, 1])
def test_an_empty_or_one_row_table_is_refused(name, n_rows):
    with pytest.raises(tj.DataError):
        CASES[name].fit(unfitted(name), table_of(name)[:n_rows])


@every
def test_one_new_row_gets_an_answer_and_none_gets_none(name):
    model, table, _ = fitted(name)
    assert np.isfinite(answers(name, model, table.dropna()[:1])).tolist() == [True]
    try:
        assert len(answers(name, model, table[:0])) == 0
    except tj.DataError as error:
        assert any(words in str(error) for words in ("empty", "no rows", "no values")), error


@every
def test_a_fitted_model_can_be_sent_to_a_worker(name):
    model, table, expected = fitted(name)
    assert_array_equal(answers(name, pickle.loads(pickle.dumps(model)), table), expected)


@every
def test_a_saved_model_answers_alike(name, tmp_path):
    model, table, expected = fitted(name)
    model.save(
        tmp_path / "model.trajecta", **{"include_data": True} if CASES[name].holds_rows else {}
    )
    loaded = tj.load(tmp_path / "model.trajecta")
    assert_array_equal(answers(name, loaded, table), expected)
    if hasattr(model, "summary"):
        pd.testing.assert_frame_equal(loaded.summary(), model.summary())


@every
def test_a_saved_model_holds_no_id_and_no_measurement_but_a_columns_extremes(name, tmp_path):
    model, table, _ = fitted(name)
    if CASES[name].holds_rows:
        with pytest.raises(tj.SettingError, match="include_data=True"):
            model.save(tmp_path / "model.trajecta")
        assert not list(tmp_path.iterdir())
        return
    model.save(tmp_path / "model.trajecta")
    with zipfile.ZipFile(tmp_path / "model.trajecta") as archive:
        content = b"".join(archive.read(member) for member in archive.namelist())
    assert b"PATIENT" not in content and "PATIENT".encode("utf-32-le") not in content
    values = np.concatenate([np.unique(table[c].dropna())[1:-1] for c in CASES[name].measured])
    telling = [value for value in values.tolist() if value != round(value, 6)]
    assert telling
    for value in telling:
        assert repr(value).encode() not in content and np.float64(value).tobytes() not in content
