"""A table of probabilities, put into the order of the classes and of X's rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nebc_bayes._messages import Message, Setting, warn


def align_probs(
    probs: ArrayLike | pd.DataFrame, classes: np.ndarray, index: pd.Index | None, name: str
) -> ArrayLike:
    """Match a DataFrame's columns to the classes, and its index to X's. All else goes by position.

    Columns may be the classes, their text, or the `p_<class>` of `results()`.
    """
    if not isinstance(probs, pd.DataFrame):
        return probs
    probs = probs.iloc[_rows(probs.index, index, name), _columns(probs.columns, classes, name)]
    return probs.to_numpy(float, na_value=np.nan)


def _columns(columns: pd.Index, classes: np.ndarray, name: str) -> np.ndarray | slice:
    titles, wanted = list(map(_text, columns)), list(map(_text, classes.tolist()))
    for names in wanted, [f"p_{title}" for title in wanted]:
        if all(titles.count(title) == 1 for title in names):
            unnamed = _is_default(columns) and len(titles) != len(names)
            return slice(None) if unnamed else np.array([titles.index(title) for title in names])
    found = {title.removeprefix("p_").strip().casefold() for title in titles}
    if not _is_default(columns) and found & {title.casefold() for title in wanted}:
        problem = (
            f" has the columns {columns[:8].tolist()}, which match the classes "
            f"{classes[:8].tolist()} only in part, so they are read by position. Name them as "
            f"the classes, or pass an array."
        )
        warn(Message(Setting(name), problem))
    return slice(None)


def _rows(rows: pd.Index, index: pd.Index | None, name: str) -> np.ndarray | slice:
    if index is None or rows.equals(index) or rows.nlevels != index.nlevels:
        return slice(None)
    shared = index.isin(rows)
    if shared.all() and rows.is_unique and (index.is_unique or len(rows) != len(index)):
        if _is_default(rows) and len(rows) == len(index):
            problem = (
                " is numbered from 0, and X has those numbers in another order, so rows are "
                "matched by number. If they are in X's order already, pass an array, or give "
                "them X's index."
            )
            warn(Message(Setting(name), problem))
        return rows.get_indexer(index)
    if shared.any() and not _is_default(rows):
        problem = (
            " has an index that matches X's only in part, or repeats itself, so rows are read by "
            "position. Give it X's index, or pass an array."
        )
        warn(Message(Setting(name), problem))
    return slice(None)


def _is_default(names: pd.Index) -> bool:
    """Whether pandas may have numbered them, for want of names."""
    return names.name is None and names.equals(pd.RangeIndex(len(names)))


def _text(name: object) -> str:
    """Classes that had NaN beside them are floats, and a file's header is text: 1.0, 1 and "1"."""
    return str(name).removesuffix(".0")
