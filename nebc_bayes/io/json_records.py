"""Reading JSON and JSON Lines. The keys of a nested object become columns, such as `data.text`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from nebc_bayes.io.delimited import open_text
from nebc_bayes.io.grid import Grid, batch_of, check_limits
from nebc_bayes.tables.spelling import spell

JSON = (".json", ".jsonl", ".ndjson")
_TYPES = [({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())]


def json_grid(path: Path, encoding: str) -> Grid:
    """Read the file once for its columns. One of mixed types, or of lists, is held as text."""
    kinds, num_rows = defaultdict[str, set[type]](set), 0
    for record in _records(path, encoding):
        num_rows += 1
        for name, cell in record.items():
            inexact = isinstance(cell, int) and abs(cell) > 2**53
            kinds[name] |= set() if cell is None else {str if inexact else type(cell)}
        check_limits(path, columns=len(kinds))
    types = {
        name: next((kind for held, kind in _TYPES if found and found <= held), pa.large_string())
        for name, found in kinds.items()
    }

    def column(cells: list[object], kind: pa.DataType) -> pa.Array:
        if kind == pa.large_string():
            cells = [None if cell is None or cell != cell else spell(cell) for cell in cells]
        return pa.array(cells, kind)

    def batches() -> Iterator[pa.Table]:
        records, first_row = _records(path, encoding), 1
        while types and (some := list(islice(records, max(2**18 // len(types), 100)))):
            columns = [column([r.get(name) for r in some], kind) for name, kind in types.items()]
            yield batch_of(columns, range(first_row, first_row + len(some)))
            first_row += len(some)

    return Grid("JSON", batches, pa.schema(types), num_rows=num_rows)


def _records(path: Path, encoding: str) -> Iterator[dict[str, object]]:
    with open_text(path, encoding) as file:
        ends = [line[0] + line[-1] for line in islice(filter(None, map(str.strip, file)), 2)]
    with open_text(path, encoding) as file:
        if not ends or (ends[0] == "{}" and (ends[1:] or path.suffix.lower() != ".json")):
            records = (_loads(path, line, n) for n, line in enumerate(file) if line.strip())
        else:
            check_limits(path, size=path.stat().st_size)
            records = _rows_of(_loads(path, file.read(), 0))
        for record in records:
            if not isinstance(record, dict):
                raise ValueError(f"{path} is no table. Save a list with an object for each row.")
            yield dict(_flattened(record))


def _loads(path: Path, text: str, lines_above: int) -> object:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        place = f"line {lines_above + error.lineno} of {path}"
        raise ValueError(f"There is a mistake in {place} ({error.msg}). Correct it.") from None


def _rows_of(content: object) -> Iterator[object]:
    """Find the rows in a list, in an object's only list, or in the forms that pandas writes."""
    match content:
        case list():
            yield from content
        case {"columns": list(names), "data": [list(), *_] as rows}:
            yield from (dict(zip(map(str, names), row, strict=True)) for row in rows)
        case dict() if content and all(isinstance(cells, dict) for cells in content.values()):
            index = dict.fromkeys(row for cells in content.values() for row in cells)
            for row in index:
                yield {"index": row} | {name: cells.get(row) for name, cells in content.items()}
        case dict() if len(lists := [v for v in content.values() if isinstance(v, list)]) == 1:
            yield from lists[0]
        case _:
            yield None


def _flattened(record: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell
