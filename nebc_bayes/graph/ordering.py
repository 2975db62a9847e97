"""Numbering nodes so that neighbours are near in memory, which speeds up every sparse product."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from scipy.sparse.csgraph import reverse_cuthill_mckee

from nebc_bayes.graph.coarsening import nested_groups

_BREADTH_FIRST_LIMIT = 150_000  # nodes


class Ordering(NamedTuple):
    """`values[old]` is in the new order, and `values[new]` takes it back."""

    old: Int[np.ndarray, " N"]  # the old number of each new position
    new: Int[np.ndarray, " N"]

    def apply(self, matrix: sp.csr_array) -> sp.csr_array:
        """Renumber the rows and columns of a square matrix."""
        rows = narrow_indices(matrix)[self.old]
        return sp.csr_array((rows.data, self.new[rows.indices], rows.indptr), matrix.shape)

    def undo(self, matrix: sp.csr_array) -> sp.csr_array:
        return Ordering(self.new, self.old).apply(matrix)


def local_ordering(matrix: sp.csr_array) -> Ordering:
    """Order breadth first or, where its front would outgrow the cache, by nested groups.

    On 300,000 rows, the spectrum takes a sixth less time in the second order than in the first.
    """
    matrix = narrow_indices(matrix)
    if matrix.shape[0] <= _BREADTH_FIRST_LIMIT:
        old = reverse_cuthill_mckee(matrix, symmetric_mode=True).astype(np.int32)
    else:
        keys = [np.arange(matrix.shape[0], dtype=np.int32)]
        for groups in nested_groups(_strong_edges(matrix), max_levels=12):
            keys.append(groups[keys[-1]])
        old = np.lexsort(keys).astype(np.int32)
    return Ordering(old, np.argsort(old).astype(np.int32))


def _strong_edges(matrix: sp.csr_array) -> sp.csr_array:
    """Keep the third of the entries that are largest, as the rest hardly change the groups."""
    strong = matrix.astype(np.float32)
    strong.data[strong.data < np.quantile(np.append(strong.data[::97], 0), 2 / 3)] = 0
    strong.eliminate_zeros()
    return strong + strong.T


def narrow_indices(matrix: sp.csr_array) -> sp.csr_array:
    """Index with 32 bits, which SciPy then keeps through sums and products."""
    return sp.csr_array((matrix.data, *sp.safely_cast_index_arrays(matrix)), matrix.shape)
