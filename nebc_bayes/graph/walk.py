"""The walk matrix B = (1 - γ)(I - γT)^-1 of equation (14), as a matrix and as an operator.

Row i of B is the law of where a walk from i ends, if it stops with probability 1 - γ before
each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike, Float

from nebc_bayes._checks import check_count, check_gamma, check_nonnegative
from nebc_bayes._numerics import blocks, in_float64, is_traced, require_memory, thread_map
from nebc_bayes.graph.affinity import is_symmetric, transition_matrix
from nebc_bayes.graph.padded import pad

_COLUMN_BLOCK = 32  # columns of a dense B that are iterated together, to stay in cache


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WalkOperator:
    """B without its N × N entries. Build one with `walk_operator`; it can be passed into `jit`."""

    transition: Any  # T, dense or padded
    transposed: Any
    gamma: Any
    tolerance: float
    size: int = field(metadata={"static": True})
    symmetric: bool = field(metadata={"static": True})
    steps: int | None = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @in_float64
    def __matmul__(self, vectors: Float[ArrayLike, "N ..."]) -> Any:
        """Return B @ vectors."""
        table = jnp.asarray(vectors, dtype=float)
        if table.shape[:1] != (self.size,):
            raise ValueError(f"B has {self.size} columns and cannot multiply shape {table.shape}.")
        return _apply(self, table.reshape(self.size, -1), False).reshape(table.shape)

    @in_float64
    def rows(self, indices: Any) -> Any:
        """Return the chosen rows of B, with shape (len(indices), N)."""
        if not is_traced(indices):
            indices = np.arange(self.size)[indices]  # NumPy refuses an index out of range
        starts = jax.nn.one_hot(jnp.atleast_1d(indices), self.size, axis=0, dtype=float)
        return jnp.maximum(_apply(self, starts, True).T, 0)


def walk_operator(
    W: Any, gamma: Any = 0.4, *, steps: int | None = None, tolerance: float = 1e-12
) -> WalkOperator:
    """Return B as an operator that offers `B @ V` and `B.rows(indices)`.

    Args:
        W: (N, N) non-negative affinities, dense or sparse. The diagonal is ignored.
        gamma: γ in [0, 1). It may be traced, so results can be differentiated in it.
        steps: stop every walk after this many steps, which is equation (5) run that often.
        tolerance: the error allowed in `B @ V`, relative to the size of V.

    >>> walk = walk_operator(np.ones((2, 2)), gamma=0.5)
    >>> (walk @ np.array([3.0, 0.0])).round(6)
    array([2., 1.])
    """
    if not is_traced(gamma):
        gamma = check_gamma(gamma)
    if steps is not None:
        steps = check_count(steps, "steps", minimum=0)
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, got {tolerance}.")
    affinity = check_nonnegative(W, "W")
    transition = transition_matrix(affinity)
    size = transition.shape[0]
    lay_out = sp.csr_array.toarray if size <= 256 or transition.nnz > size**2 / 16 else pad
    pair = lay_out(transition), lay_out(transition.T.tocsr())
    return WalkOperator(*pair, gamma, tolerance, size, is_symmetric(affinity), steps)


@in_float64
def walk_matrix(W: Any, gamma: Any = 0.4, *, steps: int | None = None) -> Any:
    """Return B as a dense (N, N) array. The arguments are those of `walk_operator`.

    The result is float64 NumPy. Under `jax.jit` or `jax.grad`, where `gamma` and a dense `W`
    may both be traced, it is a JAX array in the caller's precision.

    >>> walk_matrix(np.ones((2, 2)), gamma=0.5).round(3)
    array([[0.667, 0.333],
           [0.333, 0.667]])
    """
    if is_traced(W):
        return _dense_walk(_traced_transition(W), gamma, steps)
    size = max(np.shape(W), default=0)
    require_memory(
        32 * size**2,
        f"Computing a dense B for {size:,} rows",
        "Use walk_operator(W, gamma) for products and rows, or truncated_walk(W, gamma) to sample.",
    )
    walk = walk_operator(W, gamma, steps=steps)
    if isinstance(walk.transition, np.ndarray):
        return _dense_walk(walk.transition, walk.gamma, steps)
    if is_traced(gamma) or not _iterating_is_cheaper(walk):
        return _dense_walk(walk.transition @ jnp.eye(size), walk.gamma, steps)
    return _iterate_columns(jax.device_put(walk))


def _traced_transition(W: Array) -> Array:
    if W.ndim != 2 or W.shape[0] != W.shape[1]:
        raise ValueError(f"W must be a square (N, N) matrix, got shape {W.shape}.")
    identity = jnp.eye(len(W))
    edges = W * (1 - identity)
    edges += identity * (edges.sum(axis=1, keepdims=True) == 0)
    return edges / edges.sum(axis=1, keepdims=True)


@partial(jax.jit, static_argnames="steps")
def _dense_walk(transition: Array, gamma: Any, steps: int | None) -> Array:
    identity = jnp.eye(len(transition))
    if steps is not None:
        return _finite_walk(transition, gamma, identity, steps)
    walk = jnp.linalg.inv(identity - gamma * transition)
    # Rounding can leave an entry just below 0. `where` keeps the gradient at an exact 0.
    return (1 - gamma) * jnp.where(walk < 0, 0, walk)


def _iterating_is_cheaper(walk: WalkOperator) -> bool:
    """Compare operations per entry of B. A gather costs some 20 steps of a dense inversion."""
    if walk.steps is not None:
        return True
    return 20 * int(_num_iterations(walk)) * len(walk.transition.columns) < 4 * walk.size


def _iterate_columns(walk: WalkOperator) -> np.ndarray:
    result = np.empty(walk.shape)

    @in_float64
    def fill(columns: slice) -> None:
        starts = np.eye(walk.size, _COLUMN_BLOCK, -columns.start)
        block = np.asarray(_apply(walk, starts, False))
        np.maximum(block[:, : columns.stop - columns.start], 0, out=result[:, columns])

    thread_map(fill, blocks(walk.size, _COLUMN_BLOCK))
    return result


@partial(jax.jit, static_argnames="transposed")
def _apply(walk: WalkOperator, vectors: Array, transposed: bool) -> Array:
    forward, backward = walk.transition, walk.transposed
    if transposed:
        forward, backward = backward, forward
    if walk.steps is not None:
        return _finite_walk(forward, walk.gamma, vectors, walk.steps)

    def solver(transition: Any) -> Callable[[Any, Array], Array]:
        return lambda _, rhs: _solve(walk, transition, rhs)

    # Implicit differentiation: the number of iterations depends on γ, and is not unrolled.
    solution = jax.lax.custom_linear_solve(
        lambda x: x - walk.gamma * (forward @ x), vectors, solver(forward), solver(backward)
    )
    return (1 - walk.gamma) * solution


def _finite_walk(transition: Any, gamma: Any, start: Array, steps: int) -> Array:
    """Equation (5), G ← (1 - γ) G* + γ T G, from G = G*."""
    return jax.lax.fori_loop(
        0, steps, lambda _, G: (1 - gamma) * start + gamma * (transition @ G), start
    )


def _num_iterations(walk: WalkOperator) -> Array:
    rate = walk.gamma / (1 + jnp.sqrt(1 - walk.gamma**2)) if walk.symmetric else walk.gamma
    return jnp.ceil(jnp.log(walk.tolerance / 2) / jnp.log(rate)).astype(int)


def _solve(walk: WalkOperator, transition: Any, rhs: Array) -> Array:
    """Solve x = rhs + γTx by iteration.

    A symmetric W gives T a real spectrum, and Chebyshev's weights then shrink the error by
    γ / (1 + √(1 - γ²)) a step instead of γ.
    """
    gamma = walk.gamma

    def step(_: Any, state: tuple) -> tuple:
        previous, current, weight = state
        weight = 1 / (1 - gamma**2 * weight / 4) if walk.symmetric else jnp.ones_like(weight)
        following = weight * (rhs + gamma * (transition @ current)) + (1 - weight) * previous
        return current, following, weight

    start = jnp.zeros_like(rhs), rhs, jnp.asarray(2, rhs.dtype)
    return jax.lax.fori_loop(0, _num_iterations(walk), step, start)[1]
