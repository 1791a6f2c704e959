"""Hamiltonian Monte Carlo in coordinates that a Laplace approximation has made nearly normal."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trajecta.errors import EngineError
from trajecta.inference.threads import Advance
from trajecta.trials.beta.kernels.arrays import (
    BASELINE_PRECISION,
    N_EFFECTS,
    Guide,
    Metric,
    Problem,
    Work,
)
from trajecta.trials.beta.kernels.trajectory import glide
from trajecta.trials.beta.working import working_values

DEFAULTS = (100, 300, 1)  # warm-up, draws and thinning
_NUDGE = 1e-5
_FLATTEST = 0.3  # curvature; the priors alone give about 1
_STUDY_STRIDE = 3.0  # SDs that one step of the climb may move a study by itself
_ACCEPTANCE, _MAX_STEPS, _LEAST_STEP = 0.85, 200, 1e-3
_LENGTHS = (1.2, 2.6)  # of a trajectory; a quarter turn would suit an exactly normal posterior


@dataclass(frozen=True, eq=False)
class Curvature:
    """Minus the Hessian. Given the population, studies are independent, so it is an arrow."""

    shared: np.ndarray  # (population parameter, parameter or study effect)
    own: np.ndarray  # (study, effect, effect)

    def among(self, free: np.ndarray) -> "Curvature":
        """Of the coordinates where ``free`` is 1."""
        shared, own = free[: len(self.shared)], free[len(self.shared) :].reshape(-1, N_EFFECTS, 1)
        return Curvature(self.shared * np.outer(shared, free), self.own * own * own.swapaxes(1, 2))

    def metric(self, centre: np.ndarray) -> Metric:
        n = len(self.shared)
        own = _inverse_root(self.own)
        cross = self.shared[:, n:].reshape(n, -1, N_EFFECTS)
        follows = -np.einsum("gke,kef->gkf", cross, own @ own).reshape(n, -1)
        root = _inverse_root(self.shared[:, :n] + follows @ self.shared[:, n:].T)
        return Metric(centre, np.hstack([root, root @ follows]), own)


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(-1, -2)) / 2)
    scaled = vectors / np.sqrt(np.maximum(np.abs(values), _FLATTEST))[..., None, :]
    return scaled @ vectors.swapaxes(-1, -2)


class Surface:
    """The log density as a function of the population and the studies, with patients held still."""

    def __init__(self, problem: Problem, n_studies: int) -> None:
        self.problem, self.work, self.n_studies = problem, Work.of(problem, n_studies), n_studies
        self.n_shared, self.size = self.work.value.size, self.work.point.size
        self.state = np.zeros((3, self.size + 2 * problem.patients.study.size))
        self.observed = logit = problem.patients.log_share - problem.patients.log_rest
        weight = np.maximum(expit(logit) * expit(-logit), 0.02)
        self.guide = Guide(weight, logit.clip(-5, 5), *np.zeros((2, n_studies, N_EFFECTS)))
        self._still = np.zeros((self.n_shared, self.size)), np.zeros((n_studies, *[N_EFFECTS] * 2))

    def at(self, point: np.ndarray) -> float:
        self.state[1:] = 0
        metric = Metric(point, *self._still)
        return glide(self.problem, self.guide, metric, self.work, self.state, 1, 0.0)

    def _nudged(self, point: np.ndarray, where: int | slice) -> np.ndarray:
        moved = point.copy()
        moved[where] += _NUDGE
        self.at(moved)
        return self.work.by_point.copy()

    def curvature(self, point: np.ndarray) -> Curvature:
        n = self.n_shared
        shared = np.array([self._nudged(point, i) for i in range(n)])
        own = np.array(
            [self._nudged(point, slice(n + e, None, N_EFFECTS)) for e in range(N_EFFECTS)]
        )
        self.at(point)
        shared, own = ((self.work.by_point - part) / _NUDGE for part in (shared, own))
        return Curvature(shared, own[:, n:].reshape(N_EFFECTS, -1, N_EFFECTS).swapaxes(0, 1).copy())

    def climb(self, point: np.ndarray, n_steps: int, spreads: bool) -> np.ndarray:
        """Newton's method, until little is left to gain. Without ``spreads``, they stay put."""
        free = np.ones(self.size)
        free[BASELINE_PRECISION : 2 * N_EFFECTS] = spreads
        self._by_study(free)[:, BASELINE_PRECISION:] = spreads
        for _ in range(n_steps):
            metric, height = self.curvature(point).among(free).metric(point), self.at(point)
            slope = self.work.by_point * free
            own = np.einsum("kef,kf->ke", metric.own @ metric.own, self._by_study(slope))
            own /= np.maximum(1, np.abs(own).max(axis=1, keepdims=True) / _STUDY_STRIDE)
            move = (metric.shared @ slope) @ metric.shared
            move[self.n_shared :] += own.ravel()
            if move @ slope < 0.1:
                break
            move /= max(1, np.abs(move[: self.n_shared]).max())
            trials = (point + move / 2**halvings for halvings in range(20))
            point = next((trial for trial in trials if self.at(trial) > height), point)
        return point

    def _by_study(self, vector: np.ndarray) -> np.ndarray:
        return vector[self.n_shared :].reshape(-1, N_EFFECTS)

    def refresh_guide(self, point: np.ndarray) -> np.ndarray:
        """Expand the likelihood about this point, and return the point in the new coordinates."""
        work, information = self.work, np.zeros_like(self.work.study)
        for _ in range(2):  # Fisher scoring of the patients' effects
            self.at(point)
            weight, response = working_values(work.visit[0], work.visit[1], self.observed)
            self.guide = self.guide._replace(weight=weight, response=response)
        self.at(point)
        effects, score = work.study.copy(), work.by_study.copy()
        typical, sd = work.value[:N_EFFECTS].copy(), work.value[N_EFFECTS : 2 * N_EFFECTS].copy()
        for e in np.flatnonzero(sd):
            self._nudged(point, slice(self.n_shared + e, None, N_EFFECTS))
            moved = np.maximum(work.study[:, e] - effects[:, e], 1e-300)
            information[:, e] = np.maximum(score[:, e] - work.by_study[:, e], 0) / moved
        # Means say little about spreads, once the study's intercepts are free to follow.
        without_patients = ~np.isin(np.arange(self.n_studies), self.problem.patients.study)
        information[without_patients, BASELINE_PRECISION:] = 0
        pull = information * effects + score * (information > 0)
        self.guide = self.guide._replace(information=information, pull=pull)
        kept = 1 / (1 + information * sd**2)
        standard = (effects - typical) / np.where(sd > 0, sd, 1)
        own = (standard - (pull - information * typical) * sd * kept) / np.sqrt(kept)
        return np.concatenate([point[: self.n_shared], own.ravel()])


