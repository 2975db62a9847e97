"""A kernel for `numpyro.infer.MCMC`, for any model with `dependent_dirichlet` statements."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from numpyro.infer import HMC
from numpyro.infer.gibbs import Gibbs, with_conditioning
from numpyro.infer.mcmc import MCMCKernel
from numpyro.ops.provenance import eval_provenance
from numpyro.util import is_prng_key

from nebc_bayes._checks import check_choice
from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ppl import alternation
from nebc_bayes.ppl.alternation import Latent, Model
from nebc_bayes.ppl.statement import interpret, placeholder, score_labels
from nebc_bayes.ppl.statement_arguments import Statement

_LATENTS = "_dependent_dirichlet"  # the keyword by which the inner kernel's model gets them
_BLUR = 1e-3
_RECORDED = "_recorded"  # nested in `z`, so that `print_summary` leaves them out


class DDDGibbsState(NamedTuple):
    """The chain's state. The inner state's fields can be read here too, as `extra_fields`."""

    z: dict[str, PyTree]
    latents: dict[str, Latent]
    inner: PyTree
    rng_key: Array

    def __getattr__(self, field: str) -> PyTree:  # type: ignore[misc]
        if field.startswith("_"):
            raise AttributeError(field)
        return getattr(self.inner, field)


class DDDGibbs(MCMCKernel):
    """Sample a model that contains `dependent_dirichlet`, exactly.

    Each step moves the model's own sites with the inner kernel, given the atoms of the labels, and
    then sweeps those atoms with g* integrated out. `get_samples()` has the model's sample and
    deterministic sites. A statement named `y` adds `y`, the (N,) labels of all rows, and what
    `Predictive` needs of its atoms. Where rows have many labels, the inner kernel moves g* too, and
    the labels' atoms are summed out.

    For `az.loo`, each label's log-likelihood carries noise of 0.001 in its log odds, as ArviZ
    cannot fit a tail to ties. The leave-one-out score is unchanged by it.

    Args:
        inner_kernel: `NUTS(model)` or `HMC(model)`, with any options. For a model that has
            discrete sites of its own, `DiscreteHMCGibbs(NUTS(model))`.
        missing: how the missing labels are drawn: "exact", or "rho_lambda" for sweeps with the
            conditional (18), which is an approximation. The other sites are exact either way.
        probabilities: also record `y_g`, the (N, K) class probabilities g of all rows.
        by_row: score each row's counts as one observation, so that `az.loo` leaves out whole rows.
    """

    def __init__(
        self,
        inner_kernel: MCMCKernel,
        *,
        missing: str = "exact",
        probabilities: bool = False,
        by_row: bool = False,
    ) -> None:
        if not isinstance(inner_kernel, HMC | Gibbs) or inner_kernel.model is None:
            raise ValueError(
                f"DDDGibbs takes NUTS or HMC built on a model, as in DDDGibbs(NUTS(model)), and "
                f"not on a potential_fn; got {type(inner_kernel).__name__}."
            )
        self.inner_kernel = inner_kernel
        self.missing = check_choice(missing, "missing", ("exact", "rho_lambda"))
        self.probabilities, self.by_row = probabilities, by_row
        self._model: Callable = inner_kernel.model
        self._obs: dict[str, MatrixLike] = {}
        self._inner = inner_kernel

    @property
    def model(self) -> Callable:
        """What `az.from_numpyro` traces: the model, with each label scored given the others."""
        return interpret(self._model, partial(_score, self.by_row), self._obs)

    @property
    def sample_field(self) -> str:
        return "z"

    @property
    def default_fields(self) -> tuple[str, ...]:
        inner = self.inner_kernel
        return ("z", *(field for field in inner.default_fields if field != inner.sample_field))

    def get_diagnostics_str(self, state: DDDGibbsState) -> str:
        return self._inner.get_diagnostics_str(state.inner)

    def postprocess_fn(self, model_args: tuple, model_kwargs: dict) -> Callable[[dict], dict]:
        return _with_recorded

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: PyTree,
        model_args: tuple,
        model_kwargs: dict,
    ) -> DDDGibbsState:
        require_concrete(model_args, model_kwargs)
        model = partial(self._model, *model_args, **model_kwargs)
        # Parallel chains start under a trace. Outside it, even a learned σ or B can be checked.
        with jax.ensure_compile_time_eval() if is_traced(rng_key) else nullcontext():
            self._obs, first = _examine(model, moves_discrete=not isinstance(self._inner, HMC))
        self._inner = self.inner_kernel.wrap_model(partial(partial, _given_latents, self._obs))

        def start(key: Array, params: PyTree) -> DDDGibbsState:
            key, inner_key, start_key = jax.random.split(key, 3)
            keywords = {**model_kwargs, _LATENTS: first}
            inner = self._inner.init(inner_key, num_warmup, params, model_args, keywords)
            values = self._values(inner, model_args, keywords)
            by_rho_lambda = self.missing == "rho_lambda"
            latents = alternation.start(start_key, model, values, self._obs, by_rho_lambda)
            shapes = jax.eval_shape(lambda: self._sweep(key, model, values, latents)[0])
            return DDDGibbsState(jax.tree.map(jnp.zeros_like, shapes), latents, inner, key)

        # One program compiles faster than a hundred small ones, but under `jit` NumPyro cannot
        # raise its error about a start that has no finite density. So a bad start is made again.
        start_chains = for_each_chain(start, rng_key)
        state = jax.jit(start_chains)(rng_key, init_params)
        return (
            state if is_traced(state) or _is_finite(state) else start_chains(rng_key, init_params)
        )

    def sample(self, state: DDDGibbsState, model_args: tuple, model_kwargs: dict) -> DDDGibbsState:
        require_concrete(model_args, model_kwargs)
        model = partial(self._model, *model_args, **model_kwargs)

        def step(state: DDDGibbsState) -> DDDGibbsState:
            key, inner_key, sweep_key = jax.random.split(state.rng_key, 3)
            keywords = {**model_kwargs, _LATENTS: state.latents}
            # The last sweep changed the density, so the energy and its gradient are stale.
            inner = _refresh(self._inner, state.inner, model_args, keywords)
            inner = inner._replace(rng_key=inner_key)
            inner = self._inner.sample(inner, model_args, keywords)
            values = self._values(inner, model_args, keywords)
            return DDDGibbsState(*self._sweep(sweep_key, model, values, state.latents), inner, key)

        return for_each_chain(step, state.rng_key)(state)

    def _values(self, inner: PyTree, model_args: tuple, keywords: dict) -> dict[str, Array]:
        position = getattr(inner, self._inner.sample_field)
        return self._inner.postprocess_fn(model_args, keywords)(position)

    def _sweep(
        self, key: Array, model: Model, values: dict[str, Array], latents: dict[str, Latent]
    ) -> tuple[dict[str, PyTree], dict[str, Latent]]:
        keys = jax.random.split(key, 1 + len(latents))
        swept = alternation.sweep(keys[0], model, values, latents, self._obs)
        recorded = dict(swept.recorded)
        for atom_key, (name, urns) in zip(keys[1:], swept.urns.items(), strict=True):
            held = swept.latents[name].assignment
            recorded[f"{name}_fingerprint"] = urns.fingerprint()
            if held.log_atoms is None:
                recorded[f"{name}_cells"] = held.atoms * urns.num_classes + held.classes
            else:
                recorded[f"{name}_log_g_star"] = held.log_atoms
            if self.probabilities:
                g_star = urns.draw_atoms(atom_key, held)
                recorded[f"{name}_g"] = urns.walk.mix(np.arange(len(g_star)), g_star)
        sites = jax.tree.map(jnp.asarray, {**swept.sampled, _RECORDED: recorded})
        # A weakly typed site would not match the state's first value, and compile the step twice.
        return jax.tree.map(lambda x: x.astype(x.dtype), sites), swept.latents


def _is_finite(state: DDDGibbsState) -> bool:
    numbers = [x for x in jax.tree.leaves(state.inner) if jnp.issubdtype(x.dtype, jnp.floating)]
    return all(np.isfinite(x).all() for x in numbers)


def _refresh(kernel: MCMCKernel, state: PyTree, model_args: tuple, keywords: dict) -> PyTree:
    """Recompute what a state caches. NumPyro's `Gibbs` does not pass this on to its blocks."""
    if not isinstance(kernel, Gibbs):
        return kernel.refresh(state, model_args, keywords)
    values, blocks = kernel.get_constrain_fn(model_args, keywords)(state.z), []
    for (block, _), own in zip(kernel.blocks, state.block_states, strict=True):
        others = {name: value for name, value in values.items() if name not in own.z}
        blocks.append(_refresh(block, own, model_args, with_conditioning(keywords, others)))
    return state._replace(block_states=tuple(blocks))


