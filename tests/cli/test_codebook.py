"""--codebook, with a tiny sentence model in which every word has a direction of its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import nebc_bayes as nb
from tests.tables.tiny_model import WORDS, save_model

BOOK = "class,description,parent\nsunrise,east,side\nsunset,west,side\ntree,,\n"
FIT = "fit", "notes.csv", "--label", "kind", "--codebook", "book.csv", "--num-samples", 25


@pytest.fixture
def truth(tmp_path):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.choice(["east", "west", "tree"], 90))
    texts = [
        " ".join([word] * 4 + [*rng.choice(WORDS[2:], n % 4), f"n{n}"]) for n, word in truth.items()
    ]
    pd.DataFrame({"note": texts}).to_csv("notes.csv", index=False)
    Path("book.csv").write_text(BOOK)
    save_model(tmp_path / "tiny", np.eye(len(WORDS), dtype="<f4"))
    return truth.replace({"east": "sunrise", "west": "sunset"})


def test_zero_shot_is_the_softmax_of_the_cosines_for_any_rows(truth):
    table = pd.DataFrame({"note": ["east", "west west east", ""]}, index=[7, 8, 9])
    encoder = nb.TableEncoder(text="note", embed="./tiny").fit(table)
    found = encoder.zero_shot(table, {"b": "west", "east": None})
    cosines = [[0, 1], np.array([2, 1]) / 5**0.5, [0, 0]]
    expected = pd.DataFrame(softmax(20 * np.array(cosines), axis=1), table.index, ["b", "east"])
    pd.testing.assert_frame_equal(found, expected, atol=1e-6, check_column_type=False)
    assert_allclose(encoder.zero_shot(table[1:2], {"b": "west", "east": ""}), found[1:2])
    with pytest.raises(ValueError, match=r"need .*TableEncoder\(embed=True\)"):
        nb.TableEncoder().fit(pd.read_csv("notes.csv")).zero_shot(table, {"a": "", "b": ""})


def test_a_codebook_gives_a_first_answer_and_the_stored_model_needs_nothing_more(run, truth):
    files = "--out", "out.csv", "--save", "model.nc", "--next", "ask.csv", "--report", "r.html"
    done = run(*FIT, "--embed", "./tiny", *files)
    assert (done.code, done.err) == (0, "")
    assert "Codebook: 3 classes, under 'side'" in done.out
    assert (pd.read_csv("out.csv")["predicted"] == truth).all()
    assert len(pd.read_csv("ask.csv")) == 20
    Path("book.csv").unlink()
    Path("new.csv").write_text("note\nwest leans west\ntree tree leans\n")
    assert run("predict", "model.nc", "new.csv", "--out", "later.csv").code == 0
    assert pd.read_csv("later.csv")["predicted"].tolist() == ["sunset", "tree"]
    assert nb.load("model.nc", encoder=True).predict(pd.read_csv("new.csv"))[0] == "sunset"


def test_without_a_sentence_model_the_run_says_what_it_needs_and_explores(run, truth):
    done = run(*FIT, "--next", "ask.csv")
    assert done.code == 0
    assert "need a sentence model, which --embed adds" in done.err
    assert len(pd.read_csv("ask.csv")) == 20


def test_an_answer_narrows_a_coarse_label_and_may_not_contradict_it(run, truth):
    table = pd.read_csv("notes.csv").assign(kind=truth.mask(truth != "tree", "side"))
    table.to_csv("notes.csv", index=False)
    assert run(*FIT, "--embed", "./tiny", "--next", "ask.csv", "--batch", 6).code == 0
    asked = pd.read_csv("ask.csv")
    asked.assign(kind=asked["note"].map(dict(zip(table["note"], truth, strict=True)))).to_csv(
        "ask.csv", index=False
    )
    assert run(*FIT, "--embed", "./tiny", "--answers", "ask.csv", "--out", "out.csv").code == 0
    out = pd.read_csv("out.csv")
    assert out["kind"].isin(["sunrise", "sunset"]).sum() == 6
    assert (out["predicted"] == truth).all()
    asked.assign(kind="tree").to_csv("ask.csv", index=False)
    assert "The answers conflict" in run(*FIT, "--answers", "ask.csv", "--dry-run").err


@pytest.mark.parametrize(
    ("book", "flags", "message"),
    [
        ("name\na\nb\n", (), "codebook book.csv cannot be read. There is no column 'class'"),
        (BOOK + "tree,again,\n", (), "Row 5 of book.csv names no class, or one for the second"),
        (BOOK + "side,,sunset\n", (), "form a cycle"),
        (BOOK + "oak,,Tree\n", (), "spell the parent 'Tree' as"),
        ("class,parent\na,b\n", (), "needs two or more classes"),
        (BOOK, ("--classes", "a", "b"), "Make the two agree"),
        (BOOK, ("--tags", ";"), "Tags have no parents"),
        (BOOK, ("--out", "book.csv"), "which is an input"),
        (BOOK, ("--answers", "odd.csv"), "'elm', which --codebook does not"),
    ],
)
def test_a_faulty_codebook_is_refused_with_its_cause(run, truth, book, flags, message):
    Path("book.csv").write_text(book)
    pd.read_csv("notes.csv")[:1].assign(kind="elm").to_csv("odd.csv", index=False)
    done = run(*FIT, "--dry-run", *flags)
    assert done.code == 1
    assert message in done.err


def test_a_codebook_is_read_as_people_save_it(read, truth):
    expected = read(
        None, "--codebook", "book.csv", "--dry-run", "--embed", name="notes.csv"
    ).codebook
    assert expected.classes == ["sunrise", "sunset", "tree"]
    book = pd.read_csv("book.csv").rename(columns=str.title)
    book.to_excel("book.xlsx", index=False)
    book.to_csv("semi.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    book.to_json("book.json", orient="records")
    Path("short.csv").write_text(BOOK.replace("tree,,", "tree"))
    for name in "book.xlsx", "semi.csv", "book.json", "short.csv":
        found = read(None, "--codebook", name, "--dry-run", "--embed", name="notes.csv").codebook
        assert found == expected, name
