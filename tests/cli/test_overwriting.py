"""No file that may hold somebody's work is overwritten. The files at hand are those of 0.2."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from nebc_bayes.cli import asking
from nebc_bayes.io import reader
from nebc_bayes.io.overwriting import work_in
from nebc_bayes.io.row_keys import TableRows

FIT = ["fit", "table.csv", "--label", "species"]
pytestmark = pytest.mark.filterwarnings("ignore:The formulas in column")  # "=south, low"
ANSWERS = ["--answers", "ask1.csv", "ask2.xlsx", "audit.parquet"]


@pytest.fixture(autouse=True)
def files_of_the_release(in_an_empty_folder):
    shutil.copytree(Path(__file__).parents[1] / "data/answers-0.2", ".", dirs_exist_ok=True)


def edit(name, change):
    change(pd.read_csv(name, dtype=str)).to_csv(name, index=False)


def test_the_releases_answers_reach_their_rows(read):
    edit("table.csv", lambda table: table[::-1])
    data = read(None, *ANSWERS)
    odd = data.table.text("tag").astype(int) % 2
    assert (data.labels.count(), len(data.replies.audited)) == (12, 4)
    assert data.labels.dropna().equals(odd.map({0: "ash", 1: "elm"})[data.labels.notna()])


def with_remark(name):
    lines = Path(name).read_text("utf-8").splitlines()
    Path(name).write_text("\n".join([*lines[:2], lines[2] + ",unsure", *lines[3:]]), "utf-8")


WORK = {
    "answers": lambda name: None,
    "no key": lambda name: edit(name, lambda f: f.drop(columns=["nebc_row", "nebc_asked"])),
    "label renamed": lambda name: edit(name, lambda f: f.rename(columns={"species": "mine"})),
    "label beside": lambda name: edit(name, lambda f: f.assign(species="", mine=f["species"])),
    "remark": lambda name: (edit(name, lambda f: f.assign(species="")), with_remark(name)),
    "label in a feature": lambda name: edit(name, lambda f: f.assign(species="", site="elm")),
    "label in our column": lambda name: edit(name, lambda f: f.assign(species="", nebc_asked="e")),
    "unreadable": lambda name: Path(name).write_bytes(b"\0\xff" * 50),
    "another table": lambda name: Path(name).write_text("a,b\n1,2\n"),
}


@pytest.mark.parametrize("work", WORK)
def test_work_in_a_file_of_questions_is_kept_unless_forced(run, work):
    WORK[work]("ask1.csv")
    before = Path("ask1.csv").read_bytes()
    for flag in "--next", "--out", "--report", "--save":
        done = run(*FIT, "--answers", "ask2.xlsx", "audit.parquet", flag, "ask1.csv")
        assert f"{flag} would overwrite ask1.csv" in done.err
    assert Path("ask1.csv").read_bytes() == before
    assert run(*FIT, "--next", "ask1.csv", "--force").code == 0
    assert pd.read_csv("ask1.csv")["species"].isna().all()


def test_questions_that_nobody_has_touched_are_replaced_without_the_cache(run):
    edit("ask1.csv", lambda asked: asked.assign(species="")[::-1])
    assert run(*FIT, "--next", "ask1.csv", "--dry-run").code == 0


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (lambda f: f, None),
        (lambda f: f.sort_values("confidence").drop(columns="far"), None),
        (lambda f: f.assign(species=f["predicted"]), "holds labels that this run lacks"),
        (lambda f: f.assign(species=f["species"].replace("elm", "oak")), "holds labels"),
        (lambda f: f.assign(predicted="elm"), "corrections in the column 'predicted'"),
        (lambda f: f.drop(columns="confidence").assign(predicted="elm"), "corrections"),
        (lambda f: f.assign(checked="yes"), "is not as this program wrote it"),
    ],
)
def test_an_earlier_output_is_replaced_only_if_nobody_worked_in_it(run, change, refusal):
    edit("result.csv", change)
    done = run(*FIT, *ANSWERS, "--out", "result.csv", "--dry-run")
    assert refusal in done.err if refusal else done.code == 0


def test_answers_that_are_saved_during_the_run_are_kept(run, monkeypatch):
    def meanwhile(*_):
        shutil.copy("ask1.csv", "ask.csv")
        return pd.Index([2])

    monkeypatch.setattr(asking, "rows_to_ask", meanwhile)
    assert "would overwrite ask.csv" in run(*FIT, "--next", "ask.csv").err
    assert Path("ask.csv").read_bytes() == Path("ask1.csv").read_bytes()


def test_labellers_do_not_get_hidden_columns(run):
    with pd.ExcelWriter("table.xlsx", engine="openpyxl") as book:
        pd.read_csv("table.csv").to_excel(book, sheet_name="s", index=False)
        book.sheets["s"].column_dimensions["D"].hidden = True
    done = run("fit", "table.xlsx", "--label", "species", "--next", "ask.csv")
    assert "hidden column 'site' is left out of ask.csv" in done.err
    assert "site" not in pd.read_csv("ask.csv")
    edit("ask.csv", lambda asked: asked.assign(species=["ash", "elm"] * 10))
    done = run("fit", "table.xlsx", "--label", "species", "--answers", "ask.csv", "--dry-run")
    assert "Answers: 20 rows labelled" in done.out


@pytest.mark.parametrize("copies", [1, 2])
def test_checking_a_long_output_reads_the_table_no_more_often(monkeypatch, copies):
    monkeypatch.setattr(reader, "ROWS", 200)

    def check(rows, in_the_table=copies):
        table = pd.DataFrame({"x": range(rows)})
        table.loc[table.index.repeat(in_the_table)].to_csv("long.csv", index=False)
        output = table.loc[table.index.repeat(copies)].assign(entropy_evidence=0.5)
        output.to_csv("out.csv", index=False)
        pieces = Mock(side_effect=reader.open_table(Path("long.csv"), ["x"]).pieces)
        return work_in(Path("out.csv"), TableRows(pieces, ["x"]), ["a"]), pieces.call_count

    work, passes = check(200)
    assert work is None
    assert check(1_000) == (None, passes)
    assert (check(1_000, in_the_table=1)[0] is None) == (copies == 1)
