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
from arviz_stats.base import array_stats
from reference_cases import NAMES, load_case
from threadpoolctl import threadpool_limits

import trajecta as tj
import trajecta_bridge
import trajecta_rscripts
from trajecta.glmm.arrays import Draws, spans
from trajecta.glmm.mixak import Translation
from trajecta.glmm.posterior import label_draws
from trajecta.glmm.scaling import Scaling
from trajecta.glmm.specification import prepare

MIXAK_LENGTHS = {"pd70": (200, 2500, 20), "pd1000": (50, 1000, 10), "pbc910": (100, 2000, 10)}


def smallest_ess(draws, data, scalings):
    labelled = label_draws(draws, data.specification.outcomes, scalings, correlated=True)
    return array_stats.ess(np.stack(list(labelled.values()))).min()


def native(case):
    case.model(engine="native").fit(case.visits)
    rates = []
    for seed in range(5):
        start = time.process_time()
        model = case.model(engine="native", random_state=seed, n_jobs=1).fit(case.visits)
        rates.append(1 / (time.process_time() - start) * model.summary()["ess_bulk"].min())
    return np.median(rates)


def mixak(data, burn, keep, thin):
    """Covariates centred, without which it does not converge."""
    scalings = [
        replace(Scaling.none(o), centres=Scaling.learn(o, centre=True).centres)
        for o in data.outcomes
    ]
    outcomes = [scaling.apply(o) for scaling, o in zip(scalings, data.outcomes, strict=True)]
    translation = Translation(outcomes)
    arguments = {"outcomes": translation.data, "burn": burn, "keep": keep, "thin": thin}
    arguments["script"] = str(trajecta_rscripts.path("glmm_mcmc.R"))
    script = Path(__file__).with_name("mixak_peer.R")
    chains = [
        trajecta_bridge.call(script, "timed_chain", arguments | {"seed": seed}).value
        for seed in (1, 2)
    ]
    packed = np.stack([translation.packed(chain["draws"], keep) for chain in chains])
    seconds = sum(chain["seconds"][0] for chain in chains)
    return smallest_ess(Draws.unpack(packed, outcomes), data, scalings) / seconds


def pymc_nutpie(data, centred):
    """Standardised data, and the weakly informative priors that suit NUTS."""
    scalings = [Scaling.learn(o, centre=True) for o in data.outcomes]
    outcomes = [scaling.apply(o) for scaling, o in zip(scalings, data.outcomes, strict=True)]
    columns = spans([o.design.shape[1] for o in outcomes])
    effects = spans([o.random.size for o in outcomes])
    size, n_subjects = effects[-1].stop, max(o.subject.max() for o in outcomes) + 1
    random = np.concatenate([c.start + o.random for c, o in zip(columns, outcomes, strict=True)])
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=columns[-1].stop)
        sigma = pm.HalfNormal("sigma", 1, shape=len(outcomes))
        spread = pm.HalfStudentT.dist(3, 3, shape=size)
        root, _, _ = pm.LKJCholeskyCov("root", n=size, eta=1, sd_dist=spread)
        pm.Deterministic("covariance", root @ root.T)
        if centred:
            b = pm.MvNormal("b", beta[random], chol=root, shape=(n_subjects, size)) - beta[random]
        else:
            b = pm.Normal("b", shape=(n_subjects, size)) @ root.T
        for k, o in enumerate(outcomes):
            eta = o.design @ beta[columns[k]]
            for column, r in zip(o.random, range(size)[effects[k]], strict=True):
                eta += o.design[:, column] * b[:, r][o.subject]
            if o.family == "gaussian":
                pm.Normal(f"y{k}", eta, sigma[k], observed=o.y)
            elif o.family == "bernoulli":
                pm.Bernoulli(f"y{k}", logit_p=eta, observed=o.y)
            else:
                pm.Poisson(f"y{k}", pm.math.exp(eta), observed=o.y)
    compiled = nutpie.compile_pymc_model(model)
    start = time.process_time()
    posterior = nutpie.sample(compiled, chains=4, cores=1, seed=1, progress_bar=False).posterior
    seconds = time.process_time() - start
    draws = Draws(*(posterior[name].to_numpy() for name in ("beta", "sigma", "covariance")))
    return smallest_ess(draws, data, scalings) / seconds


def compare(name):
    # "fresh" is a cohort that nothing was tuned on.
    case = load_case(name if name in NAMES else "pd70")
    if name == "fresh":
        case = replace(case, visits=tj.datasets.simulate_parkinsons(400))
    data = prepare(case.formulas, case.families, "month", {}, case.visits)
    row = {
        "trajecta": native(case),
        "mixAK": mixak(data, *MIXAK_LENGTHS.get(name, MIXAK_LENGTHS["pbc910"])),
        "nutpie, centred": pymc_nutpie(data, centred=True),
        "nutpie, non-centred": pymc_nutpie(data, centred=False),
    }
    row["x mixAK"] = row["trajecta"] / row["mixAK"]
    row["x best nutpie"] = row["trajecta"] / max(row["nutpie, centred"], row["nutpie, non-centred"])
    print(name, {key: round(float(value), 1) for key, value in row.items()}, file=sys.stderr)
    return row


if __name__ == "__main__":
    with threadpool_limits(1):
        rows = {name: compare(name) for name in sys.argv[1:] or [*NAMES, "fresh"]}
    print(pd.DataFrame.from_dict(rows, orient="index").round(1).to_string())
