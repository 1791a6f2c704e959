from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from severity_calibration import coverage
from severity_cohorts import features_of, simulate_table

import trajecta as tj
from trajecta.sensors import medication_pairs, validate_score
from trajecta.sensors.statistics import intraclass_correlation, signed_rank

TABLE, DOSES = simulate_table(16, 4)
TABLE["group"] = np.where(TABLE["id"] < 12, "PD", "HC")
PAIRS = medication_pairs(TABLE, DOSES)
SCORES = 50 + 12 * TABLE["severity"]
CLINIC = TABLE.loc[::8, ["id", "time"]].assign(
    time=lambda t: t["time"] - pd.Timedelta("10min"),
    motor=TABLE["severity"] + np.sin(TABLE["id"]),
    walk=np.cos(TABLE["id"]),
)
MEASURES = {"clinic": CLINIC, "measures": ["motor", "walk"]}
few_people = pytest.mark.filterwarnings("ignore:There is no")


@few_people
@pytest.mark.parametrize(("method", "expected"), [("paper", 20), ("people", 25)])
def test_intraday_range_is_of_days_with_two_times(method, expected):
    table = pd.DataFrame({"id": list("aaaaaabbb"), "time": [7, 9, 23, 25, 40, 50, 8, 8, 9]})
    scores = pd.Series([10, 25, 20, 30, 35, 99, 5, 15, 50])
    found = validate_score(scores, table, time_unit="hours", method=method).summary()
    assert found.loc["intraday range", ["estimate", "n", "people"]].tolist() == [expected, 3, 2]


@few_people
def test_a_day_is_the_patients_own():
    stamps = ["2024-01-01 08:00-08:00", "2024-01-01 22:00-08:00", "2024-01-02 01:00-08:00"]
    found = validate_score(pd.Series([10, 30, 90]), pd.DataFrame({"id": 1, "time": stamps}))
    assert found.summary()["estimate"]["intraday range"] == 20


@few_people
def test_visits_take_the_nearest_score_within_two_hours_and_none_is_used_twice():
    table = pd.DataFrame({"id": [1, 1, 2, 3, 4], "time": [8, 10.5, 8, 8, 8]})
    clinic = pd.DataFrame({"id": [1, 2, 3, 4, 4, 5], "time": [10, 10, 10.01, 7, 8.5, 8]})
    clinic["motor"] = range(6)
    scores = pd.Series([11, 12, 21, 31, 41])
    found = validate_score(scores, table, clinic=clinic, measures=["motor"], time_unit="hours")
    expected = [[0, 12, 0.5], [1, 21, -2], [4, 41, -0.5]]
    assert found.matches[["motor", "score", "hours_apart"]].to_numpy().tolist() == expected
    assert "3 of 6 rated clinic visits" in " ".join(found.notes)


def test_no_matched_visit_gives_a_warning_and_no_number():
    late = CLINIC.assign(time=CLINIC["time"] + pd.Timedelta(days=99))
    with pytest.warns(tj.TrajectaWarning, match="no r with motor"):
        found = validate_score(SCORES, TABLE, clinic=late, measures=["motor"])
    assert np.isnan(found.summary()["estimate"]["r with motor"])


def test_with_one_visit_each_the_correlations_are_pearsons():
    found = validate_score(SCORES, TABLE, **MEASURES)
    values = CLINIC.assign(score=SCORES)
    assert_allclose(found.correlation_matrix(), values[["score", "motor", "walk"]].corr())
    for (a, b), row in found.correlations.iterrows():
        expected = stats.pearsonr(values[a], values[b])
        assert_allclose(row[["lower", "upper"]], expected.confidence_interval())
        assert found.correlation_matrix("p_value").loc[b, a] == pytest.approx(expected.pvalue)


def test_intervals_hold_their_level_with_repeated_visits():
    found = coverage(20, 0.5, 400, np.random.default_rng(0))
    assert found[["r, people", "ICC"]].between(0.92, 0.985).all() and found["r, paper"] < 0.85


@pytest.mark.parametrize("method", ["people", "paper"])
def test_the_response_to_medication_is_a_one_sided_wilcoxon_test(method):
    scores = SCORES + np.random.default_rng(0).normal(0, 15, len(SCORES))
    falls = pd.Series(scores[PAIRS["worse"]].array - scores[PAIRS["better"]].array)
    if method == "people":
        falls = falls.groupby(TABLE["id"][PAIRS["worse"]].to_numpy()).mean()
    found = validate_score(scores, TABLE, pairs=PAIRS, method=method).summary()
    test = stats.wilcoxon(falls, alternative="greater", method="exact")
    assert_allclose(
        found.loc["fall on medication", ["estimate", "sd", "statistic", "p_value"]],
        [falls.mean(), falls.std(), test.statistic, test.pvalue],
    )