def for_each_chain(function: Callable, key: Array) -> Callable:
    """Under chain_method="vectorized" a kernel gets one key per chain, and must map itself."""
    return function if is_prng_key(key) else jax.vmap(function)


def _given_latents(obs: dict, model: Callable, *args: object, **kwargs: PyTree) -> object:
    latents = kwargs.pop(_LATENTS)
    return alternation.given(model, latents, obs)(*args, **kwargs)


def _with_recorded(z: dict[str, PyTree]) -> dict[str, PyTree]:
    return {name: value for name, value in z.items() if name != _RECORDED} | z[_RECORDED]


def _score(by_row: bool, name: str, statement: Statement) -> Array:
    urns = statement.read()
    score_labels(statement, urns, by_row, _BLUR)
    return placeholder(urns)


def require_concrete(*arguments: object) -> None:
    if is_traced(arguments):
        raise ValueError(
            "This kernel builds tables from the labels and B, so the model's arguments cannot be "
            "traced. Leave jit_model_args=False, and call MCMC.run outside jit."
        )


def _examine(model: Model, moves_discrete: bool) -> tuple[dict[str, MatrixLike], dict[str, Latent]]:
    """Refuse a model that the kernel cannot serve. Return its labels and a first state."""
    obs: dict[str, MatrixLike] = {}
    latents: dict[str, Latent] = {}
    unknown: dict[str, Array] = {}

    def note(name: str, statement: Statement) -> Array:
        if name in latents:
            raise ValueError(f"Two dependent_dirichlet statements are named {name!r}. Rename one.")
        urns = statement.read()
        latents[name] = Latent(urns.start(), None)
        if isinstance(statement.obs, jax.Array):
            obs[name] = np.asarray(statement.obs)
        if not urns.is_known:
            unknown[name] = placeholder(urns)
        return placeholder(urns)

    trace = alternation.run(model, note, {})
    if not latents:
        raise ValueError(
            "The model has no dependent_dirichlet statement outside scan and cond, so DDDGibbs has "
            "nothing to sweep. Add one, or use the inner kernel alone."
        )
    values = alternation.latent_values(trace)
    discrete = [name for name in values if trace[name]["fn"].support.is_discrete]
    if discrete and not moves_discrete:
        raise ValueError(
            f"The site {discrete[0]!r} is discrete, and NUTS cannot move it. Sum it out, observe "
            f"it, or use DDDGibbs(DiscreteHMCGibbs(NUTS(model)))."
        )
    _require_one_way(model, values, unknown, latents, obs)
    return obs, latents


