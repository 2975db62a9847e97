"""Nearest neighbours among many points, by a search that measures what it misses.

An index proposes candidates for each point, and their true distances choose among them. The
search's effort is the least that finds 95% of the true neighbours of a sample of the points.

Each index has `candidates(rows, effort)`, whose cost grows with the effort and not with the table,
and an `order` of the points in which it is quickest to ask. A point may be its own candidate.
"""

import math
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd, row_norms
from threadpoolctl import threadpool_limits

from nebc_bayes._numerics import blocks, num_threads, one_blas_thread, thread_map
from nebc_bayes._progress import progress_bar
from nebc_bayes._reuse import reusable
from nebc_bayes._types import Matrix
from nebc_bayes.graph.neighbors import Neighbors, exact_indices, nearest_others, neighbors_within

CELL_SIZE = 128  # points, on average and at least
_MAX_TRAINING = 30_000  # points that place the cells, unless that leaves under four for each
_COMPONENTS = 96  # wide or sparse points are indexed along this many principal axes
_HALF_RANGE = 3e4  # differences between coordinates within it are finite in float16
EXACT_SEARCH_LIMIT = 15_000  # points
WANTED_RECALL = 0.95
_SAMPLE = 300  # points whose true neighbours are found, to measure the recall
_EFFORTS = (12, 16, 24, 32, 48, 64, 96, 128)
# A search expands |x - y|², so rounding defeats it this many neighbour distances from the origin.
_REACH_OF_FLOAT32, _REACH_OF_FLOAT64 = 2e2, 1e6


