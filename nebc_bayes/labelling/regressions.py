"""What a linear regression does not know, on the texts' topics or on the graph's spectrum.

Its covariance has a closed form that depends on which rows are labelled, and not on their classes.
So it serves before there is a model. It also serves for short texts after there is one, because a
base's few draws blur how their many topics vary together.
"""

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import unit_rows
from nebc_bayes.bases.experts.linear import topics, word_columns
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.layout import NUM_MODES, directions
from nebc_bayes.labelling.optimal_design import Unknown

_NUM_TOPICS = 100
_TOPIC_POWER = 6.0  # of the singular values, which picks out the broad topics
# A label's variance, where a row's score has variance 1.
_TOPIC_NOISE, _GRAPH_NOISE = 0.3, 0.1
_INTERCEPT = 0.5  # its standard deviation; without one, two groups would determine a third
# For each scale of the graph: the `cutoff` of its directions, and the power of a group's size that
# divides its rows' weights. At a power of 1, all groups would weigh the same.
_SCALES = ((0.1, 0.8), (1.0, 0.0))


@one_blas_thread()
def on_topics(
    X: Matrix, candidates: Int[np.ndarray, " R"], labelled: Int[np.ndarray, " L"]
) -> Unknown | None:
    """Return None unless the rows are mostly words."""
    words = word_columns(X)
    if words is None or (view := topics(X, words, _TOPIC_POWER, _NUM_TOPICS)) is None:
        return None
    axes = view.axes * view.emphasis
    new, known = (unit_rows(X[rows][:, view.columns] @ axes) for rows in (candidates, labelled))
    ones = np.ones(len(new))
    return Unknown(_spread(new, known, _TOPIC_NOISE), _TOPIC_NOISE * ones, ones)


@one_blas_thread()
def on_spectrum(
    graph: Graph, candidates: Int[np.ndarray, " R"], labelled: Int[np.ndarray, " L"]
) -> list[Unknown]:
    """Return a coarse regression, in which a small group that stands apart counts, and a fine."""
    spectrum = graph.spectrum(NUM_MODES)
    degree, unknowns = graph.affinity.sum(axis=1), []
    # An outlier has the direction of the group that it hangs on to, but need not share its class.
    typicality = np.clip(degree[candidates] / (np.median(degree) + 1e-300), 1e-6, 1)
    for cutoff, power in _SCALES:
        features = directions(spectrum, cutoff)
        new = features[candidates]
        sizes = (new * (new @ (new.T @ new))).sum(axis=1)  # how many rows resemble each one
        features = np.pad(features, [(0, 0), (0, 1)], constant_values=_INTERCEPT)
        spread = _spread(features[candidates], features[labelled], _GRAPH_NOISE)
        unknowns.append(Unknown(spread, _GRAPH_NOISE / typicality, np.maximum(sizes, 1) ** -power))
    return unknowns


def _spread(
    new: Float[np.ndarray, "R S"], known: Float[np.ndarray, "L S"], noise: float
) -> Float[np.ndarray, "S R"]:
    """Return a root of the new rows' covariance, under standard normal coefficients."""
    root = la.cholesky(np.eye(new.shape[1]) + known.T @ known / noise, lower=True)
    return la.solve_triangular(root, new.T, lower=True)
