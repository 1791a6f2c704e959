"""Call a function in an R script."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trajecta_bridge.errors import BridgeError, RError
from trajecta_bridge.pool import borrowed_worker
from trajecta_bridge.values import Value, plain

MAX_TIMEOUT_SECONDS = 2_000_000  # the system's poll() takes 32-bit milliseconds


@dataclass(frozen=True, eq=False)
class Reply:
    """What an R function returned, and the warnings it gave."""

    value: Any
    warnings: list[str]


def call(
    script: Path,
    function: str,
    arguments: Mapping[str, Value],
    *,
    on_output: Callable[[str], None] | None = None,
) -> Reply:
    """Source ``script`` into a fresh R environment and call ``function`` with named arguments.

    None is NULL, a mapping is a named list, a list or tuple is an unnamed list, and NaN is NA.
    Atomic vectors come back as arrays, even of length 1. Integers and logicals with NA come
    back as floats with NaN, factors as their labels, and missing text as None.

    R's console output goes to ``on_output`` as it is printed. If that raises, R is killed.
    Raises RError for an error in the R code, and WorkerError if R dies or hangs.
    """
    request = plain([str(script.absolute()), function, arguments])
    timeout = _timeout()
    with borrowed_worker() as worker:
        answer = worker.ask(request, timeout, on_output)
    if "error" in answer:
        raise RError(str(answer["error"][0]))
    return Reply(answer["value"], answer["warnings"].tolist())


def _timeout() -> float:
    setting = os.environ.get("TRAJECTA_R_TIMEOUT") or "1800"
    try:
        if float(setting) > 0:
            return min(float(setting), MAX_TIMEOUT_SECONDS)
    except ValueError:
        pass
    raise BridgeError(f"TRAJECTA_R_TIMEOUT is {setting!r}. Set it to a positive number of seconds.")
