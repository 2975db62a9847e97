import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import comb

import nebc_bayes as nb
from nebc_bayes.ddd.conditionals import factor_conditionals
from tests.oracles import CASES, B, graphs, plain_walk

METHODS = ["triangle", "quadrature"]
alphas = st.floats(-8, 8).map(lambda power: 10**power)


@given(st.lists(st.floats(0, 1), max_size=7))
def test_triangle_is_the_law_of_a_sum_of_events(p):
    expected = np.zeros(len(p) + 1)
    for events in itertools.product([0, 1], repeat=len(p)):
        expected[sum(events)] += np.prod(np.where(events, p, 1 - np.array(p)))
    np.testing.assert_allclose(nb.triangle(p), expected, atol=1e-14)


def test_triangle_of_ones_is_pascals():
    np.testing.assert_array_equal(
        nb.triangle(np.ones(12), np.ones(12)), comb(12, range(13)).round()
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["alpha"])
def test_matches_exact_rationals(case, method):
    rho, lam = nb.rho_lambda(B, case["alpha"], method)
    np.testing.assert_allclose(rho, case["rho"], rtol=0, atol=1e-12)
    np.testing.assert_allclose(lam, case["lambda"], rtol=0, atol=1e-12)


@given(graphs(), st.floats(0, 0.99), alphas)
def test_methods_agree_and_rows_sum_to_one(W, gamma, alpha):
    walk = np.maximum(plain_walk(W, gamma), 0)
    reference, fast = (np.hstack(nb.rho_lambda(walk, alpha, method)) for method in METHODS)
    for both in reference, fast:
        assert both.min() >= 0
        np.testing.assert_allclose(both.sum(axis=1), 1, rtol=0, atol=1e-12)
    np.testing.assert_allclose(fast, reference, rtol=0, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("alpha", [1e-8, 1.0, 1e8])
def test_methods_agree_on_a_star_too_large_for_the_exact_rule(alpha):
    W = np.zeros((90, 90))
    W[0, 1:] = W[1:, 0] = 1
    reference, fast = (nb.rho_lambda(plain_walk(W, 0.9), alpha, method) for method in METHODS)
    np.testing.assert_allclose(fast, reference, rtol=0, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_limits(method):
    alone = np.array([B[n] * np.delete(1 - B, n, axis=0).prod(axis=0) for n in range(5)])
    np.testing.assert_allclose(nb.rho_lambda(B, 0, method)[0], alone, atol=1e-14)
    for alpha in np.inf, 1e300:
        np.testing.assert_allclose(nb.rho_lambda(B, alpha, method), [B, 0 * B], atol=1e-14)


@given(graphs(sizes=(7, 24)), st.floats(0, 0.95), alphas)
def test_factored_marginals_solve_the_dense_system(W, gamma, alpha):
    walk, rng = np.maximum(plain_walk(W, gamma), 0), np.random.default_rng(0)
    sigma, y = rng.dirichlet(np.ones(3), len(W)), np.append([0, 2], np.full(len(W) - 2, -1))
    rho, lam = nb.rho_lambda(walk, alpha, "triangle")
    sources = (rho @ sigma)[2:] + lam[2:, :2] @ np.eye(3)[[0, 2]]
    expected = np.linalg.solve(np.eye(len(W) - 2) - lam[2:, 2:], sources)
    found = factor_conditionals(sp.csr_array(walk), alpha).marginals(sigma, y)
    np.testing.assert_allclose(found[2:], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nb.rho_lambda(B, -1), "alpha must be 0, a positive"),
        (lambda: nb.rho_lambda(2 * B, 1), "row 0 sums to 2"),
        (lambda: nb.rho_lambda(B, 1, "fast"), "'quadrature', 'triangle'"),
        (lambda: nb.triangle([0.5, 1.5]), r"\[0, 1\]"),
        (lambda: nb.triangle([0.5], [0.5, 0.5]), "one length"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
