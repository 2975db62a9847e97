"""Coordinates for a graph's nodes, in which its groups stand apart."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.preprocessing import normalize

from nebc_bayes.graph.affinity import without_diagonal
from nebc_bayes.graph.ordering import local_ordering
from nebc_bayes.graph.spectrum import Spectrum, lowest_modes

NUM_MODES = 64


def directions(spectrum: Spectrum, cutoff: float) -> Float[np.ndarray, "N M"]:
    """Return rows of length 1, whose inner products are a Matérn kernel on the graph.

    Modes fade beyond an eigenvalue of `cutoff` times the eleventh.
    """
    values, vectors = spectrum.values, spectrum.vectors
    scale = cutoff * max(values[min(10, len(values) - 1)], 1e-3)
    return normalize((vectors - vectors.mean(axis=0)) * (1 + values / scale) ** -1.5)


def layout(weights: sp.csr_array, nodes: Int[np.ndarray, " n"]) -> Float[np.ndarray, "n 2"]:
    """Place some nodes by t-SNE on their spectral directions, where an outlier has no leverage."""
    from sklearn.manifold import TSNE

    weights = without_diagonal(weights)
    count = min(NUM_MODES, max(weights.shape[0] // 4, 3))
    points = directions(lowest_modes(weights, count, local_ordering(weights)), 1.0)[nodes]
    # Equal points would stay on top of one another.
    points = points + np.random.default_rng(0).normal(0, 0.025, points.shape)
    perplexity = min(30.0, (len(nodes) - 1) / 3)
    embedding = TSNE(perplexity=perplexity, max_iter=350, angle=0.8, random_state=0)
    return embedding.fit_transform(points)
