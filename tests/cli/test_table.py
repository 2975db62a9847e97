"""One table, saved as people save it."""

import unicodedata
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from nebc_bayes import DataWarning
from nebc_bayes.io import table as limits
from tests.cli.files import read_table

ROWS = [
    ["tag", "height", "mass", "species"],
    ["T1", 1.5, 1200.5, "frêne"],
    ["T2", -2.25, 980.25, None],
    ["T3", 3.5, 1500.75, "elm"],
    ["T4", 4.75, 2100.5, None],
]
CSV = "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in ROWS)
EUROPEAN = CSV.replace(",", ";").replace(".", ",")


def assert_is_the_table(data):
    assert data.features.to_numpy().tolist() == [row[1:3] for row in ROWS[1:]]
    assert data.labels.tolist() == [row[3] for row in ROWS[1:]]


def save_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("table.xlsx")


VARIANTS = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u202f200"),
    "thousands commas": CSV.replace("1200.5", '"1,200.5"'),
    "minus sign": CSV.replace("-", "−"),
    "bracketed negative": CSV.replace("-2.25", "(2.25)"),
    "currency": CSV.replace("980.25", "€ 980.25"),
    "per cent": CSV.replace(",1.5,", ",150%,"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "title": "Trees, spring survey\n\n" + CSV,
    "title naming the label": "species\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,\n"),
    "letter case": CSV.replace("species", "SPECIES"),
    "spaces": CSV.replace(",", " ,\xa0 "),
    "spaces around quotes": CSV.replace(",1200.5", ', "1,200.5" '),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "trailing delimiter below the header": CSV.replace("\n", ",\n").replace("species,", "species"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_variants_give_the_same_table(read, variant):
    assert_is_the_table(read(VARIANTS[variant]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.encode("cp1252"), "read as Windows-1252"),
        (CSV + "Total,7.5,5782,\n", "Row 6 was taken for a note"),
        (f"```csv\n{CSV}```\n", "Row 7 was taken for a note"),
        (CSV + "Measured in May\n", "Row 6 was taken for a note"),
        (CSV.replace("T3", "tag,height,mass,species\nT3"), "Row 4 was taken for a note"),
        (CSV.replace("T3", "T9,,n/a,\nT3"), "Row 4 has no value in any feature"),
        (CSV.replace("980.25,", "980.25"), "Row 3 has fewer cells"),
    ],
    ids=["cp1252", "total", "fence", "note", "second header", "no values", "short row"],
)
def test_a_guess_is_announced(read, content, message):
    with pytest.warns(DataWarning, match=message):
        assert_is_the_table(read(content))


def test_valid_utf8_is_never_taken_for_another_encoding(read):
    rows = (f"T{n},−{n}.5,−0.{n}1,{'Nörd' if n % 2 else 'Süd'}\n" for n in range(14))
    data = read("tag,height,mass,species\n" + "".join(rows))
    assert set(data.labels) == {"Nörd", "Süd"}


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CSV.encode("mac_roman"), ["--encoding", "mac-roman"]),
        (CSV.encode("utf-8-sig"), ["--encoding", "utf-8-sig"]),
        *((CSV.encode("utf-8-sig"), ["--encoding", n]) for n in ("utf_8_sig", "UTF8")),
        *((CSV.encode("cp1252"), ["--encoding", n]) for n in ("Windows 1252", "cp1252")),
        (CSV.encode("utf-16-be"), ["--encoding", "UTF-16BE"]),
        (CSV.replace(",", ":"), ["--delimiter", ":"]),
        (CSV.replace(",", "§"), ["--delimiter", "§"]),
        (CSV.replace(",", "   "), ["--delimiter", " "]),
    ],
)
def test_flags_say_how_to_read(read, content, flags):
    assert_is_the_table(read(content, *flags))


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_an_ambiguous_number_is_not_guessed(read, cell):
    content = f"mass;species\n{cell};ash\n5;elm\n"
    with pytest.raises(ValueError, match=f"'{cell}' in row 2 of column 'mass' could be.*decimal="):
        read(content)
    readings = {mark: read(content, "--decimal", mark).features["mass"][2] for mark in ".,"}
    assert readings.pop(cell[1]) == 1.234
    assert list(readings.values()) == [1234]


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b;species\n1.234;0,5;ash\n5;2;elm\n").features["a"].tolist() == [1234, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CSV.replace(",", ":"), "give --delimiter"),
        (CSV.splitlines()[0], "header but no rows"),
        (CSV.replace("species", "specis"), "Did you mean 'specis'"),
        (CSV.replace("tag", "species"), "More than one column"),
        (CSV.replace("1.5,", "1,5,"), "Row 2 has more cells"),
        (CSV.replace("-2.25", "-2,25"), "Row 3 has more cells"),  # the extra cell is empty
        (CSV.replace("T1", "x" * 200_000).replace("-2.25", "-2,25"), "Row 3 has more cells"),
        (CSV + "T5,1,2,\n" * 150 + "T6,1,2,,3\n", "Row 156 has more cells"),
        (CSV.replace("3.5", "about 3"), "'about 3' in row 4 of column 'height'"),
        (CSV.replace("3.5", "1e999"), "not a finite number"),
        (CSV.replace("3.5", '"3,5"'), "row 4 .* another decimal mark"),
        (CSV.replace("T2", '"T2'), "Close every quotation mark"),
        (CSV.replace("T1", '"T1').replace("T3", 'T3"'), "one cell of several rows"),
        (CSV.encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "sheets",
    [
        {"trees": ROWS},
        {"trees": [["Spring survey"], [], *([None, *row] for row in ROWS)]},
        {"notes": [["by", "when"], ["Ada", "May"]], "trees": ROWS},
        {"trees": [ROWS[0], *([t, str(h).replace(".", ","), m, s] for t, h, m, s in ROWS[1:])]},
    ],
    ids=["plain", "offset under a title", "second sheet", "numbers as text"],
)
def test_workbooks_give_the_same_table(read, sheets):
    save_workbook(**sheets)
    assert_is_the_table(read(None, name="table.xlsx"))


