import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.api import Logit

from trajecta.datasets import PARKINSONS_FORMULAS, parkinsons_truth, simulate_parkinsons
from trajecta.errors import SettingError

TRUTH = parkinsons_truth()
COVARIATES = ["month", "age", "education", "male", "doi", "hamd", "moca", "ledd_z"]
SCORES = ["updrs2", "updrs1"]


@pytest.fixture(scope="module")
def visits():
    return simulate_parkinsons(100_000, random_state=0)


def fixed_part(visits, outcome):
    slopes = TRUTH[[f"{outcome}~{name}" for name in COVARIATES]].to_numpy()
    return TRUTH[f"{outcome}~Intercept"] + visits[COVARIATES] @ slopes


def intercept_quadrature():
    """Return nodes for the imbalance intercept in SDs and in log odds, and their weights."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    return nodes, nodes * TRUTH["sd(imbalance~Intercept)"], weights / weights.sum()


def test_default_cohort_has_the_papers_retention_and_is_labelled_as_simulated():
    cohort = simulate_parkinsons(random_state=0)
    assert cohort["month"].value_counts().to_dict() == {0: 76, 18: 65, 36: 52}
    assert cohort["id"].iloc[[0, -1]].tolist() == ["SIM0001", "SIM0076"]
    assert cohort.attrs["source"].startswith("Simulated")
    assert cohort.notna().all(axis=None)


def test_columns_formulas_and_labels_are_those_of_the_reference_case(shared):
    case = shared / "reference" / "glmm" / "pd70"
    assert list(simulate_parkinsons(random_state=0)) == list(pd.read_csv(case / "visits.csv"))
    assert list(PARKINSONS_FORMULAS) == json.loads((case / "case.json").read_text())["formulas"]
    assert sorted(TRUTH.index) == sorted(pd.read_csv(case / "posterior.csv")["parameter"])


def test_the_seed_decides_the_cohort():
    first, again, other = (simulate_parkinsons(random_state=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_one_subject_is_enough():
    assert simulate_parkinsons(1, random_state=0)["id"].nunique() == 1


@pytest.mark.parametrize("n_subjects", [0, -3, 2.5, "76"])
def test_the_size_must_be_a_count(n_subjects):
    with pytest.raises(SettingError, match="n_subjects"):
        simulate_parkinsons(n_subjects)


def test_entry_covariates_match_table_1(visits):
    entry = visits[visits["month"] == 0]
    moments = entry[["age", "education", "doi"]].agg(["mean", "std"]).T
    np.testing.assert_allclose(moments, [[63.2, 8.4], [14.9, 2.7], [5.1, 5.5]], rtol=0.015)
    assert entry["male"].mean() == pytest.approx(0.618, abs=0.006)
    assert entry["doi"].between(0.1, 25.3).all()
    assert (visits.groupby("id")[["age", "education", "male", "doi"]].nunique() == 1).all(axis=None)


@pytest.mark.parametrize(
    ("name", "means", "sds", "maximum"),
    [
        ("hamd", [7.7, 7.4, 6.8], [4.6, 4.5, 6.4], 52),
        ("moca", [24.9, 24.7, 24.3], [3.6, 4.2, 4.1], 30),
    ],
)
def test_ratings_drift_as_in_table_1(visits, name, means, sds, maximum):
    by_visit = visits.groupby("month")[name]
    np.testing.assert_allclose(by_visit.mean(), means, atol=0.1)
    np.testing.assert_allclose(by_visit.std(), sds, atol=0.1)
    assert visits[name].isin(range(maximum + 1)).all()


def test_the_dose_is_table_1s_standardised(visits):
    assert visits["ledd_z"].agg(["mean", "std"]).tolist() == pytest.approx([0, 1], abs=0.02)
    by_visit = (764 + 541 * visits["ledd_z"]).groupby(visits["month"])  # Table 1, pooled
    np.testing.assert_allclose(by_visit.mean(), [608, 823, 917], rtol=0.01)
    np.testing.assert_allclose(by_visit.std(), [465, 547, 578], rtol=0.03)


def test_dropout_is_monotone_and_unrelated_to_the_patient(visits):
    assert (visits.groupby("id").cumcount() * 18 == visits["month"]).all()
    entry = visits.assign(n_visits=visits.groupby("id")["month"].transform("size"))
    entry = entry[entry["month"] == 0].drop(columns=["id", "month"])
    assert entry.corr()["n_visits"].drop("n_visits").abs().max() < 4 / np.sqrt(len(entry))


@pytest.mark.parametrize("formula", PARKINSONS_FORMULAS[:2])
def test_statsmodels_recovers_a_scores_coefficients(visits, formula):
    fit = smf.ols(formula.removesuffix(" + (1 | id)"), visits).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(visits["id"])[0]}
    )
    truth = TRUTH[f"{fit.model.endog_names}~" + fit.params.index].to_numpy()
    assert ((fit.params - truth).abs() < 4 * fit.bse).all()


def test_the_scores_have_the_stated_gaussian_variance_components(visits):
    residual = pd.DataFrame({name: visits[name] - fixed_part(visits, name) for name in SCORES})
    wide = residual.set_index([visits["id"], visits["month"]]).unstack().dropna()
    sd = TRUTH[[f"sd({name}~Intercept)" for name in SCORES]].to_numpy()
    correlation = TRUTH["cor(updrs2~Intercept,updrs1~Intercept)"]
    sigma = TRUTH[[f"sigma({name})" for name in SCORES]].to_numpy()
    between = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
    expected = np.kron(between, np.ones((3, 3))) + np.kron(np.diag(sigma**2), np.eye(3))
    assert (*sigma, correlation) == (2.7, 3.6, 0.55)
    np.testing.assert_allclose(wide.cov(), expected, atol=0.6)  # four standard errors
    assert (stats.normaltest(wide).pvalue > 0.001).all()


def test_statsmodels_finds_nothing_in_imbalance_beyond_the_stated_model(visits):
    # A logistic fit estimates population-averaged effects, so the random intercept is averaged
    # out and the result is the offset; every coefficient should then be zero.
    _, log_odds, weights = intercept_quadrature()
    risk = special.expit(fixed_part(visits, "imbalance").to_numpy()[:, None] + log_odds) @ weights
    design = visits[COVARIATES].assign(intercept=1)
    fit = Logit(visits["imbalance"], design, offset=special.logit(risk)).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": pd.factorize(visits["id"])[0]}
    )
    assert fit.tvalues.abs().max() < 4


@pytest.mark.parametrize("score", SCORES)
def test_imbalance_covaries_with_a_score_as_stated(visits, score):
    entry = visits[visits["month"] == 0]
    nodes, log_odds, weights = intercept_quadrature()
    risk = special.expit(fixed_part(entry, "imbalance").to_numpy()[:, None] + log_odds)
    slope = TRUTH[f"cor({score}~Intercept,imbalance~Intercept)"] * TRUTH[f"sd({score}~Intercept)"]
    products = (entry[score] - fixed_part(entry, score)) * entry["imbalance"]
    expected = slope * np.mean(risk @ (nodes * weights))
    assert products.mean() == pytest.approx(expected, abs=4 * products.sem())
