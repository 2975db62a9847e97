import jax
import numpy as np
import pytest
import scipy.sparse as sp
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats

import nebc_bayes as nb
from nebc_bayes.ddd.evidence import log_evidence
from nebc_bayes.ddd.urn import draw_dirichlet
from nebc_bayes.ppl.log_dirichlet import StandardLogGamma
from tests.oracles import CASES, SIGMA, B, Y, evidence, z_score


@pytest.mark.parametrize(
    ("model", "alpha"),
    [(nb.ddd_model, 0), (nb.ddd_model, 1.0), (nb.ddd_model, np.inf), (nb.relaxed_model, 0.01)],
)
def test_prior_draws_hit_the_labels_as_often_as_enumeration_says(model, alpha):
    predictive = Predictive(model, num_samples=40_000, parallel=True)
    y = jax.jit(lambda key: predictive(key, B, SIGMA, alpha=alpha)["y"])(jax.random.key(0))
    hits = (np.asarray(y)[:, Y >= 0] == Y[Y >= 0]).all(axis=1)
    assert z_score(hits.reshape(4, -1), evidence(B, SIGMA, Y, np.clip(alpha, 1e-12, 1e12))) < 4


def test_partly_observed_labels_are_kept_and_sites_can_be_conditioned():
    g_star, z = np.eye(2)[[0, 1, 1, 0, 1]] * 0.998 + 0.001, np.array([0, 1, 3, 3, 4])
    model = handlers.condition(nb.ddd_model, {"g_star": g_star, "z": z})
    trace = handlers.trace(handlers.seed(model, 0)).get_trace(B, SIGMA, Y)
    assert trace["y_observed"]["is_observed"]
    assert not trace["y_missing"]["is_observed"]
    np.testing.assert_array_equal(trace["y"]["value"], [0, 1, 0, 0, 1])


def test_density_is_the_product_of_the_three_equations():
    g_star, z, y = SIGMA[::-1], np.array([1, 1, 2, 4, 0]), np.array([0, 1, 1, 0, 1])
    expected = sum(stats.dirichlet.logpdf(g, 3 * s) for g, s in zip(g_star, SIGMA, strict=True))
    expected += np.log(B[range(5), z] * g_star[z, y]).sum()
    found = log_density(nb.ddd_model, (B, SIGMA, y, 3.0), {}, {"g_star": g_star, "z": z})[0]
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("c", [1.001, 7.0, 101.0, 1e5])
def test_standardised_log_gamma_has_scipys_density(c):
    x = np.linspace(-3, 2, 7)
    expected = stats.loggamma.logpdf(np.log(c) + x / np.sqrt(c), c) - np.log(c) / 2
    with jax.enable_x64(True):
        np.testing.assert_allclose(StandardLogGamma(c).log_prob(x), expected, atol=1e-8)


@pytest.mark.parametrize("alpha", [1e-150, 0.01, 50.0])
def test_dirichlet_draws_have_the_right_moments(alpha):
    mean = np.array([0.1, 0.6, 0.3])
    draws = draw_dirichlet(np.random.default_rng(0), np.tile(alpha * mean, (4, 5000, 1)))
    assert z_score(draws, mean).max() < 4
    assert z_score((draws - mean) ** 2, mean * (1 - mean) / (alpha + 1)).max() < 4


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["alpha"])
def test_evidence_matches_exact_rationals(case):
    found = log_evidence(sp.csr_array(B), SIGMA, Y, case["alpha"], seed=0)
    assert found.error < 0.01
    assert abs(found.log - np.log(case["probability_of_labels"])) < 4 * found.error


@pytest.mark.parametrize("model", [nb.ddd_model, nb.relaxed_model])
def test_bad_input_is_named(model):
    with pytest.raises(ValueError, match="sigma must have shape"):
        handlers.seed(model, 0)(B, SIGMA[:4])
    with pytest.raises(ValueError, match="row 0 is 2"):
        handlers.seed(model, 0)(B, SIGMA, [2, 0, 0, 0, 0])
