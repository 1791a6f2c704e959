"""The parameters in points of the score, and points a year."""

import numpy as np

from trajecta.trials.beta.parameters import Parameters
from trajecta.trials.beta.specification import Specification

Converted = dict[str, tuple[np.ndarray, str]]  # by label, the draws and their unit
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS /= _WEIGHTS.sum()
_POINTS, _YEARLY = "points", "points a year"


def _peak(draws: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """When the placebo's benefit is greatest, and its size."""
    area, offset, onset = draws.placebo.T
    time = np.log(onset / offset) / (onset - offset)
    return time, area * offset * np.exp(-offset * time)


def _residual_sd(spec: Specification, draws: Parameters, score: np.ndarray) -> np.ndarray:
    room = (score - spec.bounds[0]) * (spec.bounds[1] - score)
    return np.sqrt(room.T / (draws.spread[:, 2] ** -2.0 + 1)).T


def linear(spec: Specification, draws: Parameters) -> Converted:
    """As in the paper's appendix, a logit is a quarter of the range. That holds mid-scale."""
    quarter, converted = spec.span / 4, {}
    for label, values in draws.labelled(spec).items():
        if label.startswith("slope~") or label in ("sd(slope)", "study_sd(slope)"):
            converted[label] = values * quarter * spec.per_year, _YEARLY
        elif label.startswith(("baseline~", "effect(", "sd(baseline)", "study_sd(baseline)")):
            converted[label] = values * quarter, _POINTS
    baseline = spec.to_score(draws.baseline[:, 0])
    converted["baseline~Intercept"] = baseline, _POINTS
    converted["sd(residual)"] = _residual_sd(spec, draws, baseline), _POINTS
    if spec.placebo:
        converted["placebo_peak"] = _peak(draws)[1] * quarter, _POINTS
    return converted


def exact(spec: Specification, draws: Parameters) -> Converted:
    """For patients with the reference covariates in a typical study, averaged over their own
    effects. A slope is the change in the first year, and a term's effect that of one unit in that
    part of the model alone."""
    start, slope, year = draws.baseline[:, 0], draws.slope[:, 0], spec.per_year
    own_start, own_slope = draws.spread[:, :2].T

    def scores(time: float | np.ndarray, shift: float | np.ndarray = 0.0) -> np.ndarray:
        sd = np.hypot(own_start, own_slope * time)
        return spec.to_score((start + slope * time + shift)[:, None] + sd[:, None] * _NODES)

    def gain(
        time: float | np.ndarray, shift: np.ndarray, base: float | np.ndarray = 0
    ) -> np.ndarray:
        return (scores(time, base + shift) - scores(time, base)) @ _WEIGHTS

    def sd(values: np.ndarray, weights: np.ndarray = _WEIGHTS) -> np.ndarray:
        return np.sqrt((values - (values @ weights)[:, None]) ** 2 @ weights)

    converted = {"baseline~Intercept": (scores(0) @ _WEIGHTS, _POINTS)}
    for label, term in zip(spec.baseline.labels[1:], draws.baseline.T[1:], strict=True):
        converted[f"baseline~{label}"] = gain(0, term), _POINTS
    converted["slope~Intercept"] = (scores(year) - scores(0)) @ _WEIGHTS, _YEARLY
    for label, term in zip(spec.slope.labels[1:], draws.slope.T[1:], strict=True):
        converted[f"slope~{label}"] = gain(year, term * year), _YEARLY
    first = (start[:, None] + own_start[:, None] * _NODES)[:, :, None]
    rise = year * (slope[:, None] + own_slope[:, None] * _NODES)[:, None]
    change = (spec.to_score(first + rise) - spec.to_score(first)).reshape(len(draws), -1)
    converted["sd(baseline)"] = sd(scores(0)), _POINTS
    converted["sd(slope)"] = sd(change, np.outer(_WEIGHTS, _WEIGHTS).ravel()), _YEARLY
    variance = _residual_sd(spec, draws, scores(0)) ** 2 @ _WEIGHTS
    converted["sd(residual)"] = np.sqrt(variance), _POINTS
    if spec.several_studies:
        for place, (part, time, unit) in enumerate(
            [("baseline", 0, _POINTS), ("slope", year, _YEARLY)]
        ):
            shifts = np.outer(_NODES, draws.study_sd[:, place]) * (time or 1)
            means = np.column_stack([gain(time, shift) for shift in shifts])
            converted[f"study_sd({part})"] = sd(means), unit
    if spec.placebo:
        when, peak = _peak(draws)
        converted["placebo_peak"] = spec.better * gain(when, spec.better * peak), _POINTS
    placebo = spec.better * draws.placebo_benefit(np.array([spec.reference_time]))[:, 0]
    for drug, effect in zip(spec.drugs, draws.effect.T, strict=True):
        benefit = spec.better * gain(
            spec.reference_time, spec.better * effect, placebo * bool(spec.placebo)
        )
        converted[f"effect({drug})"] = benefit, _POINTS
    return converted
