"""The fitted rows' columns, and altered copies of a row as new rows, for `explain`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.graph.coordinates import apply_length_scales, restored
from nebc_bayes.inference.rows import Rows

# An altered row seeks its neighbours within two steps of the row, and among this many other points.
_NUM_SEARCHED = 2_000


class Columns(NamedTuple):
    rows: Rows
    X: Matrix | None  # without it, the columns are read back from the graph's points
    width: int
    names: np.ndarray | None
    length_scales: ArrayLike | None

    def take(self, rows: np.ndarray) -> Matrix:
        """Return the columns of some fitted rows."""
        graph, geometry = self.rows.graph, self.rows.graph.geometry
        if self.X is not None:
            return self.X[rows]
        assert geometry is not None
        X = restored(geometry.points[graph.point_of_row[rows]], geometry.center, geometry.scale)
        if geometry.columns is not None:
            used, shape = sp.csr_array(X)[:, :-1], (len(rows), self.width)
            X = sp.csr_array((used.data, geometry.columns[used.indices], used.indptr), shape)
        scales = self.length_scales
        return X if scales is None else apply_length_scales(X, 1 / np.asarray(scales))

    def named(self, numbers: np.ndarray) -> str:
        return ", ".join(
            map(repr, (numbers if self.names is None else self.names[numbers]).tolist()[:5])
        )

    def as_given(self, X: Matrix) -> Matrix | pd.DataFrame:
        return X if self.names is None or sp.issparse(X) else pd.DataFrame(X, columns=self.names)

    def attach(self, variants: Matrix, row: int) -> NewRows:
        """Return variants of one fitted row as new rows."""
        graph, count, size = self.rows.graph, variants.shape[0], len(self.rows.classes)
        points = apply_length_scales(variants, self.length_scales)
        if graph.geometry is None:  # on a given graph the row keeps its links
            joined = graph.attach(graph.affinity[[row] * count])
        else:
            nearest = np.append(row, graph.affinity[[row]].indices)
            near = graph.point_of_row[graph.affinity[nearest].indices[:_NUM_SEARCHED]]
            others = _NUM_SEARCHED + graph.geometry.n_neighbors
            everywhere = sample_of(np.arange(len(graph.geometry.radius)), others)
            joined = graph.attach(points, np.union1d(near, everywhere))
        # Another model's probabilities are left out, as they cannot follow a change to the columns.
        prior = np.full((count, size), 1 / size) if "prior_proba" in self.rows.inputs else None
        joined = joined._replace(duplicate=np.full(count, -1))
        batch = None if (of_row := self.rows.observed.batch) is None else of_row[[row] * count]
        return NewRows(variants, self.as_given(variants), points, joined, prior, batch=batch)
