"""Posterior draws of the population's parameters, with the subjects' effects integrated out.

This is Hamiltonian Monte Carlo in the coordinates where the normal approximation is standard. The
motion under that approximation is followed exactly, so a large cohort needs one step per draw.
"""

import math
from collections.abc import Callable

import numpy as np

from trajecta.inference.mcmc import Sampling, run_to_convergence
from trajecta.inference.threads import Advance
from trajecta.timelines.course import Parameters
from trajecta.timelines.fit import Fit
from trajecta.timelines.marginal import Family
from trajecta.timelines.optimiser import find_summit
from trajecta.timelines.target import Target

_WARMUP, _DRAWS, _MAX_ITERATIONS = 60, 250, 4000
_ACCEPTANCE = 0.75


class _Chain:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.step, self.tuning = 0.8, True
        # Shorter steps do not cure the rejections that a quadrature's error causes.
        self.least_step = 0.08 if target.exact else 0.35
        top = target(np.zeros(target.size))[0]
        for spread in (1.0, 0.3, 0.0):
            self.position = spread * rng.standard_normal(target.size)
            self.value, self.force = target(self.position)
            if self.value > top - 2 * target.size:
                break

    def _move(self) -> float:
        """Returns the probability of acceptance."""
        duration = self.rng.uniform(1.3, 1.9)
        n_steps = math.ceil(duration / (self.step * self.rng.uniform(0.6, 1.3)))
        step = duration / n_steps
        position, value, force = self.position, self.value, self.force
        momentum = self.rng.standard_normal(len(position))
        before, (cos, sin) = value - momentum @ momentum / 2, (math.cos(step), math.sin(step))
        for _ in range(n_steps):
            momentum = momentum + step / 2 * force
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            value, force = self.target(position)
            if not np.isfinite(value):
                return 0.0
            momentum = momentum + step / 2 * force
        with np.errstate(over="ignore", invalid="ignore"):
            gain = float(value - momentum @ momentum / 2 - before)
        chance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        if self.rng.random() < chance:
            self.position, self.value, self.force = position, value, force
        return chance

    def run(self, n_draws: int, thin: int, advance: Advance) -> np.ndarray:
        """The first run is the warm-up."""
        kept = np.empty((n_draws, len(self.position)))
        for iteration in range(n_draws * thin):
            chance = self._move()
            if self.tuning:
                change = 2 * (chance - _ACCEPTANCE) / (iteration + 3) ** 0.6
                self.step = float(np.clip(self.step * math.exp(change), self.least_step, 3))
            kept[iteration // thin] = self.position
            advance(1)
        self.tuning = False
        return self.target.vectors(kept)


def sample(
    family: Family,
    describe: Callable[[Parameters], dict[str, np.ndarray]],
    sampling: Sampling | None,
    rng: np.random.Generator,
    progress: bool | None,
) -> Fit:
    """Run until the parameters that ``describe`` reports have converged."""
    settings = sampling or Sampling(max_iterations=_MAX_ITERATIONS)
    summit = find_summit(family, 300, progress)
    target = Target(family, summit)
    chains = [_Chain(target, own) for own in rng.spawn(settings.chains)]

    def built(draws: np.ndarray) -> Parameters:
        return family.build(family.split(draws.reshape(-1, draws.shape[-1])))

    def reported(draws: np.ndarray) -> np.ndarray:
        return np.reshape(list(describe(built(draws)).values()), (-1, *draws.shape[:2]))

    # One thread: a step is many small array operations, which hold the interpreter's lock.
    defaults = _WARMUP, _DRAWS, 1
    run = run_to_convergence(chains, settings, defaults, reported, "Sampling", 1, progress)
    family.order = 4
    estimate, diagnosis = run.draws.mean(axis=(0, 1)), run.diagnosis
    warning = (
        f"NOT CONVERGED: after {run.iterations} iterations, R-hat is up to "
        f"{diagnosis.r_hat.max():.3f} and bulk ESS down to {diagnosis.ess_bulk.min():.0f}. Raise "
        "max_iterations in `sampling`, or simplify the model."
    )
    return Fit(
        family.parameters(estimate),
        built(run.draws),
        diagnosis.converged,
        run.iterations,
        "Hamiltonian Monte Carlo",
        family.evaluate(estimate, summit.point).log_likelihood,
        len(estimate),
        settings.chains,
        [] if diagnosis.converged else [warning],
    )
