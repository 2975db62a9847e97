"""Users' votes, wide or long, turned into class numbers."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from nebc_bayes._alignment import align_rows
from nebc_bayes._labels import check_classes, is_likely_marker
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._numerics import require_memory
from nebc_bayes._types import LabelsLike
from nebc_bayes.observations.labels import encode_labels, grades_of, read_labels
from nebc_bayes.observations.votes import Votes

LONG = ["row", "source", "label"]
_REFUSAL = re.compile(r"\b(sorry|cannot|can[’']t|unable|refus\w+|unsure|not sure|as an ai|abstain)")


def labels_beside_votes(
    lines: pd.DataFrame, y: Any, unlabeled: Hashable, declared: LabelsLike | None, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, which votes may add to, and each row's trusted class or -1."""
    y = [None] * size if y is None or not np.asarray(y, object).size else y
    if declared is None and grades_of(y, unlabeled) is None:
        labels, given = read_labels(y, unlabeled)
        declared = _classes(lines, pd.Series(labels).where(given).reindex(range(size)))
    return encode_labels(y, unlabeled, declared, size, may_be_empty=True)


def vote_lines(votes: Any, size: int, index: pd.Index | None, unlabeled: Hashable) -> pd.DataFrame:
    """Return a line for each vote: the `row`'s position, the `source` and the `label`."""
    table = long_form(votes, size, index)
    labels, given = read_labels(table["label"], unlabeled)
    return table.assign(label=labels)[given].drop_duplicates()


def long_form(votes: Any, size: int, index: pd.Index | None) -> pd.DataFrame:
    """Return the same, with each `label` as its cell holds it."""
    table = pd.DataFrame(align_rows(votes, index, "votes") if not is_long(votes) else votes)
    if is_long(table):
        table, names = table[LONG], pd.RangeIndex(size) if index is None else index
        rows = names.get_indexer(table["row"]) if names.is_unique else np.full(len(table), -1)
        if (lost := (rows < 0) | table["source"].isna()).any():
            raise ValueError(
                f"Each line of votes needs a source, and a row that names one row of X: by X's "
                f"index, or by position if it has none. This one fails: {table[lost].values[0]}."
            )
        table = table.assign(row=rows)
    elif len(table) != size or not table.columns.is_unique or not table.size:
        raise ValueError(
            f"votes must have a row for each of the {size:,} rows of X and one column for each "
            f"source, or else the columns {LONG}; got shape {table.shape}."
        )
    else:
        columns = {name: column.reset_index(drop=True).dropna() for name, column in table.items()}
        cells = pd.concat([column.astype(object) for column in columns.values()])
        sources = table.columns.repeat([len(column) for column in columns.values()])
        table = pd.DataFrame({"row": cells.index, "source": sources, "label": cells.to_numpy()})
    return table


def _classes(table: pd.DataFrame, trusted: pd.Series) -> list[Hashable]:
    """Return the trusted labels' classes, and the votes' other answers that are classes too.

    Such an answer does not read as a refusal, and leads on some rows, which trusted labels do not
    all put in other classes.
    """
    known = trusted.dropna().unique().tolist()
    spellings = [*known, *table["label"].value_counts().index]
    spelled = {_plain(name): name for name in reversed(spellings)}
    answers = table.assign(label=table["label"].map({s: spelled[_plain(s)] for s in spellings}))
    counts = answers.groupby(["row", "label"], sort=False).size()
    leads = counts[counts == counts.groupby("row").transform("max")].index.to_frame(index=False)
    checked = trusted.notna().iloc[leads["row"]].groupby(leads["label"].values, sort=False)
    added = [
        name
        for name, (rows, refuted) in checked.agg(["size", "sum"]).iterrows()
        if name not in known and not is_likely_marker(name) and not _REFUSAL.search(_plain(name))
        if rows >= min(3, len(trusted) / 100) and refuted < 3
    ]
    if not known and not added:
        raise ValueError("Neither y nor votes names a class. Label some rows, or give some votes.")
    if not isinstance([*known, *added][0], str):  # among numbers, text is a class only as a number
        added = pd.to_numeric(pd.Series(added), errors="coerce").dropna().tolist()
    if known and added:
        finding = f"The votes name {added[:8]}, which no trusted label does. If those are no "
        warn(Message(finding, "classes, list the real ones with ", Setting("classes"), "."))
    check_classes(pd.Series(leads["label"][leads["label"].isin([*known, *added])], name="votes"))
    return [*known, *added]


def encode_votes(
    table: pd.DataFrame, size: int, classes: np.ndarray, sources: pd.Index | None = None
) -> Votes:
    """Number the votes, and report those that name no class. New rows pass the fitted `sources`."""
    number = {form(name): k for form in (_plain, str) for k, name in enumerate(classes.tolist())}
    answer, answers = pd.factorize(table["label"])
    codes = np.array([number.get(str(a), number.get(_plain(a), -1)) for a in answers], int)[answer]
    if (codes < 0).any():
        finding = f"{np.sum(codes < 0):,} votes name no class and were left out: "
        listed = _listed(table["label"][codes < 0])
        warn(
            Message(finding, listed, ". If one is a class, list all with ", Setting("classes"), ".")
        )
    table, codes = table[codes >= 0], codes[codes >= 0]
    if sources is None:
        if table.empty:
            raise ValueError(f"No vote names one of the classes {classes[:8].tolist()}.")
        sources = pd.Index(table["source"].unique().tolist(), name="source")
        what = f"The confusions of {len(sources):,} sources among {len(classes):,} classes"
        require_memory(50.0 * len(sources) * len(classes) ** 2, what, "Group the classes.")
    source = sources.get_indexer(table["source"]) % (len(sources) + 1)
    if (new := source == len(sources)).any():
        warn(f"The fit saw no vote by {_listed(table['source'][new])}, so each counts as typical.")
    place, width = (table["row"], source * len(classes) + codes), (len(sources) + 1) * len(classes)
    return Votes(sp.csr_array((np.ones(len(table)), place), (size, width)), sources)


def is_long(votes: object) -> bool:
    return set(LONG) <= set(votes if isinstance(votes, dict) else getattr(votes, "columns", ()))


def _plain(name: Hashable) -> str:
    """A language model may write "Spam." for spam, and a file 1.0 or "1" for 1."""
    return str(name).strip().removesuffix(".0").strip("\"'*`.! ").casefold()


def _listed(values: Iterable[Hashable]) -> str:
    counts = pd.Series(values).value_counts()[:5]
    return ", ".join(f"{str(value)[:60]!r} ({count:,})" for value, count in counts.items())
