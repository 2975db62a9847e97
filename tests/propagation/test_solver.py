"""The solver chooses its algorithm by the graph. Each is reached here through its callers."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from nebc_bayes.propagation import harmonic_function, label_iteration
from tests.propagation.graphs import assert_distributions, ends, expander, first_labels, path


def weakly_tied_path(size, tie):
    """Return a path whose end links have weights in the ratio 1 : 3, and are far the weakest."""
    weights = np.concatenate([[tie], np.ones(size - 3), [3 * tie]])
    return sp.diags_array([weights, weights], offsets=[-1, 1], format="csr")


@pytest.mark.parametrize("size", [6, 500])
@pytest.mark.parametrize("tie", [1e-15, 1e-200])
def test_weights_beneath_rounding_still_decide(size, tie):
    result = harmonic_function(weakly_tied_path(size, tie), ends(size))
    assert result.converged
    assert_allclose(result.proba[1:-1, 1], 0.75, atol=1e-9)


@pytest.mark.parametrize(("size", "tie"), [(6_000, 1e-200), (6, 1e-300)])
def test_lost_digits_are_reported(size, tie):
    result = harmonic_function(weakly_tied_path(size, tie), ends(size))
    assert not result.converged
    assert_distributions(result.proba)


def test_a_chain_of_100_000_rows():
    result = harmonic_function(path(100_000), ends(100_000))
    assert result.converged
    assert_allclose(result.proba[:, 1], np.linspace(0, 1, 100_000), atol=1e-6)


@pytest.mark.parametrize("directed", [False, True])
def test_krylov_solvers_meet_the_tolerance_or_say_that_they_did_not(directed):
    W, y = expander(8_000, directed=directed), first_labels(8_000, np.arange(200) % 2)
    exact = harmonic_function(W, y, method="iterate", tol=1e-12, num_classes=3).proba
    for tol in (1e-3, 1e-8):
        result = harmonic_function(W, y, tol=tol, num_classes=3)  # class 2 has a column of zeros
        assert result.converged
        assert 1 < result.n_iter < 200
        assert_allclose(result.proba, exact, rtol=0, atol=tol)
    early = harmonic_function(W, y, max_iter=3)
    assert not early.converged
    assert_distributions(early.proba)


def test_label_iteration_on_a_wide_graph():
    W, y = expander(8_000), first_labels(8_000, [0, 1, 2])
    result = label_iteration(W, y)
    assert result.converged
    assert result.n_iter > 1
    assert_allclose(result.proba, label_iteration(W, y, steps=200).proba, rtol=0, atol=1e-6)
