"""Labels that name only a parent: they allow each of its classes, and rule out the others.

    σ_i = softmax(x_i W + b),    y ~ DDD(B, σ, α),    p(label_i | y_i) ∝ 1 if the label covers y_i

This takes it that the child had no say in whether a label is exact.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

CLASSES, PARENTS, ALPHA = ["B cell", "CD4", "CD8"], {"CD4": "T cell", "CD8": "T cell"}, 5.0


def model(points, B, allowed):
    weights = numpyro.sample("weights", dist.Normal(0, 3).expand([2, 3]).to_event())
    offsets = numpyro.sample("offsets", dist.Normal(0, 1).expand([3]).to_event())
    sigma = jax.nn.softmax(points @ weights + offsets[None])
    nb.dependent_dirichlet("y", B, sigma, ALPHA, log_likelihood=jnp.where(allowed, 0.0, -jnp.inf))


def simulate(seed, size=300):
    """Return the points, B, the true classes, and 30 exact labels, 100 coarse ones and None."""
    points = np.random.default_rng(seed).normal(size=(size, 2))
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.3)
    sigma = jax.nn.softmax(points @ np.array([[-3.0, 1.5, 1.5], [0, -2.5, 2.5]]))
    truth = np.asarray(handlers.seed(nb.dependent_dirichlet, seed)("y", B, sigma, ALPHA))
    names = np.array(CLASSES, object)[truth]
    names[30:130], names[130:] = [PARENTS.get(name, name) for name in names[30:130]], None
    return points, B, truth, names


def sample(data, seed, num_samples):
    points, B, _, names = data
    allowed = np.array([[n in (None, k, PARENTS.get(k)) for k in CLASSES] for n in names])
    kernel = nb.DDDGibbs(NUTS(model))
    mcmc = MCMC(kernel, num_warmup=200, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(seed), points, B, allowed)
    return jax.device_get(mcmc.get_samples())


def main(seed=0, num_samples=600):
    _, _, truth, names = data = simulate(seed)
    y, coarse = sample(data, seed, num_samples)["y"], names == "T cell"
    return {
        "share of T cells": (np.mean(truth > 0), np.mean(y > 0, axis=1)),
        "CD4 among the coarse": (np.mean(truth[coarse] == 1), np.mean(y[:, coarse] == 1, axis=1)),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
