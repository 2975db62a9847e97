"""One rule for replacing a file: it may hold nothing of anybody's that the present run lacks."""

import hashlib
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nebc_bayes._cache import DiskCache
from nebc_bayes._label_cells import NO_TAG
from nebc_bayes._reuse import fingerprint
from nebc_bayes.io.reader import Source, open_table
from nebc_bayes.io.row_keys import ASKED, AUDIT, CHOSEN, KEY, TableRows, plain
from nebc_bayes.io.table import Table
from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, PREFIX, earlier_answers

_MAX_BYTES = 10**7
_EDITABLE = 5 * 10**6  # bytes; a larger output's answers are not read back to be remembered
_OF_CLASSES = "prediction_set", "median", "median_lower", "median_upper"
# Nobody works in a report or a model, so one is known by a mark near its start or its end.
_REPORT, _MODEL = b": missing labels</title>", b"nebc-bayes sha256 "
_PAGE = b'content="nebc-bayes: rows to label"'  # Its answers are in the browser, and not in it.


class _Note(NamedTuple):
    """What the cache holds of a file that this program wrote."""

    content: str  # a digest
    answers: int | None  # a digest of the model's answers, which saving the file anew leaves alone
    has_replies: bool  # whether some of its labels came as answers, and may be nowhere else


def remember(path: Path, has_answers: bool, has_replies: bool) -> None:
    """Note that this program has just written the file."""
    answers = None
    if has_answers and path.stat().st_size <= _EDITABLE:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            answers = _digest_of_answers(open_table(path, ["predicted"]))
    note = json.dumps(_Note(_content(path), answers, has_answers and has_replies)).encode()
    DiskCache("written", _MAX_BYTES).write({fingerprint(str(path.resolve())): note})


def work_in(path: Path, table: TableRows, classes: Collection[str]) -> str | None:
    """Return what the file may hold that the `table` lacks, or None if it holds nothing."""
    if not path.exists() or not (size := path.stat().st_size):
        return None
    with path.open("rb") as file:
        start, _, end = file.read(1000), file.seek(max(size - 100, 0)), file.read()
    notes = DiskCache("written", _MAX_BYTES).read([fingerprint(str(path.resolve()))]).values()
    note = next((_Note(*json.loads(each)) for each in notes), None)
    untouched = note is not None and note.content == _content(path)
    is_ours = _REPORT in start or _PAGE in start or _MODEL in end
    if is_ours or (note and untouched and not note.has_replies):
        return None
    ours = next(iter(table.pieces())).layout.titles
    try:
        with warnings.catch_warnings(action="ignore"):
            source = open_table(path, [KEY, "predicted", *ours])
            names, added = source.layout.titles, _answer_columns(source, classes)
            own = [name for name in names if name not in (*added, KEY, ASKED)]
            if untouched:  # Its other cells were the table's, which has been changed since.
                own = [name for name in own if name in (*table.columns, table.label)]
                if table.label not in own:
                    return "holds labels that this run lacks"
            elif len(own) == len(names) or not source.layout.alone or not {*own} <= {*ours}:
                return "is not as this program wrote it"
            elif any(_was_corrected(piece, added) for piece in source.pieces()):
                return "may have corrections in the column 'predicted', or beside it"
            elif added and note and note.answers != _digest_of_answers(source):
                return "has been changed among the model's answers"
            hashes = (_hashes(_with_notes(piece).texts(own)) for piece in table.pieces())
            held = np.sort(np.concatenate(list(hashes)))
            found = (_lacking(piece, own, table, held, untouched) for piece in source.pieces())
            return next(filter(None, found), None)
    except (ValueError, OSError, KeyError):
        return "cannot be read as a file of this program"


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _answer_columns(source: Source, classes: Collection[str] = ()) -> list[str]:
    found = earlier_answers(source.layout.titles, classes)
    return [name for name, why in found.items() if why == EARLIER_ANSWER]


def _digest_of_answers(source: Source) -> int:
    """Neither the order of the rows nor the last digits of the numbers count."""
    names, total = sorted(_answer_columns(source)), 0
    for piece in source.pieces():
        columns, cells = piece.columns(names), {}
        for name in names:
            numbers = columns.numbers(name).round(3)
            cells[name] = piece.text(name).str.casefold().mask(numbers.notna(), numbers.astype(str))
        total += int(_hashes(pd.DataFrame(cells)).sum())
    return total % 2**64


