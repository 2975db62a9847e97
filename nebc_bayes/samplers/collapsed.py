"""The exact sampler. g* and the unlabelled rows integrate out, which leaves z_L:

    p(z_i = j | rest) ∝ b_ij (α σ_{j,y_i} + n_{j,y_i}) / (α + n_j)

where n counts the other labels on atom j. An uncertain label, which has a likelihood ℓ_ik, draws
its class together with its atom. Labels that share an atom of a small base probability never leave
it one at a time, so each sweep also tries to exchange the contents of two atoms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.ddd.corners import possible_corners
from nebc_bayes.ddd.urn import BASE_FLOOR, Scalar, urn_probability
from nebc_bayes.samplers.categorical import (
    RowTable,
    compact,
    draw_atoms,
    draw_from_urns,
    padded_rows,
    pick,
    rank_in_group,
    row_table,
)
from nebc_bayes.samplers.driver import Record, Sampler

_SWEEPS_PER_CHANGE = 3
_MAX_EXCHANGES = 16


class Labels(NamedTuple):
    """The L labelled rows, with their rows of B. Atoms ascend, and padding has weight 0."""

    rows: Int[Array, " L"]
    classes: Int[Array, " L"]
    atoms: Int[Array, "L width"]
    weights: Float[Array, "L width"]
    likelihood: Float[Array, "L K"] | None = None  # None if the classes are certain


class Data(NamedTuple):
    labels: Labels
    rows: RowTable | None  # None: do not draw the missing labels
    base: BaseDraws
    alpha: Scalar  # or one for each draw
    y: Int[np.ndarray, " N"]
    corners: Int[np.ndarray, " N"]  # of `possible_corners`, where the chain starts


def labelled_rows(walk: sp.csr_array, y: np.ndarray) -> Labels:
    rows = np.flatnonzero(y >= 0).astype(np.int32)
    return Labels._make((rows, y[rows], *padded_rows(walk, rows), None))


def prepare(walk: sp.csr_array, base: BaseDraws, y: np.ndarray, alpha: float | np.ndarray) -> Data:
    corners = possible_corners(walk, y[:, None] == np.arange(base.shape[1]), alpha)
    return Data(labelled_rows(walk, y), row_table(walk), base, np.float64(alpha), y, corners)


def alpha_of_draw(alpha: Scalar, number: Array | int) -> Array:
    return jnp.ravel(alpha)[number % jnp.size(alpha)]


def sweeps_per_draw(base: BaseDraws, alpha: Scalar) -> int:
    """The chain needs a few sweeps to follow a σ or an α that changes from draw to draw."""
    return _SWEEPS_PER_CHANGE if base.num_draws * jnp.size(alpha) > 1 else 1


@jax.jit
def start(labels: Labels, corners: Array | None = None) -> Int[Array, " L"]:
    """Start each label on its own atom, where no two collide, or else on its likeliest."""
    score = labels.weights * (1 + 1e9 * (labels.atoms == labels.rows[:, None]))
    if corners is not None:
        score *= (corners[labels.atoms] < 0) | (corners[labels.atoms] == labels.classes[:, None])
    return labels.atoms[jnp.arange(len(score)), jnp.argmax(score, axis=1)]


def sweep(
    key: Array,
    z: Array,
    labels: Labels,
    base_probs: Array,
    alpha: Scalar,
    max_exchanges: int = _MAX_EXCHANGES,
) -> tuple[Array, Array]:
    """Take one step that leaves the posterior unchanged. Return the labels' atoms and classes."""
    if len(z) == 0:
        return z, labels.classes
    labels = jax.tree.map(jnp.asarray, labels)
    site_key, exchange_key = jax.random.split(key)
    z, classes = update_each_label(site_key, z, labels, base_probs, alpha)
    labels = labels._replace(classes=classes)
    return exchange_atoms(exchange_key, z, labels, base_probs, alpha, max_exchanges), classes


def update_each_label(
    key: Array, z: Array, labels: Labels, base_probs: Array, alpha: Scalar
) -> tuple[Array, Array]:
    """Draw each label in turn from its full conditional:

    p(z_i = j, y_i = k | rest) ∝ b_ij ℓ_ik (α σ_jk + n_jk) / (α + n_j)
    """

    def update(tallies: tuple[Array, Array], inputs: tuple) -> tuple[tuple, tuple]:
        counts, totals = tallies
        current, (_, k, atoms, weights, likelihood), uniforms = inputs
        counts, totals = counts.at[current, k].add(-1), totals.at[current].add(-1)
        cells = atoms, k if likelihood is None else slice(None)
        base = jnp.maximum(base_probs[cells], BASE_FLOOR)
        urns = urn_probability(alpha, base.T, counts[cells].T, totals[atoms])
        posterior = weights * (urns if likelihood is None else likelihood @ urns)
        # At α = 0 a start can be impossible. The label then wanders until room appears.
        slot = pick(jnp.where(posterior.sum() > 0, posterior, weights), uniforms[0])
        if likelihood is not None:
            k = pick(likelihood * urns[:, slot], uniforms[1]).astype(k.dtype)
        chosen = atoms[slot]
        return (counts.at[chosen, k].add(1), totals.at[chosen].add(1)), (chosen, k)

    counts = count_labels(z, labels.classes, base_probs.shape)
    per_label = z, labels, jax.random.uniform(key, (len(z), 2))
    return jax.lax.scan(update, (counts, counts.sum(axis=1, dtype=jnp.int32)), per_label)[1]


