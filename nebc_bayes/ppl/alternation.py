"""The two halves of a Gibbs step on any model with `dependent_dirichlet` statements.

`given` is the model with the labels' atoms held, for a kernel that moves the other sites. `sweep`
holds those sites and moves the atoms. `DDDGibbs` and the joint sampler both alternate them.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array
from numpyro import handlers
from numpyro.infer import init_to_uniform

from nebc_bayes._types import MatrixLike
from nebc_bayes.ppl import race
from nebc_bayes.ppl.statement import Interpreter, interpret, placeholder
from nebc_bayes.ppl.statement_arguments import Statement
from nebc_bayes.ppl.summed_atoms import POSITION
from nebc_bayes.ppl.urns import Assignment, Urns
from nebc_bayes.samplers import rho_lambda

Model = Callable[[], object]  # a NumPyro model with its arguments bound
Sites = Mapping[str, Array]
Obs = Mapping[str, MatrixLike] | None


class Latent(NamedTuple):
    """The discrete state of one statement."""

    assignment: Assignment
    origins: rho_lambda.State | None  # only if the ρ/λ sweep draws the missing labels


class Swept(NamedTuple):
    latents: dict[str, Latent]
    urns: dict[str, Urns]
    sampled: dict[str, Array]  # the values of the model's own latent sites
    recorded: dict[str, Array]  # its deterministic sites, the labels among them


def start(
    key: Array, model: Model, values: Sites, obs: Obs = None, by_rho_lambda: bool = False
) -> dict[str, Latent]:
    """Return a first state for each statement."""
    latents: dict[str, Latent] = {}

    def begin(name: str, statement: Statement) -> Array:
        urns = statement.read()
        first = urns.start()
        by_race = by_rho_lambda and first.atoms is not None
        origins = race.start(jax.random.fold_in(key, len(latents)), urns) if by_race else None
        latents[name] = Latent(first, origins)
        return placeholder(urns)

    run(model, begin, values, obs)
    return latents


def given(model: Callable, latents: Mapping[str, Latent], obs: Obs = None) -> Callable:
    """Return the model in which each statement is the factor p(y_L, z_L | B, σ, α)."""

    def add_factor(name: str, statement: Statement) -> Array:
        assignment = latents[name].assignment
        urns = statement.read(assignment.atoms)
        numpyro.factor(f"{statement.name}_observed", urns.log_density(assignment))
        return placeholder(urns)

    return _with_fixed_keys(interpret(model, add_factor, obs))


def sweep(
    key: Array, model: Model, values: Sites, latents: Mapping[str, Latent], obs: Obs = None
) -> Swept:
    """Update each statement's state given the other sites, and draw its missing labels."""
    following: dict[str, Latent] = {}
    read: dict[str, Urns] = {}
    keys = jax.random.split(key, (len(latents), 2))

    def update(name: str, statement: Statement) -> Array:
        sweep_key, draw_key = keys[len(read)]
        urns, (assignment, origins) = statement.read(), latents[name]
        assignment = urns.sweep(sweep_key, assignment)
        if origins is None:
            drawn = urns.draw_next(draw_key, assignment)
        else:
            origins, drawn = race.sweep(draw_key, origins, urns, assignment.classes)
        read[name], following[name] = urns, Latent(assignment, origins)
        labels = urns.keep_given(drawn, assignment.classes)
        return jnp.asarray(numpyro.deterministic(statement.name, labels))

    trace = run(model, update, values, obs)
    recorded = {name: s["value"] for name, s in trace.items() if s["type"] == "deterministic"}
    sampled = {
        n: v for n, v in latent_values(trace).items() if n.removesuffix(POSITION) not in read
    }
    return Swept(following, read, sampled, recorded)


def run(model: Model, interpreter: Interpreter, values: Sites, obs: Obs = None) -> dict[str, dict]:
    """Trace the model at these values. A site that has none starts as it would under NUTS."""

    def value_of(site: dict) -> Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        return values[site["name"]] if site["name"] in values else init_to_uniform(site)

    seeded = handlers.seed(_with_fixed_keys(interpret(model, interpreter, obs)), 0)
    return handlers.trace(handlers.substitute(seeded, substitute_fn=value_of)).get_trace()


def latent_values(trace: dict[str, dict]) -> dict[str, Array]:
    sites = trace.items()
    return {name: s["value"] for name, s in sites if s["type"] == "sample" and not s["is_observed"]}


def _with_fixed_keys(model: Callable) -> Callable:
    """Make a `numpyro.param` with a random start the same in both halves of the step."""
    return handlers.seed(model, 0, hide_types=["sample", "plate", "control_flow"])
