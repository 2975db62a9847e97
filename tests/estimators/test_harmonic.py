import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes import DataWarning
from nebc_bayes.estimators.point_classifiers import HarmonicClassifier
from tests.propagation.graphs import blobs, ends, expander, first_labels, path


@pytest.mark.parametrize("method", ["solve", "iterate"])
def test_classifies_fitted_and_new_rows(method):
    X, truth, y = blobs(classes=3)
    model = pickle.loads(pickle.dumps(HarmonicClassifier(method=method).fit(X, y)))
    assert model.converged_
    assert (model.n_iter_ == 1) == (method == "solve")
    assert_array_equal(model.transduction_, truth)
    assert_array_equal(model.predict(X + 0.01), truth)


def test_a_new_row_is_the_average_of_its_neighbours():
    model = HarmonicClassifier(graph="precomputed").fit(path(5), ends(5))
    assert_allclose(model.predict_proba([[0, 3, 0, 1, 0]]), [[0.625, 0.375]])


@pytest.mark.parametrize("balance", [None, "mass", "constraint", "virtual_nodes"])
def test_proportions_recover_a_class_with_few_labels(balance):
    truth = np.repeat(["ash", "elm"], 40)
    X = np.random.default_rng(0).random((80, 2)) + np.outer(truth == "elm", [1, 0])
    y = np.where((np.arange(80) < 20) | (np.arange(80) == X[:, 0].argmax()), truth, None)
    with pytest.warns(DataWarning, match="collapse into one class"):
        plain = HarmonicClassifier().fit(X, y)
    shares = {"elm": 2 / 3, "ash": 1 / 3}
    model = HarmonicClassifier(balance=balance, class_proportions=shares).fit(X, y)
    assert_allclose(model.class_prior_, [1 / 3, 2 / 3])
    assert np.mean(plain.transduction_ == truth) < 0.85 < np.mean(model.transduction_ == truth)


def test_rows_without_edges_get_the_proportions():
    model = HarmonicClassifier(graph="precomputed", class_proportions=[0.3, 0.7])
    with pytest.warns(DataWarning, match="1 of 5 rows reach no label"):
        model.fit(np.pad(path(4).toarray(), (0, 1)), [*ends(4), -1])
    assert_allclose(model.label_distributions_[4], [0.3, 0.7])
    assert_allclose(model.results(np.zeros((1, 5)))[["p_0", "p_1"]], [[0.3, 0.7]])


def test_stopping_early_warns_with_the_remedy():
    model = HarmonicClassifier(graph="precomputed", method="iterate", max_iter=20)
    with pytest.warns(ConvergenceWarning, match='method="solve"'):
        model.fit(path(12), ends(12))
    assert (model.converged_, model.n_iter_) == (False, 20)


def test_fits_a_graph_of_100_000_rows():
    W = expander(100_000)
    with pytest.warns(DataWarning, match="collapse into one class"):  # it has no clusters
        model = HarmonicClassifier(graph="precomputed").fit(W, first_labels(100_000, [0, 1] * 50))
    f = model.label_distributions_[:, 1]
    assert model.converged_
    assert_allclose((W @ f / W.sum(axis=1))[100:], f[100:], atol=1e-6)
