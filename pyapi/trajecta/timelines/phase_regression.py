"""One outcome's rate curve, from the regression of subjects' slopes on their values.

A slope is not the rate at the subject's mean value. It averages the rate along their follow-up,
and their true mean is known only up to noise. Both flatten the curve, so each slope is compared
with that of the curve's own path, averaged over the true mean, in Gauss-Newton steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.special import softmax

from trajecta.timelines import gp_basis
from trajecta.timelines.panel import Panel
from trajecta.timelines.phase_plane import Flow, features

LEAST_SPARE = 5  # degrees of freedom about the lines, to tell noise from differences in rate
_SCATTERS = np.geomspace(0.01, 2, 24)  # of subjects' own rates about the curve, over a typical rate
_NODES = np.linspace(-3, 3, 13)  # a subject's true mean, in standard errors from the measured one
_MAX_ROUNDS = 40
_SETTLED = 0.1  # the change in the fitted slopes that counts as none, in standard errors


@dataclass(frozen=True, eq=False)
class Lines:
    """One outcome, in those subjects who have it at two times or more."""

    panel: Panel  # times are from the subject's mean time, where level and slope are independent

    @classmethod
    def of(cls, panel: Panel, outcome: int) -> "Lines":
        time = panel.time - panel.means(panel.time[:, None])[panel.subject, outcome]
        followed = panel.totals(panel.seen[:, outcome] * time**2) > 1e-20
        rows = panel.seen[:, outcome] & followed[panel.subject]
        subject = (followed.cumsum() - 1)[panel.subject[rows]]
        visits = time[rows], panel.values[rows][:, [outcome]], panel.covariates[rows]
        return cls(Panel(subject, *visits, np.zeros(followed.sum()), panel.baseline[followed]))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.panel.starts)

    @cached_property
    def leverage(self) -> np.ndarray:
        """The slope's variance, over that of the noise."""
        return 1 / self.panel.totals(self.panel.time**2)

    @cached_property
    def value(self) -> np.ndarray:
        return self.means(self.panel.values)[:, 0]

    @cached_property
    def slope(self) -> np.ndarray:
        return self.slopes(self.panel.values)[:, 0]

    @property
    def spare(self) -> int:
        return int((self.counts - 2).sum())

    def means(self, by_visit: np.ndarray) -> np.ndarray:
        return self.panel.totals(by_visit) / self.counts[:, None]

    def slopes(self, by_visit: np.ndarray) -> np.ndarray:
        change = by_visit - self.means(by_visit)[self.panel.subject]
        return self.panel.totals(self.panel.time[:, None] * change) * self.leverage[:, None]

    def noise(self, path: np.ndarray) -> tuple[float, int]:
        """Its variance and degrees of freedom, about the (visit, 1) path plus each one's line."""
        subject, left = self.panel.subject, self.panel.values - path
        left = left - self.means(left)[subject]
        if self.spare >= LEAST_SPARE:
            left, spare = left - self.slopes(left)[subject] * self.panel.time[:, None], self.spare
        else:
            spare = self.spare + max(self.value.size - 3, 1)  # the curve has taken about three
        return max(float((left**2).sum()) / spare, 1e-8 * np.ptp(self.value) ** 2), spare


