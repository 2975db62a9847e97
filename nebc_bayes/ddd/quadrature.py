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

from nebc_bayes._numerics import in_float64
from nebc_bayes.ddd.gauss_jacobi import gauss_jacobi, nodes_needed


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
