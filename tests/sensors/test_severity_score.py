from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from severity_cohorts import features_of, simulate_table
from severity_recovery import extracted_study, recovery
from sklearn.base import clone

import trajecta as tj
from trajecta.sensors.tuning import Grid, choose

SAVED = Path(__file__).parent / "saved"
TABLE, DOSES = simulate_table(30, 6)
PAIRS = tj.sensors.medication_pairs(TABLE, DOSES)
FEATURES = features_of(TABLE)
SETTINGS = {"linear": {}, "boosted": {"n_trees": [20, 60], "smoothness": 1}}


@pytest.fixture(scope="module", params=SETTINGS)
def model(request):
    return tj.SeverityScore(FEATURES, method=request.param, **SETTINGS[request.param]).fit(
        TABLE, PAIRS
    )


def test_the_score_follows_the_hidden_severity_of_people_held_out(model):
    least = {"linear": 0.9, "boosted": 0.85}[model.method]
    assert model.held_out_scores(TABLE).corr(TABLE["severity"]) > least


def test_raw_recordings_give_the_severity_of_new_people():
    table, features, study = extracted_study(24, 2, 1)
    assert recovery(table, features, study.doses, 12)["r"] > 0.9


def test_the_scale_is_fixed_at_training(model):
    scores = model.predict(TABLE)
    low, median, high = scores.quantile([0.15, 0.5, 0.85])
    assert (median, high - low) == pytest.approx((50, 50))
    worst = TABLE.nlargest(7, "severity")
    assert_array_equal(model.predict(worst), scores[worst.index])
    assert model.predict(TABLE[FEATURES] * 1e6).between(0, 100).all()


def test_contributions_add_up_to_the_score(model):
    table = TABLE.assign(voice_0=TABLE["voice_0"][::2])
    for by in ("task", "feature"):
        total = model.baseline_ + model.contributions(table, by).sum(axis=1)
        assert_allclose(total.clip(10, 90), model.predict(table).clip(10, 90), atol=1e-9)
    assert set(model.task_shares_.index) == {"voice", "tapping", "gait", "balance", "reaction"}
    assert model.task_shares_.sum() == pytest.approx(1)
    assert model.summary()["share"][FEATURES[2::3]].sum() < 0.2  # a third are noise


def test_patients_sicker_than_the_training_cohort_do_not_tie():
    mild = TABLE.groupby("id")["severity"].transform("mean") < 0
    own = mild[PAIRS["worse"]].to_numpy()
    model = tj.SeverityScore(FEATURES).fit(TABLE[mild], PAIRS[own])
    scores, total = model.predict(TABLE), model.baseline_ + model.contributions(TABLE).sum(axis=1)
    assert (total > 100).sum() > 20 and scores.between(0, 100, "neither").all()
    assert_array_equal(scores.rank(), total.rank())
    assert scores[total.idxmax()] == pytest.approx(100 - 100 / (total.max() - 80))


def test_a_linear_estimate_is_the_points_of_one_sd():
    model = tj.SeverityScore(FEATURES).fit(TABLE, PAIRS)
    typical = TABLE[FEATURES].mean().to_frame().T
    raised = typical.assign(voice_0=typical["voice_0"] + TABLE["voice_0"].std(ddof=0))
    step = model.predict(raised)[0] - model.predict(typical)[0]
    assert model.summary()["estimate"]["voice_0"] == pytest.approx(step)


def test_times_may_be_stamps_text_or_numbers_in_any_unit(model):
    hours = (TABLE["time"] - TABLE["time"].min()).dt.total_seconds() / 3600
    for time in (hours, hours / 24 / 365.25 + 60, TABLE["time"].astype(str)):
        refit = clone(model).fit(TABLE.assign(time=time), PAIRS)
        assert_allclose(refit.predict(TABLE), model.predict(TABLE), atol=1e-5)


@pytest.mark.parametrize("tied", [TABLE["time"].dt.floor("D"), 0], ids=["by day", "all"])
def test_tied_times_work_in_any_order_of_rows(model, tied):
    table = TABLE.assign(time=tied)
    first, second = (clone(model).fit(t, PAIRS).predict(table) for t in (table, table[::-1]))
    assert_array_equal(first, second)
    assert first.corr(table["severity"]) > 0.8


def test_skipping_tasks_does_not_pull_a_score_to_the_middle():
    rng, table = np.random.default_rng(1), TABLE.copy()
    for task in range(5):
        table.loc[rng.random(len(table)) < 0.2, FEATURES[task::5]] = np.nan
    table.loc[0, FEATURES] = np.nan
    model = tj.SeverityScore(FEATURES).fit(table, PAIRS)
    assert model.predict(table).corr(table["severity"]) > 0.9
    assert np.isnan(model.predict(table)[0]) and model.contributions(table).loc[0].isna().all()
    assert model.row_counts_["assessments_without_features"] == 1
    assert model.row_counts_["pairs_used"] == len(PAIRS) - 1
    two_skipped = TABLE.assign(**dict.fromkeys(FEATURES[::5] + FEATURES[1::5], np.nan))
    assert np.polyfit(model.predict(TABLE), model.predict(two_skipped), 1)[0] > 0.85  # not 0.6


