"""The columns that an analysis names, as the label model takes them."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like, is_numeric_dtype


def read_given(given: ArrayLike, size: int) -> tuple[sp.csr_array, np.ndarray]:
    """Return z, and the term that each of its columns belongs to. The first is the constant.

    Numbers become z-scores, and each level of a category gets a column. Missing is a level.
    """
    table = pd.DataFrame(given if is_list_like(given) else [given]).infer_objects()
    if len(table) != size and table.shape != (0, 0):
        raise ValueError(
            f"given must have a row for each of the {size:,} fitted rows, labelled or not; got "
            f"shape {table.shape}. Pass the columns that the analysis uses, or [] if it uses none."
        )
    terms = [sp.csr_array(np.ones((size, 1)))]
    for name, column in table.items():
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        if is_numeric_dtype(column) and column.nunique() > 2:
            numbers = pd.Series(column.to_numpy(float, na_value=np.nan))
            if np.isinf(numbers).any():
                raise ValueError(f"given[{name!r}] has an infinite value. Replace it, as by NaN.")
            scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
            terms.append(sp.csr_array(scores.to_numpy()[:, None]))
            column = numbers.isna()
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if codes.any():
            terms.append(sp.csr_array((np.ones(size), (np.arange(size), codes))))
    widths = [term.shape[1] for term in terms]
    return sp.hstack(terms, "csr"), np.repeat(np.arange(len(terms)), widths)
