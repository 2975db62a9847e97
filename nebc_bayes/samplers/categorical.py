"""Many categorical draws at once, from distributions of different lengths.

The distributions lie end to end in one array, each as its own cumulative sums. These are
float32, so each probability is resolved to about 1e-7.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes._numerics import aligned_zeros, next_power_of_two
from nebc_bayes.ddd.urn import Scalar, base_share


class RowTable(NamedTuple):
    """The rows of B, ready to be drawn from."""

    starts: Int[np.ndarray, " N+1"]
    atoms: Int[np.ndarray, " entries"]
    cumulative: Float[np.ndarray, " entries"]


def row_table(walk: sp.csr_array) -> RowTable:
    return RowTable(
        walk.indptr.astype(np.int32),
        padded(walk.indices.astype(np.int32, copy=False), walk),
        padded(cumulative_shares(walk.data, walk.indptr), walk),
    )


def padded_rows(
    walk: sp.csr_array, rows: Int[np.ndarray, " L"]
) -> tuple[Int[np.ndarray, "L width"], Float[np.ndarray, "L width"]]:
    """Return some rows' ascending atoms and their weights. Rows as wide as B are given whole."""
    part = walk[rows].sorted_indices()
    lengths, size = np.diff(part.indptr), walk.shape[1]
    width = next_power_of_two(lengths.max(initial=32))
    if size <= max(width, 64):
        return np.indices(part.shape, np.int32)[1], part.toarray()
    exists = np.arange(width) < lengths[:, None]
    atoms, weights = np.full(exists.shape, size - 1, np.int32), np.zeros(exists.shape)
    atoms[exists], weights[exists] = part.indices, part.data
    return atoms, weights


def padded_length(walk: sp.csr_array) -> int:
    """Round up the number of B's entries, so that problems of one size share compiled code."""
    size = walk.shape[0]
    return size * (size if size <= 512 else min(size, next_power_of_two(max(walk.nnz / size, 32))))


def padded(per_entry: np.ndarray, walk: sp.csr_array) -> np.ndarray:
    table = aligned_zeros((padded_length(walk),), per_entry.dtype)
    table[: walk.nnz] = per_entry
    return table


def cumulative_shares(weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return cumulative sums that run from 0 to 1 within each segment."""
    lengths = np.diff(starts)
    filled = starts[:-1][lengths > 0]
    lengths = lengths[lengths > 0]
    running = np.repeat(np.add.reduceat(weights, filled, dtype=float), lengths)
    np.cumsum(np.divide(weights, running, out=running), out=running)
    running -= np.repeat(np.append(0, running[filled[1:] - 1]), lengths)
    return running.astype(np.float32)


def take(table: ArrayLike, index: Array) -> Array:
    """Index without the bounds handling that would slow every gather."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def search(
    values: ArrayLike,
    first: Array,
    last: Array,
    target: Array,
    longest: Array,
    offset: Array | int = 0,
) -> Array:
    """Return the first position in [first, last] whose value exceeds the target, or else last.

    `values[offset + position]` must increase over the range, which is at most `longest` long.
    """

    def narrow(state: tuple[Array, Array]) -> tuple[Array, Array]:
        position, stride = state
        for _ in range(3):  # several halvings per pass over the arrays
            probe = jnp.minimum(position + stride, last)
            passed = take(values, offset + jnp.maximum(probe - 1, 0)) <= target
            position, stride = jnp.where(passed, probe, position), stride // 2
        return position, stride

    stride = (1 << (31 - jax.lax.clz(jnp.maximum(longest - 1, 1)))).astype(first.dtype)
    return jax.lax.while_loop(lambda state: state[1] > 0, narrow, (first, stride))[0]


def draw_entries(table: RowTable, uniform: Float[Array, " N"]) -> Int[Array, " N"]:
    """Draw one entry from every row of B."""
    starts = jnp.asarray(table.starts)
    return search(table.cumulative, starts[:-1], starts[1:] - 1, uniform, jnp.diff(starts).max())


