"""Imputations against the simulated truth, and against mice's."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imputation_coverage import pooled_slope, simulate, study
from scipy import stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import trajecta as tj
from trajecta.imputation import discrete
from trajecta.imputation.kernels import count_below


def impute(table, engine="native", m=20, **settings):
    return tj.MultipleImputer(engine, n_imputations=m, random_state=1, **settings).fit(table)


def with_gaps(kind, n):
    """The full table, and a copy in which v is missing more often where x is high."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    latent = 1.5 * x + rng.logistic(size=n)
    scores = np.outer(x, [0, 1.5, -1]) + rng.gumbel(size=(n, 3))
    v = {
        "numeric": latent,
        "binary": np.where(latent > 0, "yes", "no"),
        "ordered": pd.cut(latent, [-np.inf, -1, 0.5, 2, np.inf], labels=list("abcd")),
        "nominal": np.array(list("abc"))[scores.argmax(axis=1)],
    }
    full = pd.DataFrame({"x": x, "z": rng.normal(size=n), "v": v[kind]})
    return full, full.assign(v=full["v"].mask(rng.random(n) < expit(x - 0.5)))


def moments(table):
    """The mean of v, or of each level's indicator, and its product with x."""
    v = pd.get_dummies(table[["v"]]).to_numpy(dtype=float)
    return np.r_[v.mean(axis=0), table["x"].to_numpy() @ v / len(v)]


KINDS = ["numeric", "binary", "ordered", "nominal"]


@pytest.mark.parametrize("engine", ["native", "sklearn", "miceforest"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_full_table_is_recovered(engine, kind):
    full, table = with_gaps(kind, 3000)
    fit = impute(table, engine, m=10)
    for completed in (fit.completed_, fit.transform(table)):
        draws = np.array([moments(one) for one in completed])
        # The truth is one more draw, if the imputations are proper.
        assert stats.t.sf(abs(draws.mean(0) - moments(full)) / draws.std(0, ddof=1), 9).min() > 1e-3
        assert (draws.std(0) < abs(moments(table.dropna()) - moments(full)).max() / 5).all()


@pytest.mark.r("mice")
@pytest.mark.parametrize(("kind", "method"), [*((k, None) for k in KINDS), ("numeric", "norm")])
def test_native_draws_match_those_of_mice(kind, method):
    table = with_gaps(kind, 400)[1]
    ours, theirs = (
        np.array([moments(one) for one in impute(table, engine, 100, methods=method).completed_])
        for engine in ("native", "mice")
    )
    assert (abs(ours.mean(0) - theirs.mean(0)) < 0.5 * ours.std(0)).all()  # 3.5 standard errors
    ratio = ours.std(0) / theirs.std(0)
    if kind in ("numeric", "binary"):
        np.testing.assert_allclose(ratio, 1, atol=0.35)
    else:  # mice draws no parameters for these, so its imputations vary less
        assert ratio.mean() > 1


class EqualWeights:
    """A generator under which the bootstrap is the maximum likelihood fit, and levels are even."""

    standard_exponential = staticmethod(np.ones)

    def random(self, n):
        return (np.arange(n) + 0.5) / n


@pytest.mark.parametrize("kind", KINDS[1:])
def test_discrete_models_match_statsmodels(kind):
    full, rng = with_gaps(kind, 3000)[0], EqualWeights()
    x, y = full[["x", "z"]].to_numpy(), pd.factorize(full["v"], sort=True)[0]
    if kind == "ordered":
        expected = OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0).predict(x[:1])
    else:
        expected = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0).predict(sm.add_constant(x)[:1])
    fit = discrete.fit_ordered if kind == "ordered" else discrete.fit_multinomial
    draw = fit(x.T, y.astype(float), discrete.Target(kind, y.max() + 1, None), rng)
    drawn = draw(np.tile(x[:1].T, 10_000), rng).astype(int)
    np.testing.assert_allclose(np.bincount(drawn) / 10_000, expected[0], atol=1e-3)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_discrete_draws_carry_the_uncertainty_of_their_parameters(kind):
    levels = pd.Categorical(np.resize(list("ab" if kind == "binary" else "abc"), 60))
    v = pd.Series(levels.as_ordered() if kind == "ordered" else levels).reindex(range(2060))
    shares = [(t["v"][60:] == "a").mean() for t in impute(v.to_frame("v"), m=800).completed_]
    share = (levels == "a").mean()
    assert np.std(shares) == pytest.approx(np.sqrt(share * (1 - share) / 60), rel=0.15)


