from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import trajecta as tj
from trajecta.trials import (
    Crossover,
    DelayedStart,
    DiseaseModifying,
    Parallel,
    Symptomatic,
    Treatment,
)
from trajecta.trials.sizing import Survey, find_size

CAMD = tj.BetaProgression.camd()
SLOWING = Parallel({"placebo": None, "drug": DiseaseModifying(0.4)}, [26, 52, 78])


@dataclass
class Lines:
    """Each patient's score rises along their own line. Every power has a closed form."""

    slope: float = 2.0
    doubt: float = 0.0  # the SD of the slope between calls, as a posterior's

    def simulate(self, patients, times, random_state):
        rng, times, n = np.random.default_rng(random_state), np.asarray(times), len(patients)
        slopes = rng.normal(rng.normal(self.slope, self.doubt), 1.5, (n, 1))
        scores = rng.normal(20, 4, (n, 1)) + slopes * times + rng.normal(0, 2, (n, times.size))
        ids = patients["id"].to_numpy().repeat(times.size)
        return pd.DataFrame({"id": ids, "time": np.tile(times, n), "score": scores.ravel()})


def sd_given_baseline(time):
    return np.sqrt(16 + (1.5 * time) ** 2 + 4 - 16**2 / 20)


def exact_power(effect, sd, n, m, alpha=0.05):
    """Of ANCOVA, averaged over the chance imbalance of a normal covariate."""
    df = n + m - 3
    imbalance = stats.f.ppf((np.arange(200) + 0.5) / 200, 1, df + 1) / (df + 1)
    shift = effect / (sd * np.sqrt((1 / n + 1 / m) * (1 + imbalance)))
    return stats.nct.sf(stats.t.ppf(1 - alpha / 2, df), df, shift).mean()


def parallel(drug, allocation=None):
    return Parallel({"placebo": None, "drug": drug}, [1, 2], allocation)


def simulator(design, model=None, **settings):
    settings = {"random_state": 1, "n_jobs": 1} | ({} if model else {"worse": "higher"}) | settings
    return tj.TrialSimulator(model or Lines(), design, **settings)


def assert_near(row, name, expected):
    assert abs(row[name] - expected) < 3.5 * row[f"{name}_se"], row


@pytest.mark.parametrize("analysis", ["mmrm", "ancova"])
def test_power_of_unequal_arms_is_the_noncentral_t(analysis):
    trials = simulator(parallel(Symptomatic(2), [1, 2]), analyses=analysis, alpha=0.1)
    row = trials.power(60, 1500).iloc[0]
    assert_near(row, "power", exact_power(2, sd_given_baseline(2), 20, 40, alpha=0.1))
    assert_near(row, "type_1_error", 0.1)
    assert_near(row, "bias", 0)
    assert row["effect"] == pytest.approx(-2)
    assert row["sd"] == pytest.approx(row["mean_se"], rel=0.07)
    assert row["coverage"] == pytest.approx(0.9, abs=0.03)


def test_power_of_a_crossover_is_that_of_the_period_differences():
    row = simulator(Crossover(Symptomatic(1.5), 1, 1)).power(30, 1500).iloc[0]
    half_difference = np.sqrt((1.5 * 2) ** 2 + 2 * 4) / 2
    assert_near(row, "power", exact_power(1.5, half_difference, 15, 15))
    assert_near(row, "type_1_error", 0.05)


def test_what_is_carried_over_the_washout_is_bias():
    design = Crossover(Symptomatic(4, washout=2), period=1, washout=1)
    assert_near(simulator(design).power(100, 200).iloc[0], "bias", 4 * 0.5 / 2)


def test_a_delayed_start_tells_slowing_from_relief():
    def found(drug):
        return simulator(DelayedStart(drug, [1, 2, 3], switch=2)).power(3000, 50).loc["mmrm"]

    slowing, relief = found(DiseaseModifying(0.5)), found(Symptomatic(2))
    assert_allclose(slowing["effect"][:3], [-2, -2, -1], rtol=0.02)
    assert_allclose(relief["effect"][:3], [-2, 0, 1])
    assert slowing["power"]["disease modification"] > 0.95
    assert relief["power"].tolist()[::3] == [1, 0]


