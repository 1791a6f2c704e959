"""Figures of trials: power against size, and each arm's course."""

from numbers import Real

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trajecta.errors import DataError
from trajecta.plots.style import GREY, colour, flag_convergence, grid, legend_below, styled, wrapped


@styled()
def power_curve(table: pd.DataFrame, wanted: float | None = 0.8) -> Figure:
    """From ``TrialSimulator.power_curve``: a panel for each test, and a line for each analysis."""
    if "n_patients" not in table.index.names:
        raise DataError("This needs the table that TrialSimulator.power_curve returns.")
    rows = table.reset_index()
    n_tests = rows["test"].nunique()
    size = (5.5, 3.0) if n_tests == 1 else (4.0, 2.6)
    figure, axes = wrapped(n_tests, 2 if n_tests < 5 else 3, *size, sharey=True)
    for ax, (test, own) in zip(axes, rows.groupby("test", sort=False), strict=True):
        if wanted is not None:
            ax.axhline(wanted, color=GREY, linestyle="--", linewidth=0.8)
        for number, (analysis, line) in enumerate(own.groupby("analysis", sort=False)):
            ax.errorbar(
                line["n_patients"],
                line["power"],
                1.96 * line["power_se"],
                fmt="o-",
                markersize=3.5,
                color=colour(number),
                label=str(analysis).upper(),
            )
        ax.set(title=f"Power: {test}", xlabel="Patients in all arms", ylim=(0, 1.02))
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure, 3, title="With 95% Monte Carlo intervals")
    flag_convergence(figure, {"converged": True} | table.attrs)
    return figure


@styled()
def arm_means(means: pd.DataFrame, outcome: str = "Mean", visit: str = "Visit") -> Figure:
    """From ``MMRM.means``: each arm's estimate and interval at each visit."""
    rows = means.reset_index()
    place, visits = pd.factorize(rows["visit"])
    timed = all(isinstance(value, Real) for value in visits)
    ticks = np.array(visits if timed else range(len(visits)), dtype=float)
    step = (np.ptp(ticks) or 1) / 80  # between arms, so that their intervals do not overlap
    figure, axes = grid(1, 1, 5.5, 3.0)
    ax, arms = axes[0, 0], rows.groupby("arm", sort=False, observed=True)
    for number, (arm, own) in enumerate(arms):
        x = ticks[place[own.index]] + step * (number - (arms.ngroups - 1) / 2)
        ax.plot(x, own["estimate"], "o-", markersize=3.5, color=colour(number), label=f" {arm}")
        ax.vlines(x, own["lower"], own["upper"], color=colour(number), linewidth=1)
    if len(visits) <= 12 or not timed:
        ax.set_xticks(ticks, [f"{value:g}" if timed else str(value) for value in visits])
    ax.set(xlabel=visit, ylabel=outcome)
    legend_below(figure, 4)
    return figure
