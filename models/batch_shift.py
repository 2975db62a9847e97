"""What `fit(batches=)` approximates: a second batch has moved, and has its own class shares.

    μ_k ~ Normal(0, 5),    δ ~ Normal(0, τ),    π ~ Dirichlet(1),    noise ~ HalfNormal(2),
    labelled x ~ Normal(μ_y, noise),    new x ~ Σ_k π_k Normal(μ_k + δ, noise)

The new rows' classes are summed out, so NUTS samples it as it stands. A fit estimates δ by EM,
takes it off X, and then builds the graph.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

MEANS = np.array([[0.0, 0, 0, 0], [4, 0, 0, 0], [0, 4, 0, 0]])
SHIFT, SHARES = np.array([1.2, -0.8, 2.0, 1.0]), np.array([0.6, 0.3, 0.1])


def model(labelled, y, new):
    means = numpyro.sample("means", dist.Normal(0.0, 5.0).expand(MEANS.shape).to_event())
    spread = numpyro.sample("spread", dist.HalfNormal(2.0))
    shift = numpyro.sample("shift", dist.Normal(0.0, spread).expand(SHIFT.shape).to_event())
    shares = numpyro.sample("shares", dist.Dirichlet(np.ones(len(MEANS))))
    noise = numpyro.sample("noise", dist.HalfNormal(2.0))
    with numpyro.plate("labelled rows", len(labelled)):
        numpyro.sample("labelled", dist.Normal(means[y], noise).to_event(1), obs=labelled)
    with numpyro.plate("new rows", len(new)):
        classes = dist.Normal(means + shift, noise).to_event(1)
        numpyro.sample("new", dist.MixtureSameFamily(dist.Categorical(shares), classes), obs=new)


def simulate(seed, size=300):
    rng = np.random.default_rng(seed)
    y, hidden = rng.integers(len(MEANS), size=size), rng.choice(len(MEANS), size, p=SHARES)
    return rng.normal(MEANS[y]), y, rng.normal(MEANS[hidden] + SHIFT)


def sample(data, seed, num_samples):
    # As in a fit, the search starts from no shift. Another mode would swap the classes.
    means = np.array([data[0][data[1] == k].mean(axis=0) for k in range(len(MEANS))])
    start = init_to_value(values={"means": means, "shift": np.zeros(len(SHIFT)), "noise": 2.0})
    kernel = NUTS(model, init_strategy=start)
    mcmc = MCMC(kernel, num_warmup=150, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(seed), *data)
    return {name: np.asarray(draws) for name, draws in mcmc.get_samples().items()}


def main(seed=0, num_samples=600):
    draws = sample(simulate(seed), seed, num_samples)
    return {"shift": (SHIFT[0], draws["shift"][:, 0]), "share": (SHARES[0], draws["shares"][:, 0])}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
