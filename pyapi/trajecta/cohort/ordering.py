"""An order of rows that depends on their content alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def canonical_order(
    subject: np.ndarray, content: Iterable[np.ndarray | pd.Series]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' order, and new subject codes for the rows in their given order.

    Only the ranks within each column of ``content`` count. So shuffled rows, other IDs, other
    column names and other units all meet the same random numbers.
    """
    ranks = pd.DataFrame(dict(enumerate(pd.factorize(column, sort=True)[0] for column in content)))
    row_key = pd.util.hash_pandas_object(ranks, index=False).to_numpy()
    subject_key = np.zeros(subject.max() + 1, dtype=np.uint64)
    np.add.at(subject_key, subject, row_key)
    codes = np.argsort(np.argsort(subject_key, kind="stable"))[subject]
    return np.lexsort((row_key, codes)), codes
