"""Whole rounds of labelling, on the example of the manual."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes.tables.embedding import SentenceModel
from tests.tables.tiny_model import save_model

ROOT = Path(__file__).parents[2]
TICKETS = pd.read_csv(ROOT / "examples/tickets.csv")
TRUTH = pd.read_csv(ROOT / "examples/ticket-topics.csv", index_col="ticket")["topic"]
FIT = ["fit", "tickets.csv", "--label", "topic"]


@pytest.fixture(autouse=True)
def tickets(in_an_empty_folder):
    shutil.copy(ROOT / "examples/tickets.csv", ".")


def fill_in(name, truth=TRUTH):
    asked = pd.read_csv(name)
    asked.assign(topic=asked["ticket"].map(truth)).sort_values("message").to_csv(name, index=False)
    return set(asked["ticket"])


def label(count):
    topics = TRUTH.to_numpy().copy()
    topics[count:] = None
    TICKETS.assign(topic=topics).to_csv("tickets.csv", index=False)
    return topics


def fill_in_page(name):
    """Save what the page's button would. `test_page.py` presses the real one."""
    content = json.loads(re.search(r'"application/json"[^>]*>(.*?)</', Path(name).read_text())[1])
    pd.DataFrame(content["rows"], columns=content["columns"]).to_csv(content["file"], index=False)
    return fill_in(content["file"])


def test_the_manual_goes_from_no_labels_to_a_finished_table(run, monkeypatch):
    def start(self, name, *_):
        self.name, self.revision, self.fingerprint = name, None, "letters"

    # Runs of letters stand in for the sentence model, so that nothing is downloaded.
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 5), n_features=2048)
    monkeypatch.setattr(SentenceModel, "__init__", start)
    monkeypatch.setattr(SentenceModel, "width", letters.n_features)
    monkeypatch.setattr(SentenceModel, "embed", lambda _, texts: letters.transform(texts).toarray())
    shutil.copy(ROOT / "examples/codebook.csv", ".")
    manual = (ROOT / "docs/labelling.md").read_text("utf-8")
    asked = []
    for line in re.findall(r"^nebc-bayes (fit examples/.*)", manual, re.MULTILINE):
        words = shlex.split(line.replace("examples/", ""))
        done = run(*words)
        assert done.code == 0, done.err
        if "--answers" in words:
            assert "Another 20 labels are likely to add" in done.out
            assert re.search(r"\n  'billing': \d+ \(\d+ to \d+\)\n", done.out)
        if "--next" in words:
            asked.append(fill_in_page(words[words.index("--next") + 1]))
    assert [len(rows) for rows in asked] == [20, 20, 20]
    assert Path("tickets.csv").read_bytes() == (ROOT / "examples/tickets.csv").read_bytes()
    result = pd.read_csv("result.csv", index_col="ticket")
    given = result["topic"].dropna()
    assert len(given) == 60
    assert given.equals(TRUTH[given.index])
    # Always answering the commonest class would get a third right.
    assert (result["predicted"] == TRUTH).drop(given.index).mean() > 0.7


def test_while_one_class_is_known_it_explores_and_skips_nothing_twice(run):
    TICKETS.drop(columns="topic").to_csv("tickets.csv", index=False)
    assert "no row is labelled yet" in run(*FIT, "--next", "a.csv", "--batch", 6).out
    first = fill_in("a.csv", TRUTH[TRUTH == "billing"])
    done = run(*FIT, "--answers", "a.csv", "--next", "b.xlsx", "--out", "out.csv")
    assert (done.code, done.err) == (
        0,
        "warning: There is no model yet, so 'out.csv' is not written.\n",
    )
    second = set(pd.read_excel("b.xlsx", engine="openpyxl")["ticket"])
    assert (len(first), len(second), first & second) == (6, 20, set())


@pytest.mark.parametrize(
    ("own", "ways", "flags", "design", "audited"),
    [
        (0, ["--batch"], [], "chosen", 0),
        (0, ["--audit"], [], "auto", 9),
        (0, ["--batch", "--audit"], [], "chosen", 9),
        (1, ["--audit"], [], "auto", 9),
        (0, ["--batch"], ["--label-design", "per_class"], "per_class", 0),
    ],
)
def test_the_design_follows_from_the_files(run, monkeypatch, own, ways, flags, design, audited):
    label(own)
    answers, seen = [], {}
    for number, way in enumerate(ways):
        run(*FIT, *answers, "--next", f"{number}.csv", way, 9, "--quiet")
        fill_in(f"{number}.csv")
        answers += ["--answers", f"{number}.csv"]

    def stop(model, X, y, audit, **_):
        seen.update(design=model.label_design, audited=0 if audit is None else y[audit].count())
        raise KeyboardInterrupt

    monkeypatch.setattr(nb.DDDClassifier, "fit", stop)
    run(*FIT, *answers, *flags)
    assert seen == {"design": design, "audited": audited}


