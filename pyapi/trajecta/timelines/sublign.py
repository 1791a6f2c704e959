"""SubLign: subtypes and delayed entry, learned together (Chen, Krishnan and Sontag 2022)."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.cluster import KMeans

from trajecta.errors import SettingError
from trajecta.inference.randomness import RandomState
from trajecta.progress import progress_bar
from trajecta.settings import require_count
from trajecta.timelines.base import Timeline
from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.fit import Fit
from trajecta.timelines.optimiser import N_DRAWS
from trajecta.timelines.panel import Panel
from trajecta.timelines.request import read_request
from trajecta.timelines.specification import Specification
from trajecta.timelines.starts import sketch
from trajecta.timelines.sublign_course import DelayedCourse
from trajecta.timelines.sublign_population import draw_population, moments, separation, soften
from trajecta.timelines.training import Ranges, TrainingData

if TYPE_CHECKING:
    from trajecta.timelines.sublign_network import Network

_DRAWS_PER_SUBJECT = 16
_DISTINCT = 0.5
_ALIKE = (
    "The data hardly tell some subtypes apart, so they may be parts of one, and their curves may "
    "be off by more than the intervals say. Try a lower n_subtypes."
)


class SubLign(Timeline):
    """Subtypes with curves of their own, among subjects who enter at unknown points of the disease.

    A recurrent network encodes each subject's visits as a latent point, which another decodes
    into curves. The points are then clustered. Fitting and ``encode`` need PyTorch.

    Parameters
    ----------
    outcomes, subject, time, ranges, n_jobs, progress
        See :class:`Timeline`. Only the time since a subject's first visit is used.
    n_subtypes
        The number of clusters. They are numbered from the largest.
    curve
        ``"sigmoid"`` or ``"quadratic"``.
    max_delay
        Subjects enter at any time up to this long after the timeline's start, all equally likely.
        By default it is learned.
    n_latent, n_hidden
        The sizes of the latent point and of the networks' layers.
    max_iter
        The cap on training steps. A fit that reaches it is flagged.
    """

    subtypes_share_stages = True  # so their curves can be drawn on one axis of disease age

    def __init__(
        self,
        outcomes: str | Sequence[str],
        *,
        subject: str = "id",
        time: str = "time",
        n_subtypes: int = 2,
        curve: str = "sigmoid",
        max_delay: float | None = None,
        n_latent: int = 3,
        n_hidden: int = 24,
        ranges: Ranges = None,
        max_iter: int = 5000,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.outcomes = outcomes
        self.subject = subject
        self.time = time
        self.n_subtypes = n_subtypes
        self.curve = curve
        self.max_delay = max_delay
        self.n_latent = n_latent
        self.n_hidden = n_hidden
        self.ranges = ranges
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def check(self, visits: pd.DataFrame) -> TrainingData:
        if self.curve not in ("sigmoid", "quadratic"):
            raise SettingError(f"curve must be 'sigmoid' or 'quadratic', not {self.curve!r}.")
        for name in ("n_subtypes", "n_latent", "n_hidden"):
            require_count(name, getattr(self, name), 1)
        longest = 1 if self.max_delay is None else self.max_delay
        if not (isinstance(longest, Real) and 0 < longest < np.inf):
            raise SettingError(f"max_delay must be a time above zero, or None, not {longest!r}.")
        data = super().check(visits)
        if self.n_subtypes > (most := data.panel.n_subjects // 5):
            raise SettingError(f"A subtype needs five subjects. Lower n_subtypes to {most}.")
        return data

    def _network(self) -> "Network":
        from trajecta.timelines.sublign_network import Network

        stated = self.specification_.stated
        return Network(stated, self.curve == "sigmoid", self.n_latent, self.n_hidden)

    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit:
        from trajecta.timelines.sublign_network import initialise, train

        network = self._network()
        if self.max_delay is None:
            spread = np.std(panel.entry - sketch(panel, self.curve == "sigmoid").onset)
            longest = max(np.sqrt(12) * spread, 0.1)
        else:
            longest = self.max_delay / spec.time_scale
        initialise(network, panel, longest, rng)
        with progress_bar("Training", self.max_iter, self.progress) as bar:
            verdict = train(network, panel, self.max_delay is None, self.max_iter, rng, bar.advance)
        estimate, memberships = soften(self._course(self._clustered(network, panel, rng)), panel)
        order = np.argsort(-estimate["log_shares"], kind="stable")
        for name in ("log_shares", "centre", "covariance", "clusters"):
            estimate[name] = estimate[name][order]
        course, free = self._course(estimate), (network.free_ends.numpy(), self.max_delay is None)
        draws = draw_population(course, panel, memberships[:, order], *free, N_DRAWS, rng)
        notes = ["Intervals take the trained network as given. Refit with other seeds to test it."]
        if separation(memberships) < _DISTINCT:
            notes.insert(0, _ALIKE)
        if not verdict[0]:
            notes.insert(0, f"NOT CONVERGED: still learning at step {verdict[1]}. Raise max_iter.")
        return Fit(estimate, draws, *verdict, "variational inference and k-means", notes=notes)

    def _clustered(self, network: "Network", panel: Panel, rng: np.random.Generator) -> Parameters:
        """Each subtype's decoded curves are summed up by their mean and covariance."""
        means, sds, _ = network.place(panel)
        clusters = KMeans(self.n_subtypes, n_init=10, random_state=rng.integers(2**31)).fit(means)
        sizes = np.bincount(clusters.labels_, minlength=self.n_subtypes)
        if not sizes.all():
            raise SettingError(
                "The network sees fewer kinds of subject than that. Lower n_subtypes."
            )
        found = []
        for label in range(self.n_subtypes):
            own = np.flatnonzero(clusters.labels_ == label).repeat(_DRAWS_PER_SUBJECT)
            found.append(moments(network.curves_at(rng.normal(means[own], sds[own]))))
        centres, covariances = zip(*found, strict=True)
        arrays = network.arrays()
        floor, height = (part.detach().double().numpy() for part in network.limits())
        return arrays | {
            "log_shares": np.log(sizes / sizes.sum()),
            "centre": np.array(centres),
            "covariance": np.array(covariances),
            "noise": np.diag(np.exp(2 * arrays["log_noise"].astype(float))),
            "longest": np.array(np.exp(float(arrays["log_longest"]))),
            "floor": floor,
            "height": height,
            "clusters": clusters.cluster_centers_,
        }

    def _course(self, parameters: Parameters) -> DelayedCourse:
        return DelayedCourse(parameters, self.curve == "sigmoid")

    def encode(self, visits: pd.DataFrame) -> pd.DataFrame:
        """By subject, the paper's own answer: the encoder's point, the nearest cluster, and the
        delay that fits best.

        The encoder has seen only whole follow-ups, and gives no uncertainty. So ``stage`` and
        ``forecast`` weigh each subtype's curves against the visits instead.
        """
        spec, estimate, network = self._fitted(), self._fit.estimate, self._network()
        network.adopt(estimate)
        request = read_request(spec, visits)
        means, _, delay = network.place(request.history)
        distances = np.linalg.norm(means[:, None] - estimate["clusters"], axis=2)
        found = {
            "subtype": distances.argmin(axis=1) + 1,
            "delay": delay * estimate["longest"] * spec.time_scale,
        }
        return self._by_subject(request, found | {f"z_{d}": z for d, z in enumerate(means.T, 1)})

    def time_to_reach(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """As for every latent-time model, with sigmoid curves."""
        if self.curve != "sigmoid":
            raise SettingError("A quadratic may pass a value twice. Use curve='sigmoid'.")
        return super().time_to_reach(*arguments, **options)

    def _individual(
        self, course: Course, panel: Panel, effects: np.ndarray
    ) -> dict[str, np.ndarray]:
        assert isinstance(course, DelayedCourse)
        return {"delay": course.delays(effects) * self.specification_.time_scale}

    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec, rows = self.specification_, {}
        for c in range(self.n_subtypes):
            label = f"[subtype {c + 1}]"
            terms = draws["centre"][:, c, 1:].reshape(len(draws["centre"]), len(spec.names), -1)
            value, rate = terms[:, :, 0], terms[:, :, 1]
            if self.curve == "sigmoid":
                rate = draws["height"] * rate * expit(value) * expit(-value)
                value = draws["floor"] + draws["height"] * expit(value)
            rows[f"share{label}"] = np.exp(draws["log_shares"][:, c])
            for k, (name, span) in enumerate(zip(spec.names, spec.spans, strict=True)):
                rows[f"value({name}){label}"] = spec.origins[k] + span * value[:, k]
                rows[f"rate({name}){label}"] = span * rate[:, k] / spec.time_scale
        return rows | self._noise_rows(draws)
