"""Tests of whole joint distributions: Geweke's, and simulation-based calibration."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from numpyro.infer import NUTS, Predictive
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import nebc_bayes as nb
from nebc_bayes.ddd.urn import urn_probability
from nebc_bayes.ppl.alternation import Latent
from nebc_bayes.ppl.urns import assign
from nebc_bayes.samplers import collapsed
from tests.oracles import SIGMA, B, indicators, plain_walk

ALPHA = 0.5


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def statistics(z, y):
    z, y = np.asarray(z), np.asarray(y)
    i, j = np.triu_indices(5, 1)
    together, alike = z[:, i] == z[:, j], y[:, i] == y[:, j]
    return np.hstack([indicators(z, 5).reshape(len(z), -1), y, together, alike, together & alike])


def geweke_z(kernel):
    """Alternate the kernel with fresh labels. If it is right, draws keep the law of the prior."""
    prior = Predictive(nb.ddd_model, num_samples=20_000, parallel=True)
    start, reference = (prior(jax.random.key(seed), B, SIGMA, alpha=ALPHA) for seed in (0, 1))
    labels = jax.tree.map(jnp.asarray, collapsed.labelled_rows(sp.csr_array(B), np.zeros(5, int)))

    def alternate(state, key):
        z, y = state
        move_key, *label_keys = jax.random.split(key, 6)
        z = kernel(move_key, z, labels._replace(classes=y), jnp.asarray(SIGMA), ALPHA)
        counts = jnp.zeros((5, 2))
        for i, label_key in enumerate(label_keys):  # y given z, by the urns written out
            y = y.at[i].set(
                jax.random.categorical(label_key, jnp.log(ALPHA * SIGMA + counts)[z[i]])
            )
            counts = counts.at[z[i], y[i]].add(1)
        return (z, y), None

    def chain(key, z, y):
        return jax.lax.scan(alternate, (z.astype(jnp.int32), y), jax.random.split(key, 6))[0]

    keys = jax.random.split(jax.random.key(2, impl="philox4x32"), 20_000)
    a = statistics(*jax.jit(jax.vmap(chain))(keys, start["z"], start["y"]))
    b = statistics(reference["z"], reference["y"])
    return np.abs(a.mean(axis=0) - b.mean(axis=0)) / np.sqrt(
        (a.var(axis=0) + b.var(axis=0)) / len(a)
    )


def test_collapsed_kernel_preserves_the_joint_distribution_of_ddd_model():
    assert geweke_z(lambda *given: collapsed.sweep(*given)[0]).max() < 4


def test_geweke_catches_an_urn_that_miscounts(monkeypatch):
    def miscount(alpha, base, same, total):
        return urn_probability(alpha, base, same, same)

    monkeypatch.setattr(collapsed, "urn_probability", miscount)
    assert geweke_z(lambda *given: collapsed.update_each_label(*given)[0]).max() > 8


def test_geweke_catches_an_exchange_that_ignores_the_walk(monkeypatch):
    monkeypatch.setattr(collapsed, "_log_prior", lambda z, labels: jnp.zeros(len(z)))
    assert geweke_z(collapsed.exchange_atoms).max() > 8


def test_the_kernel_ranks_the_true_parameters_uniformly_and_a_broken_one_does_not():
    size, replicates, warmup, kept, thinning = 24, 300, 60, 19, 6
    x = np.linspace(-1, 1, size)[:, None]
    # Four labels share each row of B, so they speak of α.
    walk = np.repeat(nb.walk_matrix(np.exp(-200 * (x - x.T) ** 2), 0.3)[::4], 4, axis=0)

    def base():
        slope = numpyro.sample("slope", dist.Normal(0.0, 2.0))
        alpha = numpyro.sample("alpha", dist.LogNormal(0.0, 1.5))
        return jax.nn.softmax(slope * x * jnp.arange(2)), alpha

    def simulate():
        sigma, alpha = base()
        nb.ddd_model(walk, sigma, alpha=alpha)

    truth = Predictive(simulate, num_samples=replicates, parallel=True)(jax.random.key(0))
    kernel = nb.DDDGibbs(NUTS(lambda: nb.dependent_dirichlet("y", walk, *base(), np.zeros(size))))

    def run(key, y, miscount):
        state = kernel.init(key, warmup, None, (), {})
        # The state holds the labels' classes, so one compilation serves every replicate.
        first = {"y": Latent(assign(state.latents["y"].assignment.atoms, y, 2), None)}

        def step(state, _):
            state = kernel.sample(state, (), {})
            held = state.latents["y"].assignment
            held = held._replace(ranks=tuple(rank + miscount for rank in held.ranks))
            latents = {"y": Latent(held, None)}
            return state._replace(latents=latents), {n: state.z[n] for n in ("slope", "alpha")}

        return jax.lax.scan(step, state._replace(latents=first), length=warmup + kept * thinning)[1]

    keys = jax.random.split(jax.random.key(1, impl="philox4x32"), replicates)
    run_all = jax.jit(lambda by: jax.lax.map(lambda one: run(*one, by), (keys, truth["y"])))

    def uniformity(draws, name):
        ranks = (draws[name][:, warmup::thinning] < truth[name][:, None]).sum(axis=1)
        return stats.chisquare(np.bincount(ranks // 4, minlength=5)).pvalue

    draws = run_all(np.int32(0))
    for name, scale in ("slope", np.asarray), ("alpha", np.log):
        assert uniformity(draws, name) > 1e-3
        # Draws from the prior would rank uniformly too, so check that the labels were used.
        means = scale(draws[name][:, warmup:]).mean(axis=1)
        assert np.corrcoef(means, scale(truth[name]))[0, 1] > 0.3
    assert uniformity(run_all(np.int32(1)), "alpha") < 1e-6  # each label finds itself in its urn


@pytest.mark.parametrize(
    ("gamma", "totals"),
    [([0.5] * 4, [40, 100, 0, 40]), ([0, 1, 1, 0], [1, 1, 0, 1])],
    ids=["counts", "anchors"],
)
def test_the_true_class_probabilities_rank_uniformly_among_their_draws(gamma, totals):
    """Each replicate is one component of the graph, so that a single run serves them all."""
    replicates, rng = 80, np.random.default_rng(0)
    chain = plain_walk(np.eye(4, k=1) + np.eye(4, k=-1), np.array(gamma))
    walk, sigma = sp.block_diag([chain] * replicates, "csr"), np.tile([0.5, 0.3, 0.2], (320, 1))
    g = walk @ rng.dirichlet(sigma[0], len(sigma))
    counts = rng.multinomial(np.tile(totals, replicates), g / g.sum(axis=1, keepdims=True))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is thinned
        posterior = nb.sample_posterior(walk, sigma, counts, num_samples=390, num_chains=1)
    draws = posterior.probability_draws().reshape(390, -1, 4, 3)[::10, ..., 0]
    for row, truth in enumerate(g[:, 0].reshape(-1, 4).T):
        ranks = (draws[..., row] < truth).sum(axis=0)
        assert stats.chisquare(np.bincount(ranks // 8, minlength=5)).pvalue > 1e-3
        assert np.corrcoef(draws[..., row].mean(axis=0), truth)[0, 1] > 0.3
