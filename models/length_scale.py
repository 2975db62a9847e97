"""How near is near? B is a Gaussian kernel whose length scale is learned.

    ℓ ~ LogNormal(0, 1),    b_ij ∝ exp(-(x_i - x_j)² / 2ℓ²),    y ~ DDD(B_ℓ, σ, α)

Each row has a sharp guess σ, and ℓ shows in how far away the guess lies that a label follows.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS

import nebc_bayes as nb

LENGTH_SCALE, ALPHA = 0.5, 1.0


def model(x, sigma, y=None):
    length_scale = numpyro.sample("length_scale", dist.LogNormal())
    B = jax.nn.softmax(-((x[:, None] - x) ** 2) / (2 * length_scale**2))
    return nb.dependent_dirichlet("y", B, sigma, ALPHA, obs=y)


def main(seed=0, size=120, num_samples=600):
    rng = np.random.default_rng(seed)
    x, sigma = rng.uniform(0, size / 2, size), 0.005 + 0.97 * np.eye(6)[rng.integers(6, size=size)]
    y = handlers.substitute(handlers.seed(model, seed), {"length_scale": LENGTH_SCALE})(x, sigma)

    mcmc = MCMC(
        nb.DDDGibbs(NUTS(model)), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), x, sigma, y)
    return {"length scale": (LENGTH_SCALE, np.asarray(mcmc.get_samples()["length_scale"]))}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
