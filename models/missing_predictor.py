"""A class that is missing on most rows, as the predictor of an outcome that is seen on all.

    y ~ DDD(B, σ, α),    outcome_i ~ Normal(intercept + effect × y_i, noise)

The outcome says something of each missing class, so its density goes into `log_likelihood`.
Filling in the likeliest classes first, and then regressing, would shrink the effect.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from scipy.special import softmax
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ALPHA, EFFECT, NOISE = 1.0, 1.5, 1.0


def model(B, sigma, y, outcome):
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 3.0))
    effect = numpyro.sample("effect", dist.Normal(0.0, 3.0))
    noise = numpyro.sample("noise", dist.HalfNormal(3.0))
    in_each_class = dist.Normal(intercept + effect * np.arange(2), noise)
    scores = in_each_class.log_prob(outcome[:, None])
    nb.dependent_dirichlet("y", B, sigma, ALPHA, obs=y, log_likelihood=scores)


def main(seed=0, size=200, num_labels=40, num_samples=600):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(size, 2))
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.5)
    sigma = softmax(points @ [[1.0, -1.0], [0.0, 0.0]], axis=1)
    truth = np.asarray(handlers.seed(nb.dependent_dirichlet, seed)("y", B, sigma, ALPHA))
    outcome = rng.normal(EFFECT * truth, NOISE)
    y = np.where(np.arange(size) < num_labels, truth, -1)

    mcmc = MCMC(
        nb.DDDGibbs(NUTS(model)), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), B, sigma, y, outcome)
    draws = jax.device_get(mcmc.get_samples())
    return {"the effect": (EFFECT, draws["effect"]), "the noise": (NOISE, draws["noise"])}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
