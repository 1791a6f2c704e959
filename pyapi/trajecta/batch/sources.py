"""The tables that an analysis file names: a file, how to read it, and the steps that shape it."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from trajecta import shaping
from trajecta.batch import recordings
from trajecta.batch.schema import Place, checked, require_known, require_table
from trajecta.batch.suspects import table_alerts, value_alerts
from trajecta.errors import DataError, FileError, SettingError
from trajecta.reading.table import read_table
from trajecta.shaping.steps import listed

# The setting that names what a step computes from. A code such as -4 cannot be seen in the result.
_OPERANDS = {
    "change_from_baseline": "outcome",
    "standardise": "columns",
    "sum_items": "items",
    "time_since_baseline": "column",
}


@dataclass(frozen=True)
class Step:
    name: str
    settings: dict[str, Any]
    time: str | None = None  # as the file names it

    def settings_for(self, table: pd.DataFrame) -> dict[str, Any]:
        """Without a time, resolve_duplicates would take a patient's visits for copies."""
        if self.name != "resolve_duplicates" or self.time is None or "time" in self.settings:
            return dict(self.settings)
        if self.time not in table:
            raise SettingError(
                f"There is no column {self.time!r} yet to tell visits apart. Give this step's own "
                "`time`, such as a date or visit code, or time = [] to leave one row per patient."
            )
        return {**self.settings, "time": self.time}

    def operands(self, table: pd.DataFrame) -> list[str]:
        if self.settings.get("rule") == "mean":
            return list(table.select_dtypes("number"))
        return listed(self.settings.get(_OPERANDS.get(self.name, "")))


@dataclass(frozen=True)
class Steps:
    each: tuple[Step, ...] = ()

    @classmethod
    def from_settings(cls, given: Any, place: Place) -> Self:
        if not isinstance(given, list):
            raise place.error("Start each step with double brackets, as in [[data.steps]].")
        steps = []
        for number, entry in enumerate(given, 1):
            own = place / f"number {number}"
            settings = dict(require_table(entry, own))
            require_known(name := settings.pop("step", None), shaping.__all__, "step", own)
            hints = {"other": Source} if name == "join" else {}
            settings = checked(settings, [getattr(shaping, name)], own / name, hints)
            steps.append(Step(name, settings, place.defaults.get("time")))
        return cls(tuple(steps))


@dataclass(frozen=True)
class Source:
    file: str  # relative to the analysis file
    reading: dict[str, Any] = field(default_factory=dict)
    steps: Steps = Steps()
    extract: dict[str, Any] = field(default_factory=dict)  # for a folder of recordings

    @classmethod
    def from_settings(cls, given: Any, place: Place) -> Self:
        given = {"file": given} if isinstance(given, str) else given
        settings = checked(
            given, [read_table], place, {"file": str, "steps": Steps, "extract": dict}
        )
        hints = {"index": Source, "within_minutes": float}
        extract = checked(settings.pop("extract", {}), [], place / "extract", hints)
        if "file" not in settings:
            raise place.error('Name the table: file = "visits.csv".')
        return cls(settings.pop("file"), settings, settings.pop("steps", Steps()), extract)

    def require_fit_for_new_patients(self) -> None:
        if any(step.name == "standardise" for step in self.steps.each):
            raise SettingError(
                "The step standardise would scale these patients by their own mean and SD, not by "
                "those of the fit. Write scale(column) in the formula instead, and refit."
            )


def files_in(settings: Any) -> Iterator[str]:
    """Every file that checked settings name, however deep."""
    if isinstance(settings, Source):
        yield settings.file
    if is_dataclass(settings):
        settings = [getattr(settings, part.name) for part in fields(settings)]
    if isinstance(settings, Mapping):
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for part in settings:
            yield from files_in(part)


def sha256(path: Path) -> str:
    if path.is_dir():
        return recordings.folder_hash(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Loader:
    """Reads each source once, and makes sure that it is the file that was hashed."""

    def __init__(self, folder: Path, n_jobs: int = -1) -> None:
        self._folder, self._n_jobs = folder, n_jobs
        self._hashes: dict[str, str] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    def hash_of(self, file: str) -> str:
        path = self._folder / file
        if file not in self._hashes:
            if not (path.is_file() or path.is_dir()):
                raise FileError(
                    f"There is no file {path}. Correct its path, which starts from the analysis "
                    "file's folder."
                )
            self._hashes[file] = sha256(path)
        return self._hashes[file]

    def load(self, source: Source) -> pd.DataFrame:
        if (key := repr(source)) not in self._tables:
            path, expected = self._folder / source.file, self.hash_of(source.file)
            if path.is_dir() or source.extract:
                options = {
                    k: recordings.with_zones(self.load, v, "time") if k == "index" else v
                    for k, v in source.extract.items()
                }
                table = recordings.feature_table(path, source.reading, self._n_jobs, **options)
            else:
                table = read_table(path, **source.reading)
            if sha256(path) != expected:
                raise FileError(f"{path} changed during the run. Run it again.")
            read = f"{path.name} has {len(table):,} rows and {table.shape[1]} columns."
            table.attrs["notes"] = [read, *table.attrs.get("notes", [])]
            self._tables[key] = self.shape(table, source.steps, path.name)
        return self._tables[key]

    def shape(self, table: pd.DataFrame, steps: Steps, owner: str) -> pd.DataFrame:
        for number, step in enumerate(steps.each, 1):
            others = [self.load(step.settings["other"])] if step.name == "join" else []
            alerts = table_alerts(table, step.operands(table))
            alerts += [alert for other in others for alert in table_alerts(other, [])]
            try:
                settings = step.settings_for(table)
                settings.pop("other", None)
                table = getattr(shaping, step.name)(table, *others, **settings)
            except (DataError, SettingError) as error:
                error.args = (f"In step {number} ({step.name}) of {owner}: {error}",)
                raise
            if settings.keys() & {"minimum", "maximum"}:  # a code that passed for a low score
                alerts += value_alerts(table, [settings["column"]])
            table.attrs["alerts"] = alerts
        return table
