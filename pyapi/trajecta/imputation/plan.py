"""Which variables predict which. Variables come in visiting order, those with fewest gaps first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trajecta.imputation.arrays import Event, Rows, Target
from trajecta.imputation.kernels import regress
from trajecta.imputation.linear import factor_of

_DERIVED = 1e-3  # the unexplained share of variance below which a column restates others
_SPARE_ROWS = 5  # fewer residual degrees of freedom could give such a fit by chance


@dataclass(frozen=True, eq=False)
class Plan:
    targets: list[Target]
    predictors: list[list[int]]  # for any pattern of gaps
    training_predictors: list[list[int]]
    totals: list[list[int]]  # derived from each variable, so predictors only where observed
    events: list[Event]
    feedback: bool  # without it, every round of a chain is a fresh draw, and one is enough


class _Evidence:
    def __init__(self, targets: Sequence[Target], rows: Rows) -> None:
        self.targets, self.rows, self.gaps = targets, rows, np.isnan(rows.values)
        gaps = self.gaps.astype(float)
        shared = gaps @ gaps.T
        self.within = shared == shared.diagonal()[:, None]  # [j, k]: k is missing wherever j is

    def sources(self, k: int) -> tuple[int, ...]:
        """The columns of which ``k`` is a linear function, if it is missing wherever they are."""
        seen, earlier = ~self.gaps[k], np.flatnonzero(self.within[:k, k]).tolist()
        owner = np.repeat(earlier, [self.targets[j].width for j in earlier])
        if self.targets[k].kind != "numeric" or seen.all() or not earlier:
            return ()
        if seen.sum() <= len(owner) + _SPARE_ROWS:
            return ()
        x = np.vstack([self.targets[j].terms(self.rows.values[j, seen]) for j in earlier])
        lower = factor_of(x, self.rows.values[k, seen])
        tolerance = _DERIVED * np.sum(lower[-1, 1:] ** 2)
        if lower[-1, -1] ** 2 > tolerance:
            return ()
        slopes = regress(lower, len(x) + 1, np.zeros(len(x) + 1))[1:]
        return tuple(np.unique(owner[slopes**2 * seen.sum() > tolerance]).tolist())

    @cached_property
    def _scaled_terms(self) -> list[np.ndarray]:
        scaled = []
        for target, values, gaps in zip(self.targets, self.rows.values, self.gaps, strict=True):
            terms = target.terms(values)
            terms = np.where(gaps, 0, terms - terms[:, ~gaps].mean(axis=1, keepdims=True))
            scaled.append(terms / np.linalg.norm(terms, axis=1, keepdims=True))
        return scaled

    def affordable(self, j: int, candidates: list[int]) -> list[int]:
        """At most one term per two observed values, the most correlated columns first."""
        subject, timed, target = self.rows.subject, self.rows.time is not None, self.targets[j]
        seen = ~self.gaps[j]
        room = seen.sum() // 2
        if subject is not None and target.per_patient:
            room = len(np.unique(subject[seen])) // 2

        def cost(k: int) -> int:
            """In a visit table a column also enters by its patient's mean, or with time."""
            other = self.targets[k]
            if subject is None or (target.per_patient and other.per_patient):
                return other.width
            return other.width * (2 if timed or target.per_patient == other.per_patient else 1)

        if sum(map(cost, candidates)) <= room:
            return candidates
        terms, kept = self._scaled_terms, []
        for k in sorted(candidates, key=lambda k: -np.abs(terms[k] @ terms[j].T).max().round(9)):
            if cost(k) <= room:
                kept.append(k)
                room -= cost(k)
        return sorted(kept)


def make_plan(targets: Sequence[Target], rows: Rows, chosen: Mapping[int, list[int]]) -> Plan:
    """``chosen`` holds the predictors that the user named."""
    evidence, everything = _Evidence(targets, rows), range(len(targets))
    targets, events, derived = list(targets), [], {}
    # A total and its items would only confirm each other's starting values, for ever.
    for k in everything:
        if k not in chosen and (sources := evidence.sources(k)):
            derived[k] = sources
            targets[k] = replace(targets[k], method=targets[k].method or "norm")
            events.append(Event(k, "Predicts no other column, being a linear function of", sources))

    predictors = []
    for j in everything:
        wanted = chosen.get(j, [k for k in everything if k != j and k not in derived])
        predictors.append(evidence.affordable(j, wanted))
        dropped = tuple(sorted(set(wanted) - set(predictors[j])))
        if dropped and evidence.gaps[j].any():
            events.append(Event(j, "Too few observed values to be predicted from", dropped))

    # Columns that are missing together are drawn jointly, each given only those before it.
    # That would lose what a later column says at the patient's other visits.
    whole = np.array([rows.subject is None or target.per_patient for target in targets], dtype=bool)
    together = evidence.within & evidence.within.T & whole
    training = [
        [k for k in predictors[j] if not (k > j and together[j, k] and j in predictors[k])]
        for j in everything
    ]
    incomplete = evidence.gaps.any(axis=1)
    feedback = any(k > j for j in everything if incomplete[j] for k in training[j])
    totals = [[k for k in derived if j in derived[k] and j not in chosen] for j in everything]
    return Plan(targets, predictors, training, totals, events, feedback)
