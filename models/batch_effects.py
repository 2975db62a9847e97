"""A hierarchical base: rows come in batches, and each batch shifts the odds of the classes.

    slope ~ Normal(0, 2),    spread ~ HalfNormal(2),    effect_b ~ Normal(0, spread),
    σ_i = logistic(slope x_i + effect_{batch of i}),    α ~ LogNormal(1, 1),    y ~ DDD(B, σ, α)

Walks stay within a batch. σ is given as a function of the rows, so a gradient computes it only
where the labels lie.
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

SLOPE, SPREAD, ALPHA, NUM_BATCHES = 1.5, 1.5, 3.0, 20


def model(B, x, batch, y=None):
    slope = numpyro.sample("slope", dist.Normal(0.0, 2.0))
    spread = numpyro.sample("spread", dist.HalfNormal(2.0))
    alpha = numpyro.sample("alpha", dist.LogNormal(1.0, 1.0))
    with numpyro.plate("batches", NUM_BATCHES):
        effect = spread * numpyro.sample("standard_effect", dist.Normal())
        numpyro.deterministic("effect", effect)

    def sigma(rows):
        logit = slope * x[rows] + effect[batch[rows]]
        return jax.nn.sigmoid(jnp.stack([-logit, logit], axis=1))

    return nb.dependent_dirichlet("y", B, sigma, alpha, obs=y)


def main(seed=0, size=1000, num_samples=600):
    x, batch = np.random.default_rng(seed).normal(size=size), np.arange(size) % NUM_BATCHES
    B = nb.truncated_walk(kneighbors_graph(np.column_stack([x, 100 * batch]), 5), 0.4)
    data = B, jnp.asarray(x), jnp.asarray(batch)
    true = {"slope": SLOPE, "spread": SPREAD, "alpha": ALPHA}
    truth = handlers.substitute(handlers.seed(model, seed), true)(*data)

    mcmc = MCMC(
        nb.DDDGibbs(NUTS(model)), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), *data, np.where(np.arange(size) < 500, truth, -1))
    return {
        name: (true[name], np.asarray(mcmc.get_samples()[name])) for name in ("slope", "spread")
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
