from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import trajecta as tj
from trajecta.trials import estimators

REFERENCE = Path(__file__).parent / "reference"
FORMULAS = {
    "dropout": "change ~ baseline * week + arm * week",
    "gaps": "change ~ baseline + arm * week + site + age + sleep",
    "small": "change ~ baseline + arm * week",
    "cdisc": "change ~ baseline * week + arm * week + C(site)",
}
NUMBERS = ["estimate", "sd", "df"]


def trial(case):
    return pd.read_csv(REFERENCE / "trials.csv").query("case == @case").reset_index(drop=True)


def fit(table, case="gaps", **settings):
    return tj.MMRM(FORMULAS.get(case, case), visit="week", **settings).fit(table)


def cdisc(shared):
    scores = pd.read_csv(shared / "data/cdisc_pilot_adascog.csv").query("analysis_record == 1")
    first = scores.query("visit_week == 0").set_index("subject")["adas_cog11"].rename("baseline")
    rows = scores.query("visit_week > 0").join(first, on="subject")
    rows = rows.merge(pd.read_csv(shared / "data/cdisc_pilot_subjects.csv").drop(columns="arm"))
    names = {"subject": "id", "visit_week": "week", "dose_mg": "arm", "site_group": "site"}
    return rows.rename(columns=names).eval("change = adas_cog11 - baseline")


@pytest.mark.parametrize("case", FORMULAS)
def test_matches_r_mmrm_and_emmeans(case, request):
    table = cdisc(request.getfixturevalue("shared")) if case == "cdisc" else trial(case)
    theirs = pd.read_csv(REFERENCE / "mmrm.csv").query("case == @case").set_index("what")
    model = fit(table, case)
    assert model.log_likelihood_ == pytest.approx(theirs["estimate"]["log_likelihood"], abs=1e-6)
    assert_allclose(model.covariance_.to_numpy().ravel(), theirs["estimate"]["covariance"], 1e-4)
    tables = {
        "coefficients": model.summary(),
        "means": model.means(),
        "proportional": fit(table, case, weights="proportional").means(),
        "differences": model.differences(),
        "kenward_roger": fit(table, case, method="kenward-roger").differences(),
    }
    for what, ours in tables.items():
        assert_allclose(ours[NUMBERS], theirs.loc[what, NUMBERS], 1e-5, 1e-5, err_msg=what)


def test_with_complete_data_each_visit_is_a_t_test():
    table = trial("dropout").groupby("id").filter(lambda rows: len(rows) == 4)
    found = fit(table, "change ~ arm * week").differences()
    for week, rows in table.groupby("week"):
        test = stats.ttest_ind(*(rows["change"][rows["arm"] == arm] for arm in "BA"))
        expected = [*test.confidence_interval(), test.df, test.pvalue]
        assert_allclose(found.loc[(week, "B", "A"), ["lower", "upper", "df", "p_value"]], expected)


def arrays(table):
    y = table.pivot(index="id", columns="week", values="change")
    first = table.groupby("id").first()
    x = np.column_stack([first["arm"] == "A", first["arm"] == "B", first["baseline"]])
    return x[None], y.to_numpy()[None]


@pytest.mark.parametrize("case", ["dropout", "small"])
def test_the_simulators_mmrm_is_the_public_one(case):
    """Without gaps it has a closed form, which shares no code with the iterative fit."""
    table = trial(case)
    model, (x, y) = fit(table, "dropout"), arrays(table)
    visits = np.random.default_rng(1).normal(size=(3, y.shape[2]))
    found = estimators.mmrm(x, y, np.tile([-1.0, 1, 0], (3, 1)), visits)
    for row, ours in zip(visits, found[:, 0].T, strict=True):
        weights = {
            (week, arm): sign * weight
            for week, weight in zip(model.visits_, row, strict=True)
            for arm, sign in (("A", -1), ("B", 1))
        }
        assert_allclose(ours, model.contrast(weights)[NUMBERS].iloc[0], 1e-6)


@pytest.mark.parametrize("name", ["ancova", "locf"])
def test_ancova_matches_statsmodels(name):
    formula_api = pytest.importorskip("statsmodels.formula.api")
    table = trial("small")
    rows = table.query("week == 26") if name == "ancova" else table.groupby("id").last()
    theirs = formula_api.ols("change ~ arm + baseline", rows).fit()
    ours = estimators.ESTIMATORS[name](*arrays(table), np.array([[-1.0, 1, 0]]), np.eye(3)[-1:])
    assert_allclose(ours.ravel(), [theirs.params.iloc[1], theirs.bse.iloc[1], theirs.df_resid])


def test_one_failed_trial_leaves_the_others_alone():
    x, y = (np.repeat(part, 3, axis=0) for part in arrays(trial("dropout")))
    y[1, x[1, :, 1] == 1, -1] = np.nan
    y[2, x[2, :, 1] == 1, 0] = np.nan
    found = estimators.mmrm(x, y, np.array([[-1.0, 1, 0]]), np.eye(4)[-1:])
    assert np.isfinite(found[:, 0]).all() and np.isnan(found[:, 1:]).all()


