"""Bases that were fixed before the labels were seen: given probabilities, or uniform ones."""

import numpy as np
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_base_probs
from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.protocol import FittedBase


def given_base(probs: ArrayLike | None, num_rows: int, num_classes: int) -> FittedBase:
    """None stands for the uniform base."""
    probs = np.full((num_rows, num_classes), 1 / num_classes) if probs is None else probs
    draws = tabulate(probs, num_rows, num_classes)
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
