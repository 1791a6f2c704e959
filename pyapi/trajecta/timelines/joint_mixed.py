"""The latent-time joint mixed model (Li, Iddi, Thompson and Donohue 2017)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit

from trajecta.inference.mcmc import Sampling
from trajecta.inference.randomness import RandomState
from trajecta.timelines.base import Timeline
from trajecta.timelines.blocks import Covariance, correlation_rows
from trajecta.timelines.course import Course, Parameters, diagonal, population
from trajecta.timelines.fit import Fit
from trajecta.timelines.kernels import inverse_roots
from trajecta.timelines.marginal import Family, Free
from trajecta.timelines.panel import Panel
from trajecta.timelines.sampler import sample
from trajecta.timelines.shifted import (
    ShiftedCourse,
    individual_lines,
    line_units,
    on_lines,
    project,
)
from trajecta.timelines.specification import Specification
from trajecta.timelines.starts import sketch
from trajecta.timelines.training import Covariates, Ranges

_CAUCHY_SCALE, _COEFFICIENT_SD, _LKJ_SHAPE = 2.5, 10.0, 2.0  # the paper's, for z-scores
_KNEE = 0.05  # the SD, in z-scores, below which its free parameter acts as a logarithm


def _log_sd(free: np.ndarray) -> np.ndarray:
    """Softplus. On a log scale, an SD that may be zero has a long tail and then a cliff."""
    return np.log(_KNEE * np.logaddexp(0, free / _KNEE))


class JointCourse(ShiftedCourse):
    """``fixed`` holds each outcome's intercept, slope and coefficients. ``mixing`` turns effects
    after the shift into each outcome's intercept and slope. ``spread`` is the covariance of those,
    with the shift's part in them."""

    def _design(self, panel: Panel) -> np.ndarray:
        return np.column_stack([np.ones(len(panel.time)), panel.time, panel.covariates])

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        fixed = self.parameters["fixed"]
        lines = self.parameters["mixing"] @ effects[:, 1:]
        lines = lines.reshape(len(effects), len(fixed), 2, -1)
        lines[:, :, 0] += fixed[:, 1:2] * effects[:, :1]
        return (self._design(panel) @ fixed.T)[:, :, None] + on_lines(panel, lines)

    def log_likelihood(self, panel: Panel) -> np.ndarray:
        return self.integrate(panel)[0]

    def integrate(self, panel: Panel) -> tuple[np.ndarray, Parameters]:
        """The log-likelihood and its gradient, in closed form."""
        size, variance = 2 * panel.n_outcomes, np.diag(self.noise)
        design, moments = self._design(panel), panel.line_moments
        residuals = panel.filled - panel.seen * (design @ self.parameters["fixed"].T)
        pull = (project(panel, residuals) / variance[:, None]).reshape(-1, size)
        rows = np.arange(size).reshape(-1, 2, 1)
        information = np.zeros((panel.n_subjects, size, size))
        information[:, rows, rows.mT] = moments / variance[:, None, None]
        whitening = np.linalg.inv(np.linalg.cholesky(self.parameters["spread"]))
        precision = whitening.T @ whitening
        roots = inverse_roots(information, precision)
        covariance = roots @ np.ascontiguousarray(roots.mT)
        mean = np.einsum("nde,ne->nd", covariance, pull)

        log_volume = np.log(np.einsum("ndd->nd", roots) * np.diag(whitening)).sum(axis=1)
        misfit = panel.totals(residuals**2 @ (1 / variance)) - np.einsum("nd,nd->n", mean, pull)
        log_likelihood = self.log_normaliser(panel) + log_volume - misfit / 2

        residuals -= panel.seen * on_lines(panel, mean.reshape(len(mean), -1, 2, 1))[:, :, 0]
        unsure = np.einsum("nkab,nkab->nk", covariance[:, rows, rows.mT], moments)
        squares = panel.totals(residuals**2) + unsure
        second = covariance + mean[:, :, None] * mean[:, None]
        by_column = [panel.totals(residuals * column[:, None]) for column in design.T]
        by_spread = (
            second.reshape(len(mean), -1) @ np.kron(precision, precision) - precision.ravel()
        )
        return log_likelihood, {
            "fixed": np.stack(by_column, axis=2) / variance[:, None],
            "noise": diagonal((squares / variance - moments[:, :, 0, 0]) / (2 * variance)),
            "spread": by_spread / 2,
        }


