"""A simulated cohort shaped like that of the CADASIL model update (Neurol Genet 2023;9:e200091)."""

import numpy as np
import pandas as pd
from scipy.special import expit

from trajecta.inference.randomness import RandomState, generator
from trajecta.settings import require_count

CADASIL_FORMULA = (
    "change ~ male + age + rankin_3 + balance + gait + lacunes + microbleeds + I(bpf < 0.863) "
    "+ egfr_7_34"
)
_MEAN_CHANGE, _SD_CHANGE, _MARKER_SHARE, _MARKER_EFFECT = -1.7, 7.8, 0.332, -1.4


def simulate_cadasil(n_patients: int = 367, *, random_state: RandomState = None) -> pd.DataFrame:
    """Return simulated patients, one row each. The real cohort is not public.

    From the paper's text: 367 patients; ``change``, the three-year change in the Mattis Dementia
    Rating Scale, with mean -1.7 and SD 7.8; 33.2% with the mutation in EGFr domains 7-34
    (``egfr_7_34``), which lowers it by 1.4; the eight other predictors, and the cut-point of 0.863
    for the brain parenchymal fraction ``bpf``.

    The predictors' distributions and their effects are made up, and are no estimate of anything.
    To try an update, fit the "published" model to a second simulated cohort, of 290.
    """
    require_count("n_patients", n_patients, 1)
    rng = generator(random_state)
    table = _predictors(n_patients, rng)
    # A large fixed sample gives the intercept and noise that yield the paper's mean and SD.
    typical = _signal(_predictors(50_000, np.random.default_rng(0)))
    noise = rng.normal(0, np.sqrt(_SD_CHANGE**2 - typical.var()), n_patients)
    table["change"] = _MEAN_CHANGE + _signal(table) - typical.mean() + noise
    table.insert(0, "id", [f"SIM{number:04d}" for number in range(1, n_patients + 1)])
    table.attrs["source"] = "Simulated patients, shaped by Neurol Genet 2023;9(5):e200091."
    return table


def _predictors(n: int, rng: np.random.Generator) -> pd.DataFrame:
    age = rng.normal(52, 11, n)
    burden = 0.6 * (age - 52) / 11 + 0.8 * rng.standard_normal(n)
    return pd.DataFrame(
        {
            "male": rng.binomial(1, 0.45, n),
            "age": age.round(1),
            "rankin_3": rng.binomial(1, expit(-2.6 + 1.4 * burden)),
            "balance": rng.binomial(1, expit(-1.1 + burden)),
            "gait": rng.binomial(1, expit(-1.2 + 1.2 * burden)),
            "lacunes": rng.poisson(np.exp(1.3 + 0.6 * burden)),
            "microbleeds": rng.binomial(1, expit(-0.7 + 0.8 * burden)),
            "bpf": rng.normal(0.84 - 0.03 * burden, 0.04).round(3),
            "egfr_7_34": rng.binomial(1, _MARKER_SHARE, n),
        }
    )


def _signal(table: pd.DataFrame) -> pd.Series:
    effects = {"male": -0.5, "age": -0.05, "rankin_3": -4, "balance": -1, "gait": -1.5}
    effects |= {"lacunes": -0.2, "microbleeds": -0.3, "egfr_7_34": _MARKER_EFFECT}
    return table[list(effects)] @ pd.Series(effects) - 1.5 * (table["bpf"] < 0.863)
