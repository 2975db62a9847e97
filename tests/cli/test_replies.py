"""The files of --next, filled in and saved as people do it, and read back by --answers."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nebc_bayes import DataWarning
from tests.cli.files import write_result
from tests.cli.questions import ask_about

N = np.arange(12)
TABLE = pd.DataFrame(
    {
        "tag": [f"{n * 7:03}" for n in N],
        "height": [f"{n}.50" for n in N],
        "seen": [f"2024-01-{n + 13}" for n in N],
        "note": [f"=leans, {n}° to the; east" for n in N],
        "species": ["ash", "elm", *[""] * 10],
    }
)
ROWS, GIVEN = pd.Index([9, 4, 12, 6]), ["frêne", "elm", "ash", ""]
EXPECTED = {"000": "ash", "007": "elm", "049": "frêne", "014": "elm", "070": "ash"}
CELLS, LINES = ["tag", "height", "seen", "note"], st.permutations([0, 1, 2, 3])
pytestmark = pytest.mark.filterwarnings("ignore:.*(would run as formulas|another whole number)")


@pytest.fixture
def asked(read):
    ask_about("ask.csv", read(TABLE.to_csv(index=False)), ROWS)
    return pd.read_csv("ask.csv", dtype=str).assign(species=GIVEN)


@pytest.fixture
def answer(read):
    def answer(*frames, table=TABLE):
        names = [f"ask{n}.csv" for n in range(len(frames))]
        for frame, name in zip(frames, names, strict=True):
            frame.to_csv(name, index=False)
        return read(table.to_csv(index=False), "--answers", *names)

    return answer


def labels_by_tag(data):
    tags = data.table.text("tag").str.zfill(3)
    return {tags[row]: label for row, label in data.labels.dropna().items()}


def resaved(frame):
    """As a spreadsheet rewrites codes, numbers and dates."""
    seen = pd.to_datetime(frame["seen"]).dt.strftime("%m/%d/%Y")
    return frame.assign(
        tag=frame["tag"].astype(int), height=frame["height"].astype(float), seen=seen
    )


def test_the_file_has_the_tables_columns_and_no_label(asked):
    written = pd.read_csv("ask.csv", dtype=str)
    assert list(written) == [*TABLE, "nebc_row", "nebc_asked"]
    assert written["tag"].tolist() == ["049", "014", "070", "028"]
    assert written["species"].isna().all()


SAVES = {
    "a.csv": lambda f, name: f.to_csv(
        name, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "b.csv": lambda f, name: resaved(f).to_csv(name, index=False, sep=";", decimal=","),
    "c.txt": lambda f, name: f.to_csv(name, index=False, sep="\t", encoding="utf-16"),
    "d.xlsx": lambda f, name: resaved(f).to_excel(name, index=False, startrow=2, startcol=1),
    "i.csv": lambda f, name: f.assign(seen="").to_csv(name, index=False),
    "j.xlsx": lambda f, name: f.to_excel(name, index=False),
    "k.jsonl": lambda f, name: f.to_json(name, orient="records", lines=True),
    "e.parquet": lambda f, name: f.to_parquet(name),
    "f.csv": lambda f, name: f.iloc[:, -3:].rename(columns=str.upper).to_csv(name),
    "g.csv": lambda f, name: resaved(f).drop(columns="nebc_row").to_csv(name, index=False),
    "h.csv": lambda f, name: f[["tag", "species"]].assign(why="bark").to_csv(name, index=False),
}


@pytest.mark.parametrize("name", SAVES)
def test_answers_come_back_however_they_were_saved(asked, read, name):
    SAVES[name](asked[::-1], name)
    data = read(None, "--answers", name)
    assert labels_by_tag(data) == EXPECTED
    assert data.replies.skipped.tolist() == [6]
    assert "Answers: 3 rows labelled, 1 skipped; new class 'frêne'" in data.account()


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations(N), st.permutations(list(TABLE)), st.permutations(range(4)), st.booleans())
def test_no_order_of_rows_columns_or_files_matters(asked, answer, rows, columns, lines, resave):
    table = TABLE.iloc[list(rows)][list(columns)]
    data = answer(
        asked.iloc[lines[:3]], asked.iloc[lines[2:]], table=resaved(table) if resave else table
    )
    assert labels_by_tag(data) == EXPECTED


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_whole_rows_may_be_sorted_trimmed_and_saved_again(asked, read, data):
    lines = (resaved(asked) if data.draw(st.booleans()) else asked).iloc[data.draw(LINES)]
    lines = lines.drop(columns=list(data.draw(st.sets(st.sampled_from(CELLS)))))
    name = data.draw(st.sampled_from(["a.csv", "c.txt", "e.parquet", "j.xlsx", "k.jsonl"]))
    SAVES[name](lines, name)
    assert labels_by_tag(read(None, "--answers", name)) == EXPECTED


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_columns_that_were_sorted_apart_are_refused(asked, answer, data):
    lines = resaved(asked) if data.draw(st.booleans()) else asked.copy()
    moved = data.draw(
        st.lists(st.sampled_from([*CELLS, "nebc_row"]), min_size=1, max_size=4, unique=True)
    )
    moved += ["species"] * data.draw(st.booleans())
    order = data.draw(LINES.filter(lambda order: order != sorted(order)))
    lines[moved] = lines[moved].iloc[order].set_axis(lines.index)
    with pytest.raises(ValueError, match="only some columns are sorted"):
        answer(lines)


@pytest.mark.parametrize(
    ("written", "saved"),
    [
        ("{}.25%", "0.{}25"),
        ("€ 1,2{}.50", "12{}.5"),
        ("1.2{},5", "12{}.5"),
        ("{}.5 kg", "{}.5"),
        ("{}.4321", "{}.4"),
        ("2024-01-{} 15:07:31", "1/{}/2024 3:07 PM"),
        ("2024-01-{}", "{}-Jan-24"),
    ],
)
def test_a_cell_agrees_with_itself_as_a_spreadsheet_saves_it(read, answer, written, saved):
    table = pd.DataFrame({"cell": [written.format(n) for n in N + 13], "species": TABLE["species"]})
    ask_about("ask.csv", read(table.to_csv(index=False)), ROWS)
    lines = pd.read_csv("ask.csv").assign(cell=[saved.format(n) for n in ROWS + 11], species="ash")
    assert answer(lines, table=table).replies.labels.index.equals(ROWS)
    with pytest.raises(ValueError, match="only some columns are sorted"):
        answer(lines.assign(cell=lines["cell"].to_numpy()[::-1]), table=table)


def test_the_answer_of_a_deleted_row_does_not_go_to_a_row_like_it(read, answer):
    table = TABLE.assign(town=[f"town {n // 2}" for n in N])
    ask_about("ask.csv", read(table.to_csv(index=False)), ROWS)
    lines = pd.read_csv("ask.csv").drop(columns=CELLS).assign(species=GIVEN)
    with pytest.warns(DataWarning, match="Row 2 of ask0.csv matches no single row"):
        assert answer(lines, table=table.drop(7)).labels.count() == 4


@pytest.mark.parametrize("flags", [[], ["--sample", "2"]])
def test_a_list_of_long_identifiers_finds_its_rows_by_the_exact_name(read, flags):
    ids = [str(1234567890123456000 + 7 * n) for n in N]
    pd.DataFrame({"id": range(6), "ID": ids[6:], "species": "elm"}).to_csv("own.csv", index=False)
    table = TABLE.assign(ID=ids).to_csv(index=False)
    assert read(table, "--answers", "own.csv", *flags).replies.labels.index.tolist() == [*N[6:] + 2]


def test_answers_on_equal_rows_all_count_after_the_table_is_sorted(read, answer):
    table, files = pd.DataFrame({"site": ["north", "south"] * 6, "species": ""}), []
    for rows in [2, 3, 4, 5], [8, 9, 12, 13]:
        data = read(table.to_csv(index=False), "--next", "ask.csv")
        ask_about("ask.csv", data, pd.Index(rows), audit=True)
        files.append(pd.read_csv("ask.csv").assign(species=["ash", "elm"] * 2))
    labels = answer(*files, table=table.sort_values("site")).labels
    assert (labels.iloc[:6].eq("ash").sum(), labels.iloc[6:].eq("elm").sum()) == (4, 4)


def test_an_answer_takes_the_tables_spelling_of_a_number(asked, answer):
    table = TABLE.assign(species=["1.0", "2.0", *[""] * 10])
    labels = answer(asked.assign(species=[1, 2, 1, 2]), table=table).labels
    assert labels.value_counts().to_dict() == {"1.0": 3, "2.0": 3}


def test_losing_how_the_rows_were_picked_is_warned_of(asked, answer):
    with pytest.warns(DataWarning, match="lacks its nebc_asked"):
        assert len(answer(asked.drop(columns="nebc_asked")).replies.chosen) == 3


def test_a_table_may_gain_rows_and_gain_or_lose_columns(asked, answer):
    table = pd.concat([TABLE[5:6].assign(tag="999"), TABLE]).assign(soil=1).drop(columns="note")
    assert labels_by_tag(answer(asked, table=table)) == EXPECTED


def test_an_answer_is_never_given_to_the_row_that_took_its_place(asked, answer):
    with pytest.warns(DataWarning, match="Row 2 of ask0.csv matches no single row of the table"):
        labels = labels_by_tag(answer(asked, table=TABLE.drop(7)))
    assert labels == {tag: label for tag, label in EXPECTED.items() if tag != "049"}


def test_copies_of_a_row_keep_their_own_answers(read, answer):
    table = TABLE.iloc[[0, 1, 2, 2, 2]].drop(columns=["note", "tag"])
    ask_about("ask.csv", read(table.to_csv(index=False)), pd.Index([6, 4]), audit=True)
    data = answer(pd.read_csv("ask.csv").assign(species=["ash", "elm"]), table=table)
    assert data.labels.tolist() == ["ash", "elm", "elm", None, "ash"]
    assert sorted(data.replies.audited) == [4, 6]


def test_what_cannot_be_settled_is_refused_with_its_place(asked, answer):
    crossed = asked.assign(nebc_row=asked["nebc_row"].to_numpy()[::-1])
    for frames, table, message in [
        ([asked, asked.assign(species="ash")], TABLE, "'elm' in row 3 of ask0.csv but 'ash' in"),
        ([asked], TABLE.assign(species="ash"), "'ash' in row 4 of the table but 'elm' in row 3"),
        ([asked], TABLE.assign(height=N + 0.25), "No row of ask0.csv is in the table"),
        ([crossed], TABLE, "only some columns are sorted"),
        ([asked.drop(columns="species")], TABLE, "ask0.csv: There is no column 'species'"),
    ]:
        with pytest.raises(ValueError, match=message):
            answer(*frames, table=table)


def test_a_file_that_was_not_filled_in_is_warned_of(asked, answer):
    with pytest.warns(DataWarning, match="ask0.csv has no answer"):
        answer(asked.assign(species=""))


def test_an_audit_with_gaps_is_warned_of(asked, answer):
    with pytest.warns(DataWarning, match="1 of the 4 rows of the audit have no answer"):
        answer(asked.assign(nebc_asked="audit"))


@pytest.mark.parametrize(
    ("suffix", "given", "expected"),
    [("parquet", "3", [1, 2, 3]), ("parquet", "03", ["1", "2", "03"]), ("xlsx", "3", [1, 2, 3])],
)
def test_answers_join_a_column_of_numbers_in_its_type_if_they_can(read, suffix, given, expected):
    def save(frame, name):
        frame.to_parquet(name) if suffix == "parquet" else frame.to_excel(name, index=False)

    def load(name):
        if suffix == "parquet":
            return pd.read_parquet(name)
        return pd.DataFrame(list(openpyxl.load_workbook(name).active.values)).T.set_index(0).T

    table, ask, out = (f"{stem}.{suffix}" for stem in ("table", "ask", "out"))
    save(pd.DataFrame({"height": [0.1, 2, 1 / 3], "species": pd.array([1, 2, None])}), table)
    data = read(None, name=table)
    ask_about(ask, data, data.labels.index[2:])
    save(load(ask).assign(species=given), ask)
    data = read(None, "--answers", ask, name=table)
    write_result(out, data)
    assert load(out)["species"].tolist() == expected
