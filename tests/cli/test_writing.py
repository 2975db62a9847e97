import csv

import openpyxl
import pandas as pd
import pytest

from nebc_bayes import DataWarning
from nebc_bayes.io import xlsx
from tests.cli.files import write_result

TEXTS = ["=1+1", "@home", "+1-555-0100", "-x", "007", 'two\nlines, "quoted"']
TABLE = pd.DataFrame(
    {"=note": TEXTS, "height": ["-1.50", "2", "3", "4", "5", "6"], "species": ["=ash", "élm"] * 3}
).to_csv(index=False)


def write(data, name):
    return write_result(name, data, confidence=0.75)


def rows_of(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_text_files_keep_cells_as_written_and_disarm_formulas(read, name, delimiter):
    with pytest.warns(DataWarning, match="formulas in column '=note', 'species', 'predicted'"):
        path = write(read(TABLE), name)
    rows = rows_of(path, delimiter)
    assert [row[0] for row in rows] == ["'" + text for text in ["=note", *TEXTS[:4]]] + TEXTS[4:]
    assert rows[1][1:] == ["-1.50", "'=ash", "'=ash", "0.75", "False", "False"]
    assert path.read_bytes().startswith("\ufeff".encode())  # or Excel would garble élm


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(read):
    sheet = openpyxl.load_workbook(write(read(TABLE), "out.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=note", *TEXTS]
    ]
    assert [cell.value for cell in sheet[2]][1:] == [-1.5, "=ash", "=ash", 0.75, False, False]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx", "out.parquet"])
@pytest.mark.filterwarnings("ignore:.*would run as formulas")
def test_an_output_read_again_is_the_input_and_its_answers_are_replaced(read, name):
    first = read(TABLE)
    write(first, name)
    second = read(None, name=name)
    assert second.features.to_numpy().tolist() == first.features.to_numpy().tolist()
    assert second.labels.tolist() == first.labels.tolist()
    header = rows_of(write(second, "again.csv"))[0]
    assert header[1:] == ["height", "species", "predicted", "confidence", "unreached", "far"]


def test_semicolons_and_decimal_commas_are_kept(read):
    path = write(read("height;species\n1,5;ash\n2;elm\n"), "out.csv")
    assert rows_of(path, ";")[1] == ["1,5", "ash", "ash", "0,75", "False", "False"]


def test_a_row_without_an_answer_is_kept_in_its_place(read):
    with pytest.warns(DataWarning, match="Row 3 has no value"):
        rows = rows_of(write(read("id,height,species\na,1.5,ash\nb,,\nc,2,elm\n"), "out.csv"))
    assert [(row[0], row[3]) for row in rows[1:]] == [("a", "ash"), ("b", ""), ("c", "elm")]


def test_the_users_own_column_is_not_overwritten(read):
    data = read("confidence,species\n0.5,ash\n0.25,elm\n")
    with pytest.warns(DataWarning, match="the answer is in 'nebc_confidence'"):
        result = pd.read_csv(write(data, "out.csv"))
    assert result.loc[0, ["confidence", "nebc_confidence"]].tolist() == [0.5, 0.75]


def test_a_cell_that_a_sheet_would_cut_is_refused(read):
    data = read(TABLE.replace("007", "x" * 40_000))
    with pytest.raises(ValueError, match="32,767 characters a cell"):
        xlsx.check_fits([data.table.cells], 2)
