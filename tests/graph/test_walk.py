import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import nebc_bayes as nb
from nebc_bayes.graph import dense_walk
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.graph.build import build_graph
from tests.oracles import SMALL, blobs, graphs, plain_walk


@pytest.fixture(scope="module", params=["symmetric", "directed"])
def large(request):
    """A sparse graph with a hub and an isolated node, large enough for the padded layout."""
    W = build_graph(blobs(400)[0]).affinity.toarray()
    W[0, 1:] = W[1:, 0] = 0.01
    W[5] = W[:, 5] = 0
    return np.triu(W) + (1 if request.param == "symmetric" else 0.2) * np.tril(W)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.coo_matrix, list])
def test_matches_exact_rationals(form):
    B = nb.walk_matrix(form(SMALL["W"]), SMALL["gamma"])
    assert type(B) is np.ndarray
    np.testing.assert_allclose(B, SMALL["B"], rtol=0, atol=1e-12)


@given(graphs(), st.floats(0, 0.999))
def test_rows_are_the_distributions_that_numpy_finds(W, gamma):
    B = nb.walk_matrix(W, gamma)
    assert B.min() >= 0
    np.testing.assert_allclose(B.sum(axis=1), 1, atol=1e-11)
    np.testing.assert_allclose(B, plain_walk(W, gamma), atol=1e-11)


@pytest.mark.parametrize("gamma", [0.0, 0.4, 0.95])
def test_the_operator_and_every_route_to_the_matrix_equal_the_inverse(large, gamma, monkeypatch):
    expected, walk = plain_walk(large, gamma), nb.walk_operator(sp.csr_array(large), gamma)
    V = np.random.default_rng(0).random((400, 3))
    np.testing.assert_allclose(walk @ V, expected @ V, rtol=0, atol=1e-10)
    np.testing.assert_allclose(walk.rows([7, 0, -1]), expected[[7, 0, -1]], rtol=0, atol=1e-10)
    for iterate in True, False:
        monkeypatch.setattr(dense_walk, "_iterating_is_cheaper", lambda _, choice=iterate: choice)
        np.testing.assert_allclose(nb.walk_matrix(large, gamma), expected, rtol=0, atol=1e-10)


def test_degrees_of_very_different_size_cost_no_accuracy(large):
    sizes = 10.0 ** np.random.default_rng(0).uniform(-60, 60, 400)
    W = large * np.outer(sizes, sizes)
    np.testing.assert_allclose(nb.walk_matrix(W, 0.9), plain_walk(W, 0.9), rtol=0, atol=1e-12)


@given(graphs(sizes=[7]), st.integers(0, 10**6))
def test_a_gamma_for_each_row_gives_the_same_walk_in_every_form(W, seed):
    gamma = np.random.default_rng(seed).choice([0, 0.5, 1, 1], len(W))
    gamma[~reaches(sp.csr_array(W), gamma < 1)] = 0
    expected = plain_walk(W, gamma)
    np.testing.assert_allclose(nb.walk_matrix(W, gamma), expected, atol=1e-7)
    kept, dropped = nb.truncated_walk(W, gamma)
    assert (np.abs(kept.toarray() - expected).sum(axis=1) / 2 <= dropped + 1e-6).all()
    assert dropped.max() < 0.2
    np.testing.assert_allclose(
        nb.walk_operator(W, gamma) @ expected, expected @ expected, atol=1e-7
    )


