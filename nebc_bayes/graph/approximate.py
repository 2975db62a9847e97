"""Neighbours among many points, by a search that measures how much it misses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components

from nebc_bayes._numerics import blocks, num_threads, thread_map
from nebc_bayes._reuse import reusable
from nebc_bayes._types import Matrix
from nebc_bayes.graph.neighbors import Neighbors, exact_indices, nearest_others, neighbors_within

EXACT_SEARCH_LIMIT = 15_000  # points; above it dense data go through faiss
WANTED_RECALL = 0.95
_SAMPLE = 300  # points whose true neighbours are found, to measure the recall
_PROBES = (16, 24, 32, 48, 64, 96, 128)  # cells searched around each point
_COMPONENTS = 96  # wide data are searched along this many principal axes first
_HALF_RANGE = 3e4  # differences within it are finite in float16
# A search expands |x - y|², so it fails this many neighbour distances from the origin.
_REACH_OF_FLOAT32, _REACH_OF_FLOAT64 = 2e2, 1e6


def is_approximate(points: Matrix) -> bool:
    """Whether `search` may miss neighbours among these points."""
    return points.shape[0] > EXACT_SEARCH_LIMIT and not sp.issparse(points)


@reusable
def search(points: Matrix, k: int) -> tuple[Neighbors, float]:
    """Return each point's k nearest others, and the share of the true ones found on a sample."""
    return _search(points, k)


def _search(points: Matrix, k: int) -> tuple[Neighbors, float]:
    if not is_approximate(points):
        near = neighbors_within(points, k)
        return _mend_distant_groups(points, near, _REACH_OF_FLOAT64), 1.0
    sample = np.random.default_rng(0).permutation(len(points))[:_SAMPLE]
    true = nearest_others(points, sample, exact_indices(points[sample], points, k + 1), k)
    near = _search_hard_enough(points, k, sample, true.distances[:, -1])
    near = _mend_distant_groups(points, near, _REACH_OF_FLOAT32)
    return near, _recall(near.distances[sample], true.distances[:, -1])


def _recall(found: np.ndarray, radius: np.ndarray) -> float:
    """Of equally near points, any will do."""
    return float((found <= radius[:, None] * (1 + 1e-5)).mean()) if len(found) else 1.0


def _search_hard_enough(
    points: np.ndarray, k: int, sample: np.ndarray, radius: np.ndarray
) -> Neighbors:
    """Take the cheapest search that finds enough of the sample's neighbours, or else the best."""
    within_reach = _lengths(points[sample]) <= _REACH_OF_FLOAT32 * radius  # the rest are mended
    sample, radius = sample[within_reach], radius[within_reach]
    everyone = np.arange(len(points))
    for projected in (True, False) if points.shape[1] > 2 * _COMPONENTS else (False,):
        cells = _Cells(_principal_scores(points) if projected else points, k)
        count = 3 * k if projected else k + 1  # the true distances choose among them
        for probes in _PROBES:
            found = nearest_others(points, sample, cells.search(sample, probes, count), k)
            if _recall(found.distances, radius) >= WANTED_RECALL:
                return nearest_others(points, everyone, cells.search(everyone, probes, count), k)
    if cells.count <= 8 * _PROBES[-1]:  # by now, comparing all pairs is as fast
        return nearest_others(points, everyone, exact_indices(points, points, k + 1), k)
    return nearest_others(points, everyone, cells.search(everyone, _PROBES[-1], k + 1), k)


