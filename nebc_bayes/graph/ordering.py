"""Numbering nodes so that neighbours are near in memory, which speeds up every sparse product."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from scipy.sparse.csgraph import reverse_cuthill_mckee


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
    old = reverse_cuthill_mckee(narrow_indices(matrix), symmetric_mode=True).astype(np.int32)
    return Ordering(old, np.argsort(old).astype(np.int32))


def narrow_indices(matrix: sp.csr_array) -> sp.csr_array:
    """Index with 32 bits, which SciPy then keeps through sums and products."""
    return sp.csr_array((matrix.data, *sp.safely_cast_index_arrays(matrix)), matrix.shape)
