"""From a table of published means to checked arms, and the spread of covariates within each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajecta.cohort.columns import is_blank, level_codes, numeric_column, refuse, require_columns
from trajecta.cohort.design import category_column, level_label
from trajecta.cohort.ordering import canonical_order
from trajecta.errors import DataError
from trajecta.trials.beta.reading import (
    earliest,
    labels_of,
    read_dosing,
    read_scores,
    study_labels,
)
from trajecta.trials.beta.specification import Columns, Specification

ARM, SIZE, CHANGE = "arm", "n", "change"
_ROLE = "The table of summaries"
_MAX_VISITS = 60


@dataclass(frozen=True, eq=False)
class Literature:
    """Arms, and then their means, in an order that depends on content alone."""

    table: pd.DataFrame
    table_arm: np.ndarray  # by row of the table
    study: np.ndarray
    dosing: pd.DataFrame
    entered: np.ndarray  # the largest sample size
    arm: np.ndarray
    time: np.ndarray
    size: np.ndarray
    value: np.ndarray  # in points
    is_change: np.ndarray
    rows: np.ndarray  # each mean's position in the table

    def at_entry(self, values: np.ndarray, time: str) -> np.ndarray:
        """By arm, the first of these values by row that is known."""
        first = earliest(pd.Series(values), self.table_arm, numeric_column(self.table[time]))
        return first.reindex(range(self.study.size)).to_numpy(dtype=float)


def read_literature(names: Columns, table: pd.DataFrame) -> Literature:
    require_columns(table, [names.study, names.time, SIZE], _ROLE)
    given = [name for name in (names.outcome, CHANGE) if name in table]
    if not given:
        raise DataError(
            f"{_ROLE} needs a column {names.outcome!r} of mean scores, or {CHANGE!r} of mean "
            "changes from baseline, or both."
        )
    require_columns(table, given, _ROLE)
    full = table.assign(**{name: np.nan for name in (names.outcome, CHANGE) if name not in given})
    study, time = study_labels(names, table), numeric_column(table[names.time])
    hint = f"Changes from baseline go in a column {CHANGE!r}. "
    score, change = read_scores(names, full[names.outcome], hint), numeric_column(full[CHANGE])
    size, is_change = numeric_column(table[SIZE]), np.isnan(score)
    used = ~is_change | (~np.isnan(change) & (time != 0))
    refuse(full[CHANGE], abs(change) > names.span, "change(s) beyond the scale", "Correct them.")
    at_zero = (score == 0) & np.isin(score, names.bounds) & (time == 0)
    refuse(full[names.outcome], at_zero, "baseline mean(s) of exactly 0", hint.strip())
    remedy = f"Put the baseline mean under {names.outcome!r}."
    refuse(full[CHANGE], (time == 0) & (abs(change) > 0), "change(s) at time 0", remedy)
    refuse(table[names.time], np.isnan(time), "gap(s)", "Give each mean its time.")
    remedy = "Give the number of patients behind each mean."
    refuse(table[SIZE], used & np.isnan(size), "mean(s) without a sample size", remedy)
    refuse(table[SIZE], used & (size < 1), "sample size(s) below 1", remedy)
    if not used.any():
        raise DataError(f"{_ROLE} holds no means. Fill in {' or '.join(map(repr, given))}.")

    keys = [ARM] if ARM in table else [name for name in (names.drug, names.dose) if name in table]
    parts = [study, *(labels_of(table[name]) for name in keys)]
    arm = pd.MultiIndex.from_arrays(parts).factorize()[0]
    refuse(
        table[names.time],
        pd.DataFrame({"arm": arm, "time": time}).duplicated(),
        "time(s) given twice for one arm",
        f"Keep one row for each, or tell the arms apart in a column {ARM!r}.",
    )
    remedy = f"An arm may have up to {_MAX_VISITS} visits."
    refuse(table[names.time], np.bincount(arm)[arm] > _MAX_VISITS, "row(s) of long arms", remedy)
    dosing = read_dosing(names, table, arm, time)

    rows, value = np.flatnonzero(used), np.where(is_change, change, score)
    content = [column[rows] for column in (time, size, score, change)]
    order, codes = canonical_order(pd.factorize(arm[rows])[0], content)
    rows = rows[order[np.lexsort([time[rows][order], codes[order]])]]
    own, kept = pd.factorize(arm[rows])
    first = rows[np.unique(own, return_index=True)[1]]
    return Literature(
        table=table,
        table_arm=pd.Index(kept).get_indexer(arm),
        study=study[first],
        dosing=dosing.iloc[kept].set_axis(table.index[first]),
        entered=pd.Series(size).groupby(arm).max().to_numpy()[kept],
        arm=own,
        time=time[rows],
        size=size[rows],
        value=value[rows],
        is_change=is_change[rows],
        rows=rows,
    )


class ArmCovariates:
    """An arm's patients are taken to be like the ``reference`` patients, but reweighted to the
    shares that it reports, and shifted and stretched to its means and SDs."""

    def __init__(
        self,
        spec: Specification,
        arms: Literature,
        reference: pd.DataFrame,
        usual_sds: dict[str, float],
    ) -> None:
        self.reference, self.usual_sds = reference, usual_sds
        self.means: dict[str, np.ndarray] = {}  # by covariate, then arm
        self.sds: dict[str, np.ndarray] = {}
        self.shares: dict[str, np.ndarray] = {}  # by covariate, then arm and category
        self.codes: dict[str, np.ndarray] = {}  # of the reference patients
        categories = {
            category_column(factor): levels
            for part in spec.parts
            for factor, levels in part.design.levels.items()
        }
        for name in spec.levels:
            if levels := categories.get(name) or spec.levels[name]:
                self.codes[name] = level_codes(reference[name], levels)
                self.shares[name] = _shares(spec, arms, name, levels)
            else:
                self._read_numeric(spec, arms, name)

    def _read_numeric(self, spec: Specification, arms: Literature, name: str) -> None:
        known = self.reference[name]
        mean, sd = (_reported(spec, arms, column) for column in (name, f"{name}_sd"))
        if name in arms.table:
            column = arms.table[name]
            values = numeric_column(column)
            if known.isin([0, 1]).all():
                remedy = "Give the share as a fraction, such as 0.55."
                refuse(column, (values < 0) | (values > 1), "share(s) outside 0 to 1", remedy)
                self.codes[name] = known.to_numpy(dtype=int)
                self.shares[name] = np.column_stack([1 - mean, mean])
                return
            far = abs(values - known.mean()) > 10 * known.std()
            if known.nunique() == 2:  # a share, of patients coded 1 and 2 for instance
                far = (values < known.min()) | (values > known.max())
            remedy = "Use the patients' own unit and coding."
            refuse(column, far, "mean(s) far from any patient", remedy)
        if (sd < 0).any():
            column = arms.table[f"{name}_sd"]
            refuse(column, numeric_column(column) < 0, "negative SD(s)", "Correct them.")
        usual = self.usual_sds.get(name, known.std(ddof=0))
        self.means[name], self.sds[name] = mean, np.nan_to_num(sd, nan=usual)

    def unreported(self) -> dict[str, int]:
        """By covariate, the arms that say nothing of it."""
        given = self.means | {name: shares[:, 0] for name, shares in self.shares.items()}
        return {name: int(np.isnan(v).sum()) for name, v in given.items() if np.isnan(v).any()}

    def patients(self, arm: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Covariates, their weights, and the columns whose means the arm reports."""
        weight = np.full(len(self.reference), 1 / len(self.reference))
        shares = {name: s[arm] for name, s in self.shares.items() if not np.isnan(s[arm, 0])}
        for _ in range(10):  # raking
            for name, wanted in shares.items():
                present = np.bincount(self.codes[name], weight, wanted.size)
                weight *= (wanted / np.maximum(present, 1e-300))[self.codes[name]]
        if not np.isclose(weight.sum(), 1, atol=1e-3):
            raise DataError(
                f"An arm reports shares {shares} that no mixture of the patients has. Merge rare "
                "categories, or leave those shares blank."
            )
        weight /= weight.sum()
        reported = [self.codes[n] == code for n, s in shares.items() for code in range(1, s.size)]
        moved = {}
        for name, means in self.means.items():
            values = self.reference[name].to_numpy()
            centre = weight @ values
            sd = np.sqrt(weight @ (values - centre) ** 2)
            stretch = self.sds[name][arm] / sd if sd else 1.0
            moved[name] = np.nan_to_num(means[arm], nan=centre) + stretch * (values - centre)
            if sd and not np.isnan(means[arm]):
                reported.append((values - centre) / sd)
        columns = np.array(reported, dtype=float).reshape(-1, weight.size).T
        return self.reference.assign(**moved), weight, columns


