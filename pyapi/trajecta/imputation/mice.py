"""The mice engine: sends arrays to R under generated names, and reads its results back."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import trajecta_bridge
import trajecta_rscripts
from trajecta.errors import EngineError
from trajecta.imputation.arrays import Draw, Event, Imputation, Target
from trajecta.imputation.chain import Frame, started_chain
from trajecta.imputation.plan import Plan
from trajecta.inference.threads import Advance

_NAME = r"v(\d+)_\d*"  # as mice.R makes them; mice appends the level to a dummy's name


def _call(
    values: np.ndarray,
    targets: Sequence[Target],
    predictors: np.ndarray,
    starts: np.ndarray,
    rounds: int,
    rng: np.random.Generator,
    advance: Advance | None = None,
) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "values": values.T,
        "n_levels": np.array([target.n_levels for target in targets]),
        "methods": np.array([target.chained_method for target in targets]),
        "predictors": predictors,
        "starts": starts.T,
        "maxit": rounds,
        "seed": int(rng.integers(2**31 - 1)),
        "verbose": advance is not None,
    }
    # mice prints one line per iteration of each chain.
    count = None if advance is None else lambda text: advance(text.count("\n"))
    try:
        script = trajecta_rscripts.path("mice.R")
        result = trajecta_bridge.call(script, "impute", arguments, on_output=count).value
    except trajecta_bridge.BridgeError as error:
        message = str(error).strip().rstrip(".")
        raise EngineError(f"mice stopped: {message}. Use engine='native'.") from error
    if not np.isfinite(result["filled"]).all():
        raise EngineError("mice left gaps. Use engine='native'.")
    return result


def _event(column: str, text: str) -> Event:
    variable = int(re.findall(_NAME, column)[0]) - 1
    if others := tuple(sorted({int(k) - 1 for k in re.findall(_NAME, text)})):
        return Event(variable, "mice dropped constant or collinear terms of", others)
    return Event(variable, f"mice: {' '.join(text.split())}")


def run_mice(
    frame: Frame, plan: Plan, rounds: int, rngs: Sequence[np.random.Generator], advance: Advance
) -> list[Imputation]:
    """Whole chains in one call of mice."""
    predictors = np.zeros((len(plan.targets),) * 2)
    for j in frame.incomplete:
        predictors[j, plan.training_predictors[j]] = 1
    starts = np.array([started_chain(frame, plan, rng).values[frame.gaps] for rng in rngs])
    result = _call(frame.values, plan.targets, predictors, starts, rounds, rngs[0], advance)
    log = result["events"]
    events = list(zip(log["chain"], map(_event, log["column"], log["text"]), strict=True))
    return [
        Imputation(
            result["filled"][:, i],
            np.stack([result["mean"][:, :, i], result["sd"][:, :, i]], axis=-1),
            tuple(event for chain, event in events if chain == i + 1),
        )
        for i in range(len(rngs))
    ]


def fit_mice(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """One variable at a time, for terms that mice cannot build itself. Each draw refits."""
    targets = [*[Target("numeric", 0, None)] * len(x), target]
    predictors = np.zeros((len(targets),) * 2)
    predictors[-1, :-1] = 1

    def draw(new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = np.block([[x, new], [y, np.full(new.shape[1], np.nan)]])
        starts = np.full((1, new.shape[1]), y[0])
        return _call(values, targets, predictors, starts, 1, rng)["filled"][:, 0]

    return draw
