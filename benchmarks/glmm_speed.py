"""Smallest bulk ESS over the population parameters, per CPU second, beside mixAK and nutpie.

Everything runs on one thread, with warm-up included and compilation left out. trajecta's time is
that of a whole default `fit`, checks and diagnostics included; the peers' is sampling alone.
Needs mixAK, and `pip install '.[benchmark]'`.

    python benchmarks/glmm_speed.py [case ...]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from reference_cases import NAMES, Case, load_case
from threadpoolctl import threadpool_limits

import trajecta as tj
import trajecta_bridge
import trajecta_rscripts
from trajecta.glmm.arrays import Draws, places_of
from trajecta.glmm.mixak import Translation
from trajecta.glmm.posterior import label_draws
from trajecta.glmm.relabelling import relabelled
from trajecta.glmm.scaling import Scaling

MIXAK_LENGTHS = {"pd70": (200, 2500, 20), "pd1000": (50, 1000, 10), "pbc910": (100, 2000, 10)}
MIXAK_LENGTHS["two classes"] = (100, 2000, 20)
# One outcome of the PBC cohort each, or of a simulated one, with a random intercept and slope.
FAMILY_CASES = {
    "ordinal": ("stage", "ordinal"),
    "bounded": ("score", tj.Bounded(0, 30)),
    "negative binomial": ("platelet", "negative_binomial"),
    "censored": ("lbili", tj.Censored(-0.5, 2.0)),
}
WEAK_SLOPES = ["ordinal, weak slope", "censored, weak slope"]


def smallest_ess(draws, data, scalings):
    labelled = label_draws(draws, data.specification, scalings, correlated=True)
    return array_stats.ess(np.stack(list(labelled.values()))).min()


def native(case):
    case.model(engine="native").fit(case.visits)
    rates = []
    for seed in range(5):
        start = time.process_time()
        model = case.model(engine="native", random_state=seed, n_jobs=1).fit(case.visits)
        rates.append(1 / (time.process_time() - start) * model.summary()["ess_bulk"].min())
    return np.median(rates)


def mixak(data, n_classes, burn, keep, thin):
    """Covariates centred, without which it does not converge."""
    scalings = [
        replace(Scaling.none(o), centres=Scaling.learn(o, centre=True).centres)
        for o in data.outcomes
    ]
    outcomes = [scaling.apply(o) for scaling, o in zip(scalings, data.outcomes, strict=True)]
    translation = Translation(outcomes, n_classes)
    arguments = {"outcomes": translation.data, "burn": burn, "keep": keep, "thin": thin}
    arguments["classes"] = n_classes
    arguments["script"] = str(trajecta_rscripts.path("glmm_mcmc.R"))
    script = Path(__file__).with_name("mixak_peer.R")
    chains = [
        trajecta_bridge.call(script, "timed_chain", arguments | {"seed": seed}).value
        for seed in (1, 2)
    ]
    packed = np.stack([translation.packed(chain["draws"], keep) for chain in chains])
    seconds = sum(chain["seconds"][0] for chain in chains)
    return (
        smallest_ess(relabelled(Draws.unpack(packed, outcomes, n_classes)), data, scalings)
        / seconds
    )


def observe(name, outcome, eta, shape):
    """The same likelihood and parameters as ours, in PyMC's own distributions where it has them."""
    family, y, size = outcome.family, outcome.y, pt.exp(shape)
    if family.name == "gaussian":
        pm.Normal(name, eta, size[0], observed=y)
    elif family.name == "bernoulli":
        pm.Bernoulli(name, logit_p=eta, observed=y)
    elif family.name == "poisson":
        pm.Poisson(name, pt.exp(eta), observed=y)
    elif family.name == "negative_binomial":
        pm.NegativeBinomial(name, mu=pt.exp(eta), alpha=size[0], observed=y)
    elif family.name == "censored":
        exact, side = outcome.censored == 0, outcome.censored[outcome.censored != 0]
        pm.Normal(name, eta[exact], size[0], observed=y[exact])
        beyond = side * (eta[~exact] - y[~exact]) / size[0]
        pm.Potential(f"{name} beyond", pm.logcdf(pm.Normal.dist(), beyond).sum())
    else:  # by softplus, which is faster than OrderedLogistic and stable in the tails
        low, high = family.encode(y, outcome.censored)
        if family.name == "ordinal":
            edges = pt.concatenate([[0.0], pt.cumsum(size)])
            edges = pt.concatenate([[-1e4], edges - edges[family.anchor], [1e4]])
            low, high, scale = edges[low.astype(int)], edges[low.astype(int) + 1], 1.0
        else:
            scale = size[0]
        inside = pt.softplus((eta - high) / scale) + pt.softplus((low - eta) / scale)
        pm.Potential(name, (pt.log1mexp(pt.maximum((low - high) / scale, -50)) - inside).sum())


