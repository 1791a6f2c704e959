"""Simulation-based calibration of the native sampler (Talts et al. 2018).

Parameters are drawn from a fixed proper prior, data from the model, and the sampler is run on that
data with no rescaling. If it is right, each true value's rank among its draws is uniform.

    python benchmarks/calibration.py [runs]
"""

import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rich.progress import track
from scipy import stats
from scipy.special import expit

from trajecta import EngineError
from trajecta.glmm.arrays import Draws, OutcomeArrays, OutcomePrior, Problem
from trajecta.glmm.native import native_chains

N_SUBJECTS, N_VISITS, N_DRAWS, N_BINS = 20, 4, 39, 10
CASES = {
    "gaussian": ["gaussian"],
    "bernoulli": ["bernoulli"],
    "poisson": ["poisson"],
    "all three": ["poisson", "gaussian", "bernoulli"],
    # The default's heavy tails, which would overflow a Poisson rate.
    "default covariance prior": ["bernoulli", "gaussian"],
}


def simulate(case, rng):
    """A problem with a random intercept and slope per outcome, and its true parameters."""
    families, size = CASES[case], 2 * len(CASES[case])
    vague = case == "default covariance prior"
    effect_df, residual_df, shape, rate = (
        (size + 1, 2, 0.2, 10 / 36) if vague else (size + 5, 8, 5, 2)
    )
    prior = OutcomePrior(np.array([0.5, 0.0, 0.0]), np.array([1.0, 0.5, 0.5]), np.ones(2), 1.0)

    spread = np.sqrt(rng.gamma(shape, 1 / rate, size))
    correlated = stats.invwishart.rvs(effect_df, np.eye(size), random_state=rng)
    root = spread[:, None] * np.linalg.cholesky(correlated)
    effects = rng.standard_normal((N_SUBJECTS, size)) @ root.T
    subject = np.repeat(np.arange(N_SUBJECTS), N_VISITS)
    time, covariate = rng.uniform(-1, 1, subject.size), rng.standard_normal(N_SUBJECTS)
    design = np.column_stack([np.ones(subject.size), time, covariate[subject]])

    outcomes, coefficients, sigma = [], [], np.ones(len(families))
    for k, family in enumerate(families):
        coefficients.append(rng.normal(prior.mean, prior.sd))
        eta = design @ coefficients[k] + (design[:, :2] * effects[subject, 2 * k : 2 * k + 2]).sum(
            1
        )
        if family == "gaussian":
            sigma[k] = np.sqrt(rng.gamma(shape, 1 / rate) / rng.chisquare(residual_df))
            y = rng.normal(eta, sigma[k])
        else:
            y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
        seen = rng.random(y.size) < 0.85
        arrays = y[seen].astype(float), subject[seen], design[seen], np.arange(2)
        outcomes.append(OutcomeArrays(family, *arrays, np.zeros(seen.sum())))
    problem = Problem(outcomes, [prior] * len(families), effect_df, residual_df, shape, rate)
    return problem, Draws(np.concatenate(coefficients), sigma, root @ root.T)


def quantities(draws, families):
    sd = np.sqrt(np.diagonal(draws.covariance, axis1=-2, axis2=-1))
    correlation = draws.covariance / sd[..., None] / sd[..., None, :]
    upper = np.triu_indices(sd.shape[-1], 1)
    sigma = draws.sigma[..., np.array(families) == "gaussian"]
    return np.concatenate([draws.coefficients, sigma, sd, correlation[..., *upper]], axis=-1)


def ranks(case, seed, thin, **wrong_prior):
    rng = np.random.default_rng([list(CASES).index(case), seed])
    problem, truth = simulate(case, rng)
    (chain,) = native_chains(replace(problem, **wrong_prior), [rng])
    chain.run(1, 200, lambda _: None)
    draws = Draws.unpack(chain.run(N_DRAWS, thin, lambda _: None), problem.outcomes)
    return (quantities(draws, CASES[case]) < quantities(truth, CASES[case])).sum(axis=0)


def ranks_unless_refused(case, seed):
    """The default prior sometimes draws a residual SD near 1e-8, beyond double precision."""
    with suppress(EngineError):
        return ranks(case, seed, thin=50)


def p_value(all_ranks):
    """Chi-squared tests of uniformity, Bonferroni-adjusted over the parameters."""
    bins = np.array(all_ranks) * N_BINS // (N_DRAWS + 1)
    p = [stats.chisquare(np.bincount(column, minlength=N_BINS)).pvalue for column in bins.T]
    return min(1.0, min(p) * len(p))


if __name__ == "__main__":
    runs, rows = int(sys.argv[1]) if sys.argv[1:] else 4000, {}
    for case in CASES:
        jobs = (delayed(ranks_unless_refused)(case, seed) for seed in range(runs))
        results = Parallel(-1, prefer="threads", return_as="generator")(jobs)
        found = np.array([r for r in track(results, case, runs, transient=True) if r is not None])
        inside = ((found > 0) & (found < N_DRAWS)).mean(axis=0)
        rows[case] = {
            "parameters": found.shape[1],
            "refused": runs - len(found),
            "adjusted p": p_value(found),
            "lowest 95% coverage": inside.min(),
            "highest": inside.max(),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
