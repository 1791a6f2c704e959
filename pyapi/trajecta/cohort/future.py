"""Subjects' visits so far, joined to the times at which they are to be forecast."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trajecta.cohort import columns
from trajecta.cohort.covariates import read_covariates
from trajecta.cohort.motion import Motion
from trajecta.errors import DataError

Times: TypeAlias = pd.DataFrame | Sequence[float] | np.ndarray | pd.Series | float


@dataclass(frozen=True, eq=False)
class Visits:
    subject: np.ndarray  # codes shared by the history and the future
    time: np.ndarray
    covariates: pd.DataFrame  # gaps filled where the subject has a value at another time
    filled: pd.DataFrame  # True where that was done

    def __getitem__(self, rows: Any) -> "Visits":
        return Visits(
            self.subject[rows], self.time[rows], self.covariates.iloc[rows], self.filled.iloc[rows]
        )


def read_times(at: Times) -> np.ndarray:
    if isinstance(at, Mapping | Set):
        raise DataError("Give the times as a list, or as a pandas DataFrame of subject and time.")
    return columns.numeric_column(pd.Series(np.ravel(at), name="at"))


def future_table(history: pd.DataFrame | None, at: Times, subject: str, time: str) -> pd.DataFrame:
    """``at`` as a table. A list of times applies to every subject in the history."""
    if isinstance(at, pd.DataFrame):
        columns.require_columns(at, [subject, time], "`at`")
        return at
    if history is None or not len(history):
        raise DataError(
            f"With no history, `at` must be a table with {subject!r}, {time!r} and the covariates."
        )
    times = read_times(at)
    ids = history[subject].drop_duplicates()
    return pd.DataFrame({subject: ids.repeat(times.size), time: np.tile(times, ids.size)})


def history_and_future(
    history: pd.DataFrame | None, at: Times, subject: str, time: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The history of those subjects who are asked about, and ``at`` as a table."""
    if history is None or (isinstance(history, pd.DataFrame) and not len(history)):
        history = pd.DataFrame({subject: []})
    columns.require_columns(history, [subject], "The history")
    future = future_table(history, at, subject, time)
    codes = columns.subject_codes(pd.concat([t[subject].astype(object) for t in (history, future)]))
    return history[np.isin(codes[: len(history)], codes[len(history) :])], future


def visits_ahead(
    ids: pd.Series, times: pd.Series, measured: np.ndarray, at: Times, ahead: Times
) -> pd.DataFrame:
    """For each subject, the times ``at``, and those ``ahead`` of their last measured visit. One
    with no measurement counts from their first row."""
    columns.refuse(ids, columns.is_blank(ids), "empty ID(s)", "Fill them in or drop those rows.")
    who, when = pd.factorize(ids)[0], pd.Series(columns.numeric_column(times))
    last = when.where(measured).groupby(who).max().fillna(when.groupby(who).min()).to_numpy()
    wanted = np.c_[np.tile(read_times(at), (last.size, 1)), np.add.outer(last, read_times(ahead))]
    first_rows = ids.drop_duplicates().repeat(wanted.shape[1])
    return first_rows.to_frame().assign(**{times.name: wanted.ravel()}).drop_duplicates()


def join_visits(
    history: pd.DataFrame,
    future: pd.DataFrame,
    subject: str,
    time: str,
    levels: Mapping[str, list[Any] | None],
    motion: Motion,
) -> tuple[Visits, Visits]:
    if not len(future):
        raise DataError("`at` is empty. Give at least one time to forecast.")
    tables = [history, future]
    codes = columns.subject_codes(pd.concat([table[subject].astype(object) for table in tables]))
    times = [read_covariates(table, {time: None})[time].to_numpy() for table in tables]
    columns.refuse(future[time], np.isnan(times[1]), "empty time(s) in `at`", "Fill them in.")
    given = pd.concat([read_covariates(table, levels) for table in tables])
    all_times = np.concatenate(times)
    covariates = motion.fill(given, codes, all_times)
    visits = Visits(codes, all_times, covariates, given.isna() & covariates.notna())
    return visits[: len(history)], visits[len(history) :]


def require_covariates(visits: Visits, ids: pd.Series, names: list[str], motion: Motion) -> None:
    for name in names:
        gaps = visits.covariates[name].isna().to_numpy()
        if not gaps.any():
            continue
        who = (
            f"subject {columns.shown(ids[gaps].iloc[0])} (row {columns.shown(ids.index[gaps][0])})"
        )
        if name in motion.must_be_given:
            message = (
                f"Covariate {name!r} is computed from time, so it cannot be carried forward for "
                f"{who}. Give it in a table passed as `at`, write the computation in the formula, "
                f"or hold it still with moves_with_time={{{name!r}: 0}}."
            )
        else:
            message = (
                f"Covariate {name!r} has no value for {who}, in the history or in `at`. "
                "Give it at one of the subject's visits, with that visit's time."
            )
        raise DataError(message, name, ids.index[gaps].tolist())


def describe_filling(visits: Visits, names: list[str], motion: Motion) -> np.ndarray:
    """For each row, a sentence on which of these covariates were not given."""
    flags = visits.filled[names].to_numpy(bool)
    which = np.zeros(len(flags), int)
    for column in flags.T:  # much quicker than np.unique along an axis
        which = pd.factorize(2 * which + column)[0]
    sentences = []
    for pattern in flags[np.unique(which, return_index=True)[1]]:
        filled = [name for name, was_filled in zip(names, pattern, strict=True) if was_filled]
        kinds = {
            "Carried forward": [name for name in filled if name not in motion.rates],
            "Advanced with time": [name for name in filled if name in motion.rates],
        }
        sentences.append("".join(f"{kind}: {', '.join(v)}. " for kind, v in kinds.items() if v))
    return np.array(sentences, dtype=object)[which]
