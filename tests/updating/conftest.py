import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import trajecta as tj


@pytest.fixture(scope="session")
def people():
    def simulate(n, seed):
        rng = np.random.default_rng(seed)
        age = rng.normal(60, 10, n)
        marker = 0.03 * (age - 60) + rng.standard_normal(n)
        sex = rng.choice(["female", "male"], n)
        eta = 0.05 * (age - 60) + 0.6 * (sex == "male") + 0.5 * marker - 0.5
        outcomes = {"y": rng.normal(eta), "event": rng.binomial(1, expit(eta))}
        return pd.DataFrame({"age": age, "sex": sex, "marker": marker} | outcomes)

    return simulate


@pytest.fixture(scope="session")
def publish():
    def as_reported(study, outcome="y", terms="age + sex", covariance=False):
        formula = f"{outcome} ~ {terms}"
        fit = (
            smf.ols(formula, study).fit()
            if outcome == "y"
            else smf.logit(formula, study).fit(disp=0)
        )
        names = {name: name.replace("T.", "") for name in fit.params.index}
        errors = {"std_errors": fit.bse.rename(names)}
        if covariance:
            errors = {"covariance": fit.cov_params().rename(index=names, columns=names)}
        sd = {"residual_sd": fit.scale**0.5} if outcome == "y" else {"family": "bernoulli"}
        return tj.PublishedModel(fit.params.rename(names), n=len(study), **errors | sd)

    return as_reported


@pytest.fixture(scope="session")
def cohort(people):
    return people(250, 0)


@pytest.fixture(scope="session")
def update(cohort):
    def fit(published, formula="y ~ age + sex + marker", table=cohort, **settings):
        defaults = {"engine": "native", "random_state": 0}
        return tj.ModelUpdater(formula, published, **defaults | settings).fit(table)

    return fit
