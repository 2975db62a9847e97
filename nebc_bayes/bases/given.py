"""Bases that were fixed before the labels were seen: given probabilities, or uniform ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, index_of
from nebc_bayes._checks import check_base_probs
from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.protocol import Data, FittedBase


class Given(NamedTuple):
    probs: ArrayLike | None = None  # None is uniform

    def fit(self, data: Data, y: np.ndarray, *, num_classes: int, **_: int) -> FittedBase:
        uniform = np.full((len(y), num_classes), 1 / num_classes)
        index = index_of(data.given)
        given = self.probs is not None
        probs = align_probs(self.probs, data.classes, index, "base") if given else uniform
        draws = tabulate(probs, len(y), num_classes)
        mean = draws.probs.mean(axis=0)
        return FittedBase(draws=draws, saw_labels=False, held_out=lambda _, atoms: mean[atoms])


def tabulate(probs: ArrayLike, num_rows: int, num_classes: int) -> TabulatedBase:
    """Check σ, or draws of it."""
    table = check_base_probs(probs, num_rows, "base")
    if table.shape[-1] != num_classes:
        raise ValueError(
            Message(
                f"base has {table.shape[-1]} columns, but there are {num_classes} classes. Give it "
                f"one per class in sorted order, and declare unlabelled classes with ",
                Setting("classes"),
                ".",
            )
        )
    return TabulatedBase(table.reshape(-1, num_rows, num_classes))
