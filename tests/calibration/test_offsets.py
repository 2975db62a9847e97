"""The offsets against closed forms and other solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from nebc_bayes.calibration.adjusted import adjusted_shares
from nebc_bayes.calibration.case_control import case_control_offset
from nebc_bayes.calibration.random import bootstrap_errors, held_out_residuals
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

from nebc_bayes.bases.draws import OffsetBase, TabulatedBase
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.pooled import linear_base
from nebc_bayes.calibration.design import detect
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.sources import sources
from tests.oracles import SIGMA, B, exact_marginals


@given(st.integers(0, 99), st.integers(2, 6), st.sampled_from([0.3, 2.0, 5.0]))
def test_every_draw_has_its_shares_after_matching(seed, size, sharpness):
    rng = np.random.default_rng(seed)
    base = linear_base(rng.normal(size=(60, 3)), sharpness * rng.normal(size=(3, 3, size)))
    weights, shares = rng.dirichlet(np.ones(60)), rng.dirichlet(np.full(size, 4), 3)
    matched = OffsetBase(base, matching_offsets(base, weights, shares))
    assert_allclose(matched.at(np.arange(3)) @ weights, shares, atol=2e-3)


def test_matching_minimises_the_dual_of_the_divergence():
    logits, shares = np.random.default_rng(0).normal(size=(40, 3)), np.array([0.7, 0.2, 0.1])
    best = optimize.minimize(lambda t: logsumexp(logits + t, axis=1).mean() - shares @ t, shares).x
    base = TabulatedBase(softmax(logits, axis=1)[None])
    found = matching_offsets(base, np.ones(40), shares[None], tolerance=1e-6)[0]
    assert_allclose(found - found.mean(), best - best.mean(), atol=1e-3)


@given(st.integers(0, 99), st.integers(2, 5))
def test_the_shift_is_the_mode_of_the_case_control_posterior(seed, size):
    rng, classes = np.random.default_rng(seed), np.repeat(np.arange(size), 4)
    rows, labels = rng.normal(size=(50, size)), rng.normal(np.eye(size)[classes])
    weights = rng.dirichlet(np.ones(50))

    def energy(t):
        shares = weights @ softmax(rows + t, axis=1)
        own = softmax(labels + t, axis=1)[np.arange(len(classes)), classes]
        return t @ t / 2 / 0.8**2 - np.log(own / shares[classes]).sum()

    found = case_control_offset(softmax(rows, 1), weights, classes, softmax(labels, 1), 0.8)
    assert_allclose(found, optimize.minimize(energy, np.zeros(size)).x, atol=0.02)


def test_labels_picked_per_class_reveal_the_odds_of_a_rare_class():
    def estimate(seed):
        rng, classes = np.random.default_rng(seed), np.repeat([0, 1], 300)
        rows, labels = (rng.normal(1 - 2 * k) for k in (np.arange(3_000) >= 600, classes))
        probs, held_out = (softmax(np.column_stack([x, -x]), axis=1) for x in (rows, labels))
        return -np.diff(case_control_offset(probs, np.ones(3_000), classes, held_out, 5.0))[0]

    found = [estimate(seed) for seed in range(20)]
    assert abs(np.mean(found) - np.log(600 / 2_400)) < 4 * stats.sem(found) < 0.5


def test_a_class_with_one_label_keeps_its_share_of_a_random_sample():
    y, shares = np.array([0, 0, 0, 1, -1, 2]), np.array([0.6, 0.2, 0.2])
    check = LabelCheck(np.arange(3), np.full(3, 0.6), None, probs=np.tile(shares, (3, 1)))
    assert_allclose(held_out_residuals(y, check, shares).mean(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize(("ones", "size"), [(3, 20), (900, 6_000)])
def test_the_bootstrap_of_bare_labels_is_the_beta_posterior(ones, size):
    residuals = np.eye(2)[(np.arange(size) >= ones).astype(int)] - 0.5
    draws = bootstrap_errors(residuals, 2.0, 2_000, np.random.default_rng(0))[:, 0] + 0.5
    assert stats.kstest(draws, stats.beta(ones + 1, size - ones + 1).cdf).pvalue > 1e-3


def test_sources_give_the_exact_shares_for_one_label_under_a_flat_base():
    sigma, y = np.full_like(SIGMA, 0.5), np.array([0, -1, -1, -1, -1])
    pull = sources(TabulatedBase(sigma[None]), sp.csr_array(B), y, 0.3)
    expected = exact_marginals(B, sigma, y, 0.3)[1:].mean(axis=0)
    assert_allclose(pull.weights @ sigma + pull.copied, expected)


RING = sp.csr_array(sum(np.roll(np.eye(600), k, axis=1) for k in (-2, -1, 1, 2)))


def design_of(rows, classes, *probs):
    y = np.full(600, -1)
    y[rows] = classes
    return detect(y, RING, probs or None).name


@pytest.mark.parametrize(
    "counts", [(5, 5), (1, 1, 1), (10, 10, 3), (8, 8, 8, 8, 1, 2, 3, 4), (20, 21, 19, 20, 22)]
)
def test_even_counts_and_quotas_are_per_class(counts):
    classes = np.repeat(np.arange(len(counts)), counts)
    assert design_of(5 * np.arange(len(classes)), classes) == "per_class"


def test_a_run_of_neighbours_and_a_set_of_hard_rows_are_chosen():
    classes, sure = np.repeat([0, 1], [30, 10]), np.tile([[0.95, 0.05], [0.05, 0.95]], (100, 1))
    assert design_of(np.arange(40), classes) == "chosen"
    assert design_of(15 * np.arange(40), classes, 0.4 + sure[:40] / 5, sure) == "chosen"
    assert design_of(15 * np.arange(40), classes, sure[:40], sure) == "random"


def test_random_labels_are_seldom_taken_for_others():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet([2, 0.6, 0.4], 600)
    truth = np.array([rng.choice(3, p=p) for p in probs])
    samples = (rng.choice(600, 60, replace=False) for _ in range(200))
    names = [
        design_of(rows, truth[rows], probs[rows], np.delete(probs, rows, 0)) for rows in samples
    ]
    assert names.count("random") >= 190


def test_the_adjusted_count_of_two_classes_is_that_of_rogan_and_gladen():
    classes, said = np.repeat([0, 1], 400), np.repeat([0, 1, 0, 1], [360, 40, 80, 320])
    rng, apparent = np.random.default_rng(0), 0.38
    draws = adjusted_shares(
        np.array([1 - apparent, apparent]), classes, np.eye(2)[said], 1, 4_000, rng
    )
    specificity, sensitivity = 360 / 400.5, 320 / 400.5  # with half an error more in each class
    expected = (apparent + specificity - 1) / (sensitivity + specificity - 1)
    assert abs(draws[:, 1].mean() - expected) < 4 * draws[:, 1].std() / np.sqrt(len(draws))
    assert (
        adjusted_shares(np.full(2, 0.5), classes, np.eye(2)[np.arange(800) % 2], 1, 9, rng) is None
    )
