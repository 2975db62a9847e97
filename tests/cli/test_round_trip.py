"""Cells that are passed through come out as they went in, as other libraries read them."""

import csv
import datetime as dt
import json
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from pyarrow import parquet

from nebc_bayes import DataWarning
from nebc_bayes.io.writer import write_table
from tests.cli.files import read_table, write_result

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
HEIGHT, SPECIES = [0.5, 1.5, 2.5], ["ash", "elm", "ash"]


def convert(source, target):
    """Write a file, or a table that was read from one. Return what was said about it."""
    table = read_table(Path(source), ["species"]) if isinstance(source, str) else source
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        write_table(Path(target), table.layout, [table.cells])
    return " ".join(str(warning.message) for warning in caught)


def first_column(name):
    if name.endswith(".parquet"):
        return parquet.read_table(name).column(0).to_pylist()
    if name.endswith(".xlsx"):
        cells = [cell.value for cell in openpyxl.load_workbook(name).active["A"][1:]]
        return [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
    with open(name, encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file, delimiter="\t" if name.endswith(".tsv") else ",")
        return [row[0] for row in rows][1:]


def save_parquet(values):
    parquet.write_table(
        pa.table({"other": values, "height": HEIGHT, "species": SPECIES}), "in.parquet"
    )


def save_text(name, notes):
    with open(name, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",")
        writer.writerows([("note", "height", "species"), *zip(notes, HEIGHT, SPECIES, strict=True)])


PIECES = [
    *"a7 ,;|\t\n\r\"'\\é😀&#",
    "\r\n",
    "NA",
    "007",
    "<r>",
    "</r>",
    "#DIV/0!",
    "\x0b",
    "\u2028",
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=3, max_size=3)


@settings(in_one_folder, max_examples=15)
@given(notes=TEXTS, source=st.sampled_from(["in.csv", "in.tsv", "in.parquet"]))
def test_any_text_survives_any_two_formats(notes, source):
    save_parquet(notes) if source == "in.parquet" else save_text(source, notes)
    table = read_table(source)
    for target in "out.csv", "out.tsv", "out.xlsx", "out.parquet":
        assert convert(table, target) == ""
        assert [cell or "" for cell in first_column(target)] == notes
        convert(target, "back.parquet")
        assert [cell or "" for cell in first_column("back.parquet")] == notes


@pytest.mark.parametrize(
    "notes",
    [
        ['"Hello" she said', '  5" nail', '"open'],
        ['"open', "between", 'close"'],
        ['"All quoted"', " space", "x" * 200_000],
    ],
    ids=["loose", "paired across rows", "needless"],
)
def test_a_tsv_that_quotes_nothing_keeps_its_quotation_marks(notes):
    rows = [("note", "height", "species"), *zip(notes, HEIGHT, SPECIES, strict=True)]
    Path("in.tsv").write_bytes("".join("{}\t{}\t{}\n".format(*row) for row in rows).encode())
    convert("in.tsv", "out.tsv"), convert("in.tsv", "out.parquet")
    assert Path("out.tsv").read_bytes() == Path("in.tsv").read_bytes()
    assert first_column("out.parquet") == notes


def test_a_tsv_from_r_is_unquoted():
    Path("in.tsv").write_bytes(b'"note"\t"height"\t"species"\n"a b"\t1\t"ash"\n"c"\t2\t"elm"\n')
    convert("in.tsv", "out.tsv"), convert("in.tsv", "out.csv")
    assert first_column("out.tsv") == first_column("out.csv") == ["a b", "c"]


def test_a_csv_cell_keeps_its_quotation_marks():
    Path("in.csv").write_text('note,height,species\n5" nail,2,elm\nsaid "Hi",1,ash\n')
    convert("in.csv", "out.csv")
    assert first_column("out.csv") == ['5" nail', 'said "Hi"']
    Path("in.csv").write_text('note,height,species\n5" nail,2,elm\n"Hi" she said,1,ash\n')
    convert("in.csv", "out.csv")
    assert first_column("out.csv") == ['5" nail', '"Hi" she said']


WHOLE = st.integers(-(2**63), 2**63 - 1)
REAL = st.floats(allow_nan=False)
TYPES = {  # Arrow's type, the values, and how text is read back
    "whole": (pa.int64(), WHOLE, int),
    "real": (pa.float64(), REAL, float),
    "flag": (pa.bool_(), st.booleans(), "True".__eq__),
    "decimal": (pa.decimal128(30, 8), st.decimals(-(10**20), 10**20, places=8), Decimal),
    "day": (pa.date32(), st.dates(), dt.date.fromisoformat),
    "moment": (pa.timestamp("us"), st.datetimes(), dt.datetime.fromisoformat),
    "zoned": (
        pa.timestamp("us", "+02:00"),
        st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1), timezones=st.just(dt.UTC)),
        dt.datetime.fromisoformat,
    ),
    "time": (pa.time64("us"), st.times(), dt.time.fromisoformat),
    "span": (pa.duration("us"), st.timedeltas(dt.timedelta(-999), dt.timedelta(999)), pd.Timedelta),
    "vector": (pa.list_(pa.float64()), st.lists(REAL, max_size=3), json.loads),
    "gappy list": (pa.list_(pa.int64()), st.lists(WHOLE | st.none(), max_size=3), json.loads),
    "record": (
        pa.struct({"n": pa.int64(), "words": pa.list_(pa.string())}),
        st.fixed_dictionaries({"n": WHOLE | st.none(), "words": TEXTS}),
        json.loads,
    ),
    "map": (
        pa.map_(pa.string(), pa.int64()),
        st.dictionaries(st.sampled_from("abc"), WHOLE).map(lambda pairs: list(pairs.items())),
        lambda text: list(json.loads(text).items()),
    ),
    "category": (pa.dictionary(pa.int32(), pa.string()), st.sampled_from(["x", " y"]), str),
}


