"""A flat picture of a graph, in which its groups stand apart."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.manifold import TSNE

from nebc_bayes.graph.affinity import without_diagonal
from nebc_bayes.graph.ordering import local_ordering
from nebc_bayes.graph.spectrum import lowest_modes
from nebc_bayes.graph.starters import NUM_MODES, directions


def layout(weights: sp.csr_array, nodes: Int[np.ndarray, " n"]) -> Float[np.ndarray, "n 2"]:
    """Place some nodes by t-SNE on their spectral directions, where an outlier has no leverage."""
    weights = without_diagonal(weights)
    count = min(NUM_MODES, max(weights.shape[0] // 4, 3))
    points = directions(lowest_modes(weights, count, local_ordering(weights)), 1.0)[nodes]
    # Equal points would stay on top of one another.
    points = points + np.random.default_rng(0).normal(0, 0.025, points.shape)
    perplexity = min(30.0, (len(nodes) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=350, angle=0.8, random_state=0).fit_transform(
        points
    )
