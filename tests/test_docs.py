"""The manual's examples run, its links lead somewhere, and it names everything public."""

import inspect
import re
from pathlib import Path

import pytest

import nebc_bayes as nb

pytestmark = pytest.mark.usefixtures("quick_compilation")
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "models" / "README.md"]
API = (ROOT / "docs" / "api.md").read_text("utf-8")
DOCUMENTED = re.findall(r"auto(?:class|function|exception):: (\w+)", API)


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


def test_the_reference_has_every_public_name():
    listed = {*DOCUMENTED, *re.findall(r"automodule:: \w+\.(\w+)", API)}
    assert listed == set(nb.__all__) - {"__version__"}


def test_every_argument_is_described():
    """A docstring names it, or the reference's table of common arguments does."""
    callables = [getattr(nb, name) for name in DOCUMENTED]
    callables += [
        getattr(each, name) for each in (nb.plots, nb.propagation) for name in each.__all__
    ]
    undescribed = [
        (each.__name__, argument)
        for each in callables
        if each not in (nb.Posterior, nb.DataWarning, nb.Base)  # Users do not construct these.
        for argument in inspect.signature(each).parameters
        if not re.search(rf"\b{argument}\b", each.__doc__) and f"`{argument}`" not in API
    ]
    assert undescribed == []
