"""Multinomial logistic regression on fractional counts, by damped Newton steps.

θ has one column per class, and its last row is the intercept. The objective is

    Q(θ) = Σ_j Σ_k counts_jk log σ_jk - ridge |θ|² / 2.
"""

import numpy as np
from jaxtyping import Float
from scipy.sparse.linalg import LinearOperator, cg

from nebc_bayes._types import Matrix

_MAX_HALVINGS = 60
_MAX_INNER_STEPS = 100


def log_probabilities(X: Matrix, theta: Float[np.ndarray, "D+1 K"]) -> Float[np.ndarray, "N K"]:
    """Return log σ."""
    logits = _logits(X, theta)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(_row_sums(np.exp(logits)))


def gradient(
    X: Matrix, counts: np.ndarray, theta: np.ndarray, probs: np.ndarray, ridge: float
) -> Float[np.ndarray, "D+1 K"]:
    """Return ∇Q, given σ at θ."""
    return _gather(X, counts - _row_sums(counts) * probs) - ridge * theta


def newton_direction(
    X: Matrix,
    counts: np.ndarray,
    probs: np.ndarray,
    slope: np.ndarray,
    ridge: float,
    rtol: float = 1e-2,
) -> Float[np.ndarray, "D+1 K"]:
    """Return -H^-1 ∇Q by conjugate gradients, to a relative residual of `rtol`.

    H would have (DK)² entries and is never formed. Every iterate points uphill, so stopping early
    is safe.
    """
    weighted = _row_sums(counts) * probs

    def curvature(flat: np.ndarray) -> np.ndarray:
        change = _logits(X, flat.reshape(slope.shape))
        return _gather(X, weighted * (change - _row_sums(probs * change))).ravel() + ridge * flat

    system = LinearOperator((slope.size, slope.size), curvature, dtype=float)
    return cg(system, slope.ravel(), rtol=rtol, maxiter=_MAX_INNER_STEPS)[0].reshape(slope.shape)


def backtrack(
    X: Matrix,
    counts: np.ndarray,
    theta: np.ndarray,
    log_probs: np.ndarray,
    direction: np.ndarray,
    ridge: float,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return θ + c · direction and its log σ, for the first c of 1, ½, ¼, … that raises Q."""
    for halvings in range(_MAX_HALVINGS):
        step = direction / 2.0**halvings
        moved = log_probabilities(X, theta + step)
        if np.vdot(counts, moved - log_probs) > ridge * np.vdot(step, theta + step / 2):
            return theta + step, moved
    return None


def _logits(X: Matrix, theta: np.ndarray) -> np.ndarray:
    return X @ theta[:-1] + theta[-1]


def _gather(X: Matrix, values: np.ndarray) -> np.ndarray:
    """Apply the transpose of `_logits`."""
    return np.concatenate([X.T @ values, (np.ones(len(values)) @ values)[None]])


def _row_sums(values: np.ndarray) -> np.ndarray:
    # With few columns a product is many times faster than `sum(axis=1)`.
    return (values @ np.ones(values.shape[1]))[:, None]
