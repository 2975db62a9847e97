"""The one reader. A table is a stream of batches, and reading it whole is joining them.

The file's start settles the header and the columns. Every later rule looks at one row, or at the
last hundred, so that it makes no difference where the stream is cut into pieces.
"""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.io import not_data
from nebc_bayes.io.delimited import find_encoding, text_grid
from nebc_bayes.io.folders import PARQUET, picture_grid, pictures_in
from nebc_bayes.io.json_records import JSON, json_grid
from nebc_bayes.io.other_formats import PACKAGES, package_grid, refuse_unless_text
from nebc_bayes.io.parquet_files import parquet_grid
from nebc_bayes.io.row_sample import sample_pieces
from nebc_bayes.io.sheets import WORKBOOKS, sheet_grids
from nebc_bayes.io.table import HEAD, WIDTH, Grid, Layout, Table, check_limits
from nebc_bayes.observations.record import LeftOut
from nebc_bayes.tables.cells import TEXT, as_text, listed, name_key, spell, tidy

ROWS = 20_000  # in a batch, unless the table is so wide that they would hold more than _CELLS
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

    def whole(self) -> Table:
        check_limits(self.path, size=self.path.stat().st_size, rows=self.grid.num_rows)
        return next(self.pieces(whole=True))

    def in_memory(self) -> "Source":
        """Return a source whose one piece is the whole table."""
        return replace(self, held=self.whole())

    def pieces(self, whole: bool = False) -> Iterator[Table]:
        """Yield the rows in order. The last piece has a hundred or more, if the table does."""
        if self.held:
            yield self.held
            return
        size = max(min(ROWS, _CELLS // len(self.positions)), HEAD)
        frames, count, short, aside, sums = [], 0, list[int](), list[int](), 0.0
        for batch in self.grid.batches(size):
            frames.append(self._filled_rows(batch.loc[self.start + 1 :], short))
            count += len(frames[-1])
            check_limits(self.path, rows=count * whole)
            if count >= size + HEAD and not whole and len(batch) <= size:  # A sheet stays whole.
                joined = pd.concat(frames)
                piece = self._table(joined.iloc[:-HEAD], aside)
                frames, count = [joined.iloc[-HEAD:]], HEAD
                sums += not_data.column_sums(piece, self.numeric)
                yield piece
        if not count:
            raise ValueError(f"{self.path} has a header but no rows.")
        piece = self._table(pd.concat(filter(len, frames)), aside)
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
        yield Table(self.layout, piece.cells, piece.rows.drop(closing)) if closing else piece

    def sample(self, marks: Callable, size: int, seed: int) -> tuple[Table, LeftOut]:
        """Return the rows that `sample_pieces` takes, and what it leaves out."""
        sizes = []

        def over_pieces(function: Callable, *more: list) -> Iterator:
            return map(function, self.pieces(), *more)

        def take(piece: Table, positions: np.ndarray) -> pd.DataFrame:
            sizes.append(len(positions))
            check_limits(self.path, rows=sum(sizes))
            return piece.take(piece.rows[positions]).cells

        taken, left_out = sample_pieces(over_pieces, marks, take, size, seed)
        cells = pd.concat(filter(len, taken))
        return Table(self.layout, cells, cells.index), left_out

    def with_column(self, name: str) -> "Source":
        """Add an empty column, unless the table has it or the name is a likely slip."""
        keys = [name_key(part) for each in self.positions for part in (each, each.split(".")[0])]
        if difflib.get_close_matches(name_key(name), keys, 1, 0.8):
            return self
        description = f"{self.layout.description}; the column {tidy(name)!r} is new"
        titles = self.layout.titles | {tidy(name): tidy(name)}
        return replace(self, layout=self.layout._replace(description=description, titles=titles))

    def _filled_rows(self, batch: pd.DataFrame, short: list[int]) -> pd.DataFrame:
        """Return the named columns of the rows that are not empty, and note which are `short`."""
        used, cells = list(self.positions.values()), _named(batch, self.positions)
        filled = ~_rows_with(batch, dict.fromkeys(used, ""))
        if WIDTH in batch:
            # A delimiter too many or too few moves every later cell of its row to another column.
            widths, checked = batch[WIDTH], ~batch.index.isin(self.options.skip_rows)
            strays = ~_rows_with(batch, dict.fromkeys(batch.columns.drop([*used, WIDTH]), ""))
            long = checked & (strays | filled & (widths > self.width))
            if long.any() and not self.options.replies:
                raise ValueError(
                    f"Row {long.idxmax()} has more cells than the header has names. Name every "
                    f"column, and quote cells that contain {self.layout.delimiter!r}. If the row "
                    f"is no data, give its number to --skip-rows."
                )
            # A row of one cell has nothing to move.
            short += batch.index[filled & checked & widths.between(2, used[-1])].tolist()
        return cells if filled.all() else cells[filled]

    def _table(self, cells: pd.DataFrame, aside: list[int]) -> Table:
        repeats = _rows_with(cells, {name: name for name in cells.columns[-3:]})
        skipped = cells.index.isin(self.options.skip_rows)
        aside += cells.index[repeats & ~skipped].tolist()
        for name in self.layout.titles.keys() - self.positions.keys():
            cells = pd.concat([cells, pd.Series("", cells.index, TEXT, name)], axis=1)
        return Table(self.layout, cells, cells.index[~repeats & ~skipped])


def open_table(path: Path, expected: Sequence[str], options: ReadOptions | None = None) -> Source:
    """Find the table whose header has the `expected` names, which tell it from a title."""
    options = options or ReadOptions()
    expected = expected if options.header else ()
    keys, found = set(map(name_key, expected)), []
    for grid in _grids(path, expected, options):
        head = next(grid.batches(2 * HEAD), pd.DataFrame())
        if len(head := head.drop(list(options.skip_rows), errors="ignore")):
            cells = head.iloc[:HEAD].drop(columns=WIDTH, errors="ignore")
            check_limits(path, columns=cells.shape[1])
            header = (0, 0) if grid.layout.schema else _find_header(cells, keys, options.header)
            found.append((header, grid, head))
    if not found:
        raise ValueError(f"{path} is empty.")
    (hits, start), grid, head = max(found, key=lambda entry: entry[0][0])
    if len(rivals := [g.layout.description for (n, _), g, _ in found if n == hits]) > 1:
        raise ValueError(f"The table could be in {' or '.join(rivals)}. Choose with --sheet.")

    layout, cells = grid.layout, head.drop(columns=WIDTH, errors="ignore")
    if not options.header:
        written, how = [str(n + 1) for n in cells], ", no header"
    else:
        written = layout.schema.names if layout.schema else list(map(spell, cells.loc[start]))
        how = f", header in row {start}" * (start > 1)
    body = head.loc[start + 1 :]
    if options.header and WIDTH in head:
        _refuse_row_names(path, body, head[WIDTH][start])
    if not (used := _used_columns(body, written if options.header else [""] * len(written))):
        raise ValueError(f"{path} is empty.")
    positions = dict(zip(_unique_names(written[n] for n in used), used, strict=True))
    layout = layout._replace(
        description=layout.description + how,
        titles={name: written[n] for name, n in positions.items()},
        hidden=layout.hidden and [name for name, n in positions.items() if n in layout.hidden],
        unnamed_index=[name for name, n in positions.items() if n in layout.unnamed_index],
        alone=start <= 1 and len(found) == 1,
        decimal=options.decimal,
        folder=path if path.is_dir() else path.parent,
    )
    header_row, width = start if options.header and not options.replies else 0, used[-1] + 1
    numeric = not_data.check_first_rows(_named(body.iloc[:HEAD], positions), header_row, keys)
    if WIDTH in head:  # Every row may end in a delimiter.
        width = max(width, head[WIDTH].get(start, 0), int(np.median(body[WIDTH].tolist() or 0)))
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
    if pictures := pictures_in(path):
        return [picture_grid(path, pictures)]
    if suffix in PARQUET or path.is_dir():
        return [parquet_grid(path)]
    if suffix in PACKAGES:
        return [package_grid(path)]
    refuse_unless_text(path)
    encoding = options.encoding or find_encoding(path) or "utf-8"
    if suffix in JSON:
        grid = json_grid(path, encoding, expected)
    else:
        grid = text_grid(path, encoding, options.delimiter, expected)
    if encoding == "cp1252" and not options.encoding:
        warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If its letters come out wrong, "
            f"name the encoding with --encoding."
        )
    return [grid]


def _find_header(head: pd.DataFrame, keys: set[str], has_header: bool) -> tuple[int, int]:
    """Return how many of the expected names the header has, and the last row above the data."""
    rows = {
        number: list(filter(str.strip, map(spell, row)))
        for number, row in zip(head.index.tolist(), head.to_numpy(object), strict=True)
    }
    widest = max(map(len, rows.values()))
    if not has_header:  # A title has a single cell.
        return 0, next((n - 1 for n, row in rows.items() if len(row) >= min(widest, 2)), 0)

    def merit(number: int) -> tuple[int, bool]:
        row, wide = rows[number], 2 * len(rows[number]) > widest
        names = (name_key(cell) for cell in row if any(map(str.isalpha, cell)) or cell in keys)
        return len(keys.intersection(names)) * (wide or len(row) > 1), wide

    return merit(best := max(rows, key=merit))[0], best


def _refuse_row_names(path: Path, body: pd.DataFrame, titles: int) -> None:
    """The header may lack the first column's title, as R writes it, or else the last one's."""
    body = body[body[WIDTH] > 1]
    is_short = len(body) > 1 and (body[WIDTH] == titles + 1).all()
    if is_short and (body[titles] != "").any() and body[0].is_unique:
        raise ValueError(
            f"Each row of {path} has one cell more than the header has names. If the first is "
            f"the row's name, as R writes it, put a title and a delimiter before the header, "
            f"or write the file with col.names=NA. Otherwise give the last column a title."
        )


def _used_columns(body: pd.DataFrame, titles: list[str]) -> list[int]:
    """Return the positions of the columns that have a title or a value."""
    named = {n for n, title in enumerate(titles) if tidy(title)}
    # In a text file, a rare value beyond the last title is the sign of a delimiter too many.
    beyond = max(named) + 1 if named and WIDTH in body else len(titles)
    return [
        n
        for n in range(len(titles))
        if n in named or 2 * (as_text(body[n]) != "").sum() > len(body) * (n >= beyond)
    ]


def _unique_names(titles: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, title in enumerate(map(tidy, titles), start=1):
        name, copy = title or f"unnamed {position}", 1
        while name in names:
            copy += 1
            name = f"{title} ({copy})"
        names[name] = None
    return list(names)


def _named(batch: pd.DataFrame, positions: dict[str, int]) -> pd.DataFrame:
    return batch[list(positions.values())].set_axis(list(positions), axis=1)


def _rows_with(cells: pd.DataFrame, wanted: dict) -> np.ndarray:
    """Return which rows have these texts in these columns. Most rows fail at the first column."""
    found = np.ones(len(cells), bool)
    for name, text in wanted.items():
        if found.any():
            found[found] = (as_text(cells[name][found]) == text).to_numpy(bool)
    return found
