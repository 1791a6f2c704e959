import numpy as np
import pandas as pd
import pytest

import trajecta as tj
from trajecta.glmm import sampling


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(sampling, "sample", lambda *_: pytest.fail("sampling started"))


def with_value(table, column, value):
    table = table.astype({column: object if isinstance(value, str | None) else float})
    table.loc[17, column] = value
    return table


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("score", ">1700", "'score'.*'>1700' in row 17.*Recode"),
        ("score", np.inf, "'score'.*infinite.*row 17.*Correct"),
        ("age", "UNK", "'age'.*'UNK' in row 17.*Recode"),
        ("year", "BL", "'year'.*'BL' in row 17.*Recode"),
        ("falls", -4, "'falls'.*-4 in row 17.*whole number"),
        ("falls", 1.5, "'falls'.*1.5 in row 17.*whole number"),
        ("imbalance", "UNK", "'imbalance'.*'UNK' in row 17.*Recode"),
        ("imbalance", 9, "'imbalance'.*missing-value codes.*9 in row 17.*NaN"),
        ("id", None, "'id'.*empty ID.*row 17.*Fill"),
        ("id", np.nan, "'id'.*empty ID.*row 17.*Fill"),
        ("id", "  ", "'id'.*empty ID.*row 17.*Fill"),
        ("id", "3", "'id'.*type or in spaces.*row 17.*same way"),
    ],
)
def test_a_bad_value_is_named(column, value, message, cohort, make_model, no_sampling):
    with pytest.raises(tj.DataError, match=message):
        make_model().fit(with_value(cohort, column, value))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.rename(columns={"age": "Age"}), "no column 'age'. Did you mean 'Age'"),
        (lambda d: d.set_index("id"), "no column 'id'.*reset_index"),
        (lambda d: d.assign(age=61), r"'age' is constant.*61 in row \d+.*Remove"),
        (lambda d: d.assign(age="old"), r"'age' is constant.*'old' in row \d+.*Remove"),
        (
            lambda d: d.assign(age=3 - 2 * d["year"]),
            r"'age' is collinear with 'year'.*row \d+.*Remove",
        ),
        (lambda d: d[d["id"] == 4], "only one subject.*'id' is 4 in row 20.*at least two"),
        (lambda d: d.assign(score=d["score"].where(d["id"] == 4)), "score has data on only one"),
        (lambda d: d.assign(score=np.nan), "'score' is empty"),
        (lambda d: d.assign(age=np.nan), r"'age' is empty.*row \d+"),
        (lambda d: d.assign(imbalance=0), "'imbalance' is constant"),
        (lambda d: d.assign(score=d["age"] ** 2), "'score' never changes within a subject"),
        (lambda d: d.assign(age=d["age"].round().astype(str)), "'age'.*stored as text.*C\\(age\\)"),
        (lambda d: d.assign(year=pd.Timestamp("2015-03-04")), "'year'.*date.*row 0.*Convert"),
        (lambda d: pd.concat([d, d["age"]], axis=1), "2 columns named 'age'"),
        (lambda d: d.assign(age=d["age"].where(d["visit"] == 0)), "'age' is recorded once.*Copy"),
        (lambda d: d.assign(score=d["score"].where(d["visit"] < 2)), "'score'.*Drop the random"),
        (lambda d: d.assign(age=d["age"].map("{:.0f} y".format)), "'age'.*' in row 0.*Recode"),
        (lambda d: d.assign(age=np.array(["m", "f", "M"])[d["id"] % 3]), "'age'.*capitals.*'M'"),
        (lambda d: d[:0], "no rows"),
        (lambda d: d.to_numpy(), "must be a pandas DataFrame"),
    ],
)
def test_a_bad_table_is_explained(change, message, cohort, make_model, no_sampling):
    with pytest.raises(tj.DataError, match=message):
        make_model().fit(change(cohort))


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ("score ~ log(year) + (1 | id)", r"'year'.*log\(year\) is undefined.*row \d+"),
        ("score ~ year", "group by one column"),
        (["score ~ (1 | id)", "falls ~ (1 | visit)"], "group by one column"),
        (["score ~ (1 | id)"] * 2, "more than one formula"),
        ("score ~ score + (1 | id)", "its own covariate"),
        ("score ~ C(year) * C(visit) + (1 | id)", "more than 500 columns"),
    ],
)
def test_a_formula_that_does_not_suit_the_table(formulas, message, cohort, make_model, no_sampling):
    with pytest.raises(tj.DataError, match=message):
        make_model(formulas).fit(cohort)


def test_a_third_value_in_a_declared_binary_outcome(cohort, make_model, no_sampling):
    model = make_model("imbalance ~ (1 | id)", families={"imbalance": "bernoulli"})
    with pytest.raises(tj.DataError, match=r"'imbalance'.*9 in row 17"):
        model.fit(with_value(cohort, "imbalance", 9))


@pytest.mark.parametrize(
    "settings",
    [
        {"engine": "stan"},
        {"families": {"falls": "gamma"}},
        {"priors": {"score~age": (0, 1)}},
        {"priors": tj.Priors(coefficients={"score~agee": (0, 1)})},
        {"priors": tj.Priors(effect_df=2)},
        {"priors": tj.Priors(), "mixak_defaults": tj.MixakDefaults(10, 10)},
        {"moves_with_time": {"weight": 1}},
        {"moves_with_time": ["age"]},
        {"time": ["year"]},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
)
def test_bad_settings(settings, cohort, make_model, no_sampling):
    with pytest.raises(tj.SettingError):
        make_model(**settings).fit(cohort)


def test_bad_forecast_requests(cohort, make_model):
    visits = cohort.assign(site=np.where(cohort["id"] % 2, "A", "B"))
    model = make_model("score ~ year + age + site + (1 | id)").fit(visits)
    history = visits[15:20]
    for table, at, message in [
        (with_value(history, "site", "C"), [5], r"'site'.*'C' in row 17.*one of \['A', 'B'\]"),
        (with_value(history, "score", "n/a"), [5], "'score'.*'n/a' in row 17"),
        (with_value(history, "year", np.nan), [5], "'year'.*empty time.*row 17"),
        (history.drop(columns="age"), [5], "'age' has no value for subject 3"),
        (history, pd.DataFrame({"id": ["3"], "year": 5}), "'id'.*differ from others only in type"),
        (history, pd.DataFrame({"id": [3]}), "no column 'year'"),
        (history, [], "empty"),
        (history, {"id": 3, "year": 5}, "as a list"),
        (None, [5], "must be a table"),
    ]:
        with pytest.raises(tj.DataError, match=message):
            model.forecast(table, at)
    with pytest.raises(tj.SettingError, match="level"):
        model.forecast(history, [5], level=95)
    with pytest.raises(tj.DataError, match=r"'id'.*repeated ID.*row 16"):
        model.simulate(history.drop(columns="year"), [5])
