"""The priors. They are trajecta's own: the paper's were not available."""

from dataclasses import dataclass, fields
from numbers import Real

import numpy as np

from trajecta.errors import SettingError
from trajecta.trials.beta.kernels.arrays import HALF_NORMAL, LOG_NORMAL, NORMAL, Prior
from trajecta.trials.beta.specification import Specification


@dataclass(frozen=True)
class BetaPriors:
    """Scales of the priors, in logits. A slope is measured over the root mean square of the
    patients' visit times, and a covariate in its SDs, so that units do not matter.

    Parameters
    ----------
    covariate
        Normal SD of a covariate's effect on the baseline or the log hazard; half of it for slopes.
    placebo, effect
        Normal SDs of the placebo's and a drug's benefit at the reference time.
    slowing
        Normal SD of the share of the slope that a disease-modifying drug removes.
    study_baseline, study_slope, study_dropout
        Half-normal scales of the SDs between studies.
    study_cv
        Half-normal scale of the coefficients of variation of precisions between studies.
    """

    covariate: float = 1.0
    placebo: float = 0.25
    effect: float = 0.5
    slowing: float = 0.5
    study_baseline: float = 0.3
    study_slope: float = 0.15
    study_dropout: float = 0.5
    study_cv: float = 0.5

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise SettingError(f"The prior's {field.name} must be above 0, not {value!r}.")

    def arrays(
        self, spec: Specification, duration: float, term_scales: np.ndarray
    ) -> tuple[Prior, list[str]]:
        """In the order that ``arrays`` gives, with the label of each parameter that is shown."""
        reference, several, placebo = spec.reference_time, spec.several_studies, bool(spec.placebo)
        dropout = bool(spec.dropout)
        # A label, whether the model has the parameter, and its kind, centre and scale.
        rows = [
            ("", True, NORMAL, 0, 2),
            ("slope~Intercept", True, NORMAL, 0, 1 / duration),
            ("", dropout, NORMAL, -1, 2),
            ("sd(baseline)", True, NORMAL, -2 * np.log(0.5), 2),
            ("sd(slope)", True, NORMAL, -2 * np.log(0.25 / duration), 2),
            ("precision", True, NORMAL, np.log(50), 1.5),
            ("study_sd(baseline)", several, HALF_NORMAL, 0, self.study_baseline),
            ("study_sd(slope)", several, HALF_NORMAL, 0, self.study_slope / duration),
            ("study_sd(dropout)", several and dropout, HALF_NORMAL, 0, self.study_dropout),
            *(
                (f"study_cv({name})", several, HALF_NORMAL, 0, self.study_cv)
                for name in ("baseline", "slope", "precision")
            ),
            ("dropout_shape", dropout, LOG_NORMAL, 1, 0.7),
            ("placebo_area", placebo, NORMAL, 0, self.placebo),
            ("placebo_onset_rate", placebo, LOG_NORMAL, 2 / reference, 0.75),  # the rates' sum
            ("placebo_offset_rate", placebo, LOG_NORMAL, 1, 1),  # and their ratio
        ]
        for drug, doses, slows in zip(spec.drugs, spec.dose_response, spec.modifying, strict=True):
            rows += [
                (f"effect({drug})", True, NORMAL, 0, self.effect),
                (f"et50({drug})", True, LOG_NORMAL, reference / 3, 1),
                (f"dose_exponent({drug})", doses, HALF_NORMAL, 0, 0.75),
                (f"slowing({drug})", slows, NORMAL, 0, self.slowing),
            ]
        rows += [("", True, NORMAL, 0, self.covariate * scale) for scale in term_scales]
        labels, free, kind, centre, scale = map(np.array, zip(*rows, strict=True))
        kind, logged = np.where(free, kind, NORMAL), free & (kind == LOG_NORMAL)
        centre[logged] = np.log(centre[logged])
        return Prior(kind, centre, scale * free), np.where(free, labels, "").tolist()


def little_informed(prior: Prior, labels: list[str], values: np.ndarray) -> list[str]:
    """Parameters whose posterior is nearly as wide as their prior."""
    half_normal_sd = np.sqrt(1 - 2 / np.pi)
    return [
        label
        for label, kind, scale, draws in zip(labels, prior.kind, prior.scale, values.T, strict=True)
        if label
        and np.std(np.log(draws) if kind == LOG_NORMAL else draws)
        > 0.7 * scale * (half_normal_sd if kind == HALF_NORMAL else 1)
    ]