def test_wilcoxons_p_with_ties_and_zeros_is_that_of_all_the_signs():
    falls = np.array([3, 3, -3, 1, 0, 5, -1, 7, 2.0])
    ranks = stats.rankdata(np.abs(falls[falls != 0]))
    w = ranks[falls[falls != 0] > 0].sum()
    every = np.array(list(product([0, 1], repeat=8))) @ ranks
    assert signed_rank(falls) == pytest.approx((w, (every >= w).mean()))
    assert signed_rank(np.arange(1.0, 8)) == (28, 1 / 128)


def test_the_icc_is_that_of_shrout_and_fleiss():
    """Psychol Bull 1979;86:420, Table 2."""
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    found = intraclass_correlation(np.ravel(ratings), np.arange(24) // 4)
    assert_allclose(
        [found[k] for k in ("estimate", "lower", "upper")], [0.17, -0.13, 0.72], 0, 0.005
    )


def test_reliability_keeps_the_medication_states_apart():
    found = validate_score(SCORES, TABLE, pairs=PAIRS, retest_days=3).summary()
    for state, side in (("off", 0), ("on", 1)):
        f = stats.f_oneway(*SCORES.to_numpy().reshape(16, 4, 2)[:, :3, side]).statistic
        row = found.loc[f"test-retest ICC, {state} medication"]
        assert (row["estimate"], row["n"]) == pytest.approx(((f - 1) / (f + 2), 48))


def test_controls_are_compared_by_person_and_kept_out_of_all_else():
    found = validate_score(SCORES, TABLE, pairs=PAIRS, group="group", control="HC", **MEASURES)
    found, means = found.summary(), SCORES.groupby(TABLE["id"]).mean().to_numpy()
    welch = stats.ttest_ind(means[:12], means[12:], equal_var=False)
    assert found["p_value"]["patients less controls"] == pytest.approx(welch.pvalue)
    assert found["estimate"]["mean of controls"] == pytest.approx(means[12:].mean())
    auc = np.greater.outer(means[:12], means[12:]).mean()
    assert found["estimate"]["AUC, patients against controls"] == pytest.approx(auc)
    assert set(found["people"][["intraday range", "fall on medication", "r with motor"]]) == {12}


def test_order_of_rows_and_id_types_change_nothing():
    expected = validate_score(SCORES, TABLE, pairs=PAIRS, **MEASURES).summary()
    table = TABLE.sample(frac=1, random_state=0).convert_dtypes()
    table["id"] = table["id"].astype(str).astype("category")
    found = validate_score(SCORES, table, pairs=PAIRS[::-1], **MEASURES | {"clinic": CLINIC[::-1]})
    assert_allclose(found.summary(), expected)


def test_a_model_is_validated_on_people_that_it_did_not_see():
    model = tj.SeverityScore(features_of(TABLE)).fit(TABLE, PAIRS)
    found = validate_score(model, TABLE, pairs=PAIRS)
    assert found.scores.equals(model.held_out_scores(TABLE))
    assert not np.allclose(found.scores, model.predict(TABLE), atol=0.1)
    new = TABLE.assign(id=TABLE["id"] + 100)
    assert validate_score(model, new).scores.equals(model.predict(new))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group": "group", "control": "well"}, "No row of 'group'"),
        ({"pairs": pd.DataFrame({"worse": [0], "better": [9]})}, "two people"),
        ({"clinic": CLINIC, "measures": ["updrs"]}, "no column 'updrs'"),
        ({"score": SCORES[5:]}, "lack some row labels"),
    ],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(tj.DataError, match=message):
        validate_score(**{"score": SCORES, "assessments": TABLE} | settings)


def test_the_plot_has_one_patients_scores_and_doses():
    _, daily = tj.plots.severity(SCORES, TABLE, 3, doses=DOSES).axes
    drawn = {line.get_label(): line.get_xydata() for line in daily.lines}
    taken = DOSES["time"][DOSES["id"] == 3]
    assert_allclose(drawn["Score"][:, 1], SCORES[TABLE["id"] == 3])
    assert_allclose(drawn["Dose"][:, 0], (taken - taken.dt.normalize()) / pd.Timedelta("1h"))
    with pytest.raises(tj.DataError, match="no patient 99"):
        tj.plots.severity(SCORES, TABLE, 99)
