"""The population's parameters, on the logit scale and in the user's unit of time."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from trajecta.trials.beta.specification import Specification


@dataclass(frozen=True, eq=False)
class Parameters:
    """Each array's first axis is the draw, or the study."""

    baseline: np.ndarray  # (draw, term)
    slope: np.ndarray  # (draw, term)
    spread: np.ndarray  # (draw, 3): SDs of patients' baselines and slopes, and precision ** -0.5
    study_sd: np.ndarray  # (draw, 2): of baseline and slope; 0 for a single study
    study_cv: np.ndarray  # (draw, 3): of spread ** -2, which is gamma between studies
    placebo: np.ndarray  # (draw, 3): area of the benefit, and the rates of its offset and onset
    effect: np.ndarray  # (draw, drug): benefit at the reference time and dose
    et50: np.ndarray
    dose_exponent: np.ndarray
    slowing: np.ndarray  # (draw, drug): share of the mean slope that is removed
    dropout: np.ndarray  # (draw, term and then drug): of the log hazard
    dropout_shape: np.ndarray  # (draw,)
    dropout_sd: np.ndarray  # (draw,): between studies

    def __len__(self) -> int:
        return len(self.baseline)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(**{name: change(array) for name, array in self.arrays().items()})

    def __getitem__(self, draws: Any) -> Self:
        return self.map(lambda array: array[draws])

    def median(self) -> Self:
        return self.map(lambda array: np.median(array, axis=0, keepdims=True))

    def study_departures(self, rng: np.random.Generator) -> np.ndarray:
        """One new study under each draw: how far its three intercepts and its three log precisions
        lie from the typical ones."""
        sd = np.column_stack([self.study_sd, self.dropout_sd])
        shape = np.maximum(self.study_cv, 1e-9) ** -2.0
        ratio = np.maximum(rng.standard_gamma(shape) / shape, 1e-12)
        return np.hstack([sd * rng.standard_normal(sd.shape), np.log(ratio)])

    def in_study(self, departures: np.ndarray) -> Self:
        def shifted(terms: np.ndarray, effect: int) -> np.ndarray:
            return terms + departures[:, [effect]] * (np.arange(terms.shape[1]) == 0)

        return replace(
            self,
            baseline=shifted(self.baseline, 0),
            slope=shifted(self.slope, 1),
            dropout=shifted(self.dropout, 2),
            spread=self.spread * np.exp(-departures[:, 3:] / 2),
        )

    def placebo_benefit(self, times: np.ndarray) -> np.ndarray:
        """(draw, time)"""
        area, offset, onset = self.placebo.T[:, :, None]
        since = np.maximum(times, 0)
        return area / (1 / offset - 1 / onset) * (np.exp(-offset * since) - np.exp(-onset * since))

    def labelled(self, spec: Specification) -> dict[str, np.ndarray]:
        """Those that the model estimates, by the names that users see."""
        named = {
            f"{part}~{label}": column
            for part in ("baseline", "slope")
            for label, column in zip(getattr(spec, part).labels, getattr(self, part).T, strict=True)
        }
        named |= {"sd(baseline)": self.spread[:, 0], "sd(slope)": self.spread[:, 1]}
        named["precision"] = self.spread[:, 2] ** -2.0
        if spec.several_studies:
            names = ["study_sd(baseline)", "study_sd(slope)"]
            names += ["study_cv(baseline)", "study_cv(slope)", "study_cv(precision)"]
            named |= zip(names, [*self.study_sd.T, *self.study_cv.T], strict=True)
        if spec.placebo:
            names = ["placebo_area", "placebo_offset_rate", "placebo_onset_rate"]
            named |= zip(names, self.placebo.T, strict=True)
        for place, drug in enumerate(spec.drugs):
            named[f"effect({drug})"] = self.effect[:, place]
            named[f"et50({drug})"] = self.et50[:, place]
            if spec.dose_response[place]:
                named[f"dose_exponent({drug})"] = self.dose_exponent[:, place]
            if spec.modifying[place]:
                named[f"slowing({drug})"] = self.slowing[:, place]
        if spec.dropout:
            terms = spec.dropout.labels + [f"{spec.drug}[{d}]" for d in spec.drugs]
            named |= zip([f"dropout~{term}" for term in terms], self.dropout.T, strict=False)
            named["dropout_shape"] = self.dropout_shape
            if self.dropout_sd.any():
                named["study_sd(dropout)"] = self.dropout_sd
        return named
