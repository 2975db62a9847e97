"""Files of answers: the rows that `--next` asked about, read back once they have their labels.

An answer goes to the row that its key names, and only if the cells that came with it agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nebc_bayes._label_cells import NO_TAG, read_cells
from nebc_bayes._messages import warn
from nebc_bayes.io.delimited import find_encoding
from nebc_bayes.io.reader import ReadOptions, open_table
from nebc_bayes.io.row_keys import (
    ASKED,
    AUDIT,
    CHOSEN,
    KEY,
    KEY_PARTS,
    TableRows,
    agrees,
    is_resaved,
    readings,
)
from nebc_bayes.io.table import Layout, Table
from nebc_bayes.tables.cells import listed, name_key

_COMPARED = 200  # Sorting moves nearly every cell, so it shows in this many lines.


class Replies(NamedTuple):
    """What the files say, under the numbers of the table's rows."""

    labels: pd.Series  # under the label column's name
    chosen: pd.Index  # answered rows that the program had picked
    audited: pd.Index  # answered rows that it had drawn at random
    skipped: pd.Index
    new_classes: list[str]  # which the table itself does not have
    votes: pd.DataFrame  # with `labellers`, the answers come here: a row, a source and a label each


class _Line(NamedTuple):
    place: str
    label: str | None
    asked: str
    equals: pd.Index  # the rows of the table that it may be, which are all equal
    identity: tuple[object, ...]  # the same for lines that are about one row
    named: int | None  # the one among `equals` that its key names
    in_place: bool  # whether that row still has the number that the key gives
    person: str


class Labelling(NamedTuple):
    """How a label's cells are read, and whose they are."""

    markers: Collection[str] = ()  # which mean that a label is unknown
    separator: str | None = None  # of tags
    declared: Collection[str] = ()  # classes
    labellers: bool = False  # whether the answers are people's votes
    labeller_column: str | None = None
    parents: Mapping[str, str] = {}

    def read(self, text: pd.Series) -> pd.Series:
        """Return the labels that a column holds."""
        text = text[text != ""]
        labels = pd.Series(read_cells(text, self.separator), text.index, object, text.name).dropna()
        return labels[~labels.isin(self.markers)]

    def is_open(self, label: str) -> bool:
        """Return whether a label names only a parent, or leaves a tag open, as `audio;game?`."""
        if self.separator is None:
            return label in self.parents.values()
        return any(tag.endswith("?") for tag in label.split(self.separator))

    def unsettled(self, labels: dict[str, str]) -> dict[str, str]:
        """Of one row's labels, drop each open one that another agrees with and narrows."""
        opened = filter(self.is_open, labels)
        settled = {old for old in opened for new in labels if self._settles(new, old)}
        return {label: place for label, place in labels.items() if label not in settled} or labels

    def _settles(self, new: str, old: str) -> bool:
        if self.separator is None:
            parent = self.parents.get(new)
            return parent is not None and (parent == old or self._settles(parent, old))
        now, then = (set(label.split(self.separator)) - {NO_TAG} for label in (new, old))
        allowed = "?" in then or all(tag in then or f"{tag}?" in then for tag in now)
        return new != old and allowed and all(tag in now or tag.endswith("?") for tag in then)


def whose(answers: Path) -> tuple[str, Path]:
    """Read NAME=FILE. A file with no name stands for a person of its own."""
    name, _, file = str(answers).partition("=")
    return (name, Path(file)) if file and not answers.exists() else (str(answers), answers)