def test_answers_are_never_overwritten(run):
    for _ in range(2):  # a file that nobody has filled in may be
        assert run(*FIT, "--next", "ask.csv").code == 0
    fill_in("ask.csv")
    before = Path("ask.csv").read_bytes()
    for flags in (
        ["--next"],
        ["--answers", "ask.csv", "--next"],
        ["--answers", "ask.csv", "--out"],
    ):
        assert "would overwrite ask.csv" in run(*FIT, *flags, "ask.csv").err
    assert (
        "holds labels that this run lacks" in run(*FIT, "--next", "b.csv", "--out", "ask.csv").err
    )
    assert Path("ask.csv").read_bytes() == before
    shutil.copy("ask.csv", "kept.csv")
    assert run(*FIT, "--answers", "kept.csv", "--next", "ask.csv", "--dry-run").code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "out.csv"], "--next FILE writes the rows to start with"),
        (["--audit", "5"], "Name one with --next"),
        (["--next", "a.csv", "--audit", "5", "--batch", "5"], "not allowed with"),
        (["--next", "a.txt"], "The name of --next must end in"),
        (["--next", "tickets.csv"], "which is an input"),
        (["--next", "a.csv", "--label", "topik"], "Did you mean 'topic'"),
    ],
)
def test_a_wrong_start_is_refused_with_the_right_one(run, flags, message):
    assert message in run(*FIT, *flags).err
    assert [path.name for path in Path().iterdir()] == ["tickets.csv"]


def test_a_group_with_no_label_is_pointed_out(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3)) + 9 * np.eye(3)[np.arange(120) % 3]
    topics = ["a", "b", None] * 8 + [None] * 96
    pd.DataFrame(X).assign(id=range(120), topic=topics).to_csv("tickets.csv", index=False)
    done = run(*FIT, "--next", "ask.csv")
    size, row, name = map(int, re.search(r"(\d+) rows like row (\d+) \('(\d+)'", done.out).groups())
    assert (name % 3, name) == (2, row - 2)
    assert 30 <= size <= 40


def test_a_finished_table_has_nothing_to_ask(run):
    label(120)
    assert "No row is left to ask about" in run(*FIT, "--next", "ask.csv").err


def test_python_and_the_command_line_store_the_same_model_of_text(run):
    pipeline = make_pipeline(nb.TableEncoder(), nb.DDDClassifier())
    pipeline.fit(TICKETS.drop(columns="topic"), label(60))
    new = pd.DataFrame({"message": ["Where is the courier with my parcel?", "wrong invoices"]})
    new.assign(n=1).to_csv("new.csv", index=False)
    assert pipeline.predict(new).tolist() == ["delivery", "billing"]
    expected = pipeline.predict_proba(new)

    nb.save(pipeline, "python.nc")
    run(*FIT, "--save", "command.nc", "--quiet")
    for name in ("python.nc", "command.nc"):
        assert run("predict", name, "new.csv", "--out", "out.csv").code == 0
        assert_allclose(pd.read_csv("out.csv").filter(regex="^p_"), expected, atol=1e-6)
        assert_allclose(nb.load(name, encoder=True).predict_proba(new), expected, atol=1e-6)
    assert_allclose(nb.load("python.nc").predict_proba(new), expected)


def test_a_stored_model_remembers_its_sentence_model(run, tmp_path):
    notes = [f"tree {'leans ' * (n // 2)}{'east' if n % 2 else 'west'}" for n in range(40)]
    table = pd.DataFrame({"note": notes, "topic": ["w", "e"] * 4 + [None] * 32})
    table.to_csv("tickets.csv", index=False)
    run(*FIT, "--embed", save_model(tmp_path / "first"), "--save", "model.nc", "--quiet")
    predict = ["predict", "model.nc", "tickets.csv", "--out"]
    assert "embedded by" in run(*predict, "a.csv").out
    Path("first").rename("second")
    assert "does not exist. Give its place to --embed" in run(*predict, "b.csv").err
    run(*predict, "b.csv", "--embed", "second")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_a_model_of_the_first_release_keeps_its_own_rules(run):
    """It left out the text and the dates that today's rules would use."""
    stored = ROOT / "tests/data/format1"
    done = run("predict", stored / "notes.nc", stored / "notes.csv", "--out", "out.csv")
    assert "Left out (not in the model): 'seen', 'note'" in done.out
    expected = pd.read_csv(stored / "notes-predicted.csv")["p_ash"]
    assert_allclose(pd.read_csv("out.csv")["p_ash"], expected, atol=1e-9)
