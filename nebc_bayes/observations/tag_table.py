"""Users' tags and votes on tags, as tables or as columns of text, turned into 0, 1 and -1."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool

from nebc_bayes._alignment import align_rows, as_pandas, index_of
from nebc_bayes._label_cells import NO_TAG, read_cells
from nebc_bayes._labels import check_classes
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.observations.labels import has_label
from nebc_bayes.observations.reading import with_selection
from nebc_bayes.observations.record import Observations
from nebc_bayes.observations.vote_tables import RowNames, encode_votes, long_form


def read_tag_observations(
    Y: Any, size: int, index: pd.Index | None, separator: str | None, declared: Any, **beside: Any
) -> tuple[np.ndarray, list[Observations]]:
    """Return the tags, and what was observed of each. `beside` is as in `read_observations`."""
    said, votes, rows = None, beside.pop("votes"), RowNames(size, index, index_of(Y))
    codes = pd.DataFrame(-1, range(size), [] if declared is None else list(declared))
    if Y is not None or votes is None:
        codes = read_tags(Y, separator, declared)
    if len(codes) != size:
        raise ValueError(f"X has {size} rows and Y has {len(codes)}. Give every row an entry.")
    if votes is not None:
        said = read_tag_votes(votes, separator, list(codes), rows, grow=declared is None)
        if separator and Y is not None:  # A cell says that its row lacks the added tags too.
            codes = read_tags(Y, separator, list(said))
        codes = codes.reindex(columns=said.columns, fill_value=-1)
    _check_tags(pd.concat([codes, said]))
    # A row counts as labelled here if any tag is, so that an audit is checked once.
    any_tag = Observations(
        np.arange(2), np.where((codes >= 0).any(axis=1), 0, -1), index=rows.named
    )
    shared = with_selection(any_tag, **beside)

    def of_tag(tag: Hashable) -> Observations:
        y, lines = codes[tag].to_numpy(np.int32), None if said is None else lines_of_tag(said[tag])
        votes = None if lines is None else encode_votes(lines, size, shared.classes)
        audit = None if shared.audit is None else shared.audit & (y >= 0)
        return replace(shared, y=y, votes=votes, audit=audit)

    return codes.columns.to_numpy(), list(map(of_tag, codes))


def read_tags(Y: Any, separator: str | None, declared: Any) -> pd.DataFrame:
    """Return a column for each tag, with 1, 0, or -1 where it is not labelled."""
    if separator:
        items = _items(Y, separator)
        check_classes(names := _names(items), [] if declared is None else list(declared))
        return _of_items(items, sorted(set(names)) if declared is None else declared)
    table = _of_columns(Y, declared)
    if declared is not None and set(table) != set(declared):
        raise ValueError(f"Y must have the columns {list(declared)}; got {list(table)}.")
    return table if declared is None else table[list(declared)]


def read_tag_votes(
    votes: Any, separator: str | None, tags: Any, rows: RowNames, grow: bool = False
) -> pd.DataFrame:
    """Return the columns of `read_tags`, under the index `row` and `source`.

    The votes have the form of Y. If they may `grow` the `tags`, their own are added to those.
    """
    if separator:
        lines = long_form(votes, rows).set_index(["row", "source"])
        items = _items(lines["label"], separator)
        codes = _of_items(items, [*tags, *sorted(set(_names(items)))]).set_axis(lines.index)
    elif isinstance(votes, dict):
        tables = {
            name: _of_columns(align_rows(t, rows.named, "votes"), tags) for name, t in votes.items()
        }
        if {len(table) for table in tables.values()} != {rows.size}:
            raise ValueError(
                f"Each source's votes need a row for each of the {rows.size:,} rows of X."
            )
        codes = pd.concat(tables, names=["source", "row"]).fillna(-1).astype(np.int32)
    else:
        raise ValueError(
            "Give votes on tags as {source: a table like Y}, or give separator= and a column of "
            "text for each source."
        )
    if len(new := codes.columns.difference(tags, sort=False)) and len(tags):
        finding = f"The votes name the further tags {new[:8].tolist()}, which were "
        fate = (
            "added. If they are no tags," if grow else "left out. If they are tags, fit again and"
        )
        warn(Message(finding, fate, " list the real ones with ", Setting("classes"), "."))
    return codes.reindex(columns=[*tags, *new] if grow else tags, fill_value=-1)


def lines_of_tag(codes: pd.Series) -> pd.DataFrame | None:
    """Return one tag's column of `read_tag_votes` as lines of votes for the classes 0 and 1."""
    lines = codes[codes >= 0].reset_index(name="label")
    return lines if len(lines) else None


def has_tag(separator: str | None, table: pd.Series | pd.DataFrame) -> Bool[np.ndarray, " N"]:
    """Return which rows say anything of their tags, in any column."""
    cells = pd.DataFrame(table).apply(read_cells, separator=separator) if separator else table
    return has_label(-1, cells)


def _check_tags(codes: pd.DataFrame) -> None:
    if codes.columns.empty or not (seen := (codes >= 0).any()).all():
        lacking = codes.columns[~seen].tolist() if len(codes.columns) else "any tag"
        raise ValueError(f"No row is labelled for {lacking}. Label some with it and some without.")
    if everywhere := codes.columns[~(codes == 0).any()].tolist():
        warn(f"No row is labelled as lacking {everywhere}. Label some that lack it.")


def _of_columns(Y: Any, names: Any) -> pd.DataFrame:
    if np.ndim(Y := Y.toarray() if sp.issparse(Y) else as_pandas(Y)) != 2:
        raise ValueError("Y needs a column for each tag. For one column of text, give separator=.")
    table = pd.DataFrame(Y, dtype=object).reset_index(drop=True)
    if not table.columns.is_unique:
        raise ValueError(f"Y has two columns of one name, among {list(table)}. Rename one.")
    if names is not None and len(names) and not isinstance(Y, pd.DataFrame):
        table = table.set_axis(names, axis=1)
    values = table.where(table.notna(), -1)
    if len(odd := values.to_numpy()[~values.isin([-1, 0, 1]).to_numpy()]):
        raise ValueError(f"Y may hold only 0, 1, and -1 or a missing value; got {odd[0]!r}.")
    return values.astype(np.int32)


def tag_names(cells: Any, separator: str) -> pd.Series:
    """Return each tag as often as the cells name it."""
    return _names(_items(cells, separator))


def _items(cells: Any, separator: str) -> pd.Series:
    """Return what the cells list, each item under its cell's position."""
    cells = pd.Series(as_pandas(cells))
    texts = pd.Series(read_cells(cells, separator), name=cells.name, dtype=object).fillna("?")
    return texts.str.split(separator, regex=False).explode()


def _names(items: pd.Series) -> pd.Series:
    names = items.str.removesuffix("?").str.strip()
    return names[~names.isin([NO_TAG, ""])]


def _of_items(items: pd.Series, tags: Any) -> pd.DataFrame:
    """In a cell, `b?` leaves the tag b open, and `?` every tag that the cell does not name."""
    cells = items.index.unique()

    def has(item: str) -> np.ndarray:
        return cells.isin(items.index[items == item])

    codes = {tag: np.where(has(tag), 1, -1 * (has(f"{tag}?") | has("?"))) for tag in tags}
    return pd.DataFrame(codes, cells, dtype=np.int32)
