"""Answers reach their rows from a crowd's one file, and after the table was exported anew."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.asking import rows_to_ask
from nebc_bayes.observations.reading import read_observations
from tests.cli.questions import ask_about

TRUTH = np.array(["ash", "elm"] * 6)
TABLE = pd.DataFrame({"id": [f"T{n}" for n in range(12)], "height": np.arange(12) / 4, "days": 1.5})
ROWS, CELLS = pd.Index([2, 3, 6]), st.sampled_from(["ash", "elm", None])


def csv(table):
    return table.to_csv(index=False)


def answer(data):
    ask_about("ask.csv", data, ROWS)
    pd.read_csv("ask.csv").assign(species=TRUTH[ROWS - 2]).to_csv("ask.csv", index=False)


def answered(data):
    return dict(
        zip(data.table.text("id")[data.labels.dropna().index], data.labels.dropna(), strict=True)
    )


@pytest.mark.parametrize("flags", [[], ["--id", "id"]])
def test_with_an_identifier_no_other_cell_need_agree(read, flags):
    answer(read(csv(TABLE), "--next", "ask.csv", *flags))
    assert "height" in pd.read_csv("ask.csv")
    later = TABLE.assign(height=TABLE["height"][::-1].to_numpy(), days=2.5, new=0.5)[::-1]
    data = read(csv(later), "--answers", "ask.csv", "--id", "ID")
    assert answered(data) == {"T0": "ash", "T1": "elm", "T4": "ash"}


@pytest.mark.parametrize("cell", ["T0", ""])
def test_an_identifier_must_tell_every_row(read, cell):
    with pytest.raises(ValueError, match="'id' is no identifier.*row (2, )?13"):
        read(csv(TABLE.replace({"T11": cell})), "--id", "id", "--next", "ask.csv")


def test_new_votes_orphan_no_answer(read):
    answer(read(csv(TABLE.assign(model=TRUTH)), "--votes", "model"))
    data = read(csv(TABLE.assign(model=TRUTH[::-1])), "--votes", "model", "--answers", "ask.csv")
    assert data.labels.count() == 3


def test_a_key_that_takes_in_the_votes_still_finds_its_row(read):
    table = csv(TABLE.assign(model=TRUTH))
    answer(read(table, "--next", "ask.csv"))
    pd.read_csv("ask.csv")[["species", "nebc_row", "nebc_asked"]].to_csv("ask.csv", index=False)
    assert read(table, "--votes", "model", "--answers", "ask.csv").labels.count() == 3


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS), min_size=9, max_size=9), st.randoms())
def test_votes_are_the_same_wide_long_sampled_and_as_files(read, cells, random):
    wide = pd.DataFrame([("ash", "ash"), ("elm", "elm"), (None, None), *cells], columns=["u", "v"])
    long = wide.assign(id=TABLE["id"]).melt("id", var_name="who", value_name="species").dropna()
    long = long.sample(frac=1, random_state=random.randrange(99))
    long.rename(columns={"id": "Input.id", "species": "Answer.species"}).to_csv("crowd.csv")
    for name, own in long.groupby("who"):
        own[["id", "species"]].to_csv(f"{name}.csv", index=False)

    def said(votes, index):
        found = read_observations(
            None, len(index), index, classes=["ash", "elm"], votes=votes
        ).votes
        matrix = pd.DataFrame(found.said.toarray()[:, :4], index).reindex(
            range(2, 14), fill_value=0
        )
        return matrix.to_numpy().reshape(12, 2, 2)[:, found.sources.argsort()].tolist()

    expected = said(wide.to_numpy(), pd.RangeIndex(2, 14))
    for table, flags in (
        (TABLE.join(wide), ["--votes", "u", "v"]),
        (TABLE.join(wide), ["--votes", "v", "u", "--sample", "11"]),
        (TABLE, ["--answers", "crowd.csv", "--labeller-column", "who"]),
        (TABLE, ["--answers", "u.csv", "v.csv", "--labellers"]),
    ):
        data = read(csv(table), *flags)
        assert said(data.votes, data.labels.index) == expected


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ("id,who,species\nT0,u,ash\nT0,v,elm", ["--labellers"], "several answers.*'who'"),
        ("id,who,species\nT0,u,ash\nT1,,elm", ["--labeller-column", "who"], "Row 3.*no labeller"),
        ("id,species\nT0,ash", ["--labeller-column", "who"], "No file of --answers has"),
        ("item,species\nT0,ash", [], "no column in common.*'id'.*'item'"),
    ],
)
def test_a_crowds_file_that_cannot_be_read_says_why(read, lines, flags, message):
    Path("crowd.csv").write_text(lines)
    with pytest.raises(ValueError, match=message):
        read(csv(TABLE), "--answers", "crowd.csv", *flags)


@pytest.mark.filterwarnings("ignore:.*taken as different classes")
@pytest.mark.parametrize(
    ("name", "cell", "tags"), [("1.1", "1.10", []), ("1,2", "1,20", ["--tags", ","])]
)
def test_an_answer_is_not_merged_with_a_class_that_it_equals_as_a_number(read, name, cell, tags):
    Path("ask.csv").write_text(f'id,species\nT5,"{cell}"\n')
    data = read(csv(TABLE.assign(species=[name, *[None] * 11])), "--answers", "ask.csv", *tags)
    assert answered(data) == {"T0": name, "T5": cell}


def test_a_tag_that_is_left_open_is_asked_for_and_settled(read):
    table, flags = csv(TABLE.assign(species=["red;big?", "none", *["red"] * 10])), ["--tags", ";"]
    args = build_parser().parse_args(["fit", "table.csv", "--label", "species", *flags])
    assert rows_to_ask(args, read(table, *flags), None).tolist() == [2]
    Path("ask.csv").write_text("id,species\nT0,big;red\n")
    assert read(table, *flags, "--answers", "ask.csv").labels[2] == "big;red"
    Path("ask.csv").write_text("id,species\nT0,big\n")
    with pytest.raises(ValueError, match="conflict"):
        read(table, *flags, "--answers", "ask.csv")