def _hashes(cells: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(cells.astype(object), index=False)


def _lacking(
    piece: Table, own: list[str], table: TableRows, held: np.ndarray, untouched: bool
) -> str | None:
    """Say what the table lacks of a piece of the file. If that is untouched, only labels count.

    `held` has the sorted hashes of the table's rows. Where those do not settle it, a row is known
    by the table's identifying columns, and the others are compared cell by cell.
    """
    if ASKED in piece.cells and not {*piece.text(ASKED)} <= {AUDIT, CHOSEN}:
        return f"has cells that the table lacks, in the column {ASKED!r}"
    whole = replace(table, pieces=lambda: map(_with_notes, table.pieces()), columns=own)
    cells = _with_notes(piece).texts(own)
    hashes = _hashes(cells)
    copies = held.searchsorted(hashes, "right") - held.searchsorted(hashes)
    if (hashes.map(hashes.value_counts()) <= copies).all():
        return None
    cells = cells[(copies == 0) | hashes.duplicated(keep=False)]
    cells = cells[cells[table.label] != ""] if untouched else cells
    names = [name for name in own if name in table.columns]
    if cells.empty:
        return None
    theirs, alike = _facts(cells, names, untouched), whole.like(cells[names], plain)[own]
    ours = _facts(alike, names, untouched)
    missing = Counter(fact for fact, _ in theirs) - Counter(fact for fact, _ in ours)
    lost = {fact[1] == table.label: row for fact, row in reversed(theirs) if fact in missing}
    if True in lost:
        return f"holds labels that this run lacks, as in its row {lost[True]}"
    return f"has cells that the table lacks, as in its row {lost[False]}" if lost else None


def _with_notes(piece: Table) -> Table:
    """Notes and totals are no rows of the table, but somebody may have typed them too."""
    return Table(piece.layout, piece.cells, piece.cells.index)


def _facts(cells: pd.DataFrame, names: list[str], any_value: bool) -> list[tuple[tuple, int]]:
    """Return each row, and each further cell that it has filled, with the row's number."""
    forms, facts = cells.astype(object).map(plain), list[tuple[tuple, int]]()
    identities = map(tuple, forms[names].to_numpy())
    for identity, (row, rest) in zip(identities, forms.drop(columns=names).iterrows(), strict=True):
        facts.append(((identity, None, None), row))
        facts += [((identity, name, any_value or cell), row) for name, cell in rest.items() if cell]
    return facts


def _was_corrected(piece: Table, added: list[str]) -> bool:
    """As written, the answers are numbers, flags, and classes that the probabilities bear out."""
    bare, columns = [name.removeprefix(PREFIX) for name in added], piece.columns(added)
    text = piece.texts(added).set_axis(bare, axis=1).astype(object)
    numbers = pd.DataFrame(dict(zip(bare, map(columns.numbers, added), strict=True)))
    probs = numbers.filter(regex="^p_").rename(columns=lambda name: name[2:])
    for name, cells in text.items():
        known = {"", *(map(str.casefold, probs) if name in _OF_CLASSES else ("true", "false"))}
        others = set(cells[numbers[name].isna()].str.casefold()) - known
        if name != "predicted" and not all({*each.split(" | ")} <= known for each in others):
            return True
    if "predicted" not in text:
        return False
    for predicted, rows in probs.groupby(text["predicted"]):
        confidence = numbers["confidence"][rows.index] if "confidence" in numbers else np.nan
        as_class = predicted in rows and (rows[predicted] == confidence).all()
        if predicted and not (as_class or _are_tags(str(predicted), rows)):
            return True
    return False


def _are_tags(predicted: str, probs: pd.DataFrame) -> bool:
    """Return whether these rows' likely tags are the same, and make up the prediction."""
    likely = (probs > 0.5).drop_duplicates()
    tags = map(re.escape, probs.columns[likely.iloc[0]])
    return len(likely) == 1 and bool(re.fullmatch(r"\W+".join(tags) or NO_TAG, predicted))
