import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trajecta as tj

TABLE = pd.DataFrame(
    {
        "age": [50, 70, 60],
        "sex": ["m", "f", "m"],
        "stage": [1, 2, 3],
        "tau: [pg/ml]": [0.8, 0.9, 1],
    },
    index=list("abc"),
)


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("age", [50, 70, 60]),
        ("(age - 60) / 10", [-1, 1, 0]),
        ("age >= 60", [0, 1, 1]),
        ("log(age)", np.log([50, 70, 60])),
        ("sex[m]", [1, 0, 1]),
        ("I(age > 55)[T.True]", [0, 1, 1]),
        ("C(sex)[T.m]", [1, 0, 1]),
        ("sex == 'f'", [0, 1, 0]),
        ("age:sex[m]", [50, 0, 60]),
        ("sex[m]:age > 55", [0, 0, 1]),
        ("tau: [pg/ml]", [0.8, 0.9, 1]),
        ("`tau: [pg/ml]` < 0.863", [1, 0, 0]),
    ],
)
def test_terms_as_papers_name_them(term, values):
    model = tj.PublishedModel({"(Intercept)": 1, term: 2}, family="gaussian")
    predicted = model.predict(TABLE)["mean"]
    np.testing.assert_allclose(predicted, 1 + 2 * np.array(values))
    assert list(predicted.index) == list("abc")


def test_odds_ratios_with_intervals_and_a_reference_level():
    ratios = {"Intercept": 0.25, "stage[1]": 1, "stage[2]": 2, "stage[3]": 4}
    model = tj.PublishedModel(ratios, intervals={"stage[2]": (1, 4)}, odds_ratios=True)
    np.testing.assert_allclose(model.predict(TABLE)["mean"], expit(np.log([0.25, 0.5, 1])))
    assert list(model.table().index) == ["Intercept", "stage[2]", "stage[3]"]
    assert model.table()["sd"]["stage[2]"] == pytest.approx(np.log(2) / 1.959964)


def test_every_way_of_reporting_gives_the_same_update(people, publish, update):
    full = publish(people(400, 1), "event")
    beta, se = full.coefficients, full.std_errors
    bounds = {
        name: tuple(np.exp(beta[name] + np.array([-1, 1]) * 1.959964 * se[name]))
        for name in beta.index
    }
    formula = "event ~ age + sex + marker"
    expected = update(full, formula).summary()
    ratios = tj.PublishedModel(np.exp(beta), intervals=bounds, odds_ratios=True, n=400)
    np.testing.assert_allclose(update(ratios, formula).summary(), expected, rtol=1e-4)
    for sparse in (tj.PublishedModel(beta, n=400), tj.PublishedModel(beta, std_errors=se)):
        np.testing.assert_allclose(
            update(sparse, formula).summary()["sd"], expected["sd"], rtol=0.06
        )
    slopes = update(tj.PublishedModel(beta[1:], std_errors=se[1:]), formula)
    own = update(full, formula, separate_intercept=True)
    np.testing.assert_allclose(slopes.summary()["estimate"], own.summary()["estimate"], rtol=0.02)


def test_a_cut_point_lines_up_with_the_formula(update):
    published = tj.PublishedModel({"Intercept": -0.7, "age>60": 1.0}, n=300)
    table = update(published, "y ~ I(age > 60) + marker").by_source(new_predictors=True)
    assert list(table.index) == ["Intercept", "I(age > 60)", "marker"]
    assert table["published", "sd"].isna().all()


