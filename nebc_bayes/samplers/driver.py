"""Runs the chains of any sampler, in segments, from one cached compilation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PyTree

from nebc_bayes._numerics import blocks
from nebc_bayes._progress import progress_bar, showing_progress
from nebc_bayes.samplers.schedule import Schedule

# On a CPU Philox compiles and runs faster, but older JAX cannot spread it over devices.
_GENERATOR = "philox4x32" if jax.__version_info__ >= (0, 12) else "threefry2x32"


class Record(NamedTuple):
    """What one step reports."""

    kept: dict[str, PyTree]  # stored for every draw
    averaged: Float[Array, "N K"] | None  # only summed, as it is too large to store


class Sampler(NamedTuple):
    """A Markov chain as two pure functions."""

    init: Callable[[Array, PyTree], PyTree]  # (key, data) -> state
    step: Callable[..., tuple[PyTree, Record]]  # (key, state, data, draw number)


class Run(NamedTuple):
    """What all chains reported."""

    kept: dict[str, PyTree]  # each (chains, draws, ...)
    mean: Float[np.ndarray, "N K"] | None
    mcse: Float[np.ndarray, "N K"] | None  # of project(mean), by batch means


def run_chains(
    sampler: Sampler,
    data: PyTree,
    schedule: Schedule,
    project: Callable[[np.ndarray], np.ndarray] = np.asarray,
    num_segments: int = 20,
) -> Run:
    """Run the chains side by side, spread over JAX's devices.

    The draws depend on the seed alone, not on the number of segments or devices.
    """
    num_samples, num_chains, num_warmup, seed, progress = schedule
    length = -(-num_samples // num_segments)
    kept: dict[str, PyTree] = {}
    batches = BatchMeans(project)
    with showing_progress(progress):
        bar = progress_bar("sampling", num_warmup + num_samples, "sweep")
    with bar, jax.enable_x64(True):
        by_chain, everywhere = _shardings(num_chains)
        data = jax.device_put(data, everywhere)
        keys = jax.device_put(
            jax.random.split(jax.random.key(seed, impl=_GENERATOR), num_chains), by_chain
        )
        offsets = jax.device_put(np.arange(num_chains) * num_samples, by_chain)
        state = jax.device_put(_init(sampler, keys, data), by_chain)
        advance = partial(_advance, sampler, length, keys, offsets, data, num_warmup)

        for span in blocks(num_warmup, length):
            state, _ = advance(state, span.start - num_warmup, span.stop - span.start)
            state = jax.block_until_ready(jax.device_put(state, by_chain))
            bar.update(span.stop - span.start)
        for span in blocks(num_samples, length):
            count = span.stop - span.start
            state, record = advance(state, span.start, count)
            state = jax.device_put(state, by_chain)
            draws, total = jax.device_get(record)
            if span.start == 0:
                kept = jax.tree.map(partial(_room_for, num_samples), draws)
            for store, part in zip(jax.tree.leaves(kept), jax.tree.leaves(draws), strict=True):
                store[:, span] = part[:, :count]
            if total is not None:
                batches.add(total, count)
            bar.update(count)
    return Run(kept, *batches.result()) if batches.draws else Run(kept, None, None)


def _room_for(num_samples: int, part: np.ndarray) -> np.ndarray:
    return np.empty((len(part), num_samples, *part.shape[2:]), part.dtype)


def _shardings(num_chains: int) -> tuple[NamedSharding, NamedSharding]:
    devices = jax.local_devices()
    count = max(n for n in range(1, len(devices) + 1) if num_chains % n == 0)
    mesh = Mesh(np.array(devices[:count]), ("chains",))
    return NamedSharding(mesh, PartitionSpec("chains")), NamedSharding(mesh, PartitionSpec())


@partial(jax.jit, static_argnums=0)
def _init(sampler: Sampler, keys: Array, data: PyTree) -> PyTree:
    state = jax.vmap(lambda key: sampler.init(jax.random.fold_in(key, 0), data))(keys)
    # A weakly typed leaf would turn strong after one step, and compile `_advance` twice.
    return jax.tree.map(lambda x: x.astype(x.dtype) if jax.typeof(x).weak_type else x, state)


@partial(jax.jit, static_argnums=(0, 1))
def _advance(
    sampler: Sampler,
    length: int,
    keys: Array,
    offsets: Array,
    data: PyTree,
    num_warmup: int,
    state: PyTree,
    start: int,
    count: int,
) -> tuple[PyTree, Record]:
    """Take `count` steps, at most `length`. Warm-up steps have negative numbers."""

    @partial(jax.jit, inline=True)  # Finding the shapes and running it then share one trace.
    @partial(jax.vmap, in_axes=(0, 0, 0, None))
    def step(key: Array, offset: Array, state: PyTree, number: Array) -> tuple[PyTree, Record]:
        key = jax.random.fold_in(key, 1 + num_warmup + number)
        return sampler.step(key, state, data, offset + number)

    def body(i: Array, carry: tuple[PyTree, Record]) -> tuple[PyTree, Record]:
        state, (kept, total) = carry
        state, record = step(keys, offsets, state, start + i)
        kept = jax.tree.map(lambda store, new: store.at[:, i].set(new), kept, record.kept)
        return state, Record(kept, jax.tree.map(jnp.add, total, record.averaged))

    shapes = jax.eval_shape(step, keys, offsets, state, start)[1]
    empty = Record(
        jax.tree.map(lambda x: jnp.zeros((len(keys), length, *x.shape[1:]), x.dtype), shapes.kept),
        jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes.averaged),
    )
    return jax.lax.fori_loop(0, count, body, (state, empty))


class BatchMeans:
    """The running mean of batches, and the standard error of a linear map of it (Welford)."""

    def __init__(self, project: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.project = project
        self.batches = self.draws = 0
        self.total = self.center = self.squares = np.zeros(())

    def add(self, totals: Float[np.ndarray, "chains N K"], count: int) -> None:
        """Add one batch of each chain, as its sum over `count` consecutive draws."""
        for total in totals:
            self.batches += 1
            self.draws += count
            self.total = self.total + total
            gap = self.project(total.astype(float) / count) - self.center
            gap *= count / self.draws
            self.center = self.center + gap
            self.squares = self.squares + gap * gap * (self.draws * (self.draws - count) / count)

    def result(self) -> tuple[Float[np.ndarray, "N K"], Float[np.ndarray, "N K"]]:
        return self.total / self.draws, np.sqrt(self.squares / (self.batches - 1) / self.draws)
