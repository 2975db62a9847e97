"""The exact sampler for rows with many labels. It sums z out, so its cost ignores the counts:

    p(g* | y) ∝ Π_j Dirichlet(g*_j | α σ_j) Π_ik (Σ_j b_ij g*_jk)^y_ik

Each atom in turn redivides its mass within pairs of classes, by slice sampling, and then tries to
trade its likeliest class with its neighbours. Both moves work in logarithms, down to α = 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.ddd.corners import possible_corners
from nebc_bayes.ddd.urn import BASE_FLOOR, SMALLEST_ALPHA, Scalar
from nebc_bayes.samplers.categorical import (
    RowTable,
    compact,
    draw_labels,
    padded_rows,
    pick,
    row_table,
)
from nebc_bayes.samplers.collapsed import alpha_of_draw, sweeps_per_draw
from nebc_bayes.samplers.driver import Record, Sampler

_MAX_SHRINKS = 64  # of a slice; a pair that has found no point by then stays as it is
_PRIOR_DRAWS = 32
_AS_THE_BASE = 1e12  # an α from which the density loses its digits, and g* is σ to six of them
_SWEEPS = 2  # in a step; with three classes, one sweep moves only one of an atom's two dimensions


class Table(NamedTuple):
    """The R rows that have labels, and their part of B by rows and by columns."""

    y: Float[Array, "R K"]
    atoms: Int[Array, "R width"]
    weights: Float[Array, "R width"]
    rows: Int[Array, "N height"]
    column_weights: Float[Array, "N height"]


def count_table(y: ArrayLike, atoms: ArrayLike, weights: ArrayLike, size: int) -> Table:
    """Add the columns to padded rows of B. Traced rows are whole, and need only transposing."""
    columns: tuple[ArrayLike, ArrayLike]
    if isinstance(weights, np.ndarray):
        entries = np.indices(weights.shape)[0].ravel(), np.ravel(atoms)
        part = sp.csr_array((weights.ravel(), entries), (len(weights), size))
        part.eliminate_zeros()
        columns = padded_rows(part.T.tocsr(), np.arange(size))
    else:
        columns = np.indices(np.shape(weights)[::-1])[1], jnp.transpose(weights)
    return Table._make((np.asarray(y, float), atoms, weights, *columns))


def concentration(base_probs: Array, alpha: Scalar) -> Float[Array, "N K"]:
    """Return α σ, with 0 and ∞ replaced by numbers at which an atom equals its limit."""
    return jnp.clip(alpha, SMALLEST_ALPHA, 1 / SMALLEST_ALPHA) * jnp.maximum(base_probs, BASE_FLOOR)


def mix(table: Table, atoms: Float[Array, "N K"]) -> Float[Array, "R K"]:
    """Return g for the table's rows."""
    if table.weights.shape[1] == len(atoms):
        return table.weights @ atoms
    return jnp.einsum("rw,rwk->rk", table.weights, atoms[table.atoms])


def log_likelihood(table: Table, atoms: Float[Array, "N K"]) -> Array:
    """Return log p(y | g*) less its largest possible value, so that large counts keep digits."""
    return _gain(table.y, mix(table, atoms), table.y / table.y.sum(axis=1, keepdims=True)).sum()


def start(table: Table, prior: Array, corners: np.ndarray | int = -1) -> Float[Array, "N K"]:
    """Start log g* at the shares of the labels that reach it, or at a corner if α is near 0."""
    labels = jnp.einsum("nh,nhk->nk", table.column_weights, jnp.asarray(table.y)[table.rows])
    shares = jax.nn.log_softmax(jnp.log(prior + labels))
    corner = jax.nn.one_hot(jnp.where(corners < 0, shares.argmax(axis=1), corners), prior.shape[1])
    return jnp.where(prior.sum(axis=1, keepdims=True) < 1e-3, (corner - 1) / prior, shares)


def _gain(y: Array, new: Array, old: Array) -> Array:
    """Return y log(new / old). The floor lets a chain climb out of an impossible start."""
    return y * jnp.log(jnp.maximum(new, 1e-30) / jnp.maximum(old, 1e-30))


