from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad_vec
from scipy.linalg import block_diag, eigh

from nebc_bayes.propagation import (
    greens_function,
    harmonic_function,
    heat_kernel,
    laplacian,
    normalized_cut,
)
from tests.propagation.graphs import (
    connected_graph,
    ends,
    expander,
    first_labels,
    labelled_graphs,
    path,
    quick,
)


def cut_value(W, side):
    cut, degree = W[side][:, ~side].sum(), W.sum(axis=1)
    return cut / degree[side].sum() + cut / degree[~side].sum()


@quick
@given(labelled_graphs())
def test_laplacian_gives_the_energy(problem):
    W, f = problem[0] + problem[0].T, np.sin(np.arange(len(problem[1])))
    assert f @ (laplacian(W) @ f) == pytest.approx((W * (f[:, None] - f) ** 2).sum() / 2)


def test_heat_kernel_of_the_complete_graph():
    expected = 1 / 5 + np.exp(-5 * 0.3) * (np.eye(5) - 1 / 5)
    assert_allclose(heat_kernel(np.ones((5, 5)), 0.3), expected)
    assert_allclose(heat_kernel(np.ones((5, 5)), 0), np.eye(5))


@pytest.mark.parametrize("directed", [False, True])
def test_heat_kernel_integrates_to_the_greens_function(directed):
    W, y = connected_graph(9, directed=directed), first_labels(9, [0, 1])
    integral = quad_vec(lambda t: heat_kernel(W, t, y), 0, 500, epsrel=1e-9)[0]
    green = greens_function(W, y)
    assert_allclose(green, integral, atol=1e-7)
    assert_allclose(green @ W[2:, :2], harmonic_function(W, y).proba[2:], atol=1e-12)


def test_without_unlabelled_rows_the_restrictions_are_empty():
    assert greens_function(path(2), [0, 1]).shape == heat_kernel(path(2), 1, [0, 1]).shape == (0, 0)


def test_dense_results_refuse_a_graph_that_is_too_large():
    W, y = path(500_000), ends(500_000)
    with pytest.raises(MemoryError, match="expm_multiply"):
        heat_kernel(W, 1.0)
    with pytest.raises(MemoryError, match="harmonic_function"):
        greens_function(W, y)


def test_requests_without_an_answer_are_refused():
    with pytest.raises(ValueError, match="reach no label, row 3"):
        greens_function(np.pad(path(3).toarray(), (0, 1)), [0, -1, 1, -1])
    with pytest.raises(ValueError, match="overflows"):
        greens_function(1e-310 * path(3), ends(3))
    with pytest.raises(ValueError, match="t must be"):
        heat_kernel(path(3), -1)
    with pytest.raises(ValueError, match="too long a time"):
        heat_kernel(path(3), 1e30)
    with pytest.raises(ValueError, match="symmetric"):
        normalized_cut(connected_graph(5, directed=True))
    with pytest.raises(ValueError, match="at least two"):
        normalized_cut([[0.0]])


def test_cut_is_the_best_of_all_on_two_communities():
    W = block_diag(connected_graph(4), connected_graph(6, seed=1))
    W[3, 4] = W[4, 3] = 0.5
    sides = [np.array([False, *rest]) for rest in product([False, True], repeat=9) if any(rest)]
    best = min(sides, key=lambda side: cut_value(W, side))
    cut = normalized_cut(W)
    assert_array_equal(cut.side, best)
    assert cut.value == pytest.approx(cut_value(W, best))
    assert 0 < cut.eigenvalue <= cut.value


@pytest.mark.parametrize("size", [30, 600])
def test_cut_vector_solves_the_generalised_eigenproblem(size):
    W = connected_graph(size)
    D = np.diag(W.sum(axis=1))
    values, vectors = eigh(D - W, D, subset_by_index=[1, 1])
    cut = normalized_cut(W)
    assert cut.eigenvalue == pytest.approx(values[0])
    assert abs(cut.vector @ vectors[:, 0]) == pytest.approx(np.linalg.norm(vectors))
    assert cut.value == pytest.approx(cut_value(W, cut.side))


def test_cut_of_large_graphs():
    chain = normalized_cut(path(20_000))
    assert chain.eigenvalue == pytest.approx(1 - np.cos(np.pi / 19_999), rel=1e-5)
    assert_array_equal(chain.side, np.arange(20_000) >= 10_000)
    W = sp.block_diag([expander(8_000), expander(7_000, seed=1)], "lil")
    W[0, -1] = W[-1, 0] = 1
    assert_array_equal(normalized_cut(W).side, np.arange(15_000) >= 8_000)


def test_a_graph_in_pieces_is_cut_between_them():
    cut = normalized_cut(sp.block_diag([path(2), path(3), np.zeros((1, 1))]))
    assert_array_equal(cut.side, [0, 0, 1, 1, 1, 0])
    assert cut.value == cut.eigenvalue == 0