@dataclass(frozen=True, eq=False)
class Regression:
    """The posterior of the features' weights, which is exact on a grid of kernels and scatters."""

    chance: np.ndarray
    scatters: np.ndarray  # variances of subjects' own rates about the curve
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(
        cls,
        design: np.ndarray,
        slope: np.ndarray,
        error: np.ndarray,
        degree: int | None,
        kernels: np.ndarray | None = None,
    ) -> "Regression":
        """``kernels`` holds their chances, if these data are not to choose among them."""
        weight = 1 / (error + np.median(error))
        typical = max(np.sqrt(np.average(slope**2, weights=weight)), 1e-12)
        sds = typical * (2 * gp_basis.KERNELS if degree is None else np.full((1, degree + 1), 5.0))
        scatters, found = (typical * _SCATTERS) ** 2, []
        for scatter in scatters:
            weight = 1 / (scatter + error)
            weighted = design.T * weight
            evidence, means, roots = gp_basis.regress(weighted @ design, weighted @ slope, sds)
            evidence += (np.log(weight).sum() - weight @ slope**2) / 2
            found.append((evidence, means * sds, sds[:, :, None] * roots))
        evidence, means, roots = (np.concatenate(part) for part in zip(*found, strict=True))
        chance = softmax(evidence)
        if kernels is not None:
            chance = (softmax(evidence.reshape(len(scatters), -1), axis=0) * kernels).ravel()
        return cls(chance, scatters.repeat(len(sds)), means, roots)

    @property
    def weights(self) -> np.ndarray:
        return self.chance @ self.means

    @property
    def scatter(self) -> float:
        return float(self.chance @ self.scatters)

    def draw(self, n_draws: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Weights and scatters. Row 0 of each is the posterior mean, and the rest are draws."""
        chosen = rng.choice(self.chance.size, n_draws // 2, p=self.chance)
        normal = rng.standard_normal(self.means[chosen].shape)
        steps = np.einsum("nab,nb->na", self.roots[chosen], normal)
        pairs = (self.means[chosen, None] + steps[:, None] * [[1], [-1]]).reshape(n_draws, -1)
        scatters = self.scatters[chosen].repeat(2)
        return np.vstack([self.weights, pairs]), np.append(self.scatter, scatters)


@dataclass(frozen=True, eq=False)
class RateFit:
    regression: Regression
    span: np.ndarray  # the values that the subjects pass through
    noise: float
    spare: int  # the noise's degrees of freedom
    converged: bool
    n_rounds: int


def fit_rate(lines: Lines, degree: int | None) -> RateFit:
    """Start from the plain regression on mean values, and correct it until it settles."""
    panel, span = lines.panel, np.array([lines.value.min(), lines.value.max()])
    pooled = np.average(lines.slope, weights=1 / lines.leverage)
    noise, spare = lines.noise(pooled * panel.time[:, None])
    design = features(lines.value, span, degree)
    regression = Regression.of(design, lines.slope, noise * lines.leverage, degree)
    flow = Flow.of(regression.weights, span, degree, span)
    passed = _paths(lines, flow, lines.value[:, None])[1].clip(
        panel.values.min(), panel.values.max()
    )
    span = np.array([min(span[0], passed.min()), max(span[1], passed.max())])
    design = features(lines.value, span, degree)
    plain = Regression.of(design, lines.slope, noise * lines.leverage, degree)
    # Averaging hides ripples from the data, so the later rounds would not hold them in check.
    weights, kernels = plain.weights, plain.chance.reshape(_SCATTERS.size, -1).sum(axis=0)

    for count in range(1, _MAX_ROUNDS + 1):
        flow = Flow.of(weights, span, degree, span)
        levels, chances = _true_means(lines.value, noise / lines.counts)
        times, paths = _paths(lines, flow, levels)
        noise, spare = lines.noise((chances[panel.subject] * paths).sum(axis=1, keepdims=True))
        slopes = lines.slopes(paths)
        expected = (chances * slopes).sum(axis=1)
        error = noise * lines.leverage + (chances * (slopes - expected[:, None]) ** 2).sum(axis=1)
        design, current = _linearised(lines, flow, times, paths, chances)
        regression = Regression.of(design, lines.slope - expected + current, error, degree, kernels)
        step = regression.weights - weights
        if ((design @ step) ** 2 / (error + regression.scatter)).sum() < _SETTLED**2:
            return RateFit(regression, span, noise, spare, True, count)
        weights = weights + step * min(1, 4 / count)  # shorter steps end any cycle
    return RateFit(regression, span, noise, spare, False, _MAX_ROUNDS)


def _true_means(measured: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(subject, node): values of the true mean, and their chances.

    The true means' density is a mixture of narrow bells, whose shares are deconvolved by EM.
    """
    centres, spacing = np.linspace(measured.min(), measured.max(), 81, retstep=True)
    width = max(float(spacing), np.sqrt(np.median(variance)) / 3)
    kernel = softmax(
        -((measured[:, None] - centres) ** 2) / (2 * (variance + width**2))[:, None], 1
    )
    shares = np.ones(centres.size)
    for _ in range(40):  # stopping early keeps the density smooth
        shares *= (1 / (kernel @ shares)) @ kernel
    grid = np.linspace(centres[0] - 4 * width, centres[-1] + 4 * width, 400)
    density = np.exp(-((grid[:, None] - centres) ** 2) / (2 * width**2)) @ shares
    levels = measured[:, None] + np.sqrt(variance)[:, None] * _NODES
    return levels, softmax(np.log(np.interp(levels, grid, density) + 1e-300) - _NODES**2 / 2, 1)


def _paths(lines: Lines, flow: Flow, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(visit, node): the clock's times and the values, on paths whose means are ``levels``."""
    panel = lines.panel
    reach = np.maximum.reduceat(np.abs(panel.time), panel.starts[:-1])[:, None]
    middle, step = flow.time_of(levels), reach / 2
    for _ in range(12):  # bisection: a path passes its own mean during its follow-up
        means = lines.means(flow.value_at(middle[panel.subject] + panel.time[:, None]))
        middle, step = middle + step * np.sign(levels - means), step / 2
    times = middle[panel.subject] + panel.time[:, None]
    return times, flow.value_at(times)


def _linearised(
    lines: Lines, flow: Flow, times: np.ndarray, paths: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(subject, feature): the derivatives of the expected slopes, with the true means held. And
    (subject,): the same along the current rates, whose floor no weights can express."""
    panel, rates = lines.panel, flow.rate_at(paths)
    # A path moves by its rate times the time saved, less a shift in time that restores its mean.
    middle = panel.totals(rates * panel.time[:, None]) / panel.totals(rates)
    weights = (lines.leverage[:, None] * chances)[panel.subject] * rates
    weights *= panel.time[:, None] - middle[panel.subject]
    place = np.interp(times, flow.clock, np.arange(flow.clock.size))
    cell = np.minimum(place.astype(int), flow.clock.size - 2)
    where = np.broadcast_to(panel.subject[:, None], cell.shape).ravel(), cell.ravel()
    shape, saved = (panel.n_subjects, flow.clock.size - 1), flow.time_saved()
    whole = coo_array((weights.ravel(), where), shape) @ saved[:-1]
    part = coo_array(((weights * (place - cell)).ravel(), where), shape) @ np.diff(saved, axis=0)
    return whole + part, panel.totals(weights * panel.time[:, None]).sum(axis=1)
