"""What an analysis is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from trajecta.batch.report import Section
from trajecta.batch.sources import Source


@dataclass(frozen=True, eq=False)
class Job:
    table: pd.DataFrame
    load: Callable[[Source], pd.DataFrame]
    subject: str | None = None  # these two as the file names them for all its analyses
    time: str | None = None
    seed: int = 1
    n_jobs: int = -1
    folder: Path = Path()  # of the analysis file
    source: Source | None = None  # of the table, with the analysis's own steps

    @property
    def options(self) -> dict[str, Any]:
        """What estimators take from the run."""
        return {"random_state": self.seed, "n_jobs": self.n_jobs, "progress": True}


@dataclass(eq=False)
class Results:
    """Sections may be shared, so they name no patient unless the file asks. Tables may."""

    lead: str
    sections: list[Section] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    model: Any = None  # anything with save(path)
    engines: list[str] = field(default_factory=list)
    converged: bool = True
    columns: list[str] = field(default_factory=list)  # that were analysed

    def add_table(self, name: str, table: pd.DataFrame, **provenance: Any) -> None:
        """A table that leaves its report still says what made it, and whether that converged."""
        provenance = {**table.attrs, **provenance}
        stamp = {key: provenance[key] for key in ("engine", "converged") if key in provenance}
        self.tables[name] = table.assign(**stamp)
        self.converged &= bool(stamp.get("converged", True))
        if "engine" in stamp and stamp["engine"] not in self.engines:
            self.engines.append(stamp["engine"])
