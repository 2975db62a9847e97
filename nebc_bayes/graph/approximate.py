"""Nearest neighbours among many points, by a search that measures what it misses.

An index proposes candidates for each point, and their true distances choose among them. The
search's effort is the least that finds 95% of the true neighbours of a sample of the points.
"""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms

from nebc_bayes._numerics import blocks
from nebc_bayes._progress import progress_bar
from nebc_bayes._reuse import reusable
from nebc_bayes._types import Matrix
from nebc_bayes.graph.candidates import CELL_SIZE, Cells, ChampionLists
from nebc_bayes.graph.neighbors import Neighbors, exact_indices, nearest_others, neighbors_within

EXACT_SEARCH_LIMIT = 15_000  # points
WANTED_RECALL = 0.95
_SAMPLE = 300  # points whose true neighbours are found, to measure the recall
_EFFORTS = (12, 16, 24, 32, 48, 64, 96, 128)
# A search expands |x - y|², so rounding defeats it this many neighbour distances from the origin.
_REACH_OF_FLOAT32, _REACH_OF_FLOAT64 = 2e2, 1e6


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
