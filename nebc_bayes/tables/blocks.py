"""How a DataFrame of features tells an estimator which columns are one text or vector."""

from typing import NamedTuple

import pandas as pd

_KEY = "nebc_bayes.vector_blocks"  # in `DataFrame.attrs`, which a choice of rows keeps


class VectorBlock(NamedTuple):
    """The features that came from one column, which together have length 1 in each row."""

    column: str
    first: str  # the names of its first and last feature
    last: str
    width: int


def mark_blocks(features: pd.DataFrame, bounds: dict[str, tuple[int, int]]) -> pd.DataFrame:
    names = features.columns
    if bounds:
        features.attrs[_KEY] = [
            VectorBlock(column, names[start], names[stop - 1], stop - start)
            for column, (start, stop) in bounds.items()
        ]
    return features


def marked_blocks(features: object) -> dict[str, tuple[int, int]]:
    """Return where each block starts and stops now. Other columns may have come or gone since."""
    if not isinstance(features, pd.DataFrame):
        return {}
    place = {name: number for number, name in enumerate(features.columns)}
    return {
        block.column: (place[block.first], place[block.last] + 1)
        for block in map(VectorBlock._make, features.attrs.get(_KEY, ()))  # Parquet keeps lists.
        if block.first in place and place.get(block.last) == place[block.first] + block.width - 1
    }
