"""Simulation-based calibration of the native sampler (Talts et al. 2018).

Parameters are drawn from a fixed proper prior, data from the model, and the sampler is run on that
data with no rescaling. If it is right, each true value's rank among its draws is uniform.

    python benchmarks/calibration.py [runs [case ...]]
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rich.progress import track
from scipy import stats
from scipy.special import expit

from trajecta import Bounded, Censored, EngineError, Ordinal
from trajecta.glmm.arrays import Draws, EventArrays, Link, OutcomeArrays, OutcomePrior, Problem
from trajecta.glmm.native import native_chains
from trajecta.inference.families import family_from

N_SUBJECTS, N_VISITS, N_DRAWS, N_BINS = 20, 4, 39, 10
ORDINAL, BOUNDED, CENSORED = Ordinal(range(5), anchor=1), Bounded(0, 10, 1), Censored(-0.5, 1.5)
HAZARD_PRIOR = np.array([-0.7, 0.0, 0.5]), np.array([0.5, 0.5, 0.7])  # the last is for each link


@dataclass(frozen=True)
class Case:
    families: list
    n_classes: int = 1
    link: str | None = None
    vague: bool = False  # the default's heavy tails, which would overflow a Poisson rate


CASES = {
    "gaussian": Case(["gaussian"]),
    "bernoulli": Case(["bernoulli"]),
    "poisson": Case(["poisson"]),
    "all three": Case(["poisson", "gaussian", "bernoulli"]),
    "default covariance prior": Case(["bernoulli", "gaussian"], vague=True),
    "negative binomial": Case(["negative_binomial"]),
    "ordinal": Case([ORDINAL]),
    "bounded": Case([BOUNDED]),
    "censored": Case([CENSORED]),
    "two classes": Case(["gaussian", "bernoulli"], n_classes=2),
    "three classes": Case(["poisson"], n_classes=3),
    "dropout by value": Case(["gaussian", "bernoulli"], link="value"),
    "dropout by effects": Case(["gaussian"], link="effects"),
    "everything": Case([ORDINAL, BOUNDED], n_classes=2, link="value"),
    "classes and dropout": Case(["gaussian"], n_classes=2, link="value"),
}


def observe(family, eta, shape, rng):
    """Values and their censoring, written apart from the families' own samplers."""
    size = np.exp(shape)
    if family.name == "gaussian":
        y = rng.normal(eta, size)
    elif family.name == "censored":
        y = rng.normal(eta, size)
        return np.clip(y, -0.5, 1.5), 1.0 * (y > 1.5) - (y < -0.5)
    elif family.name == "ordinal":
        edges = np.cumsum([0, *size]) - size[0]
        y = (rng.random((eta.size, 1)) > expit(edges - eta[:, None])).sum(axis=1)
    elif family.name == "bounded":
        y = np.floor(11 * expit(rng.logistic(eta, size))).clip(max=10)
    elif family.name == "negative_binomial":
        y = rng.negative_binomial(size, size / (size + np.exp(eta)))
    else:
        y = rng.poisson(np.exp(eta)) if family.name == "poisson" else rng.binomial(1, expit(eta))
    return y.astype(float), np.zeros(eta.size)


def simulate_event(link, own, covariate, rng):
    """Exact times, from -1 to 1. ``own`` holds each subject's coefficients, outcome by outcome."""
    n_links = len(own) * (1 if link == "value" else 2)
    prior = [np.append(part[:2], np.repeat(part[2], n_links)) for part in HAZARD_PRIOR]
    hazard, one = rng.normal(*prior), np.ones(N_SUBJECTS)

    def links_at(time):
        rows = [np.stack(np.broadcast_arrays(one, time, covariate), axis=-1)]
        if link == "effects":
            rows = [np.broadcast_to(unit, rows[0].shape) for unit in np.eye(3)[:2]]
        return [Link(k, x, np.zeros(x.shape[:-1])) for k in range(len(own)) for x in rows]

    def log_hazard(time):
        values = [np.sum(x.design * own[x.outcome], axis=1) for x in links_at(time * one)]
        return hazard @ [one, covariate, *values]

    start, slope = log_hazard(-1), log_hazard(0) - log_hazard(-1)
    needed = rng.exponential(size=N_SUBJECTS) * np.exp(-start)
    with np.errstate(all="ignore"):
        wait = np.where(np.abs(slope) < 1e-9, needed, np.log1p(slope * needed) / slope)
    happened, half = wait < 2, np.fmin(wait, 2) / 2
    nodes, weights = np.polynomial.legendre.leggauss(7)
    time = -1 + half * np.append(2, 1 + nodes)[:, None]
    design = np.stack(np.broadcast_arrays(one, covariate + 0 * time), axis=-1)
    exposure = half * np.append(0, weights)[:, None]
    event = EventArrays(happened * np.eye(8)[:, :1], exposure, design, links_at(time))
    return event, tuple(prior), hazard, time[0]


