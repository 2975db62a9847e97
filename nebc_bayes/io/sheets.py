"""Reading workbooks. calamine gives the values, and the file's XML what calamine leaves out."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.io.table import Grid, Layout, check_limits
from nebc_bayes.tables.cells import ErrorValue, listed

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_CELLS = 10**8  # calamine holds every cell of the rectangle around a sheet's values.
_CELL = rb'<c r="([A-Z]+)(\d+)"'


def sheet_grids(path: Path, sheet: str | None) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    check_limits(path, size=path.stat().st_size)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        chosen = [n for n in names if sheet is None or n.casefold() == sheet.casefold()]
        if not chosen:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {names}.")
        sources = dict(_sheet_sources(path, chosen))
        merged = path.suffix.lower() != ".ods"  # The library cannot read them there.
        sheets = (book.get_sheet_by_name(name, load_merged_cells=merged) for name in chosen)
        return [
            _grid(s.name, s.to_python(False), s.merged_cell_ranges or [], sources.get(s.name))
            for s in sheets
        ]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(
            f"{path} cannot be read as a workbook ({error}). Save it again without a password, "
            f"or name it .csv if it is text."
        ) from error


def _sheet_sources(path: Path, names: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the XML of these sheets, if the workbook is .xlsx or .xlsm."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_limits(path, size=sum(part.file_size for part in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            return
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.attrib["Target"].split("xl/")[-1] for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("*/{*}sheet"):
            if (name := sheet.attrib["name"]) in names:
                link = next(value for key, value in sheet.items() if key.endswith("}id"))
                source = archive.read(f"xl/{parts[link]}")
                # Some programs give every tag a prefix, as in <x:row>.
                prefix = re.search(rb"<(\w+:)worksheet", source[:2000])
                source = re.sub(rb"(</?)" + prefix[1], rb"\1", source) if prefix else source
                _check_extent(name, source)
                yield name, source


def _check_extent(name: str, source: bytes) -> None:
    stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', source[:5000])
    if stated and _column(stated[1]) * int(stated[2]) > _MAX_CELLS:  # It may count empty cells.
        cells = [(_column(c), int(r)) for c, r in re.findall(_CELL + rb"[^>/]*>", source)]
        columns, rows = np.max([(0, 0), *cells], axis=0)
        if columns * rows > _MAX_CELLS:
            raise ValueError(
                f"The cells of sheet {name!r} reach row {rows:,} and column {columns + 1:,}; the "
                f"limit is {_MAX_CELLS:,} cells. Delete the stray ones, or save the table as CSV."
            )


def _grid(name: str, rows: list[list], merged: list, source: bytes | None) -> Grid:
    numbers = [number for number, row in enumerate(rows, 1) if row.count("") < len(row)]
    cells = np.array([rows[number - 1] for number in numbers], dtype=object, ndmin=2)
    values = pd.DataFrame(np.frompyfunc(_value, 1, 1)(cells[: len(numbers)]), numbers, dtype=object)
    for (top, left), (bottom, right) in merged:  # A cell that spans several rows is in each.
        if left == right and top + 1 in values.index and left in values:
            values.loc[top + 2 : bottom + 1, left] = values.loc[top + 1, left]
    if source and b' t="e"' in source:  # calamine reads an error such as #DIV/0! as empty.
        pattern = _CELL + rb'[^>/]* t="e"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]+)'
        for column, row, error in re.findall(pattern, source):
            if int(row) in values.index and _column(column) in values:
                values.loc[int(row), _column(column)] = ErrorValue(error.decode())
    if source and b"<f" in source:
        _warn_of_uncalculated_formulas(name, source)
    hidden = None if source is None else _hidden_columns(source)
    return Grid(Layout(f"sheet {name!r}", hidden=hidden), lambda _: iter([values]))


def _value(cell: object) -> object:
    """A workbook tells neither whole numbers from others, nor days from moments."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell


def _column(letters: bytes) -> int:
    """Return the position of a column such as AB, from 0."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _hidden_columns(source: bytes) -> set[int]:
    tags = re.findall(rb"<col [^>]*>", source[: source.find(b"<sheetData")])
    spans = [dict(re.findall(rb'(\w+)="([^"]*)"', tag)) for tag in tags]
    hidden = [s for s in spans if s.get(b"hidden") in (b"1", b"true") or s.get(b"width") == b"0"]
    return {n for span in hidden for n in range(int(span[b"min"]) - 1, int(span[b"max"]))}


def _warn_of_uncalculated_formulas(name: str, source: bytes) -> None:
    """A program that writes formulas cannot calculate them, and stores no value or else 0."""
    pattern = _CELL + rb"([^>/]*)><f[^>]*>(?:[^<]*</f>)?(?:<v>([^<]*))?"
    formulas = [found for found in re.findall(pattern, source) if b't="str"' not in found[2]]
    all_zero = len(formulas) > 1 and all(value == b"0" for *_, value in formulas)
    if columns := sorted({c.decode() for c, *_, value in formulas if all_zero or not value}):
        warn(
            f"The formulas in column {listed(columns)} of sheet {name!r} have no stored values. "
            f"Open the workbook in a spreadsheet and save it, which calculates them."
        )
