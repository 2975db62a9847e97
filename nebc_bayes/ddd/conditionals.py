"""The conditional (18): p(y_n = k | y_-n) = Σ_j ρ_nj σ_jk + Σ_l λ_nl [y_l = k].

It averages z over its prior, where the true conditional averages over p(z | y_-n). So a chain
built on it approximates the posterior, more closely as α grows.

Since 1 / (α + m + 1) = ∫ t^(α+m) dt on [0, 1], with u = 1 - t and

    F_ij = 1 - b_ij u      P_j = Π_i F_ij      C_ij = b_ij / F_ij      S_j = Σ_i C_ij

equations (19) and (20) are one-dimensional integrals:

    λ_nl = ∫ t^α Σ_j C_nj P_j C_lj dt          ρ_nj = b_nj - ∫ t^α C_nj P_j (S_j - C_nj) dt
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_alpha, check_choice, check_walk
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._numerics import blocks, one_blas_thread, require_memory, thread_map
from nebc_bayes._progress import progress_bar
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.gauss_jacobi import gauss_jacobi, nodes_needed


def rho_lambda(
    B: MatrixLike, alpha: float, method: str = "quadrature"
) -> tuple[Float[np.ndarray, "N N"], Float[np.ndarray, "N N"]]:
    """Return ρ of equation (19) and λ of equation (20). Together their rows sum to 1.

    ρ_nj is the chance that row n draws its label from the base at atom j, and λ_nl the chance
    that it copies the label of row l.

    Args:
        B: (N, N) with rows that are distributions, dense or sparse.
        alpha: α, from 0 to inf.
        method: "quadrature" is fast, "triangle" follows Table 2. They agree to rounding.

    >>> rho, lam = rho_lambda(np.full((2, 2), 0.5), alpha=1.0)
    >>> rho[0].round(3), lam[0].round(3)
    (array([0.375, 0.375]), array([0.  , 0.25]))
    """
    from nebc_bayes.ddd.triangle import rho_lambda_by_triangle

    methods = {"quadrature": _by_quadrature, "triangle": rho_lambda_by_triangle}
    compute = methods[check_choice(method, "method", methods)]
    size = max(np.shape(B), default=0)
    require_memory(
        64 * size**2, f"Dense ρ and λ for {size:,} rows", "sample_posterior never forms them."
    )
    return compute(check_walk(B).toarray(), check_alpha(alpha))


def _by_quadrature(B: Float[np.ndarray, "N N"], alpha: float) -> tuple[np.ndarray, np.ndarray]:
    rho, lam = B.copy(), np.zeros_like(B)
    for u, w in zip(*gauss_jacobi(alpha, nodes_needed(B.sum(axis=0).max(), len(B))), strict=True):
        C, weight = B / (1 - B * u), w * np.exp(np.log1p(-B * u).sum(axis=0))
        rho -= C * weight * (C.sum(axis=0) - C)
        C *= np.sqrt(weight)
        lam += C @ C.T
    np.fill_diagonal(lam, 0)
    return rho.clip(0), lam


class QuadratureNode(NamedTuple):
    """One node's share of λ, which is C diag(weight) C' without its diagonal."""

    C: sp.csr_array
    weight: Float[np.ndarray, " N"]  # w P_j
    column_sum: Float[np.ndarray, " N"]  # S_j

    def copy_mass(self, entries: slice) -> Float[np.ndarray, " entries"]:
        """Return w C_nj P_j (S_j - C_nj): the part of each b_nj that this node turns to copies."""
        atom, C = self.C.indices[entries], self.C.data[entries]
        return C * self.weight[atom] * (self.column_sum[atom] - C)


class Conditionals(NamedTuple):
    """ρ and λ in factors as sparse as B. λ itself, which is far denser, is never formed."""

    walk: sp.csr_array
    rho: sp.csr_array
    nodes: list[QuadratureNode]
    digits: int

    def copy_probability(self) -> Float[np.ndarray, " N"]:
        """Return Σ_l λ_nl for each row."""
        return np.add.reduceat(self.walk.data - self.rho.data, self.walk.indptr[:-1])

    def warmup(self) -> int:
        """Return the sweeps after which a label has a chance of 1e-6 to descend from the start."""
        rate = np.clip(np.quantile(self.copy_probability(), 0.99), 0.01, 0.99)
        return int(np.ceil(np.log(1e-6) / np.log(rate)))

    def marginals(
        self, base_probs: Float[np.ndarray, "N K"], y: Int[np.ndarray, " N"]
    ) -> Float[np.ndarray, "N K"]:
        """Return the chain's stationary marginals, m_U = (I - λ_UU)^-1 ((ρσ)_U + λ_UL Y_L)."""
        walk, shape = self.walk, base_probs.shape
        free, dtype = (y < 0)[:, None], self.nodes[0].C.dtype
        diagonal = sum(thread_map(lambda n: _like(walk, n.C.data**2) @ n.weight, self.nodes))

        def copied(values: np.ndarray) -> np.ndarray:
            values = values.astype(dtype, copy=False)
            terms = thread_map(lambda n: n.C @ (n.weight[:, None] * (n.C.T @ values)), self.nodes)
            return sum(terms) - np.reshape(diagonal, (-1, 1)) * values

        def system(flat: np.ndarray) -> np.ndarray:
            return flat - (free * copied(flat.reshape(shape))).ravel()

        # Solve for the change from Bσ, the answer at α = ∞. λ is symmetric, so CG applies.
        start = np.where(free, walk @ base_probs, y[:, None] == np.arange(shape[1]))
        residual = (free * (self.rho @ base_probs + copied(start) - start)).astype(dtype).ravel()
        operator = LinearOperator((residual.size,) * 2, system, dtype=dtype)
        limits = {"rtol": 10.0 ** (1 - self.digits), "atol": 1e-15, "maxiter": 500}
        with one_blas_thread(), progress_bar("Solving", None, " steps") as bar:
            change, failed = cg(operator, residual, callback=lambda _: bar.update(), **limits)
        if failed:
            cause = "The marginals of the ρ/λ chain did not converge: nearly every label is a copy."
            remedy = " Raise ", Setting("alpha"), ", or use ", Setting("sampler", "collapsed"), "."
            warn(Message(cause, *remedy), ConvergenceWarning)
        probs = np.maximum(start + change.reshape(shape), 0)
        return probs / probs.sum(axis=1, keepdims=True)