def _reported(spec: Specification, arms: Literature, name: str) -> np.ndarray:
    if name not in arms.table:
        return np.full(arms.study.size, np.nan)
    require_columns(arms.table, [name], _ROLE)
    return arms.at_entry(numeric_column(arms.table[name]), spec.time)


def _shares(spec: Specification, arms: Literature, name: str, levels: list) -> np.ndarray:
    """From columns such as ``apoe4[1]``, or from one category for the whole arm."""
    labels = [f"{name}[{level_label(level)}]" for level in levels]
    shares = np.column_stack([_reported(spec, arms, label) for label in labels])
    gaps = np.isnan(shares)
    shares = np.where(gaps, 1 - np.nansum(shares, axis=1, keepdims=True), shares)
    silent = gaps.all(axis=1)
    wrong = (gaps.sum(axis=1) > 1) | (shares < -0.02).any(axis=1) | (abs(shares.sum(1) - 1) > 0.02)
    for arm in np.flatnonzero(wrong & ~silent)[:1]:
        raise DataError(
            f"In row {arms.dosing.index[arm]} of the summaries, the shares {labels} must be "
            "fractions that add up to 1. One of them may be left out.",
            name,
        )
    shares = np.maximum(shares, 0)
    shares[silent] = np.nan
    if name in arms.table:
        column = arms.table[name]
        if spec.levels[name] is None:
            other = ~np.isin(numeric_column(column), levels) & ~is_blank(column)
            refuse(column, other, "mean(s) of categories", f"Give shares under {labels[1:]}.")
        codes = level_codes(column, levels)
        whole = arms.at_entry(np.where(codes < 0, np.nan, codes), spec.time)
        named = silent & ~np.isnan(whole)
        shares[named] = whole[named, None] == np.arange(len(levels))
    return shares / shares.sum(axis=1, keepdims=True)
