"""From a file and the flags to what an estimator takes, with an account of what was understood."""

from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from nebc_bayes._labels import check_classes
from nebc_bayes._types import Matrix
from nebc_bayes.cli.codebook import Codebook, first_answer, read_codebook
from nebc_bayes.io.folders import OF_PICTURES, PATH
from nebc_bayes.io.reader import ReadOptions, Source, open_table
from nebc_bayes.io.replies import Labelling, Replies, read_replies
from nebc_bayes.io.row_keys import ASKED, KEY, TableRows
from nebc_bayes.io.row_sample import DEFAULT_SAMPLE
from nebc_bayes.io.table import Layout, Table
from nebc_bayes.observations.reading import read_weights
from nebc_bayes.observations.record import LeftOut, ZeroShot
from nebc_bayes.observations.tag_table import tag_names
from nebc_bayes.tables.cells import listed, tidy
from nebc_bayes.tables.choosing import Choices, account, choose_rules
from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, earlier_answers
from nebc_bayes.tables.encoding import Encoded, encode, length_scales
from nebc_bayes.tables.pictures import DEFAULT_IMAGE_MODEL
from nebc_bayes.tables.rules import NumberRule, Rule, restore

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Flags that name columns for a role of their own, which `Intake.named` then holds. Each has the
# reason why its columns are no features, or None if they may be both.
_ROLES: dict[str, str | None] = {
    "map": None,
    "by": None,
    "given": None,
    "weights": "weights",
    "strata": None,
    "id": "identifier",
    "batches": "batches of rows",
    "groups": "groups of rows",
    "label_probability": "the chance of a label",
    "votes": "read as votes",
    "prior_proba": "read as probabilities",
}


@dataclass(frozen=True)
class Intake:
    """What `fit` works with. If the table was sampled, `table` is the sample."""

    table: Table
    encoded: Encoded  # those of its rows that have a value in any feature
    decimal: str | None  # the mark of its numbers, if they show one
    source: Source
    finder: TableRows
    shown: list[str]  # the columns that a labeller may see
    labelling: Labelling
    left_out: dict[str, str]  # columns, each with its reason
    labels: pd.Series  # the table's own, and those that came as answers
    replies: Replies
    rest: LeftOut
    standardize: bool
    named: dict[str, list[str]]  # the columns of each flag in _ROLES that was given
    votes: pd.DataFrame  # from --votes and --labellers: a line for each, as `fit` takes them
    codebook: Codebook
    zero_shot: ZeroShot | None  # what its descriptions say of a row

    @property
    def rules(self) -> list[Rule]:
        return self.encoded.rules

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.encoded.frame()

    def texts(self, flag: str) -> pd.DataFrame:
        """Return the columns that a flag names, in the fitted rows. An empty cell is ""."""
        return self.table.texts(self.named[flag]).loc[self.labels.index]

    def numbers(self, flag: str) -> pd.DataFrame:
        """Return the same as numbers, with NaN for any other cell."""
        return _numbers(self.table, self.named[flag], self.labels.index)

    @cached_property
    def _scaled(self) -> Encoded:
        return self.encoded.standardized(self.labels.dropna()) if self.standardize else self.encoded

    def length_scales(self) -> np.ndarray | None:
        return length_scales(self._scaled.rules) if self.standardize else None

    def points(self) -> Matrix:
        """Return the features as the graph sees them."""
        return self._scaled.matrix()

    def with_answers(self) -> TableRows:
        """Return the whole table, with the labels that came as answers filled in."""

        def pieces() -> Iterator[Table]:
            return (piece.with_labels(self.replies.labels) for piece in self.source.pieces())

        return replace(self.finder, pieces=pieces)

    def account(self, limit: int = 8) -> list[str]:
        """Say how the table was read, and which columns are used and how."""
        how = self.table.layout.description + ", decimal comma" * (self.decimal == ",")
        if self.rest.rows:
            how += f"; {self.rest.rows:,} more unlabelled rows are left out of the fit"
        separator = self.labelling.separator
        lines, replies = [f"Read {len(self.labels):,} rows ({how})"], self.replies
        if replies.votes.empty and (len(replies.labels) or len(replies.skipped)):
            new = f"; new class {listed(replies.new_classes)}" if replies.new_classes else ""
            audit = f" ({len(replies.audited):,} in an audit)" if len(replies.audited) else ""
            lines.append(
                f"Answers: {len(replies.labels):,} rows labelled{audit}, "
                f"{len(replies.skipped):,} skipped{'' if separator else new}"
            )
        lines.append(f"Label {self.labels.name!r}: {_label_counts(self.labels, limit, separator)}")
        if len(self.votes):
            given = self.labelling.read(self.votes["label"])
            answers = _label_counts(given, limit, separator).partition(": ")[2]
            lines.append(f"Votes of {listed(self.votes['source'].unique(), 4)}: {answers}")
        return lines + self.codebook.account() + account(self.rules, self.left_out, limit)


