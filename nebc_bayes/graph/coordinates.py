"""The coordinates in which distances are taken: centred, at unit scale, without empty columns."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike, DTypeLike

from nebc_bayes._numerics import blocks
from nebc_bayes._types import Matrix

_FARTHEST = 1e100  # typical distances; beyond it the squares of squares overflow
_MANY_COLUMNS = 1_000


class ExtremeCell(ValueError):
    """A value lies too far from the others to take distances."""


def apply_length_scales(X: Matrix, length_scales: ArrayLike | None) -> Matrix:
    """Divide each column by its length scale."""
    if length_scales is None:
        return X
    scales = np.asarray(length_scales, dtype=float)
    if scales.shape != X.shape[1:] or not (scales > 0).all():
        raise ValueError(
            f"length_scales must be {X.shape[1]} positive numbers, one per column; "
            f"got {length_scales!r}."
        )
    return sp.csr_array(X @ sp.diags_array(1 / scales)) if sp.issparse(X) else X / scales


def used_columns(X: Matrix) -> Int[np.ndarray, " used"] | None:
    """Return the columns that hold a value, if X is sparse and most of its many columns do not."""
    if isinstance(X, np.ndarray) or X.shape[1] <= _MANY_COLUMNS:
        return None
    used = np.unique(X.indices)
    return used if 2 * len(used) < X.shape[1] else None


def narrowed(X: Matrix, used: Int[np.ndarray, " used"] | None) -> Matrix:
    """Keep the used columns, and a last one for the length of the rest: distances stay the same."""
    if used is None:
        return X
    entries = sp.coo_array(sp.csr_array(X).copy())
    entries.sum_duplicates()
    place = np.searchsorted(used, entries.col)
    kept = np.append(used, -1)[place] == entries.col
    rest = np.zeros(X.shape[0])
    np.hypot.at(rest, entries.row[~kept], entries.data[~kept])
    known = entries.data[kept], (entries.row[kept], place[kept])
    return sp.hstack(
        [sp.csr_array(known, (len(rest), len(used))), sp.csr_array(rest[:, None])], "csr"
    )


def center_and_scale(X: Matrix, rows: np.ndarray) -> tuple[Float[np.ndarray, " columns"], float]:
    """Return the columns' medians and a typical row's size, which one far row cannot move.

    A median is 0 unless half of its column is filled, so that a sparse X stays sparse.
    """
    sample = X[rows[:: max(len(rows) // 10_000, 1)]]
    if isinstance(sample, np.ndarray):
        center = np.median(sample.T.copy(), axis=1, overwrite_input=True)
        sizes = np.abs(sample - center).max(axis=1)
    else:
        center = np.zeros(X.shape[1])
        filled = np.flatnonzero(2 * np.bincount(sample.indices) >= sample.shape[0])
        center[filled] = np.median(sample[:, filled].toarray(), axis=0)
        sizes = abs(_minus(sample, center)).max(axis=1).toarray()
    return center, float(np.median(sizes[sizes > 0]))


def standardized(
    X: Matrix, rows: np.ndarray, center: np.ndarray, scale: float, dtype: DTypeLike = float
) -> Matrix:
    """Return (X[rows] - center) / scale, with no second copy of a dense X."""
    if not isinstance(X, np.ndarray):
        points = _minus(X[rows], center)
        if len(points.data) and np.abs(points.data).max() / _FARTHEST > scale:
            raise ExtremeCell(ExtremeCell.__doc__)
        points.data = points.data / scale  # SciPy would multiply by 1 / scale, and round otherwise
        return points
    points = np.empty((len(rows), X.shape[1]), dtype)
    largest = float(np.finfo(dtype).max) ** 0.4
    for span in blocks(len(rows), 2**16 // X.shape[1]):
        block = X[rows[span]] - center
        farthest = max(block.max(), -block.min())
        if farthest / _FARTHEST > scale:
            raise ExtremeCell(ExtremeCell.__doc__)
        if farthest / largest > scale:  # squared distances would overflow float32
            return standardized(X, rows, center, scale)
        points[span] = block / scale
    return points


def restored(points: Matrix, center: np.ndarray, scale: float) -> Matrix:
    """Undo `standardized`."""
    points = points.astype(float) * scale
    return points + center if isinstance(points, np.ndarray) else _minus(points, -center)


def _minus(X: sp.csr_array, center: np.ndarray) -> sp.csr_array:
    if not center.any():
        return X
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(center[None])
