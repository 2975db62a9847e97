"""The offsets that give known shares, against closed forms and another solver."""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import logsumexp, softmax

from nebc_bayes.bases.draws import TabulatedBase, shifted
from nebc_bayes.bases.pooled import linear_base
from nebc_bayes.calibration.matching import copying_offset, matching_offsets, sources
from nebc_bayes.observations.record import Observations
from tests.oracles import SIGMA, B, exact_marginals


@given(st.integers(0, 99), st.integers(2, 6), st.sampled_from([0.3, 2.0, 5.0]))
def test_every_draw_has_its_shares_after_matching(seed, size, sharpness):
    rng = np.random.default_rng(seed)
    base = linear_base(rng.normal(size=(60, 3)), sharpness * rng.normal(size=(3, 3, size)))
    weights, shares = rng.dirichlet(np.ones(60)), rng.dirichlet(np.full(size, 4), 3)
    matched = shifted(base.at(np.arange(3)), matching_offsets(base, weights, shares))
    assert_allclose(matched @ weights, shares, atol=2e-3)


def test_matching_minimises_the_dual_of_the_divergence():
    logits, shares = np.random.default_rng(0).normal(size=(40, 3)), np.array([0.7, 0.2, 0.1])
    best = optimize.minimize(lambda t: logsumexp(logits + t, axis=1).mean() - shares @ t, shares).x
    base = TabulatedBase(softmax(logits, axis=1)[None])
    found = matching_offsets(base, np.ones(40), shares[None], tolerance=1e-6)[0]
    assert_allclose(found - found.mean(), best - best.mean(), atol=1e-3)


def test_sources_give_the_exact_shares_for_one_label_under_a_flat_base():
    sigma, y = np.full_like(SIGMA, 0.5), np.array([0, -1, -1, -1, -1])
    pull = sources(sp.csr_array(B), Observations(np.arange(2), y), 0.3)
    expected = exact_marginals(B, sigma, y, 0.3)[1:].mean(axis=0)
    assert_allclose(pull.weights @ sigma + pull.copied, expected)


def test_the_copying_offset_leaves_the_posterior_the_shares_of_the_base():
    sigma, y = np.tile([0.3, 0.7], (5, 1)), np.array([0, -1, -1, -1, -1])
    base, loo = TabulatedBase(sigma[None]), SimpleNamespace(alpha=1.0, members=None)
    offset = copying_offset(base, sp.csr_array(B), Observations(np.arange(2), y), loo)
    moved = shifted(sigma.T[None], offset)[0].T
    assert exact_marginals(B, sigma, y, 1.0)[1:, 0].mean() > 0.33
    assert_allclose(exact_marginals(B, moved, y, 1.0)[1:].mean(axis=0), [0.3, 0.7], atol=1e-3)
