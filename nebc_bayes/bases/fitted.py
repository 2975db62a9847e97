"""What the estimator needs from any base, and the bases that are not learned from the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import Base, TabulatedBase
from nebc_bayes.bases.held_out import HeldOut, checkable_labels
from nebc_bayes.graph.build import Attachment

_NUM_FOLDS = 5


class FittedBase(NamedTuple):
    draws: Base
    held_out: HeldOut | None  # None if the base could not be refitted without some labels


def given_base(probs: Float[np.ndarray, "*draws N K"]) -> FittedBase:
    """A base that was fixed before the labels were seen, and so is its own held-out version."""
    draws = probs.reshape(-1, *probs.shape[-2:])
    mean = draws.mean(axis=0)
    return FittedBase(TabulatedBase(draws), lambda _, atoms: mean[atoms])


def extend_given(base: TabulatedBase, attachment: Attachment) -> TabulatedBase:
    """Give each new row its neighbours' σ, or the uniform one if it has none."""
    probs = np.array([attachment.transition @ draw for draw in base.probs])
    probs[:, np.diff(attachment.transition.indptr) == 0] = 1 / probs.shape[2]
    return TabulatedBase(probs)


def cross_fitted(fit: Callable[[np.ndarray], Any], y: Int[np.ndarray, " N"]) -> HeldOut | None:
    """Hold labels out by refitting in folds. `fit(y)` returns a function from rows to their σ."""
    rows = checkable_labels(y)
    fold = np.full(len(y), -1)
    fold[rows[np.argsort(y[rows], kind="stable")]] = np.arange(len(rows)) % _NUM_FOLDS
    try:
        models = [fit(np.where(fold == f, -1, y)) for f in range(fold.max() + 1)]
        width = [model(rows[:1]).shape[1] for model in models]
    except ValueError:  # such as five neighbours among four labels
        return None
    if not models:
        return None

    def held_out(labels: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        probs = np.full((len(labels), width[0]), 1 / width[0])
        for f, model in enumerate(models):
            if (chosen := fold[labels] == f).any():
                probs[chosen] = model(atoms[chosen])
        return probs

    return held_out
