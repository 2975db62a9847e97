"""The peers' whole fits. Their process must not load faiss, which slows scikit-learn's search."""

import sys

import annoy  # noqa: F401  (imported here so that no timing includes an import)
from sklearn.semi_supervised import LabelSpreading

from benchmarks.peers import peer_graph, poisson_scores


def graph_and_poisson(X, y):
    return poisson_scores(peer_graph(X), y).argmax(axis=1)


def label_spreading(X, y):
    if "faiss" in sys.modules:
        raise RuntimeError("faiss is loaded, which would make this timing unfair.")
    return LabelSpreading(kernel="knn").fit(X, y).transduction_
