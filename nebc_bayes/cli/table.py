"""Finding the table in a grid of cells: its header, its rows, and what is only a note."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from nebc_bayes._messages import warn
from nebc_bayes.cli.delimited import HEAD, NUMERAL, Dialect
from nebc_bayes.cli.formats import Grid, read_grids
from nebc_bayes.tables.cells import as_text, cell_text, listed, name_key
from nebc_bayes.tables.spelling import spelled

_TOTAL = re.compile(r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|average|mean):?")
_NO_HEADER = "If the table has no header, give --no-header, and name its columns 1, 2, 3 and so on."


@dataclass
class Table:
    """Rows are indexed by the numbers that a spreadsheet shows, and columns by unique names."""

    header: list[str]  # as written, which may repeat or be empty
    cells: pd.DataFrame  # every row that is not empty, as written
    text: pd.DataFrame  # the rows that are data, as tidy text; an empty cell is ""
    source: str
    dialect: Dialect | None = None  # of a text file
    schema: pa.Schema | None = None  # of a Parquet file

    @property
    def delimiter(self) -> str | None:
        return self.dialect.delimiter if self.dialect else None

    def find(self, name: str) -> str:
        """Return the column of this name, whatever its letter case and spacing."""
        names = list(self.cells.columns)
        found = [name] if name in names else [n for n in names if name_key(n) == name_key(name)]
        if len(found) > 1 or (found and f"{found[0]} (2)" in names):
            raise ValueError(f"More than one column is called {name!r}. Rename all but one.")
        if not found:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
            numbered = names == [str(n + 1) for n in range(len(names))]
            if not numbered and (name.isdigit() or any(map(NUMERAL.fullmatch, names))):
                hint += f" {_NO_HEADER}"
            if self.dialect and len(names) == 1:
                hint += " If the table has more columns, give --delimiter."
            raise ValueError(f"There is no column {name!r}. {hint}")
        return found[0]


def read_table(
    path: Path,
    expected: Sequence[str],
    sheet: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header: bool = True,
) -> Table:
    """Read the table whose header has the `expected` names, which tell it from a title.

    Without a `header`, the columns are named by their positions, from 1.
    """
    grids = read_grids(path, expected if header else (), sheet, delimiter, encoding)
    return find_table(path, grids, expected, header)


def find_table(
    path: Path, grids: list[Grid], expected: Sequence[str], header: bool = True
) -> Table:
    keys = set(map(name_key, expected)) if header else set()
    grids = [grid for grid in grids if grid.cells.size]
    if not grids:
        raise ValueError(f"{path} is empty.")
    located = [(grid, *_find_header(grid, keys)) for grid in grids]
    grid, start, best = max(located, key=lambda entry: entry[2])
    rivals = [other.source for other, _, hits in located if hits == best]
    if len(rivals) > 1:
        raise ValueError(f"The table could be in {' or '.join(rivals)}. Choose with --sheet.")

    if not header:
        written, cells = np.arange(1, grid.cells.shape[1] + 1), _below_titles(grid)
        source = grid.source + ", no header"
    elif start is None:
        written, cells, source = grid.cells.columns, grid.cells, grid.source
    else:
        written, cells = grid.cells.loc[start], grid.cells.loc[start + 1 :]
        source = grid.source + (f", header in row {start}" if start > 1 else "")
    written = pd.Series(list(written), dtype=object)
    titles = as_text(written)
    text = pd.concat([as_text(column) for _, column in cells.items()], axis=1)
    filled = np.array([(column != "").to_numpy(bool) for _, column in text.items()])
    rows, columns = (
        filled.any(axis=0),
        filled.any(axis=1) | (header & (titles != "").to_numpy(bool)),
    )
    if not rows.any():
        raise ValueError(f"{path} has a header but no rows." if header else f"{path} is empty.")
    if header and start is not None:
        _refuse_data_as_header(start, titles, text, keys)
    names = unique_names(titles[columns])
    cells, text = (frame.iloc[:, columns].set_axis(names, axis=1) for frame in (cells, text))
    if not rows.all():
        cells, text = cells[rows], text[rows]
    if grid.dialect and not titles[columns].iloc[-1]:
        _refuse_long_row((text.iloc[:, -1] != "").idxmax(), grid.dialect.delimiter)
    text = _without_notes(text, filled[columns][:, rows])
    if grid.widths is not None and grid.dialect:
        widths = grid.widths[text.index]
        allowed = grid.widths[start] if header else 0
        _check_widths(widths, allowed, columns.nonzero()[0][-1] + 1, grid.dialect.delimiter)
    as_written = spelled(written[columns]).fillna("").tolist()
    return Table(as_written, cells, text, source, grid.dialect, grid.schema)


def _find_header(grid: Grid, keys: set[str]) -> tuple[int | None, int]:
    """Return the header's row number, and how many of the expected names it has."""
    if grid.schema is not None:
        return None, 0
    head = {
        number: [name_key(text) for cell in row if (text := cell_text(cell).strip())]
        for number, row in zip(grid.cells.index, grid.cells[:HEAD].to_numpy(object), strict=False)
    }
    widest = max(map(len, head.values()))
    hits = {n: len(keys.intersection(row)) for n, row in head.items() if 2 * len(row) > widest}
    return max(hits.items(), key=lambda entry: entry[1], default=(grid.cells.index[0], 0))


