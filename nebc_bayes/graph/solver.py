"""The linear system of a walk that leaks, which anchors and label propagation come down to.

With weights A between the nodes and a leak c from each node to the outside, the system is

    (diag(A 1 + c) - A) x = b,    or after dividing each row by its total,    x = P x + r.

A, c and b are non-negative, and a path leads from every node to a leak.
"""

from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, SuperLU, cg, lgmres, splu

from nebc_bayes._numerics import one_blas_thread, thread_map
from nebc_bayes._progress import progress_bar
from nebc_bayes.graph.affinity import is_symmetric

_ALWAYS_DENSE = 300  # nodes; up to here dense elimination is as fast as anything
_DENSE_RESCUE = 5_000  # nodes; up to here it takes over where a sparse factorisation loses digits
_MAX_BANDWIDTH = 2_000  # a wider graph, as from data of high dimension, fills its factors in
_LEAST_LEAK = 1e-280  # keeps every pivot above 0 when products of weights underflow
_LEAST_RESIDUAL = 1e-150  # its square is still positive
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
        self, weights: sp.csr_array, leak: Float[np.ndarray, " n"], rhs: Float[np.ndarray, "n K"]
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
        volume = total if is_symmetric(weights) else None
        return _solve_by_krylov(step, volume, rhs, self.max_iter, self.tol)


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
    for n_iter in progress_bar("Propagating", max_iter, " steps", range(1, max_iter + 1)):
        values, walking = step @ values + rhs, step @ walking
        if walking.max() <= tol:
            return Solution(values, True, n_iter)
    return Solution(values, False, max_iter)


def _solve_by_krylov(
    step: sp.csr_array, volume: np.ndarray | None, rhs: np.ndarray, max_iter: int, tol: float
) -> Solution:
    """Solve by conjugate gradients or, on a directed graph, which has no `volume`, by GMRES."""
    # Weighting each node by the root of its volume makes an undirected graph's I - P symmetric.
    root = np.ones(len(rhs)) if volume is None else np.sqrt(volume / volume.max()).clip(1e-100)
    system = sp.eye_array(len(rhs)) - sp.diags_array(root) @ step @ sp.diags_array(1 / root)
    inner = min(_RESTART, max_iter)
    gmres = partial(lgmres, maxiter=max_iter // inner, inner_m=inner)
    method = gmres if volume is None else partial(cg, maxiter=max_iter)

    def solve(column: np.ndarray, allowed: float) -> tuple[np.ndarray, float, int]:
        products, atol = count(), max(allowed * root.min(), _LEAST_RESIDUAL)
        counted = LinearOperator(step.shape, lambda v: (next(products), system @ v)[1], dtype=float)
        x = method(counted, root * column, rtol=0, atol=atol)[0] / root
        return x, np.abs(column - x + step @ x).max(), next(products)

    with one_blas_thread():
        # The error is at most the residual times the longest expected walk, x of x = P x + 1.
        lengths, slack, _ = solve(np.ones(len(rhs)), 0.1)
        longest = max(lengths.max(), 1.0)
        least_size = np.maximum(rhs.max(axis=0), rhs.min(axis=0) * longest)
        allowed = tol * least_size * max(1 - slack, 0) / longest
        solved = thread_map(lambda k: solve(rhs[:, k], allowed[k]), range(len(allowed)), "Solving")
    values, residuals, steps = zip(*solved, strict=True)
    return Solution(np.column_stack(values).clip(0), bool((residuals <= allowed).all()), max(steps))
