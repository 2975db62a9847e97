import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.semi_supervised import LabelPropagation

from nebc_bayes.propagation import harmonic_function
from tests.propagation.graphs import (
    assert_distributions,
    blobs,
    connected_graph,
    ends,
    first_labels,
    labelled_graphs,
    path,
    quick,
    row_normalized,
)


@pytest.mark.parametrize("directed", [False, True])
def test_equals_simulated_hitting_probabilities(directed):
    W, y, walks = connected_graph(12, directed=directed), first_labels(12, [0, 1, 2]), 10_000
    rng, cumulative = np.random.default_rng(0), row_normalized(W).cumsum(axis=1)
    position = np.repeat(np.arange(3, 12), walks)
    while (moving := y[position] < 0).any():
        position[moving] = (cumulative[position[moving]] < rng.random((moving.sum(), 1))).sum(
            axis=1
        )
    simulated = np.eye(3)[y[position]].reshape(9, walks, 3).mean(axis=1)
    f = harmonic_function(W, y).proba[3:]
    assert (np.abs(simulated - f) <= 4 * np.sqrt(f * (1 - f) / walks) + 1e-12).all()


def test_equals_the_voltages_of_a_bridge():
    # 1 V across nodes 3 and 0. Kirchhoff's current law at nodes 1 and 2,
    # (1 - a)/1 = a/2 + (a - b)/1 and (1 - b)/2 + (a - b)/1 = b/1, gives a = 4/7 and b = 3/7.
    ohms = {(3, 1): 1, (1, 0): 2, (3, 2): 2, (2, 0): 1, (1, 2): 1}
    W = np.zeros((4, 4))
    for (i, j), resistance in ohms.items():
        W[i, j] = W[j, i] = 1 / resistance
    assert_allclose(harmonic_function(W, ends(4)).proba[:, 1], [0, 4 / 7, 3 / 7, 1])


def test_equals_the_voltages_of_the_flow_that_dissipates_least():
    """Thomson's principle finds the currents without any Laplacian."""
    W = connected_graph(10)
    tails, heads = np.nonzero(np.triu(W))
    root = np.sqrt(W[tails, heads])
    incidence = np.eye(10)[tails] - np.eye(10)[heads]
    currents = root * np.linalg.lstsq(incidence.T * root, np.eye(10)[-1] - np.eye(10)[0])[0]
    voltages = np.linalg.lstsq(incidence, currents / root**2)[0]
    voltages = (voltages - voltages[0]) / (voltages[-1] - voltages[0])
    assert_allclose(harmonic_function(W, ends(10)).proba[:, 1], voltages, atol=1e-10)


def test_matches_scikit_learn_on_the_same_graph():
    X, _, y = blobs(classes=3, gap=1.5)
    theirs = LabelPropagation(gamma=2, tol=1e-12, max_iter=100_000).fit(X, y)
    ours = harmonic_function(rbf_kernel(X, gamma=2), y)
    assert_allclose(ours.proba, theirs.label_distributions_, atol=1e-9)


def test_propagate_and_clamp_is_the_talks_loop_and_reaches_the_solve():
    W, y = connected_graph(12), first_labels(12, [0, 1, 2])
    f = np.full((12, 3), 1 / 3)
    f[:3] = np.eye(3)
    for _ in range(4):
        f = row_normalized(W) @ f
        f[:3] = np.eye(3)
    early = harmonic_function(W, y, method="iterate", max_iter=4)
    assert_allclose(early.proba, f)
    assert (early.converged, early.n_iter) == (False, 4)
    late = harmonic_function(W, y, method="iterate", tol=1e-10)
    assert late.converged
    assert_allclose(late.proba, harmonic_function(W, y).proba, atol=1e-10)


def test_slow_progress_on_a_chain_is_not_taken_for_convergence():
    result = harmonic_function(path(60), ends(60), method="iterate", tol=1e-2)
    assert result.converged
    assert_allclose(result.proba[:, 1], np.linspace(0, 1, 60), atol=1e-2)


def test_walks_that_meet_no_label_get_the_prior():
    W = np.zeros((6, 6))
    W[2, [0, 3]] = 1  # half of the walks from 2 fall into the closed pair 3, 4; 5 has no edge
    W[3, 4] = W[4, 3] = 1
    y = first_labels(6, [0, 1])
    assert_allclose(harmonic_function(W, y).proba[2:, 0], [0.75, 0.5, 0.5, 0.5])
    assert_allclose(harmonic_function(W, y, class_proportions=[0.2, 0.8]).proba[3:, 0], 0.2)


@quick
@given(labelled_graphs())
def test_each_free_row_is_the_average_of_its_neighbours(problem):
    W, y = problem
    result = harmonic_function(sp.csr_array(W), y, num_classes=3)
    f, edges = result.proba, W * (1 - np.eye(len(W)))
    assert result.converged
    assert_distributions(f)
    assert_allclose(f[y >= 0], np.eye(3)[y[y >= 0]])
    assert_allclose((edges @ f)[y < 0], (edges.sum(axis=1)[:, None] * f)[y < 0], atol=1e-9)


@quick
@given(labelled_graphs())
def test_order_and_units_do_not_matter(problem):
    W, y = problem
    backwards = harmonic_function(1e-200 * W[::-1, ::-1], y[::-1]).proba[::-1]
    assert_allclose(backwards, harmonic_function(W, y).proba, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [-1, -1, -1]}, "No row is labelled"),
        ({"y": [0, 1]}, "one entry per row"),
        ({"y": ["a", "b", "a"]}, "class numbers"),
        ({"y": [0, np.nan, 1]}, "row 1 is nan"),
        ({"W": -path(3)}, "non-negative"),
        ({"method": "newton"}, "method must be one of"),
        ({"balance": "cmn"}, "balance must be one of"),
        ({"class_proportions": [0.5, 0.6]}, "sum to 1"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        harmonic_function(**{"W": path(3), "y": ends(3), **options})
