"""Gibbs sweeps over the missing labels, in row order, with the ρ/λ conditional (18).

An update draws from σ_j with probability ρ_nj, or copies y_l with probability λ_nl. Those weights
depend on neither the labels nor σ. So the state holds where each label came from, an atom and a
uniform number, and labels are read off it. That state is stationary whatever σ is: the base can
be drawn afresh at every sweep, and there is no earlier draw to forget.

`sweep` takes each row's choice as given. Here the choices come from tables, for a fixed B and α.
`ppl/race.py` draws them without tables, for a B and an α that change.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float, Int

from nebc_bayes._numerics import aligned_zeros, blocks, thread_map
from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.ddd.conditionals import Conditionals
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.samplers.categorical import (
    RowTable,
    compact,
    cumulative_shares,
    draw_atoms,
    draw_entries,
    follow_copies,
    padded,
    padded_length,
    quantile_class,
    row_table,
    search,
    take,
)
from nebc_bayes.samplers.driver import Record, Sampler


class Data(NamedTuple):
    """(18) as three choices: an entry b_nj, then the base or a quadrature node, then a row l."""

    rows: RowTable
    copy_below: Float[np.ndarray, "entries Q"]  # P(copy by a node up to q | the entry)
    place: Int[np.ndarray, " entries"]  # where the entry stands when B is read by columns
    column_starts: Int[np.ndarray, " N+1"]
    column_rows: Int[np.ndarray, " entries"]
    column_cumulative: Float[np.ndarray, " Q*entries"]  # of C_lj over l, node after node
    y: Int[np.ndarray, " N"]
    ordering: Ordering  # the fields above number the rows this way; the base and the draws do not
    base: BaseDraws


class State(NamedTuple):
    """Where each label came from."""

    origin: Int[Array, " N"]  # an atom j, or -1 - i for a copy of the given label at position i
    uniform: Float[Array, " N"]  # the quantile of σ_j that was drawn


def prepare(conditionals: Conditionals, ordering: Ordering, base: BaseDraws, y: np.ndarray) -> Data:
    walk, nodes = conditionals.walk, conditionals.nodes
    numbers = np.arange(walk.nnz, dtype=np.int32)
    by_column = sp.csr_array((numbers, walk.indices, walk.indptr), walk.shape).tocsc()
    place = np.empty_like(numbers)
    place[by_column.data] = numbers

    copy_below = aligned_zeros((padded_length(walk), len(nodes)), np.float32)
    column_cumulative = aligned_zeros((len(nodes), padded_length(walk)), np.float32)

    def fill_columns(columns: slice) -> None:
        starts = by_column.indptr[columns.start : columns.stop + 1]
        span = slice(starts[0], starts[-1])
        for table, node in zip(column_cumulative, nodes, strict=True):
            table[span] = cumulative_shares(node.C.data[by_column.data[span]], starts - starts[0])

    def fill_entries(span: slice) -> None:
        below = np.cumsum([node.copy_mass(span) for node in nodes], axis=0)
        copy_below[span] = (below / walk.data[span]).T

    thread_map(fill_columns, blocks(len(y), 8192))
    thread_map(fill_entries, blocks(walk.nnz, 65_536))
    return Data(
        rows=row_table(walk),
        copy_below=copy_below,
        place=padded(place, walk),
        column_starts=by_column.indptr.astype(np.int32),
        column_rows=padded(by_column.indices.astype(np.int32, copy=False), walk),
        column_cumulative=column_cumulative.ravel(),
        y=y[ordering.old],
        ordering=ordering,
        base=base,
    )


def start(key: Array, atoms: Int[Array, " N"], given: Bool[np.ndarray, " N"]) -> State:
    """Draw every missing label from the base at its atom, and copy none."""
    position = jnp.arange(len(atoms), dtype=jnp.int32)
    uniform = jax.random.uniform(key, atoms.shape, jnp.float32)
    return State(jnp.where(given, -1 - position, atoms), uniform)


def sweep(state: State, fresh: State, source: Int[Array, " N"], turn: Int[Array, " N"]) -> State:
    """Let each row in its turn copy its source, or take its fresh draw if it is its own source.

    A row sees the new label of a source whose turn came earlier, and the old label of any other.
    """
    row = jnp.arange(len(source), dtype=jnp.int32)
    first = follow_copies(jnp.where(take(turn, source) < turn, source, row))

    def update(old: Array, new: Array) -> Array:
        return take(jnp.where(source == row, new, take(old, source)), first)

    return jax.tree.map(update, state, fresh)


def labels_of(state: State, base_probs: Float[Array, "N K"], y: Array) -> Int[Array, " N"]:
    """Read the labels off a state, given σ and the class at each position that has a label."""
    drawn = quantile_class(take(base_probs, jnp.maximum(state.origin, 0)), state.uniform)
    return jnp.where(state.origin < 0, take(y, jnp.maximum(-1 - state.origin, 0)), drawn)


def init(key: Array, data: Data) -> State:
    atom_key, label_key = jax.random.split(key)
    return start(label_key, draw_atoms(atom_key, data.rows), data.y >= 0)


def step(key: Array, state: State, data: Data, number: Array) -> tuple[State, Record]:
    old, new = map(jnp.asarray, data.ordering)
    state = sweep(state, *_draw_choices(key, data), old)
    # Most rows draw from their own atom, so in the old order σ is read almost in sequence.
    origin = jnp.where(state.origin < 0, state.origin, take(old, jnp.maximum(state.origin, 0)))
    in_old_order = State(take(origin, new), take(state.uniform, new))
    labels = labels_of(in_old_order, data.base.draw(number), jnp.asarray(data.y))
    return state, Record({"y": compact(labels, data.base.shape[1])}, None)


def _draw_choices(key: Array, data: Data) -> tuple[State, Int[Array, " N"]]:
    """Return a fresh draw for every row, and the row that it copies, which may be itself."""
    row = jnp.arange(len(data.y), dtype=jnp.int32)
    for_entry, for_node, uniform = jax.random.uniform(key, (3, len(row)), jnp.float32)
    entry = draw_entries(data.rows, for_entry)
    atom = take(data.rows.atoms, entry)
    node = (take(data.copy_below, entry) <= for_node[:, None]).sum(axis=1, dtype=jnp.int32)
    copies = (node < data.copy_below.shape[1]) & (data.y < 0)
    # A row that copies has no use for its last uniform number, so that picks whom it copies.
    # The other rows all search one column, which stays in cache, and ignore what they find.
    other = _draw_other_row(data, copies * entry, copies * atom, copies * node, uniform)
    return State(jnp.where(data.y < 0, atom, -1 - row), uniform), jnp.where(copies, other, row)


def _draw_other_row(data: Data, entry: Array, atom: Array, node: Array, uniform: Array) -> Array:
    """Draw l ≠ n in proportion to C_lj, by stepping over row n's own share of column j."""
    starts, cumulative = jnp.asarray(data.column_starts), data.column_cumulative
    first, last = take(starts, atom), take(starts, atom + 1) - 1
    offset, place = node.astype(int) * len(data.place), take(data.place, entry)
    before = jnp.where(place > first, take(cumulative, offset + jnp.maximum(place - 1, 0)), 0)
    own = take(cumulative, offset + place) - before
    target = uniform * (1 - own)
    target += own * (target >= before)
    found = search(cumulative, first, last, target, jnp.diff(starts).max(), offset)
    return take(data.column_rows, found)


SAMPLER = Sampler(init, step)
