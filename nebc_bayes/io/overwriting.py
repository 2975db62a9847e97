"""A file is overwritten only if this program wrote it, and nobody's work would be lost with it."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import pandas as pd

from nebc_bayes._cache import DiskCache
from nebc_bayes._reuse import fingerprint
from nebc_bayes.io.reader import open_table
from nebc_bayes.io.row_keys import ASKED, AUDIT, CHOSEN, KEY, TableRows, plain
from nebc_bayes.io.table import Table
from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, PREFIX, earlier_answers

_MAX_BYTES = 10**7
# Nobody works in a report or a model, so one is known by a mark near its start or its end.
_REPORT, _MODEL = b": missing labels</title>", b"nebc-bayes sha256 "


def remember(path: Path) -> None:
    """Note that this program has just written the file."""
    DiskCache("written", _MAX_BYTES).write({_key(path): b"ours"})


def _key(path: Path) -> str:
    with path.open("rb") as file:
        return fingerprint(str(path.resolve()), hashlib.file_digest(file, "sha256").digest())


def work_in(
    path: Path, pieces: Callable[[], Iterable[Table]], label: str | None, classes: Collection[str]
) -> str | None:
    """Return why the file may hold work that the table in `pieces` lacks, or None if it holds none.

    Without a `label`, any column that holds one of the `classes` is taken for a column of labels.
    """
    if not path.exists() or not (size := path.stat().st_size):
        return None
    with path.open("rb") as file:
        start, _, end = file.read(1000), file.seek(max(size - 100, 0)), file.read()
    if _REPORT in start or _MODEL in end or DiskCache("written", _MAX_BYTES).read([_key(path)]):
        return None
    ours = next(iter(pieces())).layout.titles
    try:
        with warnings.catch_warnings(action="ignore"):
            source = open_table(path, [KEY, "predicted", *ours])
            names = source.layout.titles
            added = earlier_answers(names, classes)
            added = {name: why for name, why in added.items() if why == EARLIER_ANSWER}
            own = [name for name in names if name not in (*added, KEY, ASKED)]
            if len(own) == len(names) or not source.layout.alone or not {*own} <= {*ours}:
                return "is not as this program wrote it"
            if added and any(map(_was_corrected, source.pieces())):
                return "may have corrections in the column 'predicted'"
            if KEY in names and _has_remarks(source.whole(), own, pieces, label):
                return "has cells that the table lacks"
            theirs = _labelled(source.pieces(), own, label, classes)
    except (ValueError, OSError, KeyError):
        return "cannot be read as a file of this program"
    lacking = theirs and theirs - _labelled(pieces(), own, label, classes)
    return "holds labels that this run lacks" if lacking else None


def _labelled(
    pieces: Iterable[Table], columns: list[str], label: str | None, classes: Collection[str]
) -> Counter[int]:
    """Count the rows that have a label, by a hash of their cells."""
    counts = Counter[int]()
    for piece in pieces:
        labelled = (
            piece.text(label) != "" if label else piece.texts(columns).isin(classes).any(axis=1)
        )
        rows = piece.take(piece.rows[labelled]).texts(columns).to_numpy(object)
        counts.update(hash(tuple(map(plain, row))) for row in rows)
    return counts


def _has_remarks(
    asked: Table, own: list[str], pieces: Callable[[], Iterable[Table]], label: str | None
) -> bool:
    """A labeller may have typed into another column of the questions than the label's."""
    cells = asked.texts(name for name in own if name != label)
    found = TableRows(pieces, list(cells)).by_cells(cells)
    if not cells.empty and len(found) < len(cells):
        return True
    return not {*asked.text(ASKED)} <= {AUDIT, CHOSEN}


def _was_corrected(piece: Table) -> bool:
    """In an output as it was written, `confidence` is the probability of the predicted class."""

    def answer(name: str) -> pd.Series:
        found = [each for each in (PREFIX + name, name) if each in piece.cells]
        return piece.text(found[0]) if found else pd.Series("", piece.rows)

    predicted, confidence = answer("predicted"), answer("confidence")
    return any(
        (answer(f"p_{name}") != confidence)[predicted == name].any() or (confidence == "").all()
        for name in set(predicted) - {""}
    )
