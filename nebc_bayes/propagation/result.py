"""What the methods that spread labels over a graph return."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Propagation(NamedTuple):
    """Class probabilities of every row, and whether they are within `tol` of the exact ones."""

    proba: Float[np.ndarray, "N K"]
    converged: bool
    n_iter: int  # a direct solve counts as 1


def complete_rows(
    partial: Float[np.ndarray, "n K"], remainder: Float[np.ndarray, " K"]
) -> Float[np.ndarray, "n K"]:
    """Make each row a distribution, sharing out what it lacks as `remainder` says."""
    rows = partial + np.maximum(1 - partial.sum(axis=1, keepdims=True), 0) * remainder
    return rows / rows.sum(axis=1, keepdims=True)
