"""`make figures` knows every measured table, and which of them are out of date."""

import re
import sys
from types import SimpleNamespace

import pytest

from benchmarks import combinations, kept
from benchmarks.figures import pages, stamps
from benchmarks.figures.catalogue import FIGURES, Figure, markers

PAGE = "Before.\n<!-- trial -->\nold\n<!-- /trial -->\nAfter.\n"


def test_the_catalogue_has_every_marked_table_of_the_manual_once():
    marked = [
        (page.name, marker)
        for page in pages.DOCS.glob("*.md")
        for marker in re.findall(r"<!-- /(\S+) -->", page.read_text("utf-8"))
    ]
    listed = [(FIGURES[name].page, each) for name in FIGURES for each in markers(name).values()]
    assert sorted(listed) == sorted(marked)


def test_the_manual_lists_the_conflicts_that_a_fit_refuses():
    table = combinations.table()["combinations"]
    assert pages.published("combinations") == [[f"{table}\n"]]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project with one table, which has been measured with one of two modules and one file."""
    files = {
        "nebc_bayes/used.py": '"""A module."""\nRATE = 1\n',
        "nebc_bayes/unused.py": "RATE = 1\n",
        "data/rows.csv": "1,2\n",
        "docs/page.md": PAGE,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(stamps, "ROOT", tmp_path)
    monkeypatch.setattr(stamps, "meaning", stamps.meaning.__wrapped__)
    monkeypatch.setattr(pages, "DOCS", tmp_path / "docs")
    monkeypatch.setattr(pages, "STAMPS", tmp_path / "stamps.json")
    monkeypatch.setitem(FIGURES, "trial", Figure("", "score", page="page.md"))
    used = SimpleNamespace(__file__=tmp_path / "nebc_bayes/used.py")
    monkeypatch.setitem(sys.modules, "used", used)
    monkeypatch.setitem(sys.modules, "sklearn", pytest.importorskip("sklearn"))
    assert pages.why_out_of_date("trial", None) == ["it has no stamp"]
    stamp = stamps.stamp_of({tmp_path / "data/rows.csv"}, tmp_path / "data", all_code=False)
    pages.publish("trial", {"score": r"new \1"}, stamp)
    return tmp_path


def test_a_table_takes_its_place_in_the_page(project):
    assert (project / "docs/page.md").read_text() == PAGE.replace("old", r"new \1")


@pytest.mark.parametrize(
    ("file", "text", "reasons"),
    [
        ("nebc_bayes/used.py", '"""Reworded."""\n\nRATE = (1)  # a comment\n', []),
        ("nebc_bayes/used.py", '"""A module."""\nRATE = 0\n', ["code nebc_bayes"]),
        ("nebc_bayes/unused.py", "RATE = 2\n", []),
        ("data/rows.csv", "1,3\n", ["data rows.csv"]),
        ("docs/page.md", PAGE, ["its text was edited"]),
        ("docs/page.md", PAGE.replace("old", r"new \1").replace("Before", "First"), []),
    ],
)
def test_only_what_a_table_depends_on_puts_it_out_of_date(project, file, text, reasons):
    (project / file).write_text(text)
    assert pages.why_out_of_date("trial", project / "data") == reasons


def test_a_new_version_of_a_peer_puts_a_table_out_of_date(project, monkeypatch):
    monkeypatch.setattr(stamps, "version", lambda _: "99")
    assert "peer scikit-learn" in pages.why_out_of_date("trial", None)


def test_a_peer_runs_again_only_for_other_data_or_another_version(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "user_cache_path", lambda _: tmp_path)
    runs = []

    @kept.kept("scikit-learn")
    def peer(rows):
        runs.append(rows)
        return sum(rows)

    assert [peer([1, 2]), peer([1, 2]), peer([1, 3])] == [3, 3, 4]
    monkeypatch.setattr(kept, "version", lambda _: "99")
    assert peer([1, 2]) == 3
    assert runs == [[1, 2], [1, 3], [1, 2]]
