"""The walk matrix B with all its N × N entries, by the cheapest of three routes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike
from scipy.linalg import cholesky, lapack

from nebc_bayes._checks import check_nonnegative
from nebc_bayes._numerics import blocks, in_float64, is_traced, require_memory, thread_map
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.absorption import walk_columns
from nebc_bayes.graph.affinity import transition_matrix, without_diagonal
from nebc_bayes.graph.padded import PaddedMatrix
from nebc_bayes.graph.walk import WalkOperator, apply_walk, num_iterations, walk_operator

_COLUMN_BLOCK = 16  # columns that are iterated together, to stay in cache


@in_float64
def walk_matrix(
    W: MatrixLike, gamma: ArrayLike = 0.4, *, steps: int | None = None
) -> np.ndarray | Array:
    """Return B as a dense (N, N) array. It takes `steps` as `walk_operator` does.

    The result is float64 NumPy. Under `jax.jit` or `jax.grad`, where `gamma` and a dense `W`
    may both be traced, it is a JAX array in the caller's precision.

    >>> walk_matrix(np.ones((2, 2)), gamma=0.5).round(3)
    array([[0.667, 0.333],
           [0.333, 0.667]])
    """
    if isinstance(W, jax.Array) and is_traced(W):
        return _dense_walk(_traced_transition(W), gamma, steps)
    size = max(np.shape(W), default=0)
    require_memory(
        32 * size**2,
        f"Computing a dense B for {size:,} rows",
        "Use walk_operator(W, gamma) for products and rows, or truncated_walk(W, gamma) to sample.",
    )
    walk = walk_operator(W, gamma, steps=steps)
    if isinstance(walk.gamma, np.ndarray) and steps is None:
        return sp.csr_array(sum(walk_columns(check_nonnegative(W, "W"), walk.gamma))).toarray()
    if isinstance(walk.transition, np.ndarray):
        return _dense_walk(walk.transition, walk.gamma, steps)
    if not is_traced(gamma) and _iterating_is_cheaper(walk):
        return _iterate_columns(jax.device_put(walk))
    if not is_traced(gamma) and walk.symmetric:
        return _by_cholesky(check_nonnegative(W, "W"), walk.gamma)
    return _dense_walk(walk.transition @ jnp.eye(size), walk.gamma, steps)


def _traced_transition(W: Array) -> Array:
    if W.ndim != 2 or W.shape[0] != W.shape[1]:
        raise ValueError(f"W must be a square (N, N) matrix, got shape {W.shape}.")
    identity = jnp.eye(len(W))
    edges = W * (1 - identity)
    edges += identity * (edges.sum(axis=1, keepdims=True) == 0)
    return edges / edges.sum(axis=1, keepdims=True)


@partial(jax.jit, static_argnames="steps")
def _dense_walk(transition: Array, gamma: ArrayLike, steps: int | None) -> Array:
    size, identity = len(transition), jnp.eye(len(transition))
    if steps is not None:
        finite = WalkOperator(transition, transition.T, gamma, 0, size, False, steps)
        return apply_walk(finite, identity, False)
    walk = jnp.linalg.inv(identity - jnp.reshape(gamma, (-1, 1)) * transition)
    # Rounding can leave an entry just below 0. `where` keeps the gradient at an exact 0.
    return jnp.where(walk < 0, 0, walk) * (1 - gamma)


def _iterating_is_cheaper(walk: WalkOperator) -> bool:
    """Compare operations per entry of B. A gather costs some 12 steps of a dense inversion."""
    if walk.steps is not None or not isinstance(walk.transition, PaddedMatrix):
        return True
    inversion = walk.size * (1 if walk.symmetric else 8 / 3)
    return 12 * int(num_iterations(walk)) * len(walk.transition.columns) < inversion


def _by_cholesky(affinity: sp.csr_array, gamma: ArrayLike) -> np.ndarray:
    """With R = D^½, I - γ R T R⁻¹ is symmetric positive definite, and inverts in N³ steps."""
    degree = without_diagonal(affinity).sum(axis=1)
    root = np.sqrt(np.where(degree > 0, degree, 1))
    similar = sp.diags_array(root) @ transition_matrix(affinity) @ sp.diags_array(1 / root)
    system = (sp.eye_array(len(root)) - gamma * similar).toarray(order="F")
    factor = cholesky(system, overwrite_a=True, check_finite=False)
    walk = lapack.dpotri(factor, overwrite_c=True)[0].T  # the lower triangle alone is filled
    for rows in blocks(len(walk), 128):
        walk[rows, rows] += np.tril(walk[rows, rows], -1).T
        walk[rows, rows.stop :] = walk[rows.stop :, rows].T
        walk[rows] *= np.outer((1 - gamma) / root[rows], root)
    return walk


def _iterate_columns(walk: WalkOperator) -> np.ndarray:
    result = np.empty(walk.shape)

    @in_float64
    def fill(columns: slice) -> None:
        starts = np.eye(walk.size, _COLUMN_BLOCK, -columns.start)
        block = np.asarray(apply_walk(walk, starts, False))
        np.maximum(block[:, : columns.stop - columns.start], 0, out=result[:, columns])

    thread_map(fill, blocks(walk.size, _COLUMN_BLOCK))
    return result
