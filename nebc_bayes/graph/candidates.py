"""Two indexes that propose a point's neighbours without comparing it with all other points.

Each has `candidates(rows, effort)`, whose cost grows with the effort and not with the table, and
an `order` of the points in which it is quickest to ask. A point may be among its own candidates.
"""

import math
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int
from sklearn.utils.extmath import randomized_svd, row_norms
from threadpoolctl import threadpool_limits

from nebc_bayes._numerics import blocks, num_threads, one_blas_thread, thread_map
from nebc_bayes._progress import progress_bar
from nebc_bayes._types import Matrix
from nebc_bayes.graph.neighbors import exact_indices

CELL_SIZE = 128  # points, on average and at least
_MAX_TRAINING = 30_000  # points that place the cells, unless that leaves under four for each
_COMPONENTS = 96  # wide or sparse points are indexed along this many principal axes
_HALF_RANGE = 3e4  # differences between coordinates within it are finite in float16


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