def sweep(key: Array, log_atoms: Array, table: Table, prior: Array) -> Float[Array, "N K"]:
    """Take one step on log g* that leaves the posterior unchanged."""
    table, (size, num_classes) = jax.tree.map(jnp.asarray, table), prior.shape
    num_pairs = num_classes // 2

    def put(state: tuple[Array, Array], atom: tuple) -> tuple[tuple[Array, Array], Array]:
        """Give atom j a new value, keep g up to date, and return the gain in log-likelihood."""
        (log_atoms, g), (j, new) = state, atom
        rows = table.rows[j]
        change = table.column_weights[j, :, None] * (jnp.exp(new) - jnp.exp(log_atoms[j]))
        gain = _gain(table.y[rows], g[rows] + change, g[rows]).sum()
        return (log_atoms.at[j].set(new), g.at[rows].add(change)), gain

    def visit(state: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], None]:
        group, pairs, for_slices, for_trade = inputs
        j = group[0]
        rows, old = table.rows[j], state[0][j]
        near = table.column_weights[j], table.y[rows][:, pairs], state[1][rows][:, pairs]
        redivided = _redivide(for_slices, old[pairs], prior[j, pairs], *near)
        state = put(state, (j, old.at[pairs].set(redivided)))[0]
        # The first two atoms' likeliest classes swap their shares in the whole group.
        before = state[0][group]
        traded = before[:2].argmax(axis=1)
        after = before.at[:, traded].set(before[:, traded[::-1]])
        state, gains = jax.lax.scan(put, state, (group, after))
        is_new = jnp.append(jnp.ones(2, bool), (group[2] != group[:2]).all())
        gain = gains.sum() + is_new @ (prior[group] * (after - before)).sum(axis=1)
        kept = jnp.where(jnp.log(for_trade) < gain, after, before)
        return jax.lax.scan(put, state, (group, kept))[0], None

    pair_key, slice_key, group_key = jax.random.split(key, 3)
    atoms = jnp.tile(jnp.arange(size), _SWEEPS)
    order = jnp.argsort(jax.random.uniform(pair_key, (len(atoms), num_classes)))
    pairs = order[:, : 2 * num_pairs].reshape(-1, 2, num_pairs)
    for_slices = jax.random.uniform(slice_key, (len(atoms), 1 + _MAX_SHRINKS, num_pairs))
    for_row, for_size, for_trade, *for_others = jax.random.uniform(group_key, (5, len(atoms)))
    rows = table.rows[atoms, jax.vmap(pick)(table.column_weights[atoms], for_row)]
    second, third = (table.atoms[rows, jax.vmap(pick)(table.weights[rows], u)] for u in for_others)
    groups = jnp.stack([atoms, second, jnp.where(for_size < 0.5, third, second)], axis=1)
    state = log_atoms, mix(table, jnp.exp(log_atoms))
    return jax.lax.scan(visit, state, (groups, pairs, for_slices, for_trade))[0][0]


def _redivide(
    uniforms: Array, old: Float[Array, "2 pairs"], prior: Array, b: Array, y: Array, g: Array
) -> Float[Array, "2 pairs"]:
    """Draw the log odds t within each pair of one atom's classes, given the pair's total.

    The slice is taken on the distribution function of a Laplace law with the prior's tails. That
    is an interval of length 1 at any α, which shrinks until it fits the counts: nothing is tuned.
    """
    total, slope, sign = jnp.logaddexp(*old), jnp.minimum(prior, 1), jnp.array([[1], [-1]])
    below, above = slope[::-1] / slope.sum(axis=0)

    def at(t: Array) -> tuple[Array, Array]:
        share = jax.nn.log_sigmoid(sign * t)
        change = b[:, None, None] * (jnp.exp(total + share) - jnp.exp(old))
        density = _gain(y, g + change, g).sum(axis=0) + prior * share
        return total + share, (density - slope * jnp.minimum(sign * t, 0)).sum(axis=0)

    def shrink(state: tuple) -> tuple:
        number, low, high, new, done = state
        u = low + (high - low) * uniforms[number]
        t = jnp.where(u < 0, jnp.log1p(u / below) / slope[0], -jnp.log1p(-u / above) / slope[1])
        tried, density = at(t)
        found = (density > height) & ~done
        low, high = jnp.where(u < first, u, low), jnp.where(u < first, high, u)
        return number + 1, low, high, jnp.where(found, tried, new), done | found

    t = old[0] - old[1]
    first = jnp.where(t < 0, below * jnp.expm1(slope[0] * t), -above * jnp.expm1(-slope[1] * t))
    height = at(t)[1] + jnp.log(uniforms[0])
    state = 1, -below, above, old, jnp.zeros(len(t), bool)
    return jax.lax.while_loop(lambda s: (s[0] <= _MAX_SHRINKS) & ~s[4].all(), shrink, state)[3]


