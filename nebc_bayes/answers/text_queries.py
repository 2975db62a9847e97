"""Which texts should be labelled? Those that best pin down a regression on their topics.

Short texts make a poor graph, and a base's few draws blur how their many topics vary together. A
linear model on the topics has that covariance in closed form, whatever the labels turn out to be,
so this also serves before there are any. It is a greedy V-optimal design.
"""

from collections.abc import Mapping

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix
from nebc_bayes.answers.queries import reduce_variance
from nebc_bayes.bases.axes import sample_of, unit_rows
from nebc_bayes.bases.experts.projections import topics

_MIN_WORDS = 100
_RARE = 0.1  # a word is never negative, and is in under this share of the rows
_NUM_TOPICS = 100
_TOPIC_POWER = 6.0  # of the singular values, which picks out the broad topics
_NOISE = 0.3  # a label's variance, where a row's score has variance 1


def word_columns(X: Matrix) -> Int[np.ndarray, " words"] | None:
    """Return the columns that look like words, if they hold most of the values in X."""
    if X.shape[1] < _MIN_WORDS:
        return None
    sample = sp.csr_array(X[sample_of(np.arange(X.shape[0]))])
    columns, place = np.unique(sample.indices, return_inverse=True)
    filled, negative = np.bincount(place, sample.data != 0), np.bincount(place, sample.data < 0)
    words = (filled > 0) & (filled < _RARE * sample.shape[0]) & (negative == 0)
    enough = words.sum() >= _MIN_WORDS and 2 * filled[words].sum() > filled.sum()
    return columns[words] if enough else None


@one_blas_thread()
def telling_texts(
    X: Matrix,
    words: Int[np.ndarray, " words"],
    candidates: Int[np.ndarray, " R"],
    labelled: Int[np.ndarray, " L"],
    weights: Float[np.ndarray, " R"],
    count: int,
    fixed: Mapping[int, int] = {},
) -> Int[np.ndarray, " count"]:
    """Return positions among `candidates`. `weights` say how uncertain each one's answer is."""
    view = topics(X, words, _TOPIC_POWER, _NUM_TOPICS)
    assert view is not None
    axes = view.axes * view.emphasis
    unknown, known = (unit_rows(X[rows][:, view.columns] @ axes) for rows in (candidates, labelled))
    root = la.cholesky(np.eye(axes.shape[1]) + known.T @ known / _NOISE, lower=True)
    spread = la.solve_triangular(root, unknown.T, lower=True)
    return reduce_variance(spread, np.full(len(candidates), _NOISE), weights, count, fixed)
