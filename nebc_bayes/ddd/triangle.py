"""The triangle algorithm (Table 2), and ρ and λ computed with it. This is the reference method."""

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy.stats import poisson

from nebc_bayes._numerics import blocks
from nebc_bayes.ddd.urn import base_share

_NEGLIGIBLE = 1e-18


def triangle(
    p: Float[ArrayLike, " n"], q: Float[ArrayLike, " n"] | None = None
) -> Float[np.ndarray, " n+1"]:
    """Split (p_1 + q_1) ⋯ (p_n + q_n) into f_0, …, f_n, where f_m holds the terms with m p's.

    With the default q = 1 - p, f_m is the chance that m of n independent events happen.

    >>> triangle([0.5, 0.2])
    array([0.4, 0.5, 0.1])
    >>> triangle([1, 1, 1], [1, 1, 1])
    array([1., 3., 3., 1.])
    """
    hits = np.asarray(p, dtype=float)
    misses = 1 - hits if q is None else np.asarray(q, dtype=float)
    if hits.ndim != 1 or misses.shape != hits.shape:
        raise ValueError(
            f"p and q must be vectors of one length, got shapes {hits.shape} and {misses.shape}."
        )
    if not np.isfinite([hits, misses]).all():
        raise ValueError("p and q must be finite, but they contain NaN or infinity.")
    if q is None and ((hits < 0) | (misses < 0)).any():
        raise ValueError("p must lie in [0, 1] when q = 1 - p. Pass q to use other numbers.")
    f = np.eye(1, len(hits) + 1)[0]
    for p_i, q_i in zip(hits, misses, strict=True):
        f = _next_row(f, p_i, q_i)
    return f


def _next_row(f: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Table 2's step, [q f, 0] + [0, p f], along the first axis and at a fixed length."""
    following = q * f
    following[1:] += p * f[:-1]
    return following


def rho_lambda_by_triangle(
    B: Float[np.ndarray, "N N"], alpha: float
) -> tuple[Float[np.ndarray, "N N"], Float[np.ndarray, "N N"]]:
    """Return (19) and (20) in O(N³ M) steps, M being the most rows that can share an atom.

    No factor is ever divided out of a triangle, as that is unstable for p > 1/2. Instead each n
    has its own triangle that skips row n, and the rows after l enter through a backward pass.
    """
    size = len(B)
    # A sum of Bernoullis has a tail within a small factor of the Poisson's with the same mean.
    tail = poisson.sf(np.arange(size), B.sum(axis=0).max())
    m = np.arange(min(size, int((tail > _NEGLIGIBLE).sum()) + 2))
    rho, lam = np.empty_like(B), np.zeros_like(B)
    for atoms in blocks(size, 2**18 // (size * len(m))):
        b = B[:, atoms]
        # after[l, m, j] = E[1 / (α + m + 1 + the number of rows after l on atom j)]
        after = np.empty((size, len(m), b.shape[1]))
        after[-1] = 1 / (alpha + m[:, None] + 1)
        for row in range(size - 1, 0, -1):
            after[row - 1] = _next_row(after[row, ::-1], b[row], 1 - b[row])[::-1]
        # f[m, n, j] = P(m of the rows so far, other than n, are on atom j)
        f = np.zeros((len(m), *b.shape))
        f[0] = 1
        for row in range(size):
            shared = np.einsum("mnj,mj->nj", f[:, :row], after[row])
            lam[:row, row] += (shared * b[:row]) @ b[row]
            skipped = f[:, row].copy()
            f = _next_row(f, b[row], 1 - b[row])
            f[:, row] = skipped
        rho[:, atoms] = b * np.tensordot(base_share(alpha, m), f, axes=1)
    return rho, lam + lam.T
