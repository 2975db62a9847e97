"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, 12%, €3, (7), −7 and 61.5 kg.

pandas knows few of these forms, and with `thousands=","` it would read 1,5 as 15.
"""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nebc_bayes._messages import Message, Setting
from nebc_bayes.tables.spelling import as_arrow, has_bytes
from nebc_bayes.tables.vectors import empty_cells, is_nested

_MISSING = [
    *("", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none"),
    *("missing", "[]", r"\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"),
]
_LONGEST = 60  # characters of a number
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE].*)?")
_BARE = r"[-+]?[0-9.,' ]*[0-9]"
_UNIT = re.compile(_BARE + r" ?((?:[^\W\d_]|[°\"])\S{0,11})")


class Notation(NamedTuple):
    """How a column writes its numbers."""

    decimal: str | None = None  # None if nothing in the table showed it
    unit: str = ""


class Numerals:
    """Reads a table's columns as numbers.

    A fit asks for each column's `notation`, which the table as a whole shows. New rows are read in
    the notations that they are told to `expect`, so that no cell's value depends on other rows.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        text: Callable[[str], pd.Series],
        decimal: str | None,
        delimiter: str | None,
    ) -> None:
        self._frame, self._text, self._given, self._delimiter = frame, text, decimal, delimiter
        self._expected: dict[str, Notation] = {}
        self._units: dict[str, str] = {}
        self._missing: dict[str, pd.Series] = {}
        self._plain: dict[str, bool] = {}
        self._values: dict[str, pd.Series] = {}
        self._readings: dict[str, tuple[pd.Series, pd.Series]] = {}

    def notation(self, name: str) -> Notation:
        point, comma = self._both_ways(name)
        mark = self._mark(name) or ("." if _differ(point, comma).any() else None)
        self.read(name)
        return self._expected.setdefault(name, Notation(mark, self._units.get(name, "")))

    def expect(self, notations: Mapping[str, Notation]) -> None:
        """Read these columns as they were read at a fit. A mark that was given still overrides."""
        for name, notation in notations.items():
            if self._expected.get(name) != notation:
                for known in self._plain, self._values, self._readings:
                    known.pop(name, None)
        self._expected |= notations

    @cached_property
    def decimal(self) -> str | None:
        """The mark that was given, or the only one that the table shows."""
        if self._given:
            return self._given
        shown = {self._own_mark(name) for name in self._frame if self.could_be(name)} - {None}
        return shown.pop() if len(shown) == 1 else None

    def could_be(self, name: str) -> bool:
        """Return whether most of the cells that are not missing are numbers."""
        if is_nested(self._frame[name]):
            return False
        present = ~self.missing(name)
        if not self.is_plain(name):
            # This spares a column of prose the parsing.
            short = self._text(name)[present].str.len() <= _LONGEST
            if not short.sum() > len(short) / 2:
                return False
        return self.readable(name).sum() > present.sum() / 2

    def is_plain(self, name: str) -> bool:
        """Return whether the column has a numeric type, or only cells like 12.5 and empty ones."""
        if name not in self._plain:
            readings = self._plainly(name)
            self._plain[name] = readings is not None
            self._readings |= {} if readings is None else {name: readings}
        return self._plain[name]

    def readable(self, name: str) -> pd.Series:
        """Return which cells are numbers under either mark."""
        point, comma = self._both_ways(name)
        return point.notna() | comma.notna()

    def missing(self, name: str) -> pd.Series:
        if name in self._missing:
            return self._missing[name]
        if is_nested(self._frame[name]):  # Spelling vectors out as text would take long.
            self._missing[name] = empty_cells(self._frame[name])
        elif self.is_plain(name):
            self._missing[name] = self._both_ways(name)[0].isna()
        else:
            self._missing[name] = self._text(name).str.lower().isin(_MISSING)
        return self._missing[name]

    def read(self, name: str) -> pd.Series:
        """Return the column as floats, with NaN where a value is missing."""
        if name not in self._values:
            self._refuse_ambiguity(name)
            self._values[name] = self.leniently(name)
            self._refuse_other_cells(name)
        return self._values[name]

    def leniently(self, name: str) -> pd.Series:
        """Return the column as floats, with NaN for any other cell, and never refuse it."""
        point, comma = self._both_ways(name)
        if point is comma:
            return point
        return comma.fillna(point) if self._mark(name) == "," else point.fillna(comma)

    def _mark(self, name: str) -> str | None:
        if name in self._expected:
            return self._given or self._expected[name].decimal
        return self._given or self._own_mark(name) or self.decimal

    def _refuse_ambiguity(self, name: str) -> None:
        point, comma = self._both_ways(name)
        if self._given or point is comma or not (differ := _differ(point, comma)).any():
            return
        cells = self._text(name)
        if name in self._expected and self._has_another_mark:
            why = ", and the table has another decimal mark than the fitted one"
        # Where commas separate the cells, nobody writes thousands with a point.
        elif self._mark(name) is None:
            why, differ = "", differ & (cells.str.contains(",") | (self._delimiter == ";"))
        else:
            return
        if differ.any():
            row, marks = differ.idxmax(), (Setting("decimal", "."), " or ", Setting("decimal", ","))
            finding = (
                f"{cells[row]!r} in row {row} of column {name!r} could be {point[row]:g} or "
                f"{comma[row]:g}{why}. Give "
            )
            raise ValueError(Message(finding, *marks, " to say which."))

    @cached_property
    def _has_another_mark(self) -> bool:
        return any(self._strays(name).any() for name in self._expected)

    def _strays(self, name: str) -> pd.Series:
        """Return which cells are numbers only under the mark that the column does not have."""
        point, comma = self._both_ways(name)
        own, other = (comma, point) if self._mark(name) == "," else (point, comma)
        return own.isna() & other.notna()

    def _refuse_other_cells(self, name: str) -> None:
        causes = {"is not a finite number": ~np.isfinite(self._values[name]) & ~self.missing(name)}
        point, comma = self._both_ways(name)
        # A new row is read as it would be alone, whatever the marks of the others.
        if point is not comma and (self._given or name not in self._expected):
            causes["has another decimal mark than expected"] = self._strays(name)
        for cause, bad in causes.items():
            if bad.any():
                del self._values[name]
                unit = f" in {self._units[name]}" if self._units.get(name) else ""
                finding = (
                    f"{self._text(name)[bad.idxmax()][:60]!r} in row {bad.idxmax()} of column "
                    f"{name!r} {cause}{unit}. Correct it or empty the cell, or fit with that "
                    f"column under "
                )
                ways = Setting("ignore"), " or ", Setting("categorical")
                raise ValueError(Message(finding, *ways, "."))

    def _own_mark(self, name: str) -> str | None:
        """Return the mark under which alone the whole column can be read."""
        point, comma = self._both_ways(name)
        if point.count() == comma.count():
            return None
        mark, better, worse = (
            (".", point, comma) if point.count() > comma.count() else (",", comma, point)
        )
        whole = not (worse.notna() & better.isna()).any()
        return mark if whole and self.could_be(name) else None

    def _both_ways(self, name: str) -> tuple[pd.Series, pd.Series]:
        if not self.is_plain(name) and name not in self._readings:
            self._readings[name] = self._read_both_ways(name)
        return self._readings[name]

    def _plainly(self, name: str) -> tuple[pd.Series, pd.Series] | None:
        """Read a column that has only plain numbers and gaps, which is many times faster."""
        cells = self._frame[name]
        if cells.dtype.kind in "iufm":
            values = cells / pd.Timedelta(days=1) if cells.dtype.kind == "m" else cells
            return (pd.Series(values.to_numpy(float, na_value=np.nan), cells.index),) * 2
        text = self._text(name)
        try:
            point = _floats(text)
        except pa.ArrowInvalid:
            return None
        if not has_bytes(as_arrow(text), b"."):  # as in a table of pixels
            return point, point
        head = text[:100]
        shows_point = any("." in cell and not _THOUSANDS.fullmatch(cell) for cell in head.tolist())
        mark = self._given or self._expected.get(name, Notation()).decimal
        return (point, point * np.nan) if shows_point and mark != "," else None

    def _read_both_ways(self, name: str) -> tuple[pd.Series, pd.Series]:
        cells, text = self._frame[name], _without_ornaments(self._text(name))
        unit = self._expected[name].unit if name in self._expected else self._own_unit(name, text)
        self._units[name], text = unit, _without_unit(text, unit)
        point, comma = _parse(text, ".", ","), _parse(text, ",", ".")
        if cells.dtype == object:  # a workbook's own numbers have no decimal mark
            stored = cells.map(lambda cell: isinstance(cell, Real) and not isinstance(cell, bool))
            point[stored] = comma[stored] = cells[stored].astype(float)
        return point, comma

    def _own_unit(self, name: str, text: pd.Series) -> str:
        """Return the unit that most cells end in, if all others are bare numbers."""
        text = text[~self.missing(name)]
        head = text[:100].tolist()
        units = [found[1] for found in map(_UNIT.fullmatch, head) if found]
        if 2 * len(units) <= len(head) or len(set(units)) > 1 or re.match(r"[eE][-+\d]", units[0]):
            return ""
        return units[0] if _without_unit(text, units[0]).str.fullmatch(_BARE).all() else ""


def _differ(point: pd.Series, comma: pd.Series) -> pd.Series:
    return point.notna() & comma.notna() & (point != comma)


def _without_unit(text: pd.Series, unit: str) -> pd.Series:
    return text.str.removesuffix(unit).str.rstrip() if unit else text


def _without_ornaments(text: pd.Series) -> pd.Series:
    for pattern, plain in (
        ("[−–]", "-"),
        (r" ?(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b) ?", ""),
        (r"^\((.+)\)$", r"-\1"),
        (r"^([0-9.,]+)-$", r"-\1"),
        (r" ?%$", "e-2"),
        ("’", "'"),
    ):
        text = text.str.replace(pattern, plain, regex=True)
    return text


def _parse(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    group = f"[{thousands} ']"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    if thousands != ",":  # the last form is India's, which groups with commas only
        whole = whole.rpartition("|")[0]
    mantissa = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    valid = text.str.fullmatch(f"[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?")
    plain = text[valid].str.replace(group, "", regex=True).str.replace(decimal, ".", regex=False)
    return _floats(plain).reindex(text.index)


def _floats(text: pd.Series) -> pd.Series:
    cells = as_arrow(text)
    values = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    return pd.Series(values.to_numpy(), text.index, copy=True)
