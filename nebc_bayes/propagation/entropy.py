"""The entropy of the harmonic function on a smoothed Gaussian graph, with its gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from nebc_bayes._numerics import in_float64, require_memory
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.propagation.inputs import check_positive, read_one_hot, read_points

# Without this share of uniform steps, narrow kernels make I - P_uu singular to rounding.
_LEAST_SMOOTHING = 1e-8


class LabelEntropy(NamedTuple):
    value: float  # nats per unlabelled row
    gradient: Float[np.ndarray, " D"]  # in the logarithms of the length scales
    proba: Float[np.ndarray, "N K"]  # the harmonic function whose entropy it is


def label_entropy(
    X: MatrixLike, y: ArrayLike, length_scales: ArrayLike, *, smoothing: float = 1e-3
) -> LabelEntropy:
    """Return H = -Σ_k f_ik log f_ik, averaged over the unlabelled rows, and its gradient.

    f is the harmonic function of P̃ = (1 - ε) P + ε U. U is uniform, and P is the dense matrix
    w_ij = exp(-Σ_d (x_id - x_jd)² / σ_d²), with w_ii = 1 and its rows normalised. Time grows as N³.

    Args:
        X: (N, D) features.
        y: (N,) class numbers, -1 where unlabelled.
        length_scales: σ, one per column, or one number for all.
        smoothing: ε in [0, 1). 0 is approximated: one move in 1e8 stays uniform, so a group of
            rows that is tied to the rest more weakly than that gets the labels' average.

    >>> midway = label_entropy([[0.0], [1.0], [2.0]], [0, -1, 1], length_scales=1.0)
    >>> round(midway.value, 4)  # log 2
    0.6931
    """
    smoothing = check_smoothing(smoothing)
    points = dense_centered(read_points(X), "Pass a sample of the rows.")
    one_hot = read_one_hot(y, len(points))
    scales = np.asarray(length_scales, dtype=float)
    if scales.shape not in ((), points.shape[1:]) or not (scales > 0).all():
        raise ValueError(
            f"length_scales must be one positive number, or {points.shape[1]} of them, one per "
            f"column; got {length_scales!r}."
        )
    return evaluate(np.broadcast_to(np.log(scales), points.shape[1]), points, one_hot, smoothing)


def check_smoothing(smoothing: float) -> float:
    if check_positive(smoothing, "smoothing", or_zero=True) >= 1:
        raise ValueError(
            f"smoothing is the chance of a step to a random row and must lie in [0, 1), "
            f"got {smoothing}."
        )
    return float(smoothing)


def dense_centered(points: Matrix, remedy: str) -> Float[np.ndarray, "N D"]:
    """Return points ready for `evaluate`, whose distances would lose digits to an offset."""
    rows, columns = points.shape
    if rows < 2:
        raise ValueError("X has a single row, and a graph needs at least two.")
    require_memory(
        8 * rows * (12 * rows + 5 * columns),
        f"The entropy of {rows:,} rows and {columns:,} columns",
        remedy,
    )
    points = points if isinstance(points, np.ndarray) else points.toarray()
    return points - np.median(points, axis=0)


def evaluate(
    log_scales: np.ndarray, points: np.ndarray, one_hot: np.ndarray, smoothing: float
) -> LabelEntropy:
    (value, proba), gradient = _value_and_gradient(log_scales, points, one_hot, smoothing)
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        raise ValueError(
            "The squared distances between rows overflow. Rescale X, or use larger length scales."
        )
    return LabelEntropy(float(value), gradient, proba)


def _entropy(
    log_scales: Float[Array, " D"],
    points: Float[Array, "N D"],
    one_hot: Float[Array, "N K"],
    smoothing: Array,
) -> tuple[Array, Array]:
    size = len(points)
    scaled = points * jnp.exp(-log_scales)
    norms = (scaled**2).sum(axis=1)
    itself = jnp.eye(size, dtype=bool)
    log_weights = jnp.where(itself, 0, 2 * scaled @ scaled.T - norms[:, None] - norms[None, :])
    log_step = jnp.logaddexp(
        jnp.log1p(-smoothing) + jax.nn.log_softmax(log_weights), jnp.log(smoothing / size)
    )
    # Staying put does not change where a walk ends, and 1 - P_ii would round to 0: count moves.
    move = jax.nn.softmax(jnp.where(itself, -jnp.inf, log_step))
    move = (1 - _LEAST_SMOOTHING) * move + _LEAST_SMOOTHING / size
    unlabelled = 1 - one_hot.sum(axis=1, keepdims=True)
    f = jnp.linalg.solve(jnp.eye(size) - unlabelled * move, one_hot)
    f = jnp.maximum(f, 1e-100)
    f /= f.sum(axis=1, keepdims=True)
    return -(unlabelled * f * jnp.log(f)).sum() / jnp.maximum(unlabelled.sum(), 1), f


_value_and_gradient = in_float64(jax.jit(jax.value_and_grad(_entropy, has_aux=True)))