def read_replies(
    paths: Collection[Path],
    table: TableRows,
    known: pd.Series,
    options: ReadOptions,
    labelling: Labelling,
) -> Replies:
    """Match the answers to the table's rows, of which some have `known` labels of their own."""
    classes, by_person = {*known, *labelling.declared}, defaultdict[str, list[_Line]](list)

    @cache
    def as_class(label: str | None) -> str | None:
        """A spreadsheet saves the class 1.0 as 1, and True as TRUE."""
        names = [name for name in classes if label and is_resaved(label, name)]
        return names[0] if len(names) == 1 and not labelling.separator else label

    for person, path in sorted(map(whose, {*paths})):
        for line in _lines_of(path, _read(path, table.label, options), table, labelling):
            named = line._replace(label=as_class(line.label), person=line.person or person)
            by_person[named.person if labelling.labellers else ""].append(named)
    lines = list(chain(*by_person.values()))
    if labelling.labeller_column and {*by_person} <= {whose(path)[0] for path in paths}:
        raise ValueError(
            f"No file of --answers has the column {labelling.labeller_column!r}. Give the items as "
            f"the table, a row for each, and the file with a line for each answer to --answers."
        )
    rows = [row for own in by_person.values() for row in _assign(own, known.to_dict())]
    given, said = defaultdict[int, dict[str, str]](dict), []
    for row, line in zip(rows, lines, strict=True):
        if line.label is not None and labelling.labellers:
            said.append((row, line.person, line.label))
        elif line.label is not None:
            if row in known.index:
                given[row].setdefault(known[row], f"row {row} of the table")
            given[row].setdefault(line.label, line.place)
    places = {row: labelling.unsettled(views) for row, views in given.items()}
    conflicts = [
        " but ".join(f"{label!r} in {place}" for label, place in views.items())
        for views in places.values()
        if len(views) > 1
    ]
    if conflicts:
        raise ValueError(
            f"The answers conflict on {len(conflicts):,} of the rows, giving one row two labels: "
            f"{'; '.join(conflicts[:5])}. Correct or empty the wrong one. If the files are "
            f"different people's, add --labellers. If a column names them, add --labeller-column."
        )
    labels = pd.Series(
        [min(views) for views in places.values()], pd.Index(places, int), object, table.label
    )
    audit, chosen = (
        pd.Index({row for row, line in zip(rows, lines, strict=True) if line.asked == way}, int)
        for way in (AUDIT, CHOSEN)
    )
    votes = pd.DataFrame(said, columns=["row", "source", "label"]).astype({"row": int})
    decided = [row for row, label in known.items() if not labelling.is_open(label)]
    skipped = pd.Index(rows, int).difference([*labels.index, *decided, *votes["row"]])
    if unaudited := len(audit.intersection(skipped)):
        warn(
            f"{unaudited:,} of the {len(audit):,} rows of the audit have no answer. If they are "
            f"the hard ones, the audit overstates the accuracy. Label them if you can."
        )
    chosen, new = chosen.intersection(labels.index), sorted({*labels} - classes) if classes else []
    audited = audit.intersection(labels.index)
    return Replies(labels, chosen.difference(audit), audited, skipped, new, votes)


def _read(path: Path, label: str, options: ReadOptions) -> Table:
    """The options describe the table. They apply here only if the file cannot do without them."""
    if path.suffix.lower() == ".html":
        raise ValueError(f"{path} holds no answers. Give the file that its button saves.")
    is_unicode = not path.is_file() or (find_encoding(path) or "").startswith("utf")
    own = ReadOptions(encoding=None if is_unicode else options.encoding, replies=True)
    try:
        source = open_table(path, [label, KEY], own)
        if options.delimiter and not _columns_called(label, source.layout):
            source = open_table(path, [label, KEY], own._replace(delimiter=options.delimiter))
        if not _columns_called(label, source.layout) or source.layout.matches(label):
            source.layout.find(label)
        return source.whole()
    except ValueError as error:
        cause = error if str(path) in str(error) else f"{path}: {error}"
        raise ValueError(f"The answers cannot be read. {cause}") from error


def _columns_called(name: str, layout: Layout) -> list[str]:
    """A labelling tool may put a prefix on the names, as in Input.text and Answer.topic."""
    prefixed = [each for each in layout.titles if name_key(each).endswith(f".{name_key(name)}")]
    return layout.matches(name) or prefixed


