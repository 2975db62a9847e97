"""ρ and λ as one-dimensional integrals: the fast method.

Since 1 / (α + m + 1) = ∫ t^(α+m) dt on [0, 1], with u = 1 - t and

    F_ij = 1 - b_ij u      P_j = Π_i F_ij      C_ij = b_ij / F_ij      S_j = Σ_i C_ij

equations (19) and (20) become

    λ_nl = ∫ t^α Σ_j C_nj P_j C_lj dt          ρ_nj = b_nj - ∫ t^α C_nj P_j (S_j - C_nj) dt
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import eigh_tridiagonal

from nebc_bayes._numerics import in_float64


def gauss_jacobi(
    alpha: float, num_nodes: int
) -> tuple[Float[np.ndarray, " Q"], Float[np.ndarray, " Q"]]:
    """Return nodes u and weights for ∫ (1 - u)^α f(u) du on [0, 1], by Golub and Welsch's method.

    SciPy's rule overflows above α = 1000. In u, and written in ratios, nothing does.
    """
    if alpha == np.inf:
        return np.zeros(num_nodes), np.zeros(num_nodes)
    n = np.arange(1, num_nodes)
    s = 2 * n + alpha
    diagonal = np.append(1 / (alpha + 2), (2 * n * ((n + alpha + 1) / s) + alpha / s) / (s + 2))
    beside = n * ((n + alpha) / s) / np.sqrt(s - 1) / np.sqrt(s + 1)
    nodes, vectors = eigh_tridiagonal(diagonal, beside)
    return nodes, vectors[0] ** 2 / (alpha + 1)


def nodes_needed(largest_column_sum: float, size: int, digits: int = 13) -> int:
    """Return how many nodes give that many digits. N / 2 nodes are always exact."""
    by_smoothness = int(np.ceil((3 * np.sqrt(largest_column_sum) + 3.5) * digits / 13))
    return min(by_smoothness, size // 2 + 1)


@in_float64
def rho_lambda_by_quadrature(B: Float[np.ndarray, "N N"], alpha: float) -> tuple:
    """Return (19) and (20), at one N × N matrix product per node."""
    size = len(B)
    count = nodes_needed(B.sum(axis=0).max(), size)
    # The rule is padded to a length that depends on N alone, so each N compiles once.
    nodes, weights = (np.pad(part, (0, size + 1 - count)) for part in gauss_jacobi(alpha, count))
    return _integrate(B, nodes, weights, count)


@jax.jit
def _integrate(B: Array, nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    def add_node(q: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        rho, lam = totals
        C = B / (1 - B * nodes[q])
        P = jnp.exp(jnp.log1p(-B * nodes[q]).sum(axis=0))
        weighted = weights[q] * C * P
        return rho - weighted * (C.sum(axis=0) - C), lam + weighted @ C.T

    rho, lam = jax.lax.fori_loop(0, count, add_node, (B, jnp.zeros_like(B)))
    return jnp.maximum(rho, 0), (lam + lam.T) / 2 * (1 - jnp.eye(len(B)))
