"""The exact joint posterior of the base's parameters θ, α and z_L.

Collapsed Gibbs updates z_L given (θ, α), and NUTS updates (θ, α) given z_L. Each label is used
once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import constrain_fn

from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.ddd.urn import ALPHA_PRIOR, Scalar
from nebc_bayes.samplers import collapsed, transition
from nebc_bayes.samplers.driver import Record, Sampler
from nebc_bayes.samplers.tables import RowTable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    labels: collapsed.Labels
    rows: RowTable
    features: Float[Array | np.ndarray, "N ..."]
    alpha: float | dist.Distribution  # a number, or its prior
    y: np.ndarray
    program: Callable[[Array, int], Array] = field(metadata={"static": True})
    num_classes: int = field(metadata={"static": True})
    num_warmup: int = field(metadata={"static": True})


class State(NamedTuple):
    z: Array
    nuts: HMCState


def _prior(data: Data, features: Array) -> tuple[Array, Scalar]:
    prior = data.alpha
    alpha = numpyro.sample("alpha", prior) if isinstance(prior, dist.Distribution) else prior
    return data.program(features, data.num_classes), jnp.asarray(alpha)


def _model_given_atoms(data: Data, z: Array) -> None:
    """p(θ, α) p(y_L | z_L, θ, α), which needs σ only at the L occupied atoms."""
    base_probs, alpha = _prior(data, data.features[z])
    first_on_atom = jnp.full(len(data.y), len(z)).at[z].min(jnp.arange(len(z)))[z]
    likelihood = collapsed.log_likelihood(first_on_atom, data.labels.classes, base_probs, alpha)
    numpyro.factor("labels", likelihood)


def init(key: Array, data: Data) -> State:
    z = collapsed.start(data.labels)
    model = partial(_model_given_atoms, data, z)
    return State(z, transition.init(key, model, data.num_warmup))


def step(key: Array, state: State, data: Data, number: Array) -> tuple[State, Record]:
    sweep_key, report_key = jax.random.split(key)
    model = partial(_model_given_atoms, data, state.z)
    nuts = transition.step(state.nuts, model, data.num_warmup)
    sites = constrain_fn(model, (), {}, nuts.z)
    base_probs, alpha = handlers.substitute(_prior, sites)(data, data.features)
    z = collapsed.sweep(sweep_key, state.z, data.labels, base_probs, alpha)
    given = collapsed.Data(data.labels, data.rows, TabulatedBase(base_probs[None]), alpha, data.y)
    record = collapsed.report(report_key, z, given, base_probs)
    kept = {**record.kept, "sites": sites, "diverging": nuts.diverging}
    return State(z, nuts), record._replace(kept=kept)


def default_alpha_prior() -> dist.Distribution:
    """Few labels barely move this prior: α acts only where two share an atom."""
    return dist.LogNormal(np.log(ALPHA_PRIOR[0]), np.float64(ALPHA_PRIOR[1]))


SAMPLER = Sampler(init, step)
