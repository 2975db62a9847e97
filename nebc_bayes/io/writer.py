"""The writers. A table is written a piece at a time, and so that users' text stays text."""

import codecs
import json
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from nebc_bayes._messages import warn
from nebc_bayes._numerics import blocks
from nebc_bayes.io import xlsx
from nebc_bayes.io.table import Dialect, Layout, Table
from nebc_bayes.tables.cells import (
    TEXT,
    as_arrow,
    as_text,
    has_bytes,
    is_compound,
    is_text,
    joined,
    large,
    listed,
    spelled,
    utf8,
)
from nebc_bayes.tables.rules import NumberRule, Rule

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_MORE_THAN_A_NUMBER = r"[-+]?(?:0[0-9].*|[0-9]{16,})"  # As a float it would lose digits.
_HARMLESS = r"\s*[-+](?:-|[.,'%$€£ 0-9]*|[.,0-9]+[eE][-+]?[0-9]+)\s*"  # a signed number or a dash


def write_table(
    path: Path, layout: Layout, frames: Iterable[pd.DataFrame], decimal: str | None = None
) -> None:
    """Write pieces with the same columns as one file, and say what its format cannot hold."""
    frames = iter(frames)
    first, suffix = next(frames), path.suffix.lower()
    header, frames = [layout.titles.get(name, name) for name in first], chain([first], frames)
    if suffix == ".parquet":
        tables = (_to_arrow(path, header, frame, layout.schema) for frame in frames)
        with parquet.ParquetWriter(path, (table := next(tables)).schema) as writer:
            for each in chain([table], tables):
                writer.write_table(each.cast(table.schema))
        return
    compound = [name for name, column in first.items() if is_compound(column)]
    _warn_of_change(path, compound, "lists, maps or bytes", "written as JSON or text", ".parquet")
    if suffix == ".xlsx":
        hidden = [n for n, name in enumerate(first) if name in (layout.hidden or ())]
        as_words = xlsx.write(path, header, frames, hidden)
        _warn_of_change(path, as_words, xlsx.BEYOND_A_SHEET, "written as text", ".parquet")
    else:
        delimiter = "\t" if suffix == ".tsv" else ";" if layout.delimiter == ";" else ","
        same = layout.dialect if layout.delimiter == delimiter else None
        frames = chain([pd.DataFrame([header], columns=first.columns, dtype=object)], frames)
        _write_text(path, frames, same or Dialect(delimiter), decimal or ".")


def with_numbers(path: Path, frame: pd.DataFrame, table: Table, rules: list[Rule]) -> pd.DataFrame:
    """In a format with types, give text that was read as numbers that type, if nothing is lost."""
    typed, columns = {}, table.columns(rule.column for rule in rules)
    for rule in rules if path.suffix.lower() in (".xlsx", ".parquet") else ():
        if type(rule) is not NumberRule or rule.unit:
            continue
        if (name := columns[rule.column].name) in frame and frame[name].dtype == TEXT:
            text, values = as_text(frame[name]), rule.values(columns).reindex(frame.index)
            if not ((text != "") & values.isna() | text.str.fullmatch(_MORE_THAN_A_NUMBER)).any():
                typed[name] = values
    return pd.DataFrame(dict(frame.items()) | typed, copy=False)


def _warn_of_change(path: Path, names: list, what: str, fate: str, better: str) -> None:
    if names:
        warn(
            f"{path.name} cannot hold the {what} in column {listed(names)}, so they were {fate}. "
            f"A name that ends in {better} keeps them as they are."
        )


