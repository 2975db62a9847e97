"""The input's rows and their answers, written so that users' text stays text."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from nebc_bayes._messages import warn
from nebc_bayes.cli import delimited, workbook
from nebc_bayes.cli.table import Table
from nebc_bayes.tables.cells import as_text, listed
from nebc_bayes.tables.earlier_answers import ANSWERS
from nebc_bayes.tables.spelling import as_arrow, has_bytes, is_compound, is_text, joined, spelled

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_HARMLESS = r"\s*[-+](?:-|[.,'%$€£ 0-9]*|[.,0-9]+[eE][-+]?[0-9]+)\s*"  # a signed number or a dash
_MORE_THAN_A_NUMBER = r"[-+]?(?:0[0-9].*|[0-9]{16,})"  # as a float it would lose digits


def check_format(path: Path, flag: str = "--out") -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"The name of {flag} must end in {', '.join(_SUFFIXES)}; got {path}.")


def check_fits_a_sheet(path: Path, table: Table, num_classes: int) -> None:
    if path.suffix.lower() == ".xlsx":
        workbook.check_fits(table.cells, num_classes + len(ANSWERS))


def write_table(
    path: Path,
    table: Table,
    frame: pd.DataFrame,
    numbers: pd.DataFrame | None = None,
    decimal: str | None = None,
) -> None:
    """Write some of a table's cells and any new columns, and say what the format cannot hold."""
    titles = dict(zip(table.cells.columns, table.header, strict=True))
    header, suffix = [titles.get(name, name) for name in frame.columns], path.suffix.lower()
    columns = [column for _, column in frame.items()]
    if numbers is not None and suffix in (".xlsx", ".parquet"):
        columns = [_as_numbers(c, numbers[c.name]) if c.name in numbers else c for c in columns]
    if suffix == ".parquet":
        parquet.write_table(to_arrow(path, header, columns, table.schema), path)
        return
    compound = [column.name for column in columns if is_compound(column)]
    _warn_of_change(path, compound, "lists, maps or bytes", "written as JSON or text", ".parquet")
    if suffix == ".xlsx":
        as_words = workbook.write(path, header, columns)
        _warn_of_change(path, as_words, workbook.BEYOND_A_SHEET, "written as text", ".parquet")
    else:
        delimiter = "\t" if suffix == ".tsv" else ";" if table.delimiter == ";" else ","
        same = table.dialect if table.delimiter == delimiter else None
        _write_text(path, header, columns, same or delimited.Dialect(delimiter), decimal or ".")


def _warn_of_change(path: Path, names: list, what: str, fate: str, better: str) -> None:
    if names:
        warn(
            f"{path.name} cannot hold the {what} in column {listed(names)}, so they were {fate}. "
            f"A name that ends in {better} keeps them as they are."
        )


def _as_numbers(cells: pd.Series, values: pd.Series) -> pd.Series:
    """Give text that was read as numbers that type. With a note or "n/a" it stays as written."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    text, values = as_text(cells), values.reindex(cells.index)
    lossy = ((text != "") & values.isna()).any() or text.str.fullmatch(_MORE_THAN_A_NUMBER).any()
    return cells if lossy else values


def to_arrow(
    path: Path, header: list[str], columns: list[pd.Series], original: pa.Schema | None
) -> pa.Table:
    # Readers of Parquet need a name for each column, and no name twice.
    unusable = pd.Series(header).duplicated(keep=False) | (pd.Series(header) == "")
    names = [c.name if bad else t for c, t, bad in zip(columns, header, unusable, strict=True)]
    renamed = [name for name, title in zip(names, header, strict=True) if name != title]
    _warn_of_change(path, renamed, "empty or repeated names", "numbered", ".xlsx or .csv")
    arrays = list(map(_of_one_type, columns))
    mixed = [column.name for column, array in zip(columns, arrays, strict=True) if array is None]
    _warn_of_change(path, mixed, "values of mixed types", "written as text", ".xlsx")
    for n, column in enumerate(columns):
        arrays[n] = as_arrow(spelled(column)) if arrays[n] is None else arrays[n]
    result = pa.table(arrays, names=names)
    return result.replace_schema_metadata(_metadata(result, original))


def _of_one_type(column: pd.Series) -> pa.Array | pa.ChunkedArray | None:
    if column.dtype != object:
        return as_arrow(column)
    if pd.api.types.infer_dtype(column) == "string" and column.notna().any():
        return pa.array(column.mask(column == ""), from_pandas=True)
    values = column.mask(column.map(lambda cell: isinstance(cell, str) and not cell))
    kinds = {str if isinstance(cell, str) else type(cell) for cell in values.dropna()}
    if len(kinds) > 1 and (kinds != {int, float} or values.dropna().abs().max() > 2**53):
        return None
    return pa.array(values, from_pandas=True)


def _metadata(result: pa.Table, original: pa.Schema | None) -> dict[bytes, bytes]:
    """Keep what other programs noted of the columns, such as that pandas had nullable integers."""
    metadata = dict((original and original.metadata) or {})
    if original and (noted := original.pandas_metadata):
        types = {field.name: field.type for field in original}
        same = {field.name for field in result.schema if types.get(field.name) == field.type}
        columns = [entry for entry in noted["columns"] if entry.get("field_name") in same]
        noted |= {"columns": columns, "index_columns": [], "column_indexes": []}
        metadata[b"pandas"] = json.dumps(noted).encode()
    return metadata


def _write_text(
    path: Path,
    header: list[str],
    columns: list[pd.Series],
    dialect: delimited.Dialect,
    decimal: str,
) -> None:
    texts, disarmed = [], []
    for title, column in zip(header, columns, strict=True):
        cells = pc.fill_null(as_arrow(spelled(column)), "")
        if decimal != "." and column.dtype.kind == "f":
            cells = pc.replace_substring(cells, ".", decimal)
        name = pa.chunked_array([[title]], cells.type)
        safe_name, safe_cells = _inert(name), _inert(cells) if is_text(column) else cells
        if safe_name is not name or safe_cells is not cells:
            disarmed.append(column.name)
        texts.append(pa.chunked_array([*safe_name.chunks, *safe_cells.chunks]))
    what = "texts that a spreadsheet would run as formulas"
    _warn_of_change(path, disarmed, what, "given a leading '", ".xlsx or .parquet")
    delimited.write(path, texts, dialect)


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put a quote before what a spreadsheet would run. Signed numbers are left alone."""
    if not has_bytes(text, b"-+=@"):
        return text
    harmless = pc.match_substring_regex(text, f"^(?:{_HARMLESS})$")
    formula = pc.and_not(pc.match_substring_regex(text, r"^[\s\p{Z}]*[-+=@]"), harmless)
    return pc.if_else(formula, joined("'", text), text) if pc.any(formula).as_py() else text
