"""A family's likelihood is compiled alone and called by address, so a sampler compiles once."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.extending import intrinsic

from trajecta.inference.compiled.linking import SelfContained
from trajecta.inference.compiled.options import ARITHMETIC

_VECTOR = types.float64[::1]
_LIKELIHOOD = types.void(_VECTOR, _VECTOR, _VECTOR, _VECTOR, types.boolean, _VECTOR)


@cache
def compiled_likelihood(function: Callable[..., None]) -> Any:
    return cfunc(_LIKELIHOOD, cache=True, pipeline_class=SelfContained, **ARITHMETIC)(function)


def _call_likelihood(
    typing: Any, address: Any, y: Any, side: Any, eta: Any, shape: Any, whole: Any, out: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(
            context.get_value_type(types.void), [*map(context.get_value_type, _LIKELIHOOD.args)]
        )
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(types.int64, *_LIKELIHOOD.args), generate


call_likelihood: Any = intrinsic(_call_likelihood)
