"""The fitted rows' columns, and altered copies of a row, for `explain`."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from nebc_bayes._types import Matrix
from nebc_bayes.answers.explanations import Columns
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.features import apply_length_scales
from nebc_bayes.graph.build import Geometry
from nebc_bayes.inference.rows import Rows

# An altered row seeks its neighbours within two steps of the row, and among this many other points.
_NUM_SEARCHED = 2_000


def fitted_columns(
    rows: Rows,
    X: Matrix | None,
    width: int,
    names: np.ndarray | None,
    length_scales: ArrayLike | None,
) -> Columns | None:
    """Without X, read the columns back from the graph. Return None if it was a given graph."""
    graph, geometry, num_classes = rows.graph, rows.graph.geometry, len(rows.classes)
    if X is None and geometry is None:
        return None
    if X is not None and X.shape[0] != len(graph.far):
        raise ValueError(f"X must be the {len(graph.far):,} fitted rows, but has {X.shape[0]:,}.")
    size = _NUM_SEARCHED + (geometry.n_neighbors if geometry else 0)
    everywhere = sample_of(np.arange(graph.point_of_row.max() + 1), size)

    def take(chosen: np.ndarray) -> Matrix:
        if X is not None:
            return X[chosen]
        assert geometry is not None
        inverse = None if length_scales is None else 1 / np.asarray(length_scales)
        return apply_length_scales(_restored(geometry, graph.point_of_row[chosen], width), inverse)

    def attach(variants: Matrix, row: int) -> NewRows:
        points, count = apply_length_scales(variants, length_scales), variants.shape[0]
        if geometry is None:  # on a given graph the row keeps its links, whatever its columns hold
            joined = graph.attach(graph.affinity[[row] * count])
        else:
            nearest = np.append(row, graph.affinity[[row]].indices)
            two_steps = graph.affinity[nearest].indices[:_NUM_SEARCHED]
            joined = graph.attach(points, np.union1d(graph.point_of_row[two_steps], everywhere))
        named = names is not None and not sp.issparse(variants)
        given = pd.DataFrame(variants, columns=names) if named else variants
        joined = joined._replace(duplicate=np.full(count, -1))
        # Another model's probabilities are left out, as they cannot follow a change to the columns.
        prior = np.full((count, num_classes), 1 / num_classes)
        return NewRows(
            variants, given, points, joined, prior if "prior_proba" in rows.extras else None
        )

    return Columns(take, range(width) if names is None else names.tolist(), attach)


def _restored(geometry: Geometry, chosen: np.ndarray, width: int) -> Matrix:
    """Undo `Geometry.place` on some of its points."""
    points = geometry.points[chosen].astype(float) * geometry.scale
    if isinstance(points, np.ndarray):
        return points + geometry.center
    points += sp.csr_array(np.ones((points.shape[0], 1))) @ sp.csr_array(geometry.center[None])
    if geometry.columns is None:
        return points
    points = points[:, :-1]
    parts = points.data, geometry.columns[points.indices], points.indptr
    return sp.csr_array(parts, (points.shape[0], width))
