"""Reduce arguments to the few types that R has. Runs in the caller, so mistakes raise there."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = (
    bool | int | float | str | np.generic | np.ndarray | Mapping[str, Any] | Sequence[Any] | None
)

R_INTEGER_MAX = 2**31 - 1  # the range is symmetric: R reads -2**31 as NA


def plain(value: Value) -> Any:
    """Return nested dicts and lists of None and of bool, int32, float64 or object (text) arrays."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) and name for name in value):
            raise TypeError("Names in an R list must be non-empty text.")
        return {_text(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return np.array(_text(value), dtype=object)
    if isinstance(value, int) and abs(value) > R_INTEGER_MAX:
        return np.array(float(value))
    if isinstance(value, int | float | np.generic | np.ndarray) and not np.ma.isMA(value):
        return _plain_array(np.asarray(value))
    raise TypeError(f"Cannot send a {type(value).__name__} to R. Convert it to a numpy array.")


def _plain_array(array: np.ndarray) -> np.ndarray:
    kind = array.dtype.kind
    if kind == "b":
        return array
    if kind in "iu" and np.all((array >= -R_INTEGER_MAX) & (array <= R_INTEGER_MAX)):
        return array.astype(np.int32)
    if kind in "iuf":
        return array.astype(np.float64, copy=False)
    if kind in "UTO" and all(item is None or isinstance(item, str) for item in array.flat):
        texts = [None if item is None else _text(item) for item in array.flat]
        return np.array(texts, dtype=object).reshape(array.shape)
    raise TypeError(
        f"Cannot send an array of {array.dtype} to R. Convert it to numbers, with NaN where "
        "missing, or to text, with None where missing."
    )


def _text(text: str) -> str:
    if b"\0" in text.encode():
        raise ValueError("Cannot send text with a NUL character to R, which would cut it short.")
    return str(text)
