"""Cells that are lists of numbers, also as JSON text."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd

from nebc_bayes.tables.cells import as_arrow

_EMPTY = np.empty(0)


def is_nested(column: pd.Series) -> bool:
    """Return whether the first cell with a value is a list or a record, or a list as text."""
    if column.dtype.kind not in "OU":
        return False
    first = next((cell for cell in column if _as_vector(cell) is not _EMPTY), "?")
    return pd.api.types.is_list_like(first) or _as_vector(first) is not None


def parse(column: pd.Series) -> list[np.ndarray | None]:
    """Return each cell's numbers. An empty cell has none, and any other kind of cell gives None."""
    # Arrow hands its lists over as arrays, where iterating would make a float of each number.
    is_arrow = isinstance(column.dtype, pd.ArrowDtype)
    return list(map(_as_vector, as_arrow(column).to_numpy() if is_arrow else column))


def _as_vector(cell: object) -> np.ndarray | None:
    with suppress(ValueError, TypeError):
        if isinstance(cell, str) and (not cell or cell.startswith("[")):
            cell = json.loads(cell or "[]")
        if not isinstance(cell, list | tuple | np.ndarray):
            return _EMPTY if pd.isna(cell) is True else None
        if not len(cell):
            return _EMPTY
        if not isinstance(cell[0], str) and (vector := np.asarray(cell, float)).ndim == 1:
            return vector
    return None
