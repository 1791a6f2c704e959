"""Kernels that round alike whether they were just compiled or loaded from the cache.

A kernel holds its own, further optimised, copy of each function that it calls. numba lets any copy
that the process loaded earlier stand in for it, and with fast arithmetic the copies round
differently. The same seed would then give other draws on a first run than on later ones.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _OwnCopies(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()  # type: ignore[misc, unused-ignore]
        for function in self.get_defined_functions():
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class SelfContained(Compiler):
    """The ``pipeline_class`` of every cached kernel that has ``fastmath``."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = _OwnCopies(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()
