"""The evidence that a score measures severity (Zhan et al., 2018), and its reliability."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from trajecta.cohort.columns import is_blank, refuse, require_columns
from trajecta.errors import DataError, SettingError, TrajectaWarning
from trajecta.inference.summary import Summary
from trajecta.sensors.clinic import correlation_table, match_visits
from trajecta.sensors.pairs import pair_rows
from trajecta.sensors.score import SCALE_END, SeverityScore
from trajecta.sensors.statistics import intraclass_correlation, mean_of_people, signed_rank
from trajecta.sensors.timing import Diary, TimeUnit, aligned_scores
from trajecta.shaping.matching import places
from trajecta.shaping.steps import require_choice

Rows = dict[str, dict[str, float]]
_COLUMNS = ["estimate", "sd", "lower", "upper", "statistic", "p_value", "n", "people"]
_FEWEST_PEOPLE = 3
_METHODS = {
    "people": "Each person counts once, however often they were assessed.",
    "paper": "As in Zhan et al. (2018), repeated assessments of a person count as independent. "
    "Where there are any, the p-values are too small and the intervals too narrow.",
}


@dataclass(frozen=True, eq=False)
class Validation:
    """
    Attributes
    ----------
    scores
        The scores that were validated, by row of the assessments.
    matches
        The clinic visits that have a score, and the hours from the visit to it.
    correlations
        Of the score and the ratings, two by two: ``r``, its 95% interval and ``p_value``.
    """

    scores: pd.Series
    matches: pd.DataFrame | None
    correlations: pd.DataFrame | None
    notes: list[str]
    _rows: Rows

    def summary(self) -> Summary:
        """A row per statistic. ``sd`` is the spread of what was averaged or, for an ICC, of one
        person's scores. ``n`` counts days, pairs, assessments or visits."""
        table = pd.DataFrame(list(self._rows.values()), list(self._rows), _COLUMNS, float)
        summary = Summary(table.astype({"n": int, "people": int}).rename_axis("parameter"))
        summary.attrs["notes"] = [*self.notes]
        return summary

    def correlation_matrix(self, value: str = "r") -> pd.DataFrame:
        """A column of ``correlations``, such as ``"p_value"``, as a square table."""
        if self.correlations is None:
            raise SettingError("There are no correlations. Give validate_score a clinic table.")
        require_choice("value", value, list(self.correlations))
        names = list(dict.fromkeys(name for two in self.correlations.index for name in two))
        matrix = pd.DataFrame(1.0 if value == "r" else np.nan, names, names)
        for (a, b), found in self.correlations[value].items():
            matrix.loc[a, b] = matrix.loc[b, a] = found
        return matrix


def validate_score(
    score: SeverityScore | pd.Series,
    assessments: pd.DataFrame,
    *,
    pairs: pd.DataFrame | None = None,
    clinic: pd.DataFrame | None = None,
    measures: Sequence[str] = (),
    group: str | None = None,
    control: str | int | float | bool | None = None,
    subject: str | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    within_hours: float = 2,
    retest_days: int = 14,
    method: Literal["people", "paper"] = "people",
) -> Validation:
    """Intraday range, reliability, response to medication, and agreement with the clinic.

    Parameters
    ----------
    score
        A fitted model, whose training people are then scored by models that never saw them. Or
        scores with the index of ``assessments``, of people who did not train the score.
    pairs
        Assessments off (``worse``) and on (``better``) medication, as from ``medication_pairs``.
    clinic, measures
        A table with the subject and time columns, and the names of its ratings.
    group, control
        A column of ``assessments``, and its value for controls. They are compared with the
        patients, and left out of all else, where they would inflate r and the ICC.
    subject, time
        By default the model's, or ``"id"`` and ``"time"``.
    time_unit
        Needed where times are numbers. Zero is then a midnight.
    within_hours
        The longest gap between a clinic visit and its assessment.
    retest_days
        Reliability uses each day's first assessment, in this many days from a person's first.
    method
        ``"people"`` makes the person the unit of every statistic. ``"paper"`` treats days, pairs,
        assessments and visits as independent.
    """
    require_choice("method", method, list(_METHODS))
    if not (within_hours >= 0 and retest_days >= 2):
        raise SettingError("within_hours must be zero or more, and retest_days at least 2.")
    if (group is None) != (control is None) or (clinic is None and len(measures)):
        raise SettingError("Give group together with control, and measures together with clinic.")
    notes = [_METHODS[method]]
    if isinstance(score, SeverityScore):
        subject, time = subject or score.subject, time or score.time
    diary = Diary.of(assessments, subject or "id", time or "time", time_unit)
    if isinstance(score, SeverityScore):
        score = score.held_out_scores(assessments.assign(**{score.subject: assessments[subject]}))
        notes.append("Nobody was scored by a model that was tuned or fitted on them.")
        if squeezed := (abs(score - 50) > 50 - SCALE_END).sum():
            notes.append(
                f"{squeezed:,} of {len(score):,} scores lie within {SCALE_END:g} points of 0 or "
                "100, where changes look smaller."
            )
    values = aligned_scores(score, assessments)
    if unscored := np.isnan(values).sum():
        notes.append(f"{unscored:,} assessments have no score, and are left out.")
    if cut_off := np.isin(values, [0, 100]).sum():
        notes.append(
            f"{cut_off:,} of {len(values):,} scores are 0 or 100, where no change can show."
        )
    is_control = _controls(assessments, diary, group, control)
    patients = np.where(is_control, np.nan, values)
    study = _Study(diary, patients, method == "paper", notes)

    rows = study.intraday_range()
    if pairs is None:
        rows |= study.reliability("test-retest ICC", np.arange(len(values)), retest_days)
    else:
        off, on = pair_rows(assessments, pairs).T
        remedy = "A response to medication needs two assessments of one person."
        refuse(pairs["worse"], diary.who[off] != diary.who[on], "pair(s) of two people", remedy)
        rows |= study.reliability("test-retest ICC, off medication", off, retest_days)
        rows |= study.reliability("test-retest ICC, on medication", on, retest_days)
        rows |= study.medication_response(off, on)
    if group is not None:
        rows |= study.against_controls(np.where(is_control, values, np.nan))
    matches = correlations = None
    if clinic is not None:
        matches, who = match_visits(diary, patients, clinic, measures, within_hours)
        notes += matches.attrs["notes"] + ["Controls' visits are not matched."] * (
            group is not None
        )
        correlations = correlation_table(matches[["score", *measures]], who, study.independent)
        for name, found in correlations.loc["score"].iterrows():
            rows[f"r with {name}"] = found.rename({"r": "estimate"}).to_dict()
            if np.isnan(found["r"]):
                study.lacks(f"r with {name}", "matched clinic visits, whose ratings differ")
    return Validation(
        pd.Series(values, assessments.index, name="score"), matches, correlations, notes, rows
    )


