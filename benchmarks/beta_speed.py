"""BetaProgression beside the same model in PyMC with nutpie, at the size of Rogers et al. (2012).

Prints the smallest bulk ESS per CPU second, and how far the two posteriors lie apart. Both run on
one thread, with warm-up included and compilation left out. trajecta's time is that of a whole
default `fit`; nutpie's is the sampling of one chain. Needs `pip install '.[benchmark]'`.

    python benchmarks/beta_speed.py [centred] [non-centred]
"""

import sys
import time

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import trajecta as tj
from trajecta.trials.beta import camd, fitting, sampler
from trajecta.trials.beta.kernels import arrays
from trajecta.trials.beta.kernels.arms import MIXTURE_VARIANCES, MIXTURE_WEIGHTS

UNIT = np.array([0.1, 0.002])  # of a study's baseline and slope


def population(prior):
    """trajecta's priors, in the order of its vector of parameters."""
    value = pt.as_tensor(prior.location)
    for kind in (arrays.NORMAL, arrays.LOG_NORMAL, arrays.HALF_NORMAL):
        own = np.flatnonzero((prior.kind == kind) & (prior.scale > 0))
        family = pm.HalfNormal if kind == arrays.HALF_NORMAL else pm.Normal
        drawn = prior.location[own] + prior.scale[own] * family(f"kind {kind}", shape=own.size)
        value = value[own].set(pt.exp(drawn) if kind == arrays.LOG_NORMAL else drawn)
    return pm.Deterministic("value", value)


def studies(value, n_studies):
    """Centred where the data decide an effect, and non-centred where they say little."""
    lines = UNIT * pm.Normal("lines", value[:2] / UNIT, value[6:8] / UNIT, shape=(n_studies, 2))
    hazard = value[2] + value[8] * pm.Normal("hazard", shape=n_studies)
    cv = value[9:12]
    log_ratio = cv * pm.Flat("log ratio", shape=(n_studies, 3))
    gamma = pm.logp(pm.Gamma.dist(cv**-2, cv**-2), pt.exp(log_ratio))
    pm.Potential("gamma", (gamma + log_ratio + pt.log(cv)).sum())
    return lines, hazard, pt.exp(value[3:6] + log_ratio)


def treatment_shift(value, cells, n_drugs):
    time, reference = cells.time, cells.reference_time
    benefit, rate_sum, ratio = (value[arrays.PLACEBO + i] for i in range(3))
    offset = rate_sum * ratio / (2 + 2 * ratio)

    def bateman(t):
        return pt.exp(-offset * t) - pt.exp((offset - rate_sum) * t)

    drugs = value[arrays.DRUGS : arrays.DRUGS + 4 * n_drugs].reshape((n_drugs, 4))[cells.drug]
    effect, et50, exponent = drugs[:, 0], drugs[:, 1], drugs[:, 2]
    drug = pt.exp(exponent * cells.log_dose) * effect * (1 + et50 / reference)
    drug *= (cells.drug >= 0) * time / (et50 + time)
    return -benefit * bateman(time) / bateman(reference) - drug


def observe_patients(problem, value, by_part, lines, hazard, precision, shift, centred):
    patients, k = problem.patients, problem.patients.study
    linear = patients.terms.T @ by_part
    mean, sd = lines[k] + linear[:, :2], precision[k, :2] ** -0.5
    if centred:
        unit = np.array([0.4, 0.008])
        own = unit * pm.Normal("own", mean / unit, sd / unit, shape=(k.size, 2))
    else:
        start = np.full((k.size, 2), 0.01)  # nutpie refuses a start where any gradient is 0
        own = mean + sd * pm.Normal("own", shape=start.shape, initval=start)
    who, time = np.repeat(np.arange(k.size), np.diff(patients.first)), problem.cells.time
    share = pt.sigmoid(own[:, 0][who] + own[:, 1][who] * time[patients.cell] + shift[patients.cell])
    tau = precision[:, 2][k[who]]
    # As pm.Beta, but with the log gamma of the precision once for each study, which is faster.
    a, b = share * tau, (1 - share) * tau
    scores = a * patients.log_share + b * patients.log_rest - pt.gammaln(a) - pt.gammaln(b)
    counts = np.bincount(k[who])
    pm.Potential("scores", scores.sum() + counts @ pt.gammaln(precision[: counts.size, 2]))
    shape = value[arrays.SHAPE]
    log_hazard = hazard[k] + linear[:, 2] + shape * patients.log_end
    leaving = patients.dropped * (log_hazard + pt.log(shape)) - pt.exp(log_hazard)
    pm.Potential("dropout", leaving.sum())