def _lines_of(path: Path, file: Table, table: TableRows, labelling: Labelling) -> Iterator[_Line]:
    def column(name: str) -> pd.Series:
        found = [each for each in _columns_called(name, file.layout) if any(file.text(each) != "")]
        if name == table.label and found[1:]:
            raise ValueError(f"In {path}, {listed(found)} could be the label. Delete all but one.")
        return file.text(found[0]) if found else pd.Series("", file.rows, object)

    labels, asked = labelling.read(column(table.label)), column(ASKED).str.lower()
    people = column(labelling.labeller_column or "")
    if any(people != "") and len(nameless := labels.index[people[labels.index] == ""]):
        raise ValueError(f"Row {listed(nameless.tolist())} of {path} names no labeller. Add one.")
    keys = column(KEY).astype(object).str.lower().str.extract(KEY_PARTS).dropna(subset="digest")
    keys["digest"] = [int(digest, 16) for digest in keys["digest"]]
    keys = keys.where(keys.notna(), 0).astype("int64")
    table = table.as_keyed(keys["number"], keys["digest"])
    shared = [n for n in table.columns if any(column(n) != "") and n != labelling.labeller_column]
    # An unnamed column is most likely the file's own index.
    shared = [n for n in shared if keys.empty or file.layout.titles.get(n, n)]
    if keys.empty and not shared:
        raise ValueError(
            f"{path} has no column in common with the table, by which its rows could be found. "
            f"It needs one of {listed(table.columns, 3)}, but has {listed(file.layout.titles)}."
        )
    cells = pd.DataFrame({name: column(name) for name in shared}, file.rows)
    complete = all(_columns_called(name, file.layout) for name in table.columns)
    found = _find(path, keys, cells, table, complete)

    lost = labels.index.difference(list(found))
    remedy = (
        f"If a column was edited, delete that column from the answers. To find the rows by their "
        f"cells alone, delete {KEY}. If a column identifies them, give it to --id."
    )
    if len(lost) and not found:
        raise ValueError(f"No row of {path} is in the table. Was it made from another? {remedy}")
    if len(lost):
        warn(
            f"Row {listed(lost.tolist())} of {path} matches no single row of the table, so its "
            f"answer is not used. One of the two has changed. {remedy}"
        )
    if labels.empty:
        warn(f"{path} has no answer in the column {table.label!r}. Check that it was saved.")
    if len(unknown := keys.index[~asked[keys.index].isin([AUDIT, CHOSEN])]):
        asked = asked.mask(asked.index.isin(unknown), CHOSEN)
        warn(
            f"Row {listed(unknown.tolist())} of {path} lacks its {ASKED}, and is taken as chosen. "
            f"If it is from an audit, write audit in that column, which narrows the intervals."
        )
    given = {(found[n].index[0], labels[n]) for n in found if n in labels and len(found[n]) == 1}
    if labelling.labellers and all(people == "") and len(dict(given)) < len(given):
        raise ValueError(
            f"{path} has several answers for some rows, so it is not one person's. Give the column "
            f"that says whose each is to --labeller-column; it has {listed(file.layout.titles)}."
        )
    named = keys.to_dict("index")
    for line, rows in sorted(found.items()):
        place, equals = f"row {line} of {path}", rows.index
        number, digest, order = named[line].values() if line in named else (0, place, 0)
        row = number if number in equals else None
        row = equals[order - 1] if 0 < order <= len(equals) else row
        identity = digest, order or -number
        about = equals, identity, row, row == number
        yield _Line(place, labels.get(line), asked[line], *about, people[line])


def _find(
    path: Path, keys: pd.DataFrame, cells: pd.DataFrame, table: TableRows, complete: bool
) -> dict[int, pd.DataFrame]:
    """Return each line's row of the table, or its rows if several are equal."""
    holders = table.with_keys(keys["number"], keys["digest"], keys["order"].any())
    digests = keys["digest"][keys["digest"].isin(holders[KEY])]
    groups = holders.groupby(KEY).indices
    saved = cells.loc[digests.index]
    original = holders.drop_duplicates(KEY).set_index(KEY).loc[digests, saved.columns]
    original = original.set_axis(saved.index)
    changed, crossed = pd.DataFrame(False, saved.index, saved.columns), set()
    for name in saved:
        if not (differ := saved[name] != original[name]).any():
            continue
        pairs = zip(saved[name][differ].items(), readings(original[name][differ]), strict=True)
        moved = [(line, new, old) for (line, new), old in pairs if not agrees(new, old)]
        changed.loc[[line for line, new, _ in moved if new], name] = True
        lacking = {cell for *_, old in moved for cell in old}
        crossed |= {line for line, new, _ in moved[:_COMPARED] if new and agrees(new, lacking)}
    doubtful = changed.index[changed.any(axis=1)].union(cells.index.difference(saved.index))
    alike = table.by_cells(cells.loc[doubtful])
    if crossed := crossed | {line for line in alike if line in saved.index}:
        raise ValueError(
            f"In {path}, row {listed(sorted(crossed))} has the cells of one row and the {KEY} of "
            f"another, as when only some columns are sorted. Undo that. If the labels still stand "
            f"beside the right cells, delete the columns that they were parted from."
        )
    unique = {line: rows for line, rows in alike.items() if rows[KEY].nunique() == 1}
    # A key leads nowhere if its row is gone or the whole table was saved anew. A few columns
    # could then lead to another row, so they count only if they tell every line's row.
    if len(unique) < len(alike) or (len(saved) and not complete):
        unique = {line: rows for line, rows in unique.items() if line not in keys.index}
    intact = 2 * changed.sum(axis=1) <= (saved != "").sum(axis=1)
    return unique | {line: holders[[KEY]].iloc[groups[d]] for line, d in digests[intact].items()}


def _assign(lines: list[_Line], known: dict[int, str]) -> list[int]:
    """Give lines about different rows different ones among their equals, as far as those last."""
    rows: dict[tuple[object, ...], int] = {}
    taken = set()
    for line in sorted(lines, key=lambda line: (not line.in_place, line.named is None)):
        if line.identity not in rows:
            named = [] if line.named is None else [line.named]
            free = (
                row
                for row in chain(named, line.equals)
                if row not in taken and (line.in_place or known.get(row, line.label) == line.label)
            )
            rows[line.identity] = next(chain(free, named, line.equals))
            taken.add(rows[line.identity])
    return [rows[line.identity] for line in lines]
