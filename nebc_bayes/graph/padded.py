"""A sparse matrix laid out for fast products under `jax.jit`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike, Float

from nebc_bayes._numerics import next_power_of_two

_MAX_UNROLL = 24


class PaddedMatrix(NamedTuple):
    """Each row's first entries in a rectangle, and the rest, from hubs, in a list.

    A gather over a rectangle is several times faster on a CPU than JAX's own sparse product.
    """

    columns: np.ndarray  # (width, N)
    values: np.ndarray  # (width, N)
    extra_rows: np.ndarray
    extra_columns: np.ndarray
    extra_values: np.ndarray

    def __matmul__(self, vectors: Float[ArrayLike, "N K"]) -> Float[Array, "N K"]:
        table = jnp.asarray(vectors)

        def rows(indices: ArrayLike) -> Array:
            return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

        def add_entry(total: Array, entry: tuple) -> tuple[Array, None]:
            columns, values = entry
            return total + values[:, None] * rows(columns), None

        total = jnp.zeros(table.shape, jnp.result_type(table, self.values))
        if len(self.columns) <= _MAX_UNROLL:  # one fused pass over the result
            for entry in zip(self.columns, self.values, strict=True):
                total, _ = add_entry(total, entry)
        else:
            total, _ = jax.lax.scan(add_entry, total, (self.columns, self.values), unroll=8)
        return total.at[self.extra_rows].add(self.extra_values[:, None] * rows(self.extra_columns))


def pad(matrix: sp.csr_array) -> PaddedMatrix:
    """Lay out a square matrix. Sizes are rounded up, so that similar graphs compile once."""
    size = matrix.shape[0]
    width = 4 * int(np.ceil(matrix.nnz / size / 4 + 0.25))
    rows = np.repeat(np.arange(size, dtype=np.int32), np.diff(matrix.indptr))
    slot = np.arange(matrix.nnz) - matrix.indptr[rows]
    fits = slot < width
    columns = np.tile(np.arange(size, dtype=np.int32), (width, 1))
    values = np.zeros((width, size))
    columns[slot[fits], rows[fits]] = matrix.indices[fits]
    values[slot[fits], rows[fits]] = matrix.data[fits]
    num_extra = int((~fits).sum())
    spare = (0, next_power_of_two(max(num_extra, size / 2)) - num_extra)
    extras = (rows[~fits], matrix.indices[~fits].astype(np.int32), matrix.data[~fits])
    return PaddedMatrix(columns, values, *(np.pad(extra, spare) for extra in extras))
