"""Class probabilities from the classes' descriptions alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from nebc_bayes._types import Matrix


class ZeroShot(NamedTuple):
    """A `prior_proba` that follows from the features, so that new rows need not bring it."""

    classes: np.ndarray
    weights: Float[np.ndarray, "features K"]  # the descriptions' vectors, scaled

    def __call__(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        return softmax(X @ self.weights, axis=1)
