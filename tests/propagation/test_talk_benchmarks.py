"""The comparators that the talks' experiments rest on, against independent versions."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks.talks import comparators
from benchmarks.talks.tabular import finite_walks
from nebc_bayes import walk_matrix
from nebc_bayes.graph.build import build_graph
from tests.propagation.graphs import blobs, connected_graph


def test_the_benchmarks_finite_walk_is_the_librarys():
    W = csr_array(connected_graph(15, directed=True))
    assert_allclose(finite_walks(W, [0.9], 7)[0], walk_matrix(W, 0.9, steps=7), atol=1e-12)


def test_logistic_baseline_matches_scikit_learn():
    X, _, y = blobs()
    design = np.column_stack([X, np.ones(len(X))])
    theirs = LogisticRegression(fit_intercept=False, tol=1e-10).fit(design[y >= 0], y[y >= 0])
    ours = comparators.logistic_regression(X, y, None)
    assert_allclose(ours, theirs.decision_function(design), atol=1e-4)


def test_transductive_svm_is_the_svm_of_its_own_labels_and_finds_the_gap():
    X, truth, _ = blobs()
    X, y = X - X.mean(axis=0), np.full(40, -1)
    X[[0, 20]], y[[0, 20]] = [[-3, 1], [3, -1]], [0, 1]  # alone they suggest another boundary
    assert LinearSVC().fit(X[y >= 0], y[y >= 0]).score(X, truth) < 1
    cost = np.where(y >= 0, 1, 2 / 38)
    theirs = LinearSVC(C=0.5, tol=1e-10).fit(X, truth, sample_weight=cost)
    assert_allclose(
        comparators.transductive_svm(X, y, None), theirs.decision_function(X), atol=1e-4
    )


def test_graph_comparators_follow_two_bands():
    X = np.column_stack([np.tile(np.linspace(-4, 4, 40), 2), np.repeat([-1.0, 1.0], 40)])
    truth, y, graph = np.repeat([0, 1], 40), np.full(80, -1), build_graph(X)
    y[[10, 70]] = 0, 1
    walk = comparators.lazy_walk(graph.affinity)
    assert_array_equal(comparators.markov_walk(X, y, X + 0.01, walk) > 0, truth)
    smooth = comparators.logistic_random_field(X, y, None, graph)
    plain = comparators.logistic_regression(X, y, None)
    assert np.ptp(smooth[:40]) < np.ptp(plain[:40])
