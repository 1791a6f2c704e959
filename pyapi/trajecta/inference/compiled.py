"""What compiled kernels share: their options, vectorisable functions, and calls by address."""

import gc
import hashlib
import inspect
import math
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cfunc, njit, types
from numba.core import cgutils, event
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
)

# NaN keeps its meaning: a move that produces one is rejected.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Kernels allocate nothing, so reference counting is off.
_OPTIONS: dict[str, Any] = _ARITHMETIC | {"_nrt": False, "no_cfunc_wrapper": True}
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
    cache's files, gets a hash of this file and of all in the function's folder.
    """
    function.__qualname__ += f"_{_edition_of(Path(inspect.getfile(function)).parent)}"
    return njit(cache=True, nogil=True, **_OPTIONS)(function)


@cache
def _edition_of(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))])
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


# numba passes a named tuple as all the fields of all its arrays, which are hundreds of arguments,
# and it optimises a function again within each function above it. Both make compilation slow.


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Symbols would otherwise spell out every field's type."""
        return hashlib.sha256(self.name.encode()).hexdigest()[:12], ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _FieldType(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, kind: _Reference, value: Any, name: str) -> Any:
    for attribute in ("noinline", "optsize", "minsize"):
        builder.function.attributes.add(attribute)
    return builder.load(cgutils.gep_inbounds(builder, value, 0, kind.target.fields.index(name)))


def _by_reference(typing: Any, fields: Any) -> Any:
    """Stand for a named tuple, or None, until the calling function returns.

    A function that reads a field is compiled for size, and its loops are not vectorised. Long
    loops belong in functions that take only arrays and numbers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if fields == types.none:
            return arguments[0]
        return cgutils.alloca_once_value(builder, arguments[0])

    return (fields if fields == types.none else _Reference(fields))(fields), generate


by_reference: Any = intrinsic(_by_reference)


# The C library's functions would keep loops from being vectorised.


Series = tuple[tuple[float, float], ...]


def series(terms: Iterable[float]) -> Series:
    """An even number of coefficients, lowest power first, as ``polynomial`` takes them."""
    values = [float(term) for term in terms]
    return tuple(zip(values[::2], values[1::2], strict=True))[::-1]


@scalar
def polynomial(pairs: Series, x: float) -> float:
    """Horner's rule in two halves, which the processor works on at once."""
    even = odd = 0.0
    for pair in pairs:
        even, odd = even * (x * x) + pair[0], odd * (x * x) + pair[1]
    return even + x * odd


_EXP_SERIES = series(1 / math.factorial(n) for n in range(14))
_ATANH_SERIES = series(2 / n for n in range(1, 20, 2))
_STIRLING_SERIES = series([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@scalar
def exp(x: float) -> float:
    x = min(max(x, -700.0), 700.0)
    power = np.rint(x * (1 / math.log(2)))
    total = polynomial(_EXP_SERIES, x - power * math.log(2))
    return total * np.int64((np.int64(power) + 1023) << 52).view(np.float64)


@scalar
def _twice_atanh(ratio: float) -> float:
    return ratio * polynomial(_ATANH_SERIES, ratio * ratio)


@scalar
def softplus(x: float) -> float:
    small = exp(-min(abs(x), 100.0))  # the square of anything smaller could underflow, slowly
    shift = 1.0 if small > math.sqrt(2) - 1 else 0.0
    ratio = (small - shift) / (small + shift + 2.0)  # log(u / v) = 2 atanh((u - v) / (u + v))
    return max(x, 0.0) + shift * math.log(2) + _twice_atanh(ratio)


@scalar
def log(x: float) -> float:
    """Of a positive, finite number."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (power << 52)).view(np.float64)
    return np.int32(power) * math.log(2) + _twice_atanh((rest - 1.0) / (rest + 1.0))


@scalar
def softplus_sum(a: float, b: float) -> float:
    """With one logarithm for both. Its error is absolute: a sum under 1e-16 is lost."""
    product = (1.0 + exp(-min(abs(a), 100.0))) * (1.0 + exp(-min(abs(b), 100.0)))
    return max(a, 0.0) + max(b, 0.0) + log(product)


@scalar
def log_gamma(x: float) -> float:
    """Of a positive number, by Stirling's series eight steps further on."""
    steps = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    z = x + 8.0
    inverse = 1.0 / z
    total = polynomial(_STIRLING_SERIES, inverse * inverse)
    return (z - 0.5) * log(z) - z + 0.5 * math.log(2 * math.pi) + total * inverse - log(steps)


# A family's likelihood is compiled alone and called by address, so a sampler compiles only once.

_VECTOR = types.float64[::1]
_LIKELIHOOD = types.void(_VECTOR, _VECTOR, _VECTOR, _VECTOR, types.boolean, _VECTOR)


@cache
def compiled_likelihood(function: Callable[..., None]) -> Any:
    return cfunc(_LIKELIHOOD, cache=True, **_ARITHMETIC)(function)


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