class Cells:
    """faiss's inverted file: k-means cuts the points into cells, and `effort` cells are searched.

    The cells' centres lie in an inverted file too, so that finding a point's cells stays cheap
    among thousands. Reading memory bounds the search's speed, so a point is held in float16.
    """

    def __init__(self, points: Matrix, k: int) -> None:
        import faiss
        from faiss.contrib.inspect_tools import get_invlist

        size, self._k = points.shape[0], k
        shuffled = np.random.default_rng(0).permutation(size)
        self._projected = sp.issparse(points) or points.shape[1] > 2 * _COMPONENTS
        if self._projected:
            with one_blas_thread():
                sample = points[shuffled[:4_000]]
                points = points @ randomized_svd(sample, _COMPONENTS, n_iter=2, random_state=0)[2].T
        self._points, self._width = points, 16 * -(-points.shape[1] // 16)  # whole vector registers
        count = max(size // max(CELL_SIZE, 4 * k), 1)
        layout = f"IVF{count}(IVF{math.isqrt(count)},Flat),SQfp16"
        self._index = cast(Any, faiss.index_factory(self._width, layout))
        self._centres = cast(Any, faiss.downcast_index(self._index.quantizer))
        self._centres.make_direct_map()  # a point is stored as its offset from its centre
        self._centres.nprobe = 3
        for index in self._index, self._centres:
            index.cp.niter, index.cp.min_points_per_centroid = 4, 1
        with threadpool_limits(num_threads(), "openmp"):  # faiss has just loaded its own OpenMP
            self._index.train(self._padded(shuffled[: max(_MAX_TRAINING, 4 * count)][: 40 * count]))
            for rows in progress_bar("Indexing rows", None, " blocks", blocks(size, 16_384)):
                self._index.add(self._padded(rows))
        listed = [get_invlist(self._index.invlists, cell)[0] for cell in range(count)]
        self.order = pd.unique(np.hstack([*listed, shuffled]))  # with any point that found no cell

    def candidates(self, rows: np.ndarray, effort: int) -> Int[np.ndarray, "rows candidates"]:
        count = _num_candidates(self._k, effort) if self._projected else self._k + 1
        self._index.nprobe, self._centres.nprobe = effort, max(effort // 2, 3)
        with threadpool_limits(num_threads(), "openmp"):
            found = self._index.search(self._padded(rows), count)[1]
        short = (found < 0).any(axis=1)  # the cells held too few points
        found[short] = exact_indices(self._points[rows[short]], self._points, count)
        return found

    def _padded(self, rows: np.ndarray | slice) -> np.ndarray:
        block = self._points[rows].clip(-_HALF_RANGE, _HALF_RANGE).astype(np.float32)
        return np.pad(block, [(0, 0), (0, self._width - block.shape[1])])


class ChampionLists:
    """An inverted index for sparse rows, such as texts, which are near if they share rare words.

    Each column lists only the 32 × `effort` rows in which it is largest, so a common word costs
    no more than a rare one. The rows on a point's lists are ranked by the part of their distance
    that the lists reveal.
    """

    def __init__(self, points: sp.csr_array, k: int) -> None:
        self._points, self._k, self.order = points, k, np.arange(points.shape[0])
        self._entries = entries = points.T.tocsr().tocoo()
        by_size = np.lexsort((-np.abs(entries.data), entries.row))
        self._rank = np.argsort(by_size) - np.searchsorted(entries.row, entries.row)
        self._half_squares = row_norms(points, squared=True) / 2
        self._shortest = np.argsort(self._half_squares, kind="stable")
        self._lists: dict[int, sp.csr_array] = {}  # for each effort

    def candidates(self, rows: np.ndarray, effort: int) -> Int[np.ndarray, "rows candidates"]:
        if effort not in self._lists:
            entries, kept = self._entries, self._rank < 32 * effort
            places = entries.row[kept], entries.col[kept]
            self._lists[effort] = sp.csr_array((entries.data[kept], places), entries.shape)
        count, lists = _num_candidates(self._k, effort), self._lists[effort]

        def best(others: np.ndarray, products: np.ndarray) -> np.ndarray:
            if len(others) < count:  # among rows that share no column, the shortest are nearest
                rest = np.setdiff1d(self._shortest[:count], others, assume_unique=True)
                return np.append(others, rest)[:count]
            return others[np.argpartition(self._half_squares[others] - products, count - 1)[:count]]

        def of_block(span: slice) -> np.ndarray:
            shared = self._points[rows[span]] @ lists
            parts = (np.split(part, shared.indptr[1:-1]) for part in (shared.indices, shared.data))
            return np.array(list(map(best, *parts)))

        return np.vstack(thread_map(of_block, blocks(len(rows), 256)))


def _num_candidates(k: int, effort: int) -> int:
    """An index that sees only a part of each distance must propose several times k points."""
    return (k + 1) * max(effort // 4, 2)


@reusable
def search(points: Matrix, k: int) -> tuple[Neighbors, float]:
    """Return each point's k nearest others, and the share of the true ones found on a sample."""
    size = points.shape[0]
    if size <= EXACT_SEARCH_LIMIT:
        return _mend_distant_rows(points, neighbors_within(points, k), _REACH_OF_FLOAT64), 1.0
    sample = np.random.default_rng(0).permutation(size)[:_SAMPLE]
    true = nearest_others(points, sample, exact_indices(points[sample], points, k + 1), k)
    radius = true.distances[:, -1:] * (1 + 1e-5)  # of equally near points, any will do
    to_be_mended = row_norms(points[sample])[:, None] > _REACH_OF_FLOAT32 * radius

    def recall(index: Cells | ChampionLists, effort: int) -> float:
        found = nearest_others(points, sample, index.candidates(sample, effort), k)
        return float(np.mean((found.distances <= radius) | to_be_mended))

    index: Cells | ChampionLists = Cells(points, k)
    if sp.issparse(points):
        index = max(index, ChampionLists(points, k), key=lambda each: recall(each, _EFFORTS[0]))
    effort = next((each for each in _EFFORTS if recall(index, each) >= WANTED_RECALL), None)
    # Among few points, comparing all pairs is about as fast as the greatest effort.
    all_pairs = effort is None and size <= 8 * CELL_SIZE * _EFFORTS[-1]

    near = Neighbors(np.empty((size, k), np.int32), np.empty((size, k)))
    with progress_bar("Finding neighbours", size, " rows") as bar:
        for span in blocks(size, 16_384):
            rows = index.order[span]
            if all_pairs:
                found = exact_indices(points[rows], points, k + 1)
            else:
                found = index.candidates(rows, effort or _EFFORTS[-1])
            near.indices[rows], near.distances[rows] = nearest_others(points, rows, found, k)
            bar.update(len(rows))
    near = _mend_distant_rows(points, near, _REACH_OF_FLOAT32)
    return near, float(np.mean(near.distances[sample] <= radius))


def _mend_distant_rows(points: Matrix, near: Neighbors, reach: float) -> Neighbors:
    """Search again for the rows that lie too far out, with a k-d tree, which takes differences."""
    rows = np.flatnonzero(row_norms(points) > reach * near.distances[:, -1])
    if len(rows) and isinstance(points, np.ndarray):
        k = near.indices.shape[1]
        found = KDTree(points).query(points[rows], k + 1)[1]
        near.indices[rows], near.distances[rows] = nearest_others(points, rows, found, k)
    return near
