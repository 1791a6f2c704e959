"""Convert between plain values and R objects. Only the worker process imports this."""

from typing import Any

import numpy as np
from rpy2 import rinterface as r

from trajecta_bridge.errors import RError

NA_INTEGER = np.iinfo(np.int32).min  # also the logical NA
NA_REAL_BITS = np.uint64(0x7FF80000000007A2)  # R's NA is the NaN whose low word is 1954


def to_r(value: Any) -> Any:
    """Convert a result of ``values.plain``."""
    if value is None:
        return r.NULL
    if isinstance(value, dict):
        return r.baseenv["names<-"](to_r(list(value.values())), r.StrSexpVector(list(value)))
    if isinstance(value, list):
        return r.ListSexpVector([to_r(item) for item in value])
    vector = _vector_to_r(value.flatten(order="F"))
    if value.ndim > 1:
        vector.do_slot_assign("dim", r.IntSexpVector(value.shape))
    return vector


def _vector_to_r(flat: np.ndarray) -> Any:
    if flat.dtype == object:
        return r.StrSexpVector(flat.tolist())
    if flat.dtype == np.float64:
        flat.view(np.uint64)[np.isnan(flat)] = NA_REAL_BITS
        return r.FloatSexpVector.from_memoryview(flat.data)
    vector_type = r.BoolSexpVector if flat.dtype == bool else r.IntSexpVector
    return vector_type.from_memoryview(flat.astype(np.int32).data)


def from_r(value: Any) -> Any:
    """Return copies, as None, dicts, lists and arrays."""
    if value.typeof == r.RTYPES.NILSXP:
        return None
    if value.typeof == r.RTYPES.VECSXP:
        return _list_from_r(value)
    return _vector_from_r(value).reshape(_shape(value), order="F")


def _shape(value: Any) -> tuple[int, ...]:
    dim = r.baseenv["attr"](value, "dim", exact=True)
    return (len(value),) if dim.typeof == r.RTYPES.NILSXP else tuple(dim)


def _list_from_r(value: Any) -> list[Any] | dict[str, Any]:
    items = [from_r(item) for item in value]
    names = from_r(r.baseenv["names"](value))
    if names is None:
        return items
    if len(set(names) - {"", None}) < len(items):
        raise RError("R returned a list in which some names are missing or repeated.")
    return dict(zip(names.tolist(), items, strict=True))


def _vector_from_r(value: Any) -> np.ndarray:
    if value.typeof == r.RTYPES.REALSXP:
        reals = _numbers(value)
        return np.where(np.isnan(reals), np.nan, reals)  # NA's own bits make numpy warn
    if value.typeof == r.RTYPES.STRSXP:
        texts = [text if isinstance(text, str) else None for text in value]
        return np.array(texts, dtype=object if None in texts else str)
    if value.typeof not in (r.RTYPES.INTSXP, r.RTYPES.LGLSXP):
        raise RError(f"R returned a {value.rclass[0]}. Return vectors, arrays and lists of them.")
    if "factor" in value.rclass:
        return _vector_from_r(r.baseenv["as.character"](value))
    integers = _numbers(value)
    missing = integers == NA_INTEGER
    if missing.any():
        return np.where(missing, np.nan, integers)
    return integers.astype(bool if value.typeof == r.RTYPES.LGLSXP else np.int64)


def _numbers(value: Any) -> np.ndarray:
    """View R's memory in R's order. rpy2 cannot make a view of an empty vector."""
    return np.asarray(value.memoryview()).ravel(order="F") if len(value) else np.empty(0)
