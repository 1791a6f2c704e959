"""A commented analysis file to start from."""

import json
import keyword
import os
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from trajecta import shaping
from trajecta.batch.analyses import TYPES
from trajecta.batch.guesses import guess
from trajecta.batch.writing import write_whole
from trajecta.errors import FileError
from trajecta.reading.table import read_table

_MAX_OUTCOMES = 3


def write_starter(data: Path, reading: dict[str, Any], out: Path) -> None:
    if out.exists():
        raise FileError(f"{out} exists already. Move it, or name another file with --out.")
    found = guess(read_table(data, **reading))
    environment = Environment(
        loader=PackageLoader("trajecta.batch"), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = _toml
    formulas = []
    if found.time and found.subject:
        time, subject = _term(found.time), _term(found.subject)
        for name in found.outcomes:
            effects = f"1 + {time}" if name in found.sloped else "1"
            formulas.append(f"{_term(name)} ~ {time} + ({effects} | {subject})")
    times = found.table[found.time] if found.time else None
    text = environment.get_template("analysis.toml").render(
        found=found,
        title=data.stem,
        file=Path(os.path.relpath(data.resolve(), out.resolve().parent)).as_posix(),
        reading=reading,
        formulas=formulas[:_MAX_OUTCOMES],
        outcomes=found.outcomes[:_MAX_OUTCOMES],
        more_formulas=formulas[_MAX_OUTCOMES:],
        ahead=None if times is None else float(f"{(times.max() - times.min()) / 5:.1g}"),
        types=TYPES,
        steps=shaping.__all__,
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, text.encode())


def _toml(value: Any) -> str:
    """JSON's text, numbers and lists are also TOML's. Line breaks come out escaped, so a column's
    name cannot end a comment."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _term(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"
