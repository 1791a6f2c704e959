"""The native engine: lays the data out for the kernels, and runs them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trajecta.errors import EngineError
from trajecta.glmm import kernels
from trajecta.glmm.arrays import Draws, OutcomeArrays, Problem
from trajecta.inference.threads import Advance

_FAMILY_CODES = {
    "gaussian": kernels.GAUSSIAN,
    "bernoulli": kernels.BERNOULLI,
    "poisson": kernels.POISSON,
}
_NEWTON_ROUNDS = 25
_AVERAGING_ROUNDS = 30
_SPARSE_ROUNDS = 500
_ROWS_PER_CALL = 30_000_000  # rows times iterations: progress and Ctrl-C get a turn this often
_FORECAST_SWEEPS = 3
_BROKE_DOWN = (
    "The native sampler lost numerical precision. Look for an outcome that the formula predicts "
    "exactly, or for covariates that nearly duplicate each other."
)
_NO_PRIOR = kernels.Prior(np.empty(0), np.empty(0), np.empty(0), np.empty(0), 0.0, 0.0, 0.0)


def lay_out(outcomes: Sequence[OutcomeArrays]) -> tuple[kernels.Data, np.ndarray]:
    """Return the kernels' data, and the order that it gives to the outcomes' stacked rows."""
    outcome = np.repeat(np.arange(len(outcomes)), [o.y.size for o in outcomes])
    subject = np.concatenate([o.subject for o in outcomes])
    # A tile's first visits, then its second ones: neighbouring rows add to different subjects'
    # sums, and those sums stay in cache.
    visit = pd.Series(subject).groupby([outcome, subject]).cumcount().to_numpy()
    order = np.lexsort((subject, visit, subject // kernels.SUBJECT_TILE, outcome))
    widths = [o.design.shape[1] for o in outcomes]
    row_start = np.cumsum([0] + [o.y.size for o in outcomes])
    design = np.zeros((max(widths), subject.size))
    for o, lo, hi in zip(outcomes, row_start, row_start[1:], strict=False):
        design[: o.design.shape[1], lo:hi] = o.design[order[lo:hi] - lo].T
    data = kernels.Data(
        family=np.array([_FAMILY_CODES[o.family] for o in outcomes]),
        row_start=row_start,
        coefficient_start=np.cumsum([0, *widths]),
        effect_start=np.cumsum([0] + [o.random.size for o in outcomes]),
        effect_outcome=np.repeat(np.arange(len(outcomes)), [o.random.size for o in outcomes]),
        effect_column=np.concatenate([o.random for o in outcomes]).astype(np.int64),
        subject=subject[order].astype(np.uint32),
        y=np.concatenate([o.y for o in outcomes])[order].astype(float),
        design=design,
    )
    return data, order


class _Sampler:
    """The kernels' state, with the working likelihood of any counts."""

    def __init__(
        self,
        data: kernels.Data,
        prior: kernels.Prior,
        n_subjects: int,
        rng: np.random.Generator,
        effects_only: bool,
    ) -> None:
        self.data, self.prior, self.rng, self.effects_only = data, prior, rng, effects_only
        width, n_rows = data.design.shape
        p, q = data.coefficient_start[-1], data.effect_start[-1]
        family = np.repeat(data.family, np.diff(data.row_start))
        self.counts = np.flatnonzero(family == kernels.POISSON)
        self.state = kernels.State(
            coefficients=np.zeros(p),
            effects=np.zeros((q, n_subjects)),
            precision=np.eye(q),
            noise_precision=np.ones(data.family.size),
            offset=np.zeros(n_rows),
            eta=np.zeros(n_rows),
            weight=np.ones(n_rows),
            pull=data.y - 0.5 * (family == kernels.BERNOULLI),
            excess=np.zeros(n_subjects),
            xwx=np.zeros((p, width + 1)),
            zwx=np.zeros((q, width + 1, n_subjects)),
            cholesky=np.zeros((q, q, n_subjects)),
            whitened=np.zeros((q, p + 1, n_subjects)),
            white=np.zeros((q, n_subjects)),
            proposal=np.zeros((q, n_subjects)),
            by_row=np.zeros((3, n_rows)),
            waiting=np.zeros(n_rows, dtype=np.uint32),
            by_subject=np.zeros((3, n_subjects)),
            matrices=np.zeros((2, p + 1, p + 1)),
            vectors=np.zeros((2, p + 1)),
        )
        self.draw_size = p + data.family.size + q * q

    def iterate(self, n_draws: int, thin: int, exact: bool = True) -> np.ndarray:
        draws = np.empty((n_draws, self.draw_size))
        corrected = exact and self.counts.size > 0
        kernels.iterate(
            self.data, self.prior, self.state, self.rng, draws, thin, corrected, self.effects_only
        )
        return draws

    def tune(self) -> None:
        """Centre each count's working likelihood on its posterior. It stays fixed afterwards."""
        if not self.counts.size:
            return
        y, offset = self.data.y[self.counts], self.state.offset[self.counts]
        outcome = np.searchsorted(self.data.row_start, self.counts, side="right")
        series = pd.factorize(outcome * self.state.excess.size + self.data.subject[self.counts])[0]
        total = np.bincount(series, y)
        # Starting at each subject's mean rate bounds Newton's steps, however wild the counts.
        exposure = np.exp(np.clip(offset - np.median(offset), -30, 30))
        weight = exposure * ((total + 0.3) / np.bincount(series, exposure))[series]
        centre = np.log(weight)
        # Sparse counts have wide posteriors, and the population's moves add up every row's error.
        sparse_rounds = 0 if self.effects_only else int(_SPARSE_ROUNDS * np.mean(total < 3))
        for turn in range(-_NEWTON_ROUNDS, _AVERAGING_ROUNDS + sparse_rounds + 1):
            self.state.weight[self.counts] = weight
            self.state.pull[self.counts] = y - weight + weight * centre
            self.iterate(1, 1 if turn < 0 else 2, exact=turn >= 0)
            eta = self.state.eta[self.counts]
            if turn < 0:
                centre += np.clip(0.7 * (eta - centre), -1, 1)
                weight = np.exp(centre)
            else:
                centre += (eta - centre) * 2 / (turn + 4)
                weight += (np.exp(eta) - weight) * 2 / (turn + 4)


