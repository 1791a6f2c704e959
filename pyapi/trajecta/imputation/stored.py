"""Tables inside a saved imputer. Arrow keeps their columns' types."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trajecta.errors import FileError


def to_state(table: pd.DataFrame) -> dict[str, Any]:
    by_place = table.set_axis([str(place) for place in range(table.shape[1])], axis=1)
    try:
        content = pa.ipc.serialize_pandas(by_place)
    except (pa.ArrowException, OverflowError) as error:
        mixed = [name for name in table if table[name].dropna().map(type).nunique() > 1]
        raise FileError(
            f"Cannot save the table, since {f'column {mixed[0]!r}' if mixed else 'a column'} holds "
            "values of several or unusual types. Make each column numbers or text, and refit."
        ) from error
    return {"names": list(table.columns), "arrow": np.frombuffer(content, np.uint8)}


def from_state(state: dict[str, Any]) -> pd.DataFrame:
    return pa.ipc.deserialize_pandas(state["arrow"].tobytes()).set_axis(state["names"], axis=1)
