"""The Gaussian-process progression model (Lorenzi et al. 2019)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from trajecta.inference.randomness import RandomState
from trajecta.timelines.base import Timeline
from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.fit import Fit
from trajecta.timelines.gp_basis import KERNELS, basis, basis_slopes
from trajecta.timelines.gp_course import ProcessCourse
from trajecta.timelines.gp_family import MonotoneFamily, fit_process
from trajecta.timelines.panel import Panel
from trajecta.timelines.shifted import individual_lines, line_units
from trajecta.timelines.specification import Specification
from trajecta.timelines.training import Ranges


class GPProgression(Timeline):
    """Each outcome follows a monotone curve of any smooth shape, along one shared timeline.

    A subject has a shift in time, and for each outcome a level and a slope about its curve. The
    curves have Gaussian-process priors, whose amplitudes and lengths the data choose.

    Parameters
    ----------
    outcomes, subject, time, ranges, n_jobs, progress
        See :class:`Timeline`.
    random_slopes
        If false, subjects differ from the curves in level alone.
    max_iter
        The optimiser's cap. A fit that reaches it is flagged.
    """

    def __init__(
        self,
        outcomes: str | Sequence[str],
        *,
        subject: str = "id",
        time: str = "time",
        random_slopes: bool = True,
        ranges: Ranges = None,
        max_iter: int = 500,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.outcomes = outcomes
        self.subject = subject
        self.time = time
        self.random_slopes = random_slopes
        self.ranges = ranges
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit:
        family_of = partial(MonotoneFamily, panel, slopes=bool(self.random_slopes))
        return fit_process(panel, family_of, KERNELS, rng, self.max_iter, self.progress)

    def _course(self, parameters: Parameters) -> Course:
        return ProcessCourse(parameters, monotone=True)

    def _individual(
        self, course: Course, panel: Panel, effects: np.ndarray
    ) -> dict[str, np.ndarray]:
        found = individual_lines(self.specification_, effects[:, 0], effects[:, 1:])
        slopes = [] if self.random_slopes else line_units(self.specification_)[0][1::2]
        return {label: values for label, values in found.items() if label not in slopes}

    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec, (middle, half) = self.specification_, draws["domain"][0]
        at = np.array(-middle / half)  # the cohort's mean time
        weights, size = draws["weights"], draws["weights"].shape[2]
        values, rates = weights @ basis(at, size), weights @ basis_slopes(at, size) / half
        rows = {"sd(shift)": np.sqrt(draws["covariance"][:, 0, 0, 0]) * spec.time_scale}
        for k, (name, span) in enumerate(zip(spec.names, spec.spans, strict=True)):
            rows[f"value({name})"] = spec.origins[k] + span * values[:, k]
            rows[f"rate({name})"] = span * rates[:, k] / spec.time_scale
        labels, units = line_units(spec)
        sds = np.sqrt(draws["lines"]).reshape(len(values), -1) * np.abs(units)
        for place in range(0, len(labels), 1 if self.random_slopes else 2):
            rows[f"sd({labels[place]})"] = sds[:, place]
        return rows | self._noise_rows(draws)
