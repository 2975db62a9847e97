"""NumPyro's NUTS as two pure functions, for a model whose arguments change between steps."""

from collections.abc import Callable

import jax
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_uniform
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import potential_energy

Model = Callable[[], object]  # a NumPyro model with its arguments bound


def init(key: Array, model: Model, num_warmup: int) -> HMCState:
    """Start with every unconstrained coordinate between -1 and 1."""
    start_key, chain_key = jax.random.split(key)
    started = handlers.substitute(
        handlers.seed(model, start_key), substitute_fn=init_to_uniform(radius=1)
    )
    position = {
        name: biject_to(site["fn"].support).inv(site["value"])
        for name, site in handlers.trace(started).get_trace().items()
        if site["type"] == "sample" and not site["is_observed"]
    }
    return _kernel(chain_key, model, position, num_warmup)[0]


def step(state: HMCState, model: Model, num_warmup: int) -> HMCState:
    """Take one NUTS step. The energy is recomputed first, as the model may have changed."""
    fresh, sample = _kernel(state.rng_key, model, state.z, num_warmup)
    return sample(state._replace(potential_energy=fresh.potential_energy, z_grad=fresh.z_grad))


def _kernel(key: Array, model: Model, position: dict, num_warmup: int) -> tuple[HMCState, Callable]:
    init_kernel, sample_kernel = hmc(lambda z: potential_energy(model, (), {}, z), algo="NUTS")
    # At NumPyro's usual 0.8, a few steps in 10,000 diverge when α is small.
    state = init_kernel(
        position, num_warmup, target_accept_prob=0.9, trajectory_length=None, rng_key=key
    )
    return state, sample_kernel