def observe_arms(problem, chosen, by_part, lines, precision, shift):
    """Arms with equally many means and nodes, as one batch."""
    arms, first = problem.arms, chosen[0]
    means = arms.first_mean[chosen, None] + np.arange(np.diff(arms.first_mean)[first])
    nodes = arms.first_node[chosen, None] + np.arange(np.diff(arms.first_node)[first])
    k, time, size = arms.study[chosen], problem.cells.time[arms.cell[nodes]], arms.size[means]
    belongs = arms.mean[nodes][:, None] == np.arange(means.shape[1])[:, None]
    contrast = arms.sign[nodes][:, None] * belongs
    pairs = (by_part[:, None, :, None] * by_part[None, :, None, :]).reshape((-1, 9))
    whole, fixed = (
        (arms.covariance[chosen, m].reshape(chosen.size, -1) @ pairs).reshape((-1, 3, 3))
        for m in range(2)
    )
    line = lines[k] + (arms.terms[chosen] @ by_part)[:, :2]
    lost = arms.attrition[nodes] * (whole[:, 0, 2:] + whole[:, 1, 2:] * time)
    centre = line[:, :1] + line[:, 1:] * time + shift[arms.cell[nodes]] - lost
    v0, v1 = whole[:, 0, :1] + 1 / precision[k, :1], whole[:, 1, 1:2] + 1 / precision[k, 1:2]
    variance = v0 + 2 * whole[:, 0, 1:2] * time + v1 * time**2
    sd = pt.sqrt(variance[..., None] + MIXTURE_VARIANCES)
    z = centre[..., None] / sd
    share, slope = pt.erfc(-z / np.sqrt(2)) / 2, pt.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi))
    f0, f1, f2 = ((f * MIXTURE_WEIGHTS).sum(-1) for f in (share, slope, -slope * z / sd))

    def outer(x):
        return x[:, :, None] * x[:, None]

    def over_time(level, cross, rise):
        both = time[:, :, None] + time[:, None]
        return level[..., None] + cross[..., None] * both + rise[..., None] * outer(time)

    logits = over_time(v0, whole[:, 0, 1:2], v1)
    noise = (time[:, :, None] == time[:, None]) / (1 + precision[k, 2, None, None])
    one = outer(f1) * logits + outer(f2) * logits**2 / 2 + noise * outer(pt.sqrt(f1))
    known = outer(f1) * over_time(fixed[:, 0, :1], fixed[:, 0, 1:2], fixed[:, 1, 1:2])
    n = np.take_along_axis(size, arms.mean[nodes], axis=1)
    by_node = one / np.maximum(n[:, :, None], n[:, None]) - known / size.max(1)[:, None, None]
    covariance = contrast @ by_node @ contrast.swapaxes(1, 2)
    expected = (contrast * f0[:, None]).sum(-1)
    pm.MvNormal(f"means {first}", expected, covariance, observed=arms.value[means])


def pymc_model(training, posed, centred):
    problem = posed.problem
    with pm.Model() as model:
        value = population(problem.prior)
        lines, hazard, precision = studies(value, len(training.studies))
        by_part = value[-problem.part.size :, None] * (problem.part[:, None] == np.arange(3))
        shift = treatment_shift(value, problem.cells, len(training.specification.drugs))
        observe_patients(problem, value, by_part, lines, hazard, precision, shift, centred)
        sizes = {
            "means": np.diff(problem.arms.first_mean),
            "nodes": np.diff(problem.arms.first_node),
        }
        for chosen in pd.DataFrame(sizes).groupby(list(sizes)).indices.values():
            observe_arms(problem, chosen, by_part, lines, precision, shift)
    return model


