"""A sparse approximation of B that keeps the largest entries of each row.

A stored model derives its own B again by `walk_of`, so that rule is part of the format.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_count, check_nonnegative
from nebc_bayes._numerics import blocks, require_memory, thread_map
from nebc_bayes._reuse import reusable
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.absorption import read_gamma, walk_columns
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.ordering import Ordering, local_ordering, narrow_indices

_LONG_WALKS = 0.95  # a larger γ is followed no further than this one, or the work has no bound
_DIRECT_LIMIT = 2_000  # nodes; up to here such walks are solved for instead
WHOLE = 0  # as a number of atoms: keep them all
_SMALL = 500  # rows; a plain inverse is then ready long before `walk_matrix` has compiled


class TruncatedWalk(NamedTuple):
    """An approximation of B. Its rows sum to 1, so it defines a valid model of its own.

    Row i differs from the true row by at most `dropped_mass[i]` in total variation.
    """

    matrix: sp.csr_array
    dropped_mass: Float[np.ndarray, " N"]


def truncated_walk(W: MatrixLike, gamma: ArrayLike = 0.4, *, max_atoms: int = 32) -> TruncatedWalk:
    """Approximate B with at most `max_atoms` entries a row, the diagonal among them.

    Time and memory grow linearly in N. `sample_posterior` takes the result in place of B. With a γ
    for each row, of which some exceed 0.95, each row with γ < 1 costs one solve on the graph.
    """
    max_atoms = check_count(max_atoms, "max_atoms")
    affinity = check_nonnegative(W, "W")
    return truncate(affinity, read_gamma(gamma, affinity), max_atoms, local_ordering(affinity))


def truncate(
    affinity: sp.csr_array, gamma: float | np.ndarray, max_atoms: int, ordering: Ordering
) -> TruncatedWalk:
    size = affinity.shape[0]
    require_memory(
        36 * size * min(size, max_atoms), f"A B of {size:,} × {max_atoms:,}", "Lower max_atoms."
    )
    gamma = gamma[ordering.old] if isinstance(gamma, np.ndarray) else gamma
    if isinstance(gamma, np.ndarray) and gamma.max() > _LONG_WALKS:
        parts = walk_columns(ordering.apply(affinity), gamma)
        kept = reduce(lambda kept, more: _largest_per_row(kept + more, max_atoms), parts)
    else:
        rows = np.arange(size)
        kept = walk_rows(transition_matrix(ordering.apply(affinity)), gamma, rows, max_atoms)
    kept = ordering.undo(kept)
    mass = kept.sum(axis=1)
    kept.data /= np.repeat(mass, np.diff(kept.indptr))  # in place, as B is a fit's largest array
    return TruncatedWalk(kept, np.maximum(1 - mass, 0))


def walk_rows(
    transition: sp.csr_array, gamma: float | np.ndarray, rows: Int[np.ndarray, " R"], max_atoms: int
) -> sp.csr_array:
    """Return lower bounds on the largest entries of some rows of B = (1 - γ) Σ γ^t T^t."""
    size, longest = transition.shape[0], np.max(gamma)
    gamma = np.broadcast_to(gamma, size)
    if longest > _LONG_WALKS and size <= _DIRECT_LIMIT:
        system = np.eye(size) - longest * transition.T.toarray()
        visits = np.linalg.solve(system, (np.arange(size)[:, None] == rows).astype(float)).T
        return (1 - longest) * _largest_per_row(sp.csr_array(visits.clip(0)), max_atoms, keep=rows)
    # A hub would hand its whole neighbourhood to every walk that passes through it.
    step = _largest_per_row(narrow_indices(transition), 4 * max_atoms)
    step.data *= np.repeat(gamma, np.diff(step.indptr))
    del transition  # This is where a large fit's memory peaks.
    # A walk is followed further only while this much of its mass is on one node.
    threshold = np.clip(1 - longest, 1 - _LONG_WALKS, 0.5) * 0.4 / max_atoms
    max_steps = int(np.log(threshold) / np.log(_LONG_WALKS)) + 1

    def follow(step: sp.csr_array, block: slice) -> sp.csr_array:
        starts = rows[block]
        count = len(starts)
        origin = sp.csr_array((np.ones(count), starts, np.arange(count + 1)), (count, size))
        followed = moving = origin = narrow_indices(origin)
        for _ in range(max_steps):
            if not moving.nnz:
                break
            moving = moving @ step
            moving.data[moving.data < threshold] = 0
            moving.eliminate_zeros()
            followed = followed + moving
        # One product adds up all that was reached, including what was too small to follow.
        visits = origin + followed @ step
        visits.data *= 1 - gamma[visits.indices]
        return _largest_per_row(visits, max_atoms, keep=starts)

    # Each product clears a workspace as long as the graph, so the blocks must grow with it.
    spans = blocks(len(rows), max(65_536, size // 5) // max_atoms)
    parts = thread_map(partial(follow, step), spans, "Following walks")
    del step
    return sp.csr_array(sp.vstack(parts, "csr"))


def _largest_per_row(
    matrix: sp.csr_array, count: int, keep: np.ndarray | None = None
) -> sp.csr_array:
    """Keep each row's `count` largest entries, the one in column `keep` first of all."""
    lengths = np.diff(matrix.indptr)
    score = matrix.data
    if keep is not None:
        score = np.where(matrix.indices == np.repeat(keep, lengths), np.inf, score)
    data = matrix.data.copy()
    # Rows of like length are ranked together in one rectangle.
    size_class = np.ceil(np.log2(np.maximum(lengths / count, 1)))
    for chosen in np.unique(size_class[size_class > 0]):
        rows = np.flatnonzero(size_class == chosen)
        slots = np.arange(lengths[rows].max())
        exists = slots < lengths[rows, None]
        entries = np.where(exists, matrix.indptr[rows, None] + slots, -1)
        ranked = np.argpartition(np.where(exists, -score[entries], 1), count - 1, axis=1)
        dropped = np.take_along_axis(entries, ranked[:, count:], axis=1)
        data[dropped[dropped >= 0]] = 0
    result = sp.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    result.eliminate_zeros()
    return result


def walk_of(graph: Graph, gamma: float, atoms_kept: int) -> TruncatedWalk:
    if atoms_kept != WHOLE:
        return _truncated(graph.affinity, gamma, atoms_kept, graph.ordering)
    size = graph.affinity.shape[0]
    if size <= _SMALL:
        system = np.eye(size) - gamma * transition_matrix(graph.affinity).toarray()
        whole = np.maximum((1 - gamma) * np.linalg.inv(system), 0)
    else:
        from nebc_bayes.graph.dense_walk import walk_matrix

        whole = np.asarray(walk_matrix(graph.affinity, gamma))
    return TruncatedWalk(sp.csr_array(whole), np.zeros(size))


@reusable
def _truncated(
    affinity: sp.csr_array, gamma: float, atoms: int, ordering: Ordering
) -> TruncatedWalk:
    walk = truncate(affinity, gamma, atoms, ordering)
    # SciPy would sort it in place later, and the sweeps' draws would depend on when they ran.
    walk.matrix.sum_duplicates()
    return walk
