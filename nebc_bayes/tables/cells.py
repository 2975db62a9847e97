"""A table's cells, as they were given and as tidy text."""

import re
import unicodedata
from collections.abc import Iterable
from functools import partial

import pandas as pd

from nebc_bayes.tables.numerals import Numerals
from nebc_bayes.tables.spelling import TEXT, ErrorValue, as_arrow, has_bytes, spelled

_UNTIDY = bytes([*range(33), ord("'"), *range(127, 256)])  # all but ASCII without spaces or quotes


class Cells:
    """Reads the columns of a frame whose index and names are unique.

    Args:
        frame: the cells as given. Messages name a row by its index.
        decimal: the decimal mark, if it is known.
        text: the same cells as text, if that is at hand.
        delimiter: what separated the cells in their file.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        decimal: str | None = None,
        text: pd.DataFrame | None = None,
        delimiter: str | None = None,
    ) -> None:
        self.frame = frame
        # Not a method: through `numerals` that would be a cycle, which holds a table's memory.
        self.text = partial(_text_of, frame, {} if text is None else dict(text.items()))
        self.numerals = Numerals(frame, self.text, decimal, delimiter)


def _text_of(frame: pd.DataFrame, known: dict[str, pd.Series], name: str) -> pd.Series:
    """Return a column as text, with "" for an empty cell."""
    if name not in known:
        known[name] = as_text(frame[name])
    return known[name]


def as_text(column: pd.Series) -> pd.Series:
    """Return cells as text without stray spaces, and without a spreadsheet's protective quote."""
    if column.dtype == object:
        column = pd.Series([cell_text(cell) for cell in column], column.index, TEXT, column.name)
    text = spelled(column, point_zero=False).fillna("")
    if not has_bytes(as_arrow(text), _UNTIDY):
        return text
    untidy = text.str.contains(r"[^ -&(-~]|^ | $|  ")
    return text.mask(untidy, text[untidy].map(tidy)) if untidy.any() else text


def tidy(text: str) -> str:
    words = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split()
    return re.sub(r"^'(?=[-+=@])", "", " ".join(words))


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def listed(items: Iterable[object], limit: int = 8) -> str:
    shown = [repr(item[:40] if isinstance(item, str) else item) for item in items]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def cell_text(cell: object) -> str:
    if isinstance(cell, ErrorValue) or (pd.api.types.is_scalar(cell) and pd.isna(cell)):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
