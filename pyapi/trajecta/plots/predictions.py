"""Figures of a prediction model's accuracy."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from trajecta.cohort import columns
from trajecta.errors import DataError
from trajecta.plots.style import BLUE, GREY, ORANGE, grid, styled, wrapped

if TYPE_CHECKING:
    from trajecta.updating.validation import PredictionErrors

_ERRORS = {"mspe": "MSPE", "rmspe": "RMSPE", "mape": "Mean absolute error"}


@styled()
def calibration(table: pd.DataFrame, observed: str = "observed", n_groups: int = 10) -> Figure:
    """Mean observed against mean predicted, with 95% intervals, in groups of equal size.

    Each column of ``table`` other than ``observed`` holds one model's predictions.
    """
    columns.require_columns(table, [observed])
    numbers = pd.DataFrame({name: columns.numeric_column(table[name]) for name in table})
    for name in numbers:
        columns.refuse(table[name], numbers[name].isna(), "missing value(s)", "Drop those rows.")
    y = numbers.pop(observed)
    if numbers.empty or not 1 < n_groups <= len(y) / 2:
        raise DataError("Give a column of predictions, and at least two rows for each of n_groups.")
    count = numbers.shape[1]
    figure, axes = wrapped(count, 2, 3.8, 3.2, sharex=True, sharey=True)
    for ax, name in zip(axes, numbers, strict=True):
        group = np.ceil(n_groups * numbers[name].rank(pct=True))
        x, seen = numbers[name].groupby(group).mean(), y.groupby(group)
        ax.axline((x.mean(), x.mean()), slope=1, color=GREY, linewidth=0.8, linestyle="--")
        ax.vlines(x, *_interval(seen, binary=y.isin([0, 1]).all()), color=BLUE)
        ax.plot(x, seen.mean(), "o", color=BLUE, markersize=4)
        ax.set_title(str(name))
    figure.supxlabel("Predicted", size=9)
    figure.supylabel("Observed", size=9)
    return figure


def _interval(groups: pd.api.typing.SeriesGroupBy, binary: bool) -> tuple[np.ndarray, np.ndarray]:
    if binary:  # Jeffreys' interval, which has width even with no events
        return stats.beta.interval(0.95, groups.sum() + 0.5, groups.size() - groups.sum() + 0.5)
    margin = groups.sem() * stats.t.ppf(0.975, groups.size() - 1)
    return groups.mean() - margin, groups.mean() + margin


@styled()
def prediction_errors(result: "PredictionErrors") -> Figure:
    """Each model's cross-validated errors, with two SDs between folds."""
    models = result.scores.index.unique("model")
    figure, axes = grid(1, len(_ERRORS), 3.3, 2.2, sharey=True)
    kinds = [
        ("estimates", "At the estimates", BLUE),
        ("sampled", "At sampled coefficients", ORANGE),
    ]
    for ax, (name, title) in zip(axes.flat, _ERRORS.items(), strict=True):
        for place, (kind, label, colour) in enumerate(kinds):
            rows = result.scores.xs(kind, level="coefficients")
            y = np.arange(len(models)) + 0.25 * (place - 0.5)
            ax.errorbar(
                rows[name], y, xerr=2 * rows[f"{name}_sd"], fmt="o", color=colour, label=label
            )
        ax.set(title=title, yticks=range(len(models)), ylim=(len(models) - 0.5, -0.5))
    axes[0, 0].set_yticklabels([model.replace(", ", ",\n") for model in models])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
