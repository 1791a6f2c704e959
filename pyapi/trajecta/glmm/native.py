"""The native engine's chains."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2

from trajecta.errors import EngineError
from trajecta.glmm.arrays import Draws, Problem, places_of
from trajecta.glmm.kernels import layout
from trajecta.glmm.tuning import tune
from trajecta.glmm.workspace import Stacked, Workspace
from trajecta.inference.threads import Advance

_ROWS_PER_CALL = 10_000_000  # rows times iterations: progress and Ctrl-C get a turn this often
_BEFORE_SPLIT, _AFTER_SPLIT = 50, 200  # iterations
_BROKE_DOWN = (
    "The native sampler lost numerical precision. Look for an outcome that the formula predicts "
    "exactly, or for covariates that nearly duplicate each other."
)


def _kernel_prior(problem: Problem) -> layout.Prior:
    pairs = zip(problem.priors, problem.outcomes, strict=True)
    shapes = [prior.shape or outcome.family.shape_prior() for prior, outcome in pairs]
    return layout.Prior(
        mean=np.concatenate([p.mean for p in problem.priors]),
        precision=np.concatenate([p.sd for p in problem.priors]) ** -2.0,
        shape_mean=np.concatenate([mean for mean, _ in shapes]),
        shape_precision=np.concatenate([sd for _, sd in shapes]) ** -2.0,
        effect_rate=problem.effect_rate,
        residual_rate=problem.residual_rate,
        effect_df=float(problem.effect_df),
        residual_df=float(problem.residual_df),
        shape=float(problem.shape),
    )


class NativeChain:
    """One Markov chain. Chains of one problem may run on threads."""

    def __init__(self, problem: Problem, stacked: Stacked, rng: np.random.Generator) -> None:
        self.problem, self._started = problem, False
        self.space = Workspace.allocate(stacked, problem.n_classes, rng, _kernel_prior(problem))
        state, event = self.space.state, self.space.event
        state.shape[:] = self.space.prior.shape_mean
        # Chains start with SDs spread about the data's own, so that R-hat can tell them apart.
        for k, o in enumerate(problem.outcomes):
            spread = o.y.std() if o.family.continuous else 1.0
            effects = np.arange(len(state.effects))[places_of(problem.outcomes, k)[1]]
            size = np.mean(o.design[:, o.random] ** 2, axis=0) / spread**2
            state.precision[0, effects, effects] = size * rng.lognormal(0, 1.5, effects.size)
            if o.family.name == "gaussian":
                state.noise_precision[k] = rng.lognormal(1, 1) / spread**2
        if event:
            mean, sd = problem.hazard_prior
            event.hazard[:] = event.prior_mean[:] = mean
            event.prior_precision[:] = sd**-2.0

    def _start(self) -> None:
        space, state, mixture = self.space, self.space.state, self.space.mixture
        if mixture is None:
            tune(space)
            return
        # As one class first, which is then split by clustering the subjects' effects.
        single = replace(
            space,
            state=state._replace(precision=state.precision[:1]),
            mixture=mixture._replace(weights=mixture.weights[:1], means=mixture.means[:1]),
        )
        mixture.weights[0] = 1.0
        tune(single)
        single.iterate(1, _BEFORE_SPLIT)
        if not np.isfinite(state.effects).all():
            raise EngineError(_BROKE_DOWN)
        count, spread = mixture.weights.size, state.effects.std(axis=1)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster
            centres, member = kmeans2(state.effects.T / spread, count, minit="++", seed=space.rng)
        mixture.member[:], mixture.means[:], mixture.weights[:] = (
            member,
            centres * spread,
            1 / count,
        )
        state.precision[:] = state.precision[0]
        space.iterate(1, _AFTER_SPLIT)
        tune(space, from_scratch=False)

    def run(self, n_draws: int, thin: int, advance: Advance) -> np.ndarray:
        """Continue the chain, and return its packed draws."""
        if not self._started:
            self._start()
        per_call = max(1, _ROWS_PER_CALL // (self.space.state.eta.size * thin))
        parts = []
        for done in range(0, n_draws, per_call):
            count = min(per_call, n_draws - done)
            parts.append(self.space.iterate(count, thin, resumed=self._started))
            self._started = True
            if not np.isfinite(parts[-1]).all():
                raise EngineError(_BROKE_DOWN)
            advance(len(parts[-1]) * thin)
        draws = Draws.unpack(np.concatenate(parts), self.problem.outcomes, self.problem.n_classes)
        try:
            return replace(draws, covariance=np.linalg.inv(draws.covariance)).pack()
        except np.linalg.LinAlgError:
            raise EngineError(_BROKE_DOWN) from None


def native_chains(problem: Problem, rngs: Sequence[np.random.Generator]) -> list[NativeChain]:
    stacked = Stacked(problem.outcomes, problem.event)
    return [NativeChain(problem, stacked, rng) for rng in rngs]
