"""Differential-equation models, with a polynomial or a Gaussian process (Oxtoby et al. 2018)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from trajecta.cohort.future import Times, read_times
from trajecta.errors import DataError, SettingError
from trajecta.inference.randomness import RandomState
from trajecta.settings import require_count, require_level
from trajecta.timelines import phase_plane
from trajecta.timelines.base import Timeline
from trajecta.timelines.course import Course, Parameters, diagonal, population
from trajecta.timelines.fit import Fit
from trajecta.timelines.optimiser import N_DRAWS
from trajecta.timelines.panel import Panel
from trajecta.timelines.phase_plane import Flow, FlowCourse
from trajecta.timelines.phase_regression import LEAST_SPARE, Lines, fit_rate
from trajecta.timelines.specification import Specification
from trajecta.timelines.training import Ranges, TrainingData

_LEAST_LINES = 5


class DifferentialEquationModel(Timeline):
    """Each outcome's rate of change depends on its value. Integrating that gives its long course.

    Each subject supplies their mean value and their slope, one outcome at a time. Disease age is
    the time since the anchors.

    Parameters
    ----------
    outcomes, subject, time, ranges, n_jobs, progress
        See :class:`Timeline`.
    rate
        ``"gp"`` for a Gaussian process, or ``"polynomial"``.
    degree
        Of the polynomial. With 2, the course is a logistic curve.
    anchors
        For every outcome, its value at disease age 0, such as its mean at diagnosis. By default,
        they are one quantile of the cohort at which all outcomes are changing.
    """

    def __init__(
        self,
        outcomes: str | Sequence[str],
        *,
        subject: str = "id",
        time: str = "time",
        rate: str = "gp",
        degree: int = 2,
        anchors: Mapping[str, float] | None = None,
        ranges: Ranges = None,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.outcomes = outcomes
        self.subject = subject
        self.time = time
        self.rate = rate
        self.degree = degree
        self.anchors = anchors
        self.ranges = ranges
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def _degree(self) -> int | None:
        return self.degree if self.rate == "polynomial" else None

    def check(self, visits: pd.DataFrame) -> TrainingData:
        if self.rate not in ("gp", "polynomial"):
            raise SettingError(f"rate must be 'gp' or 'polynomial', not {self.rate!r}.")
        require_count("degree", self.degree, 0)
        data = super().check(visits)
        names, anchors = data.specification.names, self.anchors
        if anchors is not None and not (
            isinstance(anchors, Mapping)
            and set(anchors) == set(names)
            and all(isinstance(value, Real) for value in anchors.values())
        ):
            raise SettingError(f"anchors must give a number for each of {names}, or be left out.")
        for k, (name, count) in enumerate(data.counts["subjects"].items()):
            lines = Lines.of(data.panel, k)
            if lines.value.size < _LEAST_LINES or not np.ptp(lines.value):
                raise DataError(
                    f"Outcome {name!r} has a slope in {lines.value.size} subject(s), and its rate "
                    f"needs {_LEAST_LINES} with different values. Add follow-up visits, leave it "
                    "out, or use CourseMap.",
                    name,
                )
            if once := count - lines.value.size:
                data.notes.append(f"{once} subject(s) have {name} at one time, so give no rate.")
            if lines.spare < LEAST_SPARE:
                data.warnings.append(
                    f"Hardly anyone has {name!r} three times, so its noise cannot be told from "
                    "differences in rate. It is all taken as noise, and distant forecasts may be "
                    "too sure."
                )
        return data

    def _estimate(self, panel: Panel, spec: Specification, rng: np.random.Generator) -> Fit:
        count = panel.n_outcomes
        lines = [Lines.of(panel, k) for k in range(count)]
        fits = [fit_rate(own, self._degree) for own in lines]
        noise, scatter = np.empty((2, 1 + N_DRAWS, count))
        weights = []
        for k, own in enumerate(fits):
            noise[:, k] = own.noise * np.append(1, own.spare / rng.chisquare(own.spare, N_DRAWS))
            drawn, scatter[:, k] = own.regression.draw(N_DRAWS, rng)
            weights.append(drawn)
        centre, at_entry = _entry_values(panel, noise[0])
        covariance = diagonal(
            np.hstack([np.zeros_like(scatter), scatter, np.ones((len(noise), 1))])
        )
        covariance[:, :count, :count] = at_entry
        centres = np.tile(np.append(centre, np.zeros(count + 1)), (1 + N_DRAWS, 1))
        stacked = population(centres, covariance, diagonal(noise))
        stacked["weights"] = np.stack(weights, axis=1)
        spans = np.array([own.span for own in fits])
        flows = [Flow.of(own.regression.weights, own.span, self._degree, own.span) for own in fits]
        estimate = {name: values[0] for name, values in stacked.items()}
        estimate |= {"span": spans, "grid_ends": spans} | self._anchored(flows, lines, spans)
        errors = map(Flow.clock_errors, flows, weights, estimate["anchor"])
        estimate["clock_errors"] = np.array(list(errors))
        draws = {name: stacked[name][1:] for name in ("weights", "covariance", "noise")}
        verdict = all(own.converged for own in fits), max(own.n_rounds for own in fits)
        method = "Bayesian regression of slopes on values, allowing for noise and follow-up"
        fit = Fit(estimate, draws, *verdict, method)
        ends = spec.user_values(estimate["stretch"])
        stretches = [f"{n} {a:.3g} to {b:.3g}" for n, (a, b) in zip(spec.names, ends, strict=True)]
        values = spec.origins + spec.spans * estimate["anchor"]
        anchors = [f"{name} is {value:.4g}" for name, value in zip(spec.names, values, strict=True)]
        notes = [
            f"Disease age is 0, and rates are stated, where {', '.join(anchors)}.",
            f"Values can be dated where they clearly change: {'; '.join(stretches)}.",
        ]
        return replace(fit, notes=notes)

    def _anchored(self, flows: list[Flow], lines: list[Lines], spans: np.ndarray) -> Parameters:
        spec = self.specification_
        if self.anchors is None:
            # On a shared timeline, the same quantile of every outcome falls at the same time.
            shares = np.linspace(0.1, 0.9, 17)
            candidates = np.array([np.quantile(own.value, shares) for own in lines])
            pace = [
                flow.rate_at(own) / flow.rates.max()
                for own, flow in zip(candidates, flows, strict=True)
            ]
            merit = np.min(pace, axis=0) - 1e-6 * np.abs(shares - 0.5)
            anchors = candidates[:, merit.argmax()]
        else:
            anchors = (np.array([self.anchors[n] for n in spec.names]) - spec.origins) / spec.spans
        stretches = np.array(list(map(Flow.moving_stretch, flows, spans, anchors)))
        for name, flow, anchor, (low, high) in zip(
            spec.names, flows, anchors, stretches, strict=True
        ):
            if not (low <= anchor <= high and np.interp(anchor, flow.values, flow.fitted) > 0):
                raise DataError(
                    f"Outcome {name!r} is not seen to advance at its anchor, so it has no course "
                    "to integrate. Choose `anchors` among the values at which it changes, check "
                    "its direction in `ranges`, or leave it out.",
                    name,
                )
        origin = spec.standard_time(np.array(0.0))
        return {"anchor": anchors, "stretch": stretches, "anchor_time": np.array(origin)}

    def _course(self, parameters: Parameters) -> FlowCourse:
        return FlowCourse(parameters, self._degree)

    def rates(self, outcome: str, values: Times, level: float = 0.95) -> pd.DataFrame:
        """The outcome's change per unit of time at these values, with its interval.

        It is missing beyond the values that the training subjects pass through.
        """
        require_level(level)
        spec, asked = self._fitted(), read_times(values)
        k, draws = spec.place_of(outcome), self._fit.stacked()
        standard, span = (asked - spec.origins[k]) / spec.spans[k], draws["span"][0, k]
        rates = draws["weights"][:, k] @ phase_plane.features(standard, span, self._degree).T
        rates *= np.where(standard == standard.clip(*span), spec.spans[k] / spec.time_scale, np.nan)
        lower, upper = np.quantile(rates[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)
        columns = {"value": asked, "estimate": rates[0], "lower": lower, "upper": upper}
        return self._stamped(pd.DataFrame(columns))

    def stage(self, table: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """As for every latent-time model. Outcomes count by how fast they are changing.

        A subject who starts where none changes cannot be dated. Their stage is then only a bound,
        and the note says so.
        """
        staged, own = super().stage(table, level), self.individual_parameters(table)
        undated = table[self.subject].isin(own.index[own["p_undated"] > 0.5]).to_numpy()
        note = " Only a bound: no outcome was changing at the first visit."
        staged.loc[undated, "note"] = (staged.loc[undated, "note"] + note).str.strip().array
        return staged

    def _individual(
        self, course: Course, panel: Panel, effects: np.ndarray
    ) -> dict[str, np.ndarray]:
        assert isinstance(course, FlowCourse)
        spec, count = self.specification_, panel.n_outcomes
        since = spec.user_time(course.dates(effects)[0])
        entry, (low, high) = spec.user_time(panel.entry)[:, None], course.parameters["stretch"].T
        starts, found = effects[:, :count], {}
        for k, name in enumerate(spec.names):
            found[f"anchor_time({name})"] = entry - since[:, k]
            found[f"slope({name})"] = effects[:, count + k] * spec.spans[k] / spec.time_scale
        undated = (starts < low[:, None]) | (starts > high[:, None])
        return found | {"p_undated": undated.all(axis=1).astype(float)}

    def _describe(self, draws: Parameters) -> dict[str, np.ndarray]:
        spec, rows = self.specification_, {}
        for k, (name, span) in enumerate(zip(spec.names, spec.spans, strict=True)):
            anchor, place = draws["anchor"][:, k], len(spec.names) + k
            at_anchor = phase_plane.features(anchor[:1], draws["span"][0, k], self._degree)[0]
            scatter = np.sqrt(draws["covariance"][:, 0, place, place])
            rows[f"rate({name})"] = draws["weights"][:, k] @ at_anchor * span / spec.time_scale
            rows[f"sd(slope({name}))"] = scatter * abs(span) / spec.time_scale
        return rows | self._noise_rows(draws)


def _entry_values(panel: Panel, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of subjects' first values, less the noise."""
    first = pd.DataFrame(panel.values).groupby(panel.subject).first()
    spread = np.sqrt(np.maximum(first.var() - noise, first.var() / 10 + 1e-8)).to_numpy()
    observed = first.corr(min_periods=10).fillna(0).to_numpy() * np.outer(first.std(), first.std())
    correlation = observed / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1)
    sizes, axes = np.linalg.eigh(correlation)  # pairs that differ in subjects need not fit together
    return first.mean().to_numpy(), axes * np.maximum(sizes, 0.1) @ axes.T * np.outer(
        spread, spread
    )
