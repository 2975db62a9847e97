"""The choices of a ρ/λ sweep, for a B and an α that change from draw to draw.

`samplers/rho_lambda.py` tabulates the conditional (18), which needs both fixed. Here it is drawn as
a race, which costs a random number for each entry of a column of B where the tables cost one.

Row n picks an atom j from b_n. Each other label l is on that atom with probability b_lj, and then
arrives at a uniform time. The base arrives at a Beta(1, α) time, so it beats m labels with
probability α / (α + m). Row n copies the first label to arrive, or else draws from σ_j.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from nebc_bayes.ppl.urns import Urns
from nebc_bayes.samplers import rho_lambda
from nebc_bayes.samplers.rho_lambda import State

_ENTRIES_AT_ONCE = 16  # of each column, so that a hub costs time but no memory


def start(key: Array, urns: Urns) -> State:
    """Return a fresh draw from Bσ for each missing label. The given labels follow them."""
    atom_key, label_key = jax.random.split(key)
    rows = _positions(urns)
    given = np.isin(rows, urns.observed.rows)
    return rho_lambda.start(label_key, urns.walk.draw_atoms(atom_key)[rows], given)


def sweep(key: Array, state: State, urns: Urns, classes: Array) -> tuple[State, Int[Array, " N"]]:
    """Update every missing label once. Return the state and a label for each row."""
    fresh_key, base_key, race_key = jax.random.split(key, 3)
    fresh, rows = start(fresh_key, urns), _positions(urns)
    base_time = -jnp.expm1(-jax.random.exponential(base_key, rows.shape) / urns.alpha)
    base_time = jnp.where(fresh.origin < 0, 0, base_time)  # a given label copies nothing
    columns, values = urns.walk.rows(rows)
    source = _race(race_key, columns, values, jnp.maximum(fresh.origin, 0), base_time)
    state = rho_lambda.sweep(state, fresh, source, jnp.arange(len(rows)))
    y = jnp.pad(classes, (len(rows) - len(classes), 0))
    labels = rho_lambda.labels_of(state, urns.base_probs, y)
    return state, jnp.zeros(urns.walk.size, jnp.int32).at[rows].set(labels)


def _positions(urns: Urns) -> Int[np.ndarray, " M"]:
    given = urns.observed.rows
    return np.append(np.setdiff1d(np.arange(urns.walk.size), given), given)


def _race(
    key: Array, columns: ArrayLike, values: ArrayLike, atoms: Array, base_time: Array
) -> Int[Array, " M"]:
    """Return whom each row copies, given the rows of B. It is the row itself if the base wins."""
    # The entries are sorted by column. Padding has no weight, and goes before the first column.
    xp = np if isinstance(values, np.ndarray) else jnp
    flat = xp.where(xp.ravel(values) > 0, xp.ravel(columns), -1)
    order = xp.argsort(flat)
    rows, weights = jnp.asarray(order // np.shape(values)[1]), jnp.asarray(xp.ravel(values)[order])
    first, end = jnp.searchsorted(flat[order], jnp.stack([atoms, atoms + 1]))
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
