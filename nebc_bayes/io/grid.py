"""What every format is read into, before any row or column has a meaning; and the limits."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

MAX_BYTES = 4 * 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
HEAD = 100  # The delimiter and the header are looked for in this many rows.
ROW, WIDTH = "row", "width"
_TOO_LARGE = "Take CSV, Parquet or JSON Lines in pieces: fit has --sample, predict has --stream."


class Dialect(NamedTuple):
    """How a text file sets its cells apart."""

    delimiter: str
    quoting: bool = True  # In many a TSV, a quotation mark is a character like any other.


class Grid(NamedTuple):
    """A stream of Arrow batches, whose columns are named by their positions.

    Each batch also has the column ROW, with the numbers that a spreadsheet shows. A batch of a text
    file has WIDTH too, which is how many cells each row had.
    """

    description: str
    batches: Callable[[], Iterator[pa.Table]]
    schema: pa.Schema | None = None  # of a format that names and types its columns itself
    dialect: Dialect | None = None  # of a text file
    values: pd.DataFrame | None = None  # of a sheet, where each cell has a type of its own
    hidden: Collection[int] | None = ()  # hidden columns; None if the format does not tell
    index: Collection[int] = ()  # columns that only hold a DataFrame's unnamed index
    num_rows: int = 0  # if it is known without reading them


def batch_of(columns: Sequence[pa.Array | pa.ChunkedArray], rows: Sequence[int]) -> pa.Table:
    names = [*map(str, range(len(columns))), ROW]
    return pa.table([*columns, pa.array(rows, pa.int64())], names=names)


def check_limits(path: Path, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table that is too wide, or whose `size` or `rows` are too much to hold at once."""
    if size > MAX_BYTES:
        raise ValueError(
            f"{path} has {size / 1e9:,.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. {_TOO_LARGE}"
        )
    if rows > MAX_ROWS:
        raise ValueError(
            f"{path} has {rows:,} rows or more; the limit is {MAX_ROWS:,}. {_TOO_LARGE}"
        )
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Reduce them first, or "
            f"use the Python library."
        )
