"""Users' tags, as a table or as one column of text, turned into 0, 1 and -1."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int

from nebc_bayes._labels import NO_TAG, check_classes, read_cells
from nebc_bayes._messages import warn


def read_tags(
    Y: Any, separator: str | None, declared: Any, to_fit: bool = False
) -> tuple[np.ndarray, Int[np.ndarray, "N T"]]:
    """Return the tags' names, and for each row and tag 1, 0, or -1 if it is not labelled."""
    if separator:
        Y = _of_text(pd.Series(Y), separator, [] if declared is None else list(declared))
    elif np.ndim(Y := Y.toarray() if sp.issparse(Y) else Y) != 2:
        raise ValueError("Y needs a column for each tag. For one column of text, give separator=.")
    table = pd.DataFrame(Y, dtype=object)
    if not table.columns.is_unique:
        raise ValueError(f"Y has two columns of one name, among {list(table)}. Rename one.")
    if declared is not None:
        table = table if isinstance(Y, pd.DataFrame) else table.set_axis(declared, axis=1)
        if set(table) != set(declared):
            raise ValueError(f"Y must have the columns {list(declared)}; got {list(table)}.")
        table = table[list(declared)]
    values = table.where(table.notna(), -1)
    if len(odd := values.to_numpy()[~values.isin([-1, 0, 1]).to_numpy()]):
        raise ValueError(f"Y may hold only 0, 1, and -1 or a missing value; got {odd[0]!r}.")
    tags, codes = table.columns.to_numpy(), values.to_numpy(np.int32)
    if to_fit and not (len(tags) and (seen := (codes >= 0).any(axis=0)).all()):
        lacking = tags[~seen].tolist() if len(tags) else "any tag"
        raise ValueError(f"No row is labelled for {lacking}. Label some with it and some without.")
    if to_fit and (everywhere := ~(codes == 0).any(axis=0)).any():
        warn(f"No row is labelled as lacking {tags[everywhere].tolist()}. Label some that lack it.")
    return tags, codes


def _of_text(cells: pd.Series, separator: str, declared: list[str]) -> pd.DataFrame:
    """In a cell, `b?` leaves the tag b open, and `?` every tag that the cell does not name."""
    texts = pd.Series(read_cells(cells, separator), name=cells.name).fillna("?")
    items = texts.str.split(separator, regex=False).explode()
    names = items.str.removesuffix("?").str.strip()
    check_classes(names := names[~names.isin([NO_TAG, ""])], declared)

    def has(item: str) -> np.ndarray:
        return texts.index.isin(items.index[items == item])

    tags = declared or sorted(set(names))
    return pd.DataFrame({t: np.where(has(t), 1, -1 * (has(f"{t}?") | has("?"))) for t in tags})
