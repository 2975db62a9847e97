"""The quadrature rule for the integrals in `conditionals.py`."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh_tridiagonal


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
