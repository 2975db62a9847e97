"""Nearest neighbours among distinct points: exact for small data, approximate for large."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.neighbors import NearestNeighbors

from nebc_bayes._numerics import blocks, one_thread, thread_map
from nebc_bayes._types import Matrix

EXACT_SEARCH_LIMIT = 15_000  # points; above it dense data go through faiss
_CELLS_SEARCHED = 16
_MAX_TIED = 1_000  # points at one distance from a query; beyond it rounding chooses among them
_HALF_RANGE = 3e4  # differences within it are finite in float16; points beyond are searched exactly

Points = Matrix


class Neighbors(NamedTuple):
    """The k nearest points of each query, nearest first."""

    indices: Int[np.ndarray, "queries k"]
    distances: Float[np.ndarray, "queries k"]


def distinct_rows(X: Matrix) -> tuple[Int[np.ndarray, " M"], Int[np.ndarray, " N"]]:
    """Return the first row of each distinct point, and each row's point, in order of appearance."""
    if not isinstance(X, np.ndarray):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        keys = (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
    else:
        keys = ((row + 0.0).tobytes() for row in X)  # adding 0.0 turns -0.0 into 0.0
    seen: dict[bytes, int] = {}
    point_of_row = np.array([seen.setdefault(key, len(seen)) for key in keys])
    return np.unique(point_of_row, return_index=True)[1], point_of_row


def is_approximate(points: Matrix) -> bool:
    """Whether `neighbors_within` searches these points approximately."""
    return points.shape[0] > EXACT_SEARCH_LIMIT and not sp.issparse(points)


def neighbors_within(points: Matrix, k: int) -> Neighbors:
    """Find each point's k nearest other points."""
    if is_approximate(points):
        found = _approximate_indices(points, k + 1)
    else:
        found = _exact_indices(points, points, k + 1, "auto")
    # A point usually finds itself first. Move it last wherever it is, and drop the last.
    itself = found == np.arange(len(found))[:, None]
    found = np.take_along_axis(found, np.argsort(itself, axis=1, kind="stable"), axis=1)[:, :k]
    return _measure(points, points, found)


def neighbors_of(queries: Matrix, points: Matrix, k: int) -> Neighbors:
    """Find each query's k nearest points, exactly. Of equally near points the first are taken."""
    return _settle_ties(queries, points, k, k + 1)


def _settle_ties(queries: Matrix, points: Matrix, k: int, count: int) -> Neighbors:
    """Choose among `count` candidates, and among more where a tie may go on beyond them.

    The search cannot be left to choose: its rounding depends on the size of the batch.
    """
    limit = min(points.shape[0], k + _MAX_TIED)
    count = min(count, limit)
    candidates = np.sort(_exact_indices(queries, points, count), axis=1)
    indices, distances = _measure(queries, points, candidates)
    near = Neighbors(indices[:, :k], distances[:, :k])
    if count < limit:
        tied = np.flatnonzero(distances[:, -1] <= distances[:, k - 1] * (1 + 1e-6))
        for span in blocks(len(tied), 4096):
            rows = tied[span]
            wider = _settle_ties(queries[rows], points, k, 6 * count)
            near.indices[rows], near.distances[rows] = wider
    return near


def _exact_indices(
    queries: Matrix, points: Matrix, k: int, algorithm: str = "brute"
) -> Int[np.ndarray, "queries k"]:
    """Search on our own threads: on scikit-learn's, ties fall by the number of cores."""
    index = NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(points)

    def search(rows: slice) -> np.ndarray:
        with one_thread():
            return index.kneighbors(queries[rows], return_distance=False)

    with one_thread():
        return np.vstack(thread_map(search, blocks(queries.shape[0], 512)))


def _approximate_indices(points: np.ndarray, k: int) -> Int[np.ndarray, "M k"]:
    """Cut the data into cells by k-means, and search the few cells nearest each point."""
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned

    size, columns = points.shape
    single = np.zeros((size, 16 * -(-columns // 16)), np.float32)  # whole vector registers
    single[:, :columns] = np.clip(points, -_HALF_RANGE, _HALF_RANGE)
    num_cells = int(min(size / max(128, 4 * k), 4 * np.sqrt(size)))
    # Memory bounds the search, so a point is held in float16, as its offset from its cell's centre.
    width, half = single.shape[1], faiss.ScalarQuantizer.QT_fp16
    index: Any = faiss.IndexIVFScalarQuantizer(faiss.IndexFlatL2(width), width, num_cells, half)
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 4, 40, _CELLS_SEARCHED
    index.train(single)
    gaps, cells = index.quantizer.search(single, _CELLS_SEARCHED)
    add_preassigned(index, single, cells[:, 0].copy())
    by_cell = np.argsort(cells[:, 0], kind="stable")
    found = np.empty((size, k), dtype=int)

    def search(span: slice) -> None:
        rows = by_cell[span]  # going cell by cell keeps the cells in cache
        found[rows] = index.search_preassigned(single[rows], k, cells[rows], gaps[rows])[1]

    thread_map(search, blocks(size, 4096))  # faiss gives each such call one thread
    clipped = np.maximum(single.max(axis=1), -single.min(axis=1)) == _HALF_RANGE
    incomplete = np.flatnonzero((found < 0).any(axis=1) | clipped)
    if incomplete.size:
        found[incomplete] = _exact_indices(points[incomplete], points, k)
    return found


def _measure(queries: Matrix, points: Matrix, indices: np.ndarray) -> Neighbors:
    """Take distances from differences: the searches expand the square, which loses small ones."""
    squared = np.empty(indices.shape)

    def measure(rows: slice) -> None:
        block = queries[rows]
        for column in range(indices.shape[1]):
            gap = block - points[indices[rows, column]]
            squared[rows, column] = (gap * gap).sum(axis=1)

    thread_map(measure, blocks(len(indices), 2048))
    order = np.argsort(squared, axis=1, kind="stable")
    return Neighbors(
        np.take_along_axis(indices, order, axis=1),
        np.sqrt(np.take_along_axis(squared, order, axis=1)),
    )
