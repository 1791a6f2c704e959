"""Listing a study's recordings, and grouping them into assessments."""

import os
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from trajecta.cohort.columns import is_blank, refuse, refuse_lookalikes, require_columns
from trajecta.errors import DataError, FileError, SettingError
from trajecta.reading.table import read_table
from trajecta.sensors.recordings.names import TASK_LIST, subject_and_time, task_named, task_of
from trajecta.sensors.timing import refuse_unzoned

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
_COLUMNS = ["file", "id", "time", "task", "reason"]
_ISO_TIME = r"\d{4}-\d\d-\d\d"


def find_recordings(
    source: Source,
    *,
    folder: str | PathLike[str] | None = None,
    within_minutes: float = 15,
    date_order: Any = None,
) -> pd.DataFrame:
    """List the files of a folder or an index table, without opening them.

    Returns ``file``, ``id``, ``time``, ``task``, the start of the ``assessment``, the full
    ``path``, and a ``reason`` that is empty unless the file cannot be placed. See
    :func:`~trajecta.sensors.extraction.extract_features` for the arguments.
    """
    if not (isinstance(within_minutes, Real) and 0 <= float(within_minutes) <= 1440):
        raise SettingError(f"within_minutes must lie between 0 and 1440, not {within_minutes!r}.")
    if isinstance(source, pd.DataFrame):
        root = Path(folder or "").expanduser()
        found = _from_index(source, root)
    elif not isinstance(source, str | PathLike):
        raise SettingError(f"Give a folder or an index table, not {type(source).__name__}.")
    elif (place := Path(source).expanduser()).is_dir():
        root, found = place, _from_folder(place)
    elif place.is_file():
        root = Path(folder or place.parent).expanduser()
        found = _from_index(read_table(place, date_order=date_order), root)
    else:
        raise FileError(f"There is no folder or index table {str(place)!r}. Check its name.")
    found = found.sort_values(["id", "time", "task", "file"], ignore_index=True)
    placed = found[found["reason"] == ""]
    starts = _assessment_starts(placed, pd.Timedelta(minutes=within_minutes))
    found["assessment"] = placed["time"].iloc[starts].set_axis(placed.index)
    found["path"] = [str(root.absolute() / file) for file in found["file"]]
    return found


def _from_folder(root: Path) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []

    def unlisted(error: OSError) -> None:
        name = Path(error.filename).relative_to(root).as_posix()
        rows.append({"file": name, "reason": f"The folder cannot be opened: {error.strerror}."})

    seen = set()
    for parent, folders, names in os.walk(root, onerror=unlisted, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # a link back to a folder already listed
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in names:
            if name.startswith("."):
                continue
            file = Path(parent, name).relative_to(root)
            row: dict[str, Any] = {"file": file.as_posix(), "reason": ""}
            try:
                row["task"] = task_of(file)
                row["id"], row["time"] = subject_and_time(file)
            except FileError as error:
                row["reason"] = str(error)
            rows.append(row)
    if not rows:
        raise FileError(f"The folder {str(root)!r} holds no files. Check its name.")
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"time": "datetime64[us]"})


def _from_index(index: pd.DataFrame, root: Path) -> pd.DataFrame:
    index = index.rename(columns=lambda name: str(name).strip().lower())
    subject = "subject" if "subject" in index else "id"
    require_columns(index, ["file", subject, "time", "task"], "The index table")
    if index.empty:
        raise DataError("The index table has no rows. List one recording in each.")
    for name in (subject, "time"):
        refuse(index[name], is_blank(index[name]), "empty cell(s)", "Fill them in or drop them.")
    refuse_lookalikes(index[subject])
    absent = is_blank(index["file"])
    files = [str(file).strip().replace("\\", "/") for file in index["file"].astype(object)]
    paths = pd.Series([os.path.normpath(root / file) for file in files])
    refuse(index["file"], paths.duplicated() & ~absent, "repeated file(s)", "List each once.")
    labels = [str(label) for label in index["task"].astype(object)]
    found = pd.DataFrame(
        {
            "file": files,
            "id": index[subject].array,
            "time": _times(index["time"]).array,
            "task": [task_named(label) for label in labels],
        }
    )
    unknown = [f"The task {label!r} is not {TASK_LIST}." for label in labels]
    found["reason"] = np.where(found["task"].isna(), unknown, "")
    found.loc[absent, "file"] = [f"(row {row})" for row in index.index[absent]]
    found.loc[absent, "reason"] = "The index table names no file."
    return found


def _times(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return column
    text = column.astype(str).str.strip()
    remedy = "Write them like 2024-03-01 08:30, or convert the column with pandas.to_datetime."
    if types.is_numeric_dtype(column):
        remedy += ' For mPower\'s createdOn, give it unit="ms".'
    read = partial(pd.to_datetime, format="ISO8601", errors="coerce")
    text = text.where(text.str.match(_ISO_TIME))
    try:
        times = read(text)
    except ValueError:  # offsets differ, as when the clocks change, and each gives the local day
        times = text.map(read)
    refuse(column, times.isna(), "value(s) that are not a date and time", remedy)
    if times.dtype == object:
        refuse_unzoned(column, np.array([time.tz is not None for time in times]))
    return times


def _assessment_starts(recordings: pd.DataFrame, within: pd.Timedelta) -> list[int]:
    """Per row, the position of the row that opens its assessment."""
    starts: list[int] = []
    subjects, times, tasks = (recordings[name].tolist() for name in ("id", "time", "task"))
    first, opening, moved_on = 0, set[str](), False
    for row, (subject, time, task) in enumerate(zip(subjects, times, tasks, strict=True)):
        # Returning to the first task begins the round again, however soon it comes.
        again = moved_on and task in opening and time > times[row - 1]
        if subject != subjects[first] or time - times[first] > within or again:
            first, opening, moved_on = row, set(), False
        if time == times[first]:
            opening.add(task)
        moved_on |= task != tasks[first]
        starts.append(first)
    return starts
