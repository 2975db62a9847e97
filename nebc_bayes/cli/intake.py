"""From a file and the flags to what an estimator takes, with an account of what was understood."""

import difflib
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes._types import Matrix
from nebc_bayes.cli.label_column import read_label_column
from nebc_bayes.cli.replies import Replies, read_replies
from nebc_bayes.cli.row_keys import ASKED, KEY
from nebc_bayes.cli.table import Table, read_table
from nebc_bayes.tables.cells import Cells, listed, name_key, tidy
from nebc_bayes.tables.columns import EARLIER_ANSWER, Choices, account, choose_rules
from nebc_bayes.tables.earlier_answers import earlier_answers
from nebc_bayes.tables.encoding import Encoded, encode, length_scales
from nebc_bayes.tables.leaks import warn_of_label_copies
from nebc_bayes.tables.numerals import Numerals
from nebc_bayes.tables.rules import NumberRule, Rule, SentenceRule, restore
from nebc_bayes.tables.spelling import TEXT

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class Intake:
    table: Table
    numerals: Numerals
    encoded: Encoded  # of the rows that get an answer
    left_out: dict[str, str]  # column: why
    labels: pd.Series | None = None  # the table's own, and those that came as answers
    replies: Replies = field(default_factory=Replies)
    standardize: bool = False
    plane: pd.DataFrame | None = None  # the coordinates of the report's map, if they were named

    @property
    def rules(self) -> list[Rule]:
        return self.encoded.rules

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.encoded.frame()

    @property
    def earlier(self) -> list[str]:
        """The columns that an earlier run added, which this one replaces."""
        return [name for name, why in self.left_out.items() if why == EARLIER_ANSWER]

    @property
    def own_columns(self) -> list[str]:
        assert self.labels is not None
        return _own_columns(self.table, str(self.labels.name), self.earlier)

    @cached_property
    def _standardized(self) -> Encoded:
        assert self.labels is not None
        return self.encoded.standardized(self.labels.dropna())

    def length_scales(self) -> np.ndarray | None:
        return length_scales(self._standardized.rules) if self.standardize else None

    def points(self) -> Matrix:
        """Return the features as the graph sees them."""
        return (self._standardized if self.standardize else self.encoded).matrix()

    def numbers(self) -> pd.DataFrame:
        """Return the columns that were read as numbers, with their gaps unfilled."""
        names = [rule.column for rule in self.rules if rule.kind == "number"]
        return pd.DataFrame(
            {self.table.find(name): self.numerals.read(name) for name in names}, copy=False
        )

    def account(self, limit: int = 8) -> list[str]:
        """Say how the table was read, and which columns are used and how."""
        mark = ", decimal comma" if self.numerals.decimal == "," else ""
        lines = [f"Read {len(self.encoded.index):,} rows ({self.table.source}{mark})"]
        replies = self.replies
        if len(replies.labels) or len(replies.skipped):
            new = f"; new class {listed(replies.new_classes)}" if replies.new_classes else ""
            audit = f" ({len(replies.audited):,} in an audit)" if len(replies.audited) else ""
            lines.append(
                f"Answers: {len(replies.labels):,} rows labelled{audit}, "
                f"{len(replies.skipped):,} skipped{new}"
            )
        if self.labels is not None:
            lines.append(f"Label {self.labels.name!r}: {_label_counts(self.labels, limit)}")
        return lines + account(self.rules, self.left_out, limit)


def for_fitting(args: Namespace, table: Table | None = None) -> Intake:
    table = table or _read(args, [args.label])
    if args.next or args.answers:
        table = _with_label_column(table, args.label)
    label, declared = table.find(args.label), [tidy(name) for name in args.classes]
    given, others = table.text[label], table.text.columns.drop(label)
    blank = ["", *map(tidy, args.unlabeled)]
    cells = _cells(table, dict(zip(others, others, strict=True)), args.decimal)
    earlier = earlier_answers(cells, given[~given.isin(blank)], declared)
    choices = Choices(*({*map(table.find, getattr(args, flag))} for flag in Choices._fields))
    _refuse_answers_as_input(label, earlier, choices)
    columns = _own_columns(table, label, earlier)

    replies = Replies()
    if args.answers:
        replies = read_replies(args, table.text[columns], given)
        given = given.copy()
        given[replies.labels.index] = replies.labels
    labels = read_label_column(given, args.unlabeled, declared, exploring=bool(args.next))

    rules, left_out = choose_rules(cells, columns, choices, None if args.dry_run else args.embed)
    left_out |= {n: EARLIER_ANSWER if n in earlier else "identifier" for n in others.drop(columns)}
    warn_of_label_copies(cells, rules, labels.dropna())
    encoded = _encode(args, cells, rules)
    labels = labels.loc[encoded.index]
    plane = _plane(table, args).loc[encoded.index] if args.map else None
    return Intake(
        table, cells.numerals, encoded, left_out, labels, replies, args.standardize, plane
    )


