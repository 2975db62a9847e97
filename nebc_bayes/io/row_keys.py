"""A row's identity, which survives sorting its file or its table.

A key such as `r17-9f2c1ab04e` holds the row's number and a digest of its cells. If the table has
equal rows, their order among equals follows, as in `r17-9f2c1ab04e-2`. A key starts with a letter,
so that no spreadsheet takes it for a number or a date.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from functools import cache

import numpy as np
import pandas as pd

from nebc_bayes.io.table import Table
from nebc_bayes.tables.cells import as_text, name_key
from nebc_bayes.tables.columns import Columns

KEY, ASKED = "nebc_row", "nebc_asked"
CHOSEN, AUDIT = "chosen", "audit"  # how a row came to be asked about
KEY_PARTS = r"^r(?P<number>\d{1,15})-(?P<digest>[0-9a-f]{10})(?:-(?P<order>\d{1,15}))?$"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_DATE = re.compile(
    r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:[ T](\d\d?):(\d\d)[:.\d]*(?: ?([AP])M)?)?"
)
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_MONTH = re.compile("|".join(_MONTHS))


@dataclass(frozen=True)
class TableRows:
    """Looks rows up in a table, whole or in pieces. Its `columns` make up a row's identity."""

    pieces: Callable[[], Iterable[Table]]
    columns: list[str]
    label: str = ""  # the column that the answers go to
    sources: tuple[str, ...] = ()  # columns of votes and probabilities, which a key may take in

    def select(self, pick: Callable[[Table], pd.Index]) -> pd.DataFrame:
        """Return the text of the rows that are picked, and their digest under KEY."""
        text = pd.concat(piece.take(pick(piece)).texts(self.columns) for piece in self.pieces())
        return text.assign(**{KEY: self._digests(text)})

    def keys(self, asked: Table) -> list[str]:
        equal = self.like(asked.texts(self.columns))[KEY]
        groups = equal.groupby(equal)
        order = ("-" + (groups.cumcount() + 1).astype(str)).where(groups.transform("size") > 1, "")
        return [f"r{row}-{equal[row]:010x}{order[row]}" for row in asked.rows]

    def with_keys(self, numbers: pd.Series, digests: pd.Series, equals: bool) -> pd.DataFrame:
        """Return the rows with these digests. If all are in their place, no others are read."""
        found = self.select(lambda piece: piece.rows[piece.rows.isin(numbers)])
        if not equals and found[KEY].reindex(numbers).tolist() == digests.tolist():
            return found
        return self.select(lambda p: p.rows[np.isin(self._digests(p.texts(self.columns)), digests)])

    def as_keyed(self, numbers: pd.Series, digests: pd.Series) -> "TableRows":
        """Return the table with its sources as a part of each row, if these keys were made so."""
        wider = replace(self, columns=[*self.columns, *self.sources])
        for table in (self, wider) if self.sources and len(digests) else ():
            if digests.isin(table.with_keys(numbers, digests, False)[KEY]).all():
                return table
        return self

    def like(self, cells: pd.DataFrame, form: Callable[[str], str] = str) -> pd.DataFrame:
        """Return the rows whose every cell, in this form, occurs in the same column of `cells`."""

        def pick(piece: Table) -> pd.Index:
            rows = piece.rows
            for name, wanted in cells.items():
                text = as_text(piece.cells[name].loc[rows])
                text = text if form is str else text.map(cache(form))
                rows = rows[text.isin(set(map(form, wanted)))]
            return rows

        return self.select(pick)

    def by_cells(self, cells: pd.DataFrame) -> dict[int, pd.DataFrame]:
        """Return the rows that have each line's cells, as they are written or else as re-saved."""
        found: dict[int, pd.DataFrame] = {}
        for form in str, plain:
            if (lines := cells.drop(list(found))).size:
                rows, positions = self.like(lines, form), defaultdict(list)
                for position, row in enumerate(rows[lines.columns].to_numpy(object)):
                    positions[tuple(map(form, row))].append(position)
                for line, row in zip(lines.index, lines.to_numpy(object), strict=True):
                    if same := positions.get(tuple(map(form, row))):
                        found[line] = rows[[KEY]].iloc[same]
        return found

    def _digests(self, text: pd.DataFrame) -> np.ndarray:
        """Keys are in users' files, so this function must never change."""
        hashes = np.zeros(len(text), np.uint64)
        for name in sorted(self.columns, key=name_key):
            codes, distinct = pd.factorize(text[name])
            hashed = pd.util.hash_array(distinct.to_numpy(object), categorize=False)
            hashes = hashes * np.uint64(1_000_003) + hashed[codes]
        return (hashes >> np.uint64(24)).astype(np.int64)


def plain(cell: str) -> str:
    """Return a form that a spreadsheet's way of writing numbers, dates and TRUE leaves the same."""
    if (number := _number(cell)) is not None:  # Every digit of a long identifier counts.
        whole = number == number.to_integral_value()
        return str(number.normalize(Context(len(cell) if whole else 9)))
    if date := _DATE.fullmatch(_MONTH.sub(lambda m: str(_MONTHS.index(m[0]) + 1), cell)):
        *day, hour, minute, half = date.groups(default="0")
        minutes = 60 * (int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "P"))
        return f"{sorted(int(part) % 100 for part in day)} {minutes + int(minute)}"
    return cell.title() if cell.casefold() in ("true", "false") else cell


def is_resaved(saved: str, name: str) -> bool:
    """Return whether a program could have saved this name so. None would turn 1.1 into 1.10."""
    is_longer = _NUMBER.fullmatch(saved) and len(saved.removesuffix(".0")) > len(name)
    return plain(saved) == plain(name) and not is_longer


def readings(cells: pd.Series) -> list[set[str]]:
    """Return each cell as it is written, and as the bare number that €1,200 or 12% stands for."""
    numbers = (Columns.of(cells.to_frame("n"), mark).numbers("n") for mark in ".,")
    return [
        {cell, *(str(n) for n in ns if n == n)} for cell, *ns in zip(cells, *numbers, strict=True)
    ]


def agrees(saved: str, originals: Iterable[str]) -> bool:
    """Return whether a spreadsheet could have saved one of the originals so, perhaps rounded."""
    if (shown := _number(saved)) is None:
        return plain(saved).casefold() in (plain(cell).casefold() for cell in originals)
    step = Decimal(1).scaleb(int(shown.as_tuple().exponent))
    return any(n is not None and 2 * abs(shown - n) <= step for n in map(_number, originals))


def _number(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
