"""The published ADAS-cog model: posterior medians, as released with the authors' adsim 3.0."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from trajecta.cohort.design import Design
from trajecta.cohort.formula import parse_formula
from trajecta.errors import DataError
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.specification import REFERENCE_WEEKS, WEEKS_PER_YEAR, Specification, Terms
from trajecta.trials.criteria import Criteria, admitted

CITATION = (
    "Rogers JA et al. (2012). Combining patient-level and summary-level data for Alzheimer's "
    "disease modeling and simulation: a beta regression meta-analysis. J Pharmacokinet Pharmacodyn "
    "39:479. doi:10.1007/s10928-012-9263-3"
)
NOTES = [
    f"Published posterior medians, from adsim 3.0 as listed in the R package TCT. Cite: {CITATION}",
    "They carry no posterior uncertainty: intervals reflect patients and studies alone.",
]
# By part, each covariate and its term.
TERMS = {
    "baseline": {"mmse": "mmse"},
    "slope": {"mmse": "mmse", "age": "age", "apoe4": "C(apoe4)", "female": "female"},
    "dropout": {"age": "age", "mmse": "mmse"},
}
CENTRE = {"mmse": 21.0, "age": 75.0}
REFERENCE_DOSES = {"donepezil": 5.0, "galantamine": 24.0, "rivastigmine": 6.0}  # mg a day
_MEDIANS: dict[str, Any] = {
    "baseline": [-0.7952, -0.1251],
    "slope": [0.005074, -6.761e-4, -1.143e-4, -2.4915e-5, 1.254e-4, -6.5305e-4],
    "spread": [0.4138, 0.0077795, 0.1052],
    "study_sd": [0.09536, 0.001637],
    "study_cv": [48.505**-0.5, 2.7125**-0.5, 75.55**-0.5],
    "placebo": [5.2945, 0.027475, 0.027475 + 0.05362],
    "effect": [0.1382, 0.1553, 0.12615],
    "et50": [1.6185, 8.978, 7.9065],
    "dose_exponent": [0.24145, 0.20285, 0.11415],
    "slowing": [0.0, 0.0, 0.0],
    "dropout": [-4.883, 0.016255, -0.07367],
    "dropout_shape": 0.93725,
    "dropout_sd": 0.3736,
}
_ALLELE_SHARES, _AGE_BY_ALLELES = np.array([0.4219, 0.435, 0.1434]), np.array([75.27, 75.64, 66.48])
_AGE_VARIANCE, _FEMALE_SHARE, _USUAL_MMSE = 86.02, 0.5454, (16, 26)


def medians() -> Parameters:
    return Parameters(**{name: np.array([value]) for name, value in _MEDIANS.items()})


def specification(placebo: bool) -> Specification:
    example = pd.DataFrame({"mmse": 0.0, "age": 0.0, "female": 0.0, "apoe4": [0.0, 1.0, 2.0]})

    def terms(part: str) -> Terms:
        formula = parse_formula(f"{part} ~ {' + '.join(TERMS[part].values())}")
        design = Design.learn(formula, example, np.ones(3, dtype=bool))
        return Terms(design, np.array([CENTRE.get(label, 0.0) for label in design.labels]))

    return Specification(
        outcome="adas_cog",
        subject="id",
        time="week",
        study="study",
        drug="drug",
        dose="dose",
        bounds=(0.0, 70.0),
        margin=0.5,
        dropout_time=None,
        dropped="dropped",
        reference_time=REFERENCE_WEEKS,
        higher_is_worse=True,
        per_year=WEEKS_PER_YEAR,
        levels=dict.fromkeys(example.columns),
        baseline=terms("baseline"),
        slope=terms("slope"),
        dropout=terms("dropout"),
        dropout_by_arm=False,
        placebo=placebo,
        drugs=list(REFERENCE_DOSES),
        reference_doses=list(REFERENCE_DOSES.values()),
        dose_response=[True] * 3,
        modifying=[False] * 3,
        several_studies=True,
        reference_score=float(70 * expit(_MEDIANS["baseline"][0])),
        limits={"mmse": (0, 30), "age": (0, 150), "female": (0, 1)},
    )


class CamdPopulation:
    """MMSE is uniform on the entry range, and age depends on the count of ApoE4 alleles."""

    def draw(self, n: int, criteria: Criteria, rng: np.random.Generator) -> pd.DataFrame:
        rule, scale = criteria.get("mmse", _USUAL_MMSE), np.arange(31)
        allowed = scale[admitted(pd.DataFrame({"mmse": scale}), {"mmse": rule})]
        if not allowed.size:
            raise DataError(f"No MMSE meets {rule!r}. It is a whole number from 0 to 30.", "mmse")
        alleles = rng.choice(3, n, p=_ALLELE_SHARES / _ALLELE_SHARES.sum())
        return pd.DataFrame(
            {
                "mmse": rng.choice(allowed, n),
                "age": rng.normal(_AGE_BY_ALLELES[alleles], np.sqrt(_AGE_VARIANCE)),
                "female": rng.binomial(1, _FEMALE_SHARE, n),
                "apoe4": alleles,
            }
        )
