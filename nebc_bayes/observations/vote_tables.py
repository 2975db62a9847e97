"""Users' votes, wide or long, turned into class numbers."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from nebc_bayes._alignment import align_rows, as_pandas, is_numbered
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._numerics import require_memory
from nebc_bayes.observations.hierarchy import Hierarchy
from nebc_bayes.observations.labels import read_labels
from nebc_bayes.observations.record import Votes
from nebc_bayes.observations.vote_classes import class_numbers, classes_of_votes

LONG, _CROWD_KIT = ["row", "source", "label"], ["task", "worker", "label"]
_NO_SOURCE = re.compile(
    r"(row|item|task|source|worker|annotator|label+er|rater|coder|judge|user)?[ _]?(id)?", re.I
)


class RowNames(NamedTuple):
    """How the rows that are voted on can be told apart."""

    size: int
    of_x: pd.Index | None
    of_y: pd.Index | None = None

    @property
    def named(self) -> pd.Index | None:
        return self.of_y if self.of_x is None else self.of_x


def classes_beside_votes(
    lines: pd.DataFrame, y: Any, unlabeled: Hashable, size: int
) -> list[Hashable]:
    """Return the trusted labels' classes, and those that the votes add."""
    labels, given = read_labels(y, unlabeled)
    _refuse_probabilities(lines[~lines["label"].isin(labels[given])])
    classes = classes_of_votes(lines, pd.Series(labels).where(given).reindex(range(size)))
    if len(classes) < 2 and unlabeled is not None:
        raise ValueError(
            f"The labels and votes name only the class {classes[0]!r}, as {unlabeled!r} means "
            f"none. If it is a class, pass unlabeled=None or another marker. Otherwise list "
            f"all the classes with classes=."
        )
    return classes


def vote_lines(votes: Any, rows: RowNames, unlabeled: Hashable) -> pd.DataFrame:
    """Return a line for each vote: the `row`'s position, the `source` and the `label`."""
    table = long_form(votes, rows)
    labels, given = read_labels(table["label"], unlabeled)
    return table.assign(label=labels)[given].reset_index(drop=True)


def long_form(votes: Any, rows: RowNames) -> pd.DataFrame:
    """Return the same, with each `label` as its cell holds it."""
    if names := long_columns(votes):
        table = as_pandas(votes)[names].set_axis(LONG, axis=1)
        positions = _positions(table["row"], rows)
        if (lost := (positions < 0) | table["source"].isna()).any():
            raise ValueError(
                f"Each line of votes needs a source, and a row that names one row of X: by X's "
                f"index, or by position if it has none. This one fails: {table[lost].values[0]}."
            )
        return table.assign(row=positions)
    parts = votes.items() if isinstance(votes, dict) else [(None, votes)]
    tables = [_of_rows(part, rows) for _, part in parts]
    table = pd.concat(tables, axis=1) if tables else pd.DataFrame()
    if isinstance(votes, dict) and table.shape[1] == len(votes):
        table = table.set_axis(list(votes), axis=1)
    if {*map(len, tables)} != {rows.size} or not table.columns.is_unique or not table.size:
        raise ValueError(
            f"votes must have a row for each of the {rows.size:,} rows of X and one column for "
            f"each source, or else the columns {LONG}; got shape {table.shape}."
        )
    columns = {name: column.dropna().astype(object) for name, column in table.items()}
    cells = pd.concat(columns.values())
    sources = table.columns.repeat([len(column) for column in columns.values()])
    lines = pd.DataFrame({"row": cells.index, "source": sources, "label": cells.to_numpy()})
    for name in filter(lambda name: _NO_SOURCE.fullmatch(str(name)), columns):
        own, others = (lines["label"][side].map(str) for side in (sources == name, sources != name))
        if own.nunique() > 1 and len(others) and not own.isin(others).mean() > 0.5:
            raise ValueError(
                f"The column {name!r} of votes seems to name rows or people, and not classes. If "
                f"the table has a line for each vote, call its columns {LONG}. Otherwise drop it."
            )
    return lines


def long_columns(votes: object) -> list[str]:
    """Return the names of the row, the source and the label, if the table has a line a vote."""
    names = getattr(votes, "column_names", getattr(votes, "columns", ()))
    names = set(votes if isinstance(votes, dict) else names)
    return next((each for each in (LONG, _CROWD_KIT) if {*each} <= names), [])