@pytest.mark.parametrize("method", ["logreg", "polr"])
def test_perfect_prediction_is_followed(method):
    x = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"x": x, "v": np.where(np.arange(300) < 100, np.nan, x > 0)})
    fit = impute(table, methods={"v": method})
    assert min((one["v"] == (x > 0))[:100].mean() for one in fit.completed_) > 0.85


def test_a_rare_level_stays_rare_among_many_predictors():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 15)))
    table["v"] = pd.Series(np.arange(300) < 3, dtype="boolean")
    assert np.mean([one["v"][300:].mean() for one in impute(table).completed_]) < 0.03


def test_tied_donors_all_take_part():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.arange(2000) % 2, "v": rng.normal(size=2000)})
    table["v"] = (table["v"] + 5 * table["arm"])[:200]
    means = [one["v"][200::2].mean() for one in impute(table, m=200).completed_]
    assert np.std(means) == pytest.approx(table["v"][:200:2].sem(), rel=0.2)


def test_counting_matches_numpy():
    values = np.arange(-1, 21, 0.5)
    for n in range(20):
        ranked = np.sort(np.random.default_rng(n).integers(20, size=n)).astype(float)
        np.testing.assert_array_equal(count_below(ranked, values), ranked.searchsorted(values))


@pytest.mark.parametrize("engine", ["native", pytest.param("mice", marks=pytest.mark.r("mice"))])
def test_totals_and_copies_do_not_freeze_the_chain(engine):
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.normal(size=(2000, 3)) + rng.normal(size=(2000, 1)), columns=[*"aby"])
    table = full.mask(rng.random(full.shape) < [0.3, 0.2, 0.5])
    table["total"], table["copy"] = table["a"] + table["b"], 12 * table["a"]
    fit = impute(table, engine, m=10)
    found = np.mean([one[full.columns].corr() for one in fit.completed_], axis=0)
    np.testing.assert_allclose(found, full.corr(), atol=0.04)
    one = fit.completed_[0]
    np.testing.assert_allclose(one["total"], one["a"] + one["b"], atol=1e-3)
    assert fit.logged_events_.set_index("column").loc["total", "others"] == ["b", "a"]


@pytest.mark.parametrize("engine", ["native", pytest.param("mice", marks=pytest.mark.r("mice"))])
def test_predictors_can_be_named_or_given_as_a_matrix(engine):
    table = with_gaps("numeric", 2000)[1]
    matrix = pd.DataFrame(1, table.columns, table.columns).assign(x=0)
    named, marked = (impute(table, engine, 2, predictors=p) for p in ({"v": ["z"]}, matrix))
    assert named.completed_[0].equals(marked.completed_[0])
    assert abs(named.completed_[0][table["v"].isna()].corr().loc["x", "v"]) < 0.1


def test_a_copy_of_a_complete_column_is_restored_exactly():
    table = with_gaps("numeric", 50)[0]
    copied = table.assign(copy=12 * table["x"][10:])
    np.testing.assert_allclose(impute(copied, m=1).completed_[0]["copy"], 12 * table["x"])


def test_the_forest_follows_curves_and_floors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    v = np.maximum(x**2 - 0.5 + 0.3 * rng.normal(size=2000), 0)
    table = pd.DataFrame({"x": x, "z": rng.normal(size=2000), "v": v})
    table.loc[1200:, "v"] = np.nan
    imputed = impute(table, "miceforest", m=1).completed_[0]["v"][1200:]
    assert np.corrcoef(imputed, v[1200:])[0, 1] > 0.9
    assert (imputed == 0).mean() == pytest.approx((v == 0).mean(), abs=0.06)


@pytest.mark.parametrize("method", ["pmm", "norm"])
def test_pooled_intervals_cover(method):
    assert 0.88 < study("native", method, runs=150)["coverage"] < 0.99


def test_chains_with_feedback_recover_the_slope():
    rng = np.random.default_rng(0)
    table = simulate(rng, n=20_000)
    table["x"] = table["x"].mask(rng.random(20_000) < 0.3)
    fit = impute(table, m=5, methods="norm")
    assert fit.n_iter_ == 5
    assert pooled_slope(fit.completed_)["estimate"] == pytest.approx(0.5, abs=0.03)
