"""Writing .xlsx. A value keeps its type if a sheet holds it exactly, and is text if not."""

import datetime
import functools
import html
import math
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from nebc_bayes._numerics import blocks
from nebc_bayes.tables.spelling import is_compound, is_text, spell, spelled, values_of

BEYOND_A_SHEET = "numbers of over 15 digits, infinities, time zones, or very early or fine times"
_ROWS, _COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_FIRST_DAY = datetime.datetime(1900, 3, 1)  # before it, spreadsheets disagree by a day
_OTHER_FORMAT = "End the output's name in .csv or .parquet."


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0").upper()


def check_fits(pieces: Iterable[pd.DataFrame], more_columns: int) -> None:
    rows = 0
    for cells in pieces:
        if (rows := rows + len(cells)) >= _ROWS or cells.shape[1] + more_columns > _COLUMNS:
            raise ValueError(
                f"A sheet holds {_ROWS:,} rows and {_COLUMNS:,} columns, too few. {_OTHER_FORMAT}"
            )
        for name, column in cells.items():
            if is_text(column) or is_compound(column):
                text = spelled(column).fillna("")
                for row, cell in text[text.str.len() > _CELL_LENGTH // 2].items():
                    _check_length(cell, row, name)


def _check_length(text: str, row: object, name: object) -> None:
    if (length := len(text.encode("utf-16-le")) // 2) > _CELL_LENGTH:  # as Excel counts
        raise ValueError(
            f"A sheet holds {_CELL_LENGTH:,} characters a cell, and row {row} of column "
            f"{str(name)[:40]!r} has {length:,}. {_OTHER_FORMAT}"
        )


def write(
    path: Path, header: list[str], frames: Iterable[pd.DataFrame], hidden: list[int]
) -> list[object]:
    """Write one sheet. Return the columns in which a number or a time had to become text."""
    import xlsxwriter

    # Its scratch files go beside the draft, so that they are removed with it.
    options = {"constant_memory": True, "use_zip64": True, "tmpdir": str(path.parent)}
    book = xlsxwriter.Workbook(path, options)
    sheet = book.add_worksheet("result")
    style = functools.cache(lambda pattern: book.add_format({"num_format": pattern}))
    as_words: dict[object, None] = {}

    def put(row: int, column: int, cell: object) -> None:
        if isinstance(cell, bool | np.bool_):
            sheet.write_boolean(row, column, bool(cell))
        elif (number := _as_number(cell)) is not None:
            sheet.write_number(row, column, _Exact(number[0]), style(number[1]))
        elif text := spell(cell):
            if not isinstance(cell, str | bytes | list | dict):
                as_words[header[column]] = None
            if text.startswith("<r>") and text.endswith("</r>"):  # it would be taken for markup
                text = f"<r><t>{html.escape(text, quote=False)}</t></r>"
            _check_length(text, row + 1, header[column])
            sheet.write_string(row, column, text)

    sheet.freeze_panes(1, 0)
    for column, name in enumerate(header):
        sheet.set_column(
            column, column, min(max(len(name) + 2, 12), 40), None, {"hidden": column in hidden}
        )
        put(0, column, name)
    parts = (f.iloc[span] for f in frames for span in blocks(len(f), 1_000_000 // len(header)))
    rows = (row for p in parts for row in zip(*(values_of(c) for _, c in p.items()), strict=True))
    for row, cells in enumerate(rows, 1):
        for column, cell in enumerate(cells):
            if cell is not None and cell == cell:  # NaN is missing too.
                put(row, column, cell)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError
    return list(as_words)


def _as_number(cell: object) -> tuple[float, str] | None:
    """Return the number that a sheet holds for a value, and its format; None if none is exact."""
    day = datetime.timedelta(days=1)
    match cell:
        case int() | np.integer():
            return (float(cell), "General") if abs(int(cell)) < 10**15 else None
        case float() | np.floating():
            return (float(cell), "General") if math.isfinite(cell) else None
        case Decimal() if len(cell.normalize().as_tuple().digits) <= 15:
            places = len(spell(cell).partition(".")[2])
            exact = Decimal(repr(float(cell))) == cell
            return (float(cell), f"{0:.{min(places, 30)}f}") if exact else None
        case datetime.datetime() if cell.tzinfo is None and cell >= _FIRST_DAY:
            clock = _clock(cell.microsecond, getattr(cell, "nanosecond", 0))
            moment = datetime.datetime.combine(cell.date(), cell.time())
            days = (moment - datetime.datetime(1899, 12, 30)) / day
            pattern = "yyyy-mm-dd" + (f" hh{clock}" if days % 1 else "")
            return (days, pattern) if clock else None
        case datetime.datetime():
            return None
        case datetime.date():
            return _as_number(datetime.datetime.combine(cell, datetime.time()))
        case datetime.time() if cell.tzinfo is None and (clock := _clock(cell.microsecond, 0)):
            since = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
            return since / day, f"hh{clock}"
        case datetime.timedelta() if cell >= 0 * day:
            clock = _clock(cell.microseconds, getattr(cell, "nanoseconds", 0))
            return (cell / day, f"[h]{clock}") if clock else None
    return None


def _clock(microseconds: int, nanoseconds: int) -> str | None:
    """Return the format of minutes and seconds. A sheet holds nothing finer than milliseconds."""
    if nanoseconds or microseconds % 1000:
        return None
    return ":mm:ss.000" if microseconds else ":mm:ss"