class _Cells:
    """The points cut into cells by k-means, so that only the cells near a point are searched."""

    def __init__(self, points: np.ndarray, k: int) -> None:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        size, self._points = len(points), points
        self.count = max(int(min(size / max(128, 4 * k), 4 * np.sqrt(size))), 1)
        self._width = width = 16 * -(-points.shape[1] // 16)  # whole vector registers
        # Memory bounds the search, so a point is held in float16, as an offset from its cell.
        half, centers = faiss.ScalarQuantizer.QT_fp16, faiss.IndexFlatL2(width)
        self._index: Any = faiss.IndexIVFScalarQuantizer(centers, width, self.count, half)
        self._index.cp.niter, self._index.cp.min_points_per_centroid = 4, 1
        training = np.random.default_rng(0).permutation(size)[: 40 * self.count]
        self._gaps = np.empty((size, min(_PROBES[0], self.count)), np.float32)
        self._cells = np.empty(self._gaps.shape, np.int32)
        with _faiss_threads(num_threads()):
            self._index.train(self._single(training))
            for rows in blocks(size, 16_384):
                single = self._single(rows)
                self._gaps[rows], self._cells[rows] = centers.search(single, self._gaps.shape[1])
                add_preassigned(self._index, single, self._cells[rows, 0].astype(np.int64))

    def search(self, rows: np.ndarray, probes: int, count: int) -> Int[np.ndarray, "rows count"]:
        self._index.nprobe = probes = min(probes, self.count)
        by_cell = np.argsort(self._cells[rows, 0], kind="stable")  # it keeps the cells in cache
        found = np.empty((len(rows), count), np.int32)

        def search_block(span: slice) -> None:
            chosen = rows[by_cell[span]]
            single, gaps, cells = self._single(chosen), self._gaps[chosen], self._cells[chosen]
            with _faiss_threads(1):
                if probes > cells.shape[1]:
                    gaps, cells = self._index.quantizer.search(single, probes)
                result = self._index.search_preassigned(single, count, cells.astype(np.int64), gaps)
            found[by_cell[span]] = result[1]

        thread_map(search_block, blocks(len(rows), 4096))
        if len(short := np.flatnonzero((found < 0).any(axis=1))):  # the cells held too few points
            found[short] = exact_indices(self._points[rows[short]], self._points, count)
        return found

    def _single(self, rows: np.ndarray | slice) -> np.ndarray:
        block = self._points[rows]
        single = np.zeros((len(block), self._width), np.float32)
        single[:, : block.shape[1]] = np.clip(block, -_HALF_RANGE, _HALF_RANGE)
        return single


@contextmanager
def _faiss_threads(count: int) -> Iterator[None]:
    """faiss brings its own OpenMP, which a limit set before its import does not reach."""
    import faiss

    earlier = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(earlier)


def _principal_scores(points: np.ndarray) -> Float[np.ndarray, "M components"]:
    """A few steps of subspace iteration on a sample find axes that are good enough."""
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[:4_000]].clip(-_HALF_RANGE, _HALF_RANGE)
    axes = rng.standard_normal((points.shape[1], _COMPONENTS)).astype(points.dtype)
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    return points @ axes


def _mend_distant_groups(points: Matrix, near: Neighbors, reach: float) -> Neighbors:
    """Search again, about its own centre, each group that lies too far out for the arithmetic."""
    k = near.indices.shape[1]
    if not isinstance(points, np.ndarray):
        return near
    lengths = _lengths(points)
    beyond = (lengths > reach * near.distances[:, -1]) | (lengths > _HALF_RANGE)
    if not beyond.any():
        return near
    group = _linked(near, lengths / 4 * beyond)
    # Rounding can break a group into pieces, which lie close together as seen from the origin.
    pieces, first = np.unique(group[beyond], return_index=True)
    if len(pieces) > 1:
        heads = np.flatnonzero(beyond)[first]
        joined = _linked(
            neighbors_within(points[heads], min(k, len(heads) - 1)), lengths[heads] / 100
        )
        merged = np.arange(group.max() + 1) + len(pieces)
        merged[pieces] = joined
        group = merged[group]
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    for end, count in zip(np.cumsum(sizes)[sizes > k], sizes[sizes > k], strict=True):
        rows = order[end - count : end]
        local = points[rows] - points[rows].mean(axis=0, dtype=float)
        if np.median(_lengths(local)) > np.median(lengths[rows]) / 10:
            continue  # its own centre is hardly better
        found = _search(local / (unit := np.abs(local).max() or 1.0), k)[0]
        closer = found.distances.sum(axis=1) * unit <= near.distances[rows].sum(axis=1)
        near.indices[rows[closer]] = rows[found.indices[closer]]
        near.distances[rows[closer]] = found.distances[closer] * unit
    if len(strays := np.flatnonzero(beyond & (sizes[group] <= k))):
        found = nearest_others(points, strays, exact_indices(points[strays], points, k + 1), k)
        near.indices[strays], near.distances[strays] = found
    return near


def _linked(near: Neighbors, longest: np.ndarray) -> Int[np.ndarray, " M"]:
    """Number the groups that are joined by each point's edges shorter than `longest`."""
    rows, ranks = np.nonzero(near.distances < longest[:, None])
    edges = np.ones(len(rows), bool), (rows, near.indices[rows, ranks])
    return connected_components(sp.csr_array(edges, (len(longest),) * 2), directed=False)[1]


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", points, points))
