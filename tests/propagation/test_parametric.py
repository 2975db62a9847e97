import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from nebc_bayes import walk_operator
from nebc_bayes.propagation import parametric, parametric_em
from tests.propagation.graphs import connected_graph, first_labels, quick, row_normalized

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
DESIGN = np.column_stack([X, np.ones(30)])
Y = first_labels(30, np.arange(12) % 3)
W = connected_graph(30, directed=True)
B = 0.3 * np.linalg.inv(np.eye(30) - 0.7 * row_normalized(W))


def objective(theta, ridge=0.1):
    """Equation (10) as written, with the ridge."""
    sigma = softmax(DESIGN @ theta.reshape(3, 3), axis=1)
    terms = [sum(B[i, j] * sigma[j, Y[i]] for j in range(30)) for i in range(12)]
    return np.log(terms).sum() - ridge * (theta**2).sum() / 2


def test_em_finds_a_maximum_of_equation_10():
    fit = parametric_em(B, X, Y, tol=1e-8)
    nearby = fit.theta.ravel() + np.random.default_rng(2).normal(0, 0.1, 9)  # there are others
    direct = minimize(lambda theta: -objective(theta), nearby, options={"gtol": 1e-6})
    assert fit.converged
    assert fit.objective[-1] == pytest.approx(objective(fit.theta))
    assert_allclose(fit.theta.ravel(), direct.x, atol=1e-4)
    assert_allclose(fit.base_proba, softmax(DESIGN @ fit.theta, axis=1))


@pytest.mark.parametrize("proportions", [None, [0.2, 0.3, 0.5]])
def test_without_a_walk_it_is_logistic_regression(proportions):
    weights = None if proportions is None else dict(enumerate(3 * np.array(proportions)))
    theirs = LogisticRegression(fit_intercept=False, tol=1e-10, class_weight=weights)
    ours = parametric_em(np.eye(30), X, Y, ridge=1, class_proportions=proportions, tol=1e-8)
    assert_allclose(ours.theta.T, theirs.fit(DESIGN[:12], Y[:12]).coef_, atol=1e-6)


def test_direction_is_newtons(monkeypatch):
    monkeypatch.setattr(parametric, "_RTOL", 1e-12)
    rng = np.random.default_rng(1)
    counts, theta = rng.random((30, 3)), rng.normal(size=(3, 3))
    probs = softmax(DESIGN @ theta, axis=1)
    hessian = -0.1 * np.eye(9) - sum(
        n.sum() * np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p))
        for x, p, n in zip(DESIGN, probs, counts, strict=True)
    )
    slope, expected = rng.normal(size=(3, 3)), counts.sum(axis=1, keepdims=True) * probs
    direction = parametric._newton_direction(DESIGN, expected, probs, slope, 0.1)
    assert_allclose(direction.ravel(), -np.linalg.solve(hessian, slope.ravel()), atol=1e-9)


def test_a_step_that_overshoots_is_shortened():
    point, counts, theta = np.ones((1, 1)), np.ones((1, 2)), np.array([[4.0, -4.0]])
    probs = softmax(theta, axis=1)
    whole = parametric._newton_direction(point, 2 * probs, probs, counts - 2 * probs, 1e-6)
    assert log_softmax(theta + whole).sum() < np.log(probs).sum()
    fit = parametric._run_em(np.eye(1), point, counts, theta, 1e-6, 2, 1e-9)
    assert fit.objective[1] > -8 > fit.objective[0]


@quick
@given(st.integers(0, 2**32 - 1), st.floats(-6, 1), st.floats(-1, 2))
def test_em_never_lowers_its_objective(seed, log_ridge, log_spread):
    rng = np.random.default_rng(seed)
    walk = rng.dirichlet(np.full(15, 0.2), 15)
    points = 10**log_spread * rng.standard_cauchy((15, 3))
    y = first_labels(15, rng.integers(3, size=8))
    fit = parametric_em(walk, points, y, ridge=10**log_ridge, max_iter=30)
    assert np.isfinite(fit.theta).all()
    assert (np.diff(fit.objective) >= -1e-12).all()


def test_separable_labels_have_a_finite_answer():
    fit = parametric_em(np.eye(4), [[-2], [-1], [1], [2]], [0, 0, 1, 1], ridge=1e-6)
    assert fit.converged
    assert np.abs(fit.theta).max() < 20


def test_every_form_of_the_walk_and_the_features_gives_one_answer(monkeypatch):
    expected, walk = parametric_em(B, X, Y).theta, walk_operator(W, 0.7)
    assert_allclose(parametric_em(sp.csr_array(B), sp.csr_array(X), Y).theta, expected, atol=1e-8)
    assert_allclose(parametric_em(walk, X, Y).theta, expected, atol=1e-8)
    monkeypatch.setattr(parametric, "_MAX_STORED_ENTRIES", 0)
    assert_allclose(parametric_em(walk, X, Y).theta, expected, atol=1e-8)


def test_stopping_early_is_reported():
    fit = parametric_em(B, X, Y, max_iter=2)
    assert (fit.converged, fit.n_iter, len(fit.objective)) == (False, 2, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"B": W}, "walk_matrix"),
        ({"B": np.eye(5)}, "B has 5 rows and X has 30"),
        ({"X": X[:, 0]}, "Expected 2D array"),
        ({"X": X * np.nan}, "NaN"),
        ({"X": X * 1e200}, "Rescale"),
        ({"ridge": 0}, "ridge must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        parametric_em(**{"B": B, "X": X, "y": Y, **options})
