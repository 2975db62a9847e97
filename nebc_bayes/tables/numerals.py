"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, 12%, €3, (7) and −7."""

import re
from collections.abc import Callable
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nebc_bayes._messages import Message, Setting
from nebc_bayes.tables.spelling import as_arrow, has_bytes

_MISSING = [
    *("", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "none"),
    *("missing", r"\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"),
]
_LONGEST = 60  # characters of a number
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE].*)?")


class Numerals:
    """Reads a table's columns as numbers, settling the decimal mark from the table as a whole."""

    def __init__(
        self,
        frame: pd.DataFrame,
        text: Callable[[str], pd.Series],
        decimal: str | None,
        delimiter: str | None,
    ) -> None:
        self._frame, self._text, self._given, self._delimiter = frame, text, decimal, delimiter
        self._missing: dict[str, pd.Series] = {}
        self._plain: dict[str, bool] = {}
        self._values: dict[str, pd.Series] = {}
        self._readings: dict[str, tuple[pd.Series, pd.Series]] = {}

    @cached_property
    def decimal(self) -> str | None:
        """The mark that was given, or the only one that the table shows."""
        if self._given:
            return self._given
        shown = {self._own_mark(name) for name in self._frame if self.could_be(name)} - {None}
        return shown.pop() if len(shown) == 1 else None

    def could_be(self, name: str) -> bool:
        """Return whether most of the cells that are not missing are numbers."""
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
        if name not in self._missing:
            self._missing[name] = (
                self._both_ways(name)[0].isna()
                if self.is_plain(name)
                else self._text(name).str.lower().isin(_MISSING)
            )
        return self._missing[name]

    def read(self, name: str) -> pd.Series:
        """Return the column as floats, with NaN where a value is missing."""
        if name not in self._values:
            self._values[name] = self._settle(name)
        return self._values[name]

    def leniently(self, name: str) -> pd.Series:
        """Return the column as floats, with NaN for any other cell, and never refuse it."""
        point, comma = self._both_ways(name)
        return comma.fillna(point) if self._mark(name) == "," else point.fillna(comma)

    def _mark(self, name: str) -> str | None:
        point, comma = self._both_ways(name)
        return "." if point is comma else self._given or self._own_mark(name) or self.decimal

    def _settle(self, name: str) -> pd.Series:
        (point, comma), mark = self._both_ways(name), self._mark(name)
        differ = point.notna() & comma.notna() & (point != comma)
        if mark is None and differ.any():
            row = differ.idxmax()
            cell = self._text(name)[row]
            # Where commas separate the cells, nobody writes thousands with a point.
            if self._delimiter == ";" or "," in cell:
                readings = f"could be {point[row]:g} or {comma[row]:g}"
                marks = Setting("decimal", "."), " or ", Setting("decimal", ",")
                finding = f"{cell!r} in row {row} of column {name!r} {readings}. Give "
                raise ValueError(Message(finding, *marks, " to say which."))
        by_comma = mark == "," or (mark is None and comma.count() > point.count())
        values = comma if by_comma else point
        bad = ~np.isfinite(values) & ~self.missing(name)
        if bad.any():
            row = bad.idxmax()
            other = np.isfinite((point if by_comma else comma)[row])
            cause = "has another decimal mark than expected" if other else "is not a finite number"
            finding = (
                f"{self._text(name)[row][:60]!r} in row {row} of column {name!r} {cause}. Correct "
                f"it or empty the cell, or fit with that column under "
            )
            raise ValueError(
                Message(finding, Setting("ignore"), " or ", Setting("categorical"), ".")
            )
        return values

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
        return (point, point * np.nan) if shows_point and self._given != "," else None

    def _read_both_ways(self, name: str) -> tuple[pd.Series, pd.Series]:
        cells, text = self._frame[name], _without_ornaments(self._text(name))
        point, comma = _parse(text, ".", ","), _parse(text, ",", ".")
        if cells.dtype == object:  # a workbook's own numbers have no decimal mark
            stored = cells.map(lambda cell: isinstance(cell, Real) and not isinstance(cell, bool))
            point[stored] = comma[stored] = cells[stored].astype(float)
        return point, comma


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
