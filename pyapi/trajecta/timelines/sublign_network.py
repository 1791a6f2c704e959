"""SubLign's networks and their training. The only module that imports torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from trajecta.errors import EngineError
from trajecta.inference.threads import task_advance
from trajecta.timelines.course import Parameters
from trajecta.timelines.panel import Panel
from trajecta.timelines.sublign_course import END_SD

try:
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise EngineError(
        "SubLign needs PyTorch. Run `pip install '.[torch]'` in trajecta's source folder, or "
        "`pip install torch`. CourseMap(n_subtypes=2) finds subtypes without it."
    ) from error

_DELAYS = torch.linspace(-0.49, 0.49, 50)  # about the middle one, as shares of the longest
_BATCH, _RAMP, _WINDOW = 128, 300, 100
# Until this step the delays' range is held. The latent point is cheap early on, and would take
# over the delays' work for good if their range could shrink.
_HELD = 500
_RATES = (0.01, 0.003, 0.001)  # each is used until the loss levels off
_LEVEL = 0.05  # the gain per subject and window, in log density, that counts as none
_WEIGHT_SD = 1.0


@dataclass(frozen=True, eq=False)
class Sequences:
    """(subject, visit, ...), padded at the end."""

    elapsed: Tensor
    values: Tensor  # gaps are interpolated, for the encoder alone
    seen: Tensor
    last: Tensor

    @classmethod
    def of(cls, panel: Panel, usual: np.ndarray) -> "Sequences":
        counts = np.diff(panel.starts)
        shape = (panel.n_subjects, max(1, counts.max()), panel.n_outcomes)
        elapsed, values, seen = np.zeros(shape[:2]), np.zeros(shape) + usual, np.zeros(shape)
        place = panel.subject, np.arange(len(panel.time)) - panel.starts[panel.subject]
        elapsed[place], seen[place] = panel.elapsed, panel.seen
        values[place] = np.where(panel.seen, panel.values, usual)
        measured = seen.sum(axis=1)
        for i, k in np.argwhere((measured > 0) & (measured < counts[:, None])):
            known = seen[i, :, k] > 0
            values[i, ~known, k] = np.interp(
                elapsed[i, ~known], elapsed[i, known], values[i, known, k]
            )
        arrays = (torch.tensor(part, dtype=torch.float32) for part in (elapsed, values, seen))
        return cls(
            next(arrays), next(arrays), next(arrays), torch.tensor(np.maximum(counts - 1, 0))
        )

    def take(self, subjects: np.ndarray) -> "Sequences":
        last = self.last[subjects]
        parts = (
            part[subjects, : last.max() + 1] for part in (self.elapsed, self.values, self.seen)
        )
        return Sequences(next(parts), next(parts), next(parts), last)


class Network(nn.Module):
    """A recurrent encoder from visits to a latent point, and a decoder from that to curves."""

    def __init__(self, stated: np.ndarray, sigmoid: bool, n_latent: int, n_hidden: int) -> None:
        super().__init__()
        count, self.sigmoid, self.n_terms = len(stated), sigmoid, 2 if sigmoid else 3
        self.recurrent = nn.GRU(count + 1, n_hidden, batch_first=True)
        self.to_latent = nn.Linear(n_hidden, 2 * n_latent)
        self.hidden = nn.Linear(n_latent, n_hidden)
        self.to_curves = nn.Linear(n_hidden, count * self.n_terms)
        self.log_noise, self.log_longest = (
            nn.Parameter(torch.zeros(count)),
            nn.Parameter(torch.zeros(())),
        )
        self.ends = nn.Parameter(torch.zeros(2, count))  # of the sigmoids, beyond 0 and 1
        self.register_buffer("unit", torch.ones(()))  # of time
        self.register_buffer("usual", torch.zeros(count))
        self.free_ends = torch.tensor(~stated & sigmoid)
        self.gain = 4.0 if sigmoid else 0.5  # so that outputs of order one are plausible curves

    def encode(self, visits: Sequences) -> tuple[Tensor, Tensor]:
        """The mean and log SD of each subject's latent point."""
        inputs = [4 * visits.elapsed[..., None] / self.unit, 4 * (visits.values - self.usual)]
        states = self.recurrent(torch.cat(inputs, dim=2))[0]
        mean, log_sd = self.to_latent(states[torch.arange(len(states)), visits.last]).chunk(2, 1)
        return mean, log_sd

    def decode(self, latent: Tensor) -> Tensor:
        """(subject, outcome, power): the coefficients of polynomials in disease time."""
        raw = self.to_curves(self.hidden(latent).relu()).reshape(len(latent), -1, self.n_terms)
        return self.gain * raw * (2 / self.unit) ** torch.arange(self.n_terms)

    def limits(self) -> tuple[Tensor, Tensor]:
        """The floors and heights."""
        below, above = self.ends * self.free_ends
        return below, 1 + above - below

    def delays(self) -> Tensor:
        return _DELAYS * self.log_longest.exp()

    def misfit(self, visits: Sequences, curves: Tensor, delays: Tensor) -> Tensor:
        """(subject, delay): minus the log-likelihood, up to a constant."""
        age = (visits.elapsed[:, :, None] + delays[:, None])[:, :, None]
        terms = curves[:, None, :, :, None].unbind(3)
        floor, height = self.limits()
        if self.sigmoid:
            expected = floor[:, None] + height[:, None] * (terms[0] + terms[1] * age).sigmoid()
        else:
            expected = terms[0] + (terms[1] + terms[2] * age) * age
        weights = visits.seen * (-2 * self.log_noise).exp() / 2
        squares = ((visits.values[..., None] - expected).square() * weights[..., None]).sum((1, 2))
        return squares + (visits.seen * self.log_noise).sum((1, 2))[:, None]

    def arrays(self) -> Parameters:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    def adopt(self, arrays: Parameters) -> None:
        self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})

    @torch.no_grad()
    def place(self, panel: Panel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each subject's latent mean and SD, and their best delay as a share of the longest."""
        everyone, found = Sequences.of(panel, self.usual.numpy()), []
        for first in range(0, panel.n_subjects, _BATCH):
            visits = everyone.take(np.arange(first, min(first + _BATCH, panel.n_subjects)))
            mean, log_sd = self.encode(visits)
            best = self.misfit(visits, self.decode(mean), self.delays()[None]).argmin(dim=1)
            found.append((mean, log_sd.exp(), _DELAYS[best] + 0.5))
        mean, sd, delay = (torch.cat(part).double().numpy() for part in zip(*found, strict=True))
        return mean, sd, delay

    @torch.no_grad()
    def curves_at(self, latent: np.ndarray) -> np.ndarray:
        return self.decode(torch.tensor(latent, dtype=torch.float32)).flatten(1).double().numpy()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threads slow such small networks down, and would change the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def initialise(network: Network, panel: Panel, longest: float, rng: np.random.Generator) -> None:
    """From our own generator: torch's is shared with other threads."""
    start = {
        name: rng.uniform(-1, 1, value.shape) / np.sqrt(value.shape[-1]) * ("weight" in name)
        for name, value in network.arrays().items()
        if value.ndim
    }
    usual = np.nanmean(panel.values, axis=0)
    start["to_curves.weight"] *= 0.1
    first = start["to_curves.bias"].reshape(panel.n_outcomes, -1)
    first[:, 0], first[:, 1] = usual - 0.5 if network.sigmoid else usual / network.gain, 0.5
    start["log_noise"] = np.log(np.nanstd(panel.values, axis=0) / 2)
    unit = np.array(longest + np.quantile(panel.latest().elapsed, 0.9))
    network.adopt(start | {"usual": usual, "unit": unit, "log_longest": np.array(np.log(longest))})


@_one_thread()
def train(
    network: Network,
    panel: Panel,
    learn_longest: bool,
    max_iter: int,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> tuple[bool, int]:
    """Raise the evidence lower bound by Adam. Returns whether it levelled off, and the steps."""
    everyone, size = Sequences.of(panel, network.usual.numpy()), panel.n_subjects
    weights = [value for name, value in network.named_parameters() if "weight" in name]
    optimiser, rates = (
        torch.optim.Adam(network.parameters(), _RATES[0], foreach=True),
        iter(_RATES[1:]),
    )
    losses: list[float] = []
    best = np.inf
    for step in range(1, max_iter + 1):
        network.log_longest.requires_grad_(learn_longest and step > _HELD)
        visits = everyone.take(rng.permutation(size)[:_BATCH])
        mean, log_sd = network.encode(visits)
        normal = torch.tensor(rng.standard_normal(mean.shape), dtype=torch.float32)
        curves, delays = network.decode(mean + log_sd.exp() * normal), network.delays()
        with torch.no_grad():
            # A draw from the delay's posterior gives the gradient of its sum over all delays.
            evidence = -network.misfit(visits, curves, delays[None])
            chosen = (evidence + torch.tensor(rng.gumbel(size=evidence.shape))).argmax(dim=1)
        divergence = ((mean**2 + (2 * log_sd).exp() - 1) / 2 - log_sd).sum(dim=1).mean()
        prior = sum(w.square().sum() for w in weights) / (2 * _WEIGHT_SD**2)
        prior = prior + network.ends.square().sum() / (2 * END_SD**2)
        misfit = network.misfit(visits, curves, delays[chosen, None]).mean()
        optimiser.zero_grad()
        (misfit + min(1, step / _RAMP) * divergence + prior / size).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 20.0)
        optimiser.step()
        losses.append(float(divergence.detach() - evidence.logsumexp(dim=1).mean()))
        advance(1)
        task_advance.get()(0)
        if step > _HELD and step % _WINDOW == 0:
            recent = float(np.mean(losses[-_WINDOW:]))
            if not np.isfinite(recent):
                raise EngineError("SubLign's training diverged. Look for outliers in the outcomes.")
            if recent > best - _LEVEL:
                if (rate := next(rates, None)) is None:
                    return True, step
                optimiser.param_groups[0]["lr"] = rate
            best = min(best, recent)
    return False, max_iter
