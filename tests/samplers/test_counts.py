"""Several labels on a row, against enumeration with one atom for each label."""

import itertools

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import stats

import nebc_bayes as nb
from nebc_bayes.ddd.observed import listed, read_given
from tests.oracles import (
    COUNTS,
    DRAWS,
    NUTS_DRAWS,
    SIGMA,
    B,
    Y,
    evidence,
    exact_marginals,
    indicators,
    row_per_label,
    z_score,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")
LONG_B, LONG_Y = row_per_label(B, COUNTS)
EXACT = exact_marginals(LONG_B, SIGMA, LONG_Y, 1.0)[:5]


@pytest.fixture(scope="module")
def check(quick_compilation):
    return nb.cross_check(B, SIGMA, COUNTS, 1.0, num_samples=NUTS_DRAWS)


@pytest.mark.parametrize("sampler", ["collapsed", "nuts"])
def test_exact_samplers_match_enumeration(check, sampler):
    posterior = check.posteriors[sampler]
    assert check.ok
    assert (np.abs(posterior.proba - EXACT)[1:3] < 4 * posterior.proba_mcse[1:3]).all()
    assert z_score(indicators(posterior.labels[..., 1:3], 2), EXACT[1:3]).max() < 4


def test_rho_lambda_has_the_marginals_of_its_conditional_written_out(check):
    def conditional(n, law):
        """Average the urn over every placement of all labels, as equation (18) does."""
        z = np.array(list(itertools.product(range(5), repeat=len(LONG_Y))))
        weight = LONG_B[np.arange(len(LONG_Y)), z].prod(axis=1)
        shares = (z == z[:, [n]]) & (np.arange(len(LONG_Y)) != n)
        return weight @ ((SIGMA[z[:, n], 1] + shares @ law) / (1 + shares.sum(axis=1)))

    law = np.maximum(LONG_Y, 0).astype(float)
    for n in [1, 2] * 9:
        law[n] = conditional(n, law)
    posterior = check.posteriors["rho_lambda"]
    np.testing.assert_allclose(posterior.proba[1:3, 1], law[1:3], atol=1e-9)
    assert z_score(posterior.labels[..., 1:3], law[1:3]).max() < 4


@pytest.mark.parametrize("sampler", ["rho_lambda", "collapsed", "nuts"])
def test_a_labelled_row_gives_its_shares_and_its_commonest_label(check, sampler):
    posterior = check.posteriors[sampler]
    np.testing.assert_allclose(posterior.proba[[0, 3, 4]], [[1 / 3, 2 / 3], [1, 0], [0, 1]])
    assert (posterior.labels[..., [0, 3, 4]] == [1, 0, 1]).all()
    assert posterior.labels.shape == (4, NUTS_DRAWS, 5)


def test_later_answers_use_every_label(check):
    posterior = check.posteriors["collapsed"]
    assert z_score(posterior.probability_draws().reshape(1, -1, 5, 2), EXACT).max() < 4
    assert posterior.predictive_check()["observed"].tolist()[:2] == [2, 3]
    scores = posterior.to_arviz(log_likelihood=True).log_likelihood["y"]
    assert scores["labelled_row"].values.tolist() == [0, 3, 4, 0, 0]
    without_last = evidence(LONG_B[:-1], SIGMA, LONG_Y[:-1], 1.0)
    expected = without_last / evidence(LONG_B, SIGMA, LONG_Y, 1.0)
    assert z_score(np.exp(-scores.values[..., -1]), expected) < 4


def test_one_label_a_row_is_the_same_as_class_numbers():
    codes, counts = (
        nb.sample_posterior(B, SIGMA, y, num_samples=DRAWS) for y in (Y, indicators(Y, 2))
    )
    np.testing.assert_array_equal(codes.labels, counts.labels)
    np.testing.assert_array_equal(codes.proba, counts.proba)


def test_both_models_have_the_density_of_their_equations():
    g_star, z = SIGMA[::-1], np.array([1, 1, 2, 4, 0, 3, 2])
    values = {"g_star": g_star, "z": z, "y_missing": np.array([0, 1])}
    y = np.array([1, 0, 1, 0, 1, 0, 1])
    expected = sum(stats.dirichlet.logpdf(g, s) for g, s in zip(g_star, SIGMA, strict=True))
    expected += np.log(B[[0, 1, 2, 3, 4, 0, 0], z] * g_star[z, y]).sum()
    found, trace = log_density(nb.ddd_model, (B, SIGMA, COUNTS), {}, values)
    assert found == pytest.approx(expected, rel=1e-5)
    np.testing.assert_array_equal(trace["y"]["value"], y[:5])

    model = handlers.seed(nb.relaxed_model, jax.random.key(0))
    site = handlers.trace(model).get_trace(B, SIGMA, COUNTS, np.inf)["y"]
    expected = stats.multinomial.logpmf(COUNTS, COUNTS.sum(axis=1), B @ SIGMA)
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected, atol=1e-5)


@given(arrays(int, (6, 3), elements=st.integers(0, 3)), st.sampled_from([np.array, sp.csr_array]))
def test_listing_counts_loses_no_label(counts, form):
    observed, again = listed(*read_given(form(counts), 6, 3)), np.zeros((6, 3), int)
    np.add.at(again, observed, 1)
    np.testing.assert_array_equal(again, counts)
    expected = np.where(counts.any(axis=1), counts.argmax(axis=1), -1)
    np.testing.assert_array_equal(read_given(form(counts), 6, 3)[0], expected)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (Y[:, None], r"shape must be \(5, 2\)"),
        (COUNTS / 2, "row 0 has 0.5.*log_likelihood"),
        (-COUNTS, "row 0 has -1"),
        (COUNTS * np.nan, "row 0 has nan"),
        (COUNTS.astype(str), "must hold counts"),
    ],
)
def test_bad_counts_are_named(counts, message):
    with pytest.raises(ValueError, match=message):
        nb.sample_posterior(B, SIGMA, counts)


def test_counts_beyond_memory_are_refused_at_once():
    with pytest.raises(MemoryError, match="labels an atom"):
        nb.sample_posterior(B, SIGMA, COUNTS * 10**12, sampler="rho_lambda")
