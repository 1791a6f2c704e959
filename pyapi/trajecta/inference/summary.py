"""The table of estimates."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from trajecta.inference.mcmc import Diagnosis


class Summary(pd.DataFrame):
    """A DataFrame that prints the engine and the fit's notes, kept in ``attrs``, under itself."""

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def _footer(self) -> list[str]:
        engine = [f"Engine: {self.attrs['engine']}."] if "engine" in self.attrs else []
        return engine + list(self.attrs.get("notes", []))

    def __repr__(self) -> str:
        lines = (textwrap.fill(line, 100, subsequent_indent="  ") for line in self._footer())
        table = self.to_string(float_format="{:.4g}".format)  # whole: diagnostics are on the right
        return "\n".join([table, *lines])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(f"<p>{escape(line)}</p>" for line in self._footer())


def summarise_draws(
    labels: Sequence[str], draws: np.ndarray, diagnosis: Diagnosis, attrs: Mapping[str, Any]
) -> Summary:
    """``draws`` is an array of (parameter, imputation, chain, draw)."""
    pooled = draws.reshape(len(draws), -1)
    lower, median, upper = np.quantile(pooled, [0.025, 0.5, 0.975], axis=1)
    summary = Summary(
        {
            "estimate": median,
            "sd": pooled.std(axis=1, ddof=1),
            "lower": lower,
            "upper": upper,
            "mean": pooled.mean(axis=1),
            "ess_bulk": diagnosis.ess_bulk,
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min(axis=1),
            "r_hat": diagnosis.r_hat,
        },
        index=pd.Index(labels, name="parameter"),
    )
    summary.attrs.update(attrs)
    return summary
