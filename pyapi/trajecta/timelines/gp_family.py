"""Fitting Gaussian-process curves and the subjects' shifts together."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit, ndtri

from trajecta.progress import progress_bar
from trajecta.timelines import gp_basis
from trajecta.timelines.course import Course, Parameters, diagonal, population
from trajecta.timelines.fit import Fit
from trajecta.timelines.gp_course import ShiftCourse, SubjectLines, shift_quantiles
from trajecta.timelines.marginal import Family, Free, Local, Point, derivative, nudged
from trajecta.timelines.optimiser import climb, maximise
from trajecta.timelines.panel import Panel
from trajecta.timelines.quadrature import normal_rule
from trajecta.timelines.shifted import project
from trajecta.timelines.starts import sketch

_LOOSENESS = (16.0, 4.0, 1.0)  # of the constraints, by round: tight ones at the start would trap it
_STEPS_PER_ROUND = 30
_SHARES = (np.arange(6) + 0.5) / 6  # the quantiles that stand for a shift's posterior
_REACH = 1.2  # of the domain, over the stretch of disease time that the visits cover
_NO_SLOPE = 1e-10
_SOFTNESS = 0.01  # the fall, per half of the domain, that costs about one unit of log density


@dataclass(frozen=True, eq=False)
class Layout:
    """What stays fixed during a climb, and where that starts."""

    domain: np.ndarray
    first: float  # the disease time, within [-1, 1], at which visits begin
    sds: np.ndarray  # (outcome, weight): each outcome's kernel
    whitened: np.ndarray  # the weights, over those
    noise: np.ndarray  # this and the next are SDs
    lines: np.ndarray
    shift_sd: float
    looseness: float = 1.0


def lay_out(
    panel: Panel, kernels: np.ndarray, shifts: np.ndarray, noise: np.ndarray, lines: np.ndarray
) -> Layout:
    """Choose each outcome's kernel by its variational bound, given (subject, node) of shifts."""
    ages = panel.time[:, None] + shifts[panel.subject]
    low, high = np.quantile(ages, [0.002, 0.998])
    middle, half = (low + high) / 2, _REACH * (high - low) / 2
    places = ((ages - middle) / half).clip(-1, 1)
    own, size = SubjectLines(panel, noise**2, lines**2), kernels.shape[1]
    products = np.zeros((panel.n_outcomes, size + 1, size + 1))
    for node in places.T:
        features = gp_basis.basis(node, size)
        for k in range(panel.n_outcomes):
            columns = np.column_stack([features, panel.filled[:, k]]) * panel.seen[:, k, None]
            sums = project(panel, columns[:, None])[:, 0]
            explained = sums.reshape(-1, size + 1).T @ (own.shrinkage[:, k] @ sums).reshape(
                -1, size + 1
            )
            products[k] += (columns.T @ columns - explained) / (noise[k] ** 2 * shifts.shape[1])
    sds, whitened = np.empty((2, panel.n_outcomes, size))
    for k, product in enumerate(products):
        evidence, means, _ = gp_basis.regress(product[:-1, :-1], product[-1, :-1], kernels)
        sds[k], whitened[k] = kernels[evidence.argmax()], means[evidence.argmax()]
    first, shift_sd = np.quantile(places, 0.01), max(np.sqrt(np.mean(shifts**2)), 0.05)
    return Layout(np.array([middle, half]), float(first), sds, whitened, noise, lines, shift_sd)


