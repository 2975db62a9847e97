import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from nebc_bayes.estimators.point_classifiers import LabelIterationClassifier
from nebc_bayes.propagation import label_iteration
from tests.propagation.graphs import blobs, connected_graph, expander, first_labels

W, Y = connected_graph(12), first_labels(12, [0, 1, 1])


def test_classifies_fitted_and_new_rows():
    X, truth, y = blobs(classes=3)
    model = pickle.loads(pickle.dumps(LabelIterationClassifier().fit(X, y)))
    assert model.converged_
    assert_array_equal(model.transduction_, truth)
    assert_array_equal(model.predict(X + 0.01), truth)


@pytest.mark.parametrize("proportions", [None, {0: 0.6, 1: 0.4}])
def test_the_last_iterate_is_the_fit_except_that_labels_are_kept(proportions):
    model = LabelIterationClassifier(
        gamma=0.7, steps=3, class_proportions=proportions, graph="precomputed"
    ).fit(W, Y)
    first, *_, last = model.iterates(3)
    assert (model.converged_, model.n_iter_) == (False, 3)
    assert_allclose(model.label_distributions_[3:], last[3:])
    assert_array_equal(model.label_distributions_[:3], np.eye(2)[Y[:3]])
    assert (first[1, 1] == 1) == (proportions is None)


def test_a_new_row_is_answered_as_a_node_that_nothing_points_to():
    edges = np.random.default_rng(0).random((1, 12))
    enlarged = np.pad(np.vstack([W, edges]), ((0, 0), (0, 1)))
    model = LabelIterationClassifier(graph="precomputed").fit(W, Y)
    assert_allclose(model.predict_proba(edges), label_iteration(enlarged, [*Y, -1]).proba[-1:])


def test_a_solver_that_stops_early_warns():
    model = LabelIterationClassifier(graph="precomputed", max_iter=5)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(expander(8_000), first_labels(8_000, [0, 1] * 500))
    assert (model.converged_, model.n_iter_) == (False, 5)


def test_iterates_need_a_fit():
    with pytest.raises(NotFittedError):
        LabelIterationClassifier().iterates(3)