def factor_conditionals(walk: sp.csr_array, alpha: float, digits: int = 13) -> Conditionals:
    """Factor ρ and λ, accurate to that many digits."""
    size = walk.shape[0]
    count = nodes_needed(walk.sum(axis=0).max(), size, digits)
    count = 3 if count <= 3 else 4 * -(-count // 4)  # so that similar graphs share a compiled sweep
    require_memory(
        (20 * count + 60) * walk.nnz,
        f"The ρ/λ kernel on a B with {walk.nnz:,} entries",
        "Pass truncated_walk(W, gamma) in place of B.",
    )
    dtype = np.float32 if digits <= 4 else np.float64
    b, ones = walk.data.astype(dtype, copy=False), np.ones(size, dtype)

    def node(rule: tuple[float, float]) -> QuadratureNode:
        u, w = map(dtype, rule)
        F = 1 - b * u
        C = _like(walk, b / F)
        return QuadratureNode(C, w * np.exp(ones @ _like(walk, np.log(F, out=F))), ones @ C)

    nodes = thread_map(node, np.column_stack(gauss_jacobi(alpha, count)))
    rho = walk.data.copy()

    def remove_copies(span: slice) -> None:
        rho[span] = np.maximum(rho[span] - sum(node.copy_mass(span) for node in nodes), 0)

    thread_map(remove_copies, blocks(walk.nnz, 65_536))
    return Conditionals(walk, _like(walk, rho), nodes, digits)


def _like(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
