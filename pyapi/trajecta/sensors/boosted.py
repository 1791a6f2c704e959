"""The boosted score: a sum of regression trees, each fitted to the objective's gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from trajecta.inference.threads import task_advance
from trajecta.sensors.objective import Objective

_LEAF_ROWS = 20
_LONGEST_STEP, _LEAST_GAIN = 1e6, 1e-8
# Of Armijo's step. Long steps order the pairs with a few coarse splits, which rank people badly.
_SHRINKAGE = 0.1
_CELLS_PER_SD = 16


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all the trees. A leaf is its own child."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # (node, at most the threshold or above it)
    value: np.ndarray
    depth: int

    def _splits(self, features: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Level by level, the feature asked about and the change in value, by row and tree."""
        node = np.tile(self.roots, (len(features), 1))
        for _ in range(self.depth):
            asked = self.feature[node]
            above = np.take_along_axis(features, asked, axis=1) > self.threshold[node]
            child = self.children[node, above.astype(int)]
            yield asked, self.value[child] - self.value[node]
            node = child

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.sum([change.sum(axis=1) for _, change in self._splits(features)], axis=0)

    def parts(self, features: np.ndarray) -> np.ndarray:
        """Each split's change in value goes to its feature, so the parts add up to the score."""
        parts = np.zeros(features.shape)
        for asked, change in self._splits(features):
            np.add.at(parts, (np.arange(len(features))[:, None], asked), change)
        return parts


def _flattened(trees: Sequence[dict[str, Any]], steps: Sequence[float], depth: int) -> Trees:
    nodes: list[tuple[float, ...]] = []

    def add(node: dict[str, Any], step: float) -> int:
        if "leaf_value" in node:
            nodes.append((0, 0, len(nodes), len(nodes), step * node["leaf_value"]))
        else:
            below = add(node["left_child"], step), add(node["right_child"], step)
            value = step * node["internal_value"]
            nodes.append((node["split_feature"], node["threshold"], *below, value))
        return len(nodes) - 1

    roots = [add(tree["tree_structure"], step) for tree, step in zip(trees, steps, strict=False)]
    table = np.array(nodes).reshape(-1, 5)
    whole = table[:, [0, 2, 3]].astype(int)
    return Trees(np.array(roots, int), whole[:, 0], table[:, 1], whole[:, 1:], table[:, 4], depth)


class _Descent:
    """LightGBM only grows the trees. Each one's length of step is ours, by Armijo's rule."""

    def __init__(self, objective: Objective, n_rows: int) -> None:
        self.objective, self.steps = objective, list[float]()
        self.scores, self.grown = np.zeros((2, n_rows))
        self.loss, self.gradient = objective.value(self.scores), objective.gradient(self.scores)
        self.finished = False

    def targets(self, grown: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        """``grown`` is the plain sum of the trees so far. Unit curvature gives least squares."""
        if (tree := grown - self.grown).any():
            self._step_along(tree)
            self.grown = grown.copy()
        return self.gradient * len(grown), np.ones(len(grown))

    def _step_along(self, tree: np.ndarray) -> None:
        slope, step = self.gradient @ tree, _LONGEST_STEP
        while self.objective.value(self.scores + step * tree) > self.loss + step * slope / 2:
            step /= 2
        self.steps.append(_SHRINKAGE * step)
        self.scores = self.scores + self.steps[-1] * tree
        loss = self.objective.value(self.scores)
        self.finished = self.loss - loss <= _LEAST_GAIN * self.loss
        self.loss, self.gradient = loss, self.objective.gradient(self.scores)


def fit_boosted(
    features: np.ndarray,
    pairs: np.ndarray,
    rates: sparse.csr_array,
    smoothnesses: Sequence[float],
    tree_counts: Sequence[float],
    depth: int,
) -> list[Trees]:
    """One result for each combination. ``tree_counts`` ascend, and vary fastest."""
    import lightgbm

    # Splits then fall on a grid. Between two neighbouring values, a saved one would disclose both.
    features = (np.ceil(features * _CELLS_PER_SD) - 0.5) / _CELLS_PER_SD
    settings = {
        "objective": "none",
        "learning_rate": 1,
        "max_depth": depth,
        "num_leaves": 2**depth,
        "min_data_in_leaf": int(np.clip(len(features) // 10, 1, _LEAF_ROWS)),
        "min_data_in_bin": 1,
        "max_bin": 63,
        "feature_pre_filter": False,
        "use_missing": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    binned, found = lightgbm.Dataset(features, np.zeros(len(features)), params=settings), []
    n_rounds = int(tree_counts[-1]) + 1  # a tree's step is found at the start of the next round
    for smoothness in smoothnesses:
        descent = _Descent(Objective(pairs, rates, smoothness), len(features))
        booster = lightgbm.Booster(settings, binned)
        for _ in range(n_rounds * bool(np.ptp(features, axis=0).any())):
            if booster.update(fobj=descent.targets) or descent.finished:
                break
            task_advance.get()(1 / (n_rounds * len(smoothnesses)))
        trees = booster.dump_model()["tree_info"]
        found += [_flattened(trees, descent.steps[: int(count)], depth) for count in tree_counts]
    return found
