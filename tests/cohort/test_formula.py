import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajecta_bridge
from trajecta import DataError
from trajecta.cohort.covariates import learn_levels, read_covariates
from trajecta.cohort.design import Design
from trajecta.cohort.formula import parse_formula

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "t": rng.uniform(0, 36, 60),
        "x": rng.uniform(1, 5, 60),
        "arm": rng.choice(["a", "b", "c"], 60),
        "sex": rng.choice(["f", "m"], 60),
        "site": rng.choice([3, 10, 20], 60),
    }
)


def design_of(right, table=TABLE):
    formula = parse_formula(f"y ~ {right}")
    covariates = read_covariates(table, learn_levels(table, [formula]))
    design = Design.learn(formula, covariates, np.ones(len(table), bool))
    return design, design.matrix(covariates)


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("1", "Intercept"),
        ("t * arm", "Intercept t arm[b] arm[c] t:arm[b] t:arm[c]"),
        ("t:arm", "Intercept t:arm[a] t:arm[b] t:arm[c]"),
        ("0 + arm + sex", "arm[a] arm[b] arm[c] sex[m]"),
        ("t + x - 1", "t x"),
        ("(t + x + sex)^2 - t:x", "Intercept t x sex[m] t:sex[m] x:sex[m]"),
        ("C(site, ref=10)", "Intercept site[3] site[20]"),
        ("t:x + x:t + t", "Intercept t t:x"),
    ],
)
def test_terms_expand(right, labels):
    assert design_of(right)[0].labels == labels.split()


def test_random_columns_are_shared_with_the_fixed_part_where_it_has_them():
    design, _ = design_of("x + t + (t + sex | id)")
    assert design.labels == ["Intercept", "x", "t", "sex[m]"]
    assert (design.n_fixed, design.random.tolist()) == (3, [0, 2, 3])
    assert design_of("t + (0 + t | id)")[0].random.tolist() == [1]


def test_a_power_binds_tighter_than_a_minus_sign():
    np.testing.assert_allclose(design_of("I(-x^2 + 2^-1)")[1][:, 1], 0.5 - TABLE["x"] ** 2)


def test_any_name_can_be_quoted():
    name = "tau: [pg/ml] ^ || ~ 'x'"
    design, matrix = design_of(f"`{name}`", TABLE.rename(columns={"x": name}))
    assert design.labels[1] == name
    np.testing.assert_array_equal(matrix[:, 1], TABLE["x"])


@pytest.mark.parametrize("spline", ["ns(t, 3)", "bs(t, 5)"])
def test_splines_keep_their_knots_and_continue_straight(spline):
    design, matrix = design_of(spline)
    np.testing.assert_allclose(design.matrix(TABLE[:3]), matrix[:3])
    beyond = design.matrix(pd.DataFrame({"t": [TABLE["t"].max(), 50.0, 100.0]}))
    slopes = np.diff(beyond, axis=0) / np.diff([TABLE["t"].max(), 50, 100])[:, None]
    np.testing.assert_allclose(slopes[0], slopes[1], atol=1e-12)


@pytest.mark.r
@pytest.mark.parametrize(
    "right",
    [
        "t * arm * sex",
        "arm / t + factor(site)",
        "0 + arm:sex",
        "sex + arm:sex + t:arm",
        "ns(t, df=4) * sex",
        "ns(t, knots=c(6, 12))",
        "ns(t)",
        "splines::ns(t, df=3, Boundary.knots=c(3, 30)) + scale(x, scale=F) + I(x^2 * 1e-3)",
        "bs(t, df=5) + bs(x, degree=1, knots=3)",
        "poly(t, 3) + poly(x, 2, raw=TRUE)",
        "scale(t) + log(x) + I(t > 6) + pmax(t - 12, 0) + I(sex == 'm')",
    ],
)
def test_matrix_equals_that_of_r(right, tmp_path):
    script = tmp_path / "matrix.R"
    script.write_text(
        f"library(splines)\nbuild <- function(d) model.matrix(~ {right}, as.data.frame(d))"
    )
    columns = {name: TABLE[name].to_numpy() for name in TABLE}
    expected = trajecta_bridge.call(script, "build", {"d": columns}).value
    np.testing.assert_allclose(design_of(right)[1], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ t x", "'x' is out of place"),
        ("y ~ months since BL", "backticks"),
        ("y ~ `t", "backtick is not closed"),
        ("t + x", "no ~"),
        ("y + z ~ t", "one outcome"),
        ("y ~ t^2", r"I\(month\^2\)"),
        ("y ~ t + (1 | id) + (0 + t | id)", "one random part"),
        ("y ~ t + (t || id)", "always correlated"),
        ("y ~ t + (1 | site/id)", "subject's ID"),
    ],
)
def test_unreadable_formulas_say_why(text, message):
    with pytest.raises(DataError, match=message):
        parse_formula(text)


@pytest.mark.parametrize("call", ["print(t)", "np.log(t)", "eval('1', t)", "log(t, out=t)"])
def test_a_formula_runs_no_code(call):
    with pytest.raises(DataError, match="is unknown or has the wrong arguments"):
        design_of(call)


TOKENS = [*"+-*:/^|(),=`'[]", "t", "x", "arm", "0", "1", "2", "ns(", "C(", "I(", "log(", "c(", "df"]


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=7))
def test_any_text_gives_a_finite_matrix_or_a_data_error(tokens):
    table = TABLE.assign(df=1.0, C=1.0)
    try:
        _, matrix = design_of(" ".join(tokens), table)
    except DataError:
        return
    except KeyError:  # a column that the table lacks, which the estimator reports itself
        assert "`" in tokens
        return
    assert np.isfinite(matrix).all()
    assert len(matrix) == len(table)
