"""Most problems here have one shape, 40 rows by 2 columns, so that JAX compiles once."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import entr
from sklearn.datasets import make_moons

from nebc_bayes.propagation import harmonic_function, label_entropy, learn_length_scales
from tests.propagation.graphs import assert_distributions, blobs, quick, row_normalized

X, TRUTH, Y = blobs(gap=1.5)
SCALES = np.array([0.5, 0.8])


def stripes(size):
    """Column 0 separates the classes, and column 1 is wider noise."""
    points, truth, y = blobs(size)
    points[:, 1] = np.random.default_rng(1).uniform(-4, 4, len(y))
    return points, truth, y


@pytest.mark.parametrize("smoothing", [0, 0.05])
@pytest.mark.parametrize("classes", [2, 3])
def test_entropy_is_that_of_the_smoothed_harmonic_function(smoothing, classes):
    y = np.where(np.arange(40) == 10, classes - 1, Y)
    P = row_normalized(np.exp(-cdist(X / SCALES, X / SCALES, "sqeuclidean")))
    f = harmonic_function((1 - smoothing) * P + smoothing / 40, y).proba
    result = label_entropy(X, y, SCALES, smoothing=smoothing)
    assert_allclose(result.proba, f, atol=1e-6)
    assert result.value == pytest.approx(entr(f[y < 0]).sum(axis=1).mean(), abs=1e-6)


@pytest.mark.parametrize("smoothing", [0, 1e-3, 0.3])
def test_gradient_matches_finite_differences(smoothing):
    def entropy(shift):
        return label_entropy(X, Y, SCALES * np.exp(shift), smoothing=smoothing).value

    expected = [(entropy(step) - entropy(-step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert_allclose(label_entropy(X, Y, SCALES, smoothing=smoothing).gradient, expected, rtol=1e-6)


def test_smoothing_removes_the_minimum_at_zero_scale():
    # Gaps widen away from each label, so every row's nearest neighbour is closer to its label.
    offsets = np.cumsum(1.1 ** np.arange(20))
    line = np.column_stack([np.concatenate([offsets, 140 - offsets]), np.zeros(40)])
    assert label_entropy(line, Y, 0.05, smoothing=0).value < 1e-4
    assert label_entropy(line, Y, 0.05, smoothing=1e-3).value == pytest.approx(np.log(2))


@quick
@given(st.floats(-8, 8), st.floats(-8, 8), st.sampled_from([0, 1e-6, 0.5]))
def test_any_scales_give_a_valid_entropy(first, second, smoothing):
    result = label_entropy(X, Y, 10 ** np.array([first, second]), smoothing=smoothing)
    assert 0 <= result.value <= np.log(2) + 1e-12
    assert_distributions(result.proba)


def test_a_noise_column_gets_a_large_scale():
    points, truth, y = stripes(20)
    fit, shared = learn_length_scales(points, y), learn_length_scales(points, y, shared=True)
    assert fit.converged
    assert shared.converged
    assert fit.length_scales[1] > 10 * fit.length_scales[0]
    assert shared.length_scales[0] == shared.length_scales[1]
    assert fit.entropy < shared.entropy < shared.initial_entropy
    result = label_entropy(points, y, fit.length_scales)
    assert result.value == pytest.approx(fit.entropy)
    assert_array_equal(result.proba.argmax(axis=1), truth)
    assert not jax.config.jax_enable_x64


def test_scales_follow_the_units_of_the_data():
    scales = learn_length_scales(X, Y, shared=True).length_scales
    for points, unit in [(X * 1e9, 1e9), (X + 1e6, 1), (sp.csr_array(X), 1)]:
        assert_allclose(learn_length_scales(points, Y, shared=True)[0], unit * scales, rtol=1e-6)


def test_large_data_are_sampled_with_their_rare_labels():
    points, truth, y = stripes(50_000)
    y[:5_000] = 0  # against two labels of class 1
    first, again, other = (learn_length_scales(points, y, max_rows=40, seed=s) for s in (0, 0, 1))
    assert_array_equal(first.length_scales, again.length_scales)
    assert first.entropy != other.entropy
    assert first.initial_entropy > 0.01  # with one class alone it would be 0


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="length_scales must be"):
        label_entropy(X, Y, [1.0, 0.0])
    with pytest.raises(ValueError, match="overflow"):
        label_entropy(X, Y, 1e-200)
    with pytest.raises(ValueError, match=r"\[0, 1\)"):
        learn_length_scales(X, Y, smoothing=1)
    with pytest.raises(ValueError, match="All rows are the same"):
        learn_length_scales(np.ones((40, 2)), Y)
    with pytest.raises(MemoryError, match="sample"):
        label_entropy(np.zeros((1_000_000, 1)), np.zeros(1_000_000, int), 1.0)


def test_a_noise_column_that_looks_useful_at_first_is_still_set_aside():
    moons, truth = make_moons(200, noise=0.08, random_state=1)
    y = np.where(np.arange(200) < 10, truth, -1)
    noisy = np.column_stack([moons, np.random.default_rng(1).uniform(-3, 3, 200)])
    scales = learn_length_scales(noisy, y).length_scales
    assert scales[2] > 10 * scales[:2].max()


def test_several_noise_columns_are_set_aside_together():
    moons, truth = make_moons(200, noise=0.08, random_state=1)
    noisy = np.column_stack([moons, np.random.default_rng(1).uniform(-3, 3, (200, 2))])
    scales = learn_length_scales(noisy, np.where(np.arange(200) < 16, truth, -1)).length_scales
    assert scales[2:].min() > 10 * scales[:2].max()