def _controls(
    assessments: pd.DataFrame, diary: Diary, group: str | None, control: object
) -> np.ndarray:
    if group is None:
        return np.zeros(len(assessments), bool)
    require_columns(assessments, [group], "The table of assessments")
    column = assessments[group]
    refuse(column, is_blank(column), "empty group(s)", "Fill them in or drop those rows.")
    is_control = places(column, [control]) == 0
    if is_control.all() or not is_control.any():
        raise DataError(
            f"{'Every' if is_control.any() else 'No'} row of {group!r} is {control!r}. Give as "
            "control the value that the controls have, and the patients do not.",
            group,
        )
    both = ~is_control & np.isin(diary.who, diary.who[is_control])
    refuse(column, both, "row(s) of people who are also controls", "Give each person one group.")
    return is_control


@dataclass(frozen=True, eq=False)
class _Study:
    diary: Diary
    scores: np.ndarray  # NaN but for patients
    independent: bool
    notes: list[str]

    def lacks(self, what: str, needed: str) -> Rows:
        self.notes.append(f"There is no {what}: too few people have {needed}.")
        warnings.warn(self.notes[-1], TrajectaWarning, stacklevel=2)
        return {}

    def _units(self, values: np.ndarray, who: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """The values that count as independent, and their mean."""
        known = pd.Series(values, who).dropna()
        units = (known if self.independent else known.groupby(level=0).mean()).to_numpy()
        counts = {"n": len(known), "people": known.index.nunique()}
        return units, counts | (mean_of_people(units) if len(units) else {})

    def intraday_range(self) -> Rows:
        """Assessments that share a time stamp show noise, not a change within the day."""
        diary = self.diary
        moments = pd.Series(self.scores).groupby([diary.who, diary.clock.day, diary.clock.elapsed])
        days = moments.mean().groupby(level=[0, 1])
        ranges = (days.max() - days.min())[days.count() > 1]
        if ranges.empty:
            return self.lacks("intraday range", "assessments at two times of one day")
        return {"intraday range": self._units(ranges.to_numpy(), ranges.index.codes[0])[1]}

    def reliability(self, name: str, rows: np.ndarray, n_days: int) -> Rows:
        diary, rows = self.diary, np.unique(rows)
        keys = [diary.who[rows], diary.clock.day[rows], diary.clock.elapsed[rows]]
        firsts = pd.Series(self.scores[rows]).groupby(keys).mean().dropna()
        firsts = firsts.groupby(level=[0, 1]).first().rename_axis(["who", "day"])
        days = firsts.reset_index(name="score")
        days = days[days["day"] - days.groupby("who")["day"].transform("min") < n_days]
        days = days[days["who"].duplicated(keep=False)]
        if (n_people := days["who"].nunique()) < _FEWEST_PEOPLE:
            return self.lacks(name, f"assessments on two of their first {n_days} days")
        found = intraclass_correlation(days["score"].to_numpy(), days["who"].to_numpy())
        return {name: found | {"n": len(days), "people": n_people}}

    def medication_response(self, off: np.ndarray, on: np.ndarray) -> Rows:
        falls, found = self._units(self.scores[off] - self.scores[on], self.diary.who[off])
        if left_out := len(off) - int(found["n"]):
            self.notes.append(f"{left_out:,} pairs lack a score or are of controls.")
        if not len(falls):
            return self.lacks("fall on medication", "a pair of scores")
        w, p_value = signed_rank(falls)
        return {"fall on medication": found | {"statistic": w, "p_value": p_value}}

    def against_controls(self, control_scores: np.ndarray) -> Rows:
        patients, of_patients = self._units(self.scores, self.diary.who)
        controls, of_controls = self._units(control_scores, self.diary.who)
        rows = {"mean of patients": of_patients, "mean of controls": of_controls}
        if min(len(patients), len(controls)) < 2:
            return rows | self.lacks("test of patients against controls", "scores in each group")
        counts = {key: of_patients[key] + of_controls[key] for key in ("n", "people")}
        welch = stats.ttest_ind(patients, controls, equal_var=False)
        lower, upper = welch.confidence_interval()
        rows["patients less controls"] = counts | {
            "estimate": patients.mean() - controls.mean(),
            "lower": lower,
            "upper": upper,
            "statistic": welch.statistic,
            "p_value": welch.pvalue,
        }
        ranks = stats.mannwhitneyu(patients, controls)
        rows["AUC, patients against controls"] = counts | {
            "estimate": ranks.statistic / (len(patients) * len(controls)),
            "statistic": ranks.statistic,
            "p_value": ranks.pvalue,
        }
        return rows
