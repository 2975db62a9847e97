"""The mean and variance of σ over its draws, in one pass and in bounded memory."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes._numerics import blocks, one_blas_thread, thread_map
from nebc_bayes.bases.draws import BaseDraws

_ROWS = 1024  # at a time
_IN_CACHE = 2**18  # numbers


class BaseMoments(NamedTuple):
    mean: Float[np.ndarray, "N K"]
    variance: Float[np.ndarray, "N K"]


def base_moments(base: BaseDraws, count: int | None = None) -> BaseMoments:
    """Average over all draws, or over the first `count`."""
    (size, num_classes), numbers = base.shape, np.arange(count or base.num_draws)
    moments = BaseMoments(*np.empty((2, size, num_classes)))

    def fill(rows: slice) -> None:
        part = base.on_rows(rows)
        total, squares = np.zeros((2, num_classes, rows.stop - rows.start))
        # Summing a few draws at a time keeps float32 accurate, as well as in the cache.
        for span in blocks(len(numbers), min(_IN_CACHE // total.size, 128)):
            probs = part.at(numbers[span])
            total += probs.sum(axis=0)
            squares += np.einsum("skr,skr->kr", probs, probs)
        mean = total.T / len(numbers)
        moments.mean[rows] = mean
        moments.variance[rows] = np.maximum(squares.T / len(numbers) - mean**2, 0)

    spans = blocks(size, int(np.clip(_IN_CACHE // (4 * num_classes), 128, _ROWS)))
    with one_blas_thread():
        thread_map(fill, spans, "Averaging the base")
    return moments
