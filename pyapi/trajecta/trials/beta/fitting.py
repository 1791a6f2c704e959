"""One fit: from checked tables to a posterior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort.design import MAX_COLUMNS
from trajecta.inference.mcmc import Run, Sampling, run_to_convergence
from trajecta.inference.threads import one_blas_thread
from trajecta.progress import progress_bar
from trajecta.trials.beta import sampler
from trajecta.trials.beta.kernels.arrays import N_EFFECTS, SLOPE, Problem
from trajecta.trials.beta.literature import ArmCovariates
from trajecta.trials.beta.posterior import Posterior
from trajecta.trials.beta.priors import BetaPriors, little_informed
from trajecta.trials.beta.problem import Layout, assemble, drug_places, term_matrix
from trajecta.trials.beta.reading import Cohort
from trajecta.trials.beta.training import Training

REFERENCE_PATIENTS = 2000


@dataclass(frozen=True, eq=False)
class Posed:
    layout: Layout
    problem: Problem
    labels: list[str]
    unreported: dict[str, int]


def _reference(cohort: Cohort) -> pd.DataFrame:
    """Enough patients to show the covariates' joint distribution, with every rare category."""
    patients = cohort.covariates.reset_index(drop=True)
    kept = np.zeros(len(patients), dtype=bool)
    kept[np.linspace(0, len(patients) - 1, REFERENCE_PATIENTS).round().astype(int)] = True
    for _, column in patients.items():
        if column.nunique() <= MAX_COLUMNS:
            kept |= ~column.duplicated().to_numpy()
    return patients[kept]


def within_study_sds(cohort: Cohort) -> dict[str, float]:
    """Entry criteria narrow a study, so an arm is less varied than the pooled patients."""
    numbers = cohort.covariates.select_dtypes("number").reset_index(drop=True)
    return {
        str(name): float((column - column.groupby(cohort.study).transform("mean")).std(ddof=0))
        for name, column in numbers.items()
    }


def pose(training: Training, priors: BetaPriors, integrate: bool) -> Posed:
    spec, cohort, literature = training.specification, training.cohort, training.literature
    terms = term_matrix(spec, cohort.covariates, drug_places(spec, cohort.dosing))
    follow_up = float(np.nanmean(cohort.end)) if spec.dropout else 1.0
    layout = Layout(spec, terms.mean(axis=0), follow_up)
    duration = float(np.sqrt(np.mean(cohort.time**2)))
    # An indicator's effect is that of the whole step.
    sizes = [term.std() if np.unique(term).size > 2 else np.ptp(term) or 1.0 for term in terms.T]
    scales = 1 / np.array(sizes)
    scales[layout.part == SLOPE] /= 2 * duration
    prior, labels = priors.arrays(spec, duration, scales)
    arms = None
    if literature:
        arms = (
            literature,
            ArmCovariates(spec, literature, _reference(cohort), within_study_sds(cohort)),
        )
    problem = assemble(layout, prior, training.studies, cohort, arms, integrate)
    return Posed(layout, problem, labels, arms[1].unreported() if arms else {})


@one_blas_thread()
def sample(
    posed: Posed,
    studies: list[str],
    settings: Sampling,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[Posterior, Run, list[str]]:
    """Also returns the parameters that the data say little about."""
    layout, problem = posed.layout, posed.problem
    n_values, warmup = problem.prior.kind.size, settings.warmup or sampler.DEFAULTS[0]

    def reported(draws: np.ndarray) -> np.ndarray:
        values = draws[..., :n_values].reshape(-1, n_values)
        named = layout.parameters(values).labelled(layout.spec)
        return np.array(list(named.values())).reshape(len(named), *draws.shape[:2])

    with progress_bar("Tuning", sum(sampler.pilot_lengths(warmup)), progress) as bar:
        chains = sampler.start_chains(
            problem, len(studies), settings.chains, warmup, rng, bar.advance
        )
    run = run_to_convergence(
        chains, settings, sampler.DEFAULTS, reported, "Sampling", n_jobs, progress
    )
    values, effects = np.split(np.concatenate(run.draws), [n_values], axis=1)
    departures = effects.reshape(len(values), -1, N_EFFECTS) - values[:, None, :N_EFFECTS]
    posterior = Posterior.of(layout.parameters(values), settings.chains, studies, departures)
    return posterior, run, little_informed(problem.prior, posed.labels, values)