def open_source(args: Namespace, expected: Sequence[str]) -> Source:
    given = {name: value for name, value in vars(args).items() if name in ReadOptions._fields}
    return open_table(args.table, expected, ReadOptions(**given))


def sources(args: Namespace, table: Table, rows: pd.Index) -> dict[str, pd.DataFrame]:
    """Return the votes, probabilities and batches of these rows, as the estimator's arguments."""
    found = {"prior_proba": _numbers(table, args.prior_proba, rows)} if args.prior_proba else {}
    if args.batches:
        found["batches"] = table.text(table.layout.find(args.batches))[rows]
    return found | ({"votes": _votes(args, table, rows)} if args.votes else {})


def _votes(args: Namespace, table: Table, rows: pd.Index) -> pd.DataFrame:
    texts = table.texts(map(table.layout.find, args.votes)).loc[rows].astype(object)
    texts = texts.rename(columns=vars(args).get("sources", {}))  # to a stored model's spelling
    return texts.mask(texts.isin(["", *map(tidy, vars(args).get("unlabeled", ()))]))


def _numbers(table: Table, names: list[str], rows: pd.Index) -> pd.DataFrame:
    columns = table.columns(names)
    return pd.DataFrame({name: columns.numbers(name) for name in columns}, rows)


def for_fitting(args: Namespace) -> Intake:
    source = open_source(args, [args.label])
    may_start = bool(args.next or args.votes or args.prior_proba or args.codebook)
    source = source.with_column(args.label) if may_start or args.answers else source
    layout, markers = source.layout, [tidy(marker) for marker in args.unlabeled]
    label, book = layout.find(args.label), read_codebook(args.codebook)
    declared = _declared(args, book)
    whose = args.labellers or bool(args.labeller_column), args.labeller_column
    labelling = Labelling(markers, args.tags, declared, *whose, book.parents)
    choices = Choices(*({*map(layout.find, getattr(args, flag))} for flag in Choices._fields))
    if is_pictures := layout.description.startswith(OF_PICTURES):
        choices = choices._replace(features={PATH}, images={PATH})
    given = {flag: np.ravel(names).tolist() for flag in _ROLES if (names := getattr(args, flag))}
    named = {flag: list(map(layout.find, names)) for flag, names in given.items()}

    if not (args.sample or args.scheduler or (args.table.is_dir() and not is_pictures)):
        source = source.in_memory()
    known = pd.concat(labelling.read(piece.text(label)) for piece in source.pieces())
    earlier = earlier_answers(layout.titles, {*known, *declared})
    left_out = _columns_that_are_no_features(layout, label, earlier, named, choices)
    unseen, opinions = {label, KEY, ASKED, *earlier, *(layout.hidden or ())}, source_columns(named)
    shown = [name for name in layout.titles if name not in (*unseen, *opinions)]
    finder = TableRows(source.pieces, shown, label, tuple({*opinions} - unseen))
    if args.id:
        finder = TableRows(source.pieces, [_identifier(source, *named["id"])], label)
    replies = read_replies(args.answers, finder, known, source.options, labelling)

    labels = pd.Series(known.to_dict() | replies.labels.to_dict(), dtype=object, name=label)

    def marks(piece: Table) -> tuple[np.ndarray, np.ndarray]:
        voted = piece.rows.isin(replies.votes["row"])
        if args.votes:
            voted |= _votes(args, piece, piece.rows).notna().any(axis=1).to_numpy()
        return piece.rows.isin(labels.index), voted

    table, rest = source.held, LeftOut(0)
    if table is None:
        table, rest = source.sample(marks, args.sample or DEFAULT_SAMPLE, args.seed)
    labels = labels.reindex(table.rows).where(table.rows.isin(labels.index), None)
    _check_labels(labels, declared, args, may_start or bool(len(replies.votes)))

    columns = table.columns(n for n in layout.titles if n != label and n not in left_out)
    embed = None if args.dry_run else args.embed
    image_model = None if args.dry_run else args.image_model or DEFAULT_IMAGE_MODEL
    rules, unused = choose_rules(columns, choices, embed, labels.dropna(), image_model)
    encoded, votes = encode(columns, rules), replies.votes
    if args.votes:
        wide = _votes(args, table, encoded.rows)
        cells = wide.rename_axis(index="row", columns="source").stack().dropna()
        votes = pd.concat([cells.reset_index(name="label"), votes], ignore_index=True)
    if args.weights:
        read_weights(_numbers(table, named["weights"], encoded.rows).iloc[:, 0], len(encoded.rows))
    return Intake(
        *(table, encoded, columns.decimal, source, finder, shown, labelling, unused | left_out),
        *(labels.loc[encoded.rows], replies, rest, args.standardize, named),
        *(votes[votes["row"].isin(encoded.rows)], book, first_answer(book, rules, args)),
    )