class JointFamily(Family):
    """A subject's random intercepts, as z-scores, sum to zero. That identifies the shift."""

    chunk = 4000

    def __init__(self, panel: Panel, correlated: bool) -> None:
        rough, count = sketch(panel, logistic=False), panel.n_outcomes
        self.sd, self.mean = np.nanstd(panel.values, axis=0), np.nanmean(panel.values, axis=0)
        # One intercept follows from the others. The data choose which, not the outcomes' order.
        spread = np.maximum(rough.offsets.std(axis=0) / self.sd, 0.1)
        *others, last = np.argsort(rough.offsets.std(axis=0) / self.sd + rough.noise / self.sd)
        mixing = np.zeros((count, 2, 2 * count - 1))
        mixing[others, 0, range(count - 1)], mixing[last, 0, : count - 1] = 1, -1
        mixing[range(count), 1, range(count - 1, 2 * count - 1)] = 1
        self.mixing = (mixing * self.sd[:, None, None]).reshape(2 * count, -1)
        starts = np.concatenate([spread[others], rough.slope / self.sd / 2])
        self.effects = Covariance("sd", starts, correlated, 2.0)
        intercept = (rough.intercept - rough.slope * rough.onset.mean() - self.mean) / self.sd
        free = {
            "intercept": Free(intercept, _COEFFICIENT_SD),
            "coefficients": Free(np.zeros((count, panel.covariates.shape[1])), _COEFFICIENT_SD),
            "log_slope": Free(np.log(rough.slope / self.sd), 2.0),
            "log_noise": Free(np.log(rough.noise / self.sd), 2.0),
            "log_shift": Free(np.log([rough.onset_sd]), 2.0),
        }
        self.shift_unit = rough.onset_sd
        free["sd"] = Free(starts + _KNEE * np.log(-np.expm1(-starts / _KNEE)), 0.5)
        free["sd_angles"] = self.effects.free["sd_angles"]
        super().__init__(panel, free)

    def log_prior(self, vectors: np.ndarray) -> np.ndarray:
        free = self.split(vectors)
        linear = np.hstack([free["intercept"], free["coefficients"].reshape(len(vectors), -1)])
        shift = free["log_shift"] - np.log(self.shift_unit)
        log_sd = _log_sd(free["sd"])
        logs = np.hstack([free["log_slope"], free["log_noise"], log_sd, shift])
        half_cauchy = logs - np.log1p(np.exp(2 * logs) / _CAUCHY_SCALE**2)
        normal = -((linear / _COEFFICIENT_SD) ** 2) / 2
        jacobian = log_expit(free["sd"] / _KNEE) - log_sd
        parts = np.hstack([normal, half_cauchy, jacobian])
        return parts.sum(axis=1) + self.effects.log_lkj(free, _LKJ_SHAPE)

    def course(self, parameters: Parameters) -> Course:
        return JointCourse(parameters)

    def build(self, free: Parameters) -> Parameters:
        count, size = len(free["intercept"]), len(self.mixing)
        columns = [free["intercept"][..., None], np.exp(free["log_slope"])[..., None]]
        fixed = np.concatenate([*columns, free["coefficients"]], axis=2) * self.sd[:, None]
        fixed[:, :, 0] += self.mean
        covariance, mixing = np.zeros((2, count, size, size))
        covariance[:, :1, 0] = np.exp(2 * free["log_shift"])
        covariance[:, 1:, 1:] = self.effects.build(free | {"log_sd": _log_sd(free["sd"])})
        mixing[:, ::2, 0], mixing[:, :, 1:] = fixed[:, :, 1], self.mixing
        noise = diagonal((np.exp(free["log_noise"]) * self.sd) ** 2)
        return population(np.zeros((count, size)), covariance, noise) | {
            "fixed": fixed,
            "mixing": mixing[:, :, 1:],
            "spread": mixing @ covariance @ mixing.mT,
        }

    def integrate(
        self, course: Course, panel: Panel, near: np.ndarray | None
    ) -> tuple[np.ndarray, Parameters, np.ndarray | None]:
        assert isinstance(course, JointCourse)
        return *course.integrate(panel), None


class LatentTimeMixedModel(Timeline):
    """Straight lines in time plus each subject's shift, with random intercepts and slopes.

    Parameters
    ----------
    outcomes, subject, time, ranges, n_jobs, progress
        See :class:`Timeline`. Random slopes act on the time since a subject's first visit.
    covariates
        Columns, or terms such as ``"sex + apoe4"``, with a fixed effect on every outcome. They may
        change between visits.
    correlated
        Whether the random intercepts and slopes are correlated.
    sampling
        See :class:`Sampling`. By default, a chain stops at 4,000 iterations.
    """

    def __init__(
        self,
        outcomes: str | Sequence[str],
        *,
        subject: str = "id",
        time: str = "time",
        covariates: Covariates = None,
        correlated: bool = False,
        ranges: Ranges = None,
        sampling: Sampling | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.outcomes = outcomes
        self.subject = subject
        self.time = time
        self.covariates = covariates
        self.correlated = correlated
        self.ranges = ranges
        self.sampling = sampling
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit:
        family = JointFamily(panel, bool(self.correlated))
        return sample(family, self._describe, self.sampling, rng, self.progress)

    def _course(self, parameters: Parameters) -> Course:
        return JointCourse(parameters)

    def _individual(
        self, course: Course, panel: Panel, effects: np.ndarray
    ) -> dict[str, np.ndarray]:
        lines = course.parameters["mixing"] @ effects[:, 1:]
        return individual_lines(self.specification_, effects[:, 0], lines)

    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec, covariance = self.specification_, draws["covariance"][:, 0]
        rows = {"sd(shift)": np.sqrt(covariance[:, 0, 0]) * spec.time_scale}
        terms = [spec.time, *spec.column_labels]
        centres = np.array([spec.time_centre, *spec.column_centres])
        for k, outcome in enumerate(spec.outcomes):
            fixed = draws["fixed"][:, k] * spec.spans[k]
            slopes = fixed[:, 1:] / [spec.time_scale, *spec.column_scales]
            rows[f"{outcome.name}~Intercept"] = outcome.early + fixed[:, 0] - slopes @ centres
            rows |= {f"{outcome.name}~{t}": own for t, own in zip(terms, slopes.T, strict=True)}
        labels, units = line_units(spec)
        first = int(len(spec.names) == 1)  # a lone outcome's intercept is the shift
        mixing, labels = (draws["mixing"] * units[:, None])[:, first:], labels[first:]
        lines = mixing @ covariance[:, 1:, 1:] @ mixing.mT
        rows |= {f"sd({label})": np.sqrt(lines[:, d, d]) for d, label in enumerate(labels)}
        if self.correlated:
            correlations = correlation_rows(lines, labels)
            rows |= {name: r for name, r in correlations.items() if np.abs(r).min() < 1 - 1e-9}
        return rows | self._noise_rows(draws)
