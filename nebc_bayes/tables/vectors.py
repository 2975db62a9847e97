"""Columns whose cells are lists of numbers."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Float

from nebc_bayes.tables.cells import as_arrow


def is_nested(column: pd.Series) -> bool:
    """Return whether the first cell with a value is a list or a record, or a list as text."""
    if column.dtype.kind not in "OU":
        return False
    first = next((cell for cell in column if not _is_empty(cell)), None)
    return pd.api.types.is_list_like(first) or _as_vector(first) is not None


def empty_cells(column: pd.Series) -> pd.Series:
    return pd.Series([_is_empty(cell) for cell in _cells(column)], column.index, bool)


def common_width(column: pd.Series) -> int | None:
    """Return how many numbers each list holds, or None if they are not all alike."""
    vectors = (_as_vector(cell) for cell in _cells(column) if not _is_empty(cell))
    widths = {None if vector is None else len(vector) for vector in vectors}
    return widths.pop() if len(widths) == 1 else None


def read_vectors(column: pd.Series, width: int) -> Float[np.ndarray, "n width"]:
    """Return a row for each cell, which is NaN if the cell is empty."""
    values = np.full((len(column), width), np.nan)
    for position, (row, cell) in enumerate(zip(column.index, _cells(column), strict=True)):
        if _is_empty(cell):
            continue
        vector = _as_vector(cell)
        if vector is None or len(vector) != width or not np.isfinite(vector).all():
            raise ValueError(
                f"Row {row} of column {column.name!r} is not a list of {width:,} finite numbers. "
                f"Correct it or empty the cell."
            )
        values[position] = vector
    return values


def _cells(column: pd.Series) -> np.ndarray:
    """Arrow hands its lists over as arrays, where iterating would make a float of each number."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return as_arrow(column).to_numpy()
    return column.to_numpy(object)


def _is_empty(cell: object) -> bool:
    if isinstance(cell, str):
        return cell in ("", "[]")
    return len(cell) == 0 if isinstance(cell, list | np.ndarray) else pd.isna(cell) is True


def _as_vector(cell: object) -> np.ndarray | None:
    with suppress(ValueError, TypeError):
        if isinstance(cell, str) and cell.startswith("["):
            cell = json.loads(cell)
        if isinstance(cell, list | tuple | np.ndarray) and not any(
            isinstance(entry, str) for entry in cell[:1]
        ):
            vector = np.asarray(cell, dtype=float)
            return vector if vector.ndim == 1 else None
    return None