class ProcessFamily(Family):
    """A subclass constrains the curves through virtual observations at ``points``, whose ``gaps``
    it scores. The weights are many, so their derivatives are worked out, not taken by differences.
    """

    def __init__(
        self,
        panel: Panel,
        layout: Layout,
        slopes: bool,
        points: np.ndarray,
        more: dict[str, Free] | None = None,
    ) -> None:
        self.layout, self.n_lines = layout, 1 + slopes
        self._values = gp_basis.basis(points, layout.sds.shape[1])
        self._slopes = gp_basis.basis_slopes(points, layout.sds.shape[1])
        spread = np.log(np.nanstd(panel.values, axis=0))
        usual_lines = spread[:, None] - [1.5, 2.5][: self.n_lines]
        free = {
            "whitened": Free(layout.whitened, 1.0),
            "log_noise": Free(np.log(layout.noise), 2.0, spread - 1),
            "log_lines": Free(np.log(layout.lines[:, : self.n_lines]), 1.5, usual_lines),
            "log_shift": Free(np.log(layout.shift_sd), 1.0, np.log(layout.shift_sd)),
        }
        super().__init__(panel, free | (more or {}))

    @abstractmethod
    def wanted_slopes(self, values: np.ndarray, free: Parameters) -> np.ndarray:
        """From the curves' values, both as (vector, outcome, point). It must not use the weights,
        and a point's slopes may depend on that point's values alone."""

    @abstractmethod
    def gap_density(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each slope less the one wanted: the log density, its derivative, and minus its second
        derivative."""

    def course(self, parameters: Parameters) -> Course:
        return ShiftCourse(parameters)

    def build(self, free: Parameters) -> Parameters:
        weights = free["whitened"] * self.layout.sds
        return self._build_rest(free) | {"weights": weights}

    def _build_rest(self, free: Parameters) -> Parameters:
        count = len(free["log_shift"])
        lines = np.full((count, self.panel.n_outcomes, 2), _NO_SLOPE)
        lines[:, :, : self.n_lines] = np.exp(2 * free["log_lines"])
        shift = np.exp(2 * free["log_shift"])[:, None, None]
        return population(np.zeros((count, 1)), shift, diagonal(np.exp(2 * free["log_noise"]))) | {
            "domain": np.tile(self.layout.domain, (count, 1)),
            "lines": lines,
        }

    def _gaps(self, vector: np.ndarray) -> "_Gaps":
        sds = self.layout.sds
        whitened, rest = np.split(vector, [sds.size])
        weights, others = whitened.reshape(sds.shape) * sds, nudged(rest)
        free = self.split(np.hstack([np.zeros((len(others), sds.size)), others]))
        values = weights @ self._values.T
        wanted = self.wanted_slopes(values[None], free)
        moved = values + nudged(np.zeros(len(sds)))[:, :, None]
        by_value = self.wanted_slopes(moved, {name: own[:1] for name, own in free.items()})
        by_rest = np.broadcast_to(wanted, (len(others), *values.shape))
        gaps = (weights @ self._slopes.T - wanted[0]) / self.layout.looseness
        by_value, by_rest = (-derivative(d).reshape(-1, *gaps.shape) for d in (by_value, by_rest))
        return _Gaps(gaps, by_value, by_rest, weights, free)

    def local(self, vector: np.ndarray) -> Local:
        gaps, sds = self._gaps(vector), self.layout.sds
        density, pull, _ = self.gap_density(gaps.sizes)
        pull = pull / self.layout.looseness
        by_weight = pull @ self._slopes + (gaps.by_value * pull).sum(axis=1) @ self._values
        gradient = np.append(by_weight * sds, (gaps.by_rest * pull).sum(axis=(1, 2)))
        rest = Local.of(self._build_rest(gaps.free), np.zeros(len(gaps.free["log_shift"])))

        def chain(scores: Parameters) -> np.ndarray:
            by_weights = (scores["weights"] * sds).reshape(-1, sds.size)
            others = {name: own for name, own in scores.items() if name != "weights"}
            return np.hstack([by_weights, rest.chain(others)])

        return Local(
            rest.parameters | {"weights": gaps.weights},
            chain,
            self.log_prior(vector[None])[0] + density.sum(),
            gradient - (vector - self.prior_centre) / self.prior_sd**2,
        )

    def penalty_curvature(self, vector: np.ndarray) -> np.ndarray:
        gaps, sds = self._gaps(vector), self.layout.sds
        by_weight = np.einsum("akp,pw->awkp", gaps.by_value, self._values)
        by_weight += np.einsum("ak,pw->awkp", np.eye(len(sds)), self._slopes)
        by_weight = (by_weight * sds[:, :, None, None]).reshape(sds.size, *gaps.sizes.shape)
        scale = np.sqrt(self.gap_density(gaps.sizes)[2]) / self.layout.looseness
        jacobian = (np.vstack([by_weight, gaps.by_rest]) * scale).reshape(len(vector), -1)
        return jacobian @ jacobian.T


@dataclass(frozen=True, eq=False)
class _Gaps:
    sizes: np.ndarray  # (outcome, point), loosened
    by_value: np.ndarray  # (outcome moved, outcome, point): this and the next are not loosened
    by_rest: np.ndarray  # (parameter other than a weight, outcome, point)
    weights: np.ndarray
    free: Parameters  # with those other parameters nudged


class MonotoneFamily(ProcessFamily):
    """At each of many points, the curve is "seen" to rise."""

    def __init__(self, panel: Panel, layout: Layout, slopes: bool) -> None:
        super().__init__(panel, layout, slopes, np.linspace(-1, 1, 31))

    def wanted_slopes(self, values: np.ndarray, free: Parameters) -> np.ndarray:
        return np.zeros_like(values)

    def gap_density(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gaps = gaps / _SOFTNESS
        pull = expit(-gaps) / _SOFTNESS
        # The curvature of a bound that touches it: the density's own vanishes where it is steep.
        return log_expit(gaps), pull, pull / (_SOFTNESS * np.maximum(-gaps, 2))


def _approach(family: ProcessFamily, start: np.ndarray, n_steps: int) -> Point:
    """Levenberg-Marquardt steps. The constraints are stiff, and their curvature keeps changing."""
    point, damping = family.evaluate(start), 1.0
    for _ in range(n_steps):
        here = climb(family, point, max_iter=0)
        if here.promised < 0.1:
            break
        for _ in range(8):
            step = np.linalg.solve(here.curvature + damping * np.eye(start.size), point.gradient)
            if (trial := family.evaluate(point.vector + step, point)).value > point.value:
                point, damping = trial, damping / 5
                break
            damping = max(4 * damping, 1.0)
        else:
            break
    return point


def fit_process(
    panel: Panel,
    family_of: Callable[[Layout], ProcessFamily],
    kernels: np.ndarray,
    rng: np.random.Generator,
    max_iter: int,
    progress: bool | None,
) -> Fit:
    """Some short climbs settle the kernels and the domain. The last runs to the top."""
    rough = sketch(panel, logistic=False)
    blur = 0.2 * rough.onset_sd * ndtri(_SHARES)
    lines = np.nanstd(panel.values, axis=0)[:, None] * [0.3, 0.1]
    layout = lay_out(
        panel, kernels, (rough.onset.mean() - rough.onset)[:, None] + blur, rough.noise, lines
    )
    carried: Parameters = {}

    def start_of(family: ProcessFamily) -> np.ndarray:
        return family.join(family.split(family.start[None]) | carried)

    with progress_bar("Choosing kernels", len(_LOOSENESS), progress) as bar:
        for looseness in _LOOSENESS:
            family = family_of(replace(layout, looseness=looseness))
            vector = _approach(family, start_of(family), _STEPS_PER_ROUND).vector
            found, blocks = family.parameters(vector), family.split(vector[None])
            carried = {name: block for name, block in blocks.items() if name != "whitened"}
            posterior = ShiftCourse(found).posterior(panel, normal_rule(1, 32))
            shifts = shift_quantiles(posterior, _SHARES)[:, 0]
            noise, lines = np.sqrt(np.diag(found["noise"])), np.sqrt(found["lines"])
            layout = lay_out(panel, kernels, shifts - shifts.mean(), noise, lines)
            bar.advance(1)
    family = family_of(layout)
    start = _approach(family, start_of(family), min(max_iter, 4 * _STEPS_PER_ROUND))
    fit = maximise(family, rng, max_iter, progress, start)
    # The prior holds most weights still, so counting them would say little.
    return replace(fit, method="maximum marginal posterior density", n_parameters=None)
