"""Gaussian-process curves, which each subject meets at their own time and with their own lines.

Besides the usual entries, the parameters are the curves' ``weights`` (outcome, basis function),
the ``domain`` of disease time that they span (its middle and half-width), and the variances of
the subjects' ``lines`` (outcome, level or slope).
"""

from functools import cache, cached_property

import numpy as np
from scipy.special import ndtr, softmax

from trajecta.timelines import quadrature
from trajecta.timelines.course import Parameters, diagonal
from trajecta.timelines.gp_basis import basis
from trajecta.timelines.gp_kernel import sweep_shifts
from trajecta.timelines.panel import Panel
from trajecta.timelines.quadrature import Posterior, Rule
from trajecta.timelines.shifted import ShiftedCourse, on_lines, project

GRID = np.linspace(-1, 1, 121)
_STEP = GRID[1] - GRID[0]


@cache
def _on_grid(size: int) -> np.ndarray:
    return basis(GRID, size)


class ShiftCourse(ShiftedCourse):
    """The one effect is the shift in time. The subject's lines are integrated out exactly."""

    def __init__(self, parameters: Parameters, monotone: bool = False) -> None:
        super().__init__(parameters)
        self._basis = _on_grid(parameters["weights"].shape[1])
        self.curves = parameters["weights"] @ self._basis.T
        if monotone:  # the prior's constraint is soft
            from_below = np.maximum.accumulate(self.curves, axis=1)
            from_above = np.minimum.accumulate(self.curves[:, ::-1], axis=1)[:, ::-1]
            self.curves = (from_below + from_above) / 2
        self.variances = np.diag(self.noise).copy()

    def _places(self, disease_age: np.ndarray) -> np.ndarray:
        middle, half = self.parameters["domain"]
        return ((disease_age - middle) / half + 1) / _STEP

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        places = self._places(self.disease_age(panel, effects))
        left = places.clip(0, GRID.size - 2).astype(int)
        values = self.curves[:, left] + (places - left) * np.diff(self.curves)[:, left]
        return values.transpose(1, 0, 2)

    def given(self, panel: Panel) -> "SubjectLines":
        if "_given" not in vars(self) or self._given.panel is not panel:
            self._given: SubjectLines = SubjectLines(
                panel, self.variances, self.parameters["lines"]
            )
        return self._given

    def _sweep(
        self, panel: Panel, effects: np.ndarray, by_node: np.ndarray, n_scored: int
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = np.zeros((n_scored, *self.curves.shape))
        squares = np.zeros((n_scored, panel.n_outcomes, 3))
        shifts = effects[:, 0] / (self.parameters["domain"][1] * _STEP)
        visits = self._places(panel.time), panel.elapsed, panel.filled, panel.seen
        model = self.curves, shifts, self.given(panel).shrinkage, self.variances
        inputs = map(np.ascontiguousarray, (panel.starts, *visits, *model))
        sweep_shifts(*inputs, np.empty(len(panel.time)), by_node, scores, squares)
        return scores, squares

    def misfit(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        misfit = np.zeros(effects.shape[::2])
        self._sweep(panel, effects, misfit, 0)
        return misfit

    def log_normaliser(self, panel: Panel) -> np.ndarray:
        return super().log_normaliser(panel) + self.given(panel).log_determinant / 2

    def posterior(self, panel: Panel, rule: Rule, near: np.ndarray | None = None) -> Posterior:
        """On a grid: where curves level off, a shift's posterior is far from normal."""
        fine = quadrature.normal_rule(1, max(32, rule.points.shape[1]))
        return quadrature.on_grid(self, panel, fine, n_coarse=48)

    def scores(self, panel: Panel, effects: np.ndarray, weights: np.ndarray) -> Parameters:
        by_curve, squares = self._sweep(panel, effects, weights, panel.n_subjects)
        own, lines = self.given(panel), self.parameters["lines"]
        spread = np.einsum("nkjj->nkj", own.shrinkage) * self.variances[:, None]
        spare = own.gram[:, :, 0, 0] - np.einsum("nkab,nkab->nk", own.shrinkage, own.gram)
        return {
            "weights": by_curve @ self._basis,
            "lines": ((squares[:, :, :2] + spread) / lines - 1) / (2 * lines),
            "noise": diagonal((squares[:, :, 2] / self.variances - spare) / (2 * self.variances)),
        }


class SubjectLines:
    """Each subject's ridge regression of an outcome's residuals on time."""

    def __init__(self, panel: Panel, noise: np.ndarray, variances: np.ndarray) -> None:
        self.panel = panel
        design = panel.seen[:, :, None] * np.vander(panel.elapsed, 2, increasing=True)[:, None]
        self.gram = project(panel, design)
        ridge = noise[:, None] / variances
        (a, b), (_, d) = (self.gram + diagonal(ridge)).transpose(2, 3, 0, 1)
        determinant = a * d - b * b
        self.shrinkage = (np.array([[d, -b], [-b, a]]) / determinant).transpose(2, 3, 0, 1)
        self.log_determinant = np.log(ridge.prod(axis=1) / determinant).sum(axis=1)

    def fit(self, residuals: np.ndarray) -> np.ndarray:
        """From (visit, outcome, node), the lines' means: (subject, outcome, 2, node)."""
        return self.shrinkage @ project(self.panel, self.panel.seen[:, :, None] * residuals)


class ProcessCourse(ShiftedCourse):
    """The effects are the shift, and then each outcome's level and slope."""

    def __init__(self, parameters: Parameters, monotone: bool) -> None:
        variances = np.append(parameters["covariance"], parameters["lines"])
        prior = {"centre": np.zeros((1, variances.size)), "covariance": diagonal(variances[None])}
        super().__init__(parameters | prior)
        self._shift_parameters, self._monotone = parameters, monotone

    @cached_property
    def shifted(self) -> ShiftCourse:
        return ShiftCourse(self._shift_parameters, self._monotone)

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        lines = effects[:, 1:].reshape(len(effects), panel.n_outcomes, 2, -1)
        return self.shifted.expected(panel, effects) + on_lines(panel, lines)

    def posterior(self, panel: Panel, rule: Rule, near: np.ndarray | None = None) -> Posterior:
        """The rule's normal points become quantiles of the shift, and the lines given each."""
        course = ShiftCourse(self._shift_parameters, self._monotone)  # threads share this one
        found = course.posterior(panel, quadrature.normal_rule(1, 64))
        normal = rule.points
        shifts = shift_quantiles(found, ndtr(normal[0]))
        own = course.given(panel)
        lines = own.fit(panel.filled[:, :, None] - course.expected(panel, shifts))
        roots = np.linalg.cholesky(own.shrinkage * course.variances[:, None, None])
        lines += roots @ normal[1:].reshape(panel.n_outcomes, 2, -1)
        effects = np.concatenate([shifts, lines.reshape(len(lines), -1, normal.shape[1])], axis=1)
        weights = np.tile(softmax(rule.log_weights - (normal**2).sum(axis=0) / 2), (len(lines), 1))
        return Posterior(effects, weights, found.log_likelihood, effects.mean(axis=2)[None])


def shift_quantiles(posterior: Posterior, shares: np.ndarray) -> np.ndarray:
    """(subject, 1, share), from a posterior on a grid."""
    reached = posterior.weights.cumsum(axis=1) - posterior.weights / 2
    rows = zip(reached, posterior.effects[:, 0], strict=True)
    return np.array([np.interp(shares, own, shifts) for own, shifts in rows])[:, None]