def _of_rows(votes: Any, rows: RowNames) -> pd.DataFrame:
    """Return wide votes in the rows' order. Those with names of their own may leave rows out."""
    if isinstance(votes, pd.Series | pd.DataFrame) and len(votes) < rows.size:
        index, named = pd.RangeIndex(rows.size) if rows.named is None else rows.named, votes.index
        if not is_numbered(named) and named.is_unique and named.isin(index).all():
            votes = votes.astype(object).reindex(index)
    votes = align_rows(votes, rows.named, "votes")
    return pd.DataFrame(votes, dtype=object if isinstance(votes, list) else None).reset_index(
        drop=True
    )


def _positions(given: pd.Series, rows: RowNames) -> np.ndarray:
    def among(names: pd.Index) -> np.ndarray:
        return names.get_indexer(given) if names.is_unique else np.full(len(given), -1)

    found = among(pd.RangeIndex(rows.size) if rows.of_x is None else rows.of_x)
    if rows.of_x is not None or rows.of_y is None or ((by_y := among(rows.of_y)) < 0).any():
        return found
    if (found >= 0).all() and (found != by_y).any():
        warn(
            "X has no index, so the votes' rows were read as positions. If they are of y's index, "
            "give X that index too. Otherwise pass y.to_numpy()."
        )
    return found if (found >= 0).all() else by_y


def _refuse_probabilities(lines: pd.DataFrame) -> None:
    distinct = lines.drop_duplicates(["source", "label"])
    numbers = pd.to_numeric(distinct["label"], errors="coerce").astype(float)
    fractions = numbers.between(0, 1, "neither").groupby(distinct["source"], sort=False).sum()
    if (fractions > 4).any():
        finding = f"The votes of {fractions.idxmax()!r} look like probabilities. Give those to "
        raise ValueError(
            Message(finding, Setting("prior_proba"), ", with a column for each class.")
        )


def encode_votes(
    table: pd.DataFrame,
    size: int,
    classes: np.ndarray,
    hierarchy: Hierarchy | None = None,
    sources: pd.Index | None = None,
) -> Votes:
    """Number the votes, and report those that name no class. New rows pass the fitted `sources`.

    A source has one vote on a row. It goes to its commonest answer there, and a tie shares it.
    A vote for a parent is such a tie among its classes.
    """
    covers, names = sp.eye_array(len(classes), format="csr"), classes
    if hierarchy is not None:
        covers = sp.vstack([covers, sp.csr_array(hierarchy.members)], "csr")
        names = np.append(classes.astype(object), hierarchy.parents)
    codes = class_numbers(table["label"], names)
    if (codes < 0).any():
        _refuse_probabilities(table[codes < 0])
        finding = f"{np.sum(codes < 0):,} votes name no class and were left out: "
        listed = _listed(table["label"][codes < 0])
        warn(
            Message(finding, listed, ". If one is a class, list all with ", Setting("classes"), ".")
        )
    line, chosen = covers[codes[codes >= 0]].nonzero()
    table, codes = table[codes >= 0].iloc[line].reset_index(drop=True), chosen
    if sources is None:
        if table.empty:
            raise ValueError(f"No vote names one of the classes {classes[:8].tolist()}.")
        sources = pd.Index(table["source"].unique().tolist(), name="source")
        what = f"The confusions of {len(sources):,} sources among {len(classes):,} classes"
        require_memory(50.0 * len(sources) * len(classes) ** 2, what, "Group the classes.")
    source = sources.get_indexer(table["source"]) % (len(sources) + 1)
    if (new := source == len(sources)).any():
        warn(f"The fit saw no vote by {_listed(table['source'][new])}, so each counts as typical.")
    lines = pd.DataFrame({"row": table["row"], "who": pd.factorize(table["source"])[0]})
    counts = lines.assign(column=source * len(classes) + codes).value_counts(sort=False)
    best = counts[counts == counts.groupby(["row", "who"]).transform("max")]
    shares = 1 / best.groupby(["row", "who"]).transform("size").to_numpy(float)
    place = map(best.index.get_level_values, ("row", "column"))
    width = (len(sources) + 1) * len(classes)
    return Votes(sp.csr_array((shares, tuple(place)), (size, width)), sources)


def _listed(values: Iterable[Hashable]) -> str:
    counts = pd.Series(values).value_counts()[:5]
    return ", ".join(f"{str(value)[:60]!r} ({count:,})" for value, count in counts.items())
