"""--order and --tags, through the loop, the audit, the report and a stored model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

GRADES = ["low", "middle", "high"]
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(150, 2)).round(3), columns=["x", "z"])
TABLE["side"] = rng.choice(["north", "south"], 150)
GRADE = pd.cut(TABLE["x"] + rng.normal(0, 0.3, 150), [-9, -0.5, 0.5, 9], labels=GRADES)
HAS = pd.DataFrame({"<up>": TABLE["z"] > 0, "right": TABLE["x"] > 0})
CELLS = HAS.apply(lambda row: "; ".join(rng.permutation(row.index[row])) or "None", axis=1)
FIT = ["fit", "table.csv", "--label", "label", "--num-samples", 25]
ALL = ["--out", "out.csv", "--report", "report.html", "--save", "model.nc"]


def write(labels):
    TABLE.assign(label=labels[:50]).to_csv("table.csv", index=False)


def answer(name, labels):
    asked = pd.read_csv(name)
    rows = asked[["x", "z"]].merge(TABLE.reset_index())["index"]
    asked.assign(label=labels[rows].to_numpy()).to_csv(name, index=False)
    assert rows.min() >= 50


def test_grades_keep_their_order_in_every_output(run):
    write(GRADE)
    fit = [*FIT, "--order", *GRADES]
    assert run(*fit, "--next", "audit.csv", "--audit", 10).code == 0
    answer("audit.csv", GRADE)
    done = run(*fit, "--answers", "audit.csv", *ALL, "--next", "ask.csv")
    assert done.code == 0
    assert sorted(GRADES, key=lambda name: done.out.index(f"  {name!r}: ")) == GRADES
    assert run("predict", "model.nc", "out.csv", "--out", "new.xlsx").code == 0
    for table in pd.read_csv("out.csv"), pd.read_excel("new.xlsx"):
        assert list(table.filter(regex="p_")) == [f"p_{name}" for name in GRADES]
        assert all(names in " | ".join(GRADES) for names in table["prediction_set"])
        assert (table["median"] == GRADE).mean() > 0.7
        assert not table.columns.str.startswith("nebc_").any()
    page = Path("report.html").read_text("utf-8").split("Class counts")[1]
    assert sorted(GRADES, key=lambda name: page.index(f"<td>{name}<")) == GRADES


def test_tags_go_through_the_loop_the_audit_and_a_stored_model(run):
    write(CELLS)
    fit = [*FIT, "--tags", ";"]
    assert "with the tags: '<up>'" in run(*fit, "--next", "ask.csv", "--batch", 5).out
    answer("ask.csv", CELLS)
    assert run(*fit, "--answers", "ask.csv", "--next", "audit.csv", "--audit", 10).code == 0
    answer("audit.csv", CELLS)
    done = run(*fit, "--answers", "ask.csv", "audit.csv", *ALL, "--by", "side")
    assert (done.code, done.err) == (0, "")
    assert "The difference from 'north'" in done.out
    assert "The 10 audited rows set the intervals" in done.out
    assert run("predict", "model.nc", "out.csv", "--out", "new.parquet").code == 0
    truth = HAS.apply(lambda row: ";".join(row.index[row]) or "none", axis=1)
    for table in pd.read_csv("out.csv"), pd.read_parquet("new.parquet"):
        assert (table["predicted"] == truth).mean() > 0.85
        assert list(table.filter(regex="p_")) == ["p_<up>", "p_right"]
    page = Path("report.html").read_text("utf-8")
    assert "<td>&lt;up&gt;</td><td>north</td>" in page
    assert "<up>" not in page


def test_tags_in_another_order_are_the_same_label(read):
    data = read("x,species\n1,a; b\n2,b;a\n3,NONE\n5,\n", "--tags", ";")
    assert data.labels.tolist() == ["a;b", "a;b", "none", None]


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (CELLS, [], "If a row can have several, use --tags"),
        (CELLS, ["--tags", ";", "--base", "logistic"], "--base does not combine with --tags"),
        (CELLS, ["--tags", ";", "--order", "a", "b"], "not allowed with"),
        (GRADE, ["--order", "low", "high"], "'middle', which --order does not"),
    ],
)
def test_mistakes_name_their_remedy(run, labels, flags, message):
    write(labels)
    assert message in run(*FIT, *flags, "--dry-run").err


def test_tags_take_votes_and_say_which_rows_can_be_accepted(run):
    def voted(seed):
        said = HAS ^ (np.random.default_rng(seed).random(HAS.shape) > 0.9)
        return said.apply(lambda row: ";".join(row.index[row]) or "none", axis=1)

    TABLE.assign(label=CELLS[:50], ann=voted(1), bot=voted(2)).to_csv("table.csv", index=False)
    flags = ["--tags", ";", "--votes", "ann", "bot", "--accept", 0.9, "--next", "ask.csv"]
    done = run(*FIT, *flags, *ALL)
    assert (done.code, done.err) == (0, "")
    assert "unlabelled rows can be accepted" in done.out
    assert "'bot'" in done.out
    table, truth = (
        pd.read_csv("out.csv"),
        HAS.apply(lambda r: ";".join(r.index[r]) or "none", axis=1),
    )
    accepted = table["auto_accepted"].eq(True)
    assert accepted.sum() > 50
    assert (table["predicted"] == truth)[accepted].mean() > 0.9
    later = run("predict", "model.nc", "table.csv", "--out", "new.csv")
    assert (later.code, later.err) == (0, "")
    assert "\nright " in later.out
    assert (pd.read_csv("new.csv")["predicted"] == truth).mean() > 0.85