def score_rows(
    key: Array, table: Table, g_star: Array, base_probs: Array, alpha: Scalar
) -> Float[Array, " R"]:
    """Return log p(y_i | the other rows, and all atoms but the one on which row i leans most).

    That atom is integrated out by draws from its prior, weighted by the other rows. Its current
    value counts as one of them, which keeps E[1 / p] exact, and with it the leave-one-out score.
    """
    table, g_star = jax.tree.map(jnp.asarray, (table, g_star))
    g, heaviest = mix(table, g_star), table.weights.argmax(axis=1)
    prior = concentration(base_probs, alpha)

    def score(i: Array, key: Array) -> Array:
        j = table.atoms[i, heaviest[i]]
        drawn = jax.random.dirichlet(key, prior[j], (_PRIOR_DRAWS,))
        change, rows = jnp.vstack([drawn, g_star[j]]) - g_star[j], table.rows[j]
        b = table.column_weights[j] * (rows != i)
        others = _gain(table.y[rows], g[rows] + b[:, None] * change[:, None], g[rows]).sum((1, 2))
        own = _gain(table.y[i], g[i] + table.weights[i].max() * change, jnp.ones(())).sum(axis=1)
        return jax.nn.logsumexp(jax.nn.log_softmax(others) + own)

    orders = gammaln(table.y.sum(axis=1) + 1) - gammaln(table.y + 1).sum(axis=1)
    return orders + jax.vmap(score)(jnp.arange(len(g)), jax.random.split(key, len(g)))


class Data(NamedTuple):
    table: Table
    rows: RowTable
    base: BaseDraws
    alpha: Scalar  # or one for each draw
    y: Int[np.ndarray, " N"]
    corners: Int[np.ndarray, " N"]  # of `possible_corners`, where the chain starts


def prepare(
    walk: sp.csr_array,
    base: BaseDraws,
    y: np.ndarray,
    alpha: float | np.ndarray,
    counts: np.ndarray,
) -> Data:
    rows = np.flatnonzero(y >= 0)
    table = count_table(counts[rows], *padded_rows(walk, rows), len(y))
    return Data(
        table,
        row_table(walk),
        base,
        np.float64(alpha),
        y,
        possible_corners(walk, counts, alpha),
    )


def init(key: Array, data: Data) -> Array:
    prior = concentration(data.base.draw(0).astype(float), alpha_of_draw(data.alpha, 0))
    return start(data.table, prior, data.corners)


def step(key: Array, log_atoms: Array, data: Data, number: Array) -> tuple[Array, Record]:
    count, alpha = sweeps_per_draw(data.base, data.alpha), alpha_of_draw(data.alpha, number)
    keys, base_probs = jax.random.split(key, count + 1), data.base.draw(number).astype(float)
    prior = concentration(base_probs, alpha)
    log_atoms = jax.lax.fori_loop(
        0, count, lambda i, now: sweep(keys[i], now, data.table, prior), log_atoms
    )
    g_star = jnp.where(alpha > _AS_THE_BASE, base_probs, jnp.exp(log_atoms))
    kept = {
        "y": compact(draw_labels(keys[-1], data.rows, g_star, data.y), g_star.shape[1]),
        "g_star": g_star.astype(jnp.float32),
        "log_joint": log_likelihood(data.table, g_star),
    }
    return log_atoms, Record(kept, g_star)


SAMPLER = Sampler(init, step)
