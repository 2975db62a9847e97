"""Labels that are sometimes wrong: a share ε of them name another class at random.

    ε ~ Beta(1, 4),    y ~ DDD(B, σ, α),    p(reported_i | y_i) = 1 - ε, or else ε / (K - 1)

ε can be told from real overlap only where the base is sure of the class.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ERROR_RATE, ALPHA = 0.15, 5.0


def model(B, sigma, reported):
    error_rate = numpyro.sample("error_rate", dist.Beta(1.0, 4.0))
    agrees = reported[:, None] == np.arange(sigma.shape[1])
    likelihood = jnp.where(agrees, 1 - error_rate, error_rate / (sigma.shape[1] - 1))
    y = nb.dependent_dirichlet("y", B, sigma, ALPHA, log_likelihood=jnp.log(likelihood))
    numpyro.deterministic("is_wrong", y != reported)


def main(seed=0, size=300, num_samples=600):
    rng = np.random.default_rng(seed)
    points, cluster = make_blobs(size, centers=[[0, 0], [5, 0], [0, 5]], random_state=seed)
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.4)
    sigma = 0.01 + 0.97 * np.eye(3)[cluster]
    truth = np.asarray(handlers.seed(nb.dependent_dirichlet, seed)("y", B, sigma, ALPHA))
    flipped = rng.random(size) < ERROR_RATE
    reported = (truth + flipped * rng.integers(1, 3, size)) % 3

    mcmc = MCMC(
        nb.DDDGibbs(NUTS(model)), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), B, sigma, reported)
    draws = jax.device_get(mcmc.get_samples())
    suspected = draws["is_wrong"].mean(axis=0) > 0.5
    found = draws["is_wrong"][:, suspected].sum(axis=1)
    return {
        "error rate": (ERROR_RATE, draws["error_rate"]),
        f"wrong among the {suspected.sum()} suspected": (flipped[suspected].sum(), found),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
