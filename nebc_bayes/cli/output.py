"""`--out`: the input's rows, the labels from --answers and the model's answers, piece by piece."""

import re
import threading
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes._progress import progress_bar
from nebc_bayes.cli.intake import sources
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.io.cluster import map_on_cluster
from nebc_bayes.io.dask_frames import Answer
from nebc_bayes.io.reader import Source
from nebc_bayes.io.table import Table
from nebc_bayes.io.writer import with_numbers, write_table
from nebc_bayes.tables.cells import TEXT, listed
from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, PREFIX
from nebc_bayes.tables.encoding import encode
from nebc_bayes.tables.rules import Rule

_COUNTED = ["far", "unreached", "auto_accepted"]
_RECORDING = threading.Lock()  # All threads of a worker share the filters of warnings.


@dataclass(frozen=True)
class Job:
    """Turns a piece of the input into a piece of the output, here or on a worker."""

    rules: list[Rule]
    left_out: dict[str, str]
    answer: Answer
    args: Namespace  # which name the columns of votes and of probabilities
    known: pd.DataFrame | None = None  # the fitted rows' answers
    replies: pd.Series | None = None  # labels from --answers, under the label column's name
    accept: Callable[[pd.DataFrame], np.ndarray] | None = None  # marks further rows

    def __call__(self, piece: Table) -> tuple[pd.DataFrame, list[pd.DataFrame], list[str]]:
        """Return the rows' cells, their answers in up to two parts, and the warnings about them."""
        parts, caught, new = [], list[warnings.WarningMessage](), piece.rows
        if self.known is not None:
            wanted = self.known.index.isin([*new, self.known.index[0]])  # One sets the types.
            parts, new = [self.known[wanted]], new.difference(self.known.index)
        if len(new):
            with _RECORDING, warnings.catch_warnings(record=True, action="always") as caught:
                encoded = encode(piece.take(new).columns(r.column for r in self.rules), self.rules)
            if len(encoded.rows):
                parts.append(
                    self.answer(encoded.frame(), **sources(self.args, piece, encoded.rows))
                )
                if self.accept is not None:
                    parts[-1]["auto_accepted"] = self.accept(parts[-1])
        earlier = [name for name, why in self.left_out.items() if why == EARLIER_ANSWER]
        cells = piece.with_labels(self.replies).cells.drop(columns=earlier)
        return cells, parts, [as_flags(each.message) for each in caught]


def write_answers(path: Path, job: Job, source: Source, scheduler: str | None) -> Counter[str]:
    """Return how many `rows` were answered, and how many have each flag."""
    pieces, totals, seen = source.pieces(), Counter[str](), dict[str, int]()
    columns = (first := next(pieces)).columns(rule.column for rule in job.rules)
    rest = map_on_cluster(job, pieces, scheduler) if scheduler else map(job, pieces)

    def frames() -> Iterator[pd.DataFrame]:
        # A piece with no answer takes its empty columns from another, and may have to wait for one.
        waiting, answers = list[pd.DataFrame](), None
        with progress_bar("answering", source.grid.num_rows or None, "row") as bar:
            for cells, parts, messages in chain([job(first)], rest):
                start, stop = cells.index[[0, -1]]
                for message in messages:
                    kind = re.sub(r"'.*'|\d[\d, ]*(and [\d,]+ more)?", "", message)
                    if seen.setdefault(kind, start) == start:
                        warn(message if source.held else f"Rows {start:,} to {stop:,}: {message}")
                    else:
                        totals["repeats"] += 1
                if parts:
                    found = pd.concat(parts)
                    totals.update({"rows": len(found), **found.filter(_COUNTED).sum()})
                    answers = _for_writing(found)
                waiting.append(cells)
                bar.update(len(cells))
                while waiting and answers is not None:
                    cells = waiting.pop(0)
                    frame = cells.join(_named_apart(answers, cells.columns).reindex(cells.index))
                    # A later piece might not allow what the first one does, so pieces stay text.
                    yield with_numbers(path, frame, first, job.rules) if source.held else frame
        if answers is None:
            raise ValueError(f"No row has a value in {listed(columns)}. Is this the right table?")

    write_table(path, source.layout, frames(), columns.decimal)
    if totals["repeats"]:
        warn(f"Later rows raised {totals['repeats']:,} more warnings of the same kinds.")
    return totals


def _for_writing(answers: pd.DataFrame) -> pd.DataFrame:
    """Return the answers in types that are the same in every piece, and can have gaps."""
    answers = answers.drop(columns="given", errors="ignore")
    for name in ["predicted", *answers.select_dtypes("category")]:
        cells = [" | ".join(map(str, c)) if isinstance(c, tuple) else c for c in answers[name]]
        answers[name] = pd.array(cells)
    if "prediction_set" in answers:
        sets = [" | ".join(map(str, classes)) for classes in answers["prediction_set"]]
        answers["prediction_set"] = pd.array(sets, TEXT)
    return answers.astype(dict.fromkeys(answers.select_dtypes(bool), "boolean"))


def _named_apart(answers: pd.DataFrame, taken: pd.Index) -> pd.DataFrame:
    names = {}
    for name in answers.columns.intersection(taken):
        names[name] = PREFIX + name
        while names[name] in taken:
            names[name] = PREFIX + names[name]
    if names:
        warn(
            f"The table already has {listed(names)}, so the answer is in {listed(names.values())}."
        )
    return answers.rename(columns=names)
