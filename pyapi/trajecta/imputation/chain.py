"""Chained equations, with any engine's way of fitting one variable."""

from collections.abc import Callable, Sequence

import numpy as np

from trajecta.imputation.arrays import Fit, Imputation, Rows, Target
from trajecta.imputation.kernels import gather
from trajecta.imputation.native import fit_native
from trajecta.imputation.patients import MixedModel, Patients, carried_beyond_donors
from trajecta.imputation.plan import Plan
from trajecta.inference.threads import Advance

_NEW_ROW_ROUNDS = 4  # per training round: the models are fixed, so rounds are cheap

Model = Callable[["Chain", np.random.Generator], np.ndarray]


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

    def places(self, variables: Sequence[int]) -> np.ndarray:
        """Where their terms lie among all terms."""
        return np.array([place for k in variables for place in self.spans[k]], dtype=int)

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

    def _design(self, j: int, predictors: Sequence[int], patients: Patients) -> np.ndarray:
        """In a visit table, the terms that predict variable ``j``, for each of its units."""
        frame = self.frame
        constants = [k for k in predictors if frame.targets[k].per_patient]
        constant = self.terms[frame.places(constants)]
        varying = self.terms[frame.places([k for k in predictors if k not in constants])]
        means = patients.means(varying)
        if frame.targets[j].per_patient:
            slopes = [patients.slopes(varying)] if patients.timed else []
            return np.vstack([constant[:, patients.first_row], means, *slopes])
        trends = [patients.time, constant * patients.time] if patients.timed else []
        return np.vstack([varying, constant, means[:, patients.subject], *trends])

    def _terms_at(self, j: int, predictors: Sequence[int], units: np.ndarray) -> np.ndarray:
        if patients := self.frame.patients:
            return self._design(j, predictors, patients).take(units, axis=1)
        return gather(self.terms, self.frame.places(predictors), units)

    def learn(self, j: int, predictors: Sequence[int], fit: Fit, rng: np.random.Generator) -> Model:
        """Draw a model from this chain's observed values. It can impute any chain's gaps."""
        frame, target = self.frame, self.frame.targets[j]
        if frame.patients and not target.per_patient:
            return self._learn_from_visits(j, predictors, fit, rng)
        x = self._terms_at(j, predictors, frame.seen[j])
        # Not every engine can do without predictors.
        draw = (fit if len(x) else fit_native)(x, frame.observed(j), target, rng)
        return lambda chain, rng: draw(chain._terms_at(j, predictors, chain.frame.unseen[j]), rng)

    def _learn_from_visits(
        self, j: int, predictors: Sequence[int], fit: Fit, rng: np.random.Generator
    ) -> Model:
        """The patient's own effects, drawn from mixed models, join the predictors."""
        frame, target = self.frame, self.frame.targets[j]
        mixed: list[MixedModel] = []

        def terms_and_effects(chain: Chain, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            seen, patients = ~chain.frame.gaps[j], chain.frame.patients
            assert patients
            x, responses = chain._design(j, predictors, patients), target.responses(chain.values[j])
            if not mixed:  # the first call, which is on the training rows
                mixed.extend(MixedModel.draw(x, y, seen, patients, rng) for y in responses)
            pairs = zip(mixed, responses, strict=True)
            return x, np.array([model.effect(x, y, seen, patients, rng) for model, y in pairs])

        own, y = terms_and_effects(self, rng), frame.observed(j)
        known, effects = (part.take(frame.seen[j], axis=1) for part in own)
        scale = np.sqrt(np.mean(effects**2, axis=1, keepdims=True))
        draw = fit(np.vstack([known, effects / scale]), y, target, rng)
        y_expected = mixed[0].fixed(known) + effects[0]

        def impute(chain: Chain, rng: np.random.Generator) -> np.ndarray:
            parts = own if chain is self else terms_and_effects(chain, rng)
            x, effects = (part.take(chain.frame.unseen[j], axis=1) for part in parts)
            drawn = draw(np.vstack([x, effects / scale]), rng)
            if target.kind != "numeric" or target.method:
                return drawn
            expected = mixed[0].fixed(x) + effects[0]
            return carried_beyond_donors(drawn, expected, y, y_expected, target)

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

    def learn(j: int) -> Model:
        plain = trained.learn(j, plan.predictors[j], fit, rngs[j])
        if not (totals := plan.totals[j]):
            return plain
        informed = trained.learn(j, sorted(plan.predictors[j] + totals), fit, rngs[j])
        unknown = frame.by_unit(j, frame.gaps[totals].any(axis=0))[frame.unseen[j]]
        return lambda chain, rng: np.where(unknown, plain(chain, rng), informed(chain, rng))

    models = {j: learn(j) for j in frame.incomplete}
    _start(chain, trained, plan, rngs)
    for _ in range(rounds * _NEW_ROW_ROUNDS if len(models) > 1 else 1):
        for j, impute in models.items():
            chain.fill(j, impute(chain, rngs[j]))
    return chain.values[frame.gaps]
