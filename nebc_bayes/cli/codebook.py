"""`--codebook`: a table of the classes, with their descriptions and their parents."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.io.reader import open_table
from nebc_bayes.observations.hierarchy import read_parents
from nebc_bayes.observations.record import ZeroShot
from nebc_bayes.tables.cells import as_text, listed, name_key
from nebc_bayes.tables.descriptions import describe_classes
from nebc_bayes.tables.rules import Rule

_COLUMNS = "class", "description", "parent"


class Codebook(NamedTuple):
    descriptions: dict[str, str] = {}  # of every class and parent, in the file's order
    parents: dict[str, str] = {}

    @property
    def classes(self) -> list[str]:
        return [name for name in self.descriptions if name not in self.parents.values()]

    def account(self) -> list[str]:
        above = f", under {listed(dict.fromkeys(self.parents.values()))}" if self.parents else ""
        return [f"Codebook: {len(self.classes):,} classes{above}"] if self.descriptions else []


def read_codebook(path: Path | None) -> Codebook:
    if path is None:
        return Codebook()
    try:
        source = open_table(path, _COLUMNS)
        with warnings.catch_warnings(action="ignore"):  # A class alone in its row is no note.
            table = source.whole()
        found = {
            n: table.layout.find(n) for n in _COLUMNS if n == "class" or table.layout.matches(n)
        }
    except ValueError as error:
        raise ValueError(f"The codebook {path} cannot be read. {error}") from error
    if others := [name for name in table.layout.titles if name not in found.values()]:
        warn(f"The codebook's column {listed(others)} is not used. Those are {listed(_COLUMNS)}.")
    cells = pd.DataFrame({name: as_text(table.cells[column]) for name, column in found.items()})
    cells = cells[(cells != "").any(axis=1)].reindex(columns=list(_COLUMNS), fill_value="")
    if len(rows := cells.index[(cells["class"] == "") | cells["class"].duplicated()]):
        raise ValueError(
            f"Row {listed(rows.tolist())} of {path} names no class, or one for the second time. "
            f"Give each class one row."
        )
    cells = cells.set_index("class")
    parents = {str(name): str(parent) for name, parent in read_parents(cells["parent"]).items()}
    keys = {*map(name_key, cells.index)}
    unlisted = [name for name in parents.values() if name not in cells.index]
    if slips := [name for name in unlisted if name_key(name) in keys]:
        raise ValueError(f"In {path}, spell the parent {slips[0]!r} as the column class does.")
    book = Codebook(cells["description"].to_dict() | dict.fromkeys(unlisted, ""), parents)
    if len(book.classes) < 2:
        raise ValueError(f"{path} needs two or more classes that are not parents. Add a row.")
    return book


def first_answer(book: Codebook, rules: list[Rule], args: Namespace) -> ZeroShot | None:
    """Return what the descriptions say of a row, or warn of why they can say nothing."""
    if not book.descriptions:
        return None
    has_text = any(rule.kind in ("words", "sentence") for rule in rules)
    is_default = vars(args).get("base", "auto") == "auto" and vars(args).get("sampler") != "joint"
    obstacles = {
        "need one class for each row, and not --tags": args.tags,
        "give way to --prior-proba": args.prior_proba,
        "need the default --base, and a --sampler other than joint": not is_default,
        "need a column of text, and a sentence model by --embed": not has_text,
        "need a sentence model, which --embed adds": not args.embed,
    }
    obstacle = next(filter(obstacles.get, obstacles), None)
    if obstacle and (any(book.descriptions.values()) or obstacle.endswith("adds")):
        warn(f"The codebook's descriptions give no first answer, as they {obstacle}.")
    if obstacle or args.dry_run:
        return None
    return describe_classes(rules, {name: book.descriptions[name] for name in book.classes})