def test_rival_sheets_need_a_choice(read):
    save_workbook(old=ROWS[:3], new=ROWS)
    with pytest.raises(ValueError, match="'old' or sheet 'new'. Choose with --sheet"):
        read(None, name="table.xlsx")
    with pytest.raises(ValueError, match="no sheet 'newer'"):
        read(None, "--sheet", "newer", name="table.xlsx")
    assert_is_the_table(read(None, "--sheet", "New", name="table.xlsx"))


def test_parquet_gives_the_same_table_and_keeps_its_index(read):
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("tag").to_parquet("table.parquet")
    data = read(None, name="table.parquet")
    assert_is_the_table(data)
    assert data.left_out == {"tag": "identifier"}


@pytest.mark.parametrize(("name", "kind"), [("t.xlsx", "a workbook"), ("t.parquet", "Parquet")])
def test_a_misnamed_file_is_refused(read, name, kind):
    with pytest.raises(ValueError, match=f"cannot be read as {kind}"):
        read(CSV, name=name)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx", "table.parquet"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_BYTES"])
def test_limits_hold_in_every_format(read, monkeypatch, name, limit):
    save_workbook(trees=ROWS)
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_parquet("table.parquet")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match="the limit is 3"):
        read(CSV if name == "table.csv" else None, name=name)


@pytest.mark.parametrize("position", range(5))
@pytest.mark.parametrize("note", ["Unit 2, Block 10,\nOld Town, North", "Address:\na, b, c, d, e"])
def test_a_quoted_cell_may_hold_commas_and_line_breaks(read, position, note):
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    table.insert(position, "note", ["", note, "", ""])
    data = read(table.to_csv(index=False), "--ignore", "note")
    assert_is_the_table(data)
    assert data.table.cells["note"].tolist() == ["", note, "", ""]


def test_stray_quotes_among_words_alone_are_warned_of():
    Path("t.csv").write_text('a,b,species\n"red,big,ash\nblue",small,elm\nred,small,ash\n')
    with pytest.warns(DataWarning, match="Row 2 has a quoted cell whose lines could each be a row"):
        assert len(read_table(Path("t.csv"), ["species"]).cells) == 2


@pytest.mark.parametrize("name", ["table.csv", "titled.csv", "table.xlsx"])
def test_without_a_header_columns_are_named_by_position(name):
    body = CSV.partition("\n")[2]
    Path("table.csv").write_text(body, encoding="utf-8")
    Path("titled.csv").write_text("sep=,\nTrees\n" + body, encoding="utf-8")
    save_workbook(trees=ROWS[1:])
    table = read_table(Path(name), ["4"], header=False)
    assert list(table.layout.titles.values()) == list(table.cells) == ["1", "2", "3", "4"]
    assert table.cells.astype(str).replace("None", "").to_numpy().tolist() == [
        line.split(",") for line in body.splitlines()
    ]


@pytest.mark.parametrize("label", ["3", "ash", "species"])
@pytest.mark.parametrize("first", ["1.5", "3"])
def test_a_row_of_data_is_never_taken_for_the_header(read, label, first):
    with pytest.raises(ValueError, match="--no-header"):
        read(f"0.5,2.5,ash\n{first},0.25,elm\n4.5,1.5,ash\n", label=label)


@pytest.mark.parametrize("header", ["0,1,2", "1,2,3", "2019,2021,2024", "400.5,401,species"])
def test_a_header_may_be_made_of_numbers(read, header):
    data = read(f"{header}\n0.5,2.5,0\n1.5,0.25,1\n4.5,1.5,0\n", label=header.split(",")[2])
    assert data.labels.tolist() == ["0", "1", "0"]


PROSE = ["Fast, small, free", "A viewer; for images", 'The "best" one, they say', "plain", "x, y"]


@pytest.mark.parametrize("quoted", [False, True])
def test_a_file_may_be_one_column_of_prose(quoted):
    content = pd.DataFrame({"text": PROSE}).to_csv(index=False)
    Path("t.csv").write_text(content if quoted else "\n".join(["text", *PROSE]))
    assert read_table(Path("t.csv"), ["kind"]).cells["text"].tolist() == PROSE


@pytest.mark.parametrize("ending", ["", "\t\t"])
def test_unlabelled_prose_is_neither_split_nor_taken_for_notes(ending):
    rows = ["text\tempty\tkind", "one, two\t\tash", *(f"row {n}, more{ending}" for n in range(5))]
    Path("t.tsv").write_text("\n".join(rows))
    assert read_table(Path("t.tsv"), ["kind"]).text("kind").tolist() == ["ash", *[""] * 5]


@pytest.mark.parametrize(
    "note", ["plain", "x" * 300, "two\r\nlines"], ids=["plain", "long", "CR LF"]
)
def test_the_end_of_a_batch_changes_no_cell(monkeypatch, note):
    notes = [f"{n}{note}" for n in range(210)]
    pd.DataFrame({"note": notes, "kind": "a"}).to_csv("t.csv", index=False, lineterminator="\r\n")
    for lines in 100, 101:  # One of them ends within a quoted cell.
        monkeypatch.setattr("nebc_bayes.io.reader.ROWS", lines)
        found = read_table(Path("t.csv"), ["kind"]).cells["note"]
        assert found.to_dict() == dict(enumerate(notes, 2))
