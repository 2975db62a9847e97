"""The two Gibbs samplers as kernels for `numpyro.infer.MCMC`."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, PyTree
from numpyro.infer.mcmc import MCMCKernel

from nebc_bayes._checks import check_alpha, check_base_probs, check_walk
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.ddd.conditionals import factor_conditionals
from nebc_bayes.ddd.observed import listed, read_given, row_per_label
from nebc_bayes.graph.ordering import local_ordering
from nebc_bayes.ppl.ddd_gibbs import for_each_chain, require_concrete
from nebc_bayes.ppl.models import ddd_model
from nebc_bayes.samplers import collapsed, rho_lambda
from nebc_bayes.samplers.driver import Sampler


class GibbsState(NamedTuple):
    sites: dict[str, Array]
    chain: PyTree
    rng_key: Array


class _GibbsKernel(MCMCKernel):
    """Runs a pure sampler on the arguments of `ddd_model`, in the caller's precision."""

    _sampler: Sampler
    _prepare: Callable[..., tuple]

    def __init__(self, model: Callable = ddd_model) -> None:
        if model is not ddd_model:
            raise ValueError(
                f"{type(self).__name__} samples ddd_model only. In a model of your own, state "
                f"the labels with dependent_dirichlet, and sample it with DDDGibbs(NUTS(model))."
            )

    @staticmethod
    def model(*args: object, **kwargs: object) -> None:
        """What `az.from_numpyro` traces. It has no site, as a likelihood would need draws of g*."""

    @property
    def sample_field(self) -> str:
        return "sites"

    @property
    def default_fields(self) -> tuple[str, ...]:
        return ("sites",)

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: object,
        model_args: tuple,
        model_kwargs: dict,
    ) -> GibbsState:
        arguments = inspect.signature(ddd_model).bind(*model_args, **model_kwargs)
        arguments.apply_defaults()
        require_concrete(arguments.args)
        B, sigma, y, alpha = arguments.args
        walk = check_walk(B)
        probs = check_base_probs(sigma, walk.shape[0])
        if probs.ndim != 2:
            raise ValueError("This kernel takes one sigma. For draws of it, use sample_posterior.")
        self._size = len(probs)
        codes, counts = read_given(np.full(self._size, -1) if y is None else y, *probs.shape)
        walk, codes = row_per_label(walk, codes, listed(codes, counts).repeats())
        self._data = self._prepare(walk, TabulatedBase(probs[None]), codes, check_alpha(alpha))
        return for_each_chain(self._start, rng_key)(rng_key)

    def sample(self, state: GibbsState, model_args: tuple, model_kwargs: dict) -> GibbsState:
        require_concrete(model_args, model_kwargs)
        return for_each_chain(self._advance, state.rng_key)(state.rng_key, state.chain)

    def _start(self, key: Array) -> GibbsState:
        key, init_key = jax.random.split(key)
        return self._advance(key, self._sampler.init(init_key, self._arrays()))

    def _advance(self, key: Array, chain: PyTree) -> GibbsState:
        key, step_key = jax.random.split(key)
        chain, record = self._sampler.step(step_key, chain, self._arrays(), jnp.array(0))
        return GibbsState(
            {**record.kept, "y": record.kept["y"][: self._size].astype(int)}, chain, key
        )

    def _arrays(self) -> PyTree:
        return jax.tree.map(jnp.asarray, self._data)


class RhoLambdaGibbs(_GibbsKernel):
    """Gibbs sweeps with the ρ/λ conditional (18), which approximates the posterior.

    `MCMC(RhoLambdaGibbs(), ...).run(key, B, sigma, y, alpha=1.0)` takes the arguments of
    `ddd_model`, and collects `y`, the labels of all N rows. No other `model` is taken.
    """

    _sampler = rho_lambda.SAMPLER

    @staticmethod
    def _prepare(walk: sp.csr_array, base: TabulatedBase, y: np.ndarray, alpha: float) -> tuple:
        # Each repeat has an atom of its own, which no row reaches.
        walk = sp.csr_array((walk.data, walk.indices, walk.indptr), (len(y), len(y)))
        base = base.on_rows(np.arange(len(y)) % base.shape[0])
        ordering = local_ordering(walk)
        conditionals = factor_conditionals(ordering.apply(walk), alpha)
        return rho_lambda.prepare(conditionals, ordering, base, y)


class CollapsedGibbs(_GibbsKernel):
    """Exact collapsed Gibbs sampling of `ddd_model`, the only `model` that it takes.

    It runs like `RhoLambdaGibbs`, and collects `y`, the labelled rows' atoms `z`, and
    `log_joint`, which is log p(z_L, y_L).
    """

    _sampler = collapsed.SAMPLER
    _prepare = staticmethod(collapsed.prepare)
