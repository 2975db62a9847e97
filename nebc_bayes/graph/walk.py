"""The walk matrix B = (1 - γ)(I - γT)^-1 of equation (14), as an operator.

Row i of B is the law of where a walk from i ends, if it stops with probability 1 - γ before
each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes._checks import check_count, check_gamma, check_nonnegative
from nebc_bayes._numerics import in_float64, is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.affinity import is_symmetric, transition_matrix
from nebc_bayes.graph.padded import PaddedMatrix, pad

Transition = np.ndarray | Array | PaddedMatrix


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WalkOperator:
    """B without its N × N entries. Build one with `walk_operator`; it can be passed into `jit`."""

    transition: Transition  # T
    transposed: Transition
    gamma: float
    tolerance: float
    size: int = field(metadata={"static": True})
    symmetric: bool = field(metadata={"static": True})
    steps: int | None = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @in_float64
    def __matmul__(self, vectors: Float[ArrayLike, "N ..."]) -> Array:
        """Return B @ vectors."""
        table = jnp.asarray(vectors, dtype=float)
        if table.shape[:1] != (self.size,):
            raise ValueError(f"B has {self.size} columns and cannot multiply shape {table.shape}.")
        return apply_walk(self, table.reshape(self.size, -1), False).reshape(table.shape)

    @in_float64
    def rows(self, indices: Int[np.ndarray, " R"]) -> np.ndarray | Array:
        """Return the chosen rows of B, with shape (len(indices), N)."""
        if not is_traced(indices):
            indices = np.arange(self.size)[indices]  # NumPy refuses an index out of range
        starts = jax.nn.one_hot(jnp.atleast_1d(indices), self.size, axis=0, dtype=float)
        return jnp.maximum(apply_walk(self, starts, True).T, 0)


def walk_operator(
    W: MatrixLike, gamma: float = 0.4, *, steps: int | None = None, tolerance: float = 1e-12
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


@partial(jax.jit, static_argnames="transposed")
def apply_walk(walk: WalkOperator, vectors: Array, transposed: bool) -> Array:
    forward, backward = walk.transition, walk.transposed
    if transposed:
        forward, backward = backward, forward
    if walk.steps is not None:
        return finite_walk(forward, walk.gamma, vectors, walk.steps)

    def solver(transition: Transition) -> Callable[[object, Array], Array]:
        return lambda _, rhs: _solve(walk, transition, rhs)

    # Implicit differentiation: the number of iterations depends on γ, and is not unrolled.
    solution = jax.lax.custom_linear_solve(
        lambda x: x - walk.gamma * (forward @ x), vectors, solver(forward), solver(backward)
    )
    return (1 - walk.gamma) * solution


def finite_walk(transition: Transition, gamma: float, start: Array, steps: int) -> Array:
    """Equation (5), G ← (1 - γ) G* + γ T G, from G = G*."""
    return jax.lax.fori_loop(
        0, steps, lambda _, G: (1 - gamma) * start + gamma * (transition @ G), start
    )


def num_iterations(walk: WalkOperator) -> Array:
    rate = walk.gamma / (1 + jnp.sqrt(1 - walk.gamma**2)) if walk.symmetric else walk.gamma
    return jnp.ceil(jnp.log(walk.tolerance / 2) / jnp.log(rate)).astype(int)


def _solve(walk: WalkOperator, transition: Transition, rhs: Array) -> Array:
    """Solve x = rhs + γTx by iteration.

    A symmetric W gives T a real spectrum, and Chebyshev's weights then shrink the error by
    γ / (1 + √(1 - γ²)) a step instead of γ.
    """
    gamma = walk.gamma

    def step(_: int, state: tuple) -> tuple:
        previous, current, weight = state
        weight = 1 / (1 - gamma**2 * weight / 4) if walk.symmetric else jnp.ones_like(weight)
        following = weight * (rhs + gamma * (transition @ current)) + (1 - weight) * previous
        return current, following, weight

    start = jnp.zeros_like(rhs), rhs, jnp.asarray(2, rhs.dtype)
    return jax.lax.fori_loop(0, num_iterations(walk), step, start)[1]