def test_any_of_several_arms_keeps_the_familys_error():
    design = Parallel({"placebo": None, "a": Symptomatic(0), "b": Symptomatic(0)}, [1])
    errors = simulator(design, analyses="ancova").power(60, 2000).loc["ancova"]
    both = stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]], seed=1)
    z = stats.norm.isf(0.05 / 4)
    assert_near(errors.loc["any arm"], "type_1_error", 1 - both.cdf([z, z], lower_limit=[-z, -z]))


def test_the_sample_size_is_that_of_the_closed_form():
    found = simulator(parallel(DiseaseModifying(0.3)), analyses="ancova").sample_size(0.9, 1000)
    reached = exact_power(0.3 * 2 * 2, sd_given_baseline(2), *found.per_arm.values())
    assert abs(reached - 0.9) < 3.5 * np.sqrt(0.9 * 0.1 / 1000)
    assert abs(found.power - reached) < 3.5 * found.power_se
    assert found.lower < found.n_patients == sum(found.per_arm.values()) < found.upper


def test_power_is_averaged_over_the_posterior_and_its_error_knows_that_trials_share_draws():
    trials = simulator(parallel(DiseaseModifying(0.3)), Lines(doubt=1), worse="higher")
    row = trials.power(400, 1000, type_1_error=False).iloc[0]
    slopes = stats.norm.ppf((np.arange(40) + 0.5) / 40, 2, 1)
    powers = [exact_power(0.6 * slope, sd_given_baseline(2), 200, 200) for slope in slopes]
    assert_near(row, "power", mean := np.mean(powers))
    expected = np.sqrt((mean * (1 - mean) + 9 * np.var(powers)) / 1000)
    assert row["power_se"] == pytest.approx(expected, rel=0.25)


def test_when_the_worst_leave_only_mmrm_is_unbiased():
    design = Parallel({"placebo": None, "drug": Symptomatic(2)}, [1, 2, 3, 4])
    leaving = {"dropout": {"placebo": 0.1, "drug": 0.5}, "dropout_ratio": 3}
    trials = simulator(design, analyses=["mmrm", "ancova", "locf"], **leaving)
    table = trials.power(300, 300).xs("drug", level="test")
    assert_near(table.loc["mmrm"], "bias", 0)
    assert (table["bias"][1:] < -1).all() and (table["type_1_error"][1:] > 0.2).all()
    gone = trials.simulate(2000, 10).query("visit == 4")["score"].isna()
    assert_allclose(gone.groupby(np.arange(len(gone)) % 2000 >= 1000).mean(), [0.1, 0.5], atol=0.02)


@pytest.mark.parametrize("missed", [0, 0.15])
def test_a_simulated_table_gives_the_public_mmrm_the_same_answer(missed):
    trials = simulator(SLOWING, CAMD, missed=missed, covariates=["age"], analyses="mmrm")
    table = trials.simulate(80, 3).query("trial == 3")
    model = tj.MMRM("change ~ (baseline + age + arm) * visit").fit(table)
    names = ["estimate", "sd", "df", "p_value"]
    assert_allclose(
        model.differences()[names].iloc[-1], trials.estimates(80, 3)[names].iloc[2], 1e-5
    )
    assert table["adas_cog"].dropna().between(0, 70).all()


def test_the_published_model_loses_its_published_share_and_keeps_its_level():
    trials = simulator(SLOWING, CAMD, entry={"mmse": (22, 26)}, variation="typical")
    table = trials.simulate(20_000)
    assert table["mmse"].between(22, 26).all()
    gone = table["change"].isna().groupby(table["visit"]).mean()
    assert_allclose(gone, [0.119, 0.216, 0.298], atol=0.025)  # EMA's table 8
    row = trials.power(100, 3000).iloc[0]
    assert_near(row, "type_1_error", 0.05)
    assert_near(row, "bias", 0)


def test_new_studies_spread_the_true_effect():
    def spread(variation):
        return simulator(SLOWING, CAMD, variation=variation).estimates(200, 300)["effect"].std()

    assert spread("study") > 4 * spread("typical")


