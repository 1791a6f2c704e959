"""The multiple imputation estimator."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from trajecta.errors import SettingError
from trajecta.imputation import engines, report, stored
from trajecta.imputation.chain import Frame
from trajecta.imputation.columns import SUITS
from trajecta.imputation.layout import Encoded, Layout, Methods, gaps_of, require
from trajecta.imputation.plan import make_plan
from trajecta.inference import storage
from trajecta.inference.parallel import map_tasks
from trajecta.inference.randomness import RandomState, generator
from trajecta.settings import require_count, require_jobs

_REPORTS = ("logged_events_", "trace_")
_ATTRIBUTES = ("_seed", "n_iter_", "engine_", "engine_version_", "notes_")


class MultipleImputer(BaseEstimator):
    """Fill a table's gaps several times over, by chained equations.

    Parameters
    ----------
    engine
        ``"mice"``, ``"native"``, ``"miceforest"``, ``"sklearn"``, or ``"auto"``: mice if it is
        installed and suits the table, and otherwise native.
    n_imputations, n_iterations
        How many completed tables, and how many rounds over the columns for each: by default 5, or
        20 with ``subject``, where outcomes that are missing together settle more slowly.
    methods
        By column, one of mice's ``"pmm"``, ``"norm"``, ``"logreg"``, ``"polyreg"``, ``"polr"``,
        ``"cart"`` and ``"midastouch"``, or None to leave it out of everything. A single name
        applies to all numeric columns.
    predictors
        By column, the columns that predict it; or mice's predictor matrix as a table of 0 and 1,
        with a row for each column to impute. Columns that are not listed use all the others.
    subject, time
        In a visit table, the patient's ID and the visit's time. Each patient then has their own
        level and slope in every column. A time since baseline is found without being named.
    n_jobs
        How many imputations run at once. Results do not depend on it.
    progress
        Whether to show a progress bar. By default, only in a terminal or a notebook.

    Attributes
    ----------
    completed_ : list of DataFrame
    missing_ : DataFrame
        True at the gaps of the table as given.
    columns_ : DataFrame
        By column: its number of gaps, kind, method and predictors, and whether it is per patient.
    logged_events_ : DataFrame
        What was changed in a column's model, the other columns concerned, and how often.
    trace_ : DataFrame
        The mean and SD of the imputed values, by column, imputation and iteration.
    n_iter_ : int
        The rounds that were run: 1 where no column depends on the gaps of a later one.
    engine_, engine_version_ : str
    notes_ : list of str
        What a reader of the results should know.
    """

    def __init__(
        self,
        engine: str = "auto",
        *,
        n_imputations: int = 20,
        n_iterations: int | None = None,
        methods: Methods = None,
        predictors: Mapping[Any, Sequence[Hashable]] | pd.DataFrame | None = None,
        subject: Hashable | None = None,
        time: Hashable | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.engine = engine
        self.n_imputations = n_imputations
        self.n_iterations = n_iterations
        self.methods = methods
        self.predictors = predictors
        self.subject = subject
        self.time = time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, table: pd.DataFrame, y: None = None) -> Self:
        """Impute the table, and learn how to impute new rows."""
        encoded = self._prepare(table, self.engine)
        layout, plan, frame, engine = self._layout, self._plan, self._frame, self._engine
        notes, rng = report.skipped_notes(layout, table), generator(self.random_state)
        rngs, rounds = rng.spawn(self.n_imputations), self._rounds if plan.feedback else 1
        imputations = engines.impute(engine, frame, plan, rounds, rngs, self.n_jobs, self.progress)

        self._filled = [imputation.filled for imputation in imputations]
        self._seed, self.n_iter_ = int(rng.integers(2**63)), rounds
        self.engine_, self.engine_version_ = engine.name, engine.version
        events = [*plan.events, *(event for one in imputations for event in one.events)]
        self.logged_events_ = report.event_table(layout, events)
        self.trace_ = report.trace_table(layout, frame.incomplete, imputations)
        self.notes_ = notes + report.model_notes(layout, self.logged_events_)
        self._adopt(table, encoded.completed(self._filled))
        return self

    def _prepare(self, table: pd.DataFrame, engine: str) -> Encoded:
        """All that follows from the table and the settings, with no random numbers."""
        self.__dict__.pop(
            "completed_", None
        )  # if this fit fails, the last must not meet its layout
        self._check_settings()
        self._layout = Layout.learn(table, self.methods, self.subject, self.time)
        targets = [column.target for column in self._layout.columns]
        chosen = self._chosen_predictors(self._layout, table)
        self._engine = engines.choose_engine(engine, targets, self.subject is not None)
        encoded = self._layout.encode(table)
        self._plan = make_plan(targets, encoded.rows, chosen)
        self._frame = Frame(self._plan.targets, encoded.rows)
        return encoded

    def _adopt(self, table: pd.DataFrame, completed: list[pd.DataFrame]) -> None:
        self._table, self.missing_ = table.copy(), gaps_of(table)
        self.columns_ = report.column_table(self._layout, self._plan, self.missing_, self.engine_)
        self.completed_ = completed

    def transform(self, new_rows: pd.DataFrame) -> list[pd.DataFrame]:
        """Impute new rows with models of the training rows alone: one table per imputation.

        With ``subject``, a patient's other visits are those in ``new_rows``.
        """
        check_is_fitted(self, "completed_")
        encoded = self._layout.encode(new_rows)
        report.skipped_notes(self._layout, new_rows)
        if not np.isnan(encoded.rows.values).any():
            return encoded.completed([np.empty(0)] * len(self._filled))
        plan, fit = self._plan, self._engine.fit_for_new_rows
        frame = Frame(plan.targets, encoded.rows)
        impute = partial(engines.impute_like, frame, self._frame, plan, fit, self._rounds)
        chains = [(filled, (self._seed, i)) for i, filled in enumerate(self._filled)]
        label = "Imputing new rows"
        return encoded.completed(
            map_tasks(impute, chains, n_jobs=self.n_jobs, label=label, progress=self.progress)
        )

    def fit_transform(self, table: pd.DataFrame, y: None = None) -> list[pd.DataFrame]:
        return self.fit(table).completed_

    def save(self, path: str | os.PathLike[str], *, include_data: bool = False) -> None:
        """Write one file, which holds the whole training table: its rows are the donors."""
        if not include_data:
            raise SettingError(
                "An imputer fills gaps from its training rows, so its file would hold them all, "
                "IDs included. Pass include_data=True, and guard the file as you do the data."
            )
        storage.save(self, path)

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self, "completed_")
        settings = storage.saved_settings(self)
        if self.predictors is not None:
            names = [column.name for column in self._layout.columns]
            chosen = self._chosen_predictors(self._layout, self._table).items()
            settings["predictors"] = {names[j]: [names[k] for k in own] for j, own in chosen}
        # As pairs, since JSON would turn a column's number into text.
        pairs = {k: list(v.items()) for k, v in settings.items() if isinstance(v, Mapping)}
        return {
            "settings": {key: value for key, value in settings.items() if key not in pairs},
            "pairs": pairs,
            "table": stored.to_state(self._table),
            "completed": [stored.to_state(table) for table in self.completed_],
            "reports": {name: getattr(self, name).to_dict("list") for name in _REPORTS},
            "attributes": {name: getattr(self, name) for name in _ATTRIBUTES},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"] | {k: dict(v) for k, v in state["pairs"].items()})
        model.__dict__.update(state["attributes"])
        model.__dict__.update({name: pd.DataFrame(own) for name, own in state["reports"].items()})
        table, *completed = map(stored.from_state, [state["table"], *state["completed"]])
        encoded = model._prepare(table, model.engine_)
        model._filled = [encoded.filled_from(version) for version in completed]
        model._adopt(table, completed)
        return model

    @property
    def _rounds(self) -> int:
        default = 5 if self.subject is None else 20
        return default if self.n_iterations is None else self.n_iterations

    def _check_settings(self) -> None:
        if self.engine not in engines.NAMES:
            raise SettingError(f"engine must be one of {engines.NAMES}, not {self.engine!r}.")
        require_count("n_imputations", self.n_imputations, 1)
        require_count("n_iterations", self._rounds, 1)
        require_jobs(self.n_jobs)
        if self.time is not None and self.subject in (None, self.time):
            raise SettingError("time needs subject, the column that holds each patient's ID.")
        for_numbers = [method for method, kinds in SUITS.items() if "numeric" in kinds]
        if isinstance(self.methods, Mapping):
            for name, method in self.methods.items():
                if method not in (None, *SUITS):
                    raise SettingError(
                        f"The method for {name!r} must be None or one of {list(SUITS)}, "
                        f"not {method!r}."
                    )
        elif self.methods not in (None, *for_numbers):
            raise SettingError(
                f"methods must map columns to methods, or be one of {for_numbers} for all numeric "
                f"columns, not {self.methods!r}."
            )

    def _chosen_predictors(self, layout: Layout, table: pd.DataFrame) -> dict[int, list[int]]:
        given: Any = {} if self.predictors is None else self.predictors
        if isinstance(given, pd.DataFrame):
            if not given.isin([0, 1]).all(axis=None):
                raise SettingError("A predictor matrix holds 0 and 1. For clusters, name subject.")
            # A matrix of ones is the usual starting point, so it may mark what cannot be used.
            given = given.drop(columns=[self.subject, *layout.skipped], errors="ignore")
            given = {name: given.columns[row == 1] for name, row in given.iterrows()}
        if not isinstance(given, Mapping):
            raise SettingError("predictors must map columns to lists of columns, or be a table.")
        place = {column.name: j for j, column in enumerate(layout.columns)}
        barred = {self.subject: "it is the patient's ID", **layout.skipped}
        chosen = {}
        for name, others in given.items():
            others = [others] if isinstance(others, str) else list(others)
            require(table, [name, *others])
            for other in others:
                if other in barred:
                    raise SettingError(f"{other!r} cannot predict {name!r}: {barred[other]}.")
            if name in place:
                chosen[place[name]] = sorted({place[k] for k in others if k in place and k != name})
        return chosen
