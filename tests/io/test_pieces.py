"""A table is the same whether it is read whole, in pieces or as a sample."""

import csv
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from nebc_bayes import DataWarning
from nebc_bayes.io import reader
from nebc_bayes.io import table as limits
from nebc_bayes.io.reader import ReadOptions, open_table
from nebc_bayes.io.writer import write_table

WORDS = st.lists(st.sampled_from([*'ab7 ,;\t\n"é', "\r\n"]), max_size=5).map("".join)
ROWS = pd.DataFrame({"size": np.arange(230) * 7 % 23 + 0.5, "kind": ["ash", ""] * 115})


@pytest.fixture(autouse=True)
def in_small_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reader, "ROWS", 100)


def source_of(name, **options):
    return open_table(Path(name), ["kind"], ReadOptions(**options))


def both_ways(source):
    """Return the whole table, once its pieces have proved to have its cells, rows and warnings."""
    with warnings.catch_warnings(record=True, action="always") as said:
        whole = source.whole()
    with warnings.catch_warnings(record=True, action="always") as said_in_pieces:
        pieces = list(source.pieces())
    assert len(pieces) > 1
    pd.testing.assert_frame_equal(pd.concat(piece.cells for piece in pieces), whole.cells)
    assert [row for piece in pieces for row in piece.rows] == whole.rows.tolist()
    assert [str(w.message) for w in said_in_pieces] == [str(w.message) for w in said]
    return whole


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    notes=st.lists(WORDS, min_size=1, max_size=7),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.booleans(),
    total=st.booleans(),
    skipped=st.sets(st.integers(5, 200), max_size=2),
    batch=st.integers(100, 115),
)
def test_whole_and_streamed_text_agree(
    monkeypatch, notes, delimiter, ending, encoding, title, total, skipped, batch
):
    monkeypatch.setattr(reader, "ROWS", batch)
    rows = [[str(size), kind, notes[n % len(notes)]] for n, size, kind in ROWS.itertuples()]
    top = [["Trees"], []] * title + [["size", "kind", "note"]]
    numbers = [n for n in range(len(top) + 1, len(top) + 231) if n not in skipped]
    closing = [[str(sum(float(rows[n - len(top) - 1][0]) for n in numbers)), "", "Summe"]] * total
    with open("t.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(top + rows + closing)
    whole = both_ways(source_of("t.csv", skip_rows=skipped))
    assert whole.cells.to_numpy().tolist() == rows + closing
    assert whole.rows.tolist() == numbers


def test_a_tsv_that_quotes_nothing_keeps_its_rows():
    notes = [f'{n}" pipe' if n % 2 else f'"Big {n}' for n in ROWS.index]
    lines = (f"{notes[n]}\t{size}\t{kind}\n" for n, size, kind in ROWS.itertuples())
    Path("t.tsv").write_text("note\tsize\tkind\n" + "".join(lines))
    assert both_ways(source_of("t.tsv")).cells["note"].tolist() == notes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.jsonl", {"orient": "records", "lines": True}),
        ("t.json", {"orient": "records", "lines": True}),
        ("t.jsonl", {"orient": "records", "indent": 1}),
        *(("t.json", {"orient": orient}) for orient in ("records", "columns", "split", "table")),
    ],
)
def test_json_is_read_as_pandas_writes_it(name, options):
    ROWS.to_json(name, **options)
    assert both_ways(source_of(name)).cells[list(ROWS)].to_dict("list") == ROWS.to_dict("list")


def test_json_may_hold_a_list_for_each_column():
    Path("t.json").write_text(json.dumps(ROWS.to_dict("list")))
    assert source_of("t.json").whole().cells.to_dict("list") == ROWS.to_dict("list")


def test_nested_and_uneven_json_keeps_every_value():
    records = [{"id": 2**60 + 1, "data": {"text": "a"}, "kind": ["ash"]}, {"id": "x", "late": 1}]
    Path("t.json").write_text(json.dumps(records, indent=1))
    table = source_of("t.json").whole()
    assert table.texts(table.cells).to_dict("list") == {
        "id": [str(2**60 + 1), "x"],
        "data.text": ["a", ""],
        "kind": ['["ash"]', ""],
        "late": ["", "1"],
    }


@pytest.mark.parametrize(
    ("content", "message"), [('{"kind": 1}\n{"kind": \n', "line 2 of"), ("[1, 2]", "is no table")]
)
def test_broken_json_is_refused_with_its_place(content, message):
    Path("t.jsonl").write_text(content)
    with pytest.raises(ValueError, match=message):
        source_of("t.jsonl")


