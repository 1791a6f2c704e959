"""The decorators that compile kernels."""

import gc
import hashlib
import inspect
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.extending import register_jitable

from trajecta.inference.compiled.linking import SelfContained

# NaN keeps its meaning: a move that produces one is rejected.
ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Kernels allocate nothing, so reference counting is off.
_OPTIONS: dict[str, Any] = ARITHMETIC | {"_nrt": False, "no_cfunc_wrapper": True}
inner = register_jitable(**_OPTIONS)
scalar = register_jitable(forceinline=True, **_OPTIONS)
# These two save compilation. numba compiles an ``inner`` again if an entry also calls it, and
# optimises all that it calls, so a thin one is best written into its callers.
# A ``shared`` is compiled anew for each int or bool constant that it is given: pass np.int64.
shared = njit(**dict[str, Any](_OPTIONS, no_cpython_wrapper=True))
inlined = njit(inline="always")


def entry(function: Any) -> Any:
    """A cached kernel that Python calls.

    numba's cache notices edits to the function's own file only. So its name, which names the
    cache's files, gets a hash of this folder and of the function's.
    """
    function.__qualname__ += f"_{_edition_of(Path(inspect.getfile(function)).parent)}"
    return njit(cache=True, nogil=True, pipeline_class=SelfContained, **_OPTIONS)(function)


@cache
def _edition_of(folder: Path) -> str:
    files = [path for own in (Path(__file__).parent, folder) for path in sorted(own.glob("*.py"))]
    sources = b"".join(path.read_bytes() for path in files)
    return hashlib.sha256(sources).hexdigest()[:12]


class _PauseCollector(event.Listener):
    """Garbage collection would take a tenth of the time that our kernels need to compile."""

    paused_for = None

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if gc.isenabled() and str(dispatcher.py_func.__module__).startswith("trajecta."):
            self.paused_for = dispatcher
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _PauseCollector())
