"""The experts for a given network. Each holds nodes to be alike in its own way.

- `neighbors`: a plane through TX, the mean features of a node's neighbours. A node's own features
  play no part, so it also serves where linked nodes differ.
- `diffused`: a plane through BX, the features smoothed over the network. This walk may also stay
  where it is, as if each node had one more link, to itself.
- `links`: nodes are alike if they link to the same nodes, whether or not to each other. It reads a
  node's links as the words of a text, and so finds the two sides of a network whose linked nodes
  differ, which the graph's smooth modes cannot.
- `degree`: hubs, the nodes around them and isolated nodes may be classes apart.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._reuse import reusable
from nebc_bayes.bases.experts.expert import Expert, Extension, Task
from nebc_bayes.bases.experts.linear import Coordinates, Plane, features_of, fit_plane, topics
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import Regression, Regressors, block_profiles, with_constant
from nebc_bayes.graph.affinity import normalize_rows

_NUM_STEPS = 16  # of the diffusion
_NUM_TOPICS = 64  # of the links


class NeighborMean(NamedTuple):
    votes: Float[np.ndarray, "N K"]  # what each node adds to its neighbours' outputs
    intercept: Float[np.ndarray, " K"]

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return new_rows.attachment.transition @ self.votes + self.intercept


class Diffusion(NamedTuple):
    """A new node's walk ends on itself, or goes on as one of its neighbours' does."""

    plane: Plane
    outputs: Float[np.ndarray, "N K"]
    gamma: float

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        step = new_rows.attachment.transition
        leaves = _leaving(step, self.gamma)
        return (1 - leaves) * self.plane(new_rows) + leaves * (step @ self.outputs)


class LinkPlane(NamedTuple):
    plane: Plane

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.plane.at(new_rows.attachment.transition)


class Degrees(NamedTuple):
    """Features of a node: its standardised log degree, a bend of that, and its neighbours' mean."""

    center: float
    scale: float
    fitted: Float[np.ndarray, " N"]

    def __call__(self, step: sp.csr_array) -> Float[np.ndarray, "n 4"]:
        own = ((_log_degree(step) - self.center) / self.scale).clip(-3, 3)
        return with_constant(np.column_stack([own, np.abs(own) - 0.8, step @ self.fitted]) / 1.5)


class DegreePlane(NamedTuple):
    degrees: Degrees
    weights: Float[np.ndarray, "4 K"]

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.degrees(new_rows.attachment.transition) @ self.weights


def feature_experts(task: Task, coordinates: Coordinates) -> dict[str, Expert]:
    """Return `diffused` and `neighbors`, on one block of the nodes' features."""
    own = features_of(task.points, coordinates)(np.arange(len(task.y)))[:, :-1]
    step = normalize_rows(task.data.graph.affinity).astype(np.float32)
    gamma = task.constants.diffusion
    diffused, weights = _fit_averaged(task, coordinates, _diffuse(own, step, gamma))
    diffusion = Diffusion(Plane(coordinates, weights), diffused.outputs, gamma)
    neighbors, weights = _fit_averaged(task, coordinates, step @ own)
    mean = NeighborMean(own @ weights[:-1], weights[-1])
    return _experts(task, diffused=(diffused, diffusion), neighbors=(neighbors, mean))


def link_experts(task: Task) -> dict[str, Expert]:
    """Return `links` and `degree`, or neither if the network has no link."""
    step = normalize_rows(task.data.graph.affinity)
    coordinates = topics(step, np.arange(step.shape[1]), task.constants.topic_power, _NUM_TOPICS)
    if coordinates is None:
        return {}
    links = fit_plane(task, coordinates, features_of(step, coordinates))
    plane = LinkPlane(Plane(coordinates, links.weights.astype(np.float32)))
    logs = _log_degree(step)
    center, scale = float(logs.mean()), max(float(logs.std()), 0.3)
    degrees = Degrees(center, scale, ((logs - center) / scale).clip(-3, 3).astype(np.float32))
    regressors = Regressors(degrees(step).__getitem__, block_profiles([3, 1]), task.medians(1, 1))
    fit = task.regress(regressors)
    return _experts(task, links=(links, plane), degree=(fit, DegreePlane(degrees, fit.weights)))


def _experts(task: Task, **fits: tuple[Regression, Extension]) -> dict[str, Expert]:
    return {kind: task.expert(kind, *fit)._replace(uses_graph=True) for kind, fit in fits.items()}


def _fit_averaged(
    task: Task, coordinates: Coordinates, averaged: Float[np.ndarray, "N D"]
) -> tuple[Regression, Float[np.ndarray, "D+1 K"]]:
    """Regress on averaged coordinates, stretched back to their length. Return weights on them."""
    stretch = np.ones(averaged.shape[1] + 1, np.float32)
    squares = np.einsum("nd,nd->d", averaged, averaged) / len(averaged)
    for block in coordinates.profiles > 0:
        stretch[:-1][block] = max(squares[block].sum(), 1e-12) ** -0.5
    fit = fit_plane(task, coordinates, lambda rows: with_constant(averaged[rows]) * stretch)
    return fit, (stretch[:, None] * fit.weights).astype(np.float32)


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


def _log_degree(step: sp.csr_array) -> np.ndarray:
    return np.log1p(np.diff(step.indptr))
