"""The ρ/λ sweep for a B and an α that change from draw to draw.

`rho_lambda` tabulates the conditional (18) once, which needs both fixed. Here it is drawn as a
race. Row n picks an atom j from b_n. Each other label l is on that atom with probability b_lj, and
then arrives at a uniform time. The base arrives at a Beta(1, α) time, so it beats m labels with
probability α / (α + m). Row n copies the first label to arrive, or else draws from σ_j.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from nebc_bayes.ppl.urns import Urns
from nebc_bayes.ppl.walks import Columns
from nebc_bayes.samplers.categorical import follow_copies, quantile_class

_ENTRIES_AT_ONCE = 16  # of each column, so that a hub costs time but no memory


class Origins(NamedTuple):
    """Where each missing label came from. Labels are read off it, for any σ."""

    origin: Int[Array, " U"]  # an atom j, or -1 - i for the given label i
    uniform: Float[Array, " U"]  # the quantile of σ_j that was drawn


def start(key: Array, urns: Urns) -> Origins:
    """Start every missing label as an independent draw from Bσ."""
    atom_key, uniform_key = jax.random.split(key)
    atoms = urns.walk.draw_atoms(atom_key)[_missing(urns)]
    return Origins(atoms, jax.random.uniform(uniform_key, atoms.shape))


def sweep(key: Array, state: Origins, urns: Urns) -> Origins:
    """Update every missing label once. Row n sees new labels before it and old ones after it."""
    missing, given = _missing(urns), urns.observed.rows
    if not len(missing):
        return state
    fresh_key, base_key, race_key = jax.random.split(key, 3)
    fresh = start(fresh_key, urns)
    base_time = -jnp.expm1(-jax.random.exponential(base_key, missing.shape) / urns.alpha)
    columns = urns.whole_walk.columns(np.append(missing, given))
    winner = _race(race_key, columns, fresh.origin, base_time)

    row = jnp.arange(len(missing), dtype=jnp.int32)
    origins = jnp.append(state.origin, -1 - jnp.arange(len(given), dtype=jnp.int32))
    origin = jnp.where(winner == row, fresh.origin, origins[winner])
    uniform = jnp.where(
        winner == row, fresh.uniform, jnp.pad(state.uniform, (0, len(given)))[winner]
    )
    source = follow_copies(jnp.minimum(winner, row))
    return Origins(origin[source], uniform[source])


def labels_of(state: Origins, urns: Urns, classes: Int[Array, " L"]) -> Int[Array, " N"]:
    """Return the missing labels in their rows, and -1 in the others."""
    drawn = quantile_class(urns.base_probs[jnp.maximum(state.origin, 0)], state.uniform)
    if len(classes):
        drawn = jnp.where(state.origin < 0, classes[jnp.maximum(-1 - state.origin, 0)], drawn)
    return jnp.full(urns.walk.size, -1, jnp.int32).at[_missing(urns)].set(drawn)


def _missing(urns: Urns) -> Int[np.ndarray, " U"]:
    return np.setdiff1d(np.arange(urns.walk.size), urns.observed.rows)


def _race(key: Array, columns: Columns, atoms: Array, base_time: Array) -> Int[Array, " U"]:
    """Return whom each row copies, which is the row itself if the base came first."""
    starts, rows, weights = map(jnp.asarray, columns)
    first, end = starts[atoms], starts[atoms + 1]
    row = jnp.arange(len(atoms), dtype=jnp.int32)

    def heat(number: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        entries = first[:, None] + number * _ENTRIES_AT_ONCE + jnp.arange(_ENTRIES_AT_ONCE)
        others = rows[entries].astype(jnp.int32)
        # u / b is below 1 with probability b, and is then uniform.
        times = (
            jax.random.uniform(jax.random.fold_in(key, number), entries.shape) / weights[entries]
        )
        runs = (entries < end[:, None]) & (others != row[:, None]) & (times < 1)
        times = jnp.where(runs, times, jnp.inf)
        time, other = times.min(axis=1), others[row, times.argmin(axis=1)]
        return jnp.minimum(time, best[0]), jnp.where(time < best[0], other, best[1])

    heats = -(-(end - first).max() // _ENTRIES_AT_ONCE)
    return jax.lax.fori_loop(0, heats, heat, (base_time, row))[1]
