"""The methods that the parametric NeBC is compared with, for two classes.

Each is written from the method's definition, and has fixed settings where its authors tuned
theirs. Each takes the training rows X with labels y (-1 for none) and returns scores of the rows
`queries`, positive for class 1. Where `queries` is None it scores the rows of X.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from nebc_bayes.propagation import harmonic_function, laplacian

RIDGE = 1.0  # of every linear model in the comparison, on z-scores
WALK_STEPS = 100


def logistic_regression(X, y, queries):
    """The supervised baseline, which ignores the unlabelled rows."""
    return _linear_scores(X, queries, _fit_logistic(X, y, RIDGE * np.eye(X.shape[1] + 1)))


def gaussian_random_field(X, y, queries, graph):
    """The harmonic function of Zhu, Ghahramani and Lafferty (2003), thresholded at 1/2.

    It runs on the 10-nearest-neighbour graph, without class mass normalisation or learned scales.
    The method is transductive: a new row here gets the average of its neighbours.
    """
    scores = harmonic_function(graph.affinity, y).proba[:, 1] - 0.5
    return scores if queries is None else graph.attach(queries).transition @ scores


def logistic_random_field(X, y, queries, graph):
    """Logistic regression under a prior that favours smooth scores (Krishnapuram et al., 2005).

    The prior's precision is the ridge plus X'LX on the 10-nearest-neighbour graph, with L scaled to
    a total degree of 1 per label. The original learns both weights by EM, and adds co-training and
    active learning.
    """
    L = laplacian(graph.affinity)
    design = _with_intercept(X)
    smoothness = design.T @ (L @ design) * (y >= 0).sum() / L.diagonal().sum()
    precision = RIDGE * np.eye(design.shape[1]) + smoothness
    return _linear_scores(X, queries, _fit_logistic(X, y, precision))


def markov_walk(X, y, queries, walk):
    """Szummer and Jaakkola's (2002) walk: a row's class is that of where a walk to it began.

    `walk` comes from `lazy_walk`. Each start's class probabilities are fitted by EM, where the
    original also offers maximum margin. The method is transductive: a new row here gets the score
    of its nearest training row.
    """
    start_given_end = (walk / walk.sum(axis=0)).T
    rows, positive = start_given_end[y >= 0], y[y >= 0] == 1
    probs = np.full((len(y), 2), 0.5)
    for _ in range(50):
        likelihood = np.where(positive, rows @ probs[:, 1], rows @ probs[:, 0])
        counts = probs * (rows.T @ (np.column_stack([~positive, positive]) / likelihood[:, None]))
        totals = counts.sum(axis=1, keepdims=True)
        probs = np.divide(counts, totals, out=probs, where=totals > 0)
    scores = start_given_end @ (probs[:, 1] - probs[:, 0])
    return scores if queries is None else scores[cdist(queries, X).argmin(axis=1)]


def lazy_walk(W):
    """Return the walk of 100 steps on equation (1) with its w_ii = 1 kept.

    The weights are the talk's, where the original has one width and only the nearest neighbours.
    """
    weights = W.toarray() + np.eye(W.shape[0])
    return matrix_power(weights / weights.sum(axis=1, keepdims=True), WALK_STEPS)


def matrix_power(matrix, power):
    """Raise by squaring. Entries below 1e-100 are dropped, as subnormal products are very slow."""
    matrix = np.where(matrix > 1e-100, matrix, 0)
    if power == 1:
        return matrix
    half = matrix_power(matrix @ matrix, power // 2)
    return half @ matrix if power % 2 else half


def transductive_svm(X, y, queries):
    """A linear transductive SVM, by Joachims's (1999) label switching.

    The unlabelled rows get labels in the proportion of the real ones. Their cost rises in stages to
    a total equal to that of the labelled rows, and pairs are swapped while that lowers the loss.
    Unlike the original it uses the squared hinge, penalises the intercept and swaps many pairs at
    once.
    """
    design, unlabelled = _with_intercept(X), np.flatnonzero(y < 0)
    signs, cost = 2.0 * y - 1, (y >= 0).astype(float)
    weights = _fit_svm(design, signs, cost, np.zeros(design.shape[1]))
    ranked = unlabelled[np.argsort(-design[unlabelled] @ weights)]
    signs[ranked] = np.where(np.arange(len(ranked)) < y[y >= 0].mean() * len(ranked), 1, -1)
    for share in np.geomspace(1e-3, 1, 7):
        cost[unlabelled] = share * (y >= 0).sum() / len(unlabelled)
        while True:
            weights = _fit_svm(design, signs, cost, weights)
            scores = design @ weights
            ranked = unlabelled[np.argsort(scores[unlabelled])]
            low, high = ranked[signs[ranked] > 0], ranked[signs[ranked] < 0][::-1]
            pairs = min(len(low), len(high))
            wrong = np.flatnonzero(scores[low[:pairs]] < scores[high[:pairs]] - 1e-9)
            if wrong.size == 0:
                break
            signs[low[wrong]], signs[high[wrong]] = -1, 1
    return _linear_scores(X, queries, weights)


def _with_intercept(X):
    return np.column_stack([X, np.ones(len(X))])


def _linear_scores(X, queries, weights):
    return _with_intercept(X if queries is None else queries) @ weights


def _fit_logistic(X, y, precision):
    design, signs = _with_intercept(X[y >= 0]), 2.0 * y[y >= 0] - 1

    def loss(margins):
        miss = expit(-margins)
        return np.logaddexp(0, -margins), -miss, miss * (1 - miss)

    return _newton(design * signs[:, None], loss, precision, np.zeros(len(precision)))


def _fit_svm(design, signs, cost, start):
    def loss(margins):
        slack = np.maximum(1 - margins, 0)
        return cost * slack**2 / 2, -cost * slack, cost * (slack > 0)

    return _newton(design * signs[:, None], loss, RIDGE * np.eye(len(start)), start)


def _newton(rows, loss, precision, weights):
    """Minimise Σ loss(rows @ w) + w'Pw / 2. `loss` gives its values and first two derivatives."""

    def objective(w):
        return loss(rows @ w)[0].sum() + w @ precision @ w / 2

    while True:
        values, slope, curvature = loss(rows @ weights)
        gradient = rows.T @ slope + precision @ weights
        step = np.linalg.solve((rows.T * curvature) @ rows + precision, gradient)
        if step @ gradient < 1e-10:
            return weights
        current = values.sum() + weights @ precision @ weights / 2
        while objective(weights - step) > current - 1e-4 * step @ gradient:
            step /= 2
        weights = weights - step
