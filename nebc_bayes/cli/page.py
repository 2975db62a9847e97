"""`--next ask.html`: one file in which to label. It needs no server, and loads nothing."""

import argparse
import base64
import hashlib
import io
import json
import re
import shlex
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from nebc_bayes._label_cells import NO_TAG
from nebc_bayes.cli.codebook import Codebook
from nebc_bayes.cli.intake import Intake
from nebc_bayes.io.row_keys import ASKED, KEY
from nebc_bayes.observations.tag_table import tag_names
from nebc_bayes.tables.cells import spelled
from nebc_bayes.tables.pictures import Unreadable, read_picture

_SIDE, _PICTURES_BYTES = 1_024, 4_000_000


def answers_of(page: Path) -> Path:
    """Return the name under which a page saves its answers."""
    return Path(f"{page.stem}-answers.csv")


def write_page(
    path: Path, args: argparse.Namespace, data: Intake, frame: pd.DataFrame, model: Any
) -> None:
    """`frame` is what a table of questions would hold."""
    label, texts = data.finder.label, frame.apply(spelled).astype(object).fillna("")
    pictures = thumbnails(data, frame.index, _SIDE, _PICTURES_BYTES)
    shown = [name for name in frame if name not in (label, KEY, ASKED)]
    leading = {rule.column for rule in data.rules if rule.is_direction}
    content = {
        "columns": list(frame),
        "label": list(frame).index(label),
        "shown": [list(frame).index(n) for n in sorted(shown, key=lambda n: n not in leading)],
        "leading": len(leading & {*shown}),
        "rows": texts.to_numpy().tolist(),
        "classes": list(_in_order(_names(args, data, model), data.codebook)),
        "separator": args.tags,
        "noTag": NO_TAG,
        "listed": bool(data.labelling.declared),
        "file": answers_of(args.next).name,
    }
    # The browser keeps the work under this name, which no other page has.
    identity = [str(args.next.resolve()), label, args.tags, frame[[KEY, ASKED]].to_numpy().tolist()]
    content["id"] = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    content["pictures"] = [[pictures.get(n, {}).get(row) for n in frame] for row in frame.index]
    script, template = (
        files("nebc_bayes.cli").joinpath(name).read_text("utf-8")
        for name in ("page.js", "page.html")
    )
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        label=label,
        content=content,
        command=_next_command(args),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, "utf-8", errors="replace", newline="\n")


def _names(args: argparse.Namespace, data: Intake, model: Any) -> list[str]:
    """Return the classes or tags, as listed or else sorted. No order may give a guess away."""
    if data.labelling.declared:
        return list(data.labelling.declared)
    if model is not None:
        return sorted(map(str, getattr(model, "tags_", model.classes_)))
    labels = tag_names(data.labels, args.tags) if args.tags else data.labels
    return sorted({*labels.dropna()})


def _in_order(
    names: list[str], book: Codebook, parent: str | None = None
) -> Iterator[dict[str, Any]]:
    """Yield each parent before its children."""
    for name in (name for name in names if book.parents.get(name) == parent):
        below = list(_in_order(names, book, name))
        about = book.descriptions.get(name, "")
        yield {"name": name, "about": about, "depth": 0, "isParent": bool(below)}
        yield from (child | {"depth": child["depth"] + 1} for child in below)


def _next_command(args: argparse.Namespace) -> str:
    """Return this run's command, with the page's answers and a new page in place of this one."""
    once = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    for flag in "--next", "--audit", "--among":
        once.add_argument(flag, nargs="+" if flag == "--among" else None)
    for flag in "--force", "--disputed":
        once.add_argument(flag, action="store_true")
    stem, number = re.split(r"(\d*)$", args.next.stem, maxsplit=1)[:2]
    following = args.next.with_stem(f"{stem}{int(number or 1) + 1}")
    further = "--answers", str(answers_of(args.next)), "--next", str(following)
    return shlex.join(["nebc-bayes", *once.parse_known_args(args.words)[1], *further])


def thumbnails(data: Intake, rows: pd.Index, side: int, room: int) -> dict[str, dict[int, str]]:
    """Return data addresses of `room` bytes in all, for each column of pictures and each row."""
    names = [rule.column for rule in data.rules if rule.kind == "picture"]
    columns, found = data.table.take(rows).columns(names), dict[str, dict[int, str]]()
    for name in names:
        found[name] = {}
        for row, path in columns.paths(name).items():
            try:
                picture = read_picture(path)
            except Unreadable:  # Reading the column has named it.
                continue
            size, content = min(side, max(picture.size)), None
            while content is None or (len(content) > room / len(rows) / len(names) and size > 100):
                picture.thumbnail((size, size))
                picture.info = {}
                picture.save(buffer := io.BytesIO(), "JPEG", quality=80 if size > 200 else 92)
                size, content = int(0.8 * size), base64.b64encode(buffer.getvalue()).decode()
            found[name][row] = f"data:image/jpeg;base64,{content}"
    return found
