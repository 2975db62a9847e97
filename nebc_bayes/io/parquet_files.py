"""Reading a Parquet file, or a folder of them as Dask, Spark and pandas write it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from nebc_bayes._messages import warn
from nebc_bayes.io.folders import PARQUET, files_in
from nebc_bayes.io.table import Grid, Layout, typed_frame
from nebc_bayes.tables.cells import listed

_WITH_HISTORY = {"a Delta": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.json"}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def parquet_grid(path: Path) -> Grid:
    files = _files_in(path) if path.is_dir() else [path]
    schemas, num_rows = [], 0
    for file in files:
        with _opened(file) as opened:
            schemas.append(_with_index_first(opened))
            num_rows += opened.metadata.num_rows
        if odd := sorted(set(schemas[-1].names) ^ set(schemas[0].names)):
            raise ValueError(
                f"{file} and {files[0]} differ in the columns {listed(odd)}. Keep one table in a "
                f"folder."
            )
    keys = _subfolder_keys([file.relative_to(path) for file in files], schemas[0].names)
    try:
        schema = schemas[0]
        if path.is_dir():
            schema = pa.unify_schemas([*schemas, keys.schema], promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The files in {path} differ ({error}). Export them alike.") from error

    def batches(size: int) -> Iterator[pd.DataFrame]:
        first_row = 1
        for number, file in enumerate(files):
            # A dataset's scanner would read ahead without bound while a piece is answered.
            with _opened(file) as opened:
                index = _range_index(opened)
                for batch in opened.iter_batches(size, use_threads=False):
                    more = {name: pa.array(rest[: len(batch)]) for name, rest in index.items()}
                    index = {name: rest[len(batch) :] for name, rest in index.items()}
                    more |= {n: pa.repeat(keys[n][number], len(batch)) for n in keys.column_names}
                    columns = [more[f.name] if f.name in more else batch[f.name] for f in schema]
                    columns = [c.cast(f.type) for c, f in zip(columns, schema, strict=True)]
                    yield typed_frame(columns, first_row)
                    first_row += len(batch)

    index = [n for n, name in enumerate(schema.names) if _UNNAMED_INDEX.fullmatch(name)]
    fields = [field.with_name("index") if n in index else field for n, field in enumerate(schema)]
    description = "Parquet" + f", {len(files):,} files" * (len(files) > 1)
    layout = Layout(description, schema=pa.schema(fields, schema.metadata), unnamed_index=index)
    return Grid(layout, batches, num_rows)


@contextmanager
def _opened(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        # Spark's times have microseconds, and as nanoseconds they would wrap around after 2262.
        with parquet.ParquetFile(
            path, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        ) as file:
            yield file
    except (pa.ArrowException, OSError, KeyError) as error:  # KeyError is for a repeated name.
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error


def _index_levels(file: parquet.ParquetFile) -> list[str | dict]:
    return (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])


def _range_index(file: parquet.ParquetFile) -> dict[str, range]:
    """Return a named index of consecutive numbers, which pandas stores only as a note."""
    notes = [n for n in _index_levels(file) if isinstance(n, dict) and n["name"] is not None]
    ranges = {str(n["name"]): range(n["start"], n["stop"], n["step"]) for n in notes}
    names, size = file.schema_arrow.names, file.metadata.num_rows
    return {name: rows for name, rows in ranges.items() if len(rows) == size and name not in names}


def _with_index_first(file: parquet.ParquetFile) -> pa.Schema:
    schema, levels = file.schema_arrow, _index_levels(file)
    fields = sorted(schema, key=lambda field: field.name not in levels)
    return pa.schema(
        [*((name, pa.int64()) for name in _range_index(file)), *fields], schema.metadata
    )


def _files_in(folder: Path) -> list[Path]:
    """Return the Parquet files in their natural order, in which part.9 comes before part.10."""
    for kind, mark in _WITH_HISTORY.items():
        if any(folder.glob(mark)):
            raise ValueError(
                f"{folder} is {kind} table, which keeps deleted rows. Export it first."
            )
    found = files_in(folder)
    files = [file for file in found if file.suffix.lower() in PARQUET]
    if not files:
        raise ValueError(f"{folder} holds no picture, and no file whose name ends in .parquet.")
    if others := sorted(str(file.relative_to(folder)) for file in {*found} - {*files}):
        warn(f"{listed(others)} in {folder} is not read, as its name does not end in .parquet.")
    return files


def _subfolder_keys(files: list[Path], taken: list[str]) -> pa.Table:
    """Return, for each file, what its subfolders' names say of all its rows, such as year=2024."""
    parts = [dict(p.split("=", 1) for p in file.parent.parts if "=" in p) for file in files]
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part if name not in taken):
        texts = [
            unquote(part.get(name, "")).replace("__HIVE_DEFAULT_PARTITION__", "") for part in parts
        ]
        whole = all(re.fullmatch(r"0?|-?[1-9]\d{0,17}", text) for text in texts)
        columns[name] = [(int(text) if whole else text) if text else None for text in texts]
    return pa.table(columns)
