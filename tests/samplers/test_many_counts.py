"""Dozens of labels a row on a chain of three areas, against exact quadrature over the atoms."""

import itertools
from functools import partial

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats
from scipy.special import roots_jacobi

import nebc_bayes as nb
from tests.oracles import plain_walk, z_score

WALK, SIGMA = plain_walk(np.eye(3, k=1) + np.eye(3, k=-1), 0.5), np.full((3, 2), 0.5)
COUNTS = np.array([[6, 24], [14, 16], [0, 0]])


def exact(alpha, counts=COUNTS):
    """Return the evidence and E g of class 1. The integrand is a polynomial, so both are exact."""
    nodes, weights = roots_jacobi(32, alpha / 2 - 1, alpha / 2 - 1) if alpha else ([-1, 1], [1, 1])
    g = (np.array(list(itertools.product(nodes, repeat=3))) + 1) / 2 @ WALK.T
    prior = np.einsum("i,j,k->ijk", weights, weights, weights).ravel() / np.sum(weights) ** 3
    joint = prior * stats.binom.pmf(counts[:, 1], counts.sum(axis=1), g.clip(0, 1)).prod(axis=1)
    return joint.sum(), joint @ g / joint.sum()


def sample(alpha, counts=COUNTS):
    return nb.sample_posterior(WALK, SIGMA, counts, alpha, num_samples=1000)


@pytest.mark.parametrize("alpha", [0, 0.1, 1, 50])
def test_the_default_sampler_has_the_exact_compositions(alpha):
    posterior, expected = sample(alpha), exact(alpha)[1]
    draws = posterior.probability_draws().reshape(1, -1, 3, 2)[..., 1]
    assert z_score(draws, expected).max() < 4
    assert abs(posterior.proba[2, 1] - expected[2]) < 4 * posterior.proba_mcse[2, 1]
    table = posterior.composition().xs(1, level="class")
    np.testing.assert_allclose(table["mean"], expected, atol=0.02)
    np.testing.assert_allclose(table["lower"], np.quantile(draws[0], 0.05, axis=0), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # of the empty row
def test_huge_counts_need_no_memory_and_pin_their_rows():
    posterior = sample(1, np.array([[6, 24], [0, 0], [14, 16]]) * 10**6)
    table = posterior.composition().xs(1, level="class")
    np.testing.assert_allclose(table[::2], np.tile([[0.8], [16 / 30]], 3), atol=1e-3)


def test_a_whole_row_can_be_left_out_and_replicated():
    data = sample(1).to_arviz(log_likelihood=True, predictive=True, by_row=True)
    expected = exact(1, COUNTS * [[1], [0], [1]])[0] / exact(1)[0]
    assert z_score(np.exp(-data.log_likelihood["y"].values[..., 1]), expected) < 4
    assert (data.posterior_predictive["y"].sum("class") == 30).all()


def model(y=None, **options):
    alpha = numpyro.sample("alpha", dist.LogNormal())
    nb.dependent_dirichlet("y", WALK, SIGMA, alpha, obs=y, **options)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.usefixtures("quick_compilation")
def test_the_kernel_learns_alpha_and_g_and_its_draws_predict_counts():
    import arviz

    kernel = nb.DDDGibbs(NUTS(model, target_accept_prob=0.9), probabilities=True, by_row=True)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), COUNTS)
    alphas = np.exp(stats.norm.ppf((np.arange(20) + 0.5) / 20))
    weights, means = map(np.array, zip(*map(exact, alphas), strict=True))
    draws, g = mcmc.get_samples(group_by_chain=True), weights @ means / weights.sum()
    assert z_score(np.asarray(draws["alpha"]) < 1, weights[:10].sum() / weights.sum()) < 4
    assert z_score(draws["y_g"][..., 1], g).max() < 4

    predictive = Predictive(model, mcmc.get_samples(), parallel=True)
    counts = jax.jit(partial(predictive, total_count=np.array([5, 0, 900])))(jax.random.key(1))
    counts = np.asarray(counts["y_counts"])
    assert (counts.sum(axis=2) == np.array([5, 0, 900])).all()
    assert z_score(counts[None, ..., 1], g * [5, 0, 900]).max() < 4
    scores = arviz.from_numpyro(mcmc, log_likelihood=True).log_likelihood["y_observed"].values
    without = sum(exact(alpha, COUNTS * [[1], [0], [1]])[0] for alpha in alphas)
    assert z_score(np.exp(-scores[..., 1]), without / weights.sum()) < 4
