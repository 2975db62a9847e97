"""A logistic base whose weights are learned together with α, each label being used once.

weights ~ Normal(0, 2),    σ = softmax(0, x · weights),    α ~ LogNormal(0, 1.5)
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from sklearn.metrics import pairwise_distances_argmin

import nebc_bayes as nb

WEIGHTS, ALPHA = np.array([1.5, -0.5]), 0.3


def base(features, num_classes):
    weights = numpyro.sample("weights", dist.Normal(0.0, 2.0).expand([2]).to_event())
    second = jax.nn.sigmoid(features @ weights)
    return jnp.stack([1 - second, second], axis=1)


def main(seed=0, size=600):
    points = np.random.default_rng(seed).normal(size=(size, 2))
    # Any row-stochastic B will do. Here each row uses the nearest of the first 150 as its atom:
    # α shows only in how often labels that share an atom agree.
    B = np.eye(size)[pairwise_distances_argmin(points, points[:150])]
    sigma = handlers.substitute(base, {"weights": WEIGHTS})(points, 2)
    y = np.asarray(handlers.seed(nb.ddd_model, seed)(B, sigma, alpha=ALPHA))

    prior = dist.LogNormal(0.0, 1.5)
    posterior = nb.sample_joint_posterior(
        B, points, y, base, prior, num_samples=1500, num_chains=2, seed=seed
    )
    first, second = posterior.parameters["weights"].reshape(-1, 2).T
    return {
        "first weight": (WEIGHTS[0], first),
        "second weight": (WEIGHTS[1], second),
        "alpha": (ALPHA, posterior.alpha.ravel()),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
