"""A table's columns, and the ways to read them. Each is worked out when it is first needed."""

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from nebc_bayes._messages import Message, Setting
from nebc_bayes.tables import numerals
from nebc_bayes.tables.cells import as_arrow, as_text, has_bytes

_MISSING = [
    *("", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none"),
    *("missing", "[]", r"\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"),
]
_SURE_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}(?!\d)).*\.")  # 4.2, and not 4.200
_EMPTY = np.empty(0)


class Column:
    """A column's cells, under an index by which messages name the rows."""

    def __init__(self, cells: pd.Series, unit: str | None = None) -> None:
        self.cells, self.name, self._unit = cells, str(cells.name), unit
        self.is_nested = is_nested(cells)
        # A sheet's numbers are objects, and its empty cells are "".
        is_sheet = cells.dtype == object and {*map(type, cells)} <= {int, float, str}
        only_numbers = is_sheet and not any(cell and type(cell) is str for cell in cells)
        self._values = cells.mask(cells == "").astype(float) if only_numbers else cells
        self.is_typed = self._values.dtype.kind in "iufm"

    @cached_property
    def text(self) -> pd.Series:
        """The cells as text, with "" for an empty one."""
        return as_text(self.cells)

    @cached_property
    def missing(self) -> pd.Series:
        if self.is_nested:  # Spelling vectors out as text would take long.
            return self.widths == 0
        return self.text.str.lower().isin(_MISSING) if self.plain is None else self.plain.isna()

    @cached_property
    def plain(self) -> pd.Series | None:
        """The values, if the column has a numeric type, or only cells like 12.5 and empty ones."""
        if self.is_typed:
            cells = self._values
            cells = cells / pd.Timedelta(days=1) if cells.dtype.kind == "m" else cells
            return pd.Series(cells.to_numpy(float, na_value=np.nan), cells.index)
        with suppress(pa.ArrowInvalid):
            return None if self.is_nested else numerals.plain_floats(self.text)
        return None

    @cached_property
    def unit(self) -> str:
        if self._unit is None and self.plain is None:
            return numerals.unit_of(self.text[~self.missing])
        return self._unit or ""

    @cached_property
    def point(self) -> pd.Series:
        """The values under a decimal point, with NaN for any other cell."""
        return self._parsed(".") if self.plain is None else self.plain

    @cached_property
    def comma(self) -> pd.Series:
        """The same under a decimal comma."""
        return self._parsed(",") if self.has_marks else self.point

    @cached_property
    def has_marks(self) -> bool:
        return not (self.is_typed or self.is_nested) and has_bytes(as_arrow(self.text), b".,")

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of the cells that are not missing are numbers."""
        half = (~self.missing).sum() / 2
        # The pattern spares a column of words the parsing.
        if self.plain is None and (self.is_nested or self.text.str.match(r".{0,9}\d").sum() < half):
            return False
        return self.numbers().count() > half

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that some cells need, if no others need the other one."""
        if not (self.has_marks and self.is_numeric):
            return None
        is_text = self.plain is not None and self.cells.dtype != object
        if is_text and any(map(_SURE_POINT.match, self.text.iloc[:100].tolist())):
            return "."
        point, comma = self.needs(".").any(), self.needs(",").any()
        return None if point == comma else "." if point else ","

    @cached_property
    def _vectors(self) -> list[np.ndarray | None]:
        return _parse_vectors(self.cells)

    @cached_property
    def widths(self) -> pd.Series:
        """How many numbers each cell lists, or -1 if it is no list of numbers."""
        return pd.Series([-1 if v is None else len(v) for v in self._vectors], self.cells.index)

    def matrix(self, fill: ArrayLike) -> np.ndarray:
        """Return the lists as rows, with `fill` for an empty cell."""
        cause = f"is not a list of {np.size(fill):,} finite numbers. Correct it or empty the cell."
        self.refuse(~self.widths.isin([0, np.size(fill)]), cause)
        values = np.array([fill if v is None or not v.size else v for v in self._vectors])
        self.refuse(pd.Series(~np.isfinite(values).all(axis=1), self.cells.index), cause)
        return values

    def needs(self, mark: str) -> pd.Series:
        """Return which cells are numbers under this decimal mark alone."""
        unread = (self.comma if mark == "." else self.point).isna()
        return unread & self.numbers().notna()

    def numbers(self, mark: str | None = None) -> pd.Series:
        """Return the values, or NaN. `mark` matters only for a cell such as 4.200."""
        if mark == ",":
            return self.comma.fillna(self.point)
        return self.point.fillna(self.comma) if self.plain is None else self.plain

    def refuse(self, bad: pd.Series, *cause: str | Setting) -> None:
        """Name the first of the `bad` cells, if there is any."""
        if bad.any():
            row = bad.idxmax()
            cell = f"{self.text[row][:60]!r} in row {row} of column {self.name!r} "
            raise ValueError(Message(cell, *cause))

    def _parsed(self, mark: str) -> pd.Series:
        values = numerals.parse(self.text, mark, self.unit)
        if self.cells.dtype == object:  # A workbook's own numbers have no decimal mark.
            typed = self.cells.map(lambda cell: isinstance(cell, Real) and type(cell) is not bool)
            values[typed] = self.cells[typed].astype(float)
        return values