def exchange_atoms(
    key: Array,
    z: Array,
    labels: Labels,
    base_probs: Array,
    alpha: Scalar,
    max_exchanges: int = _MAX_EXCHANGES,
) -> Array:
    """Pick a label, draw an atom from its row of B, and propose that the two atoms swap labels.

    If the other atom is empty, this moves a group of labels whole. A swap does not change which
    labels share an atom, so the move stays reversible although it favours labels that share one.
    """
    ranks = urn_ranks(z, labels.classes, base_probs.shape[1])
    in_company = (ranks[1] > 0) + 0.05

    def terms(z: Array) -> tuple[Array, Array]:
        return _log_prior(z, labels), log_urns(z, labels.classes, base_probs, alpha, ranks)

    def exchange(state: tuple, uniforms: Array) -> tuple[tuple, None]:
        z, prior, urns = state
        i = pick(in_company, uniforms[0])
        here, there = z[i], labels.atoms[i][pick(labels.weights[i], uniforms[1])]
        proposal = jnp.where(z == here, there, jnp.where(z == there, here, z))
        new_prior, new_urns = terms(proposal)
        # Label i's own prior ratio cancels against the proposal's.
        gain = (new_prior - prior).at[i].set(0) + new_urns - urns
        accept = jnp.log(uniforms[2]) < jnp.where(proposal != z, gain, 0).sum()
        proposed = proposal, new_prior, new_urns
        return jax.tree.map(lambda new, old: jnp.where(accept, new, old), proposed, state), None

    uniforms = jax.random.uniform(key, (min(1 + len(z) // 4, max_exchanges), 3))
    return jax.lax.scan(exchange, (z, *terms(z)), uniforms)[0][0]


def log_joint(z: Array, labels: Labels, base_probs: Array, alpha: Scalar) -> Array:
    """Return log p(z_L, y_L | B, σ, α)."""
    ranks = urn_ranks(z, labels.classes, base_probs.shape[1])
    return log_urns(z, labels.classes, base_probs, alpha, ranks).sum() + _log_prior(z, labels).sum()


def atom_mean(z: Array, classes: Array, base_probs: Array, alpha: Scalar) -> Float[Array, "N K"]:
    """Return E[g* | z_L, y_L]."""
    counts = count_labels(z, classes, base_probs.shape)
    totals = counts.sum(axis=1, keepdims=True)
    return urn_probability(alpha, base_probs.astype(float), counts, totals)


def count_labels(z: Array, classes: Array, shape: tuple[int, ...]) -> Int[Array, "N K"]:
    return jnp.zeros(shape, jnp.int32).at[z, classes].add(1)


def urn_ranks(z: Array, classes: Array, num_classes: int) -> tuple[Array, Array]:
    """For each label, count the earlier ones on its atom: of its class, and in all."""

    def ranks(groups: Array) -> Array:
        order, rank = rank_in_group(groups)
        return rank.at[order].set(rank)

    return ranks(z.astype(int) * num_classes + classes), ranks(z)


def log_urns(z: Array, classes: Array, base_probs: Array, alpha: Scalar, ranks: tuple) -> Array:
    return jnp.log(urn_probability(alpha, jnp.maximum(base_probs[z, classes], BASE_FLOOR), *ranks))


def _log_prior(z: Array, labels: Labels) -> Array:
    """Return log b_{i,z_i} for each label."""

    def weight(atoms: Array, weights: Array, atom: Array) -> Array:
        slot = jnp.searchsorted(atoms, atom, method="compare_all" if len(atoms) <= 256 else "scan")
        return jnp.where(atoms[slot] == atom, weights[slot], 0)

    return jnp.log(jax.vmap(weight)(labels.atoms, labels.weights, z))


def report(key: Array, z: Array, data: Data, base_probs: Array) -> Record:
    """Record z_L, log p(z_L, y_L), E[g* | z_L, y_L], and a draw of the missing labels."""
    labels, alpha, y = data.labels, data.alpha, jnp.asarray(data.y)
    kept = {"z": z}
    if len(z):
        kept["log_joint"] = log_joint(z, labels, base_probs, alpha)
    if data.rows is not None:
        atom_key, urn_key = jax.random.split(key)
        everyone = draw_atoms(atom_key, data.rows).at[labels.rows].set(z)
        drawn = draw_from_urns(urn_key, everyone, y, base_probs, alpha)
        kept["y"] = compact(drawn, base_probs.shape[1])
    return Record(kept, atom_mean(z, labels.classes, base_probs, alpha))


def step(key: Array, z: Array, data: Data, number: Array) -> tuple[Array, Record]:
    sweep_key, report_key = jax.random.split(key)
    base_probs, count = data.base.draw(number), sweeps_per_draw(data.base, data.alpha)
    data = data._replace(alpha=alpha_of_draw(data.alpha, number))

    def one_sweep(z: Array, key: Array) -> tuple[Array, None]:
        return sweep(key, z, data.labels, base_probs, data.alpha)[0], None

    z = jax.lax.scan(one_sweep, z, jax.random.split(sweep_key, count))[0]
    return z, report(report_key, z, data, base_probs)


def recite(key: Array, state: None, given: tuple, number: Array) -> tuple[None, Record]:
    """Draw the missing labels from draws of z_L that another chain made."""
    data, z = given
    record = report(key, z[number % len(z)], data, data.base.draw(number))
    return state, Record({"y": record.kept["y"]}, None)


SAMPLER = Sampler(lambda key, data: start(data.labels, data.corners), step)
GIVEN_ATOMS = Sampler(lambda key, given: None, recite)