@pytest.mark.parametrize("kind", TYPES)
@settings(in_one_folder, max_examples=8)
@given(data=st.data())
def test_any_typed_column_survives_each_format(kind, data):
    arrow_type, cells, parse = TYPES[kind]
    values = [*data.draw(st.lists(cells, min_size=2, max_size=2)), None]
    save_parquet(pa.array(values, arrow_type))
    assert convert(table := read_table("in.parquet"), "out.parquet") == ""
    assert parquet.read_table("out.parquet").equals(parquet.read_table("in.parquet"))
    for target in "out.csv", "out.xlsx":
        said, found = convert(table, target), first_column(target)
        became_text = target == "out.xlsx" and any(isinstance(cell, str) for cell in found)
        if pa.types.is_nested(arrow_type) or (became_text and kind != "category"):
            assert f"{target} cannot hold" in said
        else:
            assert said == ""
        assert not found[2]
        for cell, value in zip(found[:2], values, strict=False):
            cell = cell.date() if kind == "day" and not isinstance(cell, str) else cell
            assert (parse(cell) if isinstance(cell, str) else cell) == (
                float(value) if kind == "decimal" and not isinstance(cell, str) else value
            )


def test_pandas_reads_back_its_own_types():
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None, 3], "Int64"), "species": SPECIES})
    frame["month"] = pd.period_range("2024-01", periods=3, freq="M")
    frame[" blob"], frame["small"] = [b"\xff", b"a", None], np.float32([0.1, np.nan, 2])
    frame.to_parquet("in.parquet")
    convert("in.parquet", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)
    assert "bytes in column 'blob'" in convert("in.parquet", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1] == rf"{2**60 + 1},ash,2024-01,b'\xff',0.1"


def test_a_workbooks_cells_survive_with_its_errors():
    others = ["#DIV/0!", True, 1, 0.1, " padded ", dt.time(7, 30), dt.datetime(2024, 1, 31, 8)]
    others += [dt.timedelta(hours=30), dt.datetime(2024, 1, 31), "#NAME?"]
    book = openpyxl.Workbook()
    for row in [("other", "height", "species"), *((cell, 1.5, "#N/A") for cell in others)]:
        book.active.append(row)
    book.save("in.xlsx")
    assert set(read_table(Path("in.xlsx"), ["species"]).text("species")) == {""}
    assert convert("in.xlsx", "out.xlsx") == convert("in.xlsx", "out.csv") == ""
    assert list(map(repr, first_column("out.xlsx"))) == list(map(repr, others))
    assert "mixed types in column 'other'" in convert("in.xlsx", "out.parquet")
    assert first_column("out.csv") == first_column("out.parquet") == [
        *("#DIV/0!", "True", "1", "0.1", " padded ", "07:30:00", "2024-01-31 08:00:00"),
        *("1 days 06:00:00", "2024-01-31", "#NAME?"),
    ]  # fmt: skip


def test_a_sheet_past_the_size_of_a_plain_zip_is_written(monkeypatch):
    save_text("in.csv", ["a", "b", "c"])
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    convert("in.csv", "out.xlsx")
    assert first_column("out.xlsx") == ["a", "b", "c"]


def test_a_feature_keeps_digits_that_a_number_would_lose(read):
    content = "zip,long,plain,species\n007,12345678901234567,1.50,ash\n8,9,2,elm\n"
    write_result("out.parquet", read(content, "--numeric", "zip", "long"))
    assert pd.read_parquet("out.parquet").iloc[0, :3].tolist() == ["007", "12345678901234567", 1.5]


def test_parquet_says_that_it_cannot_repeat_a_name():
    Path("in.csv").write_text("a,a,species\n1,2,ash\n")
    table = read_table(Path("in.csv"), ["species"])
    with pytest.warns(DataWarning, match=r"repeated names in column 'a \(2\)'"):
        write_table(Path("out.parquet"), table.layout, [table.cells])
