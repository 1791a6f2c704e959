"""A severity score over time, and against the clinic's ratings."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trajecta.errors import DataError, SettingError
from trajecta.plots.style import BLUE, GREY, ORANGE, grid, legend_below, styled, wrapped
from trajecta.sensors.timing import DAY, HOUR, Diary, TimeUnit, aligned_scores, people_in

if TYPE_CHECKING:
    from trajecta.sensors.validation import Validation

_MOST_DOSE_LINES = 40


@styled()
def severity(
    scores: pd.Series,
    assessments: pd.DataFrame,
    patient: Any,
    *,
    doses: pd.DataFrame | None = None,
    subject: str = "id",
    time: str = "time",
    time_unit: TimeUnit | None = None,
    title: str | None = None,
) -> Figure:
    """One patient's scores by day since their first, and by hour of the day, with doses marked.

    ``scores`` has the index of ``assessments``. Lines join one day's scores. No date is shown, and
    ``title`` replaces the patient's ID.
    """
    diary = Diary.of(assessments, subject, time, time_unit)
    values = aligned_scores(scores, assessments)
    person = people_in(pd.Series([patient], name=subject), diary.people)[0]
    rows = np.flatnonzero((diary.who == person) & ~np.isnan(values))
    if not len(rows):
        raise DataError(f"Column {subject!r} has no patient {patient!r} with a score.", subject)
    rows = rows[np.argsort(diary.clock.elapsed[rows], kind="stable")]
    elapsed, local, day = diary.clock.elapsed[rows], diary.clock.local[rows], diary.clock.day[rows]
    figure, [[course, daily]] = grid(1, 2, 4.4, 2.8, sharey=True, width_ratios=[2, 1])
    # A gap in a line wherever the day changes.
    breaks = np.flatnonzero(np.diff(day)) + 1
    y = np.insert(values[rows], breaks, np.nan)
    for ax, x in ((course, local / DAY - day[0]), (daily, local % DAY / HOUR)):
        ax.plot(np.insert(x, breaks, np.nan), y, color=BLUE, linewidth=0.8, alpha=0.5)
        ax.plot(x, values[rows], "o", color=BLUE, markersize=3.5, label="Score", clip_on=False)
    if doses is not None:
        taker, taken = diary.locate(doses, "The table of doses")
        taken = taken[taker == person]
        taken = taken + np.interp(taken, elapsed, local - elapsed)  # on the patient's own clock
        taken = taken[(taken // DAY >= day[0]) & (taken // DAY <= day[-1])]
        if len(taken) <= _MOST_DOSE_LINES:
            course.vlines(taken / DAY - day[0], 0, 100, color=ORANGE, linewidth=0.6, alpha=0.4)
        for ax, x in ((course, taken / DAY - day[0]), (daily, taken % DAY / HOUR)):
            ax.plot(x, np.full(len(x), 2), "^", color=ORANGE, markersize=5, label="Dose")
    course.set(ylim=(0, 100), xlabel="Day", ylabel="Score (higher is more severe)")
    course.set_title(f"Patient {patient}" if title is None else title)
    daily.set(xlabel="Hour of the day", title="All days together")
    legend_below(figure, 2)
    return figure


@styled()
def clinic_agreement(validation: "Validation") -> Figure:
    """The score against each rating, at the matched visits. Lines join one person's visits."""
    matches, correlations = validation.matches, validation.correlations
    if matches is None or correlations is None:
        raise SettingError("There are no clinic visits. Give validate_score a clinic table.")
    found = correlations.loc["score"]
    figure, axes = wrapped(len(found), 4, 2.6, 2.5, sharey=True)
    for ax, (name, row) in zip(axes, found.iterrows(), strict=True):
        for _, own in matches.groupby(matches.columns[0], observed=True):
            ax.plot(own[name], own["score"], color=GREY, linewidth=0.5, alpha=0.5)
        ax.plot(matches[name], matches["score"], "o", color=BLUE, markersize=3.5, clip_on=False)
        interval = f"r = {row['r']:.2f} ({row['lower']:.2f} to {row['upper']:.2f})"
        ax.set(xlabel=name, ylim=(0, 100))
        ax.set_title(interval if np.isfinite(row["r"]) else "", pad=10)
    axes[0].set_ylabel("Score")
    return figure