def test_screening_on_the_outcome_is_measured_apart_from_the_baseline():
    table = simulator(parallel(None), entry={"score": (20, None)}).simulate(10_000)
    assert table["baseline"].mean() == pytest.approx(20 + 16 / 20 * np.sqrt(40 / np.pi), abs=0.12)
    assert_allclose(table.groupby("visit")["change"].mean(), [2, 4], atol=0.15)


def test_no_trial_takes_a_patient_twice():
    table = simulator(parallel(Symptomatic(1))).simulate(3000, 2)
    assert not table.duplicated(["trial", "visit", "baseline"]).any()


@pytest.fixture(scope="module")
def cohort():
    visits = tj.datasets.simulate_parkinsons(150, random_state=1)
    formulas = ["updrs2 ~ month + doi + (1 + month | id)", "updrs1 ~ month + (1 | id)"]
    return tj.MultivariateGLMM(formulas, time="month", engine="native", random_state=1).fit(
        visits
    ), visits


def test_a_fitted_glmm_drives_a_trial(cohort):
    model, visits = cohort
    design = Parallel({"placebo": None, "drug": DiseaseModifying(0.5)}, [12, 24])
    roles = {"outcome": "updrs2", "worse": "higher"}  # this cohort's slope is weak
    trials = simulator(design, model, patients=visits, entry={"age": (None, 60)}, **roles)
    row, fitted = trials.power(200, 200).iloc[0], model.summary().loc["updrs2~month"]
    assert abs(row["effect"] / -12 - fitted["estimate"]) < fitted["sd"]
    assert_near(row, "bias", 0)
    eligible = visits.sort_values("month").groupby("id").first().query("age <= 60")
    assert set(trials.simulate(200)["doi"]) <= set(eligible["doi"])
    with pytest.raises(tj.DataError, match="outcome must be one of"):
        simulator(design, model, patients=visits)
    with pytest.raises(tj.DataError, match="needs 'doi'"):
        simulator(design, model, outcome="updrs2")
    with pytest.warns(tj.TrajectaWarning, match="in the unit of 'month'"):
        simulator(SLOWING, model, entry={"doi": (1, 5)}, **roles)


def test_results_do_not_depend_on_jobs_row_order_or_types(cohort):
    model, visits = cohort
    other = visits.sample(frac=1, random_state=1).iloc[:, ::-1].convert_dtypes()
    other["id"] = "p" + other["id"].astype("string")
    before, settings = other.copy(), {"outcome": "updrs2", "worse": "higher", "covariates": "male"}
    one = simulator(parallel(Symptomatic(1)), model, patients=visits, **settings)
    two = simulator(parallel(Symptomatic(1)), model, patients=other, n_jobs=2, **settings)
    assert_allclose(two.estimates(50, 30)[:40], one.estimates(50, 20))
    pd.testing.assert_frame_equal(other, before)


def test_a_latent_time_model_drives_a_trial_from_each_patients_own_age():
    visits = tj.datasets.simulate_dementia(60, random_state=1)
    model = tj.CourseMap(["memory", "function"], time="age", random_state=1).fit(visits)
    trials = simulator(parallel(DiseaseModifying(0.5)), model, patients=visits, outcome="memory")
    change = trials.simulate(4000).query("visit == 2").groupby("arm", observed=True)["change"]
    error = 3.5 * change.sem().sum()
    assert change.mean()["drug"] == pytest.approx(change.mean()["placebo"] / 2, abs=error)
    assert abs(change.mean()["placebo"]) > 2 * error
    with pytest.raises(tj.DataError, match="cannot enter at 0"):
        simulator(parallel(None), model, outcome="memory")


def test_a_falling_score_is_raised_by_the_drug():
    row = simulator(parallel(Symptomatic(3)), Lines(slope=-2)).power(200, 20).iloc[0]
    assert (row["effect"], row["power"]) == pytest.approx((3, 1), rel=1e-12)
    with pytest.raises(tj.DataError, match="which scores are worse"):
        simulator(parallel(Symptomatic(3)), Lines(slope=0))


