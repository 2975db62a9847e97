import numpy as np
import pytest
import scipy.sparse as sp
from scipy import optimize, stats

from nebc_bayes.bases import regression
from nebc_bayes.bases.held_out import own_label_probability
from nebc_bayes.bases.regression import Regressors, block_profiles, fit_variances, regress
from tests.oracles import B, exact_marginals

VALUES = np.column_stack([np.random.default_rng(0).standard_normal((30, 4)), np.ones(30)])
LABELS = np.where(np.arange(30) < 12, VALUES[:, :3].argmax(axis=1), -1)


def fit(y):
    """A prior this narrow fixes the variances."""
    design = Regressors(VALUES.__getitem__, block_profiles([4, 1]), [0.5, 2.0, 0.3])
    return regress(design, y, lambda rows: np.eye(3)[y[rows]] - 1 / 3, 1e-6, 300)


def test_regression_equals_the_gaussian_process_formulas():
    found, K = fit(LABELS), 0.5 * VALUES[:, :4] @ VALUES[:, :4].T + 2
    gain = K[:, :12] @ np.linalg.inv(K[:12, :12] + 0.3 * np.eye(12))
    mean, covariance = gain @ (np.eye(3)[LABELS[:12]] - 1 / 3) + 1 / 3, (K - gain @ K[:12]) / 3
    np.testing.assert_allclose(found.outputs, mean, atol=1e-5)
    whole = found.deviations(np.random.default_rng(0), 8)
    np.testing.assert_allclose(whole @ whole.T, covariance, atol=1e-5)

    sketches = [found.deviations(np.random.default_rng(seed), 2) for seed in range(200)]
    traces = [(sketch**2).sum() for sketch in sketches]
    assert abs(np.mean(traces) - np.trace(covariance)) < 4 * stats.sem(traces)


@pytest.mark.parametrize("row", [0, 4, 11])
def test_held_out_outputs_equal_a_refit_without_the_label(row):
    atoms = np.array([row, 20, 3])
    refit = fit(np.where(np.arange(30) == row, -1, LABELS))
    found = fit(LABELS).held_out(np.full(3, row), atoms)
    np.testing.assert_allclose(found, refit.outputs[atoms], atol=1e-5)


def test_a_label_beyond_the_influential_ones_is_still_left_out_of_its_own_row(monkeypatch):
    rows = np.arange(12)
    exact = fit(LABELS).held_out(rows, rows)
    monkeypatch.setattr(regression, "_MAX_INFLUENTIAL", 1)
    monkeypatch.setattr(regression, "_BLOCK", 5)
    np.testing.assert_allclose(fit(LABELS).held_out(rows, rows), exact, atol=1e-5)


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

    found = fit_variances(kernels, targets, given, np.tile([1.0, 2.0], (3, 1)))
    np.testing.assert_allclose(np.log(found), optimize.minimize(loss, np.zeros(3)).x, atol=1e-3)


def test_held_out_probability_is_exact_for_two_labels_under_a_flat_base():
    sigma, y = np.full((5, 2), 0.5), np.array([0, 0, -1, -1, -1])
    found = own_label_probability(
        sp.csr_array(B[:2]), np.arange(2), y, lambda _, j: sigma[j], np.array([0.3])
    )
    expected = exact_marginals(B, sigma, np.array([-1, 0, -1, -1, -1]), 0.3)[0, 0]
    assert found[0, 0] == pytest.approx(expected)
