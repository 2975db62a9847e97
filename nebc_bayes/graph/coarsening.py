"""Smaller graphs whose nodes are groups of close neighbours."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components


def nested_groups(matrix: sp.csr_array, max_levels: int) -> list[Int[np.ndarray, " nodes"]]:
    """Return each node's group, each group's group, and so on. A group joins about four."""
    levels: list[np.ndarray] = []
    sizes = np.ones(matrix.shape[0])
    while len(levels) < max_levels:
        groups = _join_closest(matrix, sizes)
        if groups.max() + 1 == len(groups):
            break
        levels.append(groups)
        members = membership(groups, np.ones(len(groups), matrix.dtype))
        matrix, sizes = members.T.tocsr() @ (matrix @ members), np.bincount(groups, sizes)
    return levels


def membership(groups: Int[np.ndarray, " N"], weights: Float[np.ndarray, " N"]) -> sp.csr_array:
    """Return the matrix with each node's weight in the column of its group."""
    return sp.csr_array((weights, groups, np.arange(len(groups) + 1, dtype=groups.dtype)))


def _join_closest(matrix: sp.csr_array, sizes: np.ndarray) -> Int[np.ndarray, " nodes"]:
    """Join each node to the neighbour with most weight per member, so that small ones merge."""
    nodes = np.arange(len(sizes), dtype=np.int32)
    rows = np.repeat(nodes, np.diff(matrix.indptr))
    score = np.where(matrix.indices == rows, 0, matrix.data / sizes[matrix.indices])
    highest = np.maximum.reduceat(np.append(score, 0), matrix.indptr[:-1])
    best = (score == highest[rows]) & (score > 0)
    closest = nodes.copy()
    closest[rows[best]] = matrix.indices[best]
    links = sp.csr_array((np.ones(len(nodes)), (nodes, closest)), matrix.shape)
    return connected_components(links, directed=False)[1]