def _declared(args: Namespace, book: Codebook) -> list[str]:
    """Return all that a label may name, if the user has listed it."""
    named = [tidy(name) for name in args.order or args.classes]
    if named and args.codebook and {*named} != {*book.classes}:
        raise ValueError(
            f"--codebook has the classes {listed(book.classes)}, so --classes or --order cannot "
            f"name others. Make the two agree."
        )
    if book.parents and args.tags:
        raise ValueError("Tags have no parents. Take that column out of --codebook.")
    return list(dict.fromkeys([*named, *book.descriptions]))


def _identifier(source: Source, name: str) -> str:
    """Check that a column has another value in every row."""
    texts = (piece.text(name) for piece in source.pieces())
    hashes = pd.concat(hash_pandas_object(t, index=False).where(t != "", 0) for t in texts)
    if len(rows := hashes.index[hashes.duplicated(keep=False) | (hashes == 0)]):
        raise ValueError(
            f"Column {name!r} is no identifier: it is empty or repeats itself in row "
            f"{listed(rows.tolist(), 4)}. Give each row a value of its own, or drop --id."
        )
    return name


def _columns_that_are_no_features(
    layout: Layout,
    label: str,
    earlier: dict[str, str],
    named: dict[str, list[str]],
    choices: Choices,
) -> dict[str, str]:
    """Return the columns besides the label that have another role, each with that role."""
    beside = (flag for flag in named if flag not in ("map", "by", "votes", "prior_proba"))
    if label in choices.used.union(*map(named.__getitem__, beside)):
        raise ValueError(
            f"The label {label!r} cannot also be a feature, or have another flag's role."
        )
    others, taken = source_columns(named), choices.used | {label}
    if reused := sorted(n for n in {*taken, *others} if earlier.get(n) == EARLIER_ANSWER):
        raise ValueError(f"{listed(reused)} is an earlier run's answer. Rename it to use it.")
    if label in others:
        raise ValueError(f"{label!r} cannot hold both labels and votes. Name a new --label.")
    roles = {n: "identifier" for n in layout.titles if n in (KEY, ASKED, *layout.unnamed_index)}
    roles |= {name: why for flag in named for name in named[flag] if (why := _ROLES[flag])}
    return {n: role for n, role in (roles | earlier | others).items() if n not in taken}


def source_columns(named: dict[str, list[str]]) -> dict[str, str]:
    """Return the columns that hold what others say of the label, each with its role."""
    return {n: str(_ROLES[flag]) for flag in ("votes", "prior_proba") for n in named.get(flag, ())}


def _check_labels(labels: pd.Series, declared: list[str], args: Namespace, exploring: bool) -> None:
    """While `exploring`, there need not be two classes yet."""
    classes = labels.dropna().unique()
    if not len(classes) and not exploring:
        raise ValueError(
            f"Column {labels.name!r} has no labels. Label at least one row of each class; "
            f"--next FILE writes the rows to start with."
        )
    names = tag_names(labels, args.tags) if args.tags else labels
    listed_in = "codebook" if args.codebook else "order" if args.order else "classes"
    check_classes(names, declared, listed_in=listed_in)
    if len({*declared, *classes}) < 2 and not exploring:
        raise ValueError(
            f"Column {labels.name!r} has only one class, {classes[0]!r}. Label a row of another "
            f"class (--next FILE looks for one), or name all classes with --classes."
        )


def stored_rules(model: "BaseEstimator", stored: list[dict] | None, args: Namespace) -> list[Rule]:
    if stored is not None:
        moved = {"sentence": args.embed, "picture": args.image_model}
        stored = [r | {"model": moved[r["kind"]]} if moved.get(r["kind"]) else r for r in stored]
        return list(map(restore, stored))
    usable = hasattr(model, "results") and model.graph != "precomputed"
    if not usable or not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{args.model} does not say which columns it classifies by. Make it with fit --save, "
            f"or in Python from a classifier that was fitted to a DataFrame of features."
        )
    return [NumberRule(name) for name in model.feature_names_in_]


def unused_columns(layout: Layout, rules: list[Rule], classes: Collection[str]) -> dict[str, str]:
    """Return the columns that a stored model does not use, each with the reason."""
    try:
        used = {layout.find(rule.column) for rule in rules}
    except ValueError as error:
        raise ValueError(f"The table must have every column that the model uses. {error}") from None
    others = dict.fromkeys((name for name in layout.titles if name not in used), "not in the model")
    return others | earlier_answers(others, classes)


def _label_counts(labels: pd.Series, limit: int, separator: str | None) -> str:
    each = labels.str.split(separator, regex=False).explode() if separator else labels
    counts = each.value_counts().sort_index()
    if counts.empty:
        return "no row is labelled yet"
    shown = ", ".join(f"{name!r} ({count:,})" for name, count in counts[:limit].items())
    classes = "1 class" if len(counts) == 1 else f"{len(counts):,} classes"
    kinds = "with the tags" if separator else f"in {classes}"
    return f"{labels.count():,} rows labelled, {kinds}: {shown}" + ", …" * (len(counts) > limit)
