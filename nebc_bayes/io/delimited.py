"""Reading delimited text, so that each cell keeps its spaces, line breaks and quotation marks.

The text is cut into blocks that end with a row, and Arrow parses each block whole. Arrow's own
cutting would drop the LF of a quoted CR LF at the edge of a block.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nebc_bayes._messages import warn
from nebc_bayes.io.grid import HEAD, ROW, WIDTH, Dialect, Grid, batch_of, check_limits

NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ONE_COLUMN = "\x1e"  # stands for the delimiter of a file that has none
_QUOTED = r'"(?:[^"]++|"")*+"'
_BLOCK = 2**22  # characters
_LONGEST_CELL = 2**27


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
            f"{path} is not text in {encoding}. Name its encoding with --encoding, unpack it if it "
            f"is compressed, or end its name in .xlsx or .parquet if it is one of those."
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
    with open_text(path, encoding) as file:
        head = "".join(islice(file, HEAD)) + file.read(2**20) + file.readline()
    delimiter, usual = _find_delimiter(head, delimiter, {name.casefold() for name in names})
    dialect = Dialect(delimiter, _uses_quotes(head, delimiter, usual))
    rows = list(islice(_rows(head, dialect, skipinitialspace=delimiter != "\t"), HEAD))
    width = max([usual, *map(len, rows)])
    check_limits(path, columns=width)
    numeric = Counter(n for row in rows for n, cell in enumerate(row) if NUMERAL.fullmatch(cell))
    numbers = [n for n in range(usual) if 2 * numeric[n] > len(rows) - 1]

    def batches() -> Iterator[pa.Table]:
        first_row = 1
        with open_text(path, encoding) as file:
            while text := file.read(max(_BLOCK, usual * _BLOCK // 1000)) + file.readline():
                text = text.rstrip("\x1a") or "\n"  # DOS ends a file with Ctrl-Z.
                if quoted := dialect.quoting and '"' in text:
                    text = _well_quoted(text, file, dialect, first_row)
                batch = _parse(text, dialect, usual, width, first_row)
                if quoted:
                    _check_multiline_cells(batch, delimiter, usual, numbers)
                first_row += len(batch)
                yield batch

    layout = "one column" if usual == 1 else f"delimiter {delimiter!r}"
    return Grid(f"{encoding}, {layout}", batches, dialect=dialect)


def _rows(text: str, dialect: Dialect, skipinitialspace: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(2**30)
    reader = partial(csv.reader, delimiter=dialect.delimiter, skipinitialspace=skipinitialspace)
    lines = io.StringIO(text, newline="")
    return reader(lines) if dialect.quoting else reader(lines, quoting=csv.QUOTE_NONE)


def _find_delimiter(head: str, given: str | None, names: Collection[str]) -> tuple[str, int]:
    """Return the delimiter, and into how many cells it splits most rows.

    One that sets apart an expected name comes first, and then the most regular on the first rows.
    csv.Sniffer gives up on a table under a title, or with a short row or a note.
    """
    found = [((False, 0), _ONE_COLUMN, 1)]
    for dialect in [Dialect(given)] if given else [Dialect("\t", False), *map(Dialect, "\t;,|")]:
        rows = [row for row in islice(_rows(head, dialect, skipinitialspace=True), HEAD) if row]
        widths = list(map(len, rows))
        if counts := Counter(width for width in widths if width > 1):
            count, width = max((count, width) for width, count in counts.items())
            named = any(c.strip().casefold() in names for row in rows if row[1:] for c in row)
            # In one column of prose, some lines happen to have as many commas as others.
            below = len(widths) - widths.index(width)
            if given or named or widths[0] > 1 or count > 0.8 * below > 0.3 * len(widths):
                found.append(((named, count), dialect.delimiter, width))
    return max(found, key=lambda entry: entry[0])[1:]


def _uses_quotes(head: str, delimiter: str, width: int) -> bool:
    """Spreadsheets, R and pandas quote the cells of a TSV, and most other programs do not."""
    if delimiter not in ("\t", _ONE_COLUMN) or '"' not in head:
        return True
    # The last cell may be cut off by the end of the head.
    pattern = rf'(?<![^{delimiter}\r\n])"((?:[^"]++|"")*+)(?:"(?![^{delimiter}\r\n])|\Z)'
    cells, rest = (parts := re.split(pattern, head))[1::2], "".join(parts[::2])
    joins_rows = any(0 < c.count("\t") >= c.count("\n") * (width - 1) > 0 for c in cells)
    needed = head.startswith('"') or any(re.search(r'[",\t\r\n]', cell) for cell in cells)
    return needed and '"' not in rest and not joins_rows


def _well_quoted(text: str, file: TextIO, dialect: Dialect, first_row: int) -> str:
    """Return the text as RFC 4180 has it, and read on in the file if it ends in a quoted cell.

    A parser would drop the marks of `"Hi" she said`, and split a quoted cell that follows a space.
    """
    ends, padding = re.escape(dialect.delimiter) + r"\r\n", " " * (dialect.delimiter not in " \t")
    regular = re.compile(rf'(?:[^"]++|(?<![^{ends}]){_QUOTED}(?![^{ends}])|(?<=[^{ends} ])")*+')
    irregular = re.compile(rf'({_QUOTED}){" *+" * len(padding)}(?![^{ends}])|"[^{ends}]*+')
    parts, copied, position = [], 0, 0
    while (opening := regular.match(text, position).end()) < len(text):  # type: ignore
        start, position = opening, opening + 1
        while start and text[start - 1] == padding:
            start -= 1
        if start and text[start - 1] not in f"{dialect.delimiter}\r\n":
            continue  # The mark is inside a cell that is not quoted.
        if not re.compile(_QUOTED).match(text, opening):
            text += _rest_of_quotation(file)
        match = irregular.match(text, opening)
        assert match
        parts.append(text[copied:start])
        if not match[1] and match[0].count('"') % 2 and dialect.delimiter != "\t":
            row = first_row - 1 + sum(1 for _ in _rows("".join(parts) + "x", dialect))
            raise ValueError(
                f"Row {row} opens a quotation that does not end with its cell: {match[0][:40]!r}. "
                f"Close every quotation mark, and write one inside a quoted cell twice."
            )
        copied = position = match.end()
        parts.append(match[1] or '"' + text[start:position].replace('"', '""') + '"')
    return "".join([*parts, text[copied:]])


def _rest_of_quotation(file: TextIO) -> str:
    lines = io.StringIO(newline="")
    while lines.tell() < _LONGEST_CELL and lines.write(line := file.readline()):
        if '"' in line.replace('""', ""):
            break
    return lines.getvalue()


def _parse(text: str, dialect: Dialect, usual: int, width: int, first_row: int) -> pa.Table:
    """Return `width` columns. Arrow reads the rows of the usual width, and hands back any other."""
    if dialect.delimiter == " ":  # The columns may be lined up.
        text = re.sub(r'("[^"]*")|(?<![^ \r\n]) +', r"\1", text)
    mark = dialect.delimiter if dialect.delimiter.isascii() else "\x1f"  # Arrow takes only ASCII.
    content, odd = text.replace(dialect.delimiter, mark).encode(), {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = next(_rows(row.text, Dialect(mark, dialect.quoting)), [])
        return "skip"

    names, quote = list(map(str, range(usual))), '"' if dialect.quoting else False
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=mark,
            quote_char=quote,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    blank = pa.chunked_array([pa.repeat("", len(table))]).cast(pa.large_string())
    columns = table.columns + [blank] * (width - usual)
    widths = np.full(len(table) + len(odd), usual)
    if odd:
        widths[list(odd)] = [len(row) * any(row) for row in odd.values()]
        order = np.argsort(np.r_[np.delete(np.arange(len(widths)), list(odd)), list(odd)])
        for n, column in enumerate(columns):
            more = pa.array([row[n] if n < len(row) else "" for row in odd.values()], column.type)
            columns[n] = pa.chunked_array([*column.chunks, more]).take(order)
    if mark != dialect.delimiter:
        columns = [pc.replace_substring(column, mark, dialect.delimiter) for column in columns]
    rows = range(first_row, first_row + len(widths))
    return batch_of(columns, rows).append_column(WIDTH, pa.array(widths))


def _check_multiline_cells(batch: pa.Table, delimiter: str, width: int, numbers: list[int]) -> None:
    """Two stray quotation marks make one cell of all the rows between them.

    A cell may well hold delimiters and line breaks. It is suspect if each line would be a whole
    row without the marks, and refused if those rows have numbers where the others do.
    """
    for position in range(width if width > 1 else 0):
        found = batch.select([str(position), ROW, WIDTH])
        found = found.filter(pc.match_substring_regex(found[0], r"[\r\n]"))
        for cell, row, cells in zip(*found.to_pydict().values(), strict=True):
            lines = [line.split(delimiter) for line in re.split(r"[\r\n]+", cell)]
            lines[0] = [""] * position + lines[0]
            lines[-1] += [""] * (cells - position - 1)
            if delimiter not in cell or any(len(line) != width for line in lines):
                continue
            pieces = [line[n].strip() for line in lines for n in numbers if line[n].strip()]
            if not pieces:
                warn(
                    f"Row {row} has a quoted cell whose lines could each be a row. It was read as "
                    f"one cell. If its quotation marks are strays, remove them."
                )
            elif all(map(NUMERAL.fullmatch, pieces)):
                raise ValueError(
                    f"A quotation mark in row {row} makes one cell of several rows: {cell[:40]!r}. "
                    f"Close it or remove it. If that is one cell, save the table as .xlsx."
                )