class Coins:
    """An event at each visit, whose chance rises from 5% to 20% by time 2."""

    def simulate(self, patients, times, random_state):
        visits = patients[["id"]].merge(pd.DataFrame({"time": times}), how="cross")
        chance = 0.05 + 0.075 * visits["time"]
        return visits.assign(event=np.random.default_rng(random_state).binomial(1, chance))


def test_a_binary_outcome_has_the_power_of_two_proportions():
    trials = simulator(parallel(Symptomatic(0.15)), Coins(), worse="higher", analyses="ancova")
    assert set(trials.simulate(200)["event"]) == {0, 1}
    row, variance = trials.power(200, 600).iloc[0], 0.2 * 0.8 + 0.05 * 0.95
    assert row["effect"] == pytest.approx(-0.15, abs=0.002)
    assert row["mean_se"] == pytest.approx(np.sqrt(variance / 100), rel=0.02)
    assert_near(row, "power", exact_power(0.15, np.sqrt(variance / 2), 100, 100))
    assert_near(row, "type_1_error", 0.05)
    with pytest.raises(tj.DataError, match="whole range"):
        simulator(parallel(Symptomatic(15)), Coins(), worse="higher")


def test_a_glmms_bounded_and_worded_outcomes_stay_on_their_scales(cohort):
    visits = cohort[1].dropna(subset="updrs2")
    burden = visits["updrs2"] + visits["month"] / 4
    visits = visits.assign(
        skill=(15 - burden / 2).clip(0, 10).round(), aid=np.where(burden > 14, "yes", "no")
    )
    formulas = ["skill ~ month + (1 | id)", "aid ~ month + (1 | id)"]
    brief = tj.Sampling(chains=2, draws=200, min_ess=10, max_r_hat=1.5)
    settings = {"families": {"skill": tj.Bounded(0, 10)}, "time": "month", "sampling": brief}
    model = tj.MultivariateGLMM(formulas, **settings, random_state=1, n_jobs=1).fit(visits)
    design = Parallel({"placebo": None, "drug": DiseaseModifying(0.5)}, [24])
    for outcome, worse, top in (("skill", "lower", 10), ("aid", "higher", 1)):
        trials = simulator(design, model, outcome=outcome, worse=worse, entry={"aid": "no"})
        table = trials.simulate(10_000)
        assert set(table[outcome]) <= set(range(top + 1))
        change = table.groupby("arm", observed=True)["change"]
        placebo, drug = change.mean()
        assert abs(drug - placebo / 2) < 2 * change.sem().sum() < abs(placebo) / 2


@pytest.mark.parametrize("entry", [{"mmse": (25, 26)}, {"adas_cog": (40, None)}])
def test_a_benefit_in_points_is_that_of_the_trials_own_patients(entry):
    design = Parallel({"placebo": None, "drug": Symptomatic(2, et50=4, at=26)}, [26])
    found = camd(design, entry=entry, variation="typical").estimates(500, 20)
    assert found["effect"].mean() == pytest.approx(-2, abs=0.02)


def test_a_size_cut_short_by_the_limit_is_no_answer():
    def survey(size, count):
        def power(ratio):
            return 1 - 0.21 * (1000 / (size * ratio)) ** 0.2

        return Survey(power(1), 0.01, 0, power)

    with pytest.raises(tj.DataError, match="max_patients=1,000"):
        find_size(survey, 0.8, 1000, (10, 1000), 2)
    size, _, upper = find_size(survey, 0.8, 1000, (10, 1500), 2)
    assert size == pytest.approx(1000 * 1.05**5, abs=3) and upper > 1500


def test_a_range_takes_in_the_middle_of_numbered_categories():
    patients = CAMD.virtual_patients(200, random_state=1).astype({"apoe4": "category"})
    table = camd(patients=patients, entry={"apoe4": (0, 2)}).simulate(200)
    assert set(table["apoe4"]) == {0, 1, 2}


