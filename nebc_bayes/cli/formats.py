"""Files read into grids of cells, with no meaning given to any of them yet."""

import datetime
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nebc_bayes.cli import delimited
from nebc_bayes.tables.spelling import ErrorValue

MAX_BYTES = 4 * 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
_TOO_LARGE = "Use a sample: fit takes --sample, and predict takes --stream."
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Grid(NamedTuple):
    cells: pd.DataFrame  # indexed by the row numbers that a spreadsheet shows
    source: str  # how it was read, in words
    dialect: delimited.Dialect | None = None  # of a text file
    widths: pd.Series | None = None  # how many cells each row of a text file has
    schema: pa.Schema | None = None  # of a Parquet file, whose columns are named already


def read_grids(
    path: Path,
    names: Collection[str],
    sheet: str | None,
    delimiter: str | None,
    encoding: str | None,
) -> list[Grid]:
    """Return the file's one grid, or one for each sheet."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(
            f"{path} has {size / 1e9:,.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. {_TOO_LARGE}"
        )
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, sheet)
    if sheet is not None:
        raise ValueError(f"--sheet applies to a workbook, and {path} is not one. Leave it out.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return [_read_parquet(path)]
    return [_read_delimited(path, names, delimiter, encoding)]


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{path} has {rows:,} rows; the limit is {MAX_ROWS:,}. {_TOO_LARGE}")
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Reduce them first, or "
            f"use the Python library."
        )


def _read_delimited(
    path: Path, names: Collection[str], delimiter: str | None, encoding: str | None
) -> Grid:
    text, encoding = delimited.decode(path, encoding)
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    delimiter, width = delimited.find_delimiter(text, delimiter, names)
    _check_size(path, 0 if '"' in text else text.count("\n") - 1, width)
    cells, widths, dialect = delimited.parse(text, delimiter, width)
    _check_size(path, len(cells) - 1, widths.max())
    layout = "one column" if width == 1 else f"delimiter {delimiter!r}"
    return Grid(cells, f"{encoding}, {layout}", dialect, widths)


def _read_workbook(path: Path, sheet: str | None) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    grids = []
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        chosen = [n for n in names if sheet is None or n.casefold() == sheet.casefold()]
        if not chosen:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {names}.")
        errors = _error_values(path, chosen)
        for name in chosen:
            found = book.get_sheet_by_name(name)
            _check_size(path, found.height, found.width)
            rows = np.array(found.to_python(skip_empty_area=False), dtype=object, ndmin=2)
            cells = np.asarray(np.frompyfunc(_workbook_value, 1, 1)(rows))
            for row, column, error in errors.get(name, []):
                cells[row - 1, column - 1] = error
            frame = pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object)
            grids.append(Grid(frame, f"sheet {name!r}"))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} cannot be read as a workbook ({error}). Save it again without a password, "
            f"or name it .csv if it is text."
        ) from error
    return grids


def _workbook_value(cell: object) -> object:
    """A workbook tells neither whole numbers from others, nor days from moments."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell


def _error_values(path: Path, sheets: list[str]) -> dict[str, list[tuple[int, int, ErrorValue]]]:
    """Find cells such as #DIV/0!, which calamine reads as empty. openpyxl sees them, slowly."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        parts = [n for n in archive.namelist() if n.startswith("xl/worksheets/") and ".xml" in n]
        if not any(b' t="e"' in archive.read(part) for part in parts):
            return {}
    import openpyxl

    found = {}
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for name in sheets:
            book[name].reset_dimensions()  # some programs state them wrongly
            cells = (cell for row in book[name].iter_rows() for cell in row)
            errors = (cell for cell in cells if cell.data_type == "e" and cell.value)
            found[name] = [(cell.row, cell.column, ErrorValue(cell.value)) for cell in errors]
    return found


def _read_parquet(path: Path) -> Grid:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            _check_size(path, file.metadata.num_rows, file.metadata.num_columns)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
    return arrow_grid(table)


def arrow_grid(table: pa.Table, first_row: int = 1) -> Grid:
    """Return the columns with their own types. An index that pandas stored comes first."""
    columns = list(zip(table.column_names, table.columns, strict=True))
    for level in reversed((table.schema.pandas_metadata or {}).get("index_columns", [])):
        if level in table.column_names:
            name, values = columns.pop([name for name, _ in columns].index(level))
            columns.insert(0, ("index" if name.startswith("__index_level_") else name, values))
        elif isinstance(level, dict) and level["name"] is not None:
            numbers = range(level["start"], level["stop"], level["step"])
            values = numbers[first_row - 1 :][: len(table)]
            if len(values) == len(table):
                columns.insert(0, (str(level["name"]), pa.array(values, pa.int64())))
    arrays = {n: pd.arrays.ArrowExtensionArray(values) for n, (_, values) in enumerate(columns)}
    cells = pd.DataFrame(arrays, range(first_row, first_row + len(table)))
    return Grid(cells.set_axis([n for n, _ in columns], axis=1), "Parquet", schema=table.schema)
