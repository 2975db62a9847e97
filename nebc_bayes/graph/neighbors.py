"""Exact nearest neighbours among distinct points."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.neighbors import NearestNeighbors

from nebc_bayes._numerics import blocks, one_thread, thread_map
from nebc_bayes._types import Matrix
from nebc_bayes.graph.duplicates import order_by_content

_MAX_TIED = 1_000  # points at one distance from a query; beyond it rounding chooses among them


class Neighbors(NamedTuple):
    """The k nearest points of each query, nearest first."""

    indices: Int[np.ndarray, "queries k"]
    distances: Float[np.ndarray, "queries k"]


def neighbors_within(points: Matrix, k: int) -> Neighbors:
    """Find each point's k nearest others. Ties go by content, and not by the order of rows."""
    size = points.shape[0]
    everyone, count = np.arange(size), min(k + 2, size)
    near = nearest_others(points, everyone, exact_indices(points, points, count, "auto"), count - 1)
    tied = np.flatnonzero(
        (near.distances[:, k:] <= near.distances[:, k - 1 : k] * (1 + 1e-6)).any(1)
    )
    near = Neighbors(near.indices[:, :k].copy(), near.distances[:, :k].copy())
    if len(tied):
        order = order_by_content(points)
        wider = _settle_ties(points[tied], points[order], k + 1, 4 * k + 4, np.float32).indices
        near.indices[tied], near.distances[tied] = nearest_others(points, tied, order[wider], k)
    return near


def nearest_others(points: Matrix, rows: np.ndarray, candidates: np.ndarray, k: int) -> Neighbors:
    """Keep each row's k nearest candidates, leaving out the row itself."""
    near = _measure(points, rows, points, candidates)
    others = np.argsort(near.indices == rows[:, None], axis=1, kind="stable")[:, :k]
    return Neighbors(*(np.take_along_axis(part, others, 1) for part in near))


def neighbors_of(queries: Matrix, points: Matrix, k: int) -> Neighbors:
    """Find each query's k nearest points, exactly. Of equally near points the first are taken."""
    return _settle_ties(queries, points, k, k + 1)


def _settle_ties(
    queries: Matrix, points: Matrix, k: int, count: int, precision: type = float
) -> Neighbors:
    """Keep the nearest k of `count` candidates, and search wider if the last of them still ties.

    scikit-learn's own choice among ties would depend on the size of the batch, through rounding.
    """
    limit = min(points.shape[0], k + _MAX_TIED)
    count = min(count, limit)
    candidates = np.sort(exact_indices(queries, points, count), axis=1)
    each = np.arange(len(candidates))
    indices, distances = _measure(queries, each, points, candidates, precision)
    near = Neighbors(indices[:, :k], distances[:, :k])
    if count < limit:
        tied = np.flatnonzero(distances[:, -1] <= distances[:, k - 1] * (1 + 1e-6))
        for span in blocks(len(tied), 4096):
            rows = tied[span]
            wider = _settle_ties(queries[rows], points, k, 6 * count, precision)
            near.indices[rows], near.distances[rows] = wider
    return near


def exact_indices(
    queries: Matrix, points: Matrix, k: int, algorithm: str = "brute"
) -> Int[np.ndarray, "queries k"]:
    """Compare all pairs, in fixed blocks so that the number of cores cannot change a tie."""
    if not queries.shape[0]:
        return np.empty((0, k), int)
    index = NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(points)

    def search(rows: slice) -> np.ndarray:
        with one_thread():
            return index.kneighbors(queries[rows], return_distance=False)

    with one_thread():
        return np.vstack(thread_map(search, blocks(queries.shape[0], 512), "Comparing rows"))


def _measure(
    queries: Matrix, rows: np.ndarray, points: Matrix, indices: np.ndarray, precision: type = float
) -> Neighbors:
    """Sort the candidates of some queries by distances that are taken from differences.

    The searches expand |x - y|², which loses small distances. Distances that are equal in
    `precision` stay in the order given.
    """
    squared = np.empty(indices.shape)

    def measure(span: slice) -> None:
        block = queries[rows[span]]
        for column in range(indices.shape[1]):
            gap = points[indices[span, column]]
            gap -= block
            if gap.dtype == np.float32:  # twice as fast, where the last digit is lost anyway
                squared[span, column] = np.einsum("ij,ij->i", gap, gap)
            else:
                squared[span, column] = (gap * gap).sum(axis=1)

    in_cache = 2048 if sp.issparse(points) else int(np.clip(2**17 // points.shape[1], 16, 2048))
    thread_map(measure, blocks(len(indices), in_cache))
    with np.errstate(over="ignore"):
        order = np.argsort(squared.astype(precision, copy=False), axis=1, kind="stable")
    return Neighbors(*(np.take_along_axis(part, order, 1) for part in (indices, np.sqrt(squared))))
