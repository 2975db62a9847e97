"""A small neural network as the base, on classes that no straight line separates.

    weights ~ Normal(0, 1),    σ = softmax(tanh(x W + b) V),    y ~ DDD(B, σ, α)

The weights are not identified, but σ is: it is recorded at one point of each quadrant.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from scipy.special import expit
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ALPHA, WIDTH = 3.0, 8
PROBES = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]])


def true_base(points):
    second = expit(2 * points[:, 0] * points[:, 1])
    return np.column_stack([1 - second, second])


def model(B, points, y):
    def weights(name, *shape):
        return numpyro.sample(name, dist.Normal().expand(shape).to_event())

    W, b, V = weights("W", 2, WIDTH), weights("b", WIDTH), weights("V", WIDTH, 2)

    def network(x):
        return jax.nn.softmax(jnp.tanh(x @ W + b) @ V)

    numpyro.deterministic("at_probes", network(PROBES))
    nb.dependent_dirichlet("y", B, network(points), ALPHA, obs=y)


def main(seed=0, size=300, num_samples=400):
    points = np.random.default_rng(seed).uniform(-1.5, 1.5, size=(size, 2))
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.4)
    y = handlers.seed(nb.dependent_dirichlet, seed)("y", B, true_base(points), ALPHA)

    kernel = nb.DDDGibbs(NUTS(model, max_tree_depth=6))
    mcmc = MCMC(kernel, num_warmup=200, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(seed), B, points, y)
    draws, truth = np.asarray(mcmc.get_samples()["at_probes"]), true_base(PROBES)
    likelier = enumerate(truth.argmax(axis=1))
    return {f"σ of class {k} at {PROBES[i]}": (truth[i, k], draws[:, i, k]) for i, k in likelier}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
