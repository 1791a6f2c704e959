"""Lay the data out for the kernels, and allocate what they work in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.glmm.arrays import EventArrays, OutcomeArrays, part_shapes
from trajecta.glmm.kernels import layout
from trajecta.glmm.kernels.sweep import iterate

_KINDS = {"gaussian": layout.GAUSSIAN, "bernoulli": layout.POLYA_GAMMA}
_NO_PRIOR = layout.Prior._make([np.empty(0)] * 6 + [0.0] * 3)


class Stacked:
    """What the chains of one problem share. ``order`` sorts the outcomes' rows, end to end."""

    def __init__(
        self, outcomes: Sequence[OutcomeArrays], event: EventArrays | None, n_subjects: int = 0
    ) -> None:
        self.outcomes = outcomes
        outcome = np.repeat(np.arange(len(outcomes)), [o.y.size for o in outcomes])
        subject = np.concatenate([o.subject for o in outcomes])
        self.n_subjects = n_subjects or (event.exposure.shape[1] if event else subject.max() + 1)
        # A tile's first visits, then its second ones: neighbouring rows add to different subjects'
        # sums, and those sums stay in cache.
        visit = pd.Series(subject).groupby([outcome, subject]).cumcount().to_numpy()
        self.order = order = np.lexsort((subject, visit, subject // layout.SUBJECT_TILE, outcome))
        widths = [o.design.shape[1] for o in outcomes]
        row_start = np.cumsum([0] + [o.y.size for o in outcomes])
        design = np.zeros((max(widths), subject.size))
        for o, lo, hi in zip(outcomes, row_start, row_start[1:], strict=False):
            design[: o.design.shape[1], lo:hi] = o.design[order[lo:hi] - lo].T
        y, side = self.encoded(outcomes)
        self.offset = self.sorted([o.offset for o in outcomes])
        self.data = layout.Data(
            kind=np.array([_KINDS.get(o.family.name, layout.TUNED) for o in outcomes]),
            likelihood=np.array([o.family.address for o in outcomes], dtype=np.int64),
            rescalable=np.array([o.family.rescalable for o in outcomes]),
            row_start=row_start,
            coefficient_start=np.cumsum([0, *widths]),
            effect_start=np.cumsum([0] + [o.random.size for o in outcomes]),
            shape_start=np.cumsum([0] + [o.family.n_shape for o in outcomes]),
            effect_outcome=np.repeat(np.arange(len(outcomes)), [o.random.size for o in outcomes]),
            effect_column=np.concatenate([o.random for o in outcomes]).astype(np.int64),
            subject=subject[order].astype(np.uint32),
            y=y,
            side=side,
            design=design,
        )
        self.event = event and _event_data(event, len(design))

    def sorted(self, by_outcome: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(by_outcome)[self.order].astype(float)

    def encoded(self, outcomes: Sequence[OutcomeArrays]) -> list[np.ndarray]:
        pairs = [o.family.encode(o.y, o.censored) for o in outcomes]
        return [self.sorted(part) for part in zip(*pairs, strict=True)]

    def rows(self, k: int) -> slice:
        return slice(*self.data.row_start[k : k + 2])


def _event_data(event: EventArrays, width: int) -> dict[str, np.ndarray]:
    link_design = np.zeros((len(event.links), width, *event.exposure.shape))
    for padded, link in zip(link_design, event.links, strict=True):
        padded[: link.design.shape[-1]] = np.moveaxis(link.design, -1, 0)
    return {
        "happened": np.array(event.happened, dtype=float, order="C"),
        "exposure": np.array(event.exposure, dtype=float, order="C"),
        "design": np.array(np.moveaxis(event.design, -1, 0), order="C"),
        "link_outcome": np.array([link.outcome for link in event.links], dtype=np.int64),
        "link_design": link_design,
        "link_offset": np.array([link.offset for link in event.links], order="C"),
    }


@dataclass(eq=False)
class Workspace:
    """One chain's state. With ``effects_only`` the caller sets the population's parameters."""

    stacked: Stacked
    prior: layout.Prior
    state: layout.State
    mixture: layout.Mixture | None
    event: layout.Event | None
    rng: np.random.Generator
    effects_only: bool

    @classmethod
    def allocate(
        cls,
        stacked: Stacked,
        n_classes: int,
        rng: np.random.Generator,
        prior: layout.Prior | None = None,
    ) -> "Workspace":
        data, n = stacked.data, stacked.n_subjects
        q, p = data.effect_start[-1], data.coefficient_start[-1]
        event = stacked.event and _event_state(stacked.event, p, q)
        state = _state(stacked, n_classes, event.hazard.size if event else 0)
        mixture = None
        if n_classes > 1:
            mixture = layout.Mixture(
                member=np.zeros(n, dtype=np.uint32),
                weights=np.full(n_classes, 1 / n_classes),
                means=np.zeros((n_classes, q)),
                before=np.zeros(n, dtype=np.uint32),
                by_class=np.zeros(n_classes),
            )
        return cls(stacked, prior or _NO_PRIOR, state, mixture, event or None, rng, prior is None)

    @property
    def is_exact(self) -> bool:
        """Whether the working model is the true one."""
        tuned = self.stacked.data.kind == layout.TUNED
        return self.event is None and not np.diff(self.stacked.data.row_start)[tuned].any()

    def iterate(
        self, n_draws: int, thin: int, exact: bool = True, turn: int = -1, resumed: bool = False
    ) -> np.ndarray:
        """Return packed draws, with precisions in place of covariances."""
        shapes = part_shapes(self.stacked.outcomes, len(self.state.precision))
        size = sum(map(np.prod, shapes)) + (self.event.hazard.size if self.event else 0)
        draws, corrected = np.zeros((n_draws, size)), exact and not self.is_exact
        plain = self.is_exact and self.mixture is None
        parts = self.stacked.data, self.prior, self.state, self.mixture, self.event
        flags = None if plain else corrected, self.effects_only, turn, resumed
        iterate(*parts, self.rng, draws, thin, *flags)
        return draws


def _state(stacked: Stacked, n_classes: int, n_hazard: int) -> layout.State:
    data, n = stacked.data, stacked.n_subjects
    width, n_rows = data.design.shape
    p, q, n_shape = data.coefficient_start[-1], data.effect_start[-1], data.shape_start[-1]
    kind = np.repeat(data.kind, np.diff(data.row_start))
    return layout.State(
        coefficients=np.zeros(p),
        effects=(effects := np.zeros((q, n))),
        deviations=effects if n_classes == 1 else effects.copy(),
        mask=np.ones(n),
        precision=np.tile(np.eye(q), (n_classes, 1, 1)),
        noise_precision=np.ones(data.kind.size),
        shape=np.zeros(n_shape),
        shape_root=np.zeros((n_shape, n_shape)),
        offset=stacked.offset.copy(),
        eta=np.zeros(n_rows),
        weight=np.ones(n_rows),
        pull=data.y - 0.5 * (kind == layout.POLYA_GAMMA),
        mean_eta=np.zeros(n_rows),
        excess=np.zeros((data.kind.size + 1, n)),
        xwx=np.zeros((p, width + 1)),
        zwx=np.zeros((q, width + 1, n)),
        squares=np.zeros(data.kind.size),
        own_pull=np.zeros((q, n)),
        other_pull=np.zeros((q, n)),
        cholesky=np.zeros((q, q, n)),
        white=np.zeros((q, n)),
        proposal=np.zeros((q, n)),
        proposed_excess=np.zeros((data.kind.size + 1, n)),
        by_row=np.zeros((3, n_rows)),
        waiting=np.zeros(layout.ROW_TILE, dtype=np.uint32),
        by_tile=np.zeros((2, layout.ROW_TILE)),
        # Columns are read four at a time. Rows a power of two apart would evict each other.
        whitened=np.zeros((q, p + 4, layout.SUBJECT_TILE + layout.LANES)),
        by_subject=np.zeros((5, n)),
        matrices=np.zeros((2, p + 4, p + 4)),
        vectors=np.zeros((4, max(p, n_shape, n_hazard) + 1)),
    )


def _event_state(shared: dict[str, np.ndarray], p: int, q: int) -> layout.Event:
    n_links, n_nodes, n = shared["link_offset"].shape
    size = len(shared["design"]) + n_links
    return layout.Event(
        **shared,
        prior_mean=np.zeros(size),
        prior_precision=np.ones(size),
        hazard=np.zeros(size),
        root=np.eye(size),
        tilt=np.zeros((q, n)),
        coefficient_tilt=np.zeros(p),
        seen=np.full(p, np.nan),
        base=np.zeros((n_nodes, n)),
        load=np.zeros((q, n_nodes, n)),
        links=np.zeros((n_links, n_nodes, n)),
        log_hazard=np.zeros(n),
    )