def draw_atoms(key: Array, table: RowTable) -> Int[Array, " N"]:
    """Draw z_i ~ Categorical(b_i) for every row."""
    uniform = jax.random.uniform(key, (len(table.starts) - 1,), jnp.float32)
    return take(table.atoms, draw_entries(table, uniform))


def draw_labels(key: Array, table: RowTable, g_star: Array, y: np.ndarray) -> Int[Array, " N"]:
    """Fill in the missing labels, given the atoms."""
    atom_key, class_key = jax.random.split(key)
    uniform = jax.random.uniform(class_key, np.shape(y))
    return jnp.where(y < 0, quantile_class(g_star[draw_atoms(atom_key, table)], uniform), y)


def pick(weights: Array, uniform: Array) -> Array:
    """Turn one uniform number into a position, in proportion to the weights."""
    cumulative = jnp.cumsum(weights)
    return jnp.argmax((cumulative >= uniform * cumulative[-1]) & (weights > 0))


def quantile_class(probs: Float[Array, "N K"], uniform: Float[Array, " N"]) -> Int[Array, " N"]:
    """Turn uniform numbers into classes, by each row's inverse distribution function."""
    num_classes = probs.shape[-1]
    if num_classes > 32:
        below = jnp.cumsum(probs[:, :-1], axis=1)
    else:  # for few classes a product is several times faster
        triangle = jnp.triu(jnp.ones((num_classes, num_classes - 1), probs.dtype))
        below = jnp.matmul(probs, triangle, precision="highest")
    return (below <= uniform[:, None]).sum(axis=1, dtype=jnp.int32)


def follow_copies(source: Int[Array, " N"]) -> Int[Array, " N"]:
    """Follow each chain of copies to its end, a position that is its own source.

    Doubling the jumps replaces a pass in order by a few passes in parallel.
    """

    def jump(state: tuple[Array, Array]) -> tuple[Array, Array]:
        further = take(state[0], state[0])
        further = take(further, further)
        return further, (take(further, further) != further).any()

    return jax.lax.while_loop(lambda state: state[1], jump, (source, jnp.array(True)))[0]


def compact(labels: Int[Array, " N"], num_classes: int) -> Int[Array, " N"]:
    """Store a label in one byte where it fits."""
    return labels.astype(jnp.int8 if num_classes <= 127 else jnp.int16)


def rank_in_group(groups: Int[Array, " n"]) -> tuple[Int[Array, " n"], Int[Array, " n"]]:
    """Return the order that sorts items into groups, and each sorted item's rank in its group."""
    position = jnp.arange(len(groups), dtype=jnp.int32)
    ordered, order = jax.lax.sort_key_val(groups, position, is_stable=True)
    opens = ordered != jnp.roll(ordered, 1)
    return order, position - jax.lax.cummax(jnp.where(opens, position, 0))


def draw_from_urns(
    key: Array,
    z: Int[Array, " N"],
    y: Int[Array, " N"],
    base_probs: Float[Array, "N K"],
    alpha: Scalar,
) -> Int[Array, " N"]:
    """Draw p(y_U | z, y_L). On each atom the given labels fill the urn; the rest follow (17)."""
    given_first = jnp.argsort(y < 0, stable=True)
    order, rank = rank_in_group(z[given_first])
    rows = given_first[order]
    for_base, uniform = jax.random.uniform(key, (2, len(y)))
    fresh = jnp.where(y[rows] < 0, quantile_class(take(base_probs, z[rows]), uniform), y[rows])
    copies = (y[rows] < 0) & (for_base >= base_share(alpha, rank))
    back = 1 + jnp.minimum((uniform * rank).astype(jnp.int32), rank - 1)
    source = jnp.arange(len(y), dtype=jnp.int32) - jnp.where(copies, back, 0)
    return y.at[rows].set(fresh[follow_copies(source)])
