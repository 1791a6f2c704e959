"""Saved models: a zip of one JSON document and its arrays, with no pickle."""

import io
import json
import os
import uuid
import zipfile
import zlib
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajecta.errors import FileError

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_KINDS = ("ModelUpdater", "MultivariateGLMM", "PublishedModel")  # have to_state and from_state


def saved_settings(estimator: Any) -> dict[str, Any]:
    """A generator given as ``random_state`` has moved on since the fit, so it is left out."""
    settings = estimator.get_params(deep=False)
    seeded = isinstance(settings["random_state"], int | np.integer)
    return settings if seeded else settings | {"random_state": None}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """A file that is already there stays whole until the new one is complete."""
    path, arrays = Path(path), []

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"$array": f"{len(arrays)}.npy"}
        if isinstance(value, range):
            return list(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, pd.Interval):
            return {"$interval": [value.left, value.right, value.closed]}
        raise FileError(f"Cannot save {value!r}. Use text or numbers for categories, and refit.")

    document = {
        "format_version": FORMAT_VERSION,
        "trajecta_version": version("trajecta"),
        "kind": type(model).__name__,
        "state": model.to_state(),
    }
    text = json.dumps(document, default=encode, indent=1)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_DOCUMENT, text)
            for number, array in enumerate(arrays, 1):
                with archive.open(f"{number}.npy", "w") as member:
                    np.save(member, array, allow_pickle=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Nothing in the file is run."""
    try:
        with zipfile.ZipFile(path) as archive:

            def decode(entry: dict[str, Any]) -> Any:
                if list(entry) == ["$array"]:
                    return np.load(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)
                return pd.Interval(*entry["$interval"]) if list(entry) == ["$interval"] else entry

            document = json.loads(archive.read(_DOCUMENT), object_hook=decode)
        if document["format_version"] > FORMAT_VERSION or document["kind"] not in _KINDS:
            raise FileError(
                f"{path} was saved by trajecta {document['trajecta_version']}, in a format that "
                "this version does not know. Upgrade trajecta to open it."
            )
        return getattr(import_module("trajecta"), document["kind"]).from_state(document["state"])
    except FileError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise FileError(
            f"{path} is damaged, or is not a saved trajecta model ({error}). "
            "Copy it again, or refit."
        ) from error
