"""Principal axes of dense or sparse rows, from a bounded sample of rows and columns."""

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.utils.extmath import randomized_svd

from nebc_bayes._types import Matrix

_SAMPLE_SIZE = 5_000  # rows that fix centres, scales and axes
_MAX_COLUMNS = 20_000
_NARROW = 1_000  # columns, up to which the covariance is decomposed exactly


def sample_of(rows: Int[np.ndarray, " n"], size: int = _SAMPLE_SIZE) -> Int[np.ndarray, " m"]:
    if len(rows) <= size:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def busy_columns(X: Matrix) -> Int[np.ndarray, " columns"]:
    """Return the columns that are not all 0. Of very many, return those with most entries."""
    if isinstance(X, np.ndarray):
        counts = np.count_nonzero(X, axis=0)
    else:
        counts = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    used = np.flatnonzero(counts)
    if isinstance(X, np.ndarray):  # it is in memory already
        return used
    return np.sort(used[np.argsort(-counts[used], kind="stable")[:_MAX_COLUMNS]])


def principal_axes(
    X: Matrix, count: int
) -> tuple[Float[np.ndarray, "columns P"], Float[np.ndarray, " P"]]:
    """Return up to `count` orthonormal axes, and the variance of the rows along each."""
    if X.shape[1] <= _NARROW:
        X = dense_if_narrow(X)
        centered = X - X.mean(axis=0)
        variances, axes = la.eigh(centered.T @ centered / len(X), driver="evd")
        variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    else:  # Centring would fill a sparse matrix. Without it, one axis is spent on the mean.
        centered = X if sp.issparse(X) else X - X.mean(axis=0)
        axes = randomized_svd(centered, min(count, *X.shape), n_iter=3, random_state=0)[2].T
        variances = (X @ axes).var(axis=0)
    axes = axes[:, kept := variances > 1e-10 * variances.max(initial=0)]
    # An eigenvector's sign is arbitrary, and would change the random draws.
    probe = np.random.default_rng(0).standard_normal(len(axes))
    return axes * np.where(probe @ axes < 0, -1, 1), variances[kept]


def dense_if_narrow(sample: Matrix) -> Matrix:
    """Fill in a bounded sample of few columns, which can then be centred exactly."""
    return (
        sample if isinstance(sample, np.ndarray) or sample.shape[1] > _NARROW else sample.toarray()
    )


def unit_rows(features: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return features / np.where(lengths > 0, lengths, 1)
