"""What compiled kernels share."""

from trajecta.inference.compiled.addresses import call_likelihood, compiled_likelihood
from trajecta.inference.compiled.functions import (
    exp,
    log,
    log_gamma,
    polynomial,
    series,
    softplus,
    softplus_sum,
)
from trajecta.inference.compiled.options import entry, inlined, inner, scalar, shared
from trajecta.inference.compiled.references import by_reference

__all__ = [
    "by_reference",
    "call_likelihood",
    "compiled_likelihood",
    "entry",
    "exp",
    "inlined",
    "inner",
    "log",
    "log_gamma",
    "polynomial",
    "scalar",
    "series",
    "shared",
    "softplus",
    "softplus_sum",
]