def _plane(table: Table, args: Namespace) -> pd.DataFrame:
    names = [table.find(name) for name in args.map]
    numerals = _cells(table, dict(zip(names, names, strict=True)), args.decimal).numerals
    plane = pd.concat({name: numerals.leniently(name) for name in names}, axis=1)
    if not args.report or plane.shape[1] < 2 or plane.dropna().empty:
        raise ValueError(f"--map needs --report and two columns of numbers; got {listed(names)}.")
    return plane


def for_predicting(args: Namespace, rules: list[Rule], table: Table | None = None) -> Intake:
    expected = [rule.column for rule in rules]
    table = table or _read(args, expected)
    try:
        columns = {table.find(name): name for name in expected}
    except ValueError as error:
        raise ValueError(f"The table must have every column that the model uses. {error}") from None
    if args.embed is not None:
        rules = [replace(r, model=args.embed) if isinstance(r, SentenceRule) else r for r in rules]
    others = table.text.columns.drop(list(columns))
    earlier = earlier_answers(_cells(table, dict(zip(others, others, strict=True)), args.decimal))
    left_out = {name: EARLIER_ANSWER if name in earlier else "not in the model" for name in others}
    cells = _cells(table, columns, args.decimal)
    return Intake(table, cells.numerals, _encode(args, cells, rules), left_out)


def stored_rules(model: "BaseEstimator", stored: list[dict] | None, path: Path) -> list[Rule]:
    if stored is not None:
        return list(map(restore, stored))
    usable = hasattr(model, "results") and model.graph != "precomputed"
    if not usable or not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{path} does not say which columns it classifies by. Make it with fit --save, or in "
            f"Python from a classifier that was fitted to a DataFrame of features."
        )
    return [NumberRule(name) for name in model.feature_names_in_]


def _read(args: Namespace, expected: Sequence[str]) -> Table:
    return read_table(args.table, expected, args.sheet, args.delimiter, args.encoding, args.header)


def _cells(table: Table, names: dict[str, str], decimal: str | None) -> Cells:
    """Return some columns of the rows that are data, under new names."""
    frame, text = (
        part[list(names)].set_axis(list(names.values()), axis=1)
        for part in (table.cells, table.text)
    )
    frame = frame if len(frame) == len(text) else frame.loc[text.index]
    return Cells(frame, decimal, text, table.delimiter)


def _encode(args: Namespace, cells: Cells, rules: list[Rule]) -> Encoded:
    """Encode the rows that have a value in at least one of the rules' columns."""
    encoded = encode(cells, rules, False if args.quiet else None)
    usable = encoded.has_value
    if not usable.any():
        names = listed(rule.column for rule in rules)
        raise ValueError(f"No row has a value in {names}. Check that this is the table.")
    if not usable.all():
        warn(
            f"Row {listed(encoded.index[~usable].tolist())} has no value in any feature. It is "
            f"kept in the output, with no answer."
        )
        encoded = encoded.of_rows(usable)
    encoded.report_gaps()
    return encoded


def _own_columns(table: Table, label: str, earlier: list[str]) -> list[str]:
    return [name for name in table.text.columns if name not in (label, KEY, ASKED, *earlier)]


def _with_label_column(table: Table, label: str) -> Table:
    """Give a table that has no labels yet a column for them, unless the name is a likely slip."""
    if difflib.get_close_matches(name_key(label), map(name_key, table.text.columns), 1, 0.8):
        return table
    name = tidy(label)
    cells, text = (
        part.assign(**{name: pd.Series("", part.index, TEXT)}) for part in (table.cells, table.text)
    )
    source = f"{table.source}; the column {name!r} is new"
    return replace(table, header=[*table.header, name], cells=cells, text=text, source=source)


def _label_counts(labels: pd.Series, limit: int) -> str:
    counts = labels.value_counts().sort_index()
    if counts.empty:
        return "no row is labelled yet"
    shown = ", ".join(f"{name!r} ({count:,})" for name, count in counts[:limit].items())
    classes = "1 class" if len(counts) == 1 else f"{len(counts):,} classes"
    more = ", …" if len(counts) > limit else ""
    return f"{counts.sum():,} rows labelled, in {classes}: {shown}{more}"


def _refuse_answers_as_input(label: str, earlier: list[str], choices: Choices) -> None:
    if label in choices.used:
        raise ValueError(f"The label {label!r} cannot also be a feature. Name it only as --label.")
    if earlier and name_key(label) in ("predicted", "nebcpredicted"):
        earlier = [*earlier, label]
    if reused := sorted((choices.used | {label}).intersection(earlier)):
        raise ValueError(f"{listed(reused)} is an earlier run's answer. Rename it to use it.")