def test_anchors_on_a_large_graph_and_their_gradient(large):
    gamma, v = np.where(np.arange(400) % 40 == 5, 0.0, 1.0), np.linspace(0, 1, 400)
    gamma[-1] = 0.5  # where every directed walk can end
    expected, step = plain_walk(large, gamma), 1e-6 * (np.arange(400) == 45)
    np.testing.assert_allclose(nb.walk_operator(large, gamma).rows([3]), expected[[3]], atol=1e-8)
    kept = nb.truncated_walk(large, gamma, max_atoms=3)
    distance = np.abs(kept.matrix.toarray() - expected).sum(axis=1) / 2
    np.testing.assert_allclose(distance, kept.dropped_mass, atol=1e-6)
    slope = (plain_walk(large, gamma + step) - plain_walk(large, gamma - step))[3] @ v / 2e-6
    with jax.enable_x64(True):
        for build in nb.walk_matrix, nb.walk_operator:
            gradient = jax.jit(jax.grad(lambda gamma, build=build: (build(large, gamma) @ v)[3]))
            assert gradient(gamma)[45] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("steps", [0, 3])
def test_finite_walk_is_the_truncated_series(steps):
    W = np.array(SMALL["W"], dtype=float)
    powers = [
        np.linalg.matrix_power(0.6 * W / W.sum(1, keepdims=True), t) for t in range(steps + 1)
    ]
    expected = 0.4 * sum(powers[:-1]) + powers[-1]
    np.testing.assert_allclose(nb.walk_matrix(W, 0.6, steps=steps), expected, atol=1e-14)
    np.testing.assert_allclose(nb.walk_operator(W, 0.6, steps=steps).rows([1]), expected[[1]])


def test_gradient_in_gamma_matches_finite_differences(large):
    v = np.linspace(0, 1, 400)
    expected = (plain_walk(large, 0.5 + 1e-6) - plain_walk(large, 0.5 - 1e-6))[3] @ v / 2e-6
    forms = [
        lambda gamma: nb.walk_matrix(large, gamma)[3] @ v,
        lambda gamma: (nb.walk_operator(large, gamma) @ v)[3],
    ]
    with jax.enable_x64(True):
        for form in forms:
            assert jax.jit(jax.grad(form))(0.5) == pytest.approx(expected, rel=1e-5)


def test_runs_under_jit_in_single_precision_with_traced_affinities():
    B = jax.jit(nb.walk_matrix)(jnp.array(SMALL["W"], dtype=float), 0.75)
    np.testing.assert_allclose(B, SMALL["B"], atol=1e-6)


@pytest.mark.parametrize("gamma", [0.3, 0.8])
def test_truncation_reports_a_true_bound(large, gamma):
    walk, full = nb.truncated_walk(large, gamma, max_atoms=16), plain_walk(large, gamma)
    kept = walk.matrix.toarray()
    assert (kept > 0).sum(axis=1).max() == 16
    assert kept.diagonal().min() > 0
    np.testing.assert_allclose(kept.sum(axis=1), 1)
    assert (np.abs(kept - full).sum(axis=1) / 2 <= walk.dropped_mass + 1e-12).all()
    best_possible = 1 - np.sort(full, axis=1)[:, -16:].sum(axis=1)
    assert walk.dropped_mass.mean() < best_possible.mean() + gamma / 3


@pytest.mark.parametrize(
    ("W", "gamma", "message"),
    [
        (np.ones((2, 3)), 0.5, "square"),
        ([[0, -1], [1, 0]], 0.5, "non-negative, but row 0, column 1"),
        ([[0, 1], [np.nan, 0]], 0.5, "row 1, column 0 is nan"),
        (np.ones((2, 2)), [1, 1], "row 0 never ends"),
        *[(np.ones((2, 2)), gamma, r"\[0, 1\)") for gamma in (1.0, -0.1, np.nan, [0.5], [0, 2])],
    ],
)
@pytest.mark.parametrize("build", [nb.walk_matrix, nb.walk_operator, nb.truncated_walk])
def test_bad_input_is_named(build, W, gamma, message):
    with pytest.raises(ValueError, match=message):
        build(W, gamma)


def test_a_dense_matrix_that_cannot_fit_is_refused_with_the_alternative():
    with pytest.raises(MemoryError, match=r"2,000,000 rows needs about [\d,]+ GB.*walk_operator"):
        nb.walk_matrix(sp.eye_array(2_000_000))
