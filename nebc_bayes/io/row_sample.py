"""Which rows a fit on a sample takes: every labelled row, and some of the rest at random."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

DEFAULT_SAMPLE = 100_000  # unlabelled rows


def deal_sample(unlabelled: Sequence[int], size: int, seed: int) -> list[Int[np.ndarray, " n"]]:
    """Given each piece's number of unlabelled rows, return which of them are in the sample.

    The same rows are chosen however the table is cut into pieces.
    """
    ends = np.cumsum(unlabelled, dtype=int)
    rng = np.random.default_rng([seed, 4])
    chosen = np.sort(rng.choice(ends[-1], min(size, ends[-1]), replace=False))
    parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
    return [part - start for part, start in zip(parts, ends - unlabelled, strict=True)]


def kept_rows(labelled: Bool[np.ndarray, " N"], chosen: Int[np.ndarray, " n"]) -> np.ndarray:
    """Return the positions of a piece's labelled rows and of its chosen unlabelled ones."""
    return np.union1d(np.flatnonzero(labelled), np.flatnonzero(~labelled)[chosen])


def proportions_in_sample(
    proportions: Float[np.ndarray, " K"], y: Int[np.ndarray, " N"], rows_left_out: int
) -> Float[np.ndarray, " K"]:
    """Turn shares of all rows into those of the fitted rows, where the labels weigh more."""
    if not rows_left_out:
        return proportions
    given = np.bincount(y[y >= 0], minlength=len(proportions))
    unlabelled = np.maximum((len(y) + rows_left_out) * proportions - given, 0)
    return (given + unlabelled / unlabelled.sum() * (y < 0).sum()) / len(y)
