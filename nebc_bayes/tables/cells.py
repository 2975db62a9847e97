"""Cells and names as text: tidy for reading, or exact for writing. Columns go through Arrow."""

import datetime
import difflib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow")
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_UNTIDY = bytes([*range(33), ord("'"), *range(127, 256)])  # all but ASCII without spaces or quotes


class ErrorValue(str):
    """A workbook's #DIV/0! or #N/A. It is passed through, and otherwise counts as empty."""


def as_text(column: pd.Series) -> pd.Series:
    """Return cells as text without stray spaces, and without a spreadsheet's protective quote."""
    if column.dtype in ("object", "category"):
        column = pd.Series([_cell_text(cell) for cell in column], column.index, TEXT, column.name)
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


def did_you_mean(name: str, names: list[str]) -> str:
    close = difflib.get_close_matches(name, names, 1)
    return f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."


def _cell_text(cell: object) -> str:
    if isinstance(cell, ErrorValue) or (pd.api.types.is_scalar(cell) and pd.isna(cell)):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def as_arrow(column: pd.Series) -> pa.ChunkedArray:
    values = pa.array(column)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def has_bytes(text: pa.ChunkedArray, wanted: bytes) -> bool:
    """Whether any cell may hold one of these bytes. It is many times faster than a pattern."""
    others = bytes(range(256)).translate(None, wanted)
    return any(utf8(chunk).to_pybytes().translate(None, others) for chunk in text.chunks)


def utf8(text: pa.LargeStringArray) -> pa.Buffer:
    """Return all the cells, end to end."""
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return pa.py_buffer(b"")
    ends = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)
    return content[ends[text.offset] : ends[-1]]


def is_text(column: pd.Series) -> bool:
    """Whether a column may hold users' own words."""
    return column.dtype == object or _value_type(column) in _STRINGS


def is_compound(column: pd.Series) -> bool:
    """Whether a column holds lists, maps or bytes, for which only Parquet has types."""
    if column.dtype == object:
        return False
    kind = _value_type(column)
    return pa.types.is_nested(kind) or "binary" in str(kind)


def values_of(column: pd.Series) -> list[object]:
    """Return Python's values, with None for a missing one."""
    if column.dtype == object:
        return column.where(column.notna(), None).tolist()
    values = _decoded(as_arrow(column))
    if isinstance(values.type, pa.ExtensionType):  # pandas' periods and intervals
        return values_of(values.to_pandas().astype(object))
    if values.type == pa.float32():  # 0.1, and not 0.10000000149
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_time64(values.type) and values.type.unit == "ns":  # Python stops at µs
        return spelled(column).to_numpy(object, na_value=None).tolist()
    try:
        return [_with_maps(cell, values.type) for cell in values.to_pylist()]
    except OverflowError:  # Python's years run from 1 to 9999
        return values.cast(pa.string()).to_pylist()


def spelled(column: pd.Series, point_zero: bool = True) -> pd.Series:
    """Return each cell as text from which its value can be recovered. A missing one stays so."""
    if column.dtype == TEXT:
        return column
    text = None if column.dtype == object else _by_arrow(_decoded(as_arrow(column)), point_zero)
    if text is None:
        text = pa.array([None if cell is None else spell(cell) for cell in values_of(column)])
    array = pd.arrays.ArrowStringArray(text.cast(pa.large_string()))
    return pd.Series(array, column.index, name=column.name)


def spell(cell: object) -> str:
    match cell:
        case list() | tuple() | Mapping():
            return json.dumps(cell, ensure_ascii=False, default=spell)
        case Decimal():
            return format(cell, "f")
        case datetime.datetime():
            return str(cell).removesuffix(" 00:00:00")
        case datetime.timedelta():
            return str(pd.Timedelta(cell))
    return str(cell)


def _value_type(column: pd.Series) -> pa.DataType:
    return _decoded(as_arrow(column.iloc[:0])).type


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _with_maps(cell: object, kind: pa.DataType) -> object:
    """Arrow gives a map as pairs. JSON's own form suits one whose keys are distinct texts."""
    is_map = isinstance(cell, list) and pa.types.is_map(kind) and kind.key_type in _STRINGS
    return dict(cell) if is_map and len(dict(cell)) == len(cell) else cell  # type: ignore


def _by_arrow(values: pa.ChunkedArray, point_zero: bool) -> pa.ChunkedArray | None:
    kind, types = values.type, pa.types
    if kind in _STRINGS or types.is_integer(kind) or types.is_date(kind) or types.is_null(kind):
        return values.cast(pa.large_string())
    if types.is_boolean(kind):
        return pc.if_else(values, "True", "False")
    if types.is_floating(kind):
        values = values.cast(pa.float32()) if kind == pa.float16() else values
        text = pc.if_else(pc.is_nan(values), None, values).cast(pa.large_string())
        if not point_zero:
            return text
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, joined(text, ".0"), text)
    if types.is_time(kind) or (types.is_timestamp(kind) and kind.tz is None):
        text = pc.replace_substring_regex(values.cast(pa.large_string()), r"\.0+$", "")
        days_alone = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
        return pc.replace_substring(text, " 00:00:00", "") if days_alone else text
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        numeric = types.is_integer(kind.value_type) or kind.value_type in ("float32", "float64")
        if numeric and pc.all(pc.is_finite(pc.list_flatten(values)), skip_nulls=False).as_py():
            items = values.cast(pa.large_list(kind.value_type))
            items = items.cast(pa.large_list(pa.large_string()))
            return joined("[", pc.binary_join(items, large(", ")), "]")
    return None


def large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def joined(*parts: str | pa.ChunkedArray) -> pa.ChunkedArray:
    arrays = [large(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrays, large(""))
