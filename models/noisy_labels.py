"""Labels that are sometimes wrong: a share ε of them name another class at random.

    ε ~ Beta(1, 4),    g ~ the relaxed model,
    y_i ~ Categorical((1 - ε) g_i + ε (1 - g_i) / (K - 1))

ε can be told from real overlap only where the base is sure of the class.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ERROR_RATE, ALPHA = 0.15, 5.0


def model(B, sigma, y):
    error_rate = numpyro.sample("error_rate", dist.Beta(1.0, 4.0))
    # With every row unlabelled, the relaxed model adds its prior on g and no likelihood.
    g = nb.relaxed_model(B, sigma, np.full(len(B), -1), ALPHA)
    right, wrong = (1 - error_rate) * g, error_rate * (1 - g) / (g.shape[1] - 1)
    with numpyro.plate("labels", len(B)):
        numpyro.sample("reported", dist.Categorical(right + wrong), obs=y)
    numpyro.deterministic("is_wrong", (wrong / (right + wrong))[np.arange(len(B)), y])


def main(seed=0, size=240):
    rng = np.random.default_rng(seed)
    points, cluster = make_blobs(size, centers=[[0, 0], [5, 0], [0, 5]], random_state=seed)
    B, sigma = nb.walk_matrix(kneighbors_graph(points, 5), 0.4), 0.01 + 0.97 * np.eye(3)[cluster]
    true_labels = np.asarray(handlers.seed(nb.ddd_model, seed)(B, sigma, alpha=ALPHA))
    flipped = rng.random(size) < ERROR_RATE
    y = (true_labels + flipped * rng.integers(1, 3, size)) % 3

    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=500, progress_bar=False)
        mcmc.run(jax.random.key(seed), B, sigma, y)
        draws = jax.device_get(mcmc.get_samples())
    suspected = draws["is_wrong"].mean(axis=0) > 0.5
    found = rng.binomial(1, draws["is_wrong"][:, suspected]).sum(axis=1)
    return {
        "error rate": (ERROR_RATE, draws["error_rate"]),
        f"wrong among the {suspected.sum()} suspected": (flipped[suspected].sum(), found),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
