import os
import signal

import numpy as np
import pytest
from forecast_calibration import FORMULAS
from reference_cases import load_case

import trajecta as tj
import trajecta_bridge
from trajecta.glmm.mixak_defaults import default_prior
from trajecta.glmm.specification import prepare
from trajecta_bridge.worker import Worker

mixak = pytest.mark.mixak


@mixak
@pytest.mark.parametrize(
    ("formulas", "settings"),
    [
        ([FORMULAS[2], "falls ~ year + (1 | id)", FORMULAS[0]], {"families": {"falls": "poisson"}}),
        ("score ~ 1 + (1 | id)", {}),
        ("score ~ age + year + (0 + year | id)", {}),
        (["imbalance ~ year", "score ~ ns(year, 2) * arm + (1 | id)"], {"correlated": False}),
        (
            FORMULAS[0],
            {"priors": tj.Priors(coefficients={"score~year": (1, 0.1), "score~age": (0, 0.02)})},
        ),
    ],
)
def test_engines_differ_by_monte_carlo_error(
    formulas, settings, cohort, make_model, assert_same_posterior
):
    rng = np.random.default_rng(0)
    visits = cohort.assign(arm=np.where(cohort["id"] % 2, "a", "b")).sample(frac=1, random_state=0)
    visits["score"] = visits["score"].mask((rng.random(len(visits)) < 0.1) | (visits["id"] < 5))
    native, in_r = (
        make_model(formulas, engine=engine, **settings).fit(visits) for engine in ("native", "auto")
    )
    assert (in_r.engine_, in_r.converged_) == ("mixak", True)
    assert "mixAK 5.8" in in_r.summary().attrs["engine"]
    assert_same_posterior(in_r.summary(), native.summary())
    a, b = (model.forecast(visits[visits["id"] == 9], [5]) for model in (native, in_r))
    assert ((a["mean"] - b["mean"]).abs() < 0.05 * (a["mean_upper"] - a["mean_lower"])).all()


@mixak
@pytest.mark.filterwarnings("ignore::trajecta.ConvergenceWarning")
def test_names_never_reach_r_and_threads_change_nothing(cohort, make_model):
    short = {"engine": "mixak", "sampling": tj.Sampling(warmup=100, max_iterations=200)}
    name = "months since BL'); quit() #"
    odd = make_model(f"score ~ `{name}` + (1 | id)", time=name, n_jobs=1, **short)
    odd.fit(cohort.rename(columns={"year": name}))
    plain = make_model("score ~ year + (1 | id)", n_jobs=2, **short).fit(cohort)
    np.testing.assert_array_equal(odd.summary(), plain.summary())


@mixak
@pytest.mark.filterwarnings("ignore::trajecta.ConvergenceWarning")
def test_a_zero_variance_stops_only_mixaks_own_defaults(cohort, make_model):
    noise = np.random.default_rng(0).standard_normal(len(cohort))
    visits = cohort.assign(y=noise - noise.reshape(-1, 5).mean(axis=1).repeat(5))
    short = tj.Sampling(max_iterations=2000)
    model = make_model("y ~ 1 + (1 | id)", engine="mixak", sampling=short).fit(visits)
    assert model.summary().loc["sd(y~Intercept)", "upper"] < 0.15
    for engine in ("mixak", "native"):
        model.set_params(engine=engine, sampling=None, mixak_defaults=tj.MixakDefaults(10, 10))
        with pytest.raises(tj.EngineError, match="zero"):
            model.fit(visits)


@mixak
def test_literal_defaults_reproduce_the_published_example(assert_same_posterior):
    case = load_case("pbc910")
    literal = tj.MixakDefaults(burn=100, keep=500, thin=10)
    with pytest.warns(tj.ConvergenceWarning):
        model = case.model(engine="mixak", mixak_defaults=literal, random_state=0).fit(case.visits)
    assert (model.draws_["lbili~month"].shape, model.n_iter_) == ((2, 500), 6000)
    assert_same_posterior(model.summary().loc[case.posterior.index], case.posterior)


@mixak
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_killing_r_during_a_fit_raises_and_the_next_fit_works(
    n_jobs, cohort, make_model, monkeypatch
):
    model = make_model("score ~ year + (1 | id)", engine="mixak", n_jobs=n_jobs)
    receive = Worker._receive

    def kill_while_sampling(worker, timeout):
        kind, content = receive(worker, timeout)
        if (kind, content) == ("output", "10"):  # mixAK's iteration counter
            os.kill(worker._process.pid, signal.SIGKILL)
        return kind, content

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_receive", kill_while_sampling)
        with pytest.raises(tj.EngineError, match="R process stopped"):
            model.fit(cohort)
    assert model.fit(cohort).converged_


@pytest.mark.r("lme4")
@pytest.mark.parametrize("k", range(3))
def test_native_derives_mixaks_default_scales_as_lme4_does(k, tmp_path):
    case = load_case("pbc910")
    outcome = prepare(case.formulas, case.families, "month", {}, case.visits).outcomes[k]
    fit = "lmer(" if k == 0 else f"glmer(family = {['', 'poisson', 'binomial'][k]}, "
    script = tmp_path / "fit.R"
    script.write_text(
        f"fit <- function(d) {{ m <- lme4::{fit}{case.formulas[k]}, data = as.data.frame(d))\n"
        "list(beta = lme4::fixef(m), sd = attr(lme4::VarCorr(m)$id, 'stddev'), sigma = sigma(m)) }"
    )
    columns = {
        c: case.visits[c].to_numpy() for c in ["id", "month", "lbili", "platelet", "spiders"]
    }
    lme4 = trajecta_bridge.call(script, "fit", {"d": columns}).value
    prior = default_prior(outcome, "y")
    np.testing.assert_allclose(prior.effect_scale, lme4["sd"], rtol=0.01)
    np.testing.assert_allclose(prior.mean[outcome.random], lme4["beta"][outcome.random], rtol=0.01)
    assert prior.residual_scale == pytest.approx(lme4["sigma"][0], rel=0.01)
