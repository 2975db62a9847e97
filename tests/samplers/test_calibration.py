"""Tests of whole joint distributions: Geweke's, and simulation-based calibration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpyro.infer import Predictive

import nebc_bayes as nb
from nebc_bayes.ddd.urn import urn_probability
from nebc_bayes.samplers import collapsed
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
