"""Putting tables and columns into the order of X's rows and of the classes.

Every argument that has a row for each row of X, or a column for each class, goes through here.
Names that contradict the position are followed or refused. Anything without names goes by position.
Tables of other libraries, such as Polars and Arrow, name their columns and not their rows.
"""

import re
from typing import TYPE_CHECKING, Any, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from nebc_bayes._messages import Message, Setting

if TYPE_CHECKING:
    import dask.dataframe as dd

Order = np.ndarray | slice
_AS_GIVEN = slice(None)


def as_pandas(values: Any) -> Any:
    """Return any library's table or column as pandas' own. A dict of columns is a table."""
    if isinstance(values, dict) and not issparse(values):  # SciPy's DOK format is a dict too.
        return pd.DataFrame(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    if is_lazy(values):
        return values.compute()
    found = nw.from_native(values, allow_series=True, pass_through=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    return found.to_pandas() if isinstance(found, nw.DataFrame | nw.Series) else values


def is_lazy(X: object) -> TypeGuard["dd.DataFrame"]:
    return hasattr(X, "__dask_graph__") and hasattr(X, "map_partitions")


def index_of(*arguments: object) -> pd.Index | None:
    """Return the index of the first argument that has one."""
    for each in arguments:
        if isinstance(each, dict) and not issparse(each) and index_of(*each.values()) is not None:
            return as_pandas(each).index
        if isinstance(each, pd.Series | pd.DataFrame):
            return each.index
    return None


def align_rows(values: Any, index: pd.Index | None, name: str) -> Any:
    """Return the argument called `name` with its rows in the order of `index`, which is X's."""
    rows, values = index_of(values), as_pandas(values)
    return values if rows is None else values.iloc[_row_order(rows, index, name)]


def check_rows(values: object, index: pd.Index | None, name: str = "y") -> None:
    """Refuse rows in another order, for an argument that scikit-learn reads by position too."""
    rows = index_of(values)
    if rows is None or index is None or len(rows) != len(index):
        return  # a wrong length has its own message
    if _row_order(rows, index, name) is not _AS_GIVEN:
        raise ValueError(
            f"X and {name} have the same index in different orders. Pass {name}.loc[X.index] to "
            f"match them by index, or {name}.to_numpy() to keep the positions."
        )


def check_columns(values: object, X: object, name: str) -> None:
    """Refuse a setting with an entry for each column of X, if it names them in another order."""
    if isinstance(values, pd.Series) and isinstance(X := as_pandas(X), pd.DataFrame):
        shared = values.index.isin(X.columns)
        if len(values) == X.shape[1] and (values.index[shared] != X.columns[shared]).any():
            raise ValueError(f"{name} has X's columns in another order. Pass {name}[X.columns].")


def align_links(links: Any, index: pd.Index | None, fitted: pd.Index | None, name: str) -> Any:
    """Return affinities with their rows in the order of `index`, and columns in `fitted`'s."""
    if not isinstance(links := align_rows(links, index, name), pd.DataFrame):
        return links
    return links.iloc[:, _row_order(links.columns, fitted, f"{name}.columns")]


def align_probs(
    probs: Any, classes: np.ndarray, index: pd.Index | None, name: str, *, ours: bool = False
) -> Any:
    """Return probabilities with rows in the order of `index`, and columns in that of `classes`.

    Columns without names are in that order if they are `ours`, and otherwise in the sorted one.
    """
    own, probs = index_of(probs), as_pandas(probs)
    named = isinstance(probs, pd.DataFrame)
    columns = _class_order(probs.columns, classes, name) if named else _AS_GIVEN
    if columns is _AS_GIVEN and not ours:
        check_sorted(classes, name, "a DataFrame whose columns are named as the classes")
    if not named:
        return probs
    # Probabilities were computed for this very X, so its numbers do name their rows.
    rows = _AS_GIVEN if own is None else _row_order(own, index, name, numbers_name_x=True)
    return probs.iloc[rows, columns].to_numpy(float, na_value=np.nan)


def read_positions(rows: Any, size: int, index: pd.Index | None, name: str) -> np.ndarray:
    """Return one position, several, or a boolean mask as positions from 0."""
    if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
        rows = align_rows(rows, index, name)
    values = np.atleast_1d(rows)
    if values.dtype == bool and values.shape == (size,):
        return np.flatnonzero(values)
    whole = values.ndim == 1 and (values.dtype.kind in "iu" or not values.size)
    if not whole or ((values < 0) | (values >= size)).any():
        raise ValueError(
            f"{name} must be positions from 0 to {size - 1:,}, or a boolean mask of {size:,} rows; "
            f"got {np.array2string(values, threshold=6)}. For a DataFrame's index labels, pass "
            f"frame.index.get_indexer(labels)."
        )
    return values.astype(int)


def is_sorted(classes: np.ndarray) -> bool:
    return pd.Index(classes).is_monotonic_increasing


def check_sorted(classes: np.ndarray, name: str, remedy: str) -> None:
    """Refuse entries by position, where they could follow the classes' own or the sorted order."""
    if not is_sorted(classes):
        problem = (
            f" does not name the classes, whose order {classes[:8].tolist()} is not the sorted "
            f"one, so its entries could mean either. Pass {remedy}."
        )
        raise ValueError(Message(Setting(name), problem))


def _row_order(
    rows: pd.Index, index: pd.Index | None, name: str, numbers_name_x: bool = False
) -> Order:
    if index is None or rows.equals(index):
        return _AS_GIVEN
    if rows.nlevels > 1 and set(rows.names) == set(index.names) and None not in rows.names:
        rows = rows.reorder_levels(index.names)
    given, wanted = rows.to_flat_index(), index.to_flat_index()
    if not wanted.isin(given).any():  # 7 in one of them may be "7" in the other
        given, wanted = given.map(_text), wanted.map(_text)
    shared, same_length = wanted.isin(given), len(given) == len(wanted)
    if not shared.any() or (same_length and given[shared].equals(wanted[shared])):
        return _AS_GIVEN
    if shared.all() and given.is_unique and (wanted.is_unique or not same_length):
        # After a shuffle, one of the two may have been numbered afresh.
        if not same_length or not (
            is_numbered(rows) or (is_numbered(index) and not numbers_name_x)
        ):
            return given.get_indexer(wanted)
        problem = "and X have the same index in different orders, and one is just numbered from 0"
    elif is_numbered(rows) or (same_length and is_numbered(index)):
        return _AS_GIVEN  # pandas' own numbering names no row
    elif shared.all():
        problem = "has an index that repeats itself, and differs from X's"
    else:
        problem = f"has an index that matches X's only in part: it lacks {wanted[~shared][0]!r}"
    raise ValueError(
        f"{name} {problem}. Give it exactly X's index, as with .loc[X.index]; or pass an array, if "
        f"it is in X's order already."
    )


def _class_order(columns: pd.Index, classes: np.ndarray, name: str) -> Order:
    """Find each class's column: the class's name, with the same text around it for all classes."""
    titles, wanted = list(map(_text, columns)), list(map(_text, classes.tolist()))
    if is_numbered(columns) and sorted(titles) != sorted(wanted):
        return _AS_GIVEN
    for spell in str, _words:
        found, names = list(map(spell, titles)), list(map(spell, wanted))
        around = {t.partition(names[0])[::2] for t in found if names[0] and names[0] in t}
        for candidates in {("", "")}, {("p_", "")}, around:
            sets = [[before + each + after for each in names] for before, after in candidates]
            complete = [s for s in sets if [found.count(title) for title in {*s}] == [1] * len(s)]
            if len(complete) == 1:
                return np.array([found.index(title) for title in complete[0]])
    for place, title in enumerate(found):
        mentioned = [k for k, each in enumerate(names) if each and f" {each} " in f" {title} "]
        if mentioned and place not in mentioned:
            problem = (
                f" has the columns {columns[:8].tolist()}, which do not name each of the classes "
                f"{classes[:8].tolist()} just once. Name them as the classes, or pass an array "
                f"with its columns in that order."
            )
            raise ValueError(Message(Setting(name), problem))
    return _AS_GIVEN


def is_numbered(names: pd.Index) -> bool:
    """Whether pandas may have numbered them, for want of names."""
    return names.name is None and names.equals(pd.RangeIndex(len(names)))


def _text(name: object) -> str:
    """Numbers that had NaN beside them are floats, and a file's header is text: 1.0, 1 and "1"."""
    return str(name).removesuffix(".0")


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
