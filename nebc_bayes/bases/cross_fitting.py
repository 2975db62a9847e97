"""Held-out predictions that have no closed form: of another library's model, or of whole groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes._messages import warn
from nebc_bayes.bases.held_out import checkable_labels
from nebc_bayes.bases.protocol import HeldOut

_NUM_FOLDS = 5


def cross_fitted(
    fit: Callable[[np.ndarray], np.ndarray], y: Int[np.ndarray, " N"], groups: np.ndarray | None
) -> HeldOut | None:
    """Hold labels out by refitting in folds of whole groups. `fit(y)` answers for all rows."""
    rows = checkable_labels(y, groups)
    group = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    # Groups are dealt to the folds class by class, so that no fold takes all of a class.
    dealt = pd.unique(group[rows[np.argsort(y[rows], kind="stable")]])
    fold = np.full(len(y), -1)
    fold[dealt] = np.arange(len(dealt)) % _NUM_FOLDS
    fold = fold[group]
    try:
        probs = np.array([fit(np.where(fold == f, -1, y)) for f in range(fold.max() + 1)])
    except ValueError as error:  # such as five neighbours among four labels
        warn(
            f"The base cannot be fitted without a fifth of the labels ({error}), so no label is "
            f"checked, and γ and α come from their priors. Label more rows."
        )
        return None
    return (lambda labels, atoms: probs[fold[labels], atoms]) if len(probs) else None