def test_a_folder_keeps_linked_rows_its_index_and_its_subfolders_names():
    rows = ROWS.rename_axis("order")
    for folder, part in ("parts/zip=007", rows[:100]), ("elsewhere", rows[100:]):
        Path(folder).mkdir(parents=True)
        part.to_parquet(f"{folder}/0.parquet")
    Path("parts/zip=10").symlink_to("../elsewhere")
    expected = rows.reset_index().assign(zip=["007"] * 100 + ["10"] * 130)
    assert both_ways(source_of("parts")).cells.to_dict("list") == expected.to_dict("list")
    Path("parts/again").symlink_to("../elsewhere")
    with pytest.raises(ValueError, match="Remove the link"):
        source_of("parts")


def test_tensors_pass_through_and_no_note_hides_added_columns_from_spark():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((230, 2, 2)))
    notes = {b"org.apache.spark.sql.parquet.row.metadata": b"{}", b"licence": b"CC0"}
    table = pa.table(ROWS).append_column("tensor", tensors).replace_schema_metadata(notes)
    parquet.write_table(table, "t.parquet")
    source = source_of("t.parquet")
    write_table(Path("o.parquet"), source.layout, (p.cells.assign(n=1) for p in source.pieces()))
    written = parquet.read_table("o.parquet")
    assert written["tensor"].equals(table["tensor"])
    assert written.schema.metadata == {b"licence": b"CC0"}


def labelled(rows):
    return lambda piece: (piece.rows.isin(rows), piece.rows.isin([]))


def test_a_sample_has_the_rows_to_keep_with_the_whole_tables_cells():
    ROWS.to_csv("t.csv", index=False)
    source, keep = source_of("t.csv"), pd.Index([2, 150, 231])
    sample, left_out = source.sample(labelled(keep), 50, seed=0)
    assert (len(sample.rows), left_out.rows, keep.isin(sample.rows).all()) == (53, 177, True)
    pd.testing.assert_frame_equal(sample.cells, source.whole().cells.loc[sample.rows])


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_limits_hold_for_what_is_held_at_once(name, monkeypatch):
    ROWS.to_csv("t.csv"), ROWS.to_parquet("t.parquet")
    ROWS.to_json("t.jsonl", orient="records", lines=True)
    monkeypatch.setattr(limits, "MAX_ROWS", 150)
    source = source_of(name)
    assert sum(len(piece.rows) for piece in source.pieces()) == 230
    for read in source.whole, lambda: source.sample(labelled([]), 200, seed=0):
        with pytest.raises(ValueError, match="the limit is 150"):
            read()
    monkeypatch.setattr(limits, "MAX_COLUMNS", 1)
    with pytest.raises(ValueError, match="the limit is 1\\."):
        source_of(name)


@pytest.mark.parametrize(
    "headings", [['How big?,"What, if known?"', '{"id":1},'], ["in cm,"]], ids=["survey", "units"]
)
def test_more_header_rows_are_named_and_can_be_skipped(headings):
    header, body = ROWS.to_csv(index=False).split("\n", 1)
    Path("t.csv").write_text("\n".join([header, *headings, body]))
    rows = range(2, 2 + len(headings))
    with pytest.raises(ValueError, match=f"--skip-rows {' '.join(map(str, rows))}\\."):
        source_of("t.csv")
    table = both_ways(source_of("t.csv", skip_rows=rows))
    assert table.text("kind").tolist() == ROWS["kind"].tolist()


def test_headings_over_categories_are_named_too():
    Path("t.csv").write_text("a,b,kind\nHow?,Why?,Which?\n" + "yes,no,ash\nno,often,elm\n" * 20)
    with pytest.raises(ValueError, match="--skip-rows 2\\."):
        source_of("t.csv")


def test_a_first_row_is_no_heading_if_later_rows_are_like_it():
    ROWS.assign(size=["PC 17", 3, 4, 5, 6] * 46).to_csv("t.csv", index=False)
    assert len(source_of("t.csv").whole().rows) == 230


def test_a_slip_in_the_first_row_is_no_heading():
    ROWS.assign(size=["about 3", *ROWS["size"][1:]]).to_csv("t.csv", index=False)
    assert len(source_of("t.csv").whole().rows) == 230


def test_a_sheet_says_what_it_hides_and_what_it_has_not_calculated():
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        ROWS[:5].assign(secret=1, twice="=2*A2").to_excel(book, sheet_name="s", index=False)
        book.sheets["s"].column_dimensions["C"].hidden = True
    with pytest.warns(DataWarning, match="formulas in column 'D' of sheet 's' have no stored"):
        assert source_of("t.xlsx").layout.hidden == ["secret"]


def test_a_stray_cell_past_the_limit_of_a_sheet_is_refused_at_once():
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        ROWS[:5].to_excel(book, sheet_name="s", index=False)
        book.sheets["s"]["XFD1000000"] = "."
    with pytest.raises(ValueError, match="reach row 1,000,000 and column 16,384"):
        source_of("t.xlsx")
