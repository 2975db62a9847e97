"""Topics: the broad modes of the graph that links rows to the words they use.

Two short texts on one subject seldom share a word, but their words share other texts. This is
spectral co-clustering, with degrees raised so that a few rare words cannot claim a mode.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from sklearn.utils.extmath import randomized_svd

from nebc_bayes._numerics import one_blas_thread

_REGULARIZATION = 3.0  # mean degrees added to each degree
_STEPS = 8  # of a walk between rows and words, which damps the fine modes


@one_blas_thread()
def topic_axes(words: sp.csr_array, count: int) -> Float[np.ndarray, "columns topics"]:
    """Return up to `count` axes. A row's topics are `row @ axes`, scaled to length 1."""
    rows, columns = (
        sp.diags_array((degrees + _REGULARIZATION * degrees.mean()) ** -0.5)
        for degrees in (words.sum(axis=1), words.sum(axis=0))
    )
    size = min(count + 1, *words.shape)
    _, values, modes = randomized_svd(rows @ words @ columns, size, random_state=0)
    axes = columns @ modes.T * (values / values[0]) ** (_STEPS - 1)
    return axes[:, 1:] if size > count else axes  # among many, the first only follows the degrees
