"""A severity score's settings, checked."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trajecta.errors import SettingError
from trajecta.sensors.boosted import fit_boosted
from trajecta.sensors.linear import fit_linear
from trajecta.sensors.tuning import Grid
from trajecta.shaping.steps import require_choice

PHONE_TASKS = ("balance", "gait", "reaction", "tapping", "voice")
WHOLE_SCORE = "all tasks"
MAX_FEATURES = 3000
_SMOOTHNESS = {"linear": (0, 1, 10, 100), "boosted": (1, 10)}
_ORDER_WEIGHTS = (0.01, 0.1, 1, 10, 100, 1000)
_TREE_COUNTS = (100, 200)
_MAX_DEPTH = 10
_SMALL_TASK = 10  # features: a lone one must not count as a whole task
_LARGEST = {"smoothness": 1e9, "order_weight": 1e9, "n_trees": 10_000}


def feature_tasks(
    features: Sequence[str], tasks: Mapping[str, Sequence[str]] | None, reserved: Sequence[str]
) -> pd.Series:
    """Each feature's task, by feature in alphabetical order."""
    names = [] if isinstance(features, str) or features is None else list(features)
    if not names or not all(isinstance(name, str) for name in names):
        raise SettingError(f"features must be a list of column names, as text, not {features!r}.")
    index = pd.Index(sorted(names))
    if len(wrong := index[index.duplicated() | index.isin(reserved)]):
        raise SettingError(f"{wrong[0]!r} is a feature twice, or the subject or time. Remove it.")
    if len(names) > MAX_FEATURES:
        raise SettingError(
            f"A score takes at most {MAX_FEATURES:,} features, not {len(names):,}. Choose fewer."
        )
    task_of = {n: task for n in names if (task := n.partition("_")[0]) in PHONE_TASKS}
    if tasks is not None:
        if not isinstance(tasks, Mapping) or WHOLE_SCORE in tasks:
            raise SettingError(
                "tasks must give each task's features, as in {'voice': ['jitter', 'shimmer']}, "
                f"and no task may be named {WHOLE_SCORE!r}."
            )
        task_of = {}
        for task, name in ((task, name) for task, own in tasks.items() for name in own):
            if name not in index or name in task_of:
                raise SettingError(
                    f"The task {task!r} lists {name!r}, which is not a feature or is in another "
                    "task too. Give each task a list of its own features."
                )
            task_of[name] = str(task)
    return pd.Series([task_of.get(name, "other") for name in index], index)


def weight_costs(tasks: pd.Series) -> np.ndarray:
    """A weight's penalty grows with the size of its task. Their reciprocals average 1.

    Under equal penalties, 150 views of one walk would outvote 20 of a reaction test.
    """
    sizes = np.maximum(tasks.groupby(tasks).transform("size").to_numpy(), _SMALL_TASK)
    return sizes * np.mean(1 / sizes)


def penalty_grid(
    method: str, smoothness: Any, order_weight: Any, n_trees: Any, depth: int, tasks: pd.Series
) -> tuple[Grid, str]:
    """Also returns the name of the setting that the grid's efforts come from."""
    require_choice("method", method, list(_SMOOTHNESS))
    smoothnesses = _values("smoothness", smoothness, _SMOOTHNESS[method])
    if (n_trees if method == "linear" else order_weight) is not None:
        raise SettingError("order_weight is for the linear score, and n_trees for the boosted one.")
    if method == "linear":
        efforts = _values("order_weight", order_weight, _ORDER_WEIGHTS)
        weigh = partial(fit_linear, costs=weight_costs(tasks))
        return Grid(weigh, smoothnesses, efforts), "order_weight"
    if not isinstance(depth, int | np.integer) or not 1 <= depth <= _MAX_DEPTH:
        raise SettingError(f"depth must be a whole number from 1 to {_MAX_DEPTH}, not {depth!r}.")
    engine = partial(fit_boosted, depth=int(depth))
    return Grid(engine, smoothnesses, _values("n_trees", n_trees, _TREE_COUNTS)), "n_trees"


def _values(name: str, given: Any, default: Sequence[float]) -> list[float]:
    values = np.unique(default if given is None else given)
    kinds, what = ("iu", "whole number") if name == "n_trees" else ("iuf", "number")
    bounded = values.size and values.dtype.kind in kinds and values[-1] <= _LARGEST[name]
    if bounded and (values[0] > 0 or (values[0] == 0 and name == "smoothness")):
        return values.tolist()
    raise SettingError(
        f"{name} must be a positive {what} up to {_LARGEST[name]:g}, or a list of them, such as "
        f"{list(default)}, not {given!r}."
    )
