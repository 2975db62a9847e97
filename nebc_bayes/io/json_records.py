"""Reading JSON and JSON Lines. The keys of a nested object become columns, such as `data.text`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import count, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nebc_bayes._alignment import is_numbered
from nebc_bayes._label_cells import CHOICES
from nebc_bayes.io.delimited import open_text
from nebc_bayes.io.table import Grid, Layout, check_limits, typed_frame
from nebc_bayes.tables.cells import name_key, spell

JSON = (".json", ".jsonl", ".ndjson")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # as where a text was cut inside an emoji
_TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "float int": pa.float64()}


def json_grid(path: Path, encoding: str, expected: Collection[str]) -> Grid:
    """Read the file once for its columns. One of mixed types, or of lists, is held as text."""
    kinds = defaultdict[str, set[str]](set)
    for record in _records(path, encoding, expected):
        for name, cell in record.items():
            inexact = isinstance(cell, int) and abs(cell) > 2**53
            kinds[name] |= set() if cell is None else {"str" if inexact else type(cell).__name__}
        check_limits(path, columns=len(kinds))
    # Label Studio writes one choice bare, and several under a key. They are one column.
    bare = {f"{name}.{CHOICES}": name for name in kinds if f"{name}.{CHOICES}" in kinds}
    for name, parent in bare.items():
        kinds[name] |= kinds.pop(parent)
    types = {name: _TYPES.get(" ".join(sorted(found))) for name, found in kinds.items()}

    def column(cells: list[object], kind: pa.DataType | None) -> pa.Array:
        if kind is None:
            cells = [None if cell is None or cell != cell else spell(cell) for cell in cells]
            cells = [cell and _HALF_A_CHARACTER.sub("\ufffd", str(cell)) for cell in cells]
        return pa.array(cells, kind or pa.large_string())

    def batches(size: int) -> Iterator[pd.DataFrame]:
        records, first_rows = _records(path, encoding, expected), count(1, size)
        while types and (some := list(islice(records, size))):
            cells = ([r.get(name, r.get(bare.get(name, name))) for r in some] for name in types)
            columns = list(map(column, cells, types.values()))
            yield typed_frame(columns, next(first_rows))

    schema = pa.schema({name: kind or pa.large_string() for name, kind in types.items()})
    return Grid(Layout("JSON", schema=schema), batches)


def _records(path: Path, encoding: str, expected: Collection[str]) -> Iterator[dict[str, object]]:
    with open_text(path, encoding) as file:
        ends = [line[0] + line[-1] for line in islice(filter(None, map(str.strip, file)), 2)]
    with open_text(path, encoding) as file:
        if not ends or (ends[0] == "{}" and (ends[1:] or path.suffix.lower() != ".json")):
            records = (_loads(path, line, n) for n, line in enumerate(file) if line.strip())
        else:
            check_limits(path, size=path.stat().st_size)
            records = (row for row in _rows_of(_loads(path, file.read(), 0), expected))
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


def _rows_of(content: object, expected: Collection[str]) -> list:
    """Find the rows in a list, in an object's only list, or in the forms that pandas writes."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) else [None]
    lists = [value for value in content.values() if isinstance(value, list)]
    match content:
        case {"columns": list(names), "data": [list(), *_] as rows}:
            frame = pd.DataFrame(rows, content.get("index"), list(map(str, names)), object)
            return frame.reset_index(drop=is_numbered(frame.index)).to_dict("records")
        case _ if {*map(type, content.values())} == {dict}:
            # The columns are on the side that has the expected names, or else on the shorter one.
            frame, keys = pd.DataFrame(content, dtype=object), {*map(name_key, expected)}
            rows, columns = ((len(keys & {*map(name_key, a)}), -len(a)) for a in frame.axes)
            return (frame.T if rows > columns else frame).reset_index().to_dict("records")
        case _ if len(lists) == len(content) > 1 and len({*map(len, lists)}) == 1:
            return pd.DataFrame(content, dtype=object).to_dict("records")
    return lists[0] if len(lists) == 1 else [None]


def _flattened(record: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell
