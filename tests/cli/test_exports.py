"""Tables as other programs export them are read as they were meant, or refused by their cause."""

import csv
import datetime
import gzip
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from nebc_bayes.io.delimited import _rows
from nebc_bayes.io.table import Dialect
from tests.cli.files import read_table, write_result

TABLE = pd.DataFrame(
    {
        "height": np.arange(12) / 4,
        "site": ["north", "south", "west"] * 4,
        "species": ["ash", "ash", "elm", "elm", *[None] * 8],
    },
    pd.Index([f"T{n}" for n in range(12)]),
)
LABELS = ["ash", "ash", "elm", "elm"]


def labels(data):
    return data.labels.dropna().tolist()


def parsed(text, padded=False):
    return [row for row, _ in _rows(io.StringIO(text, newline=""), Dialect(",", padded=padded))]


@given(st.lists(st.lists(st.text('a ,"\n', max_size=5), min_size=2, max_size=3), max_size=4))
def test_proper_quoting_is_left_as_it_is(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    assert parsed(text.getvalue()) == rows


@pytest.mark.parametrize(
    "cell", ['"Hi" she said', '"Hi," she said', '"Hi, you" she said "bye"', '"5"x"7"', '"a "b" c"']
)
@pytest.mark.parametrize("padded", [False, True])
def test_a_cell_that_goes_on_after_a_quotation_keeps_its_text(cell, padded):
    text = f'"x,""y""",{cell},"z" \n"two\nlines",{cell},"an\nend"\n'
    assert parsed(text, padded) == [['x,"y"', cell, "z"], ["two\nlines", cell, "an\nend"]]


@pytest.mark.parametrize("rest", ["3,c,ash", '3,"c, d",ash', '3,"c" d,ash'])
@pytest.mark.parametrize("first", ["a", '"red, round" '])
def test_a_quotation_that_never_ends_is_refused(read, first, rest):
    with pytest.raises(ValueError, match="Row 3 opens a quotation"):
        read(f'height,note,species\n1,{first},ash\n2,"Big one,elm\n{rest}\n')


def test_a_header_with_no_title_for_the_row_names_is_refused(read):
    with pytest.raises(ValueError, match="one cell more than the header.*col.names=NA"):
        read(TABLE[["site", "species", "height"]].to_csv(index_label=False))


@pytest.mark.parametrize("orient", ["index", "columns", "split", "table"])
@pytest.mark.parametrize("rows", [4, 12])
def test_json_from_pandas_keeps_its_index(read, orient, rows):
    table = TABLE.assign(a=1.5, b=2.5)[:rows]
    data = read(table.to_json(orient=orient), name="table.json")
    assert labels(data) == LABELS
    assert data.table.text("index").tolist() == table.index.tolist()


def test_choices_in_json_are_one_column_of_labels(read):
    cells = ["ash", {"choices": ["ash"]}, "elm", {"choices": ["elm"]}, *[None] * 8]
    text = TABLE.assign(species=cells).to_json(orient="records")
    assert labels(read(text, "--next", "ask.csv", name="table.json")) == LABELS


def test_text_that_was_cut_inside_an_emoji_is_read():
    Path("t.jsonl").write_text(json.dumps({"species": "ash", "note": "good \ud83d"}))
    assert read_table("t.jsonl").text("note").tolist() == ["good \ufffd"]


def test_stata_and_spss_files_come_with_their_value_labels(read):
    coded = TABLE.assign(species=TABLE["species"].map({"ash": 1, "elm": 2}))
    names = {"species": {1: "ash", 2: "elm"}}
    pyreadstat.write_dta(coded, "t.dta", variable_value_labels=names)
    pyreadstat.write_sav(coded, "t.sav", variable_value_labels=names)
    expected = read(TABLE.to_csv(index=False))
    for name in "t.dta", "t.sav":
        assert labels(data := read(None, name=name)) == LABELS
        assert np.array_equal(data.features, expected.features)
        assert pd.read_csv(write_result("out.csv", data))["site"].tolist() == TABLE["site"].tolist()
        with pytest.raises(ValueError, match="cannot be read as S"):
            read(Path(name).read_bytes()[:150], name=name)


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("cells.h5ad", b"\x89HDF\r\n", "AnnData.*annotate"),
        ("table.csv", gzip.compress(b"a,b"), "compressed"),
        ("table.rds", gzip.compress(b"X"), "a file of R"),
        ("table.csv", TABLE.to_parquet(), "Parquet"),
        ("table", b"SQLite format 3\0", "database"),
    ],
    ids=range(5),
)
def test_a_file_that_is_not_text_is_named(read, name, content, what):
    with pytest.raises(ValueError, match=what) as error:
        read(content, name=name)
    assert "encoding" not in str(error.value)


def test_a_far_date_from_spark_does_not_wrap_around():
    days = pa.array([datetime.datetime(9999, 12, 31)] * 12, pa.timestamp("us"))
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    parquet.write_table(pa.table(TABLE).append_column("until", days), "t.parquet", **spark)
    assert set(read_table("t.parquet").text("until")) == {"9999-12-31"}


@pytest.mark.parametrize("mark", [".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_old_versions_is_refused(mark):
    (path := Path("events", mark)).parent.mkdir(parents=True)
    path.touch(), TABLE.to_parquet("events/part.parquet")
    with pytest.raises(ValueError, match="keeps deleted rows"):
        read_table("events")


def test_a_workbook_heeds_merged_labels_and_keeps_text_that_looks_like_markup(read):
    TABLE.assign(note="<r>post</r>").to_excel("t.xlsx", index=False)
    book = openpyxl.load_workbook("t.xlsx")
    book.active.merge_cells("C2:C3"), book.active.merge_cells("C4:C5"), book.save("t.xlsx")
    assert labels(data := read(None, name="t.xlsx")) == LABELS
    assert (
        openpyxl.load_workbook(write_result("out.xlsx", data)).active["D2"].value == "<r>post</r>"
    )