def test_one_id_in_two_studies_is_two_patients():
    patients = CAMD.virtual_patients(40, random_state=1)
    patients = patients.assign(id=np.arange(40) % 20, study=np.arange(40) // 20, week=0)
    assert set(camd(patients=patients).simulate(1000)["age"]) == set(patients["age"])


def test_a_misspelt_criterion_is_refused(cohort):
    with pytest.raises(tj.DataError, match="no 'UPDRS2'"):
        simulator(parallel(None), cohort[0], outcome="updrs2", entry={"doi": 2, "UPDRS2": (5, 9)})
    patients = CAMD.virtual_patients(4, random_state=1).assign(site=["Oslo", "Rome"] * 2)
    with pytest.raises(tj.DataError, match="'Roma'"):
        camd(patients=patients, entry={"site": {"Oslo", "Roma"}})


def test_allocation_may_name_the_arms():
    assert parallel(None, {"drug": 2, "placebo": 1}).plan().arm_sizes(30).tolist() == [10, 20]


def test_trials_that_cannot_be_analysed_are_counted_and_lose():
    with pytest.warns(tj.TrajectaWarning, match="could not be analysed"):
        row = simulator(parallel(Symptomatic(100)), dropout=0.6).power(10, 100).iloc[0]
    assert 10 < row["failed"] <= 100 * (1 - row["power"]) + 1e-9


def test_the_curve_rises_and_is_drawn():
    curve = simulator(SLOWING, CAMD).power_curve([800, 50, 200], 200)
    power = curve["power"].xs(("mmrm", "drug"), level=[1, 2])
    assert power.index.tolist() == [50, 200, 800] and power.is_monotonic_increasing
    drawn = tj.plots.power_curve(curve).axes[0].containers[0].lines[0]
    assert_allclose(drawn.get_ydata().astype(float), power)


def camd(design=SLOWING, **settings):
    return simulator(design, CAMD, **settings)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Parallel({"drug": "donepezil"}, [26]), "arms must name"),
        (lambda: Parallel(SLOWING.arms, [52, 26]), "visits must be rising"),
        (lambda: Parallel(SLOWING.arms, []), "visits must be rising"),
        (lambda: Parallel(SLOWING.arms, [26], [1, 0]), "allocation must"),
        (lambda: parallel(Treatment("donepezil", start=2)), "start=2, too late"),
        (lambda: Crossover("donepezil", 6, washout=-1), "washout must"),
        (lambda: Crossover("donepezil", 6, visits=[3, 9]), "must end with period"),
        (lambda: DelayedStart("donepezil", [26, 52], switch=52), "switch must"),
        (lambda: DelayedStart("donepezil", [26, 52], 26, margin=1), "margin must"),
        (lambda: camd(parallel("aspirin")), "no drug 'aspirin'"),
        (lambda: simulator(parallel("donepezil")), "no drug 'donepezil'"),
        (lambda: camd(parallel(Symptomatic(40))), "beyond its bounds"),
        (lambda: camd(dropout=25), "dropout must be a share"),
        (lambda: camd(dropout={"drug": 0.2}), "each of the arms"),
        (lambda: camd(entry={"mmse": (26, 16)}), "is empty"),
        (lambda: camd(entry={"height": (1, 2)}), "no covariate 'height'"),
        (lambda: camd(entry={"adas_cog": (69, 70)}), "at screening"),
        (lambda: camd(entry={"female": 1}, covariates="female"), "cannot adjust for 'female'"),
        (lambda: camd(patients=CAMD.virtual_patients(5)[:0]), "no rows"),
        (lambda: camd(patients=CAMD.virtual_patients(5).drop(columns="age")), "no column 'age'"),
        (lambda: camd(Crossover("donepezil", 6), analyses="locf"), "across a switch"),
        (lambda: camd().power(3), "n_patients must be"),
        (lambda: camd().power(10**7), "n_patients must be"),
        (lambda: camd().sample_size(80), "power must lie"),
        (lambda: camd().sample_size(max_patients=100), "max_patients=100"),
        (lambda: camd(parallel(Symptomatic(-2))).sample_size(), "no better than"),
        (lambda: simulator(SLOWING, variation="study"), "needs a model of studies"),
        (lambda: simulator(SLOWING, "camd"), "must have simulate"),
        (lambda: simulator(SLOWING, tj.BetaProgression()), "not fitted"),
    ],
)
def test_impossible_trials_are_refused(attempt, message):
    with pytest.raises(tj.DataError, match=message):
        attempt()
