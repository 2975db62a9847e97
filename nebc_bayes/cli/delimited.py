"""Delimited text, read and written so that each cell keeps its quotes, spaces and line breaks."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from encodings.aliases import aliases
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nebc_bayes._messages import warn
from nebc_bayes.tables.spelling import as_arrow, has_bytes, joined, large, utf8

HEAD = 100  # rows searched for the delimiter and the header
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
ONE_COLUMN = "\x1e"  # stands for the delimiter of a file that has none
_DELIMITERS = "\t;,|"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# What editors and spreadsheets call them, where Python does not.
_NICKNAMES = {"ansi": "cp1252", "unicode": "utf_16", "ucs2": "utf_16", "utf8sig": "utf_8"}
_LINE_BREAK = re.compile(r"\r\n?|\n")
_LONGEST_ROW = 2**30  # bytes
_BLOCK = 2**22


class Dialect(NamedTuple):
    """How a file sets its cells apart."""

    delimiter: str
    quoting: bool = True  # in many a TSV, a quotation mark is a character like any other
    also_quoted: frozenset[str] = frozenset()  # cells that a TSV quotes without need


def decode(path: Path, encoding: str | None, head: bytes | None = None) -> tuple[str, str]:
    """Return the text of the file, or of its `head`, and its encoding."""
    content = path.read_bytes() if head is None else head
    if encoding is None:
        # Score no text: a test made for prose takes a table's valid UTF-8 for Windows-1252.
        match = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
        ).best()
    try:
        name = _codec(encoding or (match.encoding if match else "utf-8"))
        text = content.decode(name)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Use a name such as cp1250.") from None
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


def _codec(name: str) -> str:
    """Return a codec's own name, however it was spelled: "UTF8", "utf16le", "Windows 1252"."""

    def bare(spelling: str) -> str:
        return re.sub(r"^x-|[^a-z0-9]|(with.)?bom$", "", spelling.lower())

    known = {bare(n): codec for alias, codec in aliases.items() for n in (alias, codec)}
    return codecs.lookup((known | _NICKNAMES).get(bare(name), name)).name


def find_delimiter(text: str, given: str | None, names: Collection[str]) -> tuple[str, int]:
    """Return the delimiter, and into how many cells it splits most rows.

    One that sets apart an expected name comes first, and then the most regular on the first rows.
    csv.Sniffer gives up on a table under a title, or with a short row or a note.
    """
    end = max(5_000_000, *(m.end() for m in islice(re.finditer(r"\n|\Z", text), HEAD)))
    wanted, found = {name.casefold() for name in names}, [((False, 0), ONE_COLUMN, 1)]
    for mark in given or _DELIMITERS:
        for quoting in (True, False) if mark == "\t" else (True,):
            rows = list(islice(_rows(text[:end], mark, quoting, skipinitialspace=True), HEAD))
            widths = [len(row) for row in rows if row]
            counts = Counter(width for width in widths if width > 1)
            if not counts:
                continue
            count, width = max((count, width) for width, count in counts.items())
            named = any(c.strip().casefold() in wanted for row in rows if row[1:] for c in row)
            # In one column of prose, some lines happen to have as many commas as others.
            below = len(widths) - widths.index(width)
            if given or named or widths[0] > 1 or count > 0.8 * below > 0.3 * len(widths):
                found.append(((named, count), mark, width))
    return max(found, key=lambda entry: entry[0])[1:]


def parse(text: str, delimiter: str, width: int) -> tuple[pd.DataFrame, pd.Series, Dialect]:
    """Return the cells and how many each row has, by row number, given how many most have."""
    dialect = Dialect(delimiter)
    if delimiter == " ":  # columns that are lined up
        text = re.sub(r'("[^"]*")|(?<![^ \r\n]) +', r"\1", text)
    if '"' in text and delimiter in ("\t", ONE_COLUMN):
        dialect = _dialect(text, delimiter)
    if '"' in text and dialect.quoting:
        text = _well_quoted(text, delimiter)
    cells, widths = _split(text, dialect, width)
    if '"' in text and dialect.quoting:
        _check_multiline_cells(cells, widths, delimiter, width)
    return cells, widths, dialect


