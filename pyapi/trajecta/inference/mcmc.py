"""Running Markov chains until they have converged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri

from trajecta.errors import SettingError
from trajecta.inference.threads import Advance, map_threads
from trajecta.progress import progress_bar
from trajecta.settings import require_count

_MAX_KEPT = 8000  # draws per chain; past this, every second one is kept


@dataclass(frozen=True)
class Sampling:
    """How long to sample. Counts are per chain, and ``None`` leaves the choice to the engine.

    After ``warmup`` iterations, each chain keeps ``draws`` draws, one every ``thin`` iterations.
    It then continues until every parameter has bulk ESS of ``min_ess`` and R-hat of at most
    ``max_r_hat``, or until it has run ``max_iterations`` since the warm-up.
    """

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    thin: int | None = None
    min_ess: float = 400
    max_r_hat: float = 1.01
    max_iterations: int = 100_000

    def __post_init__(self) -> None:
        least = {"chains": 2, "warmup": 1, "draws": 4, "thin": 1, "max_iterations": 4}
        for name, smallest in least.items():
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), smallest)
        if not self.max_r_hat > 1:
            raise SettingError(f"max_r_hat must be above 1, not {self.max_r_hat!r}.")


class Chain(Protocol):
    def run(self, n_draws: int, thin: int, advance: Advance) -> np.ndarray:
        """Continue, and return an array of (draw, parameter)."""
        ...


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """ArviZ's rank normalisation, which is slower there than a small fit's sampling."""
    size = draws[0].size
    by_twice_rank = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(draws.shape)
    for out, values in zip(scores, draws, strict=True):
        _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
        out[:] = by_twice_rank[2 * np.cumsum(ties) - ties - 1][place].reshape(out.shape)
    return np.where(np.isnan(draws), np.nan, scores)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    ess_bulk: np.ndarray
    r_hat: np.ndarray
    converged: bool

    @classmethod
    def of(cls, draws: np.ndarray, settings: Sampling) -> Self:
        """``draws`` is an array of (parameter, chain, draw)."""
        half = draws.shape[-1] // 2
        kept = np.concatenate([draws[..., :half], draws[..., -half:]], axis=-1)
        bulk = _normal_scores(kept)
        tail = _normal_scores(np.abs(kept - np.median(kept, axis=(1, 2), keepdims=True)))
        ess = array_stats.ess(bulk, method="mean")
        r_hat = np.fmax(*(array_stats.rhat(scores, method="split") for scores in (bulk, tail)))
        passed = min(ess) >= settings.min_ess and max(r_hat) <= settings.max_r_hat
        return cls(ess, r_hat, bool(passed and np.isfinite(ess + r_hat).all()))


@dataclass(frozen=True, eq=False)
class Run:
    draws: np.ndarray  # (chain, draw, parameter)
    iterations: int  # per chain, warm-up included
    diagnosis: Diagnosis


def pool_runs(runs: Sequence[Run]) -> Run:
    """Runs on different imputations, equally weighted. They have different targets, so their
    chains are not compared: the diagnosis is that of the worst run."""
    n_draws = min(run.draws.shape[1] for run in runs)
    draws = [
        run.draws[:, np.linspace(0, run.draws.shape[1] - 1, n_draws).round().astype(int)]
        for run in runs
    ]
    diagnosis = Diagnosis(
        np.min([run.diagnosis.ess_bulk for run in runs], axis=0),
        np.max([run.diagnosis.r_hat for run in runs], axis=0),
        all(run.diagnosis.converged for run in runs),
    )
    return Run(np.concatenate(draws), max(run.iterations for run in runs), diagnosis)


def run_to_convergence(
    chains: Sequence[Chain],
    settings: Sampling,
    defaults: tuple[int, int, int],
    reported: Callable[[np.ndarray], np.ndarray],
    label: str,
    n_jobs: int | None,
    progress: bool | None,
) -> Run:
    """``defaults`` are the engine's warm-up, draws and thinning. ``reported`` turns the chains'
    draws into the parameters that users see, which are the ones that must converge."""
    warmup = settings.warmup or defaults[0]
    thin = settings.thin or min(defaults[2], settings.max_iterations // 4)
    n_draws = settings.draws or max(4, min(defaults[1], settings.max_iterations // thin))
    with progress_bar(label, len(chains) * (warmup + n_draws * thin), progress) as bar:

        def run(n_draws: int, thin: int) -> np.ndarray:
            def work(chain: Chain, advance: Advance) -> np.ndarray:
                return chain.run(n_draws, thin, advance)

            return np.stack(map_threads(work, chains, bar.advance, n_jobs))

        run(math.ceil(warmup / thin), thin)
        draws, iterations = run(n_draws, thin), n_draws * thin
        while not (diagnosis := Diagnosis.of(reported(draws), settings)).converged:
            # The shortfall in ESS, and R-hat's excess over 1, both shrink in step with the length.
            ess, r_hat = diagnosis.ess_bulk.min(), diagnosis.r_hat.max()
            shortfall = np.nanmax(
                [settings.min_ess / ess, (r_hat - 1) / (settings.max_r_hat - 1), 1]
            )
            wanted = iterations * (np.clip(1.2 * shortfall, 1.5, 3) - 1)
            more = int(min(wanted, settings.max_iterations - iterations))
            while draws.shape[1] + more // thin > max(_MAX_KEPT, 3 * n_draws):
                draws, thin = draws[:, ::-2][:, ::-1], 2 * thin
            if more < thin:
                break
            bar.extend(len(chains) * more, f"running on: ESS {ess:.0f}, R-hat {r_hat:.3f} so far")
            draws = np.concatenate([draws, run(more // thin, thin)], axis=1)
            iterations += more // thin * thin
    return Run(draws, warmup + iterations, diagnosis)