class Columns(dict[str, Column]):
    """The columns that may become features, by name. They tell one another's decimal mark.

    Args:
        decimal: the decimal mark, if the user gave it.
        delimiter: what separated the cells in their file.
        folder: that file's, from which the paths in the cells start.
    """

    def __init__(
        self,
        columns: dict[str, Column],
        index: pd.Index,
        decimal: str | None,
        delimiter: str | None,
        folder: Path = Path(),
    ) -> None:
        super().__init__(columns)
        self._folder = folder
        self.index, self._given, self._delimiter = index, decimal, delimiter
        self._checked: dict[tuple[str, str | None, str], pd.Series] = {}

    @classmethod
    def of(cls, frame: pd.DataFrame, decimal: str | None = None) -> "Columns":
        """Take a frame whose index and names are unique."""
        return cls({n: Column(cells) for n, cells in frame.items()}, frame.index, decimal, None)

    def paths(self, name: str) -> pd.Series:
        """Return the filled cells as paths, from the table's folder or else the present one."""
        cells = self[name].cells[self[name].text != ""].astype(object).map(str).str.strip()
        paths = [self._folder / os.path.expanduser(cell) for cell in cells]
        found = (p if os.path.exists(p) else Path(c) for p, c in zip(paths, cells, strict=True))
        return pd.Series(found, cells.index, object)

    @cached_property
    def _marks(self) -> set[str]:
        return {column.mark for column in self.values() if column.mark}

    @property
    def decimal(self) -> str | None:
        """The mark that was given, or the only one that the table shows."""
        return self._given or (min(self._marks) if len(self._marks) == 1 else None)

    def mark_of(self, name: str) -> str | None:
        return self._given or self[name].mark or self.decimal

    def numbers(self, name: str) -> pd.Series:
        """Return a column's values as the table itself suggests, with NaN for any other cell."""
        return self[name].numbers(self.mark_of(name))

    def read(self, name: str, fitted: tuple[str | None, str] | None = None) -> pd.Series:
        """Return a column's values, with NaN where one is missing, or name a cell that has none.

        Under a `fitted` decimal mark and unit, the other rows never change a cell's value. They can
        only raise a doubt, which is an error.
        """
        mark, unit = fitted or (self.mark_of(name), self[name].unit)
        if (key := (name, mark, unit)) in self._checked:
            return self._checked[key]
        column = self[name] if self[name].unit == unit else Column(self[name].cells, unit)
        mark = self._given or mark
        if column.has_marks and not self._given and not (mark and column.mark == mark):
            ambiguous = (column.point - column.comma).abs() > 0
            ways = ". Give ", Setting("decimal", "."), " or ", Setting("decimal", ","), "."
            doubt = "could be in thousands or have decimals"
            if self._marks - {mark or "."}:
                column.refuse(ambiguous, doubt, ", as the table has another decimal mark", *ways)
            # Where commas separate the cells, nobody writes thousands with a point.
            if mark is None:
                ambiguous &= column.text.str.contains(",") | (self._delimiter == ";")
                column.refuse(ambiguous, doubt, *ways)
        values = column.numbers(mark)
        remedy = ". Correct it or empty the cell, or fit with that column under "
        ways = remedy, Setting("ignore"), " or ", Setting("categorical"), "."
        expected = f"is not a finite number in {unit}" if unit else "is not a finite number"
        column.refuse(~np.isfinite(values) & ~column.missing, expected, *ways)
        # A new row is read as it would be alone, by whichever mark it needs.
        if column.has_marks and (self._given or not fitted):
            strays = column.needs("." if mark == "," else ",")
            column.refuse(strays, "has another decimal mark than expected", *ways)
        return self._checked.setdefault(key, values)


def is_nested(column: pd.Series) -> bool:
    """Return whether the first cell with a value is a list or a record, or a list as text."""
    if column.dtype.kind not in "OU":
        return False
    first = next((cell for cell in column if _as_vector(cell) is not _EMPTY), "?")
    return pd.api.types.is_list_like(first) or _as_vector(first) is not None


def _parse_vectors(column: pd.Series) -> list[np.ndarray | None]:
    """Return each cell's numbers. An empty cell has none, and any other kind of cell gives None."""
    # Arrow hands its lists over as arrays, where iterating would make a float of each number.
    is_arrow = isinstance(column.dtype, pd.ArrowDtype)
    return list(map(_as_vector, as_arrow(column).to_numpy() if is_arrow else column))


def _as_vector(cell: object) -> np.ndarray | None:
    with suppress(ValueError, TypeError):
        if isinstance(cell, str) and (not cell or cell.startswith("[")):
            cell = json.loads(cell or "[]")
        if not isinstance(cell, list | tuple | np.ndarray):
            return _EMPTY if pd.isna(cell) is True else None
        if not len(cell):
            return _EMPTY
        if not isinstance(cell[0], str) and (vector := np.asarray(cell, float)).ndim == 1:
            return vector
    return None
