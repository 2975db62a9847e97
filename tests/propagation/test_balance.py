import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nebc_bayes.graph.affinity import reaches
from nebc_bayes.propagation import harmonic_function, laplacian
from tests.propagation.graphs import (
    assert_distributions,
    connected_graph,
    first_labels,
    labelled_graphs,
    quick,
)

W = connected_graph(20)
Y = first_labels(20, [0, 1, 2, 0])
LABELS = np.eye(3)[Y[:4]]
L = laplacian(W).toarray()


def test_mass_normalisation_is_the_talks_decision_rule():
    y, q = first_labels(20, [0, 0, 0, 1]), 0.5
    f = harmonic_function(W, y).proba[4:, 1]
    rule = q / f.sum() * f > (1 - q) / (1 - f).sum() * (1 - f)
    assert (rule != (f > 0.5)).any()
    assert_array_equal(
        harmonic_function(W, y, class_proportions=[1 - q, q]).proba[4:, 1] > 0.5, rule
    )


def test_constraint_solves_the_lagrange_system():
    q = np.array([0.45, 0.3, 0.25])
    system = np.block([[L[4:, 4:], np.ones((16, 1))], [np.ones((1, 16)), 0]])
    expected = np.linalg.solve(system, np.vstack([W[4:, :4] @ LABELS, 16 * q]))[:-1]
    assert expected.min() > 0
    result = harmonic_function(W, Y, balance="constraint", class_proportions=q)
    assert_allclose(result.proba[4:], expected, atol=1e-10)


def test_constraint_holds_where_the_lagrange_solution_is_no_probability():
    q = [0.01, 0.01, 0.98]
    result = harmonic_function(W, Y, balance="constraint", class_proportions=q)
    assert result.converged
    assert (result.proba[4:] == 0).any()
    assert_allclose(result.proba[4:].mean(axis=0), q, atol=1e-6)


def test_virtual_nodes_give_the_harmonic_function_of_the_enlarged_graph():
    q = [0.2, 0.3, 0.5]
    f = harmonic_function(W, Y, balance="virtual_nodes", class_proportions=q, tol=1e-12).proba
    # Recover the weights v from the current that leaves each row: L f = v - (Σv) f.
    design = np.tile(np.eye(3), (16, 1)) - f[4:].reshape(-1, 1)
    weights = np.linalg.lstsq(design, (L @ f)[4:].ravel())[0]
    assert weights.min() == pytest.approx(0, abs=1e-9)
    enlarged = np.pad(W, (0, 3))
    enlarged[4:20, 20:] = weights.clip(0)
    assert_allclose(harmonic_function(enlarged, [*Y, 0, 1, 2]).proba[:20], f, atol=1e-9)
    assert_allclose(f[4:].mean(axis=0), q, atol=1e-10)


@pytest.mark.parametrize("balance", ["mass", "constraint", "virtual_nodes"])
def test_proportions_that_already_hold_change_nothing(balance):
    f = harmonic_function(W, Y).proba
    result = harmonic_function(W, Y, balance=balance, class_proportions=f[4:].mean(axis=0))
    assert_allclose(result.proba, f, atol=1e-10)


@pytest.mark.parametrize("balance", ["constraint", "virtual_nodes"])
@pytest.mark.parametrize("method", ["solve", "iterate"])
def test_default_proportions_are_the_smoothed_label_counts(balance, method):
    result = harmonic_function(W, Y, balance=balance, method=method)
    assert result.converged
    assert_allclose(result.proba[4:].mean(axis=0), np.array([3, 2, 2]) / 7, atol=1e-6)


@pytest.mark.parametrize("balance", ["mass", "constraint", "virtual_nodes"])
@quick
@given(labelled_graphs(), st.lists(st.floats(0.01, 1), min_size=3, max_size=3))
def test_any_graph_gets_probabilities_in_proportion(balance, problem, shares):
    graph, y = problem
    q = np.array(shares) / sum(shares)
    result = harmonic_function(graph, y, balance=balance, class_proportions=q, num_classes=3)
    assert result.converged
    assert_distributions(result.proba)
    assert np.allclose(result.proba[~reaches(laplacian(graph), y >= 0)], q)
    if balance != "mass" and (y < 0).any():
        assert_allclose(result.proba[y < 0].mean(axis=0), q, atol=1e-6)
