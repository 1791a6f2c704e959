"""The trial simulator that users see."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trajecta.errors import ConvergenceWarning, DataError, TrajectaWarning
from trajecta.inference.parallel import map_tasks
from trajecta.inference.randomness import RandomState, generator
from trajecta.inference.summary import Summary
from trajecta.inference.threads import one_blas_thread
from trajecta.trials.attrition import Attrition
from trajecta.trials.conduct import Conduct, Findings
from trajecta.trials.criteria import describe_criteria
from trajecta.trials.designs import Parallel, TrialDesign
from trajecta.trials.estimators import ESTIMATORS
from trajecta.trials.power import mean_and_error, performance, rescaled_power, verdicts
from trajecta.trials.setting import Wishes, has_dropout, setting_for
from trajecta.trials.sizing import SampleSize, Survey, find_size

MAX_PATIENTS, MAX_TRIALS, _MAX_ROWS = 50_000, 1_000_000, 20_000_000
_TRIALS, _SEARCH = range(2)  # streams of random numbers


class TrialSimulator:
    """Simulates and analyses trials of one design, in patients of one model.

    Parameters
    ----------
    model
        A ``BetaProgression``, or anything with ``simulate(patients, times, random_state)``.
    patients
        A table of patients or of their visits, whose covariates at the first visit are resampled.
        By default, the model's own population, or else one uniform over ``entry``.
    entry
        By column: a range such as ``(16, 26)`` or ``(65, None)``, a value or a set of values. A
        criterion on an outcome applies to a simulated screening visit.
    outcome, worse
        The outcome to analyse, if there are several, and whether ``"higher"`` or ``"lower"`` scores
        are worse. By default, worse is the way that untreated patients go.
    dropout
        The share who leave before the last visit, in all arms or by arm. By default, the model's
        own dropout if it simulates any.
    dropout_ratio
        With such a share: the hazard ratio of leaving, per SD of worsening at the latest visit.
    missed
        The chance of missing any one visit without leaving.
    variation
        Of a ``BetaProgression``: every trial in a ``"typical"`` study, in a new ``"study"``, or by
        default in a new study under a new draw from the ``"posterior"``.
    analyses
        Of ``"mmrm"``, ``"ancova"`` (of completers) and ``"locf"``. Each adjusts for the baseline
        and for ``covariates``.
    alpha
        The two-sided level of each test. Intervals have the level ``1 - alpha``.
    """

    def __init__(
        self,
        model: Any,
        design: TrialDesign,
        *,
        patients: pd.DataFrame | None = None,
        entry: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        worse: str = "auto",
        dropout: float | Mapping[str, float] | None = None,
        dropout_ratio: float = 1.0,
        missed: float = 0.0,
        variation: str | None = None,
        analyses: str | Sequence[str] = ("mmrm", "ancova"),
        covariates: str | Sequence[str] = (),
        alpha: float = 0.05,
        random_state: RandomState = None,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(design, TrialDesign):
            raise DataError(f"design must be Parallel, Crossover or DelayedStart, not {design!r}.")
        _require_share("alpha", alpha, 0.05)
        analyses, covariates = _names(analyses), _names(covariates)
        if not analyses or not set(analyses) <= set(ESTIMATORS):
            raise DataError(f"analyses must be some of {list(ESTIMATORS)}, not {analyses}.")
        if "locf" in analyses and not isinstance(design, Parallel):
            raise DataError("'locf' in analyses would carry scores across a switch. Leave it out.")
        plan, own_dropout = design.plan(), has_dropout(model) and dropout is None
        attrition = Attrition.of(
            0 if dropout is None else dropout, dropout_ratio, missed, [*plan.arms]
        )
        wishes = Wishes(
            patients, entry or {}, covariates, outcome, worse, variation, own_dropout, plan
        )
        setting = setting_for(model, wishes)
        self._conduct = Conduct(plan, setting, attrition, covariates, analyses)
        self._source, self._seed = setting.source, int(generator(random_state).integers(2**63))
        self.plan, self.analyses, self.alpha = plan, analyses, alpha
        self.outcome, self.time = setting.source.outcome, setting.source.time
        self.n_jobs, self.progress = n_jobs, progress
        self.fewest_patients = self._conduct.fewest_patients

        fitted = model._provenance() if hasattr(model, "_provenance") else {}
        self._converged = bool(fitted.get("converged", True))
        adjusted = ", ".join(["the baseline", *covariates])
        times = ", ".join(f"{visit:g}" for visit in plan.visits)
        self.notes = [
            f"{plan.description} Visits are at {times} after baseline, in the unit of "
            f"{self.time!r}. The analyses adjust for {adjusted}."
        ]
        if entry:
            self.notes.append(f"Entry criteria: {describe_criteria(entry)}.")
        self.notes.append(setting.recruitment.note)
        if setting.screening:
            self.notes.append(
                f"About {self._conduct.pass_rate:.0%} of them pass screening on "
                f"{', '.join(setting.screening)}."
            )
        self.notes += [self._source.note, *setting.notes]
        if dropout is None:
            self.notes.append(
                "Dropout is the model's own."
                if own_dropout
                else "NOBODY DROPS OUT: the model simulates no dropout. Give a share in `dropout`."
            )
        if fitted.get("notes"):
            self.notes.append(" ".join(["The model:", *fitted["notes"]]))
        if not self._converged:
            message = "The model did not converge, so its simulated trials are not to be trusted."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def power(self, n_patients: int, n_trials: int = 1000, *, type_1_error: bool = True) -> Summary:
        """How a trial of ``n_patients`` in all performs, by analysis and test.

        ``power`` is the share of trials that are significant in the drug's favour, and
        ``type_1_error`` the share significant either way among as many with no drug. ``effect`` is
        the true difference in points, drug minus control, had nobody left. ``bias``, ``sd`` and
        ``coverage`` are of the estimates about their own trial's effect. Columns in ``_se`` are
        Monte Carlo errors, but ``mean_se`` is the root mean square of the reported standard errors.
        ``failed`` counts trials that could not be analysed, which are not significant.
        """
        return self.power_curve([n_patients], n_trials, type_1_error=type_1_error).droplevel(0)

    def power_curve(
        self, n_patients: Sequence[int], n_trials: int = 1000, *, type_1_error: bool = False
    ) -> Summary:
        """:meth:`power` at each of several sizes."""
        sizes = list(n_patients) if np.iterable(n_patients) else [n_patients]
        for size in sizes or [0]:
            self._require_size(size, n_trials)
        sizes, parts, lost = sorted(set(sizes)), [], []
        for size in sizes:
            found, *null = self._run(size, n_trials, null=bool(type_1_error))
            parts.append(performance(self.plan, self._source.better, self.alpha, found, *null))
            lost.append(found.lost.mean())
        table = Summary(pd.concat(parts)).set_axis(self._index("n_patients", sizes))
        notes = [
            f"{n_trials:,} trials of each size, tested at a two-sided {self.alpha:g}. "
            f"{np.mean(lost):.1%} of patients lack the last visit.",
            *self.notes,
        ]
        if failed := table.filter(like="failed").to_numpy().max():
            notes.insert(0, _FAILURES.format(failed, n_trials))
            warnings.warn(notes[0], TrajectaWarning, stacklevel=2)
        table.attrs.update(notes=notes, converged=self._converged, outcome=self.outcome)
        return table

    def sample_size(
        self,
        power: float = 0.8,
        n_trials: int = 2000,
        *,
        test: str | None = None,
        max_patients: int = 20_000,
    ) -> SampleSize:
        """The size at which the first of ``analyses`` has this power.

        ``test`` is a row of :meth:`power`: by default the only one, ``"any arm"`` or ``"disease
        modification"``. The answer is then checked in ``n_trials`` new trials.
        """
        plan, better, test = self.plan, self._source.better, test or self.plan.primary
        _require_share("power", power, 0.8)
        if power <= self.alpha:
            raise DataError(f"power must be above alpha, such as 0.8, not {power!r}.")
        if test not in plan.tests:
            raise DataError(f"test must be one of {plan.tests}, not {test!r}.")
        self._require_size(max_patients, n_trials, "max_patients")
        if n_trials * min(power, 1 - power) < 9.99:
            raise DataError(f"n_trials={n_trials} is too few to find power={power:g}. Use more.")
        place = plan.tests.index(test)

        def survey(size: int, count: int) -> Survey:
            (found,) = self._run(size, count, _SEARCH)
            helps = (better * found.targets > 0).any(axis=0)
            if not [*helps, *(getattr(helps, rule)() for rule in plan.joint.values())][place]:
                raise DataError(
                    f"No size gives {test!r} any power: in this design, the drug is no better than "
                    "its control. Check the arms, and give a benefit as a positive number."
                )
            estimate, se, df = np.moveaxis(found.tests[:, 0], 1, 0)
            won = verdicts(plan, better * estimate / se, df, self.alpha)[:, place]
            rescaled = partial(rescaled_power, plan, found, better, self.alpha)
            share, error = map(float, mean_and_error(won, found.draw))
            failed = np.isnan(estimate).any(axis=1).mean()
            return Survey(share, error, failed, lambda ratio: rescaled(ratio)[place])

        shares = plan.allocation / plan.allocation.min()
        blocks = (k * shares for k in range(1, 6) if np.allclose(k * shares, np.rint(k * shares)))
        block = round(next(blocks, np.ones(1)).sum())
        limits = self.fewest_patients, max_patients
        size, lower, upper = find_size(survey, power, n_trials, limits, block)
        table = self.power(size, n_trials, type_1_error=False)
        per_arm = dict(zip(plan.arms, plan.arm_sizes(size).tolist(), strict=True))
        reached, error = table.loc[(self.analyses[0], test), ["power", "power_se"]].tolist()
        return SampleSize(
            size, lower, upper, per_arm, self.analyses[0], test, power, reached, error, table
        )

    def estimates(self, n_patients: int, n_trials: int = 1000) -> pd.DataFrame:
        """Each trial behind :meth:`power`: its true effect, and what each analysis found."""
        self._require_size(n_patients, n_trials)
        (found,) = self._run(n_patients, n_trials)
        estimate, se, df = np.moveaxis(found.tests, 2, 0)
        columns = {
            "effect": np.broadcast_to(found.targets[:, None], estimate.shape),
            "estimate": estimate,
            "sd": se,
            "df": df,
            "p_value": 2 * special.stdtr(df, -np.abs(estimate / se)),
        }
        index = self._index("trial", range(1, n_trials + 1), self.plan.comparisons)
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def simulate(self, n_patients: int, n_trials: int = 1) -> pd.DataFrame:
        """The visits after baseline of the first trials behind :meth:`power`, ready for ``MMRM``.

        Each patient has every scheduled ``visit``, with a gap where they did not attend.
        """
        self._require_size(n_patients, n_trials)
        plan, source, tables = self.plan, self._source, []
        if n_trials * n_patients * len(plan.visits) > _MAX_ROWS:
            raise DataError(f"n_trials={n_trials:,} would make over {_MAX_ROWS:,} rows. Use fewer.")
        for first, count, rng in self._batches(n_patients, n_trials):
            batch = next(self._conduct.follow(count, n_patients, rng)).first(n_trials - first)
            patients = batch.patients.drop(columns=[source.subject, self.outcome], errors="ignore")
            scores = batch.scores.reshape(len(patients), -1)
            row = np.arange(len(patients)).repeat(len(plan.visits))
            own = {
                "trial": first + row // n_patients + 1,
                "id": row % n_patients + 1,
                "arm": pd.Categorical.from_codes(batch.arm[row % n_patients], list(plan.arms)),
                "visit": np.tile(plan.visits, len(patients)),
                "baseline": scores[row, 0],
                "change": (scores[:, 1:] - scores[:, :1]).ravel(),
            }
            rest = patients.iloc[row].assign(**{self.outcome: scores[:, 1:].ravel()})
            rest = rest.rename(columns={name: f"{name}_of_model" for name in own})
            tables.append(pd.concat([pd.DataFrame(own), rest.reset_index(drop=True)], axis=1))
        return pd.concat(tables, ignore_index=True)

    def _index(self, name: str, values: Any, tests: list[str] | None = None) -> pd.MultiIndex:
        """Its levels keep the order given, so that rows can be looked up without sorting."""
        levels = [list(values), self.analyses, tests or self.plan.tests]
        codes = np.indices([len(level) for level in levels]).reshape(3, -1)
        return pd.MultiIndex(levels, list(codes), names=[name, "analysis", "test"])

    def _require_size(self, n_patients: Any, n_trials: Any, name: str = "n_patients") -> None:
        for setting, value, least, most in (
            (name, n_patients, self.fewest_patients, MAX_PATIENTS),
            ("n_trials", n_trials, 1, MAX_TRIALS),
        ):
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise DataError(
                    f"For this design, {setting} must be a whole number from {least} to {most:,}, "
                    f"not {value!r}."
                )

    def _batches(
        self, n_patients: int, n_trials: int, stream: int = _TRIALS
    ) -> list[tuple[int, int, np.random.Generator]]:
        """Each one's first trial, size and generator. They are whole, so that asking for more
        trials leaves the first ones as they were."""
        count = self._source.trials_at_once(round(n_patients / self._conduct.pass_rate))
        return [
            (first, count, np.random.default_rng([self._seed, stream, n_patients, first]))
            for first in range(0, n_trials, count)
        ]

    @one_blas_thread()
    def _run(
        self, n_patients: int, n_trials: int, stream: int = _TRIALS, null: bool = False
    ) -> list[Findings]:
        """Of the trials, and then of the null trials if they are wanted."""
        conduct = self._conduct

        def work(item: tuple[int, int, np.random.Generator]) -> list[Findings]:
            first, count, rng = item
            batches = islice(conduct.follow(count, n_patients, rng), 1 + null)
            return [conduct.analyse(batch.first(n_trials - first), first) for batch in batches]

        parts = map_tasks(
            work,
            self._batches(n_patients, n_trials, stream),
            n_jobs=self.n_jobs,
            label=f"Trials of {n_patients:,} patients",
            progress=self.progress,
        )
        return [Findings.of(run) for run in zip(*parts, strict=True)]


_FAILURES = (
    "Up to {:,} of {:,} trials could not be analysed, and count as not significant: too few "
    "patients reached a visit."
)


def _names(given: str | Sequence[str] | None) -> list[str]:
    return (
        [given] if isinstance(given, str) else list(dict.fromkeys(() if given is None else given))
    )


def _require_share(name: str, value: Any, usual: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise DataError(f"{name} must lie between 0 and 1, such as {usual}, not {value!r}.")
