"""Held-out predictions of a base that has no closed form for them."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from nebc_bayes._messages import warn
from nebc_bayes.bases.held_out import checkable_labels
from nebc_bayes.bases.protocol import HeldOut

_NUM_FOLDS = 5


def cross_fitted(
    fit: Callable[[np.ndarray], np.ndarray], y: Int[np.ndarray, " N"]
) -> HeldOut | None:
    """Hold labels out by refitting in folds. `fit(y)` returns σ on all rows."""
    rows = checkable_labels(y)
    fold = np.full(len(y), -1)
    fold[rows[np.argsort(y[rows], kind="stable")]] = np.arange(len(rows)) % _NUM_FOLDS
    try:
        probs = np.array([fit(np.where(fold == f, -1, y)) for f in range(fold.max() + 1)])
    except ValueError as error:  # such as five neighbours among four labels
        warn(
            f"The base cannot be fitted without a fifth of the labels ({error}), so no label is "
            f"checked, and γ and α come from their priors. Label more rows."
        )
        return None
    return (lambda labels, atoms: probs[fold[labels], atoms]) if len(probs) else None