class Chain:
    def __init__(
        self, surface: Surface, metric: Metric, step: float, tuning: int, rng: np.random.Generator
    ) -> None:
        self.problem, self.guide, self.metric = surface.problem, surface.guide, metric
        self.work, self.rng = Work.of(surface.problem, surface.n_studies), rng
        self.step, self.tuning, self.iteration = step, tuning, 0
        self.state = np.zeros_like(surface.state)
        start = rng.standard_normal(self.state.shape[1])
        self.state[0] = start
        # A draw from the approximation, drawn in where that lands far out in the posterior's tail.
        while not self._settle() and np.abs(self.state[0, : surface.size]).max() > 1e-6:
            self.state[:] = 0
            start[: surface.size] *= 0.7
            self.state[0] = start

    def _settle(self) -> bool:
        self.height = self._glide(self.state, 1, 0.0)
        self._keep()
        own = self.state[2, : self.point.size]
        return math.isfinite(self.height) and bool(np.mean(own**2) < 4)

    def _glide(self, state: np.ndarray, n_steps: int, step: float) -> float:
        return glide(self.problem, self.guide, self.metric, self.work, state, n_steps, step)

    def _keep(self) -> None:
        self.point = self.work.point.copy()
        self.draw = np.concatenate([self.work.value, self.work.study.ravel()])

    def iterate(self) -> None:
        # Now and then a short step, to enter and leave places where the posterior is narrow.
        step = self.step * (0.4 if self.rng.random() < 0.15 else 1.0)
        length = self.rng.uniform(*_LENGTHS)
        n_steps = min(math.ceil(length / step), _MAX_STEPS)
        state = self.state.copy()
        self.rng.standard_normal(out=state[1])
        before = self.height - state[1] @ state[1] / 2
        height = self._glide(state, n_steps, min(step, length / n_steps))
        with np.errstate(over="ignore", invalid="ignore"):
            gain = height - state[1] @ state[1] / 2 - before
        chance = math.exp(min(gain, 0)) if math.isfinite(gain) else 0.0
        if self.rng.random() < chance:
            self.state, self.height = state, height
            self._keep()
        self.iteration += 1
        if self.iteration <= self.tuning:
            change = (chance - _ACCEPTANCE) * 3 / (self.iteration + 5) ** 0.75
            self.step = min(self.step * math.exp(change), 1.0)

    def run(self, n_draws: int, thin: int, advance: Advance) -> np.ndarray:
        """Each draw holds the population's values, and then every study's effects."""
        draws = np.empty((n_draws, self.draw.size))
        for draw in draws:
            for _ in range(thin):
                self.iterate()
            draw[:] = self.draw
            advance(thin)
        return draws


def pilot_lengths(warmup: int) -> tuple[int, int]:
    return min(warmup // 3, 100) + 1, min(warmup, 300)


def start_chains(
    problem: Problem,
    n_studies: int,
    n_chains: int,
    warmup: int,
    rng: np.random.Generator,
    advance: Advance,
) -> list[Chain]:
    surface = Surface(problem, n_studies)
    point = np.zeros(surface.size)
    # Locations first. Far from the mode, precise means would explain their misfit by absurd
    # spreads, from which the climb finds no way back.
    for n_steps, spreads in ((10, False), (5, False), (10, True), (20, True)):
        point = surface.refresh_guide(surface.climb(point, n_steps, spreads))
    if not math.isfinite(surface.at(point)):
        raise EngineError("The sampler found no starting point. Check the scores and the times.")
    metric, step = surface.curvature(point).metric(point), 0.25
    # The mode misleads about skewed parameters, so a pilot chain averages the curvature.
    for length in pilot_lengths(warmup):
        pilot = Chain(surface, metric, step, length, rng)
        points, curvatures = [], []
        for iteration in range(1, length + 1):
            pilot.iterate()
            advance(1)
            points.append(pilot.point)
            if iteration % 10 == 0 or iteration == length:
                surface.state[0] = pilot.state[0]
                curvatures.append(surface.curvature(pilot.point))
        mean = Curvature(
            np.mean([c.shared for c in curvatures], axis=0),
            np.mean([c.own for c in curvatures], axis=0),
        )
        metric, step = mean.metric(np.mean(points, axis=0)), pilot.step
    if step < _LEAST_STEP:  # sampling would take hours, and still not converge
        raise EngineError(
            "The sampler cannot move. Look for scores or means that are far from all the others, "
            "such as changes given as scores, or simplify the model."
        )
    return [Chain(surface, metric, step, warmup, own) for own in rng.spawn(n_chains)]
