"""A self-contained HTML report, from sections of text, tables and figures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import matplotlib.pyplot as plt
import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

_FORMATS = {
    "n": "{:,.0f}",
    "ess_bulk": "{:,.0f}",
    "ess_tail": "{:,.0f}",
    "r_hat": "{:.3f}",
    "coverage": "{:.1%}",
    "p_value": "{:.2g}",
}
_HEADINGS = {
    "absolute_bias": "Absolute bias",
    "auc": "AUC",
    "auc_a": "AUC, joint",
    "auc_b": "AUC, other",
    "crps": "CRPS",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "p_value": "p",
    "r_hat": "R-hat",
    "rmse": "RMSE",
    "sd": "SD",
    "n": "n",
    "z": "z",
}


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    n_labels: int  # leading columns that are text


@dataclass(frozen=True)
class Picture:
    png: str  # base64
    description: str


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Picture | Code] = field(default_factory=list)


def table(frame: pd.DataFrame) -> Table:
    def cell(name: str, value: float) -> str:
        if pd.isna(value):
            return ""
        whole = pd.api.types.is_integer_dtype(frame[name])
        return _FORMATS.get(name, "{:,}" if whole else "{:#.3g}").format(value).rstrip(".")

    names = [*frame.index.names, *frame.columns]
    labels = frame.index.to_frame().astype(str).to_numpy().tolist()
    cells = zip(*([cell(name, value) for value in frame[name]] for name in frame), strict=True)
    return Table(
        [_HEADINGS.get(name, str(name).replace("_", " ").capitalize()) for name in names],
        [[*label, *numbers] for label, numbers in zip(labels, cells, strict=True)],
        frame.index.nlevels,
    )


def picture(figure: Figure, description: str) -> Picture:
    """Takes the figure over, and closes it."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    plt.close(figure)
    return Picture(base64.b64encode(png.getvalue()).decode(), description)


def render(title: str, lead: str, alerts: Sequence[str], sections: Sequence[Section]) -> str:
    environment = Environment(loader=PackageLoader("trajecta.batch"), autoescape=True)
    template = environment.get_template("report.html")
    return template.render(title=title, lead=lead, alerts=alerts, sections=sections)
