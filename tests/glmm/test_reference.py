import numpy as np
import pytest
from reference_cases import NAMES, load_case

import trajecta as tj


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("engine", ["native", pytest.param("mixak", marks=pytest.mark.mixak)])
def test_default_fit_converges_and_agrees_with_stored_mixak(engine, name):
    if (engine, name) == ("mixak", "pd1000"):
        pytest.skip("Takes minutes: run benchmarks/reference_cases.py mixak.")
    case = load_case(name)
    model = case.model(engine=engine, random_state=0).fit(case.visits)
    summary = model.summary()
    assert model.converged_
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400
    assert set(summary.index) == set(case.posterior.index)
    shift, ratio = case.distances(summary)
    assert shift.max() < case.tolerance
    assert ratio.between(1 / 1.33, 1.33).all()


def test_mixaks_own_priors_leave_only_monte_carlo_error(assert_same_posterior):
    case = load_case("pbc910")
    literal = tj.MixakDefaults(burn=100, keep=4000, thin=3)
    model = case.model(engine="native", mixak_defaults=literal, random_state=0).fit(case.visits)
    assert_same_posterior(model.summary().loc[case.posterior.index], case.posterior)


@pytest.mark.parametrize("engine", ["native", pytest.param("mixak", marks=pytest.mark.mixak)])
def test_uncorrelated_model_matches_stored_mixak_run(engine, num_regression):
    """Regenerate with the mixak engine only: ``-k "stored_mixak_run and mixak]" --force-regen``."""
    case = load_case("pbc910")
    sampling = tj.Sampling(min_ess=1000)
    model = case.model(engine=engine, correlated=False, sampling=sampling, random_state=0)
    summary = model.fit(case.visits).summary()
    # The joint model's SDs are a fixed yardstick, so that one tolerance serves every parameter.
    yardstick = case.posterior["sd"][summary.index]
    num_regression.check(
        {
            "mean": (summary["mean"] / yardstick).to_numpy(),
            "log_sd": np.log(summary["sd"].to_numpy()),
        },
        basename="pbc910_uncorrelated",
        data_index=summary.index,
        tolerances={"mean": {"atol": 0.3, "rtol": 0}, "log_sd": {"atol": np.log(1.33), "rtol": 0}},
    )