def test_repeating_a_tasks_features_does_not_give_it_more_of_the_score():
    table, doses = simulate_table(20, 4, 50)
    pairs, features = tj.sensors.medication_pairs(table, doses), features_of(table)
    copies = table.filter(like="gait").add_suffix("_again")
    table, settings = table.join(copies), {"smoothness": 0, "order_weight": 0.01}
    once, twice = (
        tj.SeverityScore(names, **settings).fit(table, pairs).task_shares_
        for names in (features, [*features, *copies])
    )
    assert_allclose(twice[once.index], once)


def test_constant_and_empty_features_are_named_and_unused():
    table = TABLE.assign(flat=3.7, blank=np.nan)
    model = tj.SeverityScore([*FEATURES, "flat", "blank"]).fit(table, PAIRS)
    assert "unused: blank, flat" in " ".join(model.notes_)
    assert_array_equal(model.predict(table.assign(flat=9, blank=1)), model.predict(table))


def test_boosting_learns_a_shape_that_weights_cannot():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"id": np.arange(800) // 40, "time": np.arange(800)})
    table[["a", "b"]] = rng.normal(size=(800, 2))
    rows, truth = np.arange(800).reshape(-1, 2), table["a"].abs()
    rows = np.take_along_axis(rows, np.argsort(truth.to_numpy()[rows]), axis=1)
    pairs = pd.DataFrame(rows, columns=["better", "worse"])
    boosted = tj.SeverityScore(["a", "b"], method="boosted", n_trees=50).fit(table, pairs)
    assert boosted.predict(table).corr(truth, "spearman") > 0.9


def test_noise_is_not_mistaken_for_a_score():
    table, doses = simulate_table(20, 5, 120, noise=1e4)
    with pytest.warns(tj.TrajectaWarning, match="no better than chance"):
        model = tj.SeverityScore(features_of(table))
        model.fit(table, pairs := tj.sensors.medication_pairs(table, doses))
    scores = model.predict(table).to_numpy()
    assert (scores[pairs["worse"]] > scores[pairs["better"]]).mean() > 0.75  # in its own people
    found = model.cross_validate().scores.loc["all tasks"]
    assert found["lower"] < 0.5 < found["upper"]


def test_held_out_scores_are_those_of_a_fit_without_the_persons_fold():
    own = TABLE["id"] == 4
    model = tj.SeverityScore(FEATURES).fit(TABLE, PAIRS)
    training = model._training
    fold_of = dict(zip(training.people[training.cohort.who], training.folds, strict=True))
    others = TABLE["id"].map(fold_of) != fold_of[4]
    without = tj.SeverityScore(FEATURES, **model.penalties_)
    refit = clone(without).fit(TABLE[others], PAIRS[others[PAIRS["worse"]].to_numpy()])
    held_out = without.fit(TABLE, PAIRS).held_out_scores(TABLE)
    assert_allclose(held_out[own], refit.predict(TABLE[own]), atol=1e-8)
    assert not np.allclose(held_out[own], without.predict(TABLE[own]), atol=0.01)


def test_cross_validation_counts_the_pairs_that_held_out_scores_order():
    model = tj.SeverityScore(FEATURES).fit(TABLE, PAIRS)
    scores, found = model.held_out_scores(TABLE).to_numpy(), model.cross_validate()
    right = pd.Series(scores[PAIRS["worse"]] > scores[PAIRS["better"]])
    expected = right.groupby(TABLE["id"][PAIRS["worse"]].to_numpy()).mean()
    assert_allclose(found.by_subject["accuracy"][expected.index], expected)
    assert found.scores["accuracy"].idxmax() == "all tasks"


def test_the_gentlest_penalty_wins_unless_another_is_clearly_better():
    grid, who = Grid(None, [0], [1, 10]), np.arange(100) // 5
    right = np.column_stack([np.arange(100) % 5 > 0] * 2)
    right[[0, 5], 1] = True
    assert choose(grid, right, who) == 0
    right[:50, 1] = True
    assert choose(grid, right, who) == 1


def test_tuning_fits_harder_when_features_share_a_nuisance():
    nuisance = np.random.default_rng(0).normal(0, 3, len(TABLE))
    table = TABLE.assign(mixed=TABLE["severity"] + nuisance, nuisance=nuisance)
    model = tj.SeverityScore(["mixed", "nuisance"]).fit(table, PAIRS)
    assert model.held_out_scores(table).corr(table["severity"]) > 0.95


