"""What every format is read into, a table that has been read, and the limits on both."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from nebc_bayes._label_cells import CHOICES
from nebc_bayes.tables.cells import TEXT, as_arrow, did_you_mean, name_key, spelled
from nebc_bayes.tables.columns import Column, Columns

MAX_BYTES = 4 * 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
HEAD = 100  # The delimiter and the header are looked for in this many rows.
WIDTH = "width"
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
NO_HEADER = "If the table has no header, give --no-header, and name its columns 1, 2, 3 and so on."
_IN_PIECES = "Take CSV, Parquet or JSON Lines in pieces: fit has --sample, predict has --stream."
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


def check_limits(path: Path, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table that is too wide, or whose `size` or `rows` are too much to hold at once."""
    for count, limit, what, remedy in (
        (size, MAX_BYTES, "bytes", _IN_PIECES),
        (rows, MAX_ROWS, "rows or more", _IN_PIECES),
        (columns, MAX_COLUMNS, "columns", "Reduce them first, or use the Python library."),
    ):
        if count > limit:
            raise ValueError(f"{path} has {count:,} {what}; the limit is {limit:,}. {remedy}")


class Dialect(NamedTuple):
    """How a text file sets its cells apart."""

    delimiter: str
    quoting: bool = True  # In many a TSV, a quotation mark is a character like any other.
    padded: bool = False  # whether spaces stand around quoted cells, or line up the columns


class Layout(NamedTuple):
    """What all pieces of a table share."""

    description: str  # how the table was read, in words
    titles: dict[str, str] = {}  # each column's unique name, and its title as written
    dialect: Dialect | None = None  # of a text file
    schema: pa.Schema | None = None  # of Parquet and JSON, which name and type their own columns
    hidden: Collection | None = ()  # hidden columns; None if the format does not tell
    unnamed_index: Collection = ()  # columns that only hold a DataFrame's index
    alone: bool = True  # whether the file has no title above the table, and no other sheet
    decimal: str | None = None  # the decimal mark, if the user gave it
    folder: Path = Path()  # from which the paths in its cells start

    @property
    def delimiter(self) -> str | None:
        return self.dialect.delimiter if self.dialect else None

    def matches(self, name: str) -> list[str]:
        """Return the column of exactly this name, or those that differ in case and spacing.

        JSON's labels may stand under a further key, and then have that in their column's name.
        """
        if name in self.titles:
            return [name]
        found = [other for other in self.titles if name_key(other) == name_key(name)]
        return found or [each for each in self.titles if each == f"{name}.{CHOICES}"]

    def find(self, name: str) -> str:
        """Return the one column that matches, or say what may be wrong."""
        if len(found := self.matches(name)) > 1 or (found and f"{found[0]} (2)" in self.titles):
            raise ValueError(f"More than one column is called {name!r}. Rename all but one.")
        if found:
            return found[0]
        names = list(self.titles)
        hint = did_you_mean(name, names)
        if nested := [each for each in names if each.startswith(f"{name}.")]:
            hint = f"Did you mean {nested[0]!r}?"
        numbered = names == [str(n + 1) for n in range(len(names))]
        if not numbered and (name.isdigit() or any(map(NUMERAL.fullmatch, names))):
            hint += f" {NO_HEADER}"
        if self.dialect and len(names) == 1:
            hint += " If the table has more columns, give --delimiter."
        raise ValueError(f"There is no column {name!r}. {hint}")


class Grid(NamedTuple):
    """A file's cells, before any row or column has a meaning. Columns are known by position.

    `batches(size)` yields them in frames of Arrow's arrays, indexed by the numbers that a
    spreadsheet shows. For a text file a last column, WIDTH, says how many cells each row had. A
    sheet comes as one frame of objects, since each of its cells has a type of its own.
    """

    layout: Layout
    batches: Callable[[int], Iterator[pd.DataFrame]]
    num_rows: int = 0  # if it is known without reading them


def typed_frame(columns: list[pa.Array], first_row: int) -> pd.DataFrame:
    arrays = dict(enumerate(map(pd.arrays.ArrowExtensionArray, columns)))
    return pd.DataFrame(arrays, range(first_row, first_row + len(columns[0])), copy=False)


@dataclass(frozen=True)
class Table:
    """Rows are indexed by the numbers that a spreadsheet shows, and columns by unique names."""

    layout: Layout
    cells: pd.DataFrame  # every row below the header that is not empty, as written
    rows: pd.Index  # those of them that are data, and no note or total
    _read: dict[str, Column] = field(default_factory=dict, init=False, repr=False)

    def column(self, name: str) -> Column:
        """Return a column's cells in the rows that are data."""
        if name not in self._read:
            cells = self.cells[name]
            self._read[name] = Column(cells if len(cells) == len(self.rows) else cells[self.rows])
        return self._read[name]

    def text(self, name: str) -> pd.Series:
        """Return the same as tidy text, in which an empty cell is ""."""
        return self.column(name).text

    def texts(self, names: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.text(name) for name in names}, self.rows, copy=False)

    def columns(self, names: Iterable[str]) -> Columns:
        """Return these columns, ready to be read as numbers and the like."""
        found = {name: self.column(self.layout.find(name)) for name in names}
        return Columns(
            found, self.rows, self.layout.decimal, self.layout.delimiter, self.layout.folder
        )

    def take(self, rows: pd.Index) -> "Table":
        is_all = rows.equals(self.cells.index) and rows.equals(self.rows)
        return self if is_all else Table(self.layout, self.cells.loc[rows], rows)

    def with_labels(self, labels: pd.Series | None) -> "Table":
        """Put labels into the column of their name, which keeps its type if all can have it."""
        if labels is None or labels.empty:
            return self
        column, cells = self.cells[labels.name], self.cells.copy(deep=False)
        if (kind := column.dtype) == "object":  # In a workbook each cell has a type of its own.
            values = [int(name) if _WHOLE.fullmatch(name) else name for name in labels]
            labels = pd.Series(values, labels.index, object, labels.name)
        else:
            labels, column = labels.astype(TEXT), spelled(column, point_zero=False)
        column = column.mask(column.index.isin(labels.index), labels.reindex(column.index))
        with suppress(pa.ArrowException):
            typed = isinstance(kind, pd.ArrowDtype)
            if typed and spelled(_cast(labels, kind), point_zero=False).equals(labels):
                column = _cast(column, kind)
        cells[labels.name] = column
        return Table(self.layout, cells, self.rows)


def _cast(text: pd.Series, kind: pd.ArrowDtype) -> pd.Series:
    return pd.Series(as_arrow(text).cast(kind.pyarrow_dtype), text.index, kind, text.name)
