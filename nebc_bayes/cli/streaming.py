"""`predict`, and `fit --sample`, on a table that need not fit in memory."""

import re
import sys
import threading
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from pyarrow import parquet
from tqdm import tqdm

from nebc_bayes._messages import warn
from nebc_bayes.cli import intake, pieces
from nebc_bayes.cli.pieces import Piece, Source, open_source, write_pieces
from nebc_bayes.cli.result import result_of
from nebc_bayes.cli.table import Table
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.streaming.cluster import map_on_cluster
from nebc_bayes.streaming.sampling import DEFAULT_SAMPLE, deal_sample, kept_rows
from nebc_bayes.tables.cells import name_key, tidy
from nebc_bayes.tables.rules import Rule
from nebc_bayes.tables.spelling import spelled

if TYPE_CHECKING:
    from nebc_bayes.streaming.frames import Answer

_LARGE_TEXT = 50_000_000  # bytes
_RECORDING = threading.Lock()  # of warnings, whose filters all threads of a worker share


def should_sample(args: Namespace) -> bool:
    return bool(args.sample or args.scheduler) or args.table.is_dir()


def source_to_predict(args: Namespace, expected: list[str]) -> Source | None:
    """Return the table in pieces, or None if it is to be read whole."""
    path, suffix = args.table, args.table.suffix.lower()
    if path.is_dir() or args.scheduler or args.stream:
        _check_output(args)
        return open_source(args, expected)
    to_workbook = args.out and args.out.suffix.lower() == ".xlsx"
    if args.stream is False or to_workbook or args.sheet or not path.is_file():
        return None
    if suffix in pieces.PARQUET:
        source = open_source(args, expected)
        return source if parquet.read_metadata(path).num_rows > 2 * pieces.ROWS else None
    is_large = suffix in pieces.TEXT and path.stat().st_size > _LARGE_TEXT
    return open_source(args, expected) if is_large else None


def count_flags(answers: pd.DataFrame) -> Counter[str]:
    return Counter({"rows": len(answers), **answers[["far", "unreached"]].sum()})


def _check_output(args: Namespace) -> None:
    if args.out and args.out.suffix.lower() == ".xlsx":
        raise ValueError(
            "A workbook cannot be streamed. End the name of --out in .parquet or .csv."
        )
    if args.out and args.table.resolve() in args.out.resolve().parents:
        raise ValueError(f"--out would become part of the table in {args.table}. Put it elsewhere.")


class Sampled(NamedTuple):
    source: Source
    table: Table  # all labelled rows and a sample of the rest, under their own row numbers
    rows_left_out: int


def read_sample(args: Namespace) -> Sampled:
    """Read the table twice: to count its unlabelled rows, and to take some."""
    _check_output(args)
    source = open_source(args, [args.label])
    blank = ["", *map(tidy, args.unlabeled)]
    found = [
        n for n, name in enumerate(source.schema.names) if name_key(name) == name_key(args.label)
    ]

    def is_labelled(piece: Piece) -> np.ndarray:
        if not found:  # a table that has no labels yet; a slip of the name is refused later
            return np.zeros(len(piece.cells), bool)
        column = piece.cells.select(found[:1]).replace_schema_metadata()
        return ~source.table(Piece(1, column)).text.iloc[:, 0].isin(blank).to_numpy()

    size, parts = args.sample or DEFAULT_SAMPLE, []
    unlabelled = [int((~is_labelled(piece)).sum()) for piece in source.pieces()]
    for piece, chosen in zip(
        source.pieces(), deal_sample(unlabelled, size, args.seed), strict=True
    ):
        table, rows = source.table(piece), kept_rows(is_labelled(piece), chosen)
        parts.append((table.cells.iloc[rows], table.text.iloc[rows]))
    cells, text = map(pd.concat, zip(*parts, strict=True))
    left_out = max(sum(unlabelled) - size, 0)
    description = f"{source.description}; {left_out:,} more unlabelled rows are left out of the fit"
    return Sampled(source, replace(table, cells=cells, text=text, source=description), left_out)