def test_results_do_not_depend_on_order_units_or_types():
    table = trial("gaps")
    other = table.sample(frac=1, random_state=1).iloc[:, ::-1].convert_dtypes()
    other = other.assign(
        id="p" + other["id"].astype(str),
        week="Week " + other["week"].astype(str),
        site=other["site"].astype("category"),
        change=other["change"] * 1e-6,
        age=other["age"] * 1e5 + 1e9,
    )
    before = other.copy()
    found = clone(fit(table)).fit(other).means()
    assert_allclose(found[NUMBERS] * [1e6, 1e6, 1], fit(table).means()[NUMBERS], 1e-6)
    pd.testing.assert_frame_equal(other, before)


def test_reference_pairs_and_contrasts_agree():
    table = trial("gaps")
    model = fit(table)
    pair = model.differences(pairwise=True).loc[(52, "C", "B")]
    assert_allclose(fit(table, reference="B").differences().loc[(52, "C", "B")], pair, 1e-6)
    assert_allclose(model.contrast({(52, "C"): 1, (52, "B"): -1}).iloc[0], pair)
    assert_allclose(model.contrast({"age": 1}).iloc[0], model.summary().loc["age"])
    with pytest.raises(tj.SettingError, match="no mean or coefficient"):
        model.contrast({(53, "C"): 1})


def test_visits_that_no_patient_shares_have_no_covariance():
    table = trial("dropout").query("week != 13 and week != 26")
    table = table[(table["week"] == 52) == (table["id"] % 2 == 0)]
    model = fit(table, "change ~ week", arm=None)
    by_week = table.groupby("week")["change"]
    assert np.isnan(model.covariance_.loc[52, 78])
    assert_allclose(model.means()[["estimate", "sd"]], by_week.agg(["mean", "sem"]), 1e-6)


def test_rows_left_out_are_counted():
    table = trial("gaps")
    table.loc[:4, "change"], table.loc[3:9, "age"] = np.nan, np.nan
    model = fit(table)
    counts = model.row_counts_[["rows_without_outcome", "rows_without_covariate", "rows_used"]]
    assert counts.tolist() == [5, 5, len(table) - 10]
    assert_allclose(model.summary(), fit(table[10:]).summary())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t[:0], "No row has"),
        (lambda t: t[:1], "constant"),
        (lambda t: pd.concat([t, t[:1]]), "has twice"),
        (lambda t: t.assign(week=t.index), "scheduled visit"),
        (lambda t: t.drop(columns="sleep"), "no column 'sleep'"),
        (lambda t: t.assign(age=t["baseline"] * 2), "collinear"),
        (lambda t: t.assign(change=t["change"].where(t["week"] > 4, 0)), "baseline visit"),
        (lambda t: t.query("week < 52 or arm != 'C'"), "No patient of arm 'C'"),
        (lambda t: t.drop(t.query("week == 52").groupby("arm").tail(-1).index), "sparsest"),
        (lambda t: t.assign(arm=t["arm"].where(t.index > 0, "C")), "more than one arm"),
    ],
)
def test_unusable_tables_are_refused(spoil, message):
    with pytest.raises(tj.DataError, match=message):
        fit(spoil(trial("gaps")))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("name", ["mmrm", "ancova"])
def test_a_category_that_nobody_has_does_not_fail_a_trial(name, gaps):
    (x, y), analyse = arrays(trial("dropout")), estimators.ESTIMATORS[name]
    y = np.where(gaps & (np.arange(y.size).reshape(y.shape) % 23 == 0), np.nan, y)
    expected = analyse(x, y, np.array([[-1.0, 1, 0]]), np.eye(4)[-1:])
    wider = np.insert(x, 2, 0, axis=2)
    assert np.isfinite(expected).all()
    assert_allclose(analyse(wider, y, np.array([[-1.0, 1, 0, 0]]), np.eye(4)[-1:]), expected, 1e-7)


def test_a_category_that_leaves_early_is_dropped_from_later_visits_alone():
    table = trial("dropout")
    last = table.groupby("id")["week"].transform("max")
    table["rare"] = (table["id"].isin(table["id"][last == 26].unique()[:3])) * 1.0
    table["rare13"], table["rare26"] = (table["rare"] * (table["week"] == w) for w in (13, 26))
    model = fit(table, "change ~ baseline * week + arm * week + rare13 + rare26")
    x, y = arrays(table)
    x = np.dstack([x, table.groupby("id")["rare"].first().to_numpy()[None]])
    found = estimators.mmrm(x, y, np.array([[-1.0, 1, 0, 0]]), np.eye(4)[-1:])
    assert_allclose(found.ravel(), model.differences()[NUMBERS].iloc[-1], 1e-6)


def test_with_complete_data_predictions_are_those_of_least_squares():
    formula_api = pytest.importorskip("statsmodels.formula.api")
    table = trial("dropout").groupby("id").filter(lambda rows: len(rows) == 4)
    last = table.query("week == 78")
    theirs = formula_api.ols("change ~ arm + baseline", last).fit().get_prediction(last)
    names = ["mean", "obs_ci_lower", "obs_ci_upper", "mean_ci_lower", "mean_ci_upper"]
    assert_allclose(fit(table, "dropout").predict(last), theirs.summary_frame()[names], 1e-5)


def test_a_saved_model_still_opens():
    loaded, model = tj.load(REFERENCE.with_name("saved") / "mmrm-2.trajecta"), fit(trial("gaps"))
    assert_allclose(loaded.differences(), model.differences(), 1e-6)
    assert_allclose(loaded.predict(trial("gaps")), model.predict(trial("gaps")), 1e-6)
    assert_allclose(loaded.covariance_, model.covariance_, 1e-6)
