"""From a study's recordings to a table of features."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from joblib.parallel import get_active_backend, parallel_config

from trajecta.errors import DataError, FileError, SettingError, TrajectaWarning
from trajecta.inference.parallel import map_tasks
from trajecta.reading.table import read_table
from trajecta.sensors.features.tasks import feature_catalogue, measure
from trajecta.sensors.recordings.finding import Source, find_recordings
from trajecta.sensors.recordings.reader import read_recording

_MANY_FILES = 1000


@dataclass(frozen=True, eq=False)
class ExtractedFeatures:
    """The result of :func:`extract_features`."""

    table: pd.DataFrame  # per assessment: id, time and the features; NaN for a missing task
    features: pd.DataFrame  # by name: task, unit, description
    skipped: pd.DataFrame  # file, reason
    recordings: pd.DataFrame  # those used: file, id, time, task, assessment, notes

    def __repr__(self) -> str:
        return (
            f"ExtractedFeatures({len(self.table)} assessments, {len(self.features)} features, "
            f"{len(self.recordings)} files used, {len(self.skipped)} skipped)"
        )


def extract_features(
    source: Source,
    *,
    folder: str | PathLike[str] | None = None,
    within_minutes: float = 15,
    read_options: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ExtractedFeatures:
    """Measure every recording, and return one row of features per assessment.

    A file that cannot be used is listed in ``skipped`` with its reason. Repeats of a task within
    an assessment are averaged.

    Parameters
    ----------
    source
        A folder of HopkinsPD files, or of files like ``P01/2024-03-01_0830/gait.csv``. Or an index
        table, or its file, with the columns ``file``, ``id`` (or ``subject``), ``time``, ``task``.
    folder
        Where an index table's paths start. By default its own folder, or the working one.
    within_minutes
        An assessment holds the recordings that start within this time of its first.
    read_options
        Options of :func:`~trajecta.read_table` for recordings that need them, such as
        ``{"decimal": ","}``. ``date_order`` also applies to the index file.
    """
    options = dict(read_options or {})
    if unknown := set(options) - set(list(inspect.signature(read_table).parameters)[1:]):
        raise SettingError(f"read_options has {sorted(unknown)}, which read_table does not take.")
    files = find_recordings(
        source, folder=folder, within_minutes=within_minutes, date_order=options.get("date_order")
    )
    placed = files[files["reason"] == ""]
    # Much of the work holds the GIL, so a large study repays the start of worker processes.
    prefer = "processes" if len(placed) >= _MANY_FILES else "threads"
    with parallel_config(get_active_backend(prefer=prefer)[0]):
        outcomes = map_tasks(
            partial(_measure_file, options=options),
            zip(placed["path"], placed["task"], strict=True),
            n_jobs=n_jobs,
            label="Measuring recordings",
            progress=progress,
        )
    usable = np.array([values is not None for values, _ in outcomes], bool)
    remarks = pd.Series(
        [remark for _, remark in outcomes], placed.index, dtype=files["reason"].dtype
    )
    files.loc[placed.index[~usable], "reason"] = remarks[~usable]
    used = placed.assign(notes=remarks)[usable].drop(columns=["path", "reason"])
    skipped = files.loc[files["reason"] != "", ["file", "reason"]]
    if len(skipped):
        warnings.warn(
            f"{len(skipped)} of {len(files)} file(s) were skipped, each with its reason in the "
            "table `skipped`.",
            TrajectaWarning,
            stacklevel=2,
        )
    catalogue = feature_catalogue()
    return ExtractedFeatures(
        _by_assessment(used, [values for values, _ in outcomes if values is not None], catalogue),
        catalogue,
        skipped.sort_values("file", ignore_index=True),
        used.reset_index(drop=True),
    )


def _measure_file(job: tuple[str, str], options: dict[str, Any]) -> tuple[np.ndarray | None, str]:
    """The features and their notes, or None and the reason."""
    try:
        values, notes = measure(read_recording(*job, read_options=options))
    except (DataError, FileError) as error:
        return None, str(error)
    except SettingError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Damage takes endless forms, and one file must not stop a study.
        return None, f"The file could not be measured ({type(error).__name__}: {error})."
    return values, " ".join(notes)


def _by_assessment(
    used: pd.DataFrame, values: list[np.ndarray], catalogue: pd.DataFrame
) -> pd.DataFrame:
    opens = ~used.duplicated(["id", "assessment"]).to_numpy()
    keys = used.loc[opens, ["id", "assessment"]].rename(columns={"assessment": "time"})
    sums, counts = np.zeros((2, len(keys), len(catalogue)))
    columns = catalogue.groupby("task").indices
    for row, task, found in zip(np.cumsum(opens) - 1, used["task"], values, strict=True):
        known = np.isfinite(found)
        sums[row, columns[task][known]] += found[known]
        counts[row, columns[task][known]] += 1
    means = sums / np.where(counts > 0, counts, np.nan)
    features = pd.DataFrame(means, columns=catalogue.index.tolist())
    return pd.concat([keys.reset_index(drop=True), features], axis=1)
