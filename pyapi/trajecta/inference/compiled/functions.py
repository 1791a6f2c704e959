"""Mathematical functions. The C library's would keep loops from being vectorised."""

import math
from collections.abc import Iterable

import numpy as np

from trajecta.inference.compiled.options import scalar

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
