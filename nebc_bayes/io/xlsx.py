"""Writing .xlsx. A value keeps its type if a sheet holds it exactly, and is text if not."""

import datetime
import functools
import math
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from nebc_bayes._numerics import blocks
from nebc_bayes.tables.cells import is_compound, is_text, spell, spelled, values_of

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
                    # Excel counts an emoji as two characters.
                    if (length := len(cell.encode("utf-16-le")) // 2) > _CELL_LENGTH:
                        raise ValueError(
                            f"A sheet holds {_CELL_LENGTH:,} characters a cell, and row {row} of "
                            f"column {str(name)[:40]!r} has {length:,}. {_OTHER_FORMAT}"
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
        elif pattern := _number_format(cell):
            sheet.write_number(row, column, _Exact(cell), style(pattern))  # type: ignore[arg-type]
        elif pattern := _time_format(cell):
            sheet.write_datetime(row, column, cell, style(pattern))
        elif text := spell(cell):
            if not isinstance(cell, str | bytes | list | dict):
                as_words[header[column]] = None
            sheet.write_string(row, column, text)

    sheet.freeze_panes(1, 0)
    for column, name in enumerate(header):
        sheet.set_column(
            column, column, min(max(len(name) + 2, 12), 40), None, {"hidden": column in hidden}
        )
        put(0, column, name)
    row = 0
    for part in (f.iloc[span] for f in frames for span in blocks(len(f), 10**6 // len(header))):
        check_fits([part], 0)
        for cells in zip(*(values_of(column) for _, column in part.items()), strict=True):
            row += 1
            for column, cell in enumerate(cells):
                if cell is not None and cell == cell:  # NaN is missing too.
                    put(row, column, cell)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError
    return list(as_words)


def _number_format(cell: object) -> str | None:
    """Return the format of a number that a sheet holds exactly, and None for any other cell."""
    match cell:
        case int() | np.integer() if abs(int(cell)) < 10**15:
            return "General"
        case float() | np.floating() if math.isfinite(cell):
            return "General"
        case Decimal() if Decimal(f"{float(cell):.15g}") == cell:
            return f"{0:.{min(len(spell(cell).partition('.')[2]), 30)}f}"
    return None


def _time_format(cell: object) -> str | None:
    """Return the same for a time. A sheet holds no time zone, and nothing below a millisecond."""
    micro = getattr(cell, "microsecond", getattr(cell, "microseconds", 0))
    nano = getattr(cell, "nanosecond", getattr(cell, "nanoseconds", 0))
    if nano or micro % 1000 or getattr(cell, "tzinfo", None):
        return None
    clock = ":mm:ss.000" if micro else ":mm:ss"
    match cell:
        case datetime.date() if cell.toordinal() >= _FIRST_DAY.toordinal():
            return "yyyy-mm-dd" + f" hh{clock}" * (":" in spell(cell))
        case datetime.time():
            return f"hh{clock}"
        case datetime.timedelta() if cell.days >= 0:
            return f"[h]{clock}"
    return None
