"""A folder of recordings, where an analysis file or a command expects a table."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from trajecta.errors import DataError, SettingError, TrajectaWarning
from trajecta.reading.notes import ZONE_DROPPED
from trajecta.shaping.steps import listed

if TYPE_CHECKING:
    from trajecta.batch.sources import Source

_SKIPPED = "skipped_recordings"


def lost_zones(table: pd.DataFrame, time: str) -> bool:
    notes = table.attrs.get("notes", [])
    return any(note.startswith(ZONE_DROPPED) and repr(time) in note for note in notes)


def with_zones(
    load: "Callable[[Source], pd.DataFrame]", source: "Source", time: str
) -> pd.DataFrame:
    """Zoned times stay text. As dates they lose the zone, and UTC would pass for local time."""
    if not lost_zones(table := load(source), time):
        return table
    text = [*listed(source.reading.get("text", ())), time]
    return load(replace(source, reading=source.reading | {"text": text}))


def _listing(folder: Path) -> pd.DataFrame:
    from trajecta.sensors.recordings import find_recordings

    return find_recordings(folder).sort_values("file")


def folder_hash(folder: Path) -> str:
    """Changes if a file is added, removed, renamed or edited."""
    digest, files = hashlib.sha256(), _listing(folder)
    for name, path in zip(files["file"], map(Path, files["path"]), strict=True):
        content = b"unreadable"  # extraction then lists it as skipped
        if path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        digest.update(os.fsencode(name) + b"\0" + content)
    return digest.hexdigest()


def feature_table(
    folder: Path,
    reading: dict[str, Any],
    n_jobs: int,
    index: pd.DataFrame | None = None,
    within_minutes: float = 15,
) -> pd.DataFrame:
    """One row per assessment. Files' names hold IDs, so the notes only count them."""
    from trajecta.sensors.extraction import extract_features
    from trajecta.sensors.recordings import find_recordings

    if not folder.is_dir():
        raise SettingError(f"extract is for a folder of recordings, and {folder} is a file.")
    if index is not None:
        hashed = set(map(os.path.normpath, _listing(folder)["path"]))
        for path in find_recordings(index, folder=folder)["path"]:
            if os.path.normpath(path) not in hashed and Path(path).is_file():
                raise DataError(
                    f"The index lists {path}, which is hidden or outside {folder}, so a change to "
                    "it would go unnoticed. Set `file` to a folder that holds every recording."
                )
    with warnings.catch_warnings(action="ignore", category=TrajectaWarning):  # see the alert below
        found = extract_features(
            folder if index is None else index,
            folder=folder,
            within_minutes=within_minutes,
            read_options=reading,
            n_jobs=n_jobs,
            progress=True,
        )
    table, skipped = found.table, found.skipped
    if table.empty:
        file, reason = skipped.iloc[0]
        raise DataError(f"No recording in {folder} can be used. The first is {file}: {reason}")
    count = f"{len(skipped):,} of {len(skipped) + len(found.recordings):,} files were skipped."
    table.attrs = {
        "notes": [f"Its features come from {len(found.recordings):,} recordings."],
        "alerts": [count] * bool(len(skipped)),
        _SKIPPED: json.dumps(skipped.to_numpy().tolist()),  # text, as pandas copies attrs often
    }
    return table


def skipped_files(table: pd.DataFrame) -> pd.DataFrame | None:
    """None unless the table was extracted from recordings."""
    if _SKIPPED not in table.attrs:
        return None
    return pd.DataFrame(json.loads(table.attrs[_SKIPPED]), columns=["file", "reason"])