class NativeChain:
    """One Markov chain. Chains of one problem may run on threads."""

    def __init__(
        self, problem: Problem, layout: tuple[kernels.Data, np.ndarray], rng: np.random.Generator
    ) -> None:
        data, order = layout
        self.outcomes = outcomes = problem.outcomes
        prior = kernels.Prior(
            mean=np.concatenate([p.mean for p in problem.priors]),
            precision=np.concatenate([p.sd for p in problem.priors]) ** -2.0,
            effect_rate=problem.effect_rate,
            residual_rate=problem.residual_rate,
            effect_df=float(problem.effect_df),
            residual_df=float(problem.residual_df),
            shape=float(problem.shape),
        )
        self._sampler = _Sampler(data, prior, int(data.subject.max()) + 1, rng, effects_only=False)
        self.state = state = self._sampler.state
        state.offset[:] = np.concatenate([o.offset for o in outcomes])[order]
        # Chains start with SDs spread about the data's own, so that R-hat can tell them apart.
        for k, o in enumerate(outcomes):
            spread = o.y.std() if o.family == "gaussian" else 1.0
            effects = np.arange(data.effect_start[k], data.effect_start[k + 1])
            size = np.mean(o.design[:, o.random] ** 2, axis=0) / spread**2
            state.precision[effects, effects] = size * rng.lognormal(0, 1.5, effects.size)
            if o.family == "gaussian":
                state.noise_precision[k] = rng.lognormal(1, 1) / spread**2
        self._tuned = False

    def run(self, n_draws: int, thin: int, advance: Advance) -> np.ndarray:
        """Continue the chain, and return its packed draws."""
        if not self._tuned:
            self._sampler.tune()
            self._tuned = True
        per_call = max(1, _ROWS_PER_CALL // (self.state.eta.size * thin))
        parts = []
        for done in range(0, n_draws, per_call):
            parts.append(self._sampler.iterate(min(per_call, n_draws - done), thin))
            if not np.isfinite(parts[-1]).all():
                raise EngineError(_BROKE_DOWN)
            advance(len(parts[-1]) * thin)
        precisions = Draws.unpack(np.concatenate(parts), self.outcomes)
        try:
            covariance = np.linalg.inv(precisions.covariance)
        except np.linalg.LinAlgError:
            raise EngineError(_BROKE_DOWN) from None
        return Draws(precisions.coefficients, precisions.sigma**-0.5, covariance).pack()


def native_chains(problem: Problem, rngs: Sequence[np.random.Generator]) -> list[NativeChain]:
    layout = lay_out(problem.outcomes)
    return [NativeChain(problem, layout, rng) for rng in rngs]


def draw_effects(
    history: Sequence[OutcomeArrays], n_subjects: int, draws: Draws, rng: np.random.Generator
) -> np.ndarray:
    """Draw subjects' random effects given their history, once per population draw.

    Returns an array of (effect, subject, draw). With Gaussian history the draws are exact;
    otherwise each follows a few MCMC sweeps from the one before.
    """
    # With the coefficients known, the fixed part is an offset and the design shrinks to Z.
    data, order = lay_out(
        [
            OutcomeArrays(
                o.family, o.y, o.subject, o.design[:, o.random], np.arange(o.random.size), o.offset
            )
            for o in history
        ]
    )
    fixed = lay_out(history)[0]
    offset = np.concatenate([o.offset for o in history])[order]
    sampler = _Sampler(data, _NO_PRIOR, n_subjects, rng, effects_only=True)
    state = sampler.state

    def use(coefficients: np.ndarray, sigma: np.ndarray, precision: np.ndarray) -> None:
        state.noise_precision[:], state.precision[:] = sigma**-2.0, precision
        for k in range(len(history)):
            rows = slice(*fixed.row_start[k : k + 2])
            beta = coefficients[slice(*fixed.coefficient_start[k : k + 2])]
            state.offset[rows] = offset[rows] + beta @ fixed.design[: beta.size, rows]

    precisions = np.linalg.inv(draws.covariance)
    typical = np.linalg.inv(draws.covariance.mean(axis=0))  # SDs near zero swamp a mean precision
    use(draws.coefficients.mean(axis=0), draws.sigma.mean(axis=0), typical)
    sampler.tune()
    sampler.iterate(1, 10)
    discrete = any(o.family != "gaussian" and o.y.size for o in history)
    effects = np.empty((len(precisions), *state.effects.shape))
    for m, precision in enumerate(precisions):
        use(draws.coefficients[m], draws.sigma[m], precision)
        sampler.iterate(1, _FORECAST_SWEEPS if discrete else 1)
        effects[m] = state.effects
    return np.ascontiguousarray(effects.transpose(1, 2, 0))
