"""What describes some rows, fitted or new, once it is checked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import index_of
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.graph.coordinates import ExtremeCell, apply_length_scales


class Features(NamedTuple):
    X: Matrix  # as float64
    given: MatrixLike  # X as the user gave it
    points: Matrix | None  # X / length_scales; None if X is an affinity matrix
    nodes: Matrix  # what the graph is made from: the points, or the given affinities
    graph: str  # its kind
    n_neighbors: int = 0
    vector_columns: Mapping[str, slice] = {}  # blocks of X that are compared by cosine
    length_scales: ArrayLike | None = None

    def less(self, shifts: Matrix | None, batch: Int[np.ndarray, " N"]) -> "Features":
        """Take each row's batch's shift off it."""
        if shifts is None or not abs(shifts).sum():
            return self
        moves = sp.csr_array(shifts)[batch] if sp.issparse(self.X) else shifts[batch]
        X = self.X - moves
        points, given = apply_length_scales(X, self.length_scales), X
        if isinstance(self.given, pd.DataFrame) and not sp.issparse(X):
            given = pd.DataFrame(X, self.given.index, self.given.columns)
        elif isinstance(self.given, pd.DataFrame):
            given = pd.DataFrame.sparse.from_spmatrix(X, self.given.index, self.given.columns)
        return self._replace(X=X, given=given, points=points, nodes=points)

    @contextmanager
    def naming_extreme_cells(self) -> Iterator[None]:
        """Name the largest cell of X, if one proves too far from the others."""
        try:
            yield
        except ExtremeCell:
            row, column = divmod(int(abs(self.X).argmax()), self.X.shape[1])
            index = index_of(self.given)
            raise ValueError(
                f"{self.X[row, column]:g} in row {row if index is None else index[row]} of column "
                f"{column_name(self.given, column)} is too far from the other values to take "
                f"distances. Correct it; if it stands for a missing value, treat it as one."
            ) from None


def column_name(X: MatrixLike, column: int) -> str:
    return repr(list(X.columns)[column]) if hasattr(X, "columns") else str(column)
