"""The fitted rows' columns, and altered copies of a row, for `explain`."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from nebc_bayes._types import Matrix
from nebc_bayes.answers.explanations import Columns
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.features import apply_length_scales
from nebc_bayes.graph.build import Geometry
from nebc_bayes.inference.rows import Rows


def fitted_columns(
    rows: Rows,
    X: Matrix | None,
    width: int,
    names: np.ndarray | None,
    length_scales: ArrayLike | None,
) -> Columns | None:
    """A graph that was built from X still holds it. A given graph does not."""
    graph, num_classes = rows.graph, len(rows.classes)
    if X is None:
        if graph.geometry is None:
            return None
        X = _restored(graph.geometry, width)[graph.point_of_row]
        X = X if length_scales is None else apply_length_scales(X, 1 / np.asarray(length_scales))
    elif X.shape[0] != len(graph.far):
        raise ValueError(f"X must be the {len(graph.far):,} fitted rows, but has {X.shape[0]:,}.")

    def attach(variants: Matrix, row: int) -> NewRows:
        points, count = apply_length_scales(variants, length_scales), variants.shape[0]
        # On a given graph the row keeps its links, whatever its columns hold.
        joined = graph.attach(graph.affinity[[row] * count] if graph.geometry is None else points)
        named = names is not None and not sp.issparse(variants)
        given = pd.DataFrame(variants, columns=names) if named else variants
        joined = joined._replace(duplicate=np.full(count, -1))
        # Another model's probabilities are left out, as they cannot follow a change to the columns.
        prior = np.full((count, num_classes), 1 / num_classes)
        return NewRows(
            variants, given, points, joined, prior if "prior_proba" in rows.extras else None
        )

    return Columns(X, range(X.shape[1]) if names is None else names.tolist(), attach)


def _restored(geometry: Geometry, width: int) -> Matrix:
    """Undo `Geometry.place`."""
    points = geometry.points.astype(float) * geometry.scale
    if isinstance(points, np.ndarray):
        return points + geometry.center
    points += sp.csr_array(np.ones((points.shape[0], 1))) @ sp.csr_array(geometry.center[None])
    if geometry.columns is None:
        return points
    points = points[:, :-1]
    parts = points.data, geometry.columns[points.indices], points.indptr
    return sp.csr_array(parts, (points.shape[0], width))
