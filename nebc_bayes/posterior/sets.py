"""Which classes could a row have?"""

import numpy as np
from jaxtyping import Bool, Float


def prediction_sets(probs: Float[np.ndarray, "N K"], level: float) -> Bool[np.ndarray, "N K"]:
    """Return each row's smallest set of classes with probability `level`. Ties all enter."""
    ordered = -np.sort(-probs, axis=1)
    last = (np.cumsum(ordered, axis=1)[:, :-1] < level - 1e-12).sum(axis=1)
    return probs >= np.take_along_axis(ordered, last[:, None], axis=1) - 1e-12
