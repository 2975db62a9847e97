"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, 12%, €3, (7) and −7."""

from numbers import Real

import numpy as np
import pandas as pd

from nebc_bayes.cli.table import Table

_MISSING = [
    *("", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "none"),
    *("missing", r"\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"),
]
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"


class Numerals:
    """Reads a table's columns as numbers, settling the decimal mark from the table as a whole."""

    def __init__(self, table: Table, columns: list[str], decimal: str | None) -> None:
        self._table, self._given = table, decimal
        self._missing = {name: table.text[name].str.lower().isin(_MISSING) for name in columns}
        self._values: dict[str, pd.Series] = {}
        self._readings = {name: self._read_both_ways(name) for name in columns}
        shown = {self._own_mark(name) for name in columns} - {None}
        self.decimal = decimal or (shown.pop() if len(shown) == 1 else None)

    def share(self, name: str) -> float:
        """Return the share of the cells that are not missing which are numbers."""
        point, comma = self._readings[name]
        return (point.notna() | comma.notna()).sum() / max((~self.missing(name)).sum(), 1)

    def missing(self, name: str) -> pd.Series:
        return self._missing[name]

    def read(self, name: str) -> pd.Series:
        """Return the column as floats, with NaN where a value is missing."""
        if name not in self._values:
            self._values[name] = self._settle(name)
        return self._values[name]

    def _settle(self, name: str) -> pd.Series:
        text, (point, comma) = self._table.text[name], self._readings[name]
        mark = self._given or self._own_mark(name) or self.decimal
        differ = point.notna() & comma.notna() & (point != comma)
        if mark is None and differ.any():
            row = differ.idxmax()
            # Where commas separate the cells, nobody writes thousands with a point.
            if self._table.delimiter == ";" or "," in text[row]:
                raise ValueError(
                    f"{text[row]!r} in row {row} of column {name!r} could be {point[row]:g} or "
                    f"{comma[row]:g}. Give --decimal . or --decimal , to say which."
                )
        by_comma = mark == "," or (mark is None and comma.count() > point.count())
        values = comma if by_comma else point
        bad = ~np.isfinite(values) & ~self.missing(name)
        if bad.any():
            row = bad.idxmax()
            other = np.isfinite((point if by_comma else comma)[row])
            cause = "has another decimal mark than expected" if other else "is not a finite number"
            raise ValueError(
                f"{text[row]!r} in row {row} of column {name!r} {cause}. Correct it or empty the "
                f"cell, or fit with that column under --ignore or --categorical."
            )
        return values

    def _own_mark(self, name: str) -> str | None:
        """Return the mark under which alone the whole column can be read."""
        point, comma = self._readings[name]
        if point.count() == comma.count():
            return None
        mark, better, worse = (
            (".", point, comma) if point.count() > comma.count() else (",", comma, point)
        )
        whole = not (worse.notna() & better.isna()).any()
        return mark if whole and self.share(name) > 0.5 else None

    def _read_both_ways(self, name: str) -> tuple[pd.Series, pd.Series]:
        text = self._table.text[name]
        cells = self._table.cells[name].loc[text.index]
        if cells.dtype.kind in "iuf":
            return (cells.astype(float),) * 2
        if text.str.fullmatch("-?[0-9]+").all():  # no decimal mark, as in a table of pixels
            return (pd.Series(text.to_numpy(object).astype(float), text.index),) * 2
        if not text.str.fullmatch(f"(?:{_PLAIN})?").all():
            text = _without_ornaments(text)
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
    return pd.Series(plain.to_numpy(object).astype(float), plain.index).reindex(text.index)