def _below_titles(grid: Grid) -> pd.DataFrame:
    """Return the rows of a text file from the first that has more than one cell."""
    if grid.widths is None:
        return grid.cells
    first_cells = grid.cells.iloc[:, 0]
    return grid.cells.loc[((grid.widths > 1) & (first_cells != "sep=")).idxmax() :]


def _refuse_data_as_header(row: int, titles: pd.Series, text: pd.DataFrame, keys: set[str]) -> None:
    """In a table with no header, some row of data may well hold the 4 of --label 4."""
    head = text.iloc[:HEAD].to_numpy(object).T
    numeric = [any(cells) and all(map(NUMERAL.fullmatch, filter(None, cells))) for cells in head]
    numerals = [title for title in titles[numeric] if title]
    if not numerals or not all(map(NUMERAL.fullmatch, numerals)):
        return
    # pandas numbers unnamed columns from 0, and this program from 1.
    if any(
        sum(t == str(n) for n, t in enumerate(titles, first)) >= max(len(numerals), 2)
        for first in (0, 1)
    ):
        return
    positions = {str(n + 1) for n in range(len(titles))}
    other_rows = head[:, (head != titles.to_numpy(object)[:, None]).any(axis=0)]
    for title, cells in zip(titles, other_rows, strict=True):
        if name_key(title) in keys and (title in positions or title in cells):
            raise ValueError(f"Row {row} has {title!r}, but looks like data. {_NO_HEADER}")


def _check_widths(widths: pd.Series, header: int, named: int, delimiter: str) -> None:
    """A delimiter too many or too few moves every later cell of its row to another column."""
    if len(long := widths[widths > max(header, widths.median())]):
        _refuse_long_row(long.index[0], delimiter)
    # A row of one cell has nothing to move.
    if len(short := widths[widths.between(2, named - 1)]):
        warn(
            f"Row {listed(short.index.tolist())} has fewer cells than the header, so its last "
            f"columns are taken as empty. If the gap is elsewhere, add a {delimiter!r} there."
        )


def _refuse_long_row(row: int, delimiter: str) -> NoReturn:
    raise ValueError(
        f"Row {row} has more cells than the header has names. Name every column, and quote "
        f"cells that contain {delimiter!r}."
    )


def unique_names(titles: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, title in enumerate(titles, start=1):
        name, copy = title or f"unnamed {position}", 1
        while name in names:
            copy += 1
            name = f"{title} ({copy})"
        names[name] = None
    return list(names)


def _without_notes(text: pd.DataFrame, filled: np.ndarray) -> pd.DataFrame:
    """Set aside repeats of the header, and totals and notes below the last row of data."""
    is_note = pd.Series(True, text.index)
    for name in text.columns[-3:]:
        is_note &= (text[name] == name).to_numpy(bool)
    # A cell alone in its row is no note where rows of data are like that, as unlabelled texts are.
    alone = filled.sum(axis=0) == 1
    above = alone & (np.cumsum(~alone[::-1])[::-1] > 0)
    usual = text.columns[filled[:, above].any(axis=1) | (filled.any(axis=1).sum() <= 2)]
    usual = [name for name in usual if not NUMERAL.fullmatch(text[name].iloc[0])]
    for number in text.index[:0:-1][:HEAD]:
        cells = [cell for cell in text.loc[number] if cell]
        # A word such as "total" may also be a class or a category, which then occurs above too.
        column = text.iloc[:, int((text.loc[number] != "").argmax())]
        lone = len(cells) == 1 and text.shape[1] > 2 and any(map(str.isalpha, cells[0]))
        fence = cells == ["```"]  # the table was copied from Markdown
        if not (fence or (lone and column.name not in usual)) and not (
            _TOTAL.fullmatch(cells[0].casefold()) and (column == cells[0]).sum() == 1
        ):
            break
        is_note[number] = True
    if is_note.any():
        warn(
            f"Row {listed(text.index[is_note].tolist())} was taken for a note, a total or a repeat "
            f"of the header. It is kept in the output, with no answer."
        )
        return text[~is_note]
    return text
