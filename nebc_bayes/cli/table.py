"""Finding the table in a grid of cells: its header, its rows, and what is only a note."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.formats import HEAD, Grid, read_grids

_TOTAL = re.compile(r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|average|mean):?")


@dataclass
class Table:
    """Rows are indexed by the numbers that a spreadsheet shows, and columns by unique names."""

    header: list[str]  # as written, which may repeat or be empty
    cells: pd.DataFrame  # every row that is not empty, as written
    text: pd.DataFrame  # the rows that are data, as tidy text; an empty cell is ""
    source: str
    delimiter: str | None

    def find(self, name: str) -> str:
        """Return the column of this name, whatever its letter case and spacing."""
        names = list(self.cells.columns)
        found = [name] if name in names else [n for n in names if name_key(n) == name_key(name)]
        if len(found) > 1 or (found and f"{found[0]} (2)" in names):
            raise ValueError(f"More than one column is called {name!r}. Rename all but one.")
        if not found:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
            raise ValueError(f"There is no column {name!r}. {hint}")
        return found[0]


def read_table(
    path: Path,
    expected: Sequence[str],
    sheet: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read the table whose header has the `expected` names, which tell it from a title."""
    keys = set(map(name_key, expected))
    grids = [grid for grid in read_grids(path, sheet, delimiter, encoding) if grid.cells.size]
    if not grids:
        raise ValueError(f"{path} is empty.")
    located = [(grid, *_find_header(grid, keys)) for grid in grids]
    grid, start, best = max(located, key=lambda entry: entry[2])
    rivals = [other.source for other, _, hits in located if hits == best]
    if len(rivals) > 1:
        raise ValueError(f"The table could be in {' or '.join(rivals)}. Choose with --sheet.")

    header = grid.cells.columns if start is None else grid.cells.loc[start]
    cells = grid.cells if start is None else grid.cells.loc[start + 1 :]
    text = cells.apply(as_text) if len(cells) else cells
    titles, filled = as_text(pd.Series(header, dtype=object)), (text != "").to_numpy(bool)
    rows, columns = filled.any(axis=1), filled.any(axis=0) | (titles != "").to_numpy(bool)
    if not rows.any():
        raise ValueError(f"{path} has a header but no rows.")
    names = _unique_names(titles[columns])
    cells, text = (frame.iloc[rows, columns].set_axis(names, axis=1) for frame in (cells, text))
    if grid.delimiter and not titles[columns].iloc[-1]:
        _refuse_long_row((text.iloc[:, -1] != "").idxmax(), grid.delimiter)
    text = _without_notes(text)
    if grid.widths is not None and start is not None:
        widths = grid.widths.reindex(text.index).dropna()
        _check_widths(
            widths, grid.widths.get(start, 0), columns.nonzero()[0][-1] + 1, grid.delimiter
        )
    source = grid.source + (f", header in row {start}" if start and start > 1 else "")
    written = [cell if isinstance(cell, str) else _as_text(cell) for cell in header[columns]]
    return Table(written, cells, text, source, grid.delimiter)


def as_text(column: pd.Series) -> pd.Series:
    """Return cells as text without stray spaces, and without a spreadsheet's protective quote."""
    if pd.api.types.is_float_dtype(column):
        return column.astype("string").fillna("").str.removesuffix(".0")
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(_as_text)
    text = column.astype("string").fillna("")
    untidy = text.str.contains(r"[^!-&(-~]")  # all but plain ASCII without spaces or quotes
    return text.mask(untidy, text[untidy].map(tidy)) if untidy.any() else text


def tidy(text: str) -> str:
    words = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split()
    return re.sub(r"^'(?=[-+=@])", "", " ".join(words))


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def listed(items: Iterable[object], limit: int = 8) -> str:
    shown = [repr(item[:40] if isinstance(item, str) else item) for item in items]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def _as_text(cell: object) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _find_header(grid: Grid, keys: set[str]) -> tuple[int | None, int]:
    """Return the header's row number, and how many of the expected names it has."""
    if grid.has_header:
        return None, 0
    head = {
        number: [name_key(text) for cell in row if (text := _as_text(cell).strip())]
        for number, row in zip(grid.cells.index, grid.cells[:HEAD].to_numpy(object), strict=False)
    }
    widest = max(map(len, head.values()))
    hits = {n: len(keys.intersection(row)) for n, row in head.items() if 2 * len(row) > widest}
    return max(hits.items(), key=lambda entry: entry[1], default=(grid.cells.index[0], 0))


def _check_widths(widths: pd.Series, header: int, named: int, delimiter: str | None) -> None:
    """A delimiter too many or too few moves every later cell of its row to another column."""
    if len(long := widths[widths > max(header, widths.median())]):
        _refuse_long_row(long.index[0], delimiter)
    # A row of one cell has nothing to move.
    if len(short := widths[widths.between(2, named - 1)]):
        warn(
            f"Row {listed(short.index.tolist())} has fewer cells than the header, so its last "
            f"columns are taken as empty. If the gap is elsewhere, add a {delimiter!r} there."
        )


def _refuse_long_row(row: int, delimiter: str | None) -> NoReturn:
    raise ValueError(
        f"Row {row} has more cells than the header has names. Name every column, and quote "
        f"cells that contain {delimiter!r}."
    )


def _unique_names(titles: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, title in enumerate(titles, start=1):
        name, copy = title or f"unnamed {position}", 1
        while name in names:
            copy += 1
            name = f"{title} ({copy})"
        names[name] = None
    return list(names)


def _without_notes(text: pd.DataFrame) -> pd.DataFrame:
    """Set aside repeats of the header, and totals and notes below the last row of data."""
    is_note = pd.Series(True, text.index)
    for name in text.columns[-3:]:
        is_note &= (text[name] == name).to_numpy(bool)
    for number in text.index[:0:-1][:HEAD]:
        cells = [cell for cell in text.loc[number] if cell]
        lone = len(cells) == 1 and text.shape[1] > 2 and any(map(str.isalpha, cells[0]))
        # A word such as "total" may also be a class or a category, which then occurs above too.
        column = text.iloc[:, int((text.loc[number] != "").argmax())]
        if not lone and not (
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
