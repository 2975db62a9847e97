"""The default base with `prior_proba`, which the rows' features improve before any label does.

The given probabilities P are one expert, and what they teach the features is another. Where the
rows are texts or pictures, P first finds the classes' clusters, as spherical k-means would.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import softmax
from sklearn.preprocessing import normalize

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix
from nebc_bayes.bases.experts.expert import Task
from nebc_bayes.bases.experts.panel import outside_expert
from nebc_bayes.bases.protocol import Data
from nebc_bayes.bases.softmax import Normal
from nebc_bayes.bases.stack import FittedStack, Stack
from nebc_bayes.bases.taught import pool_with_sources, taught_expert, trust_in
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.observations.record import Beliefs

_ROUNDS, _STEPS = 10, 8  # of k-means, and of each walk
_GAMMA = 0.5
_GIVEN = 0.35  # the weight of P's z-scores beside those of the cosines with the clusters' means
_SHARPNESS = 2.0  # on those z-scores, for the beliefs that teach
# The weights of the taught expert and of P, without clusters and with. Clusters already hold P.
_WEIGHTS, _WEIGHTS_WITH_CLUSTERS = (0.75, 1.0), (1.5, 0.3)
_WEIGHT_SD = 0.35


class SelfTraining(NamedTuple):
    stack: Stack

    @one_blas_thread()
    def fit(
        self, data: Data, y: Int[np.ndarray, " N"], *, num_classes: int, num_draws: int, seed: int
    ) -> FittedStack:
        assert data.prior_proba is not None
        given, beliefs, weights = outside_expert(data.prior_proba), data.prior_proba, _WEIGHTS
        task = Task(data._replace(prior_proba=None), y, num_classes, self.stack.constants)
        if (vectors := _unit_vectors(data)) is not None:
            step, weights = transition_matrix(data.graph.affinity), _WEIGHTS_WITH_CLUSTERS
            beliefs = _clustered(given.log_link(given.outputs), vectors, step)
        taught = taught_expert(task, beliefs, np.arange(len(y)))
        named = {"taught by prior_proba": taught, "prior_proba": given}
        prior = Normal(np.array(weights), np.eye(2) / _WEIGHT_SD**2)
        trust = trust_in(beliefs, y)
        return pool_with_sources(self.stack, task, named, prior, trust, num_draws, seed)


def _unit_vectors(data: Data) -> Matrix | None:
    """Return the columns that are compared by cosine. In others, a class is seldom one cluster."""
    if data.points is None:
        return None
    if spans := tuple(data.vector_columns.values()):
        return data.points[:, np.r_[spans]]
    return data.points if np.allclose((data.points**2).sum(axis=1), 1, atol=1e-3) else None


def _clustered(scores: Float[np.ndarray, "N K"], vectors: Matrix, step: sp.csr_array) -> Beliefs:
    """Alternate between each class's mean direction and the rows' classes, along the walk."""

    def walked(start: np.ndarray) -> np.ndarray:
        values = start
        for _ in range(_STEPS):
            values = (1 - _GAMMA) * start + _GAMMA * (step @ values)
        return values

    center, given = vectors.mean(axis=0), _z_scores(scores - scores.mean(axis=0))
    lengths = (vectors**2).sum(axis=1) - 2 * vectors @ center + center @ center
    lengths, logits = np.sqrt(lengths.clip(1e-12))[:, None], _SHARPNESS * walked(given)
    for _ in range(_ROUNDS):
        # The vectors are centred only in these products, as they may be sparse.
        weights = softmax(logits, axis=1) ** 2 / lengths
        means = normalize(weights.T @ vectors - np.outer(weights.sum(axis=0), center))
        cosines = (vectors @ means.T - means @ center) / lengths
        logits = walked(_z_scores(cosines) + _GIVEN * given)
    return softmax(_SHARPNESS * logits, axis=1)


def _z_scores(scores: Float[np.ndarray, "N K"]) -> Float[np.ndarray, "N K"]:
    scores = scores - scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() + 1e-6)
