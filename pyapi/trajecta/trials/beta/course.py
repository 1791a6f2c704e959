"""What placebo and drugs do to the course, on the logit scale."""

import numpy as np
import pandas as pd

from trajecta.errors import DataError
from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.specification import Specification
from trajecta.trials.treatments import DiseaseModifying, Regimen, Symptomatic, Treatment, drug_place


def regimen_course(
    spec: Specification, draws: Parameters, regimen: Regimen, times: np.ndarray, placebo: bool
) -> tuple[np.ndarray, np.ndarray]:
    """By draw and time: the logit's shift, and the time's worth of mean slope that is saved."""
    benefit, saved = np.zeros((2, len(draws), len(times)))
    if placebo:
        benefit += draws.placebo_benefit(times)
    for treatment in regimen:
        drug, dose = treatment.drug, treatment.dose
        place = drug_place(drug, spec.drugs) if isinstance(drug, str) else -1
        if dose == 0:
            continue
        if isinstance(drug, DiseaseModifying):
            saved += drug.share * treatment.time_on(times)
        elif isinstance(drug, Symptomatic):
            benefit += _logits(spec, drug) * treatment.relief(times, spec.reference_time)
        else:
            ratio, et50 = dose_ratio(spec, place, dose), draws.et50[:, [place]]
            final = draws.effect[:, [place]] * (1 + et50 / spec.reference_time)
            share = treatment.symptomatic_course(times, et50)
            benefit += ratio ** draws.dose_exponent[:, [place]] * final * share
            saved += draws.slowing[:, [place]] * treatment.time_on(times)
    return spec.better * benefit, saved


def dosed_regimen(drug: str, dose: float) -> Regimen:
    return [Treatment(drug, None if np.isnan(dose) else dose)] if drug else []


def dosed_course(
    spec: Specification, draws: Parameters, dosing: pd.DataFrame, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As ``regimen_course``, by draw and visit, where each visit has a row of ``dosing``."""
    shift, saved = np.zeros((2, len(draws), len(times)))
    for rows in dosing.groupby(list(dosing), dropna=False).indices.values():
        drug, dose, placebo = dosing.iloc[rows[0]]
        regimen = dosed_regimen(drug, dose)
        distinct, which = np.unique(times[rows], return_inverse=True)
        course = regimen_course(spec, draws, regimen, distinct, placebo)
        shift[:, rows], saved[:, rows] = course[0][:, which], course[1][:, which]
    return shift, saved


def dose_ratio(spec: Specification, place: int, dose: float | None) -> float:
    ratio = 1.0 if dose is None else dose / spec.reference_doses[place]
    if not spec.dose_response[place] and not np.isclose(ratio, 1):
        raise DataError(
            f"The model saw {spec.drugs[place]!r} at one dose, {spec.reference_doses[place]:g}, so "
            f"it cannot tell the effect of {dose:g}. Use that dose, or Symptomatic(...)."
        )
    return ratio


def _logits(spec: Specification, drug: Symptomatic) -> float:
    if drug.unit == "logit":
        return drug.effect
    start = spec.reference_score if drug.from_score is None else drug.from_score
    end = start + spec.better * drug.effect
    if not all(spec.bounds[0] < score < spec.bounds[1] for score in (start, end)):
        raise DataError(
            f"An effect of {drug.effect:g} points from a score of {start:.4g} leaves the bounds "
            f"{spec.bounds}. Change effect or from_score."
        )
    return float(spec.better * (spec.to_logit(end) - spec.to_logit(start)))
