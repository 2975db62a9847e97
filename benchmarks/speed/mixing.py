"""Effective draws per second on 200 rows: the Gibbs kernels, and NumPyro's general sampler."""

import arviz
import jax
import numpy as np
import xarray
from numpyro.infer import NUTS, DiscreteHMCGibbs
from sklearn.datasets import load_digits

import nebc_bayes as nb
from benchmarks.speed.timing import timed
from nebc_bayes.graph.build import build_graph

ALPHA = 1.0
_PEER_WARMUP, _PEER_DRAWS = 150, 600


def problem():
    """Return 200 handwritten 3s, 5s and 8s with 20 labels, under a uniform base."""
    images, digit = load_digits(return_X_y=True)
    rows = np.flatnonzero(np.isin(digit, [3, 5, 8]))[:200]
    y = np.where(np.arange(200) < 20, np.searchsorted([3, 5, 8], digit[rows]), -1)
    return nb.walk_matrix(build_graph(images[rows]).affinity, 0.4), np.full((200, 3), 1 / 3), y


def oracle(sampler):
    """Return the marginals that a sampler should have: a closed form, or a long exact run."""
    name = "rho_lambda" if sampler == "rho_lambda" else "collapsed"
    return nb.sample_posterior(*problem(), ALPHA, name, num_samples=20_000, seed=1).proba


def gibbs_rate(sampler, expected):
    """Time a whole warm call: checks, tables and warm-up too."""
    B, sigma, y = problem()
    for _ in range(2):
        seconds, posterior = timed(nb.sample_posterior, B, sigma, y, ALPHA, sampler)
    return _rate(posterior.labels[..., y < 0], expected[y < 0], seconds)


def peer_rate(expected):
    """Time the compiled sweeps alone, after warm-up."""
    B, sigma, y = problem()
    with jax.enable_x64(True):
        kernel = DiscreteHMCGibbs(NUTS(lambda: nb.ddd_model(B, sigma, y, ALPHA)))
        state = kernel.init(jax.random.PRNGKey(0), _PEER_WARMUP, None, (), {})
        sweep = jax.jit(lambda state: kernel.sample(state, (), {}))

        def run(state, count):
            draws = []
            for _ in range(count):
                state = sweep(state)
                draws.append(np.asarray(state.z["y_missing"]))
            return state, np.array([draws])

        seconds, (_, labels) = timed(run, run(state, _PEER_WARMUP)[0], _PEER_DRAWS)
    return _rate(labels, expected[y < 0], seconds)


def _rate(labels, expected, seconds):
    """Return the least bulk ESS among the class counts per second, once the marginals match."""
    drawn = labels[..., None] == np.arange(expected.shape[1])
    batches = drawn.reshape(len(drawn) * 10, -1, *expected.shape).mean(axis=1)
    variance = batches.var(axis=0, ddof=1).mean() / len(batches)
    misfit = np.sqrt(np.mean((batches.mean(axis=0) - expected) ** 2) / variance)
    if misfit > 1.3:
        raise RuntimeError(f"The marginals miss their oracle by {misfit:.1f} standard errors.")
    counts = xarray.Dataset({"counts": (("chain", "draw", "class"), drawn.sum(axis=2))})
    return float(arviz.ess(counts)["counts"].min()) / seconds
