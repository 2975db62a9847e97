import numpy as np
import pytest
import scipy.sparse as sp
from scipy import optimize, stats

from nebc_bayes.bases import graph_gp
from nebc_bayes.bases.evidence import fit_variances
from nebc_bayes.bases.graph_features import GraphFeatures
from nebc_bayes.bases.held_out import own_label_probability
from tests.oracles import B, exact_marginals

RNG = np.random.default_rng(0)
VALUES = np.column_stack([RNG.standard_normal((30, 4)), np.ones(30)])
FEATURES = GraphFeatures(VALUES, {"linear": 4, "constant": 1}, None)
LABELS = np.where(np.arange(30) < 12, VALUES[:, :3].argmax(axis=1), -1)


def regression(y):
    own = VALUES[y >= 0]
    labels = graph_gp._Labels(FEATURES, y, 3, own.T @ own, own.T @ graph_gp._targets(y[y >= 0], 3))
    return labels, graph_gp._regress(labels, ["linear", "constant"], np.log([0.5, 2.0, 0.3]))


def test_regression_equals_the_gaussian_process_formulas():
    labels, fit = regression(LABELS)
    K = 0.5 * VALUES[:, :4] @ VALUES[:, :4].T + 2
    gain = K[:, :12] @ np.linalg.inv(K[:12, :12] + 0.3 * np.eye(12))
    np.testing.assert_allclose(VALUES @ fit.mean, gain @ labels.targets(np.arange(12)), atol=1e-10)
    np.testing.assert_allclose(
        VALUES @ fit.root @ fit.root.T @ VALUES.T, K - gain @ K[:12], atol=1e-10
    )


def test_held_out_scores_equal_a_refit_without_the_label():
    scores = graph_gp._held_out_scores(*regression(LABELS), np.array([4, 4]), np.array([4, 20]))
    refit = regression(np.where(np.arange(30) == 4, -1, LABELS))[1]
    np.testing.assert_allclose(scores.mean(axis=1).T * np.sqrt(3), VALUES[[4, 20]] @ refit.mean)


def test_variances_maximise_the_conditional_density_that_scipy_computes():
    kernels = np.array(
        [VALUES[:, :2] @ VALUES[:, :2].T, VALUES[:, 2:] @ VALUES[:, 2:].T, np.eye(30)]
    )
    signal = VALUES[:, 0] + 0.3 * np.random.default_rng(1).standard_normal(30)
    targets, given = np.column_stack([signal, -signal]) / np.sqrt(2), np.array([0, 1])

    def loss(t):
        C = np.tensordot(np.exp(t), kernels, 1)
        first = stats.multivariate_normal(cov=C[:2, :2]).logpdf(signal[:2])
        return first - stats.multivariate_normal(cov=C).logpdf(signal) + (t @ t) / 8

    found = fit_variances(kernels, targets, given, np.tile([1.0, 2.0], (3, 1))).mode
    np.testing.assert_allclose(found, optimize.minimize(loss, np.zeros(3)).x, atol=1e-3)


def test_held_out_probability_is_exact_for_two_labels_under_a_flat_base():
    sigma, y = np.full((5, 2), 0.5), np.array([0, 0, -1, -1, -1])
    found = own_label_probability(
        sp.csr_array(B[:2]), np.arange(2), y, lambda _, j: sigma[j], np.array([0.3])
    )
    expected = exact_marginals(B, sigma, np.array([-1, 0, -1, -1, -1]), 0.3)[0, 0]
    assert found[0, 0] == pytest.approx(expected)
