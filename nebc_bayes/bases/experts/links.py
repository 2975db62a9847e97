"""The links expert: nodes are alike if they link to the same nodes, whether or not to each other.

It reads a node's links as the words of a text. That finds the two sides of a network in which
linked nodes differ, which the graph's smooth modes cannot.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.linear import Plane, features_of, fit_plane
from nebc_bayes.bases.experts.projections import topics
from nebc_bayes.bases.protocol import NewRows

_NUM_TOPICS = 64


class LinkPlane(NamedTuple):
    plane: Plane

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.plane.at(new_rows.attachment.transition)


def links_expert(task: Task, step: sp.csr_array) -> Expert | None:
    coordinates = topics(step, np.arange(step.shape[1]), task.constants.topic_power, _NUM_TOPICS)
    if coordinates is None:
        return None
    fit = fit_plane(task, coordinates, features_of(step, coordinates))
    extension = LinkPlane(Plane(coordinates, fit.weights.astype(np.float32)))
    return task.expert("links", fit, extension)._replace(uses_graph=True)
