"""The forms that B takes inside a NumPyro model, behind one interface.

A B that no site affects stays sparse. One that is learned is a traced dense matrix, or a
`walk_operator` with a traced γ. Each form has:

| `rows(rows)`            | the atoms of these rows in ascending order, and their weights b_ij |
| `log_prob(rows, atoms)` | Σ log b_{i z_i}, up to a term that no site of the model affects    |
| `draw_atoms(key)`       | z_i ~ Categorical(b_i) for every row                               |
| `mix(rows, values)`     | B[rows] @ values                                                   |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.experimental import sparse as jax_sparse
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes._checks import check_walk
from nebc_bayes._numerics import is_traced, require_memory
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.padded import PaddedMatrix
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.graph.walk import WalkOperator
from nebc_bayes.samplers.categorical import (
    RowTable,
    draw_atoms,
    padded_rows,
    pick,
    row_table,
    search,
    take,
)

WalkLike = MatrixLike | TruncatedWalk | WalkOperator | jax_sparse.BCOO
Rows = Int[np.ndarray, " R"]


def read_walk(B: WalkLike) -> "Walk":
    if isinstance(B, WalkOperator):
        return LearnedWalk(B)
    if isinstance(B, TruncatedWalk):
        B = B.matrix
    if isinstance(B, jax_sparse.BCOO):
        B = B.todense() if is_traced(B) else sp.coo_array((B.data, tuple(B.indices.T)), B.shape)
    shape = np.shape(B)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"B must be a square (N, N) matrix, got shape {shape}.")
    return LearnedWalk(jnp.asarray(B)) if is_traced(B) else FixedWalk(B)


@dataclass(frozen=True)
class FixedWalk:
    """A concrete B. It is checked when needed, as the density given the atoms does not use it."""

    given: MatrixLike

    @cached_property
    def matrix(self) -> sp.csr_array:
        return check_walk(self.given)

    @property
    def size(self) -> int:
        return np.shape(self.given)[0]

    def rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return padded_rows(self.matrix, rows)

    def log_prob(self, rows: Rows, atoms: Array) -> float:
        return 0.0

    def draw_atoms(self, key: Array) -> Array:
        return draw_atoms(key, row_table(self.matrix))

    def mix(self, rows: Rows, values: Array) -> Array:
        part = self.matrix[rows]
        if 16 * part.nnz >= part.shape[0] * part.shape[1]:
            return part.toarray() @ values
        return jax_sparse.BCOO.from_scipy_sparse(part) @ values


@dataclass(frozen=True)
class LearnedWalk:
    """A traced matrix, or an operator, which is only ever solved for the labelled rows."""

    given: Float[Array, "N N"] | WalkOperator

    @property
    def size(self) -> int:
        return self.given.shape[0]

    def rows(self, rows: Rows) -> tuple[Array, Array]:
        atoms = jnp.broadcast_to(jnp.arange(self.size, dtype=jnp.int32), (len(rows), self.size))
        if not isinstance(self.given, WalkOperator):
            return atoms, self.given[rows]
        remedy = "Fix gamma, and pass truncated_walk(W, gamma)."
        require_memory(48.0 * atoms.size, f"Solving for {len(rows):,} rows of B", remedy)
        return atoms, jnp.asarray(self.given.rows(rows))

    def log_prob(self, rows: Rows, atoms: Array) -> Array:
        weights = self.rows(rows)[1][jnp.arange(len(rows)), atoms]
        # A weight can underflow to 0, and the chain must still be able to move off it.
        return jnp.log(jnp.maximum(weights, jnp.finfo(weights.dtype).tiny)).sum()

    def draw_atoms(self, key: Array) -> Array:
        operator, size = self.given, self.size
        if not isinstance(operator, WalkOperator) or is_traced(operator.transition):
            weights = self.rows(np.arange(size))[1]
            return jax.vmap(pick)(weights, jax.random.uniform(key, (size,))).astype(jnp.int32)
        # Walk from every row, each time going on with probability γ.
        table = row_table(_to_scipy(operator.transition))
        starts = jnp.asarray(table.starts)
        gamma, limit = jnp.broadcast_to(operator.gamma, size), operator.steps

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number, nodes, going = state
            uniforms = jax.random.uniform(jax.random.fold_in(key, number), (2, size), jnp.float32)
            going &= (uniforms[0] < gamma[nodes]) & (limit is None or number < limit)
            first, last = starts[nodes], starts[nodes + 1] - 1
            entry = search(table.cumulative, first, last, uniforms[1], jnp.diff(starts).max())
            return number + 1, jnp.where(going, take(table.atoms, entry), nodes), going

        everyone = jnp.array(0), jnp.arange(size, dtype="int32"), jnp.ones(size, bool)
        return jax.lax.while_loop(lambda state: state[2].any(), step, everyone)[1]

    def mix(self, rows: Rows, values: Array) -> Array:
        return jnp.asarray(self.given @ values)[rows]


class TabulatedWalk(NamedTuple):
    """A fixed B as arrays that can be passed into `jit`, for the rows that have labels."""

    atoms: Int[np.ndarray, "L width"]  # of the labels' rows
    weights: Float[np.ndarray, "L width"]
    table: RowTable

    @property
    def size(self) -> int:
        return len(self.table.starts) - 1

    def rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.atoms, self.weights

    def log_prob(self, rows: Rows, atoms: Array) -> float:
        return 0.0

    def draw_atoms(self, key: Array) -> Array:
        return draw_atoms(key, self.table)

    def mix(self, rows: Rows, values: Array) -> Array:
        return jnp.einsum("rw,rwk->rk", self.weights, values[self.atoms])


Walk = FixedWalk | LearnedWalk | TabulatedWalk


def _to_scipy(transition: ArrayLike | PaddedMatrix) -> sp.csr_array:
    if not isinstance(transition, PaddedMatrix):
        return sp.csr_array(np.asarray(transition))
    width, size = transition.columns.shape
    rows = np.append(np.tile(np.arange(size), width), transition.extra_rows)
    columns = np.append(transition.columns, transition.extra_columns)
    values = np.append(transition.values, transition.extra_values)
    matrix = sp.csr_array((values, (rows, columns)), (size, size))
    matrix.eliminate_zeros()
    return matrix
