"""The one reader. A table is a stream of Arrow batches, and reading it whole is joining them.

The file's start settles the header and the columns. Every later rule looks at one row, or at the
last hundred, so that it makes no difference where the stream is cut into pieces.
"""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nebc_bayes._messages import warn
from nebc_bayes.io import not_data
from nebc_bayes.io.delimited import find_encoding, text_grid
from nebc_bayes.io.grid import HEAD, ROW, WIDTH, Grid, check_limits
from nebc_bayes.io.json_records import JSON, json_grid
from nebc_bayes.io.parquet_files import PARQUET, parquet_grid
from nebc_bayes.io.sampling import deal_sample, kept_rows
from nebc_bayes.io.sheets import WORKBOOKS, sheet_grids
from nebc_bayes.io.table import Layout, Table
from nebc_bayes.tables.cells import as_text, listed, name_key, tidy
from nebc_bayes.tables.spelling import TEXT, spelled

ROWS = 20_000  # in a piece, unless the table is so wide that they would hold more than _CELLS
_CELLS = 4_000_000


class ReadOptions(NamedTuple):
    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool = True  # Without one, the columns are named by their positions, from 1.
    skip_rows: Collection[int] = ()
    decimal: str | None = None
    replies: bool = False  # In a file of answers no row is a note, and remarks may stand beside.