def _require_one_way(
    model: Model,
    values: dict[str, Array],
    unknown: dict[str, Array],
    latents: dict[str, Latent],
    obs: dict[str, MatrixLike],
) -> None:
    """The sweep assumes that given labels are data, and that no density reads the drawn ones."""

    def terms(**inputs: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        stated: dict[str, Array] = {}
        factors: dict[str, Array] = {}

        def watch(name: str, statement: Statement) -> Array:
            if isinstance(statement.obs, jax.Array):
                stated[name], statement = statement.obs, replace(statement, obs=obs[name])
            assignment = latents[name].assignment
            urns = statement.read(assignment.atoms)
            factors[name] = urns.log_density(assignment)
            return inputs[name] if name in unknown else placeholder(urns)

        for name, site in alternation.run(model, watch, inputs).items():
            if site["type"] == "sample":
                factors[name] = site["fn"].log_prob(site["value"])
        return stated, factors

    stated, factors = eval_provenance(terms, **values, **unknown)
    for name, sources in stated.items():
        if sources:
            raise ValueError(
                f"The labels given to {name!r} depend on the site {min(sources)!r}, but obs must "
                f"be data. State what is uncertain about them in log_likelihood=."
            )
    for name, sources in factors.items():
        if used := sources & unknown.keys():
            raise ValueError(
                f"The site {name!r} depends on the labels that {min(used)!r} draws, which the "
                f"sweep cannot allow for. Give the log density of that site under each class as "
                f"log_likelihood=, of shape (N, K). Deterministic sites may use the labels."
            )
