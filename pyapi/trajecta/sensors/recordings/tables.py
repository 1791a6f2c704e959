"""The rows of a recording: headerless HopkinsPD text, mPower JSON, or any table with a header."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from trajecta.errors import FileError
from trajecta.reading.cells import Column
from trajecta.reading.conversion import convert
from trajecta.reading.delimited import read_delimited
from trajecta.reading.files import opening
from trajecta.reading.notes import Notes
from trajecta.reading.options import Options
from trajecta.reading.table import read_table

_HOPKINS_COLUMNS = {
    "gait": ["t", "x", "y", "z"],
    "balance": ["t", "x", "y", "z"],
    "tapping": ["t", "x", "y"],
    "reaction": ["t", "x", "y", "visible", "pressed"],
}
# A first row of several cells, each a number or a mark for a missing one.
_ONLY_NUMBERS = re.compile(
    r"(?i)(?:sep=.)?[\s,;|]*(?=[^\r\n]*\d)(?=[^\r\n]*[,;|\t ])"
    r'(?:[-+\d.,;|" \t]|(?<=\d)e|nan|#?n/?a|#\w+(?:/0)?[!?]|inf(?:inity)?)*(?:[\r\n]|$)'
)
_JSON = re.compile(r'\s*(?:\[\s*[{\]]|\{\s*["}])')


def read_rows(file: Path, task: str, options: Mapping[str, Any]) -> pd.DataFrame:
    """The index holds row numbers, and ``attrs["notes"]`` what was left out."""
    with file.open("rb") as stream:
        # Enough to see digits and brackets in UTF-8 or UTF-16, with or without a byte-order mark.
        start = stream.read(512).replace(b"\0", b"").decode("ascii", "ignore")
    if _JSON.match(start) or file.suffix.lower() == ".json":
        return _read_records(file)
    if _ONLY_NUMBERS.match(start):
        try:
            return _read_as_written(file, _HOPKINS_COLUMNS[task])
        except pa.ArrowInvalid:  # cut short, or saved again by a spreadsheet
            return _read_headerless(file, _HOPKINS_COLUMNS[task], options)
    return read_table(file, **options)


def _read_as_written(file: Path, names: list[str]) -> pd.DataFrame:
    table = pyarrow.csv.read_csv(
        pa.py_buffer(file.read_bytes()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
    )
    values = np.column_stack([column.to_numpy() for column in table.columns])
    return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1), names)


def _read_headerless(file: Path, names: list[str], given: Mapping[str, Any]) -> pd.DataFrame:
    encoding, delimiter, decimal = map(given.get, ("encoding", "delimiter", "decimal"))
    options = Options(None, [], None, encoding, delimiter, decimal, None, {}, [], {}, True)
    notes = Notes()
    with opening(file):
        grid = read_delimited(file, options, notes)
    filled = [cells for cells in grid.columns if len(cells.values)]
    if len(filled) != len(names):
        raise FileError(
            f"The file has no header and {len(filled)} columns, where HopkinsPD writes "
            f"{len(names)} ({', '.join(names)}). Add a row of column names."
        )
    columns = [Column(name, cells, grid.rows) for name, cells in zip(names, filled, strict=True)]
    table = pd.DataFrame(convert(columns, options, notes, grid.delimiter), index=grid.rows)
    table.attrs["notes"] = notes.sentences()
    return table


def _read_records(file: Path) -> pd.DataFrame:
    try:
        records = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FileError(f"The file is corrupt, or is not JSON: {error}.") from error
    if isinstance(records, dict):  # such as {"items": [...]}
        lists = [value for value in records.values() if isinstance(value, list)]
        records = lists[0] if len(lists) == 1 else None
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise FileError("The JSON is not a list of records, as mPower writes.")
    if not records:
        raise FileError("The file is empty: its list has no records.")
    table = pd.DataFrame(records, index=np.arange(len(records)) + 1)
    for name in {"userAcceleration", "gravity"} & set(table):
        vectors = [value if isinstance(value, dict) else {} for value in table.pop(name)]
        for axis in "xyz":
            table[f"{name}.{axis}"] = [vector.get(axis) for vector in vectors]
    return table