def _to_arrow(
    path: Path, header: list[str], frame: pd.DataFrame, original: pa.Schema | None
) -> pa.Table:
    # Readers of Parquet need a name for each column, and no name twice.
    unusable = pd.Series(header).duplicated(keep=False) | (pd.Series(header) == "")
    names = [n if bad else title for n, title, bad in zip(frame, header, unusable, strict=True)]
    renamed = [name for name, title in zip(names, header, strict=True) if name != title]
    _warn_of_change(path, renamed, "empty or repeated names", "numbered", ".xlsx or .csv")
    arrays = {name: _of_one_type(column) for name, column in frame.items()}
    mixed = [name for name, array in arrays.items() if array is None]
    _warn_of_change(path, mixed, "values of mixed types", "written as text", ".xlsx")
    arrays |= {name: as_arrow(spelled(frame[name])) for name in mixed}
    result = pa.table(list(arrays.values()), names=names)
    return result.replace_schema_metadata(original and _notes(result.schema, original))


def _of_one_type(column: pd.Series) -> pa.Array | pa.ChunkedArray | None:
    if column.dtype != object:
        return as_arrow(column)
    values = column.mask(column.map(lambda cell: isinstance(cell, str) and not cell))
    kinds = {str if isinstance(cell, str) else type(cell) for cell in values.dropna()}
    if len(kinds) > 1 and (kinds != {int, float} or values.dropna().abs().max() > 2**53):
        return None
    return pa.array(values, from_pandas=True)


def _notes(result: pa.Schema, original: pa.Schema) -> dict[bytes, bytes]:
    """Keep other programs' notes, unless one lists the columns: Spark would then see no others."""
    notes = {
        key: note
        for key, note in (original.metadata or {}).items()
        if b"spark" not in key and not all(name.encode() in note for name in original.names)
    }
    if noted := original.pandas_metadata:  # It tells which integers are nullable, for example.
        types = {field.name: field.type for field in original}
        same = {field.name for field in result if types.get(field.name) == field.type}
        columns = [entry for entry in noted["columns"] if entry.get("field_name") in same]
        noted |= {"columns": columns, "index_columns": [], "column_indexes": []}
        notes[b"pandas"] = json.dumps(noted).encode()
    return notes


def _write_text(path: Path, frames: Iterator[pd.DataFrame], dialect: Dialect, decimal: str) -> None:
    disarmed, is_ascii, unmarked = dict[str, None](), True, path.with_name(f"{path.name}.part")

    def cells(column: pd.Series) -> pa.Array:
        text = pc.fill_null(as_arrow(spelled(column)), "")
        if decimal != "." and column.dtype.kind == "f":
            text = pc.replace_substring(text, ".", decimal)
        if is_text(column) and (safe := _inert(text)) is not text:
            text, disarmed[str(column.name)] = safe, None
        return _quoted(text, dialect).combine_chunks()

    with path.open("wb") as file:
        for frame in frames:
            for span in blocks(len(frame), 20_000_000 // frame.shape[1]):
                *columns, last = (cells(column) for _, column in frame.iloc[span].items())
                rows = pc.binary_join_element_wise(
                    *columns, joined(last, "\n"), large(dialect.delimiter)
                )
                file.write(content := utf8(rows).to_pybytes())
                is_ascii &= content.isascii()
    if not is_ascii:  # Excel needs the mark to see UTF-8.
        with path.rename(unmarked).open("rb") as written, path.open("wb") as file:
            file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(written, file)
        unmarked.unlink()
    what = "texts that a spreadsheet would run as formulas"
    _warn_of_change(path, list(disarmed), what, "given a leading '", ".xlsx or .parquet")


def _quoted(text: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    special = f"{dialect.delimiter}\r\n" + '"' * dialect.quoting
    if not has_bytes(text, special.encode()):
        return text
    needed = pc.match_substring_regex(text, f"[{special}]")
    return pc.if_else(needed, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put a quote before what a spreadsheet would run. Signed numbers are left alone."""
    if not has_bytes(text, b"-+=@"):
        return text
    harmless = pc.match_substring_regex(text, f"^(?:{_HARMLESS})$")
    formula = pc.and_not(pc.match_substring_regex(text, r"^[\s\p{Z}]*[-+=@]"), harmless)
    return pc.if_else(formula, joined("'", text), text) if pc.any(formula).as_py() else text
