"""Parametric neighborhood-based classification: the likelihood (10), maximised by EM (11)."""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg
from scipy.special import log_softmax

from nebc_bayes._checks import check_count, check_walk
from nebc_bayes._numerics import in_float64
from nebc_bayes._progress import progress_bar
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.graph.walk import WalkOperator, apply_walk
from nebc_bayes.propagation.inputs import check_positive, label_weights, read_one_hot, read_points

_MAX_STORED_ENTRIES = 20_000_000  # of B's labelled rows; beyond it B is applied at every step
_LEAST_PROBABILITY = 1e-12  # the accuracy of a product with the operator
_RTOL = 1e-2  # of the residual of a Newton step
_MAX_START_STEPS, _MAX_INNER_STEPS, _MAX_HALVINGS = 100, 100, 60


class ParametricFit(NamedTuple):
    theta: Float[np.ndarray, "D+1 K"]  # one column per class; the last row is the intercept
    base_proba: Float[np.ndarray, "N K"]  # σ at θ. Equation (9) is B @ base_proba
    objective: Float[np.ndarray, " n_iter"]  # log of (10) less the ridge, at each E-step
    converged: bool
    n_iter: int


def parametric_em(
    B: MatrixLike | WalkOperator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    ridge: float = 0.1,
    class_proportions: ArrayLike | None = None,
    num_classes: int | None = None,
    max_iter: int = 1_000,
    tol: float = 1e-5,
) -> ParametricFit:
    """Fit σ = softmax(θ'x) by maximising Σ_{i labelled} log Σ_j b_ij σ_{j,y_i} - ridge |θ|² / 2.

    Each iteration is an E-step and one Newton step on Q, θ ← θ - c H^-1 ∇Q, with c halved until Q
    rises. So the objective never falls. It is not concave: EM starts from the logistic regression
    on the labelled rows alone, and ends in a local maximum.

    Args:
        B: the walk, as a row-stochastic matrix or a `walk_operator`. Give either `steps=` for a
            finite walk.
        X: (N, D) features, dense or sparse, used as they are. An intercept is added.
        y: (N,) class numbers, -1 where unlabelled.
        ridge: the precision of a Gaussian prior on θ, intercept included. Without one H is
            singular, and Q has no maximum on separable data.
        num_classes: K, if the last classes have no labelled row.
        class_proportions, max_iter, tol: as in `ParametricNeBC`.

    >>> fit = parametric_em(np.eye(3), [[-1.0], [0.0], [1.0]], [0, -1, 1])
    >>> fit.base_proba[:, 1].round(2)
    array([0.07, 0.5 , 0.93])
    """
    ridge, tol = check_positive(ridge, "ridge"), check_positive(tol, "tol")
    max_iter = check_count(max_iter, "max_iter")
    X = read_points(X)
    walk = B if isinstance(B, WalkOperator) else check_walk(B)
    if walk.shape[0] != X.shape[0]:
        raise ValueError(f"B has {walk.shape[0]} rows and X has {X.shape[0]}. They must match.")
    if abs(X).max() > 1e50:
        raise ValueError("X has values above 1e50, on which Newton's step overflows. Rescale it.")
    one_hot = read_one_hot(y, X.shape[0], num_classes)
    labelled = one_hot.sum(axis=1) > 0
    labels = one_hot[labelled] * label_weights(one_hot, class_proportions)

    ones = np.ones((len(labelled), 1))
    X = sp.hstack([X, ones], "csr") if sp.issparse(X) else np.hstack([X, ones])
    zero, no_walk = np.zeros((X.shape[1], labels.shape[1])), sp.eye_array(len(labels), format="csr")
    start = _run_em(no_walk, X[labelled], labels, zero, ridge, _MAX_START_STEPS, tol).theta
    return _run_em(_labelled_rows(walk, labelled), X, labels, start, ridge, max_iter, tol)


def _run_em(
    walk: Matrix | LinearOperator,
    X: Matrix,
    labels: Float[np.ndarray, "L K"],
    theta: np.ndarray,
    ridge: float,
    max_iter: int,
    tol: float,
) -> ParametricFit:
    log_probs, objective = log_softmax(X @ theta, axis=1), []
    for _ in progress_bar("EM", None, " steps", count()):
        probs = np.exp(log_probs)
        g = np.maximum(walk @ probs, _LEAST_PROBABILITY)
        objective.append(np.vdot(labels, np.log(g)) - ridge * np.vdot(theta, theta) / 2)
        # Q = Σ_jk counts_jk log σ_jk needs ψ_ij only summed over the labels i of each class.
        counts = probs * np.maximum(walk.T @ (labels / g), 0)
        expected = counts.sum(axis=1, keepdims=True) * probs
        slope = X.T @ (counts - expected) - ridge * theta  # of Q, and of the objective
        converged = bool(np.abs(slope).max() <= tol * len(labels))
        if converged or len(objective) == max_iter:
            break
        direction = _newton_direction(X, expected, probs, slope, ridge)
        for step in (direction / 2.0**halvings for halvings in range(_MAX_HALVINGS)):
            moved = log_softmax(X @ (theta + step), axis=1)
            if np.vdot(counts, moved - log_probs) > ridge * np.vdot(step, theta + step / 2):
                break
        else:  # Q cannot be raised within rounding
            break
        theta, log_probs = theta + step, moved
    return ParametricFit(theta, probs, np.array(objective), converged, len(objective))


def _newton_direction(
    X: Matrix, expected: np.ndarray, probs: np.ndarray, slope: np.ndarray, ridge: float
) -> Float[np.ndarray, "D+1 K"]:
    """Return -H^-1 ∇Q by conjugate gradients, without forming H. Every iterate points uphill."""

    def curvature(flat: np.ndarray) -> np.ndarray:
        change = X @ flat.reshape(slope.shape)
        change -= np.einsum("nk,nk->n", probs, change)[:, None]
        return (X.T @ (expected * change)).ravel() + ridge * flat

    system = LinearOperator((slope.size, slope.size), curvature, dtype=float)
    return cg(system, slope.ravel(), rtol=_RTOL, maxiter=_MAX_INNER_STEPS)[0].reshape(slope.shape)


def _labelled_rows(
    walk: WalkOperator | sp.csr_array, labelled: Bool[np.ndarray, " N"]
) -> Matrix | LinearOperator:
    chosen = sp.eye_array(len(labelled), format="csr")[labelled]
    if not isinstance(walk, WalkOperator):
        rows = chosen @ walk
        return rows.toarray() if rows.nnz > np.prod(rows.shape) / 4 else rows
    if np.prod(chosen.shape) <= _MAX_STORED_ENTRIES:
        return np.asarray(walk.rows(np.flatnonzero(labelled)))
    backward = partial(in_float64(apply_walk), walk, transposed=True)
    whole = LinearOperator(walk.shape, walk.__matmul__, None, walk.__matmul__, float, backward)
    return aslinearoperator(chosen) @ whole
