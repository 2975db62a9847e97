"""How far do labels spread? NUTS learns γ by differentiating through B.

    γ ~ Uniform(0, 0.9),    y_i ~ Categorical((B_γ σ)_i)

This is the model at α = ∞. The base is sharp and changes from row to row, so a longer walk blurs
it more. B is an operator here, and its N × N entries are never formed. The prior stops short
of 1, where the walk, and so the time that a product takes, would have no end.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

GAMMA = 0.3


def model(W, sigma, y=None):
    gamma = numpyro.sample("gamma", dist.Uniform(0.0, 0.9))
    g = nb.walk_operator(W, gamma, tolerance=1e-5) @ sigma
    with numpyro.plate("rows", len(sigma)):
        return numpyro.sample("y", dist.Categorical(g / g.sum(axis=1, keepdims=True)), obs=y)


def main(seed=0, size=1000):
    rng = np.random.default_rng(seed)
    W = kneighbors_graph(rng.normal(size=(size, 2)), 4)
    sigma = 0.01 + 0.97 * np.eye(3)[rng.integers(3, size=size)]
    y = handlers.substitute(handlers.seed(model, seed), {"gamma": GAMMA})(W, sigma)

    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(seed), W, sigma, y)
    return {"gamma": (GAMMA, np.asarray(mcmc.get_samples()["gamma"]))}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
