"""Which rows a fit on a sample takes, in Python and on the command line alike.

Every labelled row is kept. So is every row with a vote, unless those outnumber the sample, as when
a language model has voted on all. The rest are sampled at random, and stand for those left out.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from jaxtyping import Int

from nebc_bayes.observations.record import LeftOut

DEFAULT_SAMPLE = 100_000  # unlabelled rows


def sample_pieces(
    over_pieces: Callable[..., Iterable],
    marks: Callable[[Any], tuple[np.ndarray, np.ndarray]],
    take: Callable[[Any, np.ndarray], Any],
    size: int,
    seed: int,
) -> tuple[list, LeftOut]:
    """Read a table twice, a piece at a time. The sample is the same however the table is cut.

    Args:
        over_pieces: like `map`, with the table's pieces as its first iterable.
        marks: says which rows of a piece have a label, and which have a vote.
        take: returns the rows of a piece at some positions.
    """

    def count(piece: Any) -> tuple[int, int]:
        labelled, voted = marks(piece)
        return np.sum(~labelled), np.sum(voted & ~labelled)

    def sampled(piece: Any, chosen: np.ndarray) -> Any:
        labelled, voted = marks(piece)
        kept = labelled | (voted & keeps_votes)
        return take(piece, np.union1d(np.flatnonzero(kept), np.flatnonzero(~kept)[chosen]))

    unlabelled, with_votes = np.transpose(list(over_pieces(count)))
    keeps_votes = bool(0 < with_votes.sum() <= size)
    others = unlabelled - keeps_votes * with_votes
    taken, rest = list(over_pieces(sampled, _chosen(others, size, seed))), int(others.sum()) - size
    return taken, LeftOut(rest, keeps_votes) if rest > 0 else LeftOut(0)


def _chosen(sizes: Int[np.ndarray, " pieces"], size: int, seed: int) -> list[np.ndarray]:
    """Draw `size` of all the rows, and return their positions within their pieces."""
    ends, rng = np.cumsum(sizes), np.random.default_rng([seed, 4])
    chosen = np.sort(rng.choice(ends[-1], min(size, ends[-1]), replace=False))
    parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
    return [part - start for part, start in zip(parts, ends - sizes, strict=True)]