@dataclass(frozen=True)
class Source:
    """A table that has been found in its file, and can be read any number of times."""

    path: Path
    grid: Grid
    options: ReadOptions
    layout: Layout
    positions: dict[str, int]  # of the columns in the grid
    start: int  # the number of the last row above the data
    width: int  # how many cells a row of a text file may have
    numeric: list[str]  # some columns of numbers, by whose sums a row of totals is known
    held: Table | None = None  # all of it, once it has been read into memory

    def in_memory(self) -> "Source":
        """Return a source whose one piece is the whole table."""
        check_limits(self.path, size=self.path.stat().st_size, rows=self.grid.num_rows)
        return replace(self, held=next(self._pieces(whole=True)))

    def whole(self) -> Table:
        return self.held or next(self.in_memory().pieces())

    def pieces(self) -> Iterator[Table]:
        """Yield the rows in order. The last piece takes the remainder, so that none is tiny."""
        # A sheet is in memory already.
        return iter([self.held]) if self.held else self._pieces(self.grid.values is not None)

    def _pieces(self, whole: bool) -> Iterator[Table]:
        size = max(min(ROWS, _CELLS // len(self.positions)), HEAD)
        held, count, short, aside, sums = [], 0, list[int](), list[int](), 0.0
        for batch in self.grid.batches():
            held.append(self._filled_rows(batch, short))
            count += len(held[-1])
            check_limits(self.path, rows=count * whole)
            while count >= 2 * size and not whole:
                joined = pa.concat_tables(held)
                # A slice would keep all that it was cut from, and pickle it too.
                piece = self._table(joined.take(np.arange(size)), aside)
                held, count = [joined[size:]], count - size
                sums += not_data.column_sums(piece, self.numeric)
                yield piece
        if not count:
            raise ValueError(f"{self.path} has a header but no rows.")
        piece = self._table(pa.concat_tables(held).combine_chunks(), aside)
        closing = [] if self.options.replies else not_data.closing_rows(piece, self.numeric, sums)
        if short:
            warn(
                f"Row {listed(short)} has fewer cells than the header, so its last columns are "
                f"taken as empty. If the gap is elsewhere, add a {self.layout.delimiter!r} there."
            )
        if aside or closing:
            warn(
                f"Row {listed(aside + closing)} was taken for a note, a total or a repeat of the "
                f"header. It is kept in the output, with no answer."
            )
        yield Table(self.layout, piece.cells, piece.rows.drop(closing))

    def sample(self, keep: pd.Index, size: int, seed: int) -> tuple[Table, int]:
        """Return the rows to `keep` and `size` others at random, and how many are left out."""
        others = [int((~piece.rows.isin(keep)).sum()) for piece in self.pieces()]
        check_limits(self.path, rows=len(keep) + min(size, sum(others)))
        dealt = zip(self.pieces(), deal_sample(others, size, seed), strict=True)
        taken = [p.take(p.rows[kept_rows(p.rows.isin(keep), chosen)]) for p, chosen in dealt]
        cells = pd.concat(piece.cells for piece in taken if len(piece.rows))
        return Table(self.layout, cells, cells.index), max(sum(others) - size, 0)

    def with_column(self, name: str) -> "Source":
        """Add an empty column, unless the table has it or the name is a likely slip."""
        if difflib.get_close_matches(name_key(name), map(name_key, self.positions), 1, 0.8):
            return self
        name = tidy(name)
        description = f"{self.layout.description}; the column {name!r} is new"
        titles = self.layout.titles | {name: name}
        return replace(self, layout=replace(self.layout, description=description, titles=titles))

    def _filled_rows(self, batch: pa.Table, short: list[int]) -> pa.Table:
        """Return the rows below the header that are not empty, and note which are `short`."""
        rows = batch[ROW].to_numpy()
        batch = batch[np.searchsorted(rows, self.start, "right") :]
        used = list(self.positions.values())
        if self.grid.dialect:
            rows, widths = batch[ROW].to_numpy(), batch[WIDTH].to_numpy()
            unused = {n: "" for n in range(batch.num_columns - 2) if n not in used}
            # A delimiter too many or too few moves every later cell of its row to another column.
            checked = ~np.isin(rows, list(self.options.skip_rows))
            long = checked & ((widths > self.width) | ~_rows_with(batch, unused))
            if long.any() and not self.options.replies:
                raise ValueError(
                    f"Row {rows[long.argmax()]} has more cells than the header has names. Name "
                    f"every column, and quote cells that contain {self.layout.delimiter!r}. If the "
                    f"row is no data, give its number to --skip-rows."
                )
        filled = ~_rows_with(batch, dict.fromkeys(used, ""))
        if self.grid.dialect:  # A row of one cell has nothing to move.
            short += rows[filled & checked & (widths > 1) & (widths <= max(used))].tolist()
        return batch if filled.all() else batch.filter(filled)

    def _table(self, batch: pa.Table, aside: list[int]) -> Table:
        rows = pd.Index(batch[ROW].to_numpy())
        cells = _frame(self.grid, batch, self.positions)
        for name in self.layout.titles.keys() - self.positions.keys():
            cells[name] = pd.Series("", rows, TEXT)
        repeats = _rows_with(batch, {n: name for name, n in list(self.positions.items())[-3:]})
        skipped = rows.isin(self.options.skip_rows)
        aside += rows[repeats & ~skipped].tolist()
        return Table(self.layout, cells, rows[~repeats & ~skipped])


def open_table(path: Path, expected: Sequence[str], options: ReadOptions | None = None) -> Source:
    """Find the table whose header has the `expected` names, which tell it from a title."""
    options = options or ReadOptions()
    expected = expected if options.header else ()
    keys, found = set(map(name_key, expected)), []
    for grid in _grids(path, expected, options):
        if len(head := _head(grid)):
            check_limits(path, columns=head.column_names.index(ROW))
            found.append((*_find_header(grid, head, keys, options), grid, head))
    if not found:
        raise ValueError(f"{path} is empty.")
    hits, start, grid, head = max(found, key=lambda entry: entry[0])
    if len(rivals := [entry[2].description for entry in found if entry[0] == hits]) > 1:
        raise ValueError(f"The table could be in {' or '.join(rivals)}. Choose with --sheet.")

    rows, count = head[ROW].to_numpy(), head.column_names.index(ROW)
    description, header = grid.description, head.filter(rows == start)
    if not options.header:
        written, description = [str(n + 1) for n in range(count)], f"{description}, no header"
    elif grid.schema is not None:
        written = grid.schema.names
    else:
        cells = _frame(grid, header, {str(n): n for n in range(count)}).to_numpy(object)[0]
        written = spelled(pd.Series(cells, dtype=object)).fillna("").tolist()
        description += f", header in row {start}" * (start > 1)
    body = head.filter((rows > start) & ~np.isin(rows, list(options.skip_rows)))
    used = _used_columns(grid, body, written if options.header else [""] * count)
    if not used:
        raise ValueError(f"{path} is empty.")
    positions = dict(zip(_unique_names(written[n] for n in used), used, strict=True))
    hidden = None if grid.hidden is None else [c for c, n in positions.items() if n in grid.hidden]
    index = [name for name, n in positions.items() if n in grid.index]
    titles = {name: written[n] for name, n in positions.items()}
    alone = start <= 1 and len(found) == 1
    layout = Layout(
        description, titles, grid.dialect, grid.schema, hidden, index, alone, options.decimal
    )
    first = _frame(grid, body[:HEAD], positions)
    header_row = start if options.header and not options.replies else 0
    numeric, width = not_data.check_first_rows(first, header_row, keys), used[-1] + 1
    if grid.dialect:
        width = max(width, np.median(body[WIDTH].to_pylist() or 0), *header[WIDTH].to_pylist())
    return Source(path, grid, options, layout, positions, start, width, numeric)


def _grids(path: Path, expected: Sequence[str], options: ReadOptions) -> list[Grid]:
    """Return the file's one grid, or one for each sheet."""
    suffix = path.suffix.lower()
    if path.stat() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a pipe or a device. Save the table as a file first.")
    if suffix in WORKBOOKS:
        return sheet_grids(path, options.sheet)
    if options.sheet is not None:
        raise ValueError(f"--sheet applies to a workbook, and {path} is not one. Leave it out.")
    if suffix in PARQUET or path.is_dir():
        return [parquet_grid(path)]
    encoding = options.encoding or find_encoding(path) or "utf-8"
    if suffix in JSON:
        grid = json_grid(path, encoding)
    else:
        grid = text_grid(path, encoding, options.delimiter, expected)
    if encoding == "cp1252" and not options.encoding:
        warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If its letters come out wrong, "
            f"name the encoding with --encoding."
        )
    return [grid]


def _head(grid: Grid) -> pa.Table:
    """Return the first batches, as many as hold the rows in which the header is looked for."""
    batches = []
    for batch in grid.batches():
        batches.append(batch)
        if sum(map(len, batches)) >= 2 * HEAD:
            break
    return pa.concat_tables(batches) if batches else pa.table({})


def _find_header(
    grid: Grid, head: pa.Table, keys: set[str], options: ReadOptions
) -> tuple[int, int]:
    """Return how many of the expected names the header has, and the last row above the data."""
    if grid.schema is not None:
        return 0, 0
    cells = head[:HEAD].select(range(head.column_names.index(ROW))).to_pydict().values()
    rows = {
        number: [cell for cell in row if cell.strip()]
        for number, *row in zip(head[ROW][:HEAD].to_pylist(), *cells, strict=True)
        if number not in options.skip_rows
    }
    widest = max(map(len, rows.values()), default=0)
    if not options.header:  # A title has a single cell.
        return 0, next((n - 1 for n, row in rows.items() if len(row) >= min(widest, 2)), 0)

    def merit(number: int) -> tuple[int, bool]:
        row, wide = rows[number], 2 * len(rows[number]) > widest
        names = (name_key(cell) for cell in row if any(map(str.isalpha, cell)) or cell in keys)
        return len(keys.intersection(names)) * (wide or len(row) > 1), wide

    best = max(rows, key=merit, default=0)
    return merit(best)[0] if rows else 0, best


def _used_columns(grid: Grid, body: pa.Table, titles: list[str]) -> list[int]:
    """Return the positions of the columns that have a title or a value."""
    named = [n for n, title in enumerate(titles) if tidy(title)]
    filled = {n: (~_rows_with(body, {n: ""})).sum() for n in set(range(len(titles))) - set(named)}
    # In a text file, a rare value beyond the last title is the sign of a delimiter too many.
    beyond = named[-1] + 1 if named and grid.dialect else len(titles)
    return sorted(
        [*named, *(n for n, size in filled.items() if 2 * size > len(body) * (n >= beyond))]
    )


def _unique_names(titles: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, title in enumerate(map(tidy, titles), start=1):
        name, copy = title or f"unnamed {position}", 1
        while name in names:
            copy += 1
            name = f"{title} ({copy})"
        names[name] = None
    return list(names)


def _frame(grid: Grid, batch: pa.Table, positions: dict[str, int]) -> pd.DataFrame:
    rows = pd.Index(batch[ROW].to_numpy())
    if grid.values is not None:
        return grid.values.loc[rows, list(positions.values())].set_axis(list(positions), axis=1)
    array = pd.arrays.ArrowExtensionArray if grid.schema is not None else pd.arrays.ArrowStringArray
    return pd.DataFrame({name: array(batch[n]) for name, n in positions.items()}, rows, copy=False)


def _rows_with(batch: pa.Table, wanted: dict[int, str]) -> np.ndarray:
    """Return which rows have these texts in these columns. Most rows fail at the first column."""
    found = np.ones(len(batch), bool)
    for position, text in wanted.items():
        if not found.any():
            break
        cells = pd.Series(pd.arrays.ArrowExtensionArray(batch[position].filter(found)))
        found[found] = (as_text(cells) == text).to_numpy(bool)
    return found
