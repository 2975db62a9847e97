"""The exact joint posterior of a base's parameters θ, α and z_L. Each label is used once.

This is one model with a `dependent_dirichlet` statement, stepped as `DDDGibbs` steps it. Its data
are arguments of the driver's `jit`, so problems of one shape share a compilation.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.sparse as sp
from jaxtyping import Array
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import constrain_fn

from nebc_bayes.bases.programs import ProgramBase
from nebc_bayes.ddd.observed import Observed, are_many, listed
from nebc_bayes.ddd.urn import ALPHA_PRIOR
from nebc_bayes.observations.record import Observations
from nebc_bayes.ppl import alternation
from nebc_bayes.ppl.statement import state
from nebc_bayes.ppl.statement_arguments import Statement
from nebc_bayes.ppl.walks import TabulatedWalk
from nebc_bayes.samplers import transition
from nebc_bayes.samplers.categorical import compact, padded_rows, row_table
from nebc_bayes.samplers.counts import Table, count_table
from nebc_bayes.samplers.driver import Record, Sampler

_LABELS = "_labels"  # the statement's name, which no site of a base is likely to have


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    walk: TabulatedWalk
    base: ProgramBase
    observed: Observed
    table: Table | None  # if the labels are many
    alpha: float | dist.Distribution  # a number, or its prior
    num_warmup: int = field(metadata={"static": True})


class State(NamedTuple):
    latents: dict[str, alternation.Latent]
    nuts: HMCState


def prepare(
    walk: sp.csr_array, base: ProgramBase, labels: Observations, alpha: Any, num_warmup: int
) -> Data:
    codes, many = labels.y, labels.counts if are_many(labels.counts) else None
    observed = listed(codes, labels.counts if many is None else None)
    rows = TabulatedWalk(*padded_rows(walk, observed.rows), row_table(walk))
    table = None if many is None else count_table(many[codes >= 0], *rows[:2], len(codes))
    return Data(rows, base, observed, table, alpha, num_warmup)


def model(data: Data) -> None:
    def sigma(rows: Array) -> Array:
        return data.base.program(jnp.asarray(data.base.features)[rows], data.base.num_classes)

    prior = data.alpha
    alpha = numpyro.sample("alpha", prior) if isinstance(prior, dist.Distribution) else prior
    state(Statement(_LABELS, data.walk, sigma, jnp.asarray(alpha), data.observed, table=data.table))


def init(key: Array, data: Data) -> State:
    latents = alternation.start(key, partial(model, data), {})
    given_atoms = alternation.given(partial(model, data), latents)
    return State(latents, transition.init(key, given_atoms, data.num_warmup))


def step(key: Array, current: State, data: Data, number: Array) -> tuple[State, Record]:
    given_atoms = alternation.given(partial(model, data), current.latents)
    nuts = transition.step(current.nuts, given_atoms, data.num_warmup)
    sites = constrain_fn(given_atoms, (), {}, nuts.z)
    swept = alternation.sweep(key, partial(model, data), sites, current.latents)
    urns, assignment = swept.urns[_LABELS], swept.latents[_LABELS].assignment
    mean = urns.atom_mean(assignment)
    kept = {
        "y": compact(swept.recorded[_LABELS], data.base.num_classes),
        **({"z": assignment.atoms} if data.table is None else {"g_star": mean}),
        "log_joint": urns.log_joint(assignment),
        "diverging": nuts.diverging,
        "sites": swept.sampled,
        "deterministic": {
            name: jnp.asarray(value)
            for name, value in swept.recorded.items()
            if not name.startswith(_LABELS)
        },
    }
    return State(swept.latents, nuts), Record(kept, mean)


def default_alpha_prior() -> dist.Distribution:
    """Few labels barely move this prior: α acts only where two share an atom."""
    return dist.LogNormal(np.log(ALPHA_PRIOR[0]), np.float64(ALPHA_PRIOR[1]))


SAMPLER = Sampler(init, step)
