"""Files read into grids of cells, with no meaning given to any of them yet."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import pandas as pd

from nebc_bayes._messages import warn

MAX_BYTES = 4 * 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
HEAD = 100  # rows searched for the delimiter and the header
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITERS = "\t;,|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Grid(NamedTuple):
    cells: pd.DataFrame  # indexed by the row numbers that a spreadsheet shows
    source: str  # how it was read, in words
    delimiter: str | None = None
    has_header: bool = False  # whether the columns are named already
    widths: pd.Series | None = None  # how many cells each row of a text file has


def read_grids(
    path: Path, sheet: str | None, delimiter: str | None, encoding: str | None
) -> list[Grid]:
    """Return the file's one grid, or one for each sheet."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(
            f"{path} has {size / 1e9:,.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. Use a sample."
        )
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, sheet)
    if sheet is not None:
        raise ValueError(f"--sheet applies to a workbook, and {path} is not one. Leave it out.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return [_read_parquet(path)]
    return [_read_delimited(path, delimiter, encoding)]


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{path} has {rows:,} rows; the limit is {MAX_ROWS:,}. Use a sample.")
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Reduce them first, or "
            f"use the Python library."
        )


def _read_workbook(path: Path, sheet: str | None) -> list[Grid]:
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            names = [str(name) for name in book.sheet_names]
            chosen = [n for n in names if sheet is None or n.casefold() == sheet.casefold()]
            if not chosen:
                raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {names}.")
            sheets = pd.read_excel(
                book, sheet_name=chosen, header=None, dtype=object, na_filter=False
            )
    except CalamineError as error:
        raise ValueError(
            f"{path} cannot be read as a workbook ({error}). Save it again without a password, "
            f"or name it .csv if it is text."
        ) from error
    for cells in sheets.values():
        _check_size(path, *cells.shape)
        cells.index += 1
    return [Grid(cells, f"sheet {name!r}") for name, cells in sheets.items()]


def _read_parquet(path: Path) -> Grid:
    import pyarrow
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(path)
        _check_size(path, metadata.num_rows, metadata.num_columns)
        cells = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
    # An index that pandas stored is a column like any other.
    unnamed_range = isinstance(cells.index, pd.RangeIndex) and cells.index.name is None
    cells = cells.reset_index(drop=unnamed_range, allow_duplicates=True)
    cells.index += 1
    return Grid(cells, "Parquet", has_header=True)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return the file's text, and its encoding."""
    content, name = path.read_bytes(), encoding
    if name is None:
        # Score no text: a test made for prose takes a table's valid UTF-8 for Windows-1252.
        match = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
        ).best()
        name = match.encoding if match else "utf-8"
    try:
        text = content.decode(name)
    except LookupError:
        raise ValueError(f"--encoding {name} is unknown. Use a name such as cp1250.") from None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise ValueError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Name its "
            f"encoding with --encoding, or end its name in .xlsx or .parquet if it is one of those."
        )
    if encoding is None and name == "cp1252" and not text.isascii():
        warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If its letters come out wrong, "
            f"name the encoding with --encoding."
        )
    return text.lstrip("\ufeff").rstrip("\x1a"), name  # DOS ends a file with Ctrl-Z


def _read_delimited(path: Path, delimiter: str | None, encoding: str | None) -> Grid:
    text, encoding = _decode(path, encoding)
    _check_size(path, text.count("\n") - 1, 0)
    try:
        # csv.Sniffer gives up on a table under a title, or with a short row or a note.
        widths = {mark: _widths(text[:5_000_000], mark, HEAD) for mark in delimiter or _DELIMITERS}
        delimiter = max(widths, key=lambda mark: _regularity(widths[mark]))
        width = max(widths[delimiter], default=0)
        _check_size(path, 0, width)
        if width < 2:
            raise ValueError(
                f"{path} is empty or has only one column. If its cells are separated by something "
                f"other than a comma, semicolon, tab or bar, give --delimiter."
            )
        cells = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=delimiter,
            names=range(width),
            dtype="string",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{path} is not a regular table ({str(error).split('C error: ')[-1].strip()}). Close "
            f"every quotation mark, and quote cells that contain the delimiter."
        ) from error
    cells.index += 1
    if '"' in text:
        _refuse_swallowed_rows(cells, delimiter)
    source = f"{encoding.replace('_', '-')}, delimiter {delimiter!r}"
    counts = pd.Series(_widths(text, delimiter))
    counts.index += 1
    return Grid(cells, source, delimiter, widths=counts)


def _widths(text: str, delimiter: str, limit: int | None = None) -> list[int]:
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    widths = []
    try:
        for row in islice(rows, limit):
            widths.append(len(row))
    except csv.Error:  # under the wrong delimiter a wide row is one cell, too long for the module
        widths.append(1)
    return widths


def _regularity(widths: list[int]) -> int:
    """Count the rows that split into the commonest number of cells."""
    return max(Counter(width for width in widths if width > 1).values(), default=0)


def _refuse_swallowed_rows(cells: pd.DataFrame, delimiter: str) -> None:
    """Two stray quotation marks make one cell of all the rows between them."""
    for _, column in cells.items():
        for row, cell in column[column.str.contains("\n", regex=False)].items():
            if cell.count(delimiter) >= max(cells.shape[1] - 1, 2) * cell.count("\n"):
                raise ValueError(
                    f"A quotation mark in row {row} makes one cell of several rows: {cell[:40]!r}. "
                    f"Close it or remove it."
                )
