"""The peers, as their own libraries run them. Each maps labels with -1 to (N, K) scores."""

import warnings

import graphlearning as gl
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading


def _normalized(scores):
    """Rows of zeros, which LabelSpreading leaves where no label arrives, become uniform."""
    scores = np.maximum(np.nan_to_num(scores), 0) + 1e-300
    return scores / scores.sum(axis=1, keepdims=True)


def peer_graph(X):
    """Build graphlearning's graph. Among many copies of a row its weights are 0/0, and become 1."""
    with np.errstate(invalid="ignore"):
        W = gl.weightmatrix.knn(X, 10)
    W.data = np.nan_to_num(W.data, nan=1.0)
    return W


def poisson_scores(W, y):
    rows = np.flatnonzero(y >= 0)
    return gl.ssl.poisson(W, solver="gradient_descent").fit(rows, y[rows])


def peer_predictions(X, W, y):
    """Return each peer's probabilities. Poisson learning has none, and gives scores."""
    rows = np.flatnonzero(y >= 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logistic = LogisticRegression(max_iter=1000).fit(X[rows], y[rows])
        spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(X, y)
        laplace = np.maximum(gl.ssl.laplace(W).fit(rows, y[rows]), 0)
        poisson = poisson_scores(W, y)
    masses = np.bincount(y[rows]) / np.maximum(laplace[y < 0].sum(axis=0), 1e-300)
    return {
        "logistic": logistic.predict_proba(X),
        "spreading": _normalized(spreading.label_distributions_),
        "laplace": _normalized(laplace),
        "laplace_cmn": _normalized(laplace * masses),
        "poisson": poisson,
    }
