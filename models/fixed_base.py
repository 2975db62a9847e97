"""The dependent Dirichlet model with a base that is known beforehand.

    g*_j ~ Dirichlet(α σ_j),    z_i ~ Categorical(b_i),    y_i ~ Categorical(g*_{z_i})

Half of the labels are hidden, and the exact sampler draws them back.
"""

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import MCMC
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ALPHA = 0.3


def main(seed=0, size=300, num_samples=1000):
    points = np.random.default_rng(seed).normal(size=(size, 2))
    B = nb.walk_matrix(kneighbors_graph(points, 3), gamma=0.6)
    sigma = np.asarray(jax.nn.softmax(points @ np.array([[1.0, -1.0, 0.0], [0.0, 0.0, 1.5]])))
    truth = np.asarray(handlers.seed(nb.ddd_model, seed)(B, sigma, alpha=ALPHA))
    hidden = np.arange(size) >= size // 2

    mcmc = MCMC(nb.CollapsedGibbs(), num_warmup=100, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(seed), B, sigma, np.where(hidden, -1, truth), alpha=ALPHA)
    labels = np.asarray(mcmc.get_samples()["y"])[:, hidden]

    draws = {f"count of class {k}": (labels == k).sum(axis=1) for k in range(3)}
    return {name: (np.sum(truth[hidden] == k), d) for k, (name, d) in enumerate(draws.items())}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true}, 90% interval {np.quantile(draws, [0.05, 0.95])}")
