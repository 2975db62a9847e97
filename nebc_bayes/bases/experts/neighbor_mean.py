"""The neighbours expert: a plane through TX, the mean features of a node's neighbours.

A node's own features play no part, so it serves where linked nodes differ as well.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.linear import fit_plane
from nebc_bayes.bases.experts.projections import Coordinates
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import Regression, with_constant


class NeighborMean(NamedTuple):
    votes: Float[np.ndarray, "N K"]  # what each node adds to its neighbours' outputs
    intercept: Float[np.ndarray, " K"]

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return new_rows.attachment.transition @ self.votes + self.intercept


def neighbors_expert(
    task: Task, coordinates: Coordinates, own: Float[np.ndarray, "N D"], step: sp.csr_array
) -> Expert:
    fit, weights = fit_averaged(task, coordinates, step @ own)
    extension = NeighborMean(own @ weights[:-1], weights[-1])
    return task.expert("neighbors", fit, extension)._replace(uses_graph=True)


def fit_averaged(
    task: Task, coordinates: Coordinates, averaged: Float[np.ndarray, "N D"]
) -> tuple[Regression, Float[np.ndarray, "D+1 K"]]:
    """Regress on averaged coordinates, stretched back to their length. Return weights on them."""
    stretch = np.ones(averaged.shape[1] + 1, np.float32)
    squares = np.einsum("nd,nd->d", averaged, averaged) / len(averaged)
    for block in coordinates.profiles > 0:
        stretch[:-1][block] = max(squares[block].sum(), 1e-12) ** -0.5
    fit = fit_plane(task, coordinates, lambda rows: with_constant(averaged[rows]) * stretch)
    return fit, (stretch[:, None] * fit.weights).astype(np.float32)
