"""The linear system of a walk that leaks, which every closed form here comes down to.

With weights A between the nodes and a leak c from each node to the outside, the system is

    (diag(A 1 + c) - A) x = b,    or after dividing each row by its total,    x = P x + r.

A, c and b are non-negative, and a path leads from every node to a leak.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, SuperLU, lgmres, splu

from nebc_bayes._checks import check_choice, check_count
from nebc_bayes.graph.affinity import is_symmetric
from nebc_bayes.propagation.inputs import check_positive

METHODS = ("solve", "iterate")

_ALWAYS_DENSE = 300  # nodes; up to here dense elimination is as fast as anything
_DENSE_RESCUE = 5_000  # nodes; up to here it takes over where a sparse factorisation loses digits
_MAX_BANDWIDTH = 2_000  # a wider graph, as from data of high dimension, fills its factors in
_LEAST_LEAK = 1e-280  # keeps every pivot above 0 when products of weights underflow
_RESTART = 30


class Solution(NamedTuple):
    values: Float[np.ndarray, "n columns"]
    converged: bool
    n_iter: int  # a direct solve counts as 1


class Solver(NamedTuple):
    """How to solve the system. `tol` is the error allowed, relative to a column's largest value."""

    method: str
    max_iter: int
    tol: float

    def __call__(
        self,
        weights: sp.csr_array,
        leak: Float[np.ndarray, " n"],
        rhs: Float[np.ndarray, "n columns"],
    ) -> Solution:
        if len(leak) == 0:
            return Solution(rhs, True, 1)
        total = weights.sum(axis=1) + leak
        step = weights.copy()
        step.data /= np.repeat(total, np.diff(step.indptr))
        leak, rhs = leak / total, rhs / total[:, None]
        if self.method == "iterate":
            return _propagate(step, rhs, self.max_iter, self.tol)
        if len(leak) <= _ALWAYS_DENSE or step.nnz > len(leak) ** 2 / 8 or is_narrow(step):
            return _solve_directly(step, leak, rhs, self.tol)
        if is_symmetric(weights):
            return _conjugate_gradients(step, total / total.max(), rhs, self.max_iter, self.tol)
        return _minimal_residuals(step, rhs, self.max_iter, self.tol)


def make_solver(method: str, max_iter: int, tol: float) -> Solver:
    return Solver(
        check_choice(method, "method", METHODS),
        check_count(max_iter, "max_iter"),
        check_positive(tol, "tol"),
    )


def is_narrow(matrix: sp.csr_array) -> bool:
    """Whether the nodes have an order in which every edge is short, so that factors stay sparse."""
    if matrix.shape[0] <= _MAX_BANDWIDTH:
        return True
    position = np.argsort(reverse_cuthill_mckee(matrix))
    edges = matrix.tocoo()
    return bool(np.abs(position[edges.row] - position[edges.col]).max(initial=0) <= _MAX_BANDWIDTH)


def factorize(matrix: sp.sparray) -> SuperLU:
    """Factorise a diagonally dominant or positive definite matrix, which needs no pivoting."""
    return splu(
        sp.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )


def eliminate(
    weights: Float[np.ndarray, "n n"],
    leak: Float[np.ndarray, " n"],
    rhs: Float[np.ndarray, "n columns"],
) -> Float[np.ndarray, "n columns"]:
    """Solve by removing half of the nodes at a time and rerouting their edges.

    Nothing is ever subtracted. So the answer keeps its digits even where a group of nodes hangs on
    by a weight of 1e-100, as is usual with Gaussian weights, and LU finds the matrix singular.
    """
    if len(leak) == 1:
        return rhs / leak
    half = len(leak) // 2
    outward, inward = weights[:half, half:], weights[half:, :half]
    exits = eliminate(
        weights[:half, :half],
        leak[:half] + outward.sum(axis=1),
        np.concatenate([outward, leak[:half, None], rhs[:half]], axis=1),
    )
    rerouted, rest = inward @ exits, len(leak) - half
    second = eliminate(
        weights[half:, half:] + rerouted[:, :rest],
        leak[half:] + rerouted[:, rest],
        rhs[half:] + rerouted[:, rest + 1 :],
    )
    return np.concatenate([exits[:, rest + 1 :] + exits[:, :rest] @ second, second])


