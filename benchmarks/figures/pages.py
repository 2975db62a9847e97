"""The tables in the manual's pages, and the file of their stamps."""

import json
import re
from pathlib import Path

from benchmarks.figures.catalogue import FIGURES, markers
from benchmarks.figures.stamps import ROOT, changes, digest

DOCS, STAMPS = ROOT / "docs", Path(__file__).with_name("stamps.json")


def _between(marker):
    return re.compile(f"(?<=<!-- {marker} -->\n).*?(?=<!-- /{marker} -->)", re.DOTALL)


def published(name):
    """Return the texts that the page has for this figure."""
    page = (DOCS / FIGURES[name].page).read_text("utf-8")
    return [_between(marker).findall(page) for marker in markers(name).values()]


def publish(name, texts, stamp):
    """Put a figure's texts between their markers, and keep its stamp."""
    path = DOCS / FIGURES[name].page
    page = path.read_text("utf-8")
    for key, marker in markers(name).items():
        (found,) = _between(marker).finditer(page)
        page = f"{page[: found.start()]}{texts[key]}\n{page[found.end() :]}"
    path.write_text(page, "utf-8")
    stamps = _stamps() | {name: {"text": digest(published(name)), "depends on": stamp}}
    STAMPS.write_text(json.dumps(stamps, indent=1, sort_keys=True) + "\n")


def why_out_of_date(name, folder):
    """Return the reasons, which are none if the table is up to date."""
    if (known := _stamps().get(name)) is None:
        return ["it has no stamp"]
    edited = digest(published(name)) != known["text"]
    return ["its text was edited"] * edited + changes(known["depends on"], folder)


def _stamps():
    return json.loads(STAMPS.read_text()) if STAMPS.exists() else {}
