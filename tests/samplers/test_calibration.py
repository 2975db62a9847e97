"""Tests of whole joint distributions: Geweke's, and simulation-based calibration."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from numpyro.infer import Predictive
from scipy import stats

import nebc_bayes as nb
from nebc_bayes.ddd.urn import urn_probability
from nebc_bayes.samplers import collapsed, joint
from tests.oracles import SIGMA, B, indicators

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
    assert geweke_z(collapsed.sweep).max() < 4


def test_geweke_catches_an_urn_that_miscounts(monkeypatch):
    def miscount(alpha, base, same, total):
        return urn_probability(alpha, base, same, same)

    monkeypatch.setattr(collapsed, "urn_probability", miscount)
    assert geweke_z(collapsed.update_each_label).max() > 8


def test_geweke_catches_an_exchange_that_ignores_the_walk(monkeypatch):
    monkeypatch.setattr(collapsed, "_log_prior", lambda z, labels: jnp.zeros(len(z)))
    assert geweke_z(collapsed.exchange_atoms).max() > 8


def slope_base(features, num_classes):
    slope = numpyro.sample("slope", dist.Normal(0.0, 2.0))
    return jax.nn.softmax(slope * features * jnp.arange(num_classes))


def test_joint_sampler_ranks_the_true_parameters_uniformly():
    size, replicates, warmup, kept, thinning = 24, 300, 60, 19, 6
    x = np.linspace(-1, 1, size)[:, None]
    walk = np.repeat(nb.walk_matrix(np.exp(-200 * (x - x.T) ** 2), 0.2)[::4], 4, axis=0)
    prior = dist.LogNormal(0.0, 1.5)  # four labels share each row of B, so they speak of α

    def simulate():
        return nb.ddd_model(walk, slope_base(x, 2), alpha=numpyro.sample("alpha", prior))

    truth = Predictive(simulate, num_samples=replicates, parallel=True)(jax.random.key(0))
    labels = collapsed.labelled_rows(sp.csr_array(walk), np.zeros(size, int))

    def run(key, y):
        arrays = jax.tree.map(jnp.asarray, labels._replace(classes=y))
        data = joint.Data(arrays, None, jnp.asarray(x), prior, y, slope_base, 2, warmup)

        def step(state, key):
            state, record = joint.step(key, state, data, 0)
            return state, record.kept["sites"]

        keys = jax.random.split(key, warmup + kept * thinning + 1)
        return jax.lax.scan(step, joint.init(keys[0], data), keys[1:])[1]

    keys = jax.random.split(jax.random.key(1, impl="philox4x32"), replicates)
    draws = jax.jit(lambda *batch: jax.lax.map(lambda one: run(*one), batch))(keys, truth["y"])
    for name, scale in ("slope", np.asarray), ("alpha", np.log):
        values, true = scale(draws[name][:, warmup::thinning]), scale(truth[name])
        ranks = (values < true[:, None]).sum(axis=1)
        assert stats.chisquare(np.bincount(ranks // 4, minlength=5)).pvalue > 1e-3
        # Draws from the prior would rank uniformly too, so check that the labels were used.
        assert np.corrcoef(values.mean(axis=1), true)[0, 1] > 0.3
