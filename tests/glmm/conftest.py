import numpy as np
import pytest
from forecast_calibration import FAMILIES, FORMULAS, simulate_cohort

import trajecta as tj


@pytest.fixture(scope="session")
def cohort():
    """A Gaussian, a count and a binary outcome: score, falls and imbalance."""
    return simulate_cohort(120, np.random.default_rng(0))


@pytest.fixture(scope="session")
def make_model():
    def make(formulas=FORMULAS, **settings):
        defaults = {"time": "year", "engine": "native", "random_state": 0}
        if formulas is FORMULAS:
            defaults["families"] = FAMILIES
        return tj.MultivariateGLMM(formulas, **defaults | settings)

    return make


@pytest.fixture(scope="session")
def fitted(cohort, make_model):
    return make_model().fit(cohort)


@pytest.fixture(scope="session")
def assert_same_posterior():
    """Means agree within 4.5 Monte Carlo standard errors, and SDs within a quarter."""

    def check(a, b):
        assert list(a.index) == list(b.index)
        error = np.sqrt(a["sd"] ** 2 / a["ess_bulk"] + b["sd"] ** 2 / b["ess_bulk"])
        assert ((a["mean"] - b["mean"]).abs() / error).max() < 4.5
        np.testing.assert_allclose(a["sd"], b["sd"], rtol=0.25)

    return check