@pytest.mark.parametrize(
    ("coefficients", "formula", "message"),
    [
        ({"agee": 1}, "y ~ age + marker", "'agee' has no matching column.*Did you mean 'age'"),
        ({"bpf < 0.863": 1}, "y ~ age + marker", "'bpf < 0.863' has no matching column"),
        ({"age": 1}, "y ~ sex + marker", "uses 'age'. Add it"),
        ({"sex": 1}, "y ~ sex + marker", r"'sex' cannot be evaluated.*sex\[(fe)?male\]"),
        ({"sex[Male]": 1}, "y ~ sex + marker", "'sex'.*does not cover"),
        ({"age > 60": 1}, "y ~ age + marker", "does not contain the published term 'age > 60'"),
        ({"age > 600": 1}, "y ~ age + marker", "'age > 600' is 0 in every row"),
        ({"scale(age)": 1}, "y ~ age + marker", "cannot be evaluated.*centre or knots"),
        ({"log(marker)": 1}, "y ~ marker", r"'log\(marker\)' cannot be evaluated.*row \d+"),
        ({"age": 1}, "y ~ age + empty", "'empty' is empty in every row"),
        ({"age": 1}, "y ~ age + (1 | sex)", "no random part"),
    ],
)
def test_a_model_that_does_not_suit_the_cohort(coefficients, formula, message, cohort, update):
    table = cohort.assign(empty=np.nan)
    with pytest.raises(tj.DataError, match=message):
        update(tj.PublishedModel({"Intercept": 0} | coefficients, n=300), formula, table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coefficients": {"age": np.nan}}, "'age' is nan"),
        ({"coefficients": {}}, "no coefficients"),
        ({"std_errors": {"agee": 1}}, "'agee' has a published error but no coefficient"),
        ({"std_errors": {"age": -1}}, "'age' is negative"),
        ({"covariance": np.eye(1)}, "DataFrame labelled by term"),
        ({"coefficients": {"const": 1, "Intercept": 1}}, "given twice"),
        ({"intervals": {"age": (1.1, 1.6)}}, "'age' does not hold its coefficient"),
        ({"coefficients": {"Intercept": -2.0}, "odds_ratios": True}, "goes in as odds"),
        ({"std_errors": {"age": 1}, "odds_ratios": True}, "either scale"),
        ({"residual_sd": 1, "odds_ratios": True}, "family"),
    ],
)
def test_mistyped_numbers(arguments, message):
    with pytest.raises(tj.TrajectaError, match=message):
        tj.PublishedModel(**{"coefficients": {"age": 0.3}} | arguments)


def test_precision_must_be_stated(update):
    with pytest.raises(tj.DataError, match="how precise"):
        update(tj.PublishedModel({"Intercept": -3, "age": 0.05}))


def test_an_unlisted_category_is_not_taken_for_the_reference():
    model = tj.PublishedModel({"Intercept": 0, "stage[1]": 0, "stage[2]": 1}, family="gaussian")
    with pytest.raises(tj.DataError, match=r"'stage'.*3 in row 'c'"):
        model.predict(TABLE)


def test_a_misspelt_category_is_not_taken_for_the_reference():
    model = tj.PublishedModel({"Intercept": 0, "sex[m]": 1}, family="gaussian")
    with pytest.raises(tj.DataError, match=r"'Male' in row 'a'.*list its reference"):
        model.predict(TABLE[:1].assign(sex="Male"))


def test_a_table_rounded_to_nothing_is_accepted(cohort, update):
    intervals = pd.DataFrame({"lower": [1.05, 0.5], "upper": [1.05, 2]}, index=["age", "old[True]"])
    published = tj.PublishedModel(
        {"age": 1.05, "old[True]": 1.0}, intervals=intervals, odds_ratios=True
    )
    assert published.table()["rounding"]["age"] == pytest.approx(0.01 / 1.05 / np.sqrt(12))
    model = update(published, "event ~ age + old + marker", cohort.assign(old=cohort["age"] > 70))
    assert "The published reference for old is '0'." in model.notes_


def test_the_published_model_bounds_what_the_cohort_separates(cohort, update):
    table = cohort.assign(rare=(cohort["event"] == 1) & (cohort.index < 12))
    published = tj.PublishedModel({"rare": 1.5}, std_errors={"rare": 0.3})
    with pytest.warns(tj.SeparationWarning, match="rare predicts it"):
        row = update(published, "event ~ rare + marker", table).summary().loc["rare"]
    assert 1.3 < row["estimate"] < 2.5
    assert row["sd"] < 1
