"""Topics: the broad modes of the graph that links rows to the words they use.

Two short texts on one subject seldom share a word, but their words share other texts. This is
spectral co-clustering, with a constant added to the degrees so that rare words do not dominate.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.utils.extmath import randomized_svd

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix

_MIN_WORDS = 100
_RARE = 0.1  # a word is never negative, and is in under this share of the rows
_REGULARIZATION = 3.0  # mean degrees added to each degree


def word_columns(X: Matrix) -> Int[np.ndarray, " words"] | None:
    """Return the columns that look like words, or None unless X is mostly text.

    It is, if many columns are never negative, are mostly 0, and together hold most of X's values.
    """
    if X.shape[1] < _MIN_WORDS:
        return None
    sample = sp.csr_array(X[np.random.default_rng(0).permutation(X.shape[0])[:5_000]])
    columns, place = np.unique(sample.indices, return_inverse=True)
    filled, negative = np.bincount(place, sample.data != 0), np.bincount(place, sample.data < 0)
    counts, rare = (filled > 0) & (negative == 0), _RARE * sample.shape[0]
    if counts.sum() < _MIN_WORDS or 2 * filled[counts].sum() <= filled.sum():
        return None
    return columns[counts & (filled < rare)] if filled[counts].mean() < rare else None


@one_blas_thread()
def word_modes(
    words: sp.csr_array, count: int, iterations: int | str = "auto"
) -> tuple[Float[np.ndarray, "columns modes"], Float[np.ndarray, " modes"]]:
    """Return the axes of up to `count` modes, and their singular values."""
    rows, columns = (
        sp.diags_array((degrees + _REGULARIZATION * degrees.mean()) ** -0.5)
        for degrees in (words.sum(axis=1), words.sum(axis=0))
    )
    scaled, size = rows @ words @ columns, min(count, *words.shape)
    _, values, modes = randomized_svd(scaled, size, n_iter=iterations, random_state=0)
    return columns @ modes.T, values
