"""The diffused expert: a plane through BX, a node's features smoothed over the network.

The walk behind this B may also stay where it is, as if each node had one more link, to itself.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._reuse import reusable
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.linear import Plane
from nebc_bayes.bases.experts.neighbor_mean import fit_averaged
from nebc_bayes.bases.experts.projections import Coordinates
from nebc_bayes.bases.protocol import NewRows

_NUM_STEPS = 16


class Diffusion(NamedTuple):
    """A new node's walk ends on itself, or goes on as one of its neighbours' does."""

    plane: Plane
    outputs: Float[np.ndarray, "N K"]
    gamma: float

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        step = new_rows.attachment.transition
        leaves = _leaving(step, self.gamma)
        return (1 - leaves) * self.plane(new_rows) + leaves * (step @ self.outputs)


def diffused_expert(
    task: Task, coordinates: Coordinates, own: Float[np.ndarray, "N D"], step: sp.csr_array
) -> Expert:
    gamma = task.constants.diffusion
    fit, weights = fit_averaged(task, coordinates, _diffuse(own, step, gamma))
    extension = Diffusion(Plane(coordinates, weights), fit.outputs, gamma)
    return task.expert("diffused", fit, extension)._replace(uses_graph=True)


@reusable
def _diffuse(own: np.ndarray, step: sp.csr_array, gamma: float) -> Float[np.ndarray, "N D"]:
    leaves = _leaving(step, gamma).astype(np.float32)
    onward, staying, smooth = sp.diags_array(leaves[:, 0]) @ step, (1 - leaves) * own, own
    for _ in range(_NUM_STEPS):
        smooth = onward @ smooth
        smooth += staying
    return smooth


def _leaving(step: sp.csr_array, gamma: float) -> Float[np.ndarray, "n 1"]:
    """Return the chance that a walk leaves each node before it ends."""
    links = np.diff(step.indptr)[:, None]
    return gamma * links / (links + 1 - gamma)
