"""Saved models: a zip of one JSON document and its arrays, with no pickle."""

import hashlib
import io
import json
import os
import zipfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajecta.errors import FileError
from trajecta.files import replacing

FORMAT_VERSION = 2
_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 2**26
_MAX_BYTES = 2**31  # unpacked, of all members


def saved_settings(estimator: Any) -> dict[str, Any]:
    """A generator given as ``random_state`` has moved on since the fit, so it is left out."""
    settings = estimator.get_params(deep=False)
    seeded = isinstance(settings["random_state"], int | np.integer)
    return settings if seeded else settings | {"random_state": None}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """A file that is already there stays whole until the new one is complete."""
    path, members = Path(path), _members(model)
    if _too_large({name: len(content) for name, content in members.items()}):
        raise FileError(
            f"The model is too large to save, at over {_MAX_BYTES >> 30} GiB. Keep fewer draws."
        )
    try:
        if path.is_dir():
            raise FileError(f"Cannot save to {path}: it is a folder. Add a file name.")
        if not path.parent.is_dir():
            raise FileError(f"Cannot save to {path}: there is no folder {path.parent}. Create it.")
        with replacing(path) as partial, zipfile.ZipFile(partial, "x") as archive:
            for name, content in members.items():
                # ZipInfo's own date is fixed, so the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise FileError(
            f"Cannot save to {path}: {error.strerror}. Choose another place."
        ) from error


def _members(model: Any) -> dict[str, bytes]:
    arrays: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name, content = f"{len(arrays) + 1}.npy", io.BytesIO()
            np.save(content, value, allow_pickle=False)
            arrays[name] = content.getvalue()
            return {"$array": name}
        if isinstance(value, range):
            return list(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, pd.Interval):
            return {"$interval": [value.left, value.right, value.closed]}
        raise FileError(f"Cannot save {value!r}. Use text or numbers for categories, and refit.")

    state = json.loads(json.dumps(model.to_state(), default=encode))
    document = {
        "format_version": FORMAT_VERSION,
        "trajecta_version": version("trajecta"),
        "kind": type(model).__name__,
        "sha256": _digest(state, arrays),
        "state": state,
    }
    return {_DOCUMENT: json.dumps(document, indent=1).encode()} | arrays


def _digest(state: Any, arrays: dict[str, bytes]) -> str:
    """The zip's own checksums do not notice a file that was unpacked, changed and packed again."""
    digest = hashlib.sha256(json.dumps(state).encode())
    for name in sorted(arrays):
        digest.update(arrays[name])
    return digest.hexdigest()


def _too_large(sizes: dict[str, int]) -> bool:
    return sizes[_DOCUMENT] > _MAX_DOCUMENT_BYTES or sum(sizes.values()) > _MAX_BYTES


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Nothing in the file is run."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read(archive, path)
    except FileError:
        raise
    except Exception as error:  # zipfile, numpy and from_state each fail in many ways
        raise FileError(
            f"{path} is damaged, or is not a saved trajecta model ({error}). "
            "Copy it again, or refit."
        ) from error


def _saveable(name: str) -> Any:
    """The public class of that name, if it can be saved."""
    public = import_module("trajecta")
    kind = getattr(public, name) if name in public.__all__ else None
    return kind if hasattr(kind, "from_state") else None


def _read(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    text = _unpack(archive, _DOCUMENT)
    document = json.loads(text)
    number = document["format_version"]
    if type(number) is not int or number < 1:
        raise ValueError(f"its format version is {number!r}")
    if number > FORMAT_VERSION or not (kind := _saveable(document["kind"])):
        raise FileError(
            f"{path} was saved by trajecta {document['trajecta_version']}, in a format that "
            "this version does not know. Upgrade trajecta to open it."
        )
    arrays: dict[str, bytes] = {}

    def decode(entry: dict[str, Any]) -> Any:
        if list(entry) == ["$array"]:
            if (name := entry["$array"]) in arrays:
                raise ValueError(f"it uses {name} twice")
            arrays[name] = _unpack(archive, name)
            return np.lib.format.read_array(io.BytesIO(arrays[name]), allow_pickle=False)
        return pd.Interval(*entry["$interval"]) if list(entry) == ["$interval"] else entry

    state = json.loads(text, object_hook=decode)["state"]
    checked = number > 1 or "sha256" in document  # optional in format 1
    if checked and document["sha256"] != _digest(document["state"], arrays):
        raise ValueError("its contents have changed since it was saved")
    model = kind.from_state(state)
    if not checked:  # then, at least, the parts must fit
        model.to_state()
        if hasattr(model, "summary"):
            model.summary()
    return model


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if _too_large({info.filename: info.file_size for info in archive.infolist()}):
        raise ValueError("it unpacks to more than any model holds")
    # Only these methods stop unpacking at the size that is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unknown way")
    with archive.open(member) as content:
        return content.read(member.file_size)
