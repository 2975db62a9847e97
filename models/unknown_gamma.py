"""How far do labels spread? γ is learned by differentiating through B.

    γ ~ Uniform(0, 0.9),    y ~ DDD(B_γ, σ, α)

The base is sharp and changes from row to row, so a longer walk blurs it more. Each row has three
labels, given as counts. `walk_operator(W, gamma)` may stand for `walk_matrix` here: it solves for
the labelled rows alone, which is faster when they are few.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

GAMMA, ALPHA = 0.4, 5.0


def model(W, sigma, y):
    gamma = numpyro.sample("gamma", dist.Uniform(0.0, 0.9))
    nb.dependent_dirichlet("y", nb.walk_matrix(W, gamma), sigma, ALPHA, obs=y)


def main(seed=0, size=100, num_samples=600):
    rng = np.random.default_rng(seed)
    W = kneighbors_graph(rng.normal(size=(size, 2)), 4)
    sigma = 0.01 + 0.97 * np.eye(3)[rng.integers(3, size=size)]
    g_star = np.array([rng.dirichlet(ALPHA * row) for row in sigma])
    counts = rng.multinomial(3, nb.walk_matrix(W, GAMMA) @ g_star)

    mcmc = MCMC(
        nb.DDDGibbs(NUTS(model)), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), W, sigma, counts)
    return {"gamma": (GAMMA, np.asarray(mcmc.get_samples()["gamma"]))}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
