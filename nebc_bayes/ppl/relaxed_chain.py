"""NUTS on the relaxed model. It reaches the posterior of `collapsed` by another route."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int
from numpyro import handlers
from numpyro.infer.hmc import HMCState

from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.ppl.models import observe_labels, relaxed_atoms
from nebc_bayes.samplers import transition
from nebc_bayes.samplers.categorical import RowTable, compact, draw_labels, row_table
from nebc_bayes.samplers.driver import Record, Sampler

SMALLEST_CONCENTRATION = 1e-3  # below this α σ, the density has walls that NUTS may not cross
STEPS_PER_BASE_DRAW = 3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    labelled_walk: Float[Array, "L N"]
    counts: Int[np.ndarray, "L K"]
    rows: RowTable
    base: BaseDraws
    alpha: float
    y: Int[np.ndarray, " N"]
    num_warmup: int = field(metadata={"static": True})


def prepare(
    walk: sp.csr_array,
    base: BaseDraws,
    y: np.ndarray,
    counts: np.ndarray,
    alpha: float,
    num_warmup: int,
) -> Data:
    labelled = np.flatnonzero(y >= 0)
    require_memory(16 * len(labelled) * len(y), "NUTS on these labels", 'Use sampler="collapsed".')
    rows = walk[labelled].toarray()
    steps = num_warmup * _steps_per_draw(base)
    return Data(rows, counts[labelled], row_table(walk), base, np.float64(alpha), y, steps)


def _steps_per_draw(base: BaseDraws) -> int:
    return STEPS_PER_BASE_DRAW if base.num_draws > 1 else 1


def _model(data: Data, base_probs: Array) -> Array:
    """`relaxed_model` without the unlabelled rows of B, which add nothing to its density."""
    g_star = relaxed_atoms(data.alpha, base_probs.astype(float))
    observe_labels(data.labelled_walk @ g_star, jnp.asarray(data.counts))
    return g_star


def init(key: Array, data: Data) -> HMCState:
    return transition.init(key, partial(_model, data, data.base.draw(0)), data.num_warmup)


def step(key: Array, state: HMCState, data: Data, number: Array) -> tuple[HMCState, Record]:
    model = partial(_model, data, data.base.draw(number))
    state = jax.lax.fori_loop(
        0,
        _steps_per_draw(data.base),
        lambda _, s: transition.step(s, model, data.num_warmup),
        state,
    )
    g_star = handlers.substitute(model, state.z)()
    kept = {
        "y": compact(draw_labels(key, data.rows, g_star, data.y), g_star.shape[1]),
        "log_joint": -state.potential_energy,
        "diverging": state.diverging,
    }
    return state, Record(kept, g_star)


SAMPLER = Sampler(init, step)
