"""`dependent_dirichlet` in a model with a learned base and α."""

import time
from functools import partial

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import xarray
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb
from benchmarks.speed.timing import measure

WEIGHTS = np.array([[1.5, -1.0, -0.5], [0.0, 1.0, -1.0]])
ALPHA, GAMMA, NEIGHBORS = 1.0, 0.6, 5
NUM_WARMUP, NUM_SAMPLES, NUM_CHAINS = 500, 1000, 2
PATH = np.eye(5, k=1) + np.eye(5, k=-1)
GRID = np.kron(PATH, np.eye(5)) + np.kron(np.eye(5), PATH)


def model(X, B, y=None):
    alpha = numpyro.sample("alpha", dist.LogNormal())
    w = numpyro.sample("w", dist.Normal().expand(WEIGHTS.shape).to_event(2))
    return nb.dependent_dirichlet("y", B, jax.nn.softmax(X @ w), alpha, obs=y)


def problem(size, num_labels, make_walk, seed=0):
    """Return points in the plane, their B, and labels drawn from the model."""
    X = np.random.default_rng(seed).normal(size=(size, 2))
    B = make_walk(kneighbors_graph(X, NEIGHBORS), GAMMA)
    truth = {"w": jnp.asarray(WEIGHTS), "alpha": ALPHA}
    y = handlers.seed(handlers.substitute(model, truth), seed)(X, B)
    return X, B, np.where(np.arange(size) < num_labels, y, -1)


def timed_chains(kernel, arguments):
    """Return the draws, and the processor seconds of warm-up and sampling without compilation."""
    keys = jax.random.split(jax.random.key(0), NUM_CHAINS)
    states = [kernel.init(key, NUM_WARMUP, None, arguments, {}) for key in keys]
    constrain = kernel.postprocess_fn(arguments, {})

    def step(state, _):
        state = kernel.sample(state, arguments, {})
        sites = constrain(state.z)
        return state, {name: sites[name] for name in ("alpha", "w", "gamma", "y") if name in sites}

    run = jax.jit(lambda state: jax.lax.scan(step, state, length=NUM_WARMUP + NUM_SAMPLES)[1])
    compiled = run.lower(states[0]).compile()
    start = time.process_time()
    chains = [jax.device_get(compiled(state)) for state in states]
    seconds = time.process_time() - start
    return {
        n: np.stack([c[n][NUM_WARMUP:] for c in chains]) for n in chains[0] if n != "y"
    }, seconds


def parameters(draws):
    """Return log α and the entries of w, or γ, as one Dataset for ArviZ."""
    w = np.reshape(draws.get("w", draws.get("gamma")), (*draws["alpha"].shape, -1))
    values = np.concatenate([np.log(draws["alpha"])[..., None], w], axis=2)
    return xarray.Dataset({"theta": (("chain", "draw", "parameter"), values)})


def compare(row, nuts, arguments):
    estimates = []
    for name, kernel in {"DDDGibbs": nb.DDDGibbs(nuts()), "relaxed": nuts()}.items():
        draws, seconds = timed_chains(kernel, arguments)
        theta = parameters(draws)
        least = float(arviz.ess(theta)["theta"].min())
        row |= {f"{name}: ESS": least, f"{name}: ESS/s": least / seconds}
        estimates.append((theta.mean(["chain", "draw"])["theta"], arviz.mcse(theta)["theta"]))
    (first, first_error), (second, second_error) = estimates
    gap = float((abs(first - second) / np.hypot(first_error, second_error)).max())
    if gap > 4:
        raise RuntimeError(f"The two posteriors differ by {gap:.1f} standard errors.")
    print(row, flush=True)
    return row | {"ratio": row["DDDGibbs: ESS/s"] / row["relaxed: ESS/s"]}


def mixing():
    rows = [
        compare(
            {"labels": num_labels, "mass of α, w": "dense" if dense else "diagonal"},
            partial(NUTS, model, dense_mass=[("alpha", "w")] if dense else False),
            problem(300, num_labels, nb.walk_matrix),
        )
        for num_labels in (30, 100)
        for dense in (False, True)
    ]
    text = pd.DataFrame(rows).to_markdown(index=False, floatfmt=",.0f")
    return {"mixing": text}


def on_a_grid(y):
    alpha = numpyro.sample("alpha", dist.LogNormal(0.0, 1.5))
    gamma = numpyro.sample("gamma", dist.Uniform(0.0, 0.95))
    nb.dependent_dirichlet("y", nb.walk_matrix(GRID, gamma), np.full((25, 3), 1 / 3), alpha, obs=y)


def counts():
    rng = np.random.default_rng(1)
    g = nb.walk_matrix(GRID, GAMMA) @ rng.dirichlet(np.ones(3), 25)
    rows = [
        compare({"counts an area": total}, partial(NUTS, on_a_grid), (rng.multinomial(total, g),))
        for total in (40, 400, 4000)
    ]
    text = pd.DataFrame(rows).to_markdown(index=False, floatfmt=[",.0f"] * 5 + [".1f"])
    return {"counts": text}


def large_run(size, num_labels):
    arguments = problem(size, num_labels, nb.truncated_walk)
    options = {"num_warmup": NUM_WARMUP, "num_samples": NUM_SAMPLES, "progress_bar": False}
    mcmc = MCMC(nb.DDDGibbs(NUTS(model)), **options)
    mcmc.run(jax.random.key(0), *arguments)
    draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
    assert draws["y"].shape == (1, NUM_SAMPLES, size)
    return float(arviz.ess(parameters(draws))["theta"].min())


def memory():
    size, num_labels = 20_000, 2000
    timing = measure(large_run, size, num_labels, repeats=0)
    row = {"rows": f"{size:,}", "labels": f"{num_labels:,}", "seconds": round(timing.cold)}
    row |= {"peak GB": round(timing.peak, 2), "least ESS": round(timing.result)}
    return {"memory": pd.DataFrame([row]).to_markdown(index=False)}
