"""Rows that a user names."""

import numpy as np
import pandas as pd
from jaxtyping import Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_rows


def read_positions(
    rows: ArrayLike, size: int, index: pd.Index | None, name: str
) -> Int[np.ndarray, " R"]:
    """Return one position, several, or a boolean mask as positions from 0."""
    if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
        rows = align_rows(rows, index, name)
    values = np.atleast_1d(rows)
    if values.dtype == bool and values.shape == (size,):
        return np.flatnonzero(values)
    whole = values.ndim == 1 and (values.dtype.kind in "iu" or not values.size)
    if not whole or ((values < 0) | (values >= size)).any():
        raise ValueError(
            f"{name} must be positions from 0 to {size - 1:,}, or a boolean mask of {size:,} rows; "
            f"got {np.array2string(values, threshold=6)}. For a DataFrame's index labels, pass "
            f"frame.index.get_indexer(labels)."
        )
    return values.astype(int)