def test_pairs_name_row_labels_and_may_join_two_people():
    table = TABLE.sample(frac=1, random_state=0).rename(index="row {}".format)
    two = np.random.default_rng(0).choice(len(table), (600, 2))
    two = np.take_along_axis(two, np.argsort(table["severity"].to_numpy()[two]), axis=1)
    two = two[two[:, 0] != two[:, 1]]
    pairs = pd.DataFrame({"worse": table.index[two[:, 1]], "better": table.index[two[:, 0]]})
    model = tj.SeverityScore(FEATURES).fit(table, pairs)
    assert model.predict(table).corr(table["severity"]) > 0.9
    assert "could not be held out" in model.cross_validate().scores.attrs["notes"][0]


def test_one_person_gives_an_untuned_score_with_a_warning(tmp_path):
    with pytest.warns(tj.TrajectaWarning, match="not tuned"):
        model = tj.SeverityScore(FEATURES).fit(TABLE[:12], PAIRS[:6])
    assert model.predict(TABLE).between(0, 100).all()
    with pytest.raises(tj.DataError, match="at least 3 folds"):
        model.cross_validate()
    with pytest.raises(tj.DataError, match="fewer than 3 people"):
        model.save(tmp_path / "score.trajecta")


@pytest.mark.parametrize(
    ("table", "pairs", "message"),
    [
        (TABLE, PAIRS[:0], "no rows"),
        (TABLE, PAIRS.assign(worse=PAIRS["worse"] + 9000), "not row labels"),
        (TABLE, PAIRS.assign(worse=PAIRS["better"]), "paired with themselves"),
        (TABLE, PAIRS[["worse"]], "no column 'better'"),
        (TABLE.set_axis(TABLE["id"].to_numpy()), PAIRS, "reset_index"),
        (TABLE.assign(voice_0=np.inf), PAIRS, "'voice_0' has 360 infinite"),
        (TABLE.assign(voice_0="n/a"), PAIRS, "'voice_0' has 360 non-numeric"),
        (TABLE.assign(time=TABLE["time"][1:]), PAIRS, "'time' has 1 empty"),
        (TABLE.assign(**dict.fromkeys(FEATURES, 1.1)), PAIRS, "No feature tells"),
    ],
)
@pytest.mark.parametrize("method", SETTINGS)
def test_bad_tables_are_refused(table, pairs, message, method):
    with pytest.raises(tj.DataError, match=message):
        tj.SeverityScore(FEATURES, method=method).fit(table, pairs)


@pytest.mark.parametrize(
    "settings",
    [
        {"features": "voice_0"},
        {"features": ["voice_0", "time"]},
        {"features": [f"f{n}" for n in range(3001)]},
        {"method": "forest"},
        {"smoothness": -1},
        {"order_weight": [1, np.nan]},
        {"n_trees": 10},
        {"method": "boosted", "depth": 0},
        {"tasks": {"speech": ["pitch"]}},
        {"tasks": ["voice"]},
        {"n_folds": 1},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(tj.SettingError):
        tj.SeverityScore(**{"features": FEATURES} | settings).fit(TABLE, PAIRS)


def test_a_saved_score_answers_alike_but_cannot_hold_people_out(model, tmp_path):
    model.save(tmp_path / "score.trajecta")
    loaded, gapped = tj.load(tmp_path / "score.trajecta"), TABLE.assign(voice_0=np.nan)
    pd.testing.assert_frame_equal(loaded.contributions(gapped), model.contributions(gapped))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    assert loaded.get_params() == model.get_params()
    with pytest.raises(tj.SettingError, match="does not know who trained it"):
        loaded.held_out_scores(TABLE)


def test_a_saved_score_holds_no_patients_value(model, tmp_path):
    table = TABLE[:-1].assign(
        rare=np.where(TABLE.index[:-1] == 5, 73.25, 0),
        lone=TABLE["voice_0"][:2],
        seldom=np.where(TABLE.index[:-1] % 30, 0, TABLE["severity"][:-1].abs()),
    )
    refit = clone(model).set_params(features={*FEATURES, "rare", "lone", "seldom"})
    refit.fit(table, PAIRS[:-1]).save(tmp_path / "score.trajecta")
    scorer = tj.load(tmp_path / "score.trajecta").to_state()["scorer"]
    kept = pd.DataFrame(
        {name: scorer["scaling"][name] for name in ("floor", "ceiling", "mean", "spread")},
        sorted(refit.features),
    )
    assert kept.loc[["rare", "lone"]].isin([0, np.inf]).all(axis=None)
    kept = kept.drop(["rare", "lone"])
    # The cut-offs and the splits say no more than the mean and SD do, and a whole number.
    sds = kept[["floor", "ceiling"]].sub(kept["mean"], axis=0).div(kept["spread"], axis=0)
    steps = np.append(sds, 32 * scorer["rule"].get("threshold", np.zeros(0)))
    assert_allclose(steps, steps.round(), atol=1e-9)


@pytest.mark.parametrize("method", SETTINGS)
def test_a_file_of_format_2_still_opens(method):
    expected = pd.read_csv(SAVED / "severity-scores.csv")
    found = tj.load(SAVED / f"severity-{method}-2.trajecta").predict(expected)
    assert_allclose(found, expected[method], atol=1e-6)
