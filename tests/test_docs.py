"""The manual's examples run, its links lead somewhere, and it names everything public."""

import re
from pathlib import Path

import pytest

import nebc_bayes as nb

pytestmark = pytest.mark.usefixtures("quick_compilation")
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "models" / "README.md"]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run_in_order_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert namespace["nb"] is nb


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"


def test_the_index_leads_to_every_page_and_notebook():
    index = (ROOT / "docs" / "README.md").read_text("utf-8")
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    assert [page.name for page in pages if f"{page.name})" not in index] == []


def test_the_architecture_places_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    packages = [path.parent.name for path in ROOT.glob("nebc_bayes/*/__init__.py")]
    assert [name for name in packages if f"| `{name}/` |" not in page] == []


def test_every_public_name_is_in_the_manual():
    manual = "".join((ROOT / "docs" / n).read_text("utf-8") for n in ("api.md", "propagation.md"))
    methods = [name for name in vars(nb.Posterior) if not name.startswith("_")]
    methods.remove("of")  # the library's own constructor
    names = [*nb.__all__, *nb.plots.__all__, *nb.propagation.__all__, *methods]
    assert [name for name in names if not re.search(f"`{name}[`(]", manual)] == []
