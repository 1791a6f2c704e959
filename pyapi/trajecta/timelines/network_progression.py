"""The progression model with a dynamical system on a network (Garbarino and Lorenzi 2019)."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trajecta.errors import SettingError
from trajecta.inference.randomness import RandomState
from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.fit import Fit
from trajecta.timelines.gp_basis import rough_weight_sds
from trajecta.timelines.gp_course import ProcessCourse, ShiftCourse
from trajecta.timelines.gp_family import fit_process
from trajecta.timelines.gp_progression import GPProgression
from trajecta.timelines.network_dynamics import DYNAMICS, Connections, Network, NetworkFamily
from trajecta.timelines.panel import Panel
from trajecta.timelines.specification import Specification
from trajecta.timelines.training import Ranges, TrainingData

# The system smooths the curves. A kernel too stiff to follow its solutions would bias the rates
# toward those whose solutions are smoother.
_KERNEL = rough_weight_sds(0.3, 0.17, 62)[None]
_MAX_REGIONS = 20  # the time grows with the cube of their number
_LARGEST_DIP = 0.1  # of an outcome's range, in a curve that still counts as monotone


class NetworkProgression(GPProgression):
    """As :class:`GPProgression`, with curves that obey a system of spread between regions.

    Parameters
    ----------
    outcomes
        One per region, such as its amyloid load.
    network
        The strength of each connection, in any unit: a symmetric table labelled by outcome, or
        ``{"a": {"b": 1.0}}``. Each connected pair has its own rate of transfer, which the prior
        holds near a multiple of its strength.
    dynamics
        ``"diffusion"``; ``"reaction_diffusion"``, which adds logistic growth; or ``"acp"``, in
        which a region passes pathology on above one threshold and saturates at another.
    slack
        The SD by which a curve's slope may depart from the system's, in ranges of the outcome per
        half of the timeline.
    levels
        By outcome, its values with no pathology and at saturation, which measurements may stray
        beyond. They default to ``ranges``. Reaction-diffusion can do without: it estimates them.
    subject, time, random_slopes, ranges, max_iter, n_jobs, progress
        See :class:`GPProgression`.
    """

    def __init__(
        self,
        outcomes: str | Sequence[str],
        network: Connections,
        *,
        subject: str = "id",
        time: str = "time",
        dynamics: str = "reaction_diffusion",
        levels: Ranges = None,
        slack: float = 0.05,
        random_slopes: bool = True,
        ranges: Ranges = None,
        max_iter: int = 500,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        super().__init__(
            outcomes,
            subject=subject,
            time=time,
            random_slopes=random_slopes,
            ranges=ranges,
            max_iter=max_iter,
            random_state=random_state,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.network = network
        self.dynamics = dynamics
        self.levels = levels
        self.slack = slack

    def check(self, visits: pd.DataFrame) -> TrainingData:
        if self.dynamics not in DYNAMICS:
            raise SettingError(f"dynamics must be one of {list(DYNAMICS)}, not {self.dynamics!r}.")
        if not (isinstance(self.slack, Real) and 0 < self.slack < np.inf):
            raise SettingError(f"slack must be a number above zero, not {self.slack!r}.")
        data = super().check(visits)
        if (count := len(data.specification.names)) > _MAX_REGIONS:
            raise SettingError(
                f"There are {count} regions, and the limit is {_MAX_REGIONS}. Merge them into "
                "lobes, or average the two hemispheres."
            )
        Network.read(self.network, data.specification.names)
        unknown = np.isnan(self._levels(data.specification)).any()
        if unknown and self.dynamics != "reaction_diffusion":
            raise SettingError(
                f"With dynamics={self.dynamics!r} the outcomes' scales cannot be learned. Give "
                "each one's values with no pathology and at saturation in `levels`."
            )
        # A region may lose pathology, so its direction is no concern once its scale is known.
        known = tuple(repr(name) for name in self.levels or {})
        data.warnings[:] = [text for text in data.warnings if not text.startswith(known)]
        return data

    def _levels(self, spec: Specification) -> np.ndarray:
        levels = np.where(spec.stated[:, None], [0.0, 1.0], np.nan)
        if not isinstance(self.levels, Mapping | None):
            raise SettingError("levels must map outcomes to two values, such as {'a': (1.0, 2.5)}.")
        for name, ends in (self.levels or {}).items():
            k = spec.place_of(name)
            if np.shape(ends) != (2,) or not all(isinstance(end, Real) for end in ends):
                raise SettingError(f"The levels of {name!r} must be two numbers, not {ends!r}.")
            levels[k] = (np.array(ends) - spec.origins[k]) / spec.spans[k]
            if not 0 < np.ptp(levels[k]) < np.inf:
                raise SettingError(f"The levels of {name!r} must be finite, and differ.")
        return levels

    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit:
        family_of = partial(
            NetworkFamily,
            panel,
            slopes=bool(self.random_slopes),
            network=Network.read(self.network, spec.names),
            dynamics=self.dynamics,
            slack=self.slack,
            levels=self._levels(spec),
        )
        return fit_process(panel, family_of, _KERNEL, rng, self.max_iter, self.progress)

    def _course(self, parameters: Parameters) -> Course:
        return ProcessCourse(parameters, monotone=False)

    def time_to_reach(
        self, history: pd.DataFrame, outcome: str, *arguments: Any, **options: Any
    ) -> pd.DataFrame:
        """As for every latent-time model, if this region's curve is monotone."""
        place = self._fitted().place_of(outcome)
        curve = ShiftCourse(self._fit.estimate).curves[place]
        if (np.maximum.accumulate(curve) - curve).max() > _LARGEST_DIP:
            raise SettingError(
                f"The curve of {outcome!r} does not only advance, so it may pass a value twice. "
                "Use forecast."
            )
        return super().time_to_reach(history, outcome, *arguments, **options)

    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec, rows = self.specification_, {}
        for edge, (a, b) in enumerate(Network.read(self.network, spec.names).ends.T):
            label = f"transfer({spec.names[a]},{spec.names[b]})"
            rows[label] = draws["transfer"][:, edge] / spec.time_scale
        if "growth" in draws:
            rows["growth"] = draws["growth"][:, 0] / spec.time_scale
        for kind in ("trigger", "plateau") if "plateau" in draws else ():
            values = spec.origins + spec.spans * (draws["floor"] + draws["height"] * draws[kind])
            rows |= {f"{kind}({n})": own for n, own in zip(spec.names, values.T, strict=True)}
        return rows | super()._describe(draws)

    def to_state(self) -> dict[str, Any]:
        state, given = super().to_state(), pd.DataFrame(self.network)
        state["settings"]["network"] = {n: own.dropna().to_dict() for n, own in given.items()}
        return state
