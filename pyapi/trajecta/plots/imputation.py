"""Figures of a table's gaps, and of how they were filled."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from trajecta.cohort.columns import levels_of, require_columns
from trajecta.errors import DataError, SettingError
from trajecta.plots.style import BLUE, CHAIN_COLOURS, ORANGE, grid, styled, wrapped

if TYPE_CHECKING:
    from trajecta.imputation.imputer import MultipleImputer

_MOST_PANELS = 12
_MOST_PATTERNS = 25


@styled()
def missingness(table: pd.DataFrame) -> Figure:
    """Each column's share of gaps, beside the commonest patterns of gaps and their rows."""
    from trajecta.imputation.layout import gaps_of  # other figures need not wait for numba

    require_columns(table, [])
    if table.empty:
        raise DataError("The table is empty, so it has no gaps to show.")
    gaps = gaps_of(table).to_numpy()
    order = np.argsort(-gaps.sum(axis=0), kind="stable")
    patterns, counts = np.unique(gaps[:, order], axis=0, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    places = np.arange(len(order))

    figure, axes = grid(1, 2, 4.5, 0.8 + 0.22 * len(order), sharey=True, width_ratios=[1, 2])
    shares, tiles = axes.flat
    bars = shares.barh(places, gaps.mean(axis=0)[order], color=ORANGE)
    shares.bar_label(bars, [f"{count:,}" for count in gaps.sum(axis=0)[order]], padding=3)
    shares.set_yticks(places, [str(name) for name in table.columns[order]], parse_math=False)
    shares.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    shares.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    shares.set(title="Gaps", xlabel="Share of rows", xlim=(0, max(1.25 * gaps.mean(0).max(), 0.04)))

    colours = ListedColormap(["#d5e1ed", ORANGE])
    cells = patterns[common].T
    edges = [np.arange(size + 1) - 0.5 for size in cells.shape[::-1]]
    tiles.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=1, edgecolors="white")
    tiles.set_xticks(range(len(common)), [f"{count:,}" for count in counts[common]], rotation=90)
    title = "Patterns, with gaps in orange"
    if len(common) < len(counts):
        title += f": the commonest {len(common)} of {len(counts):,}"
    tiles.set(title=title, xlabel="Rows with that pattern", ylim=(len(order) - 0.5, -0.5))
    tiles.spines[:].set_visible(False)
    tiles.tick_params(length=0)
    return figure


def _chosen(imputer: "MultipleImputer", columns: Sequence[Hashable] | None) -> list[Hashable]:
    check_is_fitted(imputer)
    n_gaps = imputer.columns_["missing"]
    imputed = sorted(imputer.trace_["column"].unique(), key=lambda name: -n_gaps[name])
    if not imputed:
        raise DataError("No value was imputed by a model, so there is nothing to show.")
    if columns is None:
        return imputed[:_MOST_PANELS]
    names: list[Hashable] = [columns] if isinstance(columns, str) else list(columns)
    if not names or not set(names) <= set(imputed):
        raise SettingError(f"columns must be among the imputed ones, {imputed}, not {names}.")
    return names


@styled()
def imputation_trace(
    imputer: "MultipleImputer", columns: Sequence[Hashable] | None = None
) -> Figure:
    """The mean and SD of each chain's imputed values. Chains should mingle, and show no trend.

    By default, for the twelve columns with the most gaps. Levels count from 0.
    """
    names = _chosen(imputer, columns)
    figure, axes = grid(len(names), 2, 4.2, 1.4, sharex=True)
    for row, name in zip(axes, names, strict=True):
        trace = imputer.trace_[imputer.trace_["column"].isin([name])]
        for ax, statistic, label in zip(row, ("mean", "sd"), ("mean", "SD"), strict=True):
            chains = trace.pivot(index="iteration", columns="imputation", values=statistic)
            ax.set_prop_cycle(color=CHAIN_COLOURS)
            ax.plot(chains.index, chains.to_numpy(), ".-", linewidth=0.7, markersize=3, alpha=0.7)
            ax.set_title(f"{name}: {label}", size=9)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.supxlabel("Iteration (one line per imputation)", size=9)
    return figure


def _histograms(ax: Axes, observed: pd.Series, draws: list[pd.Series]) -> None:
    everything = pd.concat([observed, *draws]).to_numpy(dtype=float)
    n_bins, span = int(np.clip(len(draws[0]) ** 0.5, 6, 25)), np.ptp(everything)
    edges = np.histogram_bin_edges(everything, n_bins)
    if span >= 1 and not (everything % 1).any():  # each bin gets equally many whole numbers
        step = math.ceil((span + 1) / n_bins)
        edges = np.arange(everything.min() - 0.5, everything.max() + step, step)

    def shares(values: pd.Series) -> np.ndarray:
        return np.histogram(values.to_numpy(dtype=float), edges)[0] / len(values)

    ax.stairs(shares(observed), edges, color=BLUE, fill=True, alpha=0.45)
    for values in draws:
        ax.plot((edges[1:] + edges[:-1]) / 2, shares(values), color=ORANGE, lw=0.7, alpha=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(5))


def _level_shares(ax: Axes, observed: pd.Series, draws: list[pd.Series]) -> None:
    levels = levels_of(observed)

    def shares(values: pd.Series) -> list[float]:
        return [(values == level).mean() for level in levels]

    places = np.arange(len(levels))
    ax.bar(places, shares(observed), color=BLUE, alpha=0.45)
    for offset, values in zip(np.linspace(-0.2, 0.2, len(draws)), draws, strict=True):
        ax.plot(places + offset, shares(values), ".", color=ORANGE, markersize=4)
    labels = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    crowded = sum(map(len, labels)) > 28
    ax.set_xticks(places, labels, rotation=90 * crowded, parse_math=False)


@styled()
def imputed(imputer: "MultipleImputer", columns: Sequence[Hashable] | None = None) -> Figure:
    """Observed values against each imputation's, by default for the twelve columns with most gaps.

    They may rightly differ, where the chance of a gap depends on other columns.
    """
    names = _chosen(imputer, columns)
    figure, axes = wrapped(len(names), 3, 3.2, 2.3)
    for ax, name in zip(axes, names, strict=True):
        gaps = imputer.missing_[name].to_numpy()
        show = _histograms if imputer.columns_["kind"][name] == "numeric" else _level_shares
        show(ax, imputer.completed_[0][name][~gaps], [t[name][gaps] for t in imputer.completed_])
        ax.set_title(f"{name}\n{(~gaps).sum():,} observed, {gaps.sum():,} imputed", size=9)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    keys = [Line2D([], [], color=BLUE, alpha=0.45, lw=7), Line2D([], [], color=ORANGE, marker=".")]
    figure.legend(keys, ["Observed", "Each imputation"], loc="outside lower center", ncols=2)
    return figure