def simulate(case, rng):
    """A problem with a random intercept and slope per outcome, and its true parameters."""
    families, count = [family_from(family, "y") for family in case.families], case.n_classes
    size = 2 * len(families)
    effect_df, residual_df, shape, rate = (
        (size + 1, 2, 0.2, 10 / 36) if case.vague else (size + 5, 8, 5, 2)
    )
    prior = OutcomePrior(np.array([0.5, 0.0, 0.0]), np.array([1.0, 0.5, 0.5]), np.ones(2), 1.0)

    spread = np.sqrt(rng.gamma(shape, 1 / rate, size))
    correlated = stats.invwishart.rvs(effect_df, np.eye(size), count, rng).reshape(
        count, size, size
    )
    roots = spread[:, None] * np.linalg.cholesky(correlated)
    weights = rng.dirichlet(np.ones(count))
    member = rng.choice(count, N_SUBJECTS, p=weights)
    by_class = rng.normal(prior.mean, prior.sd, (count, len(families), 3))
    by_class[:, :, 2] = by_class[0, :, 2]
    effects = roots[member] @ rng.standard_normal((N_SUBJECTS, size, 1))
    own = by_class[member].transpose(1, 0, 2)
    own[..., :2] += effects.reshape(N_SUBJECTS, -1, 2).transpose(1, 0, 2)

    subject = np.repeat(np.arange(N_SUBJECTS), N_VISITS)
    time, covariate = rng.uniform(-1, 1, subject.size), rng.standard_normal(N_SUBJECTS)
    design = np.column_stack([np.ones(subject.size), time, covariate[subject]])
    dropout, hazard, end = {}, np.empty(0), np.ones(N_SUBJECTS)
    if case.link:
        dropout["event"], dropout["hazard_prior"], hazard, end = simulate_event(
            case.link, own, covariate, rng
        )

    outcomes, priors, shapes = [], [], []
    for family, coefficients in zip(families, own, strict=True):
        mean = {"negative_binomial": 1.0, "ordinal": 0.0}.get(family.name, -0.7)
        priors.append(
            replace(prior, shape=(np.full(family.n_shape, mean), np.full(family.n_shape, 0.7)))
        )
        shapes.append(rng.normal(*priors[-1].shape))
        if family.name == "gaussian":
            shapes[-1][0] = np.log(rng.gamma(shape, 1 / rate) / rng.chisquare(residual_df)) / 2
        y, censored = observe(
            family, np.sum(design * coefficients[subject], axis=1), shapes[-1], rng
        )
        seen = (rng.random(y.size) < 0.85) & (time < end[subject])
        arrays = y[seen], subject[seen], design[seen], np.arange(2)
        outcomes.append(OutcomeArrays(family, *arrays, np.zeros(seen.sum()), censored[seen]))
    problem = Problem(outcomes, priors, effect_df, residual_df, shape, rate, count, **dropout)
    overall = np.tensordot(weights, by_class, 1)
    means = (by_class - overall)[..., :2].reshape(count, size)
    return problem, Draws(
        overall.ravel(), np.concatenate(shapes), roots @ roots.mT, weights, means, hazard
    )


def quantities(draws):
    """Classes are put in order of weight, so that their labels do not matter."""
    sd = np.sqrt(np.diagonal(draws.covariance, axis1=-2, axis2=-1))
    correlation = draws.covariance / sd[..., None] / sd[..., None, :]
    parts = [sd, correlation[..., *np.triu_indices(sd.shape[-1], 1)]]
    if draws.n_classes > 1:
        parts += [draws.weights[..., None], draws.means]
    by_class = np.concatenate(parts, axis=-1)
    by_class = np.take_along_axis(by_class, np.argsort(draws.weights)[..., None], axis=-2)
    by_class = by_class.reshape(*draws.weights.shape[:-1], -1)
    return np.concatenate([draws.coefficients, draws.shape, draws.hazard, by_class], axis=-1)


def ranks(case, seed, thin, **wrong_prior):
    rng = np.random.default_rng([list(CASES).index(case), seed])
    problem, truth = simulate(CASES[case], rng)
    # As in a real fit, an outcome must vary. A rule on the data leaves the ranks uniform.
    while min(np.unique(outcome.y).size for outcome in problem.outcomes) < 2:
        problem, truth = simulate(CASES[case], rng)
    (chain,) = native_chains(replace(problem, **wrong_prior), [rng])
    chain.run(1, 200, lambda _: None)
    packed = chain.run(N_DRAWS, thin, lambda _: None)
    draws = Draws.unpack(packed, problem.outcomes, problem.n_classes)
    return (quantities(draws) < quantities(truth)).sum(axis=0)


def ranks_unless_refused(case, seed, thin=30):
    """The default prior sometimes draws a residual SD near 1e-8, beyond double precision."""
    with suppress(EngineError):
        return ranks(case, seed, thin)


def p_value(all_ranks):
    """Chi-squared tests of uniformity, Bonferroni-adjusted over the parameters."""
    bins = np.array(all_ranks) * N_BINS // (N_DRAWS + 1)
    p = [stats.chisquare(np.bincount(column, minlength=N_BINS)).pvalue for column in bins.T]
    return min(1.0, min(p) * len(p))


if __name__ == "__main__":
    runs, rows = int(sys.argv[1]) if sys.argv[1:] else 1000, {}
    for case in sys.argv[2:] or CASES:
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
