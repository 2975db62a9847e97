"""Cells and names as tidy text."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from nebc_bayes.tables.spelling import TEXT, ErrorValue, as_arrow, has_bytes, spelled

_UNTIDY = bytes([*range(33), ord("'"), *range(127, 256)])  # all but ASCII without spaces or quotes


def as_text(column: pd.Series) -> pd.Series:
    """Return cells as text without stray spaces, and without a spreadsheet's protective quote."""
    if column.dtype in ("object", "category"):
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
