"""Simulated Alzheimer's trials, some with their patients and some as published means."""

import numpy as np
import pandas as pd

from trajecta.inference.randomness import RandomState, generator
from trajecta.settings import require_count
from trajecta.trials.beta.model import BetaProgression
from trajecta.trials.treatments import Treatment

_DOSES = {"donepezil": (5, 10), "galantamine": (16, 24, 32), "rivastigmine": (4, 6, 12)}
_SCHEDULES = ((0, 6, 12, 26, 39, 52), (0, 12, 26, 52, 65, 78), (0, 3, 6, 12, 18, 24))
_ENTRY_MMSE = ((16, 26), (12, 24), (14, 26), (10, 22), (18, 26))


def simulate_alzheimers(
    n_studies: int = 4,
    n_patients: int = 150,
    n_summaries: int = 12,
    random_state: RandomState = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trials of a drug against placebo, each a new study under ``BetaProgression.camd()``.

    Returns the visits of ``n_studies`` trials of ``n_patients`` each, and the arm means of
    ``n_summaries`` more, of 120 to 350. Half of those give changes from baseline.
    """
    require_count("n_studies", n_studies, 1)
    require_count("n_patients", n_patients, 2)
    require_count("n_summaries", n_summaries, 0)
    rng = generator(random_state)
    sizes = [n_patients] * n_studies + list(rng.integers(120, 351, n_summaries))
    trials = [_trial(number, size, rng) for number, size in enumerate(sizes)]
    means = [arm_means(t, as_change=n % 2 == 1) for n, t in enumerate(trials[n_studies:])]
    summaries = pd.concat(means, ignore_index=True) if means else arm_means(trials[0]).iloc[:0]
    return pd.concat(trials[:n_studies], ignore_index=True), summaries


def _trial(number: int, size: int, rng: np.random.Generator) -> pd.DataFrame:
    model, drug = BetaProgression.camd(), list(_DOSES)[number % len(_DOSES)]
    weeks = np.array(_SCHEDULES[(number + number // len(_DOSES)) % len(_SCHEDULES)])
    doses = np.array([0, *np.sort(rng.choice(_DOSES[drug], 2, replace=False))])
    patients = model.virtual_patients(size, {"mmse": _ENTRY_MMSE[number % len(_ENTRY_MMSE)]}, rng)
    patients["age"] = patients["age"].round(1)
    arm, regimens = np.arange(size) % doses.size, [[Treatment(drug, dose)] for dose in doses]
    trial = model.simulate_trials(patients, 0 * arm, arm, regimens, weeks, "study", rng)
    study = f"S{number + 1:02}"
    patients = patients.assign(
        id=[f"{study}-{patient:03}" for patient in patients["id"]],
        study=study,
        drug=np.where(arm > 0, drug, "placebo"),
        dose=doses[arm],
        last_week=np.minimum(trial.dropout, weeks[-1]),
        dropped=(trial.dropout < weeks[-1]).astype(int),
    )
    visits = patients.loc[patients.index.repeat(weeks.size)]
    visits = visits.assign(week=np.tile(weeks, size), adas_cog=trial.scores.ravel().round(2))
    return visits[visits["week"] <= visits["last_week"]]


def arm_means(visits: pd.DataFrame, as_change: bool = False) -> pd.DataFrame:
    """What a paper would report of such visits: means of those still seen, covariates at entry."""
    keys, first = ["study", "drug", "dose"], visits[visits["week"] == 0]
    change = visits["adas_cog"] - visits["id"].map(first.set_index("id")["adas_cog"])
    by_visit = visits.assign(change=change).groupby([*keys, "week"])
    means = by_visit.agg(n=("id", "size"), adas_cog=("adas_cog", "mean"), change=("change", "mean"))
    changed = (means.index.get_level_values("week") > 0) & as_change
    means = means.assign(
        adas_cog=means["adas_cog"].mask(changed), change=means["change"].where(changed)
    )
    alleles = {f"apoe4[{count}]": first["apoe4"] == count for count in (1, 2)}
    by_arm = first.assign(**alleles).groupby(keys)
    entry = by_arm[["mmse", "age", "female", *alleles]].mean()
    entry = entry.join(by_arm[["mmse", "age"]].std().add_suffix("_sd"))
    return means.reset_index().join(entry, on=keys).round(3)
