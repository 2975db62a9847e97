"""A large table, read and written a piece at a time."""

import codecs
import re
import shutil
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import dataset, parquet

from nebc_bayes.cli import delimited
from nebc_bayes.cli.formats import arrow_grid
from nebc_bayes.cli.table import Table, unique_names
from nebc_bayes.cli.writing import to_arrow, write_table
from nebc_bayes.tables.cells import as_text, listed

ROWS = 20_000  # in a piece, unless the table is so wide that they would hold more than
_CELLS = 4_000_000
_HEAD_BYTES = 2**21
PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")


class Piece(NamedTuple):
    first_row: int  # as a spreadsheet would number it
    cells: pa.Table


@dataclass(frozen=True)
class Source:
    """A Parquet file, a folder of them, or regular delimited text."""

    path: Path
    schema: pa.Schema
    description: str
    header: bool = True
    dialect: delimited.Dialect | None = None
    encoding: str = "utf-8"

    def pieces(self) -> Iterator[Piece]:
        """Yield the rows in order. The last piece takes the remainder, so that none is tiny."""
        size = max(min(ROWS, _CELLS // len(self.schema)), 100)
        first_row, held = 1 + bool(self.dialect and self.header), self.schema.empty_table()
        try:
            for batch in self._batches(size):
                held = pa.concat_tables([held, batch])
                while len(held) >= 2 * size:
                    # A slice would keep all that it was cut from, and pickle it too.
                    yield Piece(first_row, held.take(pa.array(range(size))))
                    first_row, held = first_row + size, held[size:]
        except (pa.ArrowException, UnicodeError) as error:
            remedy = "Export it again."
            if self.dialect:
                remedy = "Give every row the header's cells, check --encoding, or give --no-stream."
            raise ValueError(f"{self.path} cannot be streamed ({error}). {remedy}") from error
        if not len(held):
            raise ValueError(f"{self.path} has a header but no rows.")
        yield Piece(first_row, held.combine_chunks())

    def table(self, piece: Piece) -> Table:
        cells = arrow_grid(piece.cells, piece.first_row).cells
        header = list(cells.columns)
        cells.columns = unique_names(as_text(pd.Series(header, dtype=object)))
        text = pd.concat({name: as_text(column) for name, column in cells.items()}, axis=1)
        return Table(header, cells, text, self.description, self.dialect, self.schema)

    def _batches(self, size: int) -> Iterator[pa.Table]:
        if self.dialect:
            reader = _open_text(self.path, self.dialect, self.encoding, len(self.schema))
            for number, batch in enumerate(reader):
                rows = batch[1:] if self.header and not number else batch
                yield pa.Table.from_arrays(rows.columns, schema=self.schema)
            return
        for fragment in _fragments(self.path):
            keys = dataset.get_partition_keys(fragment.partition_expression)
            # A dataset's scanner would read ahead without bound while a piece is answered.
            with parquet.ParquetFile(fragment.path, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(size, use_threads=False):
                    yield self._conformed(batch, keys)

    def _conformed(self, batch: pa.RecordBatch, keys: dict[str, object]) -> pa.Table:
        """Add what a folder's name, such as year=2020, says of all rows in it."""
        columns = [
            batch[name] if name in batch.schema.names else pa.repeat(keys.get(name), len(batch))
            for name in self.schema.names
        ]
        return pa.Table.from_arrays(columns, schema=self.schema)


def open_source(args: Namespace, expected: list[str]) -> Source:
    path, suffix = args.table, args.table.suffix.lower()
    if args.sheet is not None or not (path.is_dir() or suffix in PARQUET + TEXT):
        raise ValueError(
            f"Only Parquet, a folder of Parquet files, CSV and TSV can be streamed, and they have "
            f"no --sheet. Export {path} as one of those."
        )
    path.stat()
    try:
        return _text_source(args, expected) if suffix in TEXT and path.is_file() else _parquet(path)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be streamed ({error}). Export it again.") from error


def _fragments(path: Path) -> list[dataset.Fragment]:
    """Return the files in their natural order, in which part.9 comes before part.10."""
    files = [path]
    if path.is_dir():
        found = (
            file.relative_to(path) for file in path.rglob("*") if file.suffix.lower() in PARQUET
        )
        files = [path / f for f in found if not any(part[0] in "._" for part in f.parts)]
    files = [file for file in files if file.is_file()]
    if not files:
        raise ValueError(f"{path} holds no file whose name ends in .parquet.")
    names = sorted(map(str, files), key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))
    base = str(path) if path.is_dir() else None
    folder = dataset.dataset(names, partitioning=base and "hive", partition_base_dir=base)
    return list(folder.get_fragments())


def _parquet(path: Path) -> Source:
    fragments = _fragments(path)
    schemas = [fragment.physical_schema for fragment in fragments]
    for fragment, schema in zip(fragments, schemas, strict=True):
        if odd := sorted(set(schema.names) ^ set(schemas[0].names)):
            raise ValueError(
                f"{fragment.path} and {fragments[0].path} differ in the columns {listed(odd)}. "
                f"Keep one table in a folder."
            )
    keys = pa.Table.from_pylist(
        [dataset.get_partition_keys(f.partition_expression) for f in fragments]
    )
    named = pa.schema([field for field in keys.schema if field.name not in schemas[0].names])
    schema = pa.unify_schemas([*schemas, named], promote_options="permissive")
    files = f", {len(fragments):,} files" if len(fragments) > 1 else ""
    return Source(path, schema, f"Parquet{files}, streamed")


def _text_source(args: Namespace, expected: list[str]) -> Source:
    with args.table.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:  # end on a whole line, whatever a character's width
        end = head.rfind(b"\n") + 1
        width = 4 if head.startswith(codecs.BOM_UTF32_LE) else 2 if head[:1] == b"\xff" else 1
        head = head[: end + width - 1]
    text, encoding = delimited.decode(args.table, args.encoding, head)
    if not text.strip():
        raise ValueError(f"{args.table} is empty.")
    delimiter, width = delimited.find_delimiter(text, args.delimiter, expected)
    dialect = delimited.Dialect(delimiter)
    names = [str(number + 1) for number in range(width)]
    if args.header:
        first = _open_text(args.table, dialect, encoding, width).read_next_batch()
        names = [column[0].as_py() for column in first.columns]
    schema = pa.schema([(name, pa.large_string()) for name in names])
    description = f"{encoding}, delimiter {delimiter!r}, streamed"
    return Source(args.table, schema, description, args.header, dialect, encoding)


def _open_text(
    path: Path, dialect: delimited.Dialect, encoding: str, width: int
) -> pa.RecordBatchReader:
    names = [str(number) for number in range(width)]
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names, encoding=encoding, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )


def write_pieces(
    path: Path, table: Table, frames: Iterable[pd.DataFrame], decimal: str | None
) -> None:
    """Write frames with the same columns as one file. `table` is any piece of the input."""
    frames = iter(frames)
    first = next(frames)
    if path.suffix.lower() == ".parquet":
        titles = dict(zip(table.cells.columns, table.header, strict=True))
        header = [titles.get(name, name) for name in first.columns]

        def converted(frame: pd.DataFrame) -> pa.Table:
            return to_arrow(path, header, [column for _, column in frame.items()], table.schema)

        with parquet.ParquetWriter(path, converted(first).schema) as writer:
            for frame in chain([first], frames):
                writer.write_table(converted(frame).cast(writer.schema))
        return

    scratch = path.parent / "piece" / path.name  # messages name the file
    scratch.parent.mkdir()

    def spelled(frame: pd.DataFrame) -> bytes:
        write_table(scratch, table, frame, decimal=decimal)
        return scratch.read_bytes().removeprefix(codecs.BOM_UTF8)

    header_length = len(spelled(first[:0]))
    write_table(path, table, first, decimal=decimal)
    with path.open("ab") as file:
        for frame in frames:
            file.write(spelled(frame)[header_length:])
    shutil.rmtree(scratch.parent)
