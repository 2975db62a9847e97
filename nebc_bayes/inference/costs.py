"""Which class to predict, when errors differ in what they cost."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import check_sorted


def decide(probs: Float[np.ndarray, "n K"], costs: np.ndarray | None) -> Int[np.ndarray, " n"]:
    """Return the class of least expected cost. With no costs that is the likeliest."""
    return probs.argmax(axis=1) if costs is None else (probs @ costs).argmin(axis=1)


def read_costs(costs: ArrayLike | None, classes: np.ndarray) -> Float[np.ndarray, "K K"] | None:
    if costs is None:
        return None
    if isinstance(costs, dict | pd.DataFrame):
        table = pd.DataFrame(costs).T if isinstance(costs, dict) else costs
        costs = table.reindex(index=classes, columns=classes)
    else:
        check_sorted(classes, "costs", "a DataFrame with the classes as its index and columns")
    values = np.asarray(costs, float)
    shaped = values.shape == (len(classes),) * 2 and np.isfinite(values).all()
    if not shaped or (values + np.diag([np.inf] * len(classes)) <= np.diag(values)[:, None]).any():
        raise ValueError(
            f"costs must have a row for each true class of {classes[:8].tolist()} and a column for "
            f"each predicted one. Every error must cost more than the right answer. Got\n{costs}"
        )
    return values
