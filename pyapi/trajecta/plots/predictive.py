"""Visual predictive checks."""

from typing import TYPE_CHECKING, Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trajecta.errors import SettingError
from trajecta.plots.style import BLUE, GREY, ORANGE, flag_convergence, legend_below, styled, wrapped

if TYPE_CHECKING:
    from trajecta.trials.beta.checks import PredictiveCheck

_MAX_PANELS = 12


@styled()
def predictive_check(
    check: "PredictiveCheck", show: Literal["scores", "means", "dropout"] | None = None
) -> Figure:
    """What was observed, over the model's intervals for it. ``show`` names one of the check's
    tables: by default, the first that has rows. Of many groups, the 12 largest are drawn."""
    filled = [name for name in ("scores", "means", "dropout") if len(getattr(check, name))]
    if (kind := show or filled[0]) not in filled:
        raise SettingError(f"show must be one of {filled} for this check, not {show!r}.")
    table = getattr(check, kind)
    figure = _published(check) if kind == "means" else _over_time(check, table, kind == "dropout")
    legend_below(figure, 2)
    flag_convergence(figure, table.attrs)
    return figure


def _over_time(check: "PredictiveCheck", table: pd.DataFrame, dropout: bool) -> Figure:
    sizes = table.groupby("group")["n"].max()
    shown = sizes[sizes.index.isin(sizes.nlargest(_MAX_PANELS).index)]
    figure, axes = wrapped(len(shown), 3, max(3.1, 6 / len(shown)), 2.6, sharey=True)
    for ax, group in zip(axes, shown.index, strict=True):
        own = table[table["group"] == group]
        if dropout:
            _draw_curve(ax, own, BLUE, f"Model's {check.level:.0%} interval")
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            tails = f"10th and 90th percentiles: model's {check.level:.0%} intervals"
            middle = f"Median: model's {check.level:.0%} interval"
            for name, look in {
                "p10": (GREY, tails),
                "p90": (GREY, tails),
                "p50": (BLUE, middle),
            }.items():
                _draw_curve(ax, own[own["statistic"] == name], *look)
        ax.set(title=group, xlabel=check.time)
    if len(shown) < len(sizes):
        figure.suptitle(f"The largest {len(shown)} of {len(sizes)} groups")
    figure.supylabel("Dropped out" if dropout else check.outcome, size=9)
    return figure


def _draw_curve(ax: Axes, rows: pd.DataFrame, colour: str, label: str) -> None:
    band = rows["time"], rows["lower"], rows["upper"]
    if len(rows) == 1:
        ax.vlines(*band, color=colour, alpha=0.25, linewidth=10, label=label)
    else:
        ax.fill_between(*band, color=colour, alpha=0.25, linewidth=0, label=label)
    ax.plot(rows["time"], rows["observed"], color="black", linewidth=0.8)
    _draw_observed(ax, rows, "time")


def _draw_observed(ax: Axes, rows: pd.DataFrame, x: str) -> None:
    for inside, colour, label in (
        (True, "black", "Observed"),
        (False, ORANGE, "Observed, outside"),
    ):
        own = rows[rows["inside"] == inside]
        ax.scatter(own[x], own["observed"], s=12, color=colour, zorder=3, label=label)


def _published(check: "PredictiveCheck") -> Figure:
    kinds = check.means.groupby("statistic")
    figure, axes = wrapped(kinds.ngroups, 2, 4.6, 3.4)
    for ax, (kind, rows) in zip(axes, kinds, strict=True):
        label = f"Model's {check.level:.0%} interval"
        ax.vlines(rows["predicted"], rows["lower"], rows["upper"], BLUE, alpha=0.25, label=label)
        _draw_observed(ax, rows, "predicted")
        title = f"Mean change in {check.outcome}" if kind == "change" else f"Mean {check.outcome}"
        ax.set(title=title, xlabel="Predicted", ylabel="Published")
    return figure
