import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nebc_bayes import walk_matrix
from nebc_bayes.propagation import label_iterates, label_iteration
from tests.propagation.graphs import (
    assert_distributions,
    connected_graph,
    first_labels,
    labelled_graphs,
    quick,
    row_normalized,
)

Y = first_labels(15, [0, 1, 2, 0])
START = np.where(Y[:, None] >= 0, np.eye(3)[Y], 1 / 3)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("gamma", [0, 0.5, 0.999])
def test_closed_form_is_equation_7(gamma, directed):
    W = connected_graph(15, directed=directed)
    expected = (1 - gamma) * np.linalg.inv(np.eye(15) - gamma * row_normalized(W)) @ START
    assert_allclose(label_iteration(W, Y, gamma).proba, expected, atol=1e-11)


def test_finite_steps_equal_the_finite_walk():
    W = connected_graph(15)
    frames = list(label_iterates(W, Y, 0.8, steps=6))
    assert len(frames) == 7
    assert_allclose(frames[0], START)
    assert_allclose(frames[6], walk_matrix(W, 0.8, steps=6) @ START, atol=1e-12)
    result = label_iteration(W, Y, 0.8, steps=6)
    assert_allclose(result.proba, frames[6])
    assert (result.converged, result.n_iter) == (False, 6)


def test_changing_a_frame_leaves_the_later_ones_alone():
    W = connected_graph(15)
    frames = label_iterates(W, Y, steps=2)
    next(frames)[:] = 0
    next(frames)[:] = 0
    assert_allclose(next(frames), label_iteration(W, Y, steps=2).proba)


@quick
@given(labelled_graphs(), st.floats(0, 0.9))
def test_iteration_reaches_the_closed_form(problem, gamma):
    limit = label_iteration(*problem, gamma, num_classes=3)
    iterate = label_iteration(*problem, gamma, steps=250, num_classes=3)
    assert limit.converged
    assert iterate.converged
    assert_distributions(limit.proba)
    assert_allclose(iterate.proba, limit.proba, atol=1e-10)


def test_convergence_is_never_claimed_too_early():
    W = connected_graph(15)
    limit = label_iteration(W, Y, 0.95).proba
    results = [label_iteration(W, Y, 0.95, steps=steps, tol=1e-3) for steps in range(0, 120, 4)]
    errors = [np.abs(result.proba - limit).max() for result in results if result.converged]
    assert 0 < len(errors) < len(results)
    assert max(errors) <= 1e-3


def test_proportions_set_each_classes_total_pull():
    complete = np.ones((9, 9))
    y = first_labels(9, [0, 0, 0, 0, 1])
    assert label_iteration(complete, y).proba[-1, 0] > 0.6
    assert_allclose(label_iteration(complete, y, class_proportions=[0.5, 0.5]).proba[-1], 0.5)
    assert label_iteration(complete, y, class_proportions=[0.3, 0.7]).proba[-1, 1] > 0.5


@pytest.mark.parametrize(
    ("options", "message"), [({"gamma": 1, "steps": 1}, "gamma"), ({"steps": -1}, "steps")]
)
def test_iterates_refuse_bad_arguments_before_the_first_frame(options, message):
    with pytest.raises(ValueError, match=message):
        label_iterates(connected_graph(15), Y, **options)
