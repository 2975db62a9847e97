import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes import DataWarning
from nebc_bayes.estimators.point_classifiers import ParametricNeBC
from nebc_bayes.graph.build import build_graph
from tests.propagation.graphs import blobs, ends, expander, first_labels, path, row_normalized

X, TRUTH, Y = blobs(gap=2.0)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_classifies_fitted_and_new_rows(convert):
    apart = blobs(gap=4.0)[0]
    model = pickle.loads(pickle.dumps(ParametricNeBC().fit(convert(apart), Y)))
    assert model.converged_
    assert (np.diff(model.objective_) > 0).all()
    assert_array_equal(model.transduction_, TRUTH)
    assert_array_equal(model.predict(convert(apart + 0.01)), TRUTH)


@pytest.mark.parametrize("steps", [None, 2])
def test_probabilities_are_the_walk_over_the_base(steps):
    model = ParametricNeBC(gamma=0.7, steps=steps).fit(X, Y)
    T, identity = row_normalized(build_graph(X).affinity.toarray()), np.eye(40)
    endless = 0.3 * np.linalg.inv(identity - 0.7 * T)
    B = endless if steps is None else 0.3 * identity + 0.21 * T + 0.49 * T @ T
    g = B @ model.base_proba(X)
    assert_allclose(model.label_distributions_[Y < 0], g[Y < 0], atol=1e-10)
    assert_array_equal(model.label_distributions_[Y >= 0], np.eye(2)[Y[Y >= 0]])
    penalty = model.ridge * (model.theta_**2).sum() / 2
    assert model.objective_[-1] == pytest.approx(np.log(g[Y >= 0, Y[Y >= 0]]).sum() - penalty)


def test_a_new_row_takes_one_step_into_the_graph():
    W, edges = path(40).toarray(), np.eye(40)[[3]] + 3 * np.eye(40)[[30]]
    model = ParametricNeBC(graph="precomputed").fit(W, [*ends(20), *ends(20)[::-1]])
    g = model.label_distributions_
    expected = 0.6 * model.base_proba(edges) + 0.4 * (g[3] + 3 * g[30]) / 4
    assert_allclose(model.predict_proba(edges), expected)


def test_units_offsets_and_length_scales_reach_the_base_as_they_reach_the_graph():
    expected = ParametricNeBC().fit(X, Y).base_proba(X)
    assert_allclose(ParametricNeBC().fit(1e9 * X + 5e9, Y).base_proba(1e9 * X + 5e9), expected)
    stretched = X * [1, 1e4]
    model = ParametricNeBC(length_scales=[1, 1e4]).fit(stretched, Y)
    assert_allclose(model.base_proba(stretched), expected)


def test_rows_that_reach_no_label_get_the_base():
    points, _, y = blobs(size=20, classes=3, gap=5.0)
    with pytest.warns(DataWarning, match="20 of 60 rows reach no label"):
        model = ParametricNeBC().fit(points, np.where(y == 2, -1, y))
    assert (model.label_distributions_[40:, 1] > 0.9).all()


def test_proportions_move_the_answer():
    leaning = ParametricNeBC(class_proportions={0: 0.1, 1: 0.9}).fit(X, Y)
    assert (leaning.base_proba(X)[:, 1] > ParametricNeBC().fit(X, Y).base_proba(X)[:, 1]).all()


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = ParametricNeBC(max_iter=1).fit(X, Y)
    assert (model.converged_, model.n_iter_) == (False, 1)


def test_a_large_precomputed_graph_needs_no_hessian():
    y = first_labels(20_000, [0, 1] * 1_000)
    model = ParametricNeBC(graph="precomputed").fit(expander(20_000), y)
    assert model.converged_
    assert model.theta_.shape == (20_001, 2)