class Answered(NamedTuple):
    frame: pd.DataFrame
    flagged: Counter[str]  # numbers of rows
    warnings: list[str]


@dataclass(frozen=True)
class Job:
    """Turns a piece of the input into a piece of the output, here or on a worker."""

    args: Namespace
    source: Source
    rules: list[Rule]
    answer: "Answer"
    left_out: dict[str, str]  # columns, as the first rows showed them
    fitted: pd.DataFrame | None = None  # the answers of rows that were in the fit
    replies: pd.Series | None = None  # labels from --answers

    def __call__(self, piece: Piece) -> Answered:
        with _RECORDING, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            data = intake.for_predicting(self.args, self.rules, self._table(piece))
        answers = self._answers(data.features)
        with _RECORDING, warnings.catch_warnings(record=True) as later:
            warnings.simplefilter("always", UserWarning)
            frame = result_of(replace(data, left_out=self.left_out), answers)
        return Answered(
            frame, count_flags(answers), [as_flags(each.message) for each in caught + later]
        )

    def _table(self, piece: Piece) -> Table:
        table = self.source.table(piece)
        if self.replies is None:
            return table
        name, cells = str(self.replies.name), table.cells
        given = self.replies.reindex(cells.index).astype("string")
        if name in cells:
            return replace(
                table,
                cells=cells.assign(**{name: given.fillna(spelled(cells[name], point_zero=False))}),
            )
        return replace(table, header=[*table.header, name], cells=cells.assign(**{name: given}))

    def _answers(self, features: pd.DataFrame) -> pd.DataFrame:
        if self.fitted is None:
            return self.answer(features)
        is_new = ~features.index.isin(self.fitted.index)
        new = [self.answer(features[is_new])] if is_new.any() else []
        return pd.concat([self.fitted.loc[features.index[~is_new]], *new]).sort_index()


def first_rows(args: Namespace, source: Source, rules: list[Rule]) -> intake.Intake:
    """Read the first piece, which settles what all pieces must agree on."""
    with warnings.catch_warnings(action="ignore"):  # they come again when it is answered
        return intake.for_predicting(args, rules, source.table(next(source.pieces())))


def write_answers(
    path: Path,
    args: Namespace,
    source: Source,
    first: intake.Intake,
    answer: "Answer",
    fitted: pd.DataFrame | None = None,
) -> Counter[str]:
    """Write every row with its answers. Return how many `rows`, `far` and `unreached` there are.

    `first` is the first piece, or the sample that was fitted, whose answers are `fitted`.
    """
    decimal, replies = first.numerals.decimal, None
    if first.labels is not None and len(first.replies.labels):
        replies = first.replies.labels.rename(first.labels.name)
    settled = Namespace(**vars(args) | {"decimal": decimal, "quiet": True, "embed": None})
    job = Job(settled, source, first.rules, answer, first.left_out, fitted, replies)
    totals, seen = Counter[str](), Counter[str]()

    def frames() -> Iterator[pd.DataFrame]:
        work = source.pieces()
        done = map_on_cluster(job, work, args.scheduler) if args.scheduler else map(job, work)
        hidden = args.quiet or not sys.stderr.isatty()
        with tqdm(
            desc="answering", unit="row", unit_scale=True, disable=hidden, leave=False
        ) as bar:
            for frame, flagged, messages in done:
                for message in messages:
                    kind = re.sub(r"'.*'|\d[\d, ]*(and [\d,]+ more)?", "", message)
                    seen[kind] += 1
                    if seen[kind] == 1:
                        warn(f"In rows {frame.index[0]:,} to {frame.index[-1]:,}: {message}")
                totals.update(flagged)
                bar.update(len(frame))
                yield frame

    write_pieces(path, first.table, frames(), decimal)
    if repeats := seen.total() - len(seen):
        warn(f"Later rows raised {repeats:,} more warnings of the same kinds.")
    return totals
