"""Finding a row again, after its file was sorted and saved or its table was edited.

A key such as `r17-9f2c1ab04e` holds the row's number and a digest of its cells. It starts with a
letter, so that no spreadsheet takes it for a number or a date.
"""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from nebc_bayes.tables import dates
from nebc_bayes.tables.cells import Cells, name_key

KEY, ASKED = "nebc_row", "nebc_asked"
_KEY = re.compile(r"r(\d+)-([0-9a-f]{10})")


class RowKeys:
    """The keys of a table's rows. `text` has the table's own columns, without the label."""

    def __init__(self, text: pd.DataFrame) -> None:
        self._text = text

    @cached_property
    def _digests(self) -> pd.Series:
        return _digests(self._text)

    def of(self, rows: pd.Index) -> list[str]:
        return [f"r{row}-{digest:010x}" for row, digest in _digests(self._text.loc[rows]).items()]

    def find(self, keys: pd.Series, text: pd.DataFrame) -> tuple[pd.Series, pd.Index]:
        """Return the table's row for each row that has one, and the rows whose key is another's.

        `keys` and `text` are what a file holds, with the table's names on the columns of `text`.
        A row whose key leads nowhere is looked for by its cells.
        """
        parts = {row: _KEY.fullmatch(key.lower()) for row, key in keys.items()}
        numbers = {row: int(part[1]) for row, part in parts.items() if part}
        digests = {row: int(part[2], 16) for row, part in parts.items() if part}
        # Where every row is still in its place, the rest of the table need not be read.
        known = _digests(self._text[self._text.index.isin(numbers.values())])
        in_place = all(known.get(numbers[row]) == digest for row, digest in digests.items())
        known = known if in_place else self._digests
        holders = known[known.isin(np.array([*digests.values()], np.uint64))]
        rows_with = _grouped(holders)
        by_key = {row: rows_with.get(digests.get(row, -1), []) for row in keys.index}
        doubtful = [
            row
            for row, rows in by_key.items()
            if not rows or (self._text.loc[rows[0], text.columns] != text.loc[row]).any()
        ]
        by_cells = self._by_cells(text.loc[doubtful]) if doubtful and text.shape[1] else {}

        found, crossed, taken = {}, [], set()
        for row, rows in by_key.items():
            alike = by_cells.get(row, [])
            if rows and alike and rows[0] not in alike:
                crossed.append(row)
            elif not rows and self._digests[alike].nunique() == 1:
                rows = alike
            if rows:  # copies of one row, any of which will do
                free = next((each for each in rows if each not in taken), rows[0])
                found[row] = numbers[row] if numbers.get(row) in rows else free
                taken.add(found[row])
        return pd.Series(found, dtype=int), pd.Index(crossed)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self._text, text=self._text)

    def _by_cells(self, text: pd.DataFrame) -> dict[int, list[int]]:
        ours, theirs = np.zeros(len(self._text), np.uint64), np.zeros(len(text), np.uint64)
        cells = Cells(text, text=text)
        for name in text.columns:
            order = dates.day_comes_first(self._text[name])
            ours = ours * np.uint64(1_000_003) + _hashed(_meaning(self._cells, name, order))
            theirs = theirs * np.uint64(1_000_003) + _hashed(_meaning(cells, name, order))
        rows_with = _grouped(pd.Series(ours, self._text.index)[np.isin(ours, theirs)])
        return {
            row: rows_with.get(h, []) for row, h in zip(text.index, theirs.tolist(), strict=True)
        }


def _digests(text: pd.DataFrame) -> pd.Series:
    hashes = np.zeros(len(text), np.uint64)
    for name in sorted(text.columns, key=name_key):
        hashes = hashes * np.uint64(1_000_003) + _hashed(text[name])
    return pd.Series(hashes >> np.uint64(24), text.index)


def _hashed(text: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    return pd.util.hash_array(distinct.to_numpy(object), categorize=False)[codes]


def _grouped(hashes: pd.Series) -> dict[int, list[int]]:
    rows_with = defaultdict(list)
    for row, value in zip(hashes.index.tolist(), hashes.tolist(), strict=True):
        rows_with[value].append(row)
    return rows_with


def _meaning(cells: Cells, name: str, day_first: bool | None) -> pd.Series:
    """Return text that a spreadsheet's way of writing numbers, dates and TRUE leaves the same."""
    text, values = cells.text(name), cells.numerals.leniently(name)
    if dates.looks_like_dates(text[text != ""]):
        shown = dates.day_comes_first(text)
        values = dates.days(text, day_first if shown is None else shown)
    spelled = values.dropna().map("{:.9g}".format)
    # Nine digits would not tell long identifiers apart.
    whole = values[values % 1 == 0].map("{:.0f}".format)
    meaning = text.str.casefold().astype(object)
    meaning[spelled.index], meaning[whole.index] = spelled, whole
    return meaning
