"""`--answers`: the files that `--next` wrote, read back once someone has filled in their labels."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.row_keys import ASKED, KEY, RowKeys
from nebc_bayes.cli.table import Table, read_table
from nebc_bayes.tables.cells import listed, name_key, tidy

CHOSEN, AUDIT = "chosen", "audit"


class Replies(NamedTuple):
    """What the files say, under the numbers of the table's rows."""

    labels: pd.Series = pd.Series([], dtype=object)
    chosen: pd.Index = pd.Index([], int)  # answered rows that the program had picked
    audited: pd.Index = pd.Index([], int)  # answered rows that it had drawn at random
    skipped: pd.Index = pd.Index([], int)
    new_classes: tuple[str, ...] = ()  # which the table itself does not have


def read_replies(args: Namespace, text: pd.DataFrame, given: pd.Series) -> Replies:
    """Match the answers to the rows of `text`. `given` is the table's own column of labels."""
    keys, label = RowKeys(text), str(given.name)
    files = [_read_file(path, args, keys, label, text.columns) for path in sorted({*args.answers})]
    lines = pd.concat(files, ignore_index=True)
    blank = ["", *map(tidy, args.unlabeled)]
    answered, known = lines[~lines["label"].isin(blank)], given[~given.isin(blank)]
    _refuse_conflicts(answered, known, args.table)
    labels = answered.groupby("row")["label"].first().astype(object)

    def rows(asked: str) -> pd.Index:
        return pd.Index(lines["row"][lines["asked"] == asked].unique())

    skipped = pd.Index(lines["row"].unique()).difference(labels.index).difference(known.index)
    if unaudited := len(rows(AUDIT).intersection(skipped)):
        warn(
            f"{unaudited:,} of the {len(rows(AUDIT)):,} rows of the audit have no answer. If they "
            f"are the hard ones, the audit overstates the accuracy. Label them if you can."
        )
    audited = rows(AUDIT).intersection(labels.index)
    chosen = rows(CHOSEN).intersection(labels.index).difference(audited)
    new = sorted({*labels} - {*known}) if len(known) else []
    return Replies(labels, chosen, audited, skipped, tuple(new))


def holds_unsaved_answers(path: Path, text: pd.DataFrame, labels: pd.Series) -> bool:
    """Return whether this is a file of `--next` with an answer that is not among the `labels`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            table = read_table(path, [str(labels.name), KEY])
        keys, answers = (table.text[table.find(name)] for name in (KEY, str(labels.name)))
    except (ValueError, OSError):
        return False
    answers = answers[answers != ""]
    found, _ = RowKeys(text).find(keys[answers.index], table.text.loc[answers.index, []])
    return len(found) < len(answers) or labels.reindex(found).tolist() != answers.tolist()


def _read_file(
    path: Path, args: Namespace, keys: RowKeys, label: str, columns: pd.Index
) -> pd.DataFrame:
    """Return the table's `row`, the `label`, how it was `asked` and the `place` of each line."""
    try:
        table = _read_table(path, args, label)
        labels = table.text[table.find(label)]
    except ValueError as error:
        cause = error if str(path) in str(error) else f"{path}: {error}"
        raise ValueError(f"The answers cannot be read. {cause}") from error
    called = {name_key(name): name for name in table.text.columns}

    def column(name: str) -> pd.Series:
        found = called.get(name_key(name))
        return pd.Series("", labels.index) if found is None else table.text[found]

    shared = {name: column(name) for name in columns if name_key(name) in called}
    found, crossed = keys.find(column(KEY), pd.DataFrame(shared, labels.index))
    if len(crossed):
        raise ValueError(
            f"In {path}, row {listed(crossed.tolist())} has the cells of one row and the {KEY} of "
            f"another, as when only some columns are sorted. Undo that, or delete the column {KEY} "
            f"if the labels stand beside the right cells."
        )
    lost = labels.index[labels != ""].difference(found.index)
    remedy = "If a column was edited in the table, delete that column from the answers."
    if len(lost) and found.empty:
        raise ValueError(
            f"No row of {path} is in {args.table}. Check that it was made from this table. {remedy}"
        )
    if len(lost):
        warn(
            f"Row {listed(lost.tolist())} of {path} matches no single row of {args.table}, which "
            f"has changed, so its answer is not used. {remedy}"
        )
    if (labels == "").all():
        warn(f"{path} has no answer in the column {label!r}. Check that it was saved.")
    lines = {"label": labels, "asked": column(ASKED).str.lower(), "row": found}
    places = [f"row {number} of {path}" for number in found.index]
    return pd.DataFrame({name: v[found.index] for name, v in lines.items()}).assign(place=places)


def _read_table(path: Path, args: Namespace, label: str) -> Table:
    """The flags describe the table. They apply here only if the file cannot do without them."""
    try:
        return read_table(path, [label, KEY])
    except ValueError:
        if args.encoding is None and args.delimiter is None:
            raise
        return read_table(path, [label, KEY], None, args.delimiter, args.encoding)


def _refuse_conflicts(answered: pd.DataFrame, known: pd.Series, table: Path) -> None:
    known = known[known.index.isin(answered["row"])]
    places = [f"row {number} of {table}" for number in known.index]
    own = pd.DataFrame({"row": known.index, "label": known.to_numpy(object), "place": places})
    views = pd.concat([own, answered]).drop_duplicates(["row", "label"])
    views = views[views.duplicated("row", keep=False)]
    if len(views):
        conflicts = [
            " but ".join(f"{view.label!r} in {view.place}" for view in group.itertuples())
            for _, group in views.groupby("row")
        ]
        more = f"; and {len(conflicts) - 5:,} more" if len(conflicts) > 5 else ""
        raise ValueError(
            f"The answers conflict, giving one row two labels: {'; '.join(conflicts[:5])}{more}. "
            f"Correct or empty the wrong one."
        )
