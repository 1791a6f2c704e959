"""An outcome's rate as a function of its value, and the course that integrating it gives."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from trajecta.timelines import gp_basis
from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.panel import Panel

_STILL = 1e-3  # of the fastest rate: the least, which keeps every value on the clock
_MOVING = 0.05  # of the fastest rate: below it, a value says next to nothing of time
_EARLIEST_ENDS = np.array([-0.25, 1.25])  # of the grid, in saved files that state none
# Beyond the grid the rate is constant. A course must run on to any origin of time, such as the year
# 0, and steps of growing length keep the near ones precise.
_BEYOND = np.geomspace(1, 1e10, 11)


def features(values: np.ndarray, span: np.ndarray, degree: int | None) -> np.ndarray:
    """Of a polynomial, or else of a Gaussian process. Beyond the ``span`` they stay as they are."""
    x = (2 * (values - span[0]) / (span[1] - span[0]) - 1).clip(-1, 1)
    return gp_basis.basis(x) if degree is None else np.polynomial.legendre.legvander(x, degree)


@dataclass(frozen=True, eq=False)
class Flow:
    """One outcome's course, on a grid of values."""

    values: np.ndarray
    features: np.ndarray  # (value, feature)
    fitted: np.ndarray  # the rates, which may be against the disease's direction
    rates: np.ndarray  # with a floor
    clock: np.ndarray  # the time at which each value is passed

    @classmethod
    def of(
        cls, weights: np.ndarray, span: np.ndarray, degree: int | None, ends: np.ndarray
    ) -> "Flow":
        grid = np.linspace(ends[0], ends[1], 601)
        values = np.concatenate([ends[0] - _BEYOND[::-1], grid, ends[1] + _BEYOND])
        columns = features(values, span, degree)
        fitted = columns @ weights
        rates = np.maximum(fitted, _STILL * max(np.abs(fitted).max(), 1e-12))
        return cls(values, columns, fitted, rates, _integral(1 / rates, values))

    def time_of(self, value: np.ndarray) -> np.ndarray:
        return np.interp(value, self.values, self.clock)

    def value_at(self, time: np.ndarray) -> np.ndarray:
        return np.interp(time, self.clock, self.values)

    def rate_at(self, value: np.ndarray) -> np.ndarray:
        return np.interp(value, self.values, self.rates)

    def time_saved(self) -> np.ndarray:
        """(value, feature): how much sooner a value is passed, per unit of a feature's weight."""
        return _integral(self.features / self.rates[:, None], self.clock)

    def moving_stretch(self, span: np.ndarray, anchor: float) -> np.ndarray:
        """The ends of the unbroken stretch around the anchor in which the outcome advances."""
        stops = self.values[self.fitted < _MOVING * self.fitted.max()]
        low = stops[stops <= anchor].max(initial=span[0])
        return np.array([low, stops[stops >= anchor].min(initial=span[1])])

    def clock_errors(self, weights: np.ndarray, anchor: float) -> np.ndarray:
        """(value,): the SD of its time since the anchor, by the delta method from these draws."""
        slopes = self.time_saved()
        slopes -= [np.interp(anchor, self.values, own) for own in slopes.T]
        return (slopes @ weights.T).std(axis=1)


def _integral(heights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From the middle value outwards, so that the far ends cost no precision."""
    middle = values.size // 2
    down, up = (
        cumulative_trapezoid(heights[side], values[side], axis=0, initial=0)
        for side in (slice(middle, None, -1), slice(middle, None))
    )
    return np.concatenate([down[:0:-1], up])


class FlowCourse(Course):
    """The effects are each outcome's value at the first visit, then each one's extra rate, and
    last a standard normal error of the disease age, which earlier saved files lack."""

    def __init__(self, parameters: Parameters, degree: int | None) -> None:
        super().__init__(parameters)
        spans = parameters["span"]
        grids = parameters.get("grid_ends", [_EARLIEST_ENDS] * len(spans))
        self.flows = [
            Flow.of(weights, span, degree, ends)
            for weights, span, ends in zip(parameters["weights"], spans, grids, strict=True)
        ]
        for flow, anchor in zip(self.flows, parameters["anchor"], strict=True):
            flow.clock[:] += parameters["anchor_time"] - flow.time_of(anchor)

    def typical(self, subtype: int | None = None) -> np.ndarray:
        values = [flow.value_at(np.array(0.0)) for flow in self.flows]
        return np.append(values, np.zeros(self.n_effects - len(values)))

    def _paths(self, panel: Panel, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(visit, outcome, node): the values at the typical rate, and what the extra rate adds."""
        elapsed, count = panel.elapsed[:, None], len(self.flows)
        usual = [
            flow.value_at(flow.time_of(effects[:, k])[panel.subject] + elapsed)
            for k, flow in enumerate(self.flows)
        ]
        return np.stack(usual, axis=1), effects[panel.subject, count : 2 * count] * elapsed[:, None]

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        return np.add(*self._paths(panel, effects))

    def dates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(row, outcome, node): the disease age that each value implies, and its precision.

        A value outside the stretch in which its outcome moves counts as the nearer end.
        """
        stages, precisions = np.empty((2, len(values), len(self.flows), values.shape[2]))
        for k, (flow, ends) in enumerate(zip(self.flows, self.parameters["stretch"], strict=True)):
            value = values[:, k].clip(*ends)
            stages[:, k] = flow.time_of(value)
            precisions[:, k] = flow.rate_at(value) ** 2 / self.noise[k, k]
        return stages, precisions

    def disease_age(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        stages, precisions = self.dates(effects)
        age = np.average(stages, 1, precisions)[panel.subject] + panel.elapsed[:, None]
        if "clock_errors" not in self.parameters:
            return age
        usual, extra = self._paths(panel, effects)
        own, weights = self.dates(usual + extra)
        # An extra rate may be a faster disease or a quirk of one outcome, so the time that it
        # would gain counts as an error of either sign.
        gained = np.average(own - self.dates(usual)[0], 1, weights)
        error = np.hypot(gained, self._clock_error(effects, precisions)[panel.subject])
        return age + error * effects[panel.subject, -1]

    def _clock_error(self, effects: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """(subject, node): the SD that the rates' uncertainty gives the first visit's age."""
        parts = zip(
            self.flows, self.parameters["stretch"], self.parameters["clock_errors"], strict=True
        )
        errors = [
            np.interp(effects[:, k].clip(*ends), flow.values, own)
            for k, (flow, ends, own) in enumerate(parts)
        ]
        return np.linalg.norm(np.stack(errors, 1) * precisions, axis=1) / precisions.sum(axis=1)
