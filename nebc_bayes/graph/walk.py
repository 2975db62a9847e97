"""The walk matrix B = (1 - γ)(I - γT)^-1 of equation (14), as an operator.

Row i of B is the law of where a walk from i ends, if it stops with probability 1 - γ before
each step. With a γ for each row, on the diagonal of Γ, it is (I - ΓT)^-1 (I - Γ).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.scipy.sparse.linalg import bicgstab
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes._checks import check_count, check_nonnegative
from nebc_bayes._numerics import in_float64, is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.absorption import read_gamma
from nebc_bayes.graph.affinity import is_symmetric, transition_matrix
from nebc_bayes.graph.padded import PaddedMatrix, pad

Transition = np.ndarray | Array | PaddedMatrix
Move = Callable[[Array], Array]  # x -> ΓTx, or its transpose
_MAX_KRYLOV_STEPS, _MAX_PLAIN_STEPS = 2_000, 100_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WalkOperator:
    """B without its N × N entries. Build one with `walk_operator`; it can be passed into `jit`."""

    transition: Transition  # T
    transposed: Transition
    gamma: ArrayLike  # one, or one for each row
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
    W: MatrixLike, gamma: ArrayLike = 0.4, *, steps: int | None = None, tolerance: float = 1e-12
) -> WalkOperator:
    """Return B as an operator that offers `B @ V` and `B.rows(indices)`.

    Args:
        W: (N, N) non-negative affinities, dense or sparse. The diagonal is ignored.
        gamma: γ in [0, 1), or (N,) values in [0, 1], one for each row. A row with γ = 0 is an
            anchor, where every walk stops. γ may be traced, and results differentiated in it.
        steps: stop every walk after this many steps, which is equation (5) run that often.
        tolerance: the error allowed in `B @ V`, relative to the size of V.

    >>> walk = walk_operator(np.ones((2, 2)), gamma=0.5)
    >>> (walk @ np.array([3.0, 0.0])).round(6)
    array([2., 1.])
    """
    if steps is not None:
        steps = check_count(steps, "steps", minimum=0)
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, got {tolerance}.")
    affinity = check_nonnegative(W, "W")
    if not is_traced(gamma):
        gamma = read_gamma(gamma, affinity)
    transition = transition_matrix(affinity)
    size = transition.shape[0]
    lay_out = sp.csr_array.toarray if size <= 256 or transition.nnz > size**2 / 16 else pad
    pair = lay_out(transition), lay_out(transition.T.tocsr())
    return WalkOperator(*pair, gamma, tolerance, size, is_symmetric(affinity), steps)


@partial(jax.jit, static_argnames="transposed")
def apply_walk(walk: WalkOperator, vectors: Array, transposed: bool) -> Array:
    gamma = jnp.reshape(walk.gamma, (-1, 1))
    forward, backward = (
        lambda x: gamma * (walk.transition @ x),
        lambda x: walk.transposed @ (gamma * x),
    )
    if transposed:
        forward, backward = backward, forward
    before, after = (1, 1 - gamma) if transposed else (1 - gamma, 1)
    if walk.steps is not None:  # equation (5), as the walks that have stopped and those that go on

        def step(_: int, parts: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            return parts[0] + parts[1], forward(parts[1]), forward(parts[2])

        start = jnp.zeros_like(vectors), before * vectors, vectors
        stopped, _, going = jax.lax.fori_loop(0, walk.steps, step, start)
        return after * stopped + going

    def solver(move: Move) -> Callable[[object, Array], Array]:
        return lambda _, rhs: (_solve_any if jnp.ndim(walk.gamma) else _solve)(walk, move, rhs)

    # Implicit differentiation: the number of iterations depends on γ, and is not unrolled.
    return after * jax.lax.custom_linear_solve(
        lambda x: x - forward(x), before * vectors, solver(forward), solver(backward)
    )


def num_iterations(walk: WalkOperator) -> Array:
    rate = walk.gamma / (1 + jnp.sqrt(1 - walk.gamma**2)) if walk.symmetric else walk.gamma
    return jnp.ceil(jnp.log(walk.tolerance / 2) / jnp.log(rate)).astype(int)


def _solve(walk: WalkOperator, move: Move, rhs: Array) -> Array:
    """Solve x = rhs + γTx by iteration.

    A symmetric W gives T a real spectrum, and Chebyshev's weights then shrink the error by
    γ / (1 + √(1 - γ²)) a step instead of γ.
    """
    gamma = walk.gamma

    def step(_: int, state: tuple) -> tuple:
        previous, current, weight = state
        weight = 1 / (1 - gamma**2 * weight / 4) if walk.symmetric else jnp.ones_like(weight)
        following = weight * (rhs + move(current)) + (1 - weight) * previous
        return current, following, weight

    start = jnp.zeros_like(rhs), rhs, jnp.asarray(2, rhs.dtype)
    return jax.lax.fori_loop(0, num_iterations(walk), step, start)[1]


def _solve_any(walk: WalkOperator, move: Move, rhs: Array) -> Array:
    """Solve x = rhs + ΓTx where no rate is known beforehand, as some γ may be 1.

    BiCGSTAB is quick, but can break down. Plain iteration from its result cannot.
    """
    tolerance = jnp.maximum(walk.tolerance, 10 * jnp.finfo(rhs.dtype).eps)
    start = rhs + jnp.abs(rhs).mean()  # from a sparse start it would break down at once
    guess = bicgstab(lambda x: x - move(x), rhs, start, tol=tolerance, maxiter=_MAX_KRYLOV_STEPS)[0]
    guess = jnp.where(jnp.abs(rhs + move(guess) - guess).max() < jnp.abs(rhs).max(), guess, rhs)

    def is_moving(state: tuple[int, Array, Array]) -> Array:
        number, old, new = state
        moved = jnp.abs(new - old).max() > tolerance * jnp.abs(new).max()
        return moved & (number < _MAX_PLAIN_STEPS)

    first = 0, guess, rhs + move(guess)
    return jax.lax.while_loop(is_moving, lambda s: (s[0] + 1, s[2], rhs + move(s[2])), first)[2]
