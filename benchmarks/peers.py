"""The peers, as their own libraries run them. Each maps labels with -1 to (N, K) scores."""

import warnings

import graphlearning as gl
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from benchmarks.data import keep_labels
from benchmarks.kept import kept
from benchmarks.metrics import accuracy, scores


def _normalized(scores):
    """Rows of zeros, which LabelSpreading leaves where no label arrives, become uniform."""
    scores = np.maximum(np.nan_to_num(scores), 0) + 1e-300
    return scores / scores.sum(axis=1, keepdims=True)


@kept("graphlearning")
def peer_graph(X):
    """Build graphlearning's graph. Among many copies of a row its weights are 0/0, and become 1."""
    with np.errstate(invalid="ignore"):
        W = gl.weightmatrix.knn(X, 10)
    W.data = np.nan_to_num(W.data, nan=1.0)
    return W


def poisson_scores(W, y):
    rows = np.flatnonzero(y >= 0)
    return gl.ssl.poisson(W, solver="gradient_descent").fit(rows, y[rows])


def _supervised(model, X, y, uniform=0.0):
    """A share of the uniform law keeps the trees' zeros from an infinite log loss."""
    probs = np.full((len(y), y.max() + 1), uniform / (y.max() + 1))
    model.fit(X[y >= 0], y[y >= 0])
    probs[:, model.classes_] += (1 - uniform) * model.predict_proba(X)
    return probs


def logistic(X, W, y):
    return _supervised(LogisticRegression(max_iter=1000), X, y)


def forest(X, W, y):
    return _supervised(RandomForestClassifier(100, random_state=0), X, y, 0.02)


def boosting(X, W, y):
    """The default leaf of 20 rows would allow no split among a few labels."""
    leaf = int(np.clip((y >= 0).sum() // 20, 1, 20))
    model = HistGradientBoostingClassifier(min_samples_leaf=leaf, random_state=0)
    return _supervised(model, X, y, 0.02)


def spreading(X, W, y):
    model = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(X, y)
    return _normalized(model.label_distributions_)


def laplace(X, W, y):
    return _normalized(gl.ssl.laplace(W).fit(np.flatnonzero(y >= 0), y[y >= 0]))


def laplace_by_mass(X, W, y):
    probs = laplace(X, W, y)
    return _normalized(probs * np.bincount(y[y >= 0]) / probs[y < 0].sum(axis=0))


LOGISTIC, FOREST, BOOSTING = "Logistic regression", "Random forest", "Gradient boosting"
BY_MASS, POISSON = "Laplace, class mass normalised", "graphlearning Poisson"
PEERS = {
    LOGISTIC: logistic,
    FOREST: forest,
    BOOSTING: boosting,
    BY_MASS: laplace_by_mass,
    "graphlearning Laplace": laplace,
    "scikit-learn LabelSpreading": spreading,
    POISSON: lambda X, W, y: poisson_scores(W, y),  # scores, which are not probabilities
}


@kept("scikit-learn", "graphlearning")
def peer_scores(peer, X, W, y, splits):
    """Return the peer's scores on each (cell, labelled rows, scored rows)."""
    found = []
    for _, labelled, scored in splits:
        with warnings.catch_warnings(action="ignore"):
            probs = PEERS[peer](X, W, keep_labels(y, labelled))[scored]
        only_accuracy = {"accuracy": accuracy(probs, y[scored])}
        found.append(only_accuracy if peer == POISSON else scores(probs, y[scored]))
    return found
