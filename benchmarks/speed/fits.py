"""Whole fits, from features to labels. Each call starts from a new estimator, with no graph."""

import faiss  # noqa: F401  (imported here so that no timing includes an import)
import numpy as np

import nebc_bayes as nb


def default_fit(X, y):
    return nb.DDDClassifier().fit(X, y).transduction_


def curved_clusters(size):
    """Return ten overlapping classes on an 8-dimensional surface in 50 dimensions."""
    rng, truth = np.random.default_rng(0), np.arange(size) % 10
    centers, directions = 1.5 * rng.standard_normal((10, 8)), rng.standard_normal((8, 50)) / 6
    return np.sin((centers[truth] + rng.standard_normal((size, 8))) @ directions), truth


def synthetic_fit(size):
    """Return the accuracy of a default fit with 5 labels per class."""
    X, truth = curved_clusters(size)
    return np.mean(default_fit(X, np.where(np.arange(size) < 50, truth, -1)) == truth)
