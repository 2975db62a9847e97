"""Affinity matrices W, and the transition matrix T of equation (2)."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import breadth_first_order
from sklearn.metrics import pairwise_distances

from nebc_bayes._types import Matrix
from nebc_bayes.graph.neighbors import Neighbors

_TINY = 1e-150  # a length whose square is still positive


class Kernel(NamedTuple):
    """The constants that attach a row to a graph. A stored model keeps its own."""

    sharpness: float = 5.0  # of the local kernel
    cap: float = 2.0  # on d² / r_i r_j
    step_divisor: float = 3.0  # of the nearest distance, for the step size of equation (1)
    far_ratio: float = 2.0
    far_quantile: float = 0.9


def local_affinity(
    near: Neighbors, radius: Float[np.ndarray, " M"], kernel: Kernel
) -> sp.csr_array:
    """Return w_ij = exp(-5 d_ij² / r_i r_j) from each query i to its k neighbours j.

    r is the distance to a point's k-th neighbour. Using both ends' r weakens edges between dense
    and sparse regions. The exponent is capped, so that an outlier stays connected.
    """
    indices, distances = near
    own, theirs = np.maximum(distances[:, -1:], _TINY), np.maximum(radius[indices], _TINY)
    weights = np.exp(
        -kernel.sharpness * np.minimum(distances / own * (distances / theirs), kernel.cap)
    )
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sp.csr_array((weights.ravel(), indices.ravel(), starts), (len(indices), len(radius)))


def step_size_affinity(
    queries: Matrix, points: Matrix, nearest: Float[np.ndarray, " queries"], kernel: Kernel
) -> sp.csr_array:
    """Return equation (1), w_ij = exp(-|x_i - x_j|² / 2d_i²), with d_i = `nearest` / 3.

    `nearest` is the distance to the nearest point that differs from the query.
    """
    distances = pairwise_distances(queries, points, "l2" if sp.issparse(points) else "minkowski")
    step_size = np.maximum(nearest, _TINY)[:, None] / kernel.step_divisor
    return sp.csr_array(np.exp(-0.5 * np.minimum(distances / step_size, 1e3) ** 2))


def link_duplicates(
    affinity: sp.csr_array, point_of_row: Int[np.ndarray, " N"], max_links: int
) -> sp.csr_array:
    """Turn affinities between distinct points into affinities between rows.

    Each row keeps its point's edges, each to one duplicate of the neighbour, and gains edges of
    weight 1 to at most `max_links` of its own duplicates. So duplicates never fill up a
    neighbourhood, and the graph stays sparse however many there are.
    """
    num_rows = len(point_of_row)
    if num_rows == affinity.shape[0]:
        return affinity
    counts = np.bincount(point_of_row)
    first = np.cumsum(counts) - counts
    rows_by_point = np.argsort(point_of_row, kind="stable")
    rank = np.argsort(rows_by_point) - first[point_of_row]

    def duplicate(points: np.ndarray, number: np.ndarray) -> np.ndarray:
        return rows_by_point[first[points] + number % counts[points]]

    edges = affinity[point_of_row].tocoo()
    rows, step = np.nonzero(np.arange(1, max_links + 1) < counts[point_of_row, None])
    sources = np.concatenate([edges.row, rows])
    targets = np.concatenate(
        [
            duplicate(edges.col, point_of_row[edges.row] + rank[edges.row]),
            duplicate(point_of_row[rows], rank[rows] + step + 1),
        ]
    )
    weights = np.concatenate([edges.data, np.ones(len(rows))])
    return sp.csr_array((weights, (sources, targets)), (num_rows, num_rows))


def without_diagonal(matrix: sp.csr_array) -> sp.csr_array:
    diagonal = matrix.diagonal()
    return sp.csr_array(matrix - sp.diags_array(diagonal)) if diagonal.any() else matrix


def normalize_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Scale each row to sum to 1. An empty row stays empty."""
    sums = np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    data = np.divide(matrix.data, sums, out=np.zeros_like(sums), where=sums > 0)
    return sp.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def transition_matrix(affinity: sp.csr_array) -> sp.csr_array:
    """Return T of equation (2). A node with no edges stays where it is."""
    transition = normalize_rows(without_diagonal(affinity))
    isolated = np.diff(transition.indptr) == 0
    if not isolated.any():
        return transition
    return sp.csr_array(transition + sp.diags_array(isolated.astype(float)))


def is_symmetric(affinity: sp.csr_array) -> bool:
    return bool((abs(affinity - affinity.T) > 1e-12 * affinity).nnz == 0)


def reaches(affinity: sp.csr_array, targets: Bool[np.ndarray, " N"]) -> Bool[np.ndarray, " N"]:
    """Return whether a walk from each node can arrive at one of the targets."""
    size = len(targets)
    # Search the reversed edges from one extra node that points at every target.
    reverse = sp.vstack([affinity.T.tocsr(), sp.csr_array(targets[None].astype(float))], "csr")
    reverse.resize(size + 1, size + 1)
    found = np.zeros(size + 1, dtype=bool)
    found[breadth_first_order(reverse, size, return_predecessors=False)] = True
    return found[:size]