def pymc_nutpie(data, centred):
    """Standardised data, and the weakly informative priors that suit NUTS."""
    scalings = [Scaling.learn(o, centre=True) for o in data.outcomes]
    outcomes = [scaling.apply(o) for scaling, o in zip(scalings, data.outcomes, strict=True)]
    places = [places_of(outcomes, k) for k in range(len(outcomes))]
    n_coefficients, size, n_shape = (part.stop for part in places[-1])
    n_subjects = max(o.subject.max() for o in outcomes) + 1
    random = np.concatenate([p[0].start + o.random for p, o in zip(places, outcomes, strict=True)])
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=n_coefficients)
        shape = pm.Normal("own", 0, 2, shape=n_shape)
        spread = pm.HalfStudentT.dist(3, 3, shape=size)
        root, _, _ = pm.LKJCholeskyCov("root", n=size, eta=1, sd_dist=spread)
        pm.Deterministic("covariance", root @ root.T)
        if centred:
            b = pm.MvNormal("b", beta[random], chol=root, shape=(n_subjects, size)) - beta[random]
        else:
            b = pm.Normal("b", shape=(n_subjects, size)) @ root.T
        for k, (o, (columns, effects, own)) in enumerate(zip(outcomes, places, strict=True)):
            eta = o.design @ beta[columns]
            for column, r in zip(o.random, range(size)[effects], strict=True):
                eta += o.design[:, column] * b[:, r][o.subject]
            observe(f"y{k}", o, eta, shape[own])
    compiled = nutpie.compile_pymc_model(model)
    start = time.process_time()
    posterior = nutpie.sample(compiled, chains=4, cores=1, seed=1, progress_bar=False).posterior
    seconds = time.process_time() - start
    draws = Draws.of_one_class(*(posterior[n].to_numpy() for n in ("beta", "own", "covariance")))
    return smallest_ess(draws, data, scalings) / seconds


def weak_slope(name):
    """Four visits barely show how slopes differ. Over 70% of the censored values are hidden."""
    rng = np.random.default_rng(1)
    visits = pd.DataFrame({"id": np.repeat(np.arange(300), 4), "month": np.tile(range(4), 300)})
    level, slope = rng.normal([0, 0.3], [2, 0.2], (300, 2))[visits["id"]].T
    eta = level + slope * visits["month"].to_numpy()
    if name.startswith("ordinal"):
        visits["y"], family = np.digitize(rng.logistic(eta), [0, 2, 4]), "ordinal"
    else:
        visits["y"], family = np.maximum(rng.normal(eta), 1.8), tj.Censored(lower=1.8)
    return Case(visits, ["y ~ month + (1 + month | id)"], {"y": family}, None, 0)


def case_named(name):
    if name in WEAK_SLOPES:
        return weak_slope(name)
    if name == "fresh":  # a cohort that nothing was tuned on
        return replace(load_case("pd70"), visits=tj.datasets.simulate_parkinsons(400))
    if name == "two classes":
        return replace(load_case("pbc910"), n_components=2)
    if name not in FAMILY_CASES:
        return load_case(name)
    (outcome, family), visits, rng = (
        FAMILY_CASES[name],
        tj.datasets.load_pbc(),
        np.random.default_rng(0),
    )
    level, slope = rng.normal([2.5, -0.02], [1, 0.015], (visits["id"].max() + 1, 2))[visits["id"]].T
    visits["score"] = np.floor(
        31 / (1 + np.exp(-rng.logistic(level + slope * visits["month"], 0.3)))
    )
    return Case(visits, [f"{outcome} ~ month + age + (1 + month | id)"], {outcome: family}, None, 0)


def compare(name):
    case = case_named(name)
    data, row = case.model().check(case.visits), {"trajecta": native(case)}
    if name not in [*FAMILY_CASES, *WEAK_SLOPES]:
        lengths = MIXAK_LENGTHS.get(name, MIXAK_LENGTHS["pbc910"])
        row["mixAK"] = mixak(data, case.n_components, *lengths)
        row["x mixAK"] = row["trajecta"] / row["mixAK"]
    if case.n_components == 1:
        row["nutpie, centred"], row["non-centred"] = (pymc_nutpie(data, c) for c in (True, False))
        row["x best nutpie"] = row["trajecta"] / max(row["nutpie, centred"], row["non-centred"])
    print(name, {key: round(float(value), 1) for key, value in row.items()}, file=sys.stderr)
    return row


if __name__ == "__main__":
    with threadpool_limits(1):
        rows = {
            name: compare(name)
            for name in sys.argv[1:]
            or [*NAMES, "fresh", "two classes", *FAMILY_CASES, *WEAK_SLOPES]
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(1).to_string())