def _rows(text: str, delimiter: str, quoting: bool, **options: bool) -> Iterable[list[str]]:
    csv.field_size_limit(_LONGEST_ROW)
    style = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    lines = (line.group() for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    return csv.reader(lines, delimiter=delimiter, quoting=style, **options)  # type: ignore


def _dialect(text: str, delimiter: str) -> Dialect:
    """Spreadsheets, R and pandas quote the cells of a TSV, and most other programs do not."""
    literal = Dialect(delimiter, quoting=False)
    try:
        if_quoted = Counter(map(len, _rows(text, delimiter, True, strict=True)))
    except csv.Error:
        return literal
    if_literal = Counter(map(len, _rows(text, delimiter, False)))
    marked = [cell for row in _rows(text, delimiter, False) for cell in row if '"' in cell]
    if if_quoted != if_literal:  # quotes enclose tabs or line breaks: see which leaves a table
        odd, other = (c.total() - max(c.values()) for c in (if_quoted, if_literal))
        quoting = odd < other or delimiter == ONE_COLUMN
    else:
        header_is_quoted = '"' in _LINE_BREAK.split(text, 1)[0]
        needed = any("," in cell or '"' in cell[1:-1] for cell in marked)
        quoting = all(cell[0] == '"' for cell in marked) and (header_is_quoted or needed)
    simple = frozenset(cell[1:-1] for cell in marked if re.fullmatch('"[^"]*"', cell))
    return Dialect(delimiter, also_quoted=simple) if quoting else literal


def _well_quoted(text: str, delimiter: str) -> str:
    """Return text that follows RFC 4180, by which a parser would drop other quotation marks."""
    mark, padding = re.escape(delimiter), "" if delimiter in " \t" else " "
    # One match takes a run of quoted cells, or else the rest of a cell that starts like one.
    quoted, end = r'"(?:[^"]++|"")*+"', rf"(?![^{mark}\r\n])"
    run = rf"{quoted}{end}(?:[{mark}\r\n]++{quoted}{end})*+"
    cell = re.compile(rf'({run}|{quoted}){" *+" * len(padding)}{end}|"[^{mark}\r\n]*+')
    parts, copied, position = [], 0, 0
    while (opening := text.find('"', position)) >= 0:
        start, position = opening, opening + 1
        while start and text[start - 1] == padding:
            start -= 1
        if (start and text[start - 1] not in f"{delimiter}\r\n") or not (
            match := cell.match(text, opening)
        ):
            continue  # within a cell that is not quoted, as in 5" nail
        position = match.end()
        if not match[1] and match[0].count('"') % 2:
            row = sum(1 for _ in _rows(text[:start] + "x", delimiter, True))
            raise ValueError(
                f"Row {row} opens a quotation that does not end with its cell: {match[0][:40]!r}. "
                f"Close every quotation mark, and write one inside a quoted cell twice."
            )
        whole = text[start:position]
        if whole != match[1]:  # spaces around a quoted cell, or "quoted" words and then more
            parts += [text[copied:start], match[1] or '"' + whole.replace('"', '""') + '"']
            copied = position
    return "".join([*parts, text[copied:]])


def _split(text: str, dialect: Dialect, width: int) -> tuple[pd.DataFrame, pd.Series]:
    """Arrow reads the rows of the usual width, and hands back any other."""
    # It takes only ASCII for a delimiter.
    mark = dialect.delimiter if dialect.delimiter.isascii() else "\x1f"
    content, odd = text.replace(dialect.delimiter, mark).encode(), {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = next(iter(_rows(row.text, mark, dialect.quoting)), [])
        return "skip"

    names = [str(n) for n in range(width)]

    def read(block: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                quote_char='"' if dialect.quoting else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).combine_chunks()

    # Small blocks are twice as fast, but their ends must not cut a long row or a quoted CR LF.
    starts = range(0, len(content) - _BLOCK // 2, _BLOCK // 2)
    short_rows = all(content.find(b"\n", start, start + _BLOCK // 4) >= 0 for start in starts)
    simple = short_rows and content.rfind(b'"') < _BLOCK // 2
    table = read(_BLOCK if simple else min(len(content) + 1, _LONGEST_ROW))
    numbers = pd.RangeIndex(1, len(table) + len(odd) + 1)
    widths = pd.Series(width, numbers)
    columns = table.columns
    if odd:
        widths[list(odd)] = [len(row) for row in odd.values()]
        order = np.argsort(np.r_[numbers.difference(list(odd)), list(odd)])
        blank = pa.chunked_array([pa.repeat(large(""), len(table))])
        columns += [blank] * (widths.max() - width)
        for n, column in enumerate(columns):
            more = pa.array([row[n] if n < len(row) else "" for row in odd.values()], column.type)
            columns[n] = pa.chunked_array([*column.chunks, more]).take(order)
    if mark != dialect.delimiter:
        columns = [pc.replace_substring(column, mark, dialect.delimiter) for column in columns]
    cells = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), numbers)
    return cells, widths


def _check_multiline_cells(
    cells: pd.DataFrame, widths: pd.Series, delimiter: str, width: int
) -> None:
    """Two stray quotation marks make one cell of all the rows between them.

    A cell may well hold delimiters and line breaks. It is suspect if each line would be a whole
    row without the marks, and refused if those rows have numbers where the others do.
    """
    head = cells.iloc[1:HEAD, :width].to_numpy(object).T
    numeric = [2 * sum(bool(NUMERAL.fullmatch(c.strip())) for c in col) > len(col) for col in head]
    suspects = []
    for position, column in cells.items():
        if not has_bytes(as_arrow(column), b"\r\n"):
            continue
        multiline = column[column.str.contains(r"[\r\n]")]
        for row, cell in multiline[multiline.str.contains(delimiter, regex=False)].items():
            lines = [line.split(delimiter) for line in _LINE_BREAK.split(cell)]
            lines[0] = [""] * position + lines[0]
            lines[-1] += [""] * (widths[row] - position - 1)
            if any(len(line) != width for line in lines if line != [""]):
                continue
            pieces = [p.strip() for line in lines for p, n in zip(line, numeric, strict=False) if n]
            if any(pieces) and all(map(NUMERAL.fullmatch, filter(None, pieces))):
                raise ValueError(
                    f"A quotation mark in row {row} makes one cell of several rows: {cell[:40]!r}. "
                    f"Close it or remove it. If that is one cell, save the table as .xlsx."
                )
            if not any(pieces):
                suspects.append(row)
    if suspects:
        warn(
            f"Row {min(suspects)} has a quoted cell whose lines could each be a row. It was read "
            f"as one cell. If its quotation marks are strays, remove them."
        )


def write(path: Path, columns: list[pa.ChunkedArray], dialect: Dialect) -> None:
    """Write columns of text, each of which starts with its name."""
    breaks = f"{dialect.delimiter}\r\n"
    if dialect.quoting or any(has_bytes(column, breaks.encode()) for column in columns):
        columns = [_quoted(column, breaks + '"', dialect.also_quoted) for column in columns]
    columns = [*columns[:-1], joined(columns[-1], "\n")]
    step = max(10_000_000 // len(columns), 1)
    with path.open("wb") as file:
        if any(has_bytes(column, bytes(range(128, 256))) for column in columns):
            file.write(codecs.BOM_UTF8)  # Excel needs the mark to see UTF-8
        for start in range(0, len(columns[0]), step):
            parts = [column.slice(start, step).combine_chunks() for column in columns]
            file.write(utf8(pc.binary_join_element_wise(*parts, large(dialect.delimiter))))


def _quoted(text: pa.ChunkedArray, special: str, also: frozenset[str]) -> pa.ChunkedArray:
    if not also and not has_bytes(text, special.encode()):
        return text
    needed = pc.match_substring_regex(text, f"[{special}]")
    chosen = pc.or_(needed, pc.is_in(text, pa.array(list(also), text.type)))
    return pc.if_else(chosen, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
