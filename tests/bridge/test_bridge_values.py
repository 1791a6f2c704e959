from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from trajecta_bridge import RError

needs_r = pytest.mark.r

AWKWARD_TEXT = ["1st", "tau: [pg/ml]", "Komárek 病", '"); stop("ran"); ("', "`a\\b`\n", "NA"]


@needs_r
@pytest.mark.parametrize(
    ("value", "in_r"),
    [
        (None, "NULL"),
        (True, "TRUE"),
        (3, "3L"),
        (np.uint8(3), "3L"),
        (2.5, "2.5"),
        ("a", '"a"'),
        (float("nan"), "NA_real_"),
        (np.array([np.nan, np.inf, 1], dtype=np.float32), "c(NA, Inf, 1)"),
        (np.array([1.5, np.nan], dtype=">f8"), "c(1.5, NA)"),
        (2**31 - 1, "2147483647L"),
        (2**31, "2^31"),
        (2**70, "2^70"),
        (np.array([-(2**31), 1], dtype=np.int32), "c(-2^31, 1)"),
        (np.array([2**40, 1], dtype=np.uint64), "c(2^40, 1)"),
        (np.array(["a", None, "NA"], dtype=object), 'c("a", NA, "NA")'),
        (np.array([[1, 2, 3], [4, 5, 6]]), "rbind(1:3, 4:6)"),
        (np.array([["a", "b"], ["c", "d"]]), 'rbind(c("a", "b"), c("c", "d"))'),
        (np.zeros((0, 2)), "matrix(0, 0, 2)"),
        ((1, None, ["a"]), 'list(1L, NULL, list("a"))'),
        (MappingProxyType({"a": None, "b": {"c": 1.0}}), "list(a = NULL, b = list(c = 1))"),
    ],
)
def test_arguments_arrive_as_the_matching_r_value(run_r, value, in_r):
    assert run_r(f"identical(x, {in_r})", x=value).value.item() is True


@needs_r
@pytest.mark.parametrize(
    ("in_r", "expected"),
    [
        ("1L", [1]),
        ("1:3", [1, 2, 3]),
        ("c(TRUE, FALSE)", [True, False]),
        ("c(1L, NA)", [1, np.nan]),
        ("c(TRUE, NA)", [1, np.nan]),
        ("c(a = 1, b = NA, c = NaN)", [1, np.nan, np.nan]),
        ('c("a", NA)', ["a", None]),
        ('factor(c("b", NA, "a"))', ["b", None, "a"]),
        ("rbind(1:2, c(3L, NA))", [[1, 2], [3, np.nan]]),
        ('as.Date("1970-01-11")', [10.0]),
    ],
)
def test_vectors_return_as_arrays(run_r, in_r, expected):
    assert_array_equal(run_r(in_r).value, np.array(expected), strict=True)


@needs_r
@pytest.mark.parametrize("dtype", [float, int, bool, "U2"])
@pytest.mark.parametrize("shape", [(1,), (0,), (0, 3), (4, 1), (2, 3, 4)])
def test_arrays_survive_a_round_trip(run_r, dtype, shape):
    sent = np.arange(np.prod(shape)).reshape(shape).astype(dtype)[::-1].T
    returned = run_r("x", x=sent).value
    assert_array_equal(returned, sent)
    assert (returned.shape, returned.dtype.kind) == (sent.shape, sent.dtype.kind)


@needs_r
def test_an_array_larger_than_the_pipe_survives(run_r):
    sent = np.random.default_rng(1).normal(size=(1000, 500))
    assert_array_equal(run_r("x", x=sent).value, sent)


@needs_r
def test_returned_na_is_an_ordinary_nan(run_r):
    with np.errstate(invalid="raise"):
        assert np.isnan(run_r("NA_real_").value + 1).all()


@needs_r
def test_lists_return_as_lists_and_dicts(run_r):
    value = run_r("list(x, data.frame(n = 1L))", x=[None, {}, [], {"a": None}]).value
    assert value == [[None, {}, [], {"a": None}], {"n": [1]}]


@needs_r
def test_names_and_text_stay_data(run_r):
    sent = {text: text for text in AWKWARD_TEXT}
    assert run_r("x", x=sent).value == {text: [text] for text in AWKWARD_TEXT}
    assert run_r("nchar(x)", x=np.array(AWKWARD_TEXT)).value.tolist() == [*map(len, AWKWARD_TEXT)]


@needs_r
@pytest.mark.parametrize("in_r", ["sum", "new.env()", "1i", "list(a = 1, a = 2)", "list(a = 1, 2)"])
def test_results_that_would_lose_something_are_refused(run_r, in_r):
    with pytest.raises(RError, match="R returned"):
        run_r(in_r)


@pytest.mark.parametrize(
    "value",
    [
        pd.array([1, None], dtype="Int64"),
        pd.Categorical(["a", None]),
        np.array(["a", np.nan], dtype=object),
        np.array(["2020-01-01"], dtype="datetime64[ns]"),
        pd.Timestamp("2020-01-01", tz="UTC"),
        np.ma.masked_equal([1, 2], 2),
        {1: "a"},
    ],
)
def test_arguments_that_r_would_misread_are_refused(run_r, value):
    with pytest.raises(TypeError, match=r"to R|R list"):
        run_r("x", x=value)


def test_text_that_r_would_cut_short_is_refused(run_r):
    with pytest.raises(ValueError, match="NUL"):
        run_r("x", x="a\0b")
