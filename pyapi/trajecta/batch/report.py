"""A self-contained HTML report, from sections of text, tables and figures."""

import base64
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from trajecta.batch.writing import flat

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = {
    "visit": "{:g}",
    "n": "{:,.0f}",
    "ess_bulk": "{:,.0f}",
    "ess_tail": "{:,.0f}",
    "r_hat": "{:.3f}",
    "coverage": "{:.1%}",
}
_HEADINGS = {
    "auc": "AUC",
    "accuracy_prevalence": "Accuracy, prevalence alone",
    "auc_a": "AUC, joint",
    "auc_b": "AUC, other",
    "auc_lower": "AUC, lower",
    "auc_upper": "AUC, upper",
    "bca": "BCA",
    "cpa": "CPA",
    "mae": "MAE",
    "mauc": "mAUC",
    "wes": "WES",
    "bad_k": "Patients with high Pareto k",
    "brier_kaplan_meier": "Brier, Kaplan-Meier",
    "brier_prevalence": "Brier, prevalence alone",
    "crps": "CRPS",
    "df": "df",
    "diff_se": "SE of difference",
    "elpd": "ELPD",
    "elpd_diff": "Difference from best",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "fmi": "FMI",
    "mape": "Mean absolute error",
    "mspe": "MSPE",
    "n_visits": "Visits seen",
    "p_loo": "Effective parameters",
    "p_value": "p",
    "ped": "PED",
    "r_hat": "R-hat",
    "r": "r",
    "rmse": "RMSE",
    "rmspe": "RMSPE",
    "sd": "SD",
    "n": "n",
    "z": "z",
}
_MAX_ROWS = 300


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    is_text: list[bool]  # by column
    rows_left_out: int


@dataclass(frozen=True)
class Picture:
    png: str  # base64
    description: str


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Bullets:
    points: Sequence[str]


Part = str | Table | Picture | Code | Bullets


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part] = field(default_factory=list)


def number(value: float) -> str:
    """Three significant figures, or all those before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}".rstrip(".")


def table(frame: pd.DataFrame, *, own_headings: bool = False) -> Table:
    """With ``own_headings`` the columns are the user's, and keep their spelling."""

    def cell(name: str, value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, Real):
            return str(value)
        if name.endswith("p_value"):
            return "<0.001" if value < 0.001 else f"{float(value):#.2g}".rstrip(".")
        if name in _FORMATS:
            return _FORMATS[name].format(value)
        return f"{value:,}" if isinstance(value, int) else number(float(value))

    def heading(name: str) -> str:
        text = " ".join(_HEADINGS.get(word, word.replace("_", " ")) for word in name.split(" "))
        return text if name in _HEADINGS else text[:1].upper() + text[1:]

    shown = flat(frame.head(_MAX_ROWS)).rename(columns=str)
    n_labels = shown.shape[1] - frame.shape[1]
    cells = [
        [str(value) if place < n_labels else cell(name, value) for value in column.tolist()]
        for place, (name, column) in enumerate(shown.items())
    ]
    return Table(
        [n if own_headings and i >= n_labels else heading(n) for i, n in enumerate(shown)],
        [list(row) for row in zip(*cells, strict=True)],
        [i < n_labels or dtype.kind == "O" for i, dtype in enumerate(shown.dtypes)],
        len(frame) - len(shown),
    )


def picture(figure: "Figure", description: str) -> Picture:
    """Takes the figure over, and closes it."""
    import matplotlib.pyplot as plt

    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    plt.close(figure)
    return Picture(base64.b64encode(png.getvalue()).decode(), description)


def render(title: str, lead: str, alerts: Sequence[str], sections: Sequence[Section]) -> str:
    return _page(title=title, lead=lead, alerts=alerts, sections=sections)


def gather(
    title: str, lead: str, alerts: Sequence[str], overview: Table, pages: Sequence[tuple[str, str]]
) -> str:
    """One page that holds others, each given as its title and what ``render`` returned."""
    # Users' text is escaped, so these tags can only be the template's own.
    articles = [
        (name, page.partition("<main>")[2].rpartition("</main>")[0]) for name, page in pages
    ]
    return _page(title=title, lead=lead, alerts=alerts, overview=overview, articles=articles)


def _page(title: str, lead: str, **content: Any) -> str:
    environment = Environment(loader=PackageLoader("trajecta.batch"), autoescape=True)
    anchor = hashlib.sha256(f"{title}{lead}".encode()).hexdigest()[:6]  # distinct when gathered
    template = environment.get_template("report.html")
    return template.render(title=title, lead=lead, anchor=anchor, **content)
