"""Chained equations, with any engine's way of fitting one variable."""

from collections.abc import Callable, Sequence

import numpy as np

from trajecta.imputation.arrays import Fit, Imputation, Rows, Target
from trajecta.imputation.native import fit_native
from trajecta.imputation.patients import MixedModel, Patients, carried_beyond_donors
from trajecta.imputation.plan import Plan
from trajecta.inference.threads import Advance

_NEW_ROW_ROUNDS = 4  # per training round: the models are fixed, so rounds are cheap


class Frame:
    """What all chains over one table share. A unit is a row, or a patient for their constants."""

    def __init__(self, targets: Sequence[Target], rows: Rows) -> None:
        self.targets, self.values, self.gaps = targets, rows.values, np.isnan(rows.values)
        self.patients = None if rows.subject is None else Patients(rows.subject, rows.time)
        self.incomplete = np.flatnonzero(self.gaps.any(axis=1)).tolist()
        ends = np.cumsum([target.width for target in targets], dtype=int)
        self.spans = [range(end - t.width, end) for t, end in zip(targets, ends, strict=True)]
        unit_gaps = [self.by_unit(j, gaps) for j, gaps in enumerate(self.gaps)]
        self.seen = [np.flatnonzero(~gaps) for gaps in unit_gaps]
        self.unseen = [np.flatnonzero(gaps) for gaps in unit_gaps]

    def by_unit(self, j: int, by_row: np.ndarray) -> np.ndarray:
        if self.patients and self.targets[j].per_patient:
            return by_row[self.patients.first_row]
        return by_row

    def observed(self, j: int) -> np.ndarray:
        return self.by_unit(j, self.values[j])[self.seen[j]]


class Chain:
    """One table's current values."""

    def __init__(self, frame: Frame, filled: np.ndarray | float = 0.0) -> None:
        self.frame, self.values = frame, frame.values.copy()
        self.values[frame.gaps] = filled
        self.terms = np.vstack([*map(Target.terms, frame.targets, self.values)])

    def fill(self, j: int, drawn: np.ndarray) -> None:
        frame, rows = self.frame, self.frame.unseen[j]
        if frame.patients and frame.targets[j].per_patient:
            rows = np.flatnonzero(frame.gaps[j])
            drawn = drawn[np.searchsorted(frame.unseen[j], frame.patients.subject[rows])]
        self.values[j, rows] = drawn
        self.terms[frame.spans[j].start : frame.spans[j].stop, rows] = frame.targets[j].terms(drawn)

    def design(self, j: int, predictors: Sequence[int]) -> np.ndarray:
        """The terms that predict variable ``j``, for each of its units."""
        frame, patients = self.frame, self.frame.patients

        def terms_of(per_patient: bool) -> np.ndarray:
            members = (k for k in predictors if frame.targets[k].per_patient == per_patient)
            return self.terms[[place for k in members for place in frame.spans[k]]]

        varying = terms_of(per_patient=False)
        if patients is None:
            return varying
        constant, means = terms_of(per_patient=True), patients.means(varying)
        if frame.targets[j].per_patient:
            slopes = [patients.slopes(varying)] if patients.timed else []
            return np.vstack([constant[:, patients.first_row], means, *slopes])
        trends = [patients.time, constant * patients.time] if patients.timed else []
        return np.vstack([varying, constant, means[:, patients.subject], *trends])

    def learn(
        self, j: int, predictors: Sequence[int], fit: Fit, rng: np.random.Generator
    ) -> Callable[["Chain", np.random.Generator], np.ndarray]:
        """Draw a model from this chain's observed values. It can impute any chain's gaps."""
        frame, target = self.frame, self.frame.targets[j]
        x = self.design(j, predictors)
        mixed: list[MixedModel] = []

        def effects(chain: Chain, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            seen, patients = ~chain.frame.gaps[j], chain.frame.patients
            assert patients
            pairs = zip(mixed, target.responses(chain.values[j]), strict=True)
            return np.array([model.effect(x, y, seen, patients, rng) for model, y in pairs])

        if frame.patients and not target.per_patient:
            seen, responses = ~frame.gaps[j], target.responses(self.values[j])
            mixed += [MixedModel.draw(x, y, seen, frame.patients, rng) for y in responses]
            own = effects(self, x, rng)
            scale = np.sqrt(np.mean(own[:, seen] ** 2, axis=1, keepdims=True))
            x = np.vstack([x, own / scale])
        if not len(x):  # nothing to learn from, which not every engine can bear
            fit = fit_native
        known, y = x.take(frame.seen[j], axis=1), frame.observed(j)
        draw = fit(known, y, target, rng)

        def impute(chain: Chain, rng: np.random.Generator) -> np.ndarray:
            terms = x if chain is self else chain.design(j, predictors)
            if mixed and chain is not self:
                terms = np.vstack([terms, effects(chain, terms, rng) / scale])
            terms = terms.take(chain.frame.unseen[j], axis=1)
            drawn = draw(terms, rng)
            if mixed and target.kind == "numeric" and target.method is None:
                new, old = (mixed[0].fixed(t[:-1]) + t[-1] * scale[0] for t in (terms, known))
                return carried_beyond_donors(drawn, new, y, old, target)
            return drawn

        return impute


def _start(chain: Chain, teacher: Chain, plan: Plan, rngs: Sequence[np.random.Generator]) -> None:
    """Draw each variable given those before it, which starts much nearer than random values do."""
    if len(chain.frame.incomplete) > 1:
        for j in chain.frame.incomplete:
            earlier = [k for k in plan.predictors[j] if k < j]
            chain.fill(j, teacher.learn(j, earlier, fit_native, rngs[j])(chain, rngs[j]))


def started_chain(frame: Frame, plan: Plan, rng: np.random.Generator) -> Chain:
    chain = Chain(frame)
    _start(chain, chain, plan, [rng] * len(plan.targets))
    return chain


def run_chain(
    frame: Frame, plan: Plan, fit: Fit, rounds: int, rng: np.random.Generator, advance: Advance
) -> Imputation:
    chain = started_chain(frame, plan, rng)
    trace = np.full((len(plan.targets), rounds, 2), np.nan)
    for iteration in range(rounds):
        for j in frame.incomplete:
            drawn = chain.learn(j, plan.training_predictors[j], fit, rng)(chain, rng)
            chain.fill(j, drawn)
            centred = drawn - (mean := drawn.sum() / len(drawn))
            trace[j, iteration] = mean, np.sqrt(centred @ centred / len(drawn))
        advance(1)
    return Imputation(chain.values[frame.gaps], trace)


def impute_new_rows(
    frame: Frame, trained: Chain, plan: Plan, fit: Fit, rounds: int, seed: Sequence[int]
) -> np.ndarray:
    """Each variable has its own seed, so its model is the same whatever the new rows hold."""
    chain = Chain(frame)
    rngs = np.random.default_rng(seed).spawn(len(plan.targets))
    models = {j: trained.learn(j, plan.predictors[j], fit, rngs[j]) for j in frame.incomplete}
    _start(chain, trained, plan, rngs)
    for _ in range(rounds * _NEW_ROW_ROUNDS if len(models) > 1 else 1):
        for j, impute in models.items():
            chain.fill(j, impute(chain, rngs[j]))
    return chain.values[frame.gaps]