def _solve_directly(step: sp.csr_array, leak: np.ndarray, rhs: np.ndarray, tol: float) -> Solution:
    size = len(leak)
    # Every walk leaks in the end, so this last column must come out as 1: it shows lost digits.
    columns = np.column_stack([rhs, leak])

    def judged(values: np.ndarray) -> Solution:
        sound = np.isfinite(values).all() and np.abs(values[:, -1] - 1).max() <= tol
        return Solution(np.nan_to_num(values[:, :-1], posinf=0).clip(0), bool(sound), 1)

    if size > _ALWAYS_DENSE and step.nnz <= size**2 / 8:
        solution = Solution(np.zeros_like(rhs), False, 1)
        with suppress(RuntimeError):  # SuperLU's word for a matrix that is singular to rounding
            solution = judged(factorize(sp.eye_array(size) - step).solve(columns))
        if solution.converged or size > _DENSE_RESCUE:
            return solution
    return judged(eliminate(step.toarray(), leak + _LEAST_LEAK, columns))


def _propagate(step: sp.csr_array, rhs: np.ndarray, max_iter: int, tol: float) -> Solution:
    """Repeat x ← P x + r from 0.

    The error is at most the share of walks that have not leaked yet. The change in one step is no
    such bound: on a long chain it is tiny long before x is right.
    """
    values, walking = np.zeros_like(rhs), np.ones(len(rhs))
    for n_iter in range(1, max_iter + 1):
        values, walking = step @ values + rhs, step @ walking
        if walking.max() <= tol:
            return Solution(values, True, n_iter)
    return Solution(values, False, max_iter)


def _allowed_residual(
    rhs: np.ndarray, walk_lengths: np.ndarray, length_residual: float, tol: float
) -> Float[np.ndarray, " columns"]:
    """Return the largest residual in each column that guarantees an error below `tol`.

    The error is at most the residual times the longest expected walk, which solves x = P x + 1.
    """
    longest = max(walk_lengths.max(), 1.0)
    least_size = np.maximum(rhs.max(axis=0), rhs.min(axis=0) * longest)
    return tol * least_size * max(1 - length_residual, 0) / longest


def _conjugate_gradients(
    step: sp.csr_array, volume: np.ndarray, rhs: np.ndarray, max_iter: int, tol: float
) -> Solution:
    """Solve all columns at once. I - P is self-adjoint when nodes are weighed by their volume."""
    residual = np.column_stack([rhs, np.ones(len(rhs))])
    values, direction = np.zeros_like(residual), residual.copy()
    norm = volume @ residual**2
    extremes = np.stack([rhs.min(axis=0), rhs.max(axis=0)])
    tiny = np.finfo(float).tiny
    for n_iter in range(1, max_iter + 1):
        image = direction - step @ direction
        curvature = volume @ (direction * image)
        length = np.divide(norm, curvature, out=np.zeros_like(norm), where=curvature > tiny)
        values += length * direction
        residual -= length * image
        previous, norm = norm, volume @ residual**2
        direction *= norm / np.maximum(previous, tiny)
        direction += residual
        if n_iter % 10 == 0 or n_iter == max_iter:  # the test costs as much as a step
            worst = np.abs(residual).max(axis=0)
            if (worst[:-1] <= _allowed_residual(extremes, values[:, -1], worst[-1], tol)).all():
                return Solution(values[:, :-1].clip(0), True, n_iter)
    return Solution(values[:, :-1].clip(0), False, max_iter)


def _minimal_residuals(step: sp.csr_array, rhs: np.ndarray, max_iter: int, tol: float) -> Solution:
    """Solve a directed graph's system column by column, with restarted GMRES."""
    products: list[int] = []

    def multiply(vector: np.ndarray) -> np.ndarray:
        products[-1] += 1
        return vector - step @ vector

    def solve(column: np.ndarray, allowed: float) -> tuple[np.ndarray, float]:
        products.append(0)
        system = LinearOperator(step.shape, multiply, dtype=float)
        inner = min(_RESTART, max_iter)
        x = lgmres(system, column, rtol=0, atol=allowed, maxiter=max_iter // inner, inner_m=inner)[
            0
        ]
        return x, np.abs(column - x + step @ x).max()

    allowed = _allowed_residual(rhs, *solve(np.ones(len(rhs)), 0.1), tol)
    values, residuals = zip(*map(solve, rhs.T, allowed), strict=True)
    converged = bool((np.array(residuals) <= allowed).all())
    return Solution(np.column_stack(values).clip(0), converged, max(products))
