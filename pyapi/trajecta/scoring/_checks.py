"""Turn array-likes into arrays that can be scored, or say what is wrong with them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajecta.errors import DataError


def reject(bad: np.ndarray, values: np.ndarray, name: str, problem: str, remedy: str) -> None:
    """Raise DataError showing the first of ``values`` that is ``bad``, if there is one."""
    if bad.any():
        first = tuple(np.argwhere(bad)[0].tolist())
        raise DataError(
            f"{name!r} has {bad.sum()} value(s) {problem}, such as {values.item(first)!r} at "
            f"position {first[0] if len(first) == 1 else first}. {remedy}"
        )


def known_values(values: ArrayLike, name: str, *, ndim: int = 1) -> np.ndarray:
    """Return a non-empty array of any type with nothing missing."""
    shape = "one value per observation" if ndim == 1 else "shape (n_draws, n_observations)"
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name!r} has rows of unequal length. Give it {shape}.") from error
    if array.dtype.kind in "US":  # numpy turns a NaN among strings into the text "nan"
        array = np.asarray(values, dtype=object)
    if array.ndim != ndim:
        raise DataError(f"{name!r} has shape {array.shape}. Give it {shape}.")
    if array.size == 0:
        raise DataError(f"{name!r} is empty. Check the selection that produced it.")
    missing = pd.isna(array)
    if isinstance(values, np.ma.MaskedArray):
        missing |= np.ma.getmaskarray(values)
    remedy = "Fill them in, or drop those observations from every input."
    reject(missing, array, name, "missing", remedy)
    return array


def numbers(
    values: ArrayLike, name: str, *, ndim: int = 1, allow_infinite: bool = False
) -> np.ndarray:
    """Return a non-empty array of floats with nothing missing."""
    array = known_values(values, name, ndim=ndim)
    if array.dtype.kind not in "biuf":
        parsed = pd.to_numeric(array.astype(object).ravel(), errors="coerce").reshape(array.shape)
        unusable = pd.isna(parsed) | (array.dtype.kind in "cmM")
        reject(unusable, array, name, "not numeric", "Recode them as numbers.")
        array = parsed
    array = array.astype(float, copy=False)
    if not allow_infinite:
        remedy = "Look for an overflow or a logarithm of zero in what produced them."
        reject(np.isinf(array), array, name, "infinite", remedy)
    return array


def events(observed: ArrayLike) -> np.ndarray:
    """Return 0/1 labels as booleans."""
    labels = numbers(observed, "observed")
    remedy = "Code the event as 1 and its absence as 0."
    reject((labels != 0) & (labels != 1), labels, "observed", "other than 0 and 1", remedy)
    return labels == 1


def require_aligned(**inputs: ArrayLike | None) -> None:
    """Check that arrays describe the same observations, which run along the last axis."""
    given = {name: values for name, values in inputs.items() if values is not None}
    (first, expected), *others = ((name, np.shape(values)[-1]) for name, values in given.items())
    for name, length in others:
        if length != expected:
            unit = "value" if np.ndim(given[name]) == 1 else "column"
            raise DataError(
                f"{first!r} has {expected} value(s) but {name!r} has {length} {unit}(s). "
                f"Give one {unit} per observation."
            )
    # Values are paired by position, so labels that disagree would score the wrong pairs.
    labelled = [
        (name, values.axes[-1])
        for name, values in given.items()
        if isinstance(values, pd.Series | pd.DataFrame)
    ]
    for name, labels in labelled[1:]:
        first, reference = labelled[0]
        if labels.equals(reference):
            continue
        codes, _ = pd.factorize(np.concatenate([reference.astype(object), labels.astype(object)]))
        differing = np.flatnonzero(codes[:expected] != codes[expected:])
        if differing.size:
            at = differing[0]
            raise DataError(
                f"{first!r} and {name!r} have different indexes: {reference.tolist()[at]!r} "
                f"against {labels.tolist()[at]!r} at position {at}. Align them with .reindex(), "
                "or pass .to_numpy() to pair them by position."
            )
