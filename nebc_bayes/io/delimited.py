"""Reading delimited text, so that each cell keeps its spaces, line breaks and quotation marks.

Python's `csv` parses it. Arrow's reader takes no rows of unequal length, and drops the LF of a
quoted CR LF at the edge of a block.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nebc_bayes._messages import warn
from nebc_bayes.io.table import HEAD, NUMERAL, WIDTH, Dialect, Grid, Layout, check_limits

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ONE_COLUMN = "\x1e"  # stands for the delimiter of a file that has none
_BLOCK = 2**22  # bytes


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a file past its byte-order mark, and name the remedy if it cannot be decoded."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            start = file.read(100)
            file.seek(0)
            file.read(len(start) - len(start.lstrip("\ufeff")))
            if 4 * start.count("\0") > len(start):  # as in UTF-16 without its mark
                raise UnicodeError
            yield file
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in {encoding}. If it is text, name its encoding with --encoding. "
            f"Otherwise export its table as CSV or Parquet."
        ) from None


def find_encoding(path: Path) -> str | None:
    """Return the documented encoding that reads the first block which is not plain ASCII."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    block += bytes(-len(block) % 4)  # This completes a line feed that is several bytes wide.
    # No text is scored, since a test made for prose takes a table's valid UTF-8 for Windows-1252.
    match = charset_normalizer.from_bytes(
        block, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    return match.encoding.replace("_", "-") if match else None


def text_grid(path: Path, encoding: str, delimiter: str | None, names: Collection[str]) -> Grid:
    """Settle the dialect from the file's start. `names` are the columns that it should have."""
    csv.field_size_limit(2**27)
    with open_text(path, encoding) as file:
        head = "".join(islice(file, HEAD)) + file.read(2**20) + file.readline()
    delimiter, usual = _find_delimiter(head, delimiter, {name.casefold() for name in names})
    dialect = _find_quoting(head, delimiter, usual)
    first = _first_rows(head, dialect)
    numeric = Counter(n for row in first for n, cell in enumerate(row) if NUMERAL.fullmatch(cell))
    numbers = [n for n in range(usual) if 2 * numeric[n] > len(first) - 1]

    def rows_of(lines: list[str], file: TextIO, first_row: int) -> pa.Array:
        if not dialect.padded and not (dialect.quoting and any('"' in line for line in lines)):
            # Lines without quotes need no parser, and Arrow splits them five times as fast.
            bare = pc.utf8_rtrim(pa.array(lines, pa.large_string()), "\r\n")
            return pc.split_pattern(bare, delimiter)
        rows: list[list[str]] = []
        try:
            for row, is_long in islice(_rows(chain(lines, file), dialect), len(lines)):
                if is_long:
                    _check_lines(row, first_row + len(rows), delimiter, usual, numbers)
                rows.append(row)
        except csv.Error:
            raise ValueError(
                f"Row {first_row + len(rows)} opens a quotation that does not end with its cell. "
                f"Close every quotation mark, and write one inside a quoted cell twice."
            ) from None
        return pa.array(rows, pa.list_(pa.large_string()))

    def batches(size: int) -> Iterator[pd.DataFrame]:
        first_row, width = 1, max([usual, *map(len, first)])
        with open_text(path, encoding) as file:
            while lines := list(islice(file, size)):
                lines[-1] = lines[-1].rstrip("\x1a")  # DOS ends a file with Ctrl-Z.
                yield (frame := _padded(path, rows_of(lines, file, first_row), width, first_row))
                first_row, width = first_row + len(frame), frame.shape[1] - 1

    description = "one column" if usual == 1 else f"delimiter {delimiter!r}"
    return Grid(Layout(f"{encoding}, {description}", dialect=dialect), batches)


def _reader(lines: Iterable[str], dialect: Dialect, strict: bool) -> Iterator[list[str]]:
    quoting = csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE
    spaces = {"skipinitialspace": dialect.padded, "strict": strict}
    return csv.reader(lines, delimiter=dialect.delimiter, quoting=quoting, **spaces)  # type: ignore


def _rows(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[list[str], bool]]:
    """Yield each row, and whether it has several lines.

    A cell may go on after its closing quotation mark, as `"Hi" she said` does. Its marks then
    belong to its text, so it is quoted properly before the strict parser sees it.
    """
    end, quoted, count = re.escape(dialect.delimiter), '"(?:[^"]++|"")*+', 0
    start = " *+" * dialect.padded
    proper = re.compile(
        rf'(?:{start}(?:{quoted}(?:"|\Z)|[^"{end}][^{end}]*+)?(?:{end}|[\r\n]*\Z))*+'
    )
    # After a delimiter, a mark before a word opens a cell, and closes none.
    closed = rf'({quoted}(?!(?<={end})"[^\s{end}])")([^{end}\r\n]*)'
    goes_on = re.compile(rf'(?<![^{end}]){start}(?:{closed}|".*)', re.DOTALL)

    def requoted(cell: re.Match) -> str:
        if not (cell[2] or "").strip():
            return cell[1] or cell[0]
        is_continued = count > 1 and not cell.start()
        return cell[0] if is_continued else '"' + (cell[1] + cell[2]).replace('"', '""') + '"'

    def mended() -> Iterator[str]:
        nonlocal count
        for line in lines:
            opened, count = '"' * (count > 0), count + 1
            if dialect.quoting and '"' in line and not proper.fullmatch(opened + line):
                line = goes_on.sub(requoted, opened + line)[len(opened) :]
            yield line

    for row in _reader(mended(), dialect, strict=True):
        yield row, count > 1
        count = 0


def _first_rows(head: str, dialect: Dialect) -> list[list[str]]:
    rows = _reader(io.StringIO(head, newline=""), dialect._replace(padded=True), strict=False)
    return list(islice(filter(None, rows), HEAD))


def _find_delimiter(head: str, given: str | None, names: Collection[str]) -> tuple[str, int]:
    """Return the delimiter, and into how many cells it splits most rows.

    One that sets apart an expected name comes first, and then the most regular on the first rows.
    csv.Sniffer gives up on a table under a title, or with a short row or a note.
    """
    found = [((False, 0), _ONE_COLUMN, 1)]
    for dialect in [Dialect(given)] if given else [Dialect("\t", False), *map(Dialect, "\t;,|")]:
        widths = list(map(len, rows := _first_rows(head, dialect)))
        if counts := Counter(width for width in widths if width > 1):
            count, width = max((count, width) for width, count in counts.items())
            named = any(c.strip().casefold() in names for row in rows if row[1:] for c in row)
            # In one column of prose, some lines happen to have as many commas as others.
            below = len(widths) - widths.index(width)
            if given or named or widths[0] > 1 or count > 0.8 * below > 0.3 * len(widths):
                found.append(((named, count), dialect.delimiter, width))
    return max(found, key=lambda entry: entry[0])[1:]


def _find_quoting(head: str, delimiter: str, width: int) -> Dialect:
    """Spreadsheets, R and pandas quote the cells of a TSV, and most other programs do not."""
    ends = re.escape(delimiter) + r"\r\n"
    # The last cell may be cut off by the end of the head.
    parts = re.split(rf'(?<![^{ends}])"((?:[^"]++|"")*+)(?:"(?![^{ends}])|\Z)', head)
    cells, rest = parts[1::2], "".join(parts[::2])
    if delimiter not in ("\t", _ONE_COLUMN) or '"' not in head:
        spaced = re.search(rf'(?<![^{ends}])(?: +"[^"]*" *|"[^"]*" +)(?![^{ends}])', rest)
        return Dialect(delimiter, padded=bool(spaced) or delimiter == " ")
    joins_rows = any(0 < c.count("\t") >= c.count("\n") * (width - 1) > 0 for c in cells)
    needed = head.startswith('"') or any(re.search(r'[",\t\r\n]', cell) for cell in cells)
    return Dialect(delimiter, quoting=needed and '"' not in rest and not joins_rows)


def _padded(path: Path, rows: pa.ListArray, width: int, first_row: int) -> pd.DataFrame:
    """Return at least `width` columns, in which short rows end in empty cells."""
    starts, widths = rows.offsets.to_numpy()[:-1], pc.list_value_length(rows).to_numpy()
    check_limits(path, columns=(width := max(width, widths.max())))
    cells = pa.concat_arrays([pa.array([""], pa.large_string()), rows.values])
    columns = {
        n: pd.arrays.ArrowStringArray(cells.take((starts + n + 1) * (n < widths)))
        for n in range(width)
    }
    return pd.DataFrame(columns | {WIDTH: widths}, first_row + np.arange(len(rows)), copy=False)


def _check_lines(row: list[str], number: int, delimiter: str, width: int, numbers: list) -> None:
    """Two stray quotation marks make one cell of all the rows between them.

    A cell may well hold delimiters and line breaks. It is suspect if each line would be a whole
    row without the marks, and refused if those rows have numbers where the others do.
    """
    lines = [line.split(delimiter) for line in re.split(r"[\r\n]+", delimiter.join(row))]
    if width == 1 or len(lines) == 1 or any(len(line) != width for line in lines):
        return
    pieces = [line[n].strip() for line in lines for n in numbers if line[n].strip()]
    if not pieces:
        warn(
            f"Row {number} has a quoted cell whose lines could each be a row. It was read as one "
            f"cell. If its quotation marks are strays, remove them."
        )
    elif all(map(NUMERAL.fullmatch, pieces)):
        raise ValueError(
            f"A quotation mark in row {number} makes one cell of several rows. Close it or remove "
            f"it. If that is one cell, save the table as .xlsx."
        )