def warm_start(problem, n_studies):
    """A draw near the posterior, found by trajecta, so that nutpie need not search for it."""
    chain = sampler.start_chains(problem, n_studies, 1, 50, np.random.default_rng(1), lambda _: 0)[
        0
    ]
    prior = problem.prior
    value, study = np.split(chain.draw, [prior.kind.size])
    study, start = study.reshape(n_studies, -1), {}
    for kind in (arrays.NORMAL, arrays.LOG_NORMAL, arrays.HALF_NORMAL):
        own = (prior.kind == kind) & (prior.scale > 0)
        drawn = np.log(value[own]) if kind == arrays.LOG_NORMAL else value[own]
        start[f"kind {kind}"] = (drawn - prior.location[own]) / prior.scale[own]
    standard = (study - value[:6]) / value[6:12]
    return start | {
        "lines": study[:, :2] / UNIT,
        "hazard": standard[:, 2],
        "log ratio": standard[:, 3:],
    }


def peer(model, visits, summaries, centred):
    training = model.check(visits, summaries)
    posed = fitting.pose(training, tj.BetaPriors(), integrate=True)
    start = time.process_time()
    compiled = nutpie.compile_pymc_model(
        pymc_model(training, posed, centred),
        var_names=["value"],
        jitter_rvs=set(),
        initial_points=warm_start(posed.problem, len(training.studies)),
    )
    print(f"PyMC compiled in {time.process_time() - start:.0f} s", flush=True)
    start = time.process_time()
    trace = nutpie.sample(compiled, chains=1, cores=1, seed=1, progress_bar=False)
    seconds = time.process_time() - start
    stats = trace.sample_stats
    print(f"{float(stats.n_steps.mean()):.0f} steps a draw, {int(stats.diverging.sum())} divergent")
    named = posed.layout.parameters(trace.posterior["value"].to_numpy()[0])
    return np.array(list(named.labelled(training.specification).values()))[:, None], seconds


def main(forms):
    visits, summaries = tj.datasets.simulate_alzheimers(10, 340, 73, random_state=1)
    model = tj.BetaProgression(
        dropout_time="last_week", reference_doses=camd.REFERENCE_DOSES, n_jobs=1, random_state=1
    )
    tj.BetaProgression(n_jobs=1).fit(visits[:500])  # compiles
    start = time.process_time()
    model.fit(visits, summaries)
    seconds, ours = time.process_time() - start, model.summary()
    rate, usual_rate = ours["ess_bulk"].min() / seconds, ours["ess_bulk"].median() / seconds
    print(f"trajecta: {seconds:.1f} s, least ESS {ours['ess_bulk'].min():.0f}, {rate:.1f} a second")
    print(f"  converged: {model.converged_}, after {model.n_iter_} iterations", flush=True)
    for form in forms:
        draws, seconds = peer(model, visits, summaries, form == "centred")
        ess = array_stats.ess(draws)
        print(f"nutpie, {form}: {seconds:.0f} s, least ESS {ess.min():.0f}", end=" ")
        print(f"({ours.index[ess.argmin()]}), {ess.min() / seconds:.2f} a second")
        print(f"  trajecta is {rate / (ess.min() / seconds):.0f} times as fast")
        print(f"  by the median ESS, {usual_rate / (np.median(ess) / seconds):.0f} times")
        gap = (draws.mean(axis=(1, 2)) - ours["mean"]).abs() / ours["sd"]
        errors, ratio = (
            gap / np.sqrt(1 / ess + 1 / ours["ess_bulk"]),
            draws.std((1, 2)) / ours["sd"],
        )
        print(f"  means differ by up to {gap.max():.2f} SDs, {errors.max():.1f} Monte Carlo errors")
        print(f"  SDs are {ratio.min():.2f} to {ratio.max():.2f} of ours", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:] or ["centred", "non-centred"])
