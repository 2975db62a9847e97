"""The collapsed chain for one σ, on the labels' atoms alone.

It has the moves of `collapsed.py`, but never visits the rest of the graph. Many short chains run
side by side in NumPy, so nothing is compiled, and labels that can reach no common atom are updated
at once.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import gammaln

from nebc_bayes._numerics import blocks
from nebc_bayes.ddd.urn import BASE_FLOOR

_WARMUP, _DRAWS_PER_CHAIN, _MIN_CHAINS = 12, 32, 8
_MAX_EXCHANGES, _GRIP = 16, 10.0  # a sweep has one exchange for so much grip
_IN_CACHE = 2**16  # numbers


class Choices(NamedTuple):
    """The atoms that each label can reach, a slot each. Atoms ascend, and padding has weight 0."""

    atoms: Int[np.ndarray, "L width"]  # numbered among those that any label can reach
    cells: Int[np.ndarray, "L width"]  # a number for each atom and class that can meet
    weights: Float[np.ndarray, "L width"]  # b_ij
    prior: Float[np.ndarray, "L width"]  # α σ_{j,y_i}


class State(NamedTuple):
    slots: Int[np.ndarray, "L chains"]
    totals: Int[np.ndarray, "atoms chains"]  # n_j
    counts: Int[np.ndarray, "cells chains"]  # n_jk


def sample_label_atoms(
    walk: sp.csr_array,
    classes: Int[np.ndarray, " L"],
    base_probs: Float[np.ndarray, "N K"],
    alpha: float,
    num_draws: int,
    seed: int,
) -> Int[np.ndarray, "chains draws L"]:
    """Return at least `num_draws` draws of z_L, given the labelled rows of B and 0 < α < ∞."""
    rng = np.random.default_rng([seed, 3])
    num_chains = max(-(-num_draws // _DRAWS_PER_CHAIN), _MIN_CHAINS)
    z = np.empty((num_chains, _DRAWS_PER_CHAIN, len(classes)), np.int32)
    if not len(classes):
        return z
    choices, reached = _choices(walk.sorted_indices(), classes, base_probs, alpha)
    groups = _independent_groups(choices, _IN_CACHE // (choices.atoms.shape[1] * num_chains))
    state = _start(rng, choices, groups, num_chains)
    # Labels hold one another on an atom the more firmly, the less the base expects them.
    can_meet = np.bincount(choices.cells[choices.weights > 0])[choices.cells] > 1
    grip = (choices.weights * can_meet).sum(axis=1) / (choices.weights * choices.prior).sum(axis=1)
    exchanges = min(1 + len(classes) // 4, _MAX_EXCHANGES, math.ceil(grip.sum() / _GRIP))
    for sweep in range(-_WARMUP, _DRAWS_PER_CHAIN):
        for labels in groups:
            _count(state, choices, labels, -1)
            state.slots[labels] = _pick(rng, _conditional(state, choices, labels, alpha))
            _count(state, choices, labels, 1)
        if exchanges:
            for label in rng.choice(len(classes), exchanges, p=grip / grip.sum()):
                _exchange(rng, state, choices, label)
        if sweep >= 0:
            z[:, sweep] = reached[np.take_along_axis(choices.atoms, state.slots, axis=1)].T
    return z


def _choices(
    walk: sp.csr_array, classes: np.ndarray, base_probs: np.ndarray, alpha: float
) -> tuple[Choices, np.ndarray]:
    lengths = np.diff(walk.indptr)
    slots = np.arange(lengths.max())
    entries = walk.indptr[:-1, None] + np.minimum(slots, lengths[:, None] - 1)
    rows = walk.indices[entries]
    reached, atoms = np.unique(rows, return_inverse=True)
    cells = np.unique(atoms * base_probs.shape[1] + classes[:, None], return_inverse=True)[1]
    prior = alpha * np.maximum(base_probs[rows, classes[:, None]], BASE_FLOOR)
    return Choices(atoms, cells, walk.data[entries] * (slots < lengths[:, None]), prior), reached


def _independent_groups(choices: Choices, limit: int) -> list[np.ndarray]:
    """Colour the labels greedily, so that no two of one colour can reach the same atom."""
    taken = np.zeros(choices.atoms.max() + 1, object)  # each atom's colours, as bits
    colours = np.empty(len(choices.atoms), int)
    for label, atoms in enumerate(choices.atoms):
        used = np.bitwise_or.reduce(taken[atoms])
        free = ~used & (used + 1)
        taken[atoms] |= free
        colours[label] = free.bit_length()
    order = np.argsort(colours, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(colours[order])) + 1)
    return [group[span] for group in groups for span in blocks(len(group), limit)]


def _start(
    rng: np.random.Generator, choices: Choices, groups: list[np.ndarray], num_chains: int
) -> State:
    """Place each label as if it were the only one."""
    sizes = len(choices.atoms), choices.atoms.max() + 1, choices.cells.max() + 1
    state = State(*(np.zeros((size, num_chains), np.int32) for size in sizes))
    for labels in groups:
        alone = choices.weights[labels] * choices.prior[labels]
        state.slots[labels] = _pick(rng, np.repeat(alone[:, :, None], num_chains, axis=2))
        _count(state, choices, labels, 1)
    return state


def _conditional(
    state: State, choices: Choices, labels: np.ndarray, alpha: float
) -> Float[np.ndarray, "labels width chains"]:
    """Return b_ij (α σ_{j,y_i} + n_{j,y_i}) / (α + n_j)."""
    weights = state.counts[choices.cells[labels]] + choices.prior[labels, :, None]
    weights *= choices.weights[labels, :, None]
    weights /= state.totals[choices.atoms[labels]] + alpha
    return weights


def _pick(rng: np.random.Generator, weights: Float[np.ndarray, "n width chains"]) -> np.ndarray:
    below = np.cumsum(weights, axis=1, out=weights)
    return (below < (1 - rng.random(below[:, -1:].shape)) * below[:, -1:]).sum(axis=1)


def _count(state: State, choices: Choices, labels: np.ndarray, change: int) -> None:
    """Add or remove labels that share no atom."""
    at, chains = (labels[:, None], state.slots[labels]), np.arange(state.slots.shape[1])
    state.totals[choices.atoms[at], chains] += change
    state.counts[choices.cells[at], chains] += change


def _exchange(rng: np.random.Generator, state: State, choices: Choices, label: int) -> None:
    """Draw an atom from the label's row of B, and propose that it swap labels with its own."""
    num_chains = state.slots.shape[1]
    slot = _pick(rng, np.repeat(choices.weights[label][None, :, None], num_chains, axis=2))[0]
    here, there = choices.atoms[label, state.slots[label]], choices.atoms[label, slot]
    z = np.take_along_axis(choices.atoms, state.slots, axis=1)
    movers, chains = np.nonzero(((z == here) | (z == there)) & (here != there))
    target = (here + there)[chains] - z[movers, chains]
    matches = choices.atoms[movers] == target[:, None]
    old, new = (movers, state.slots[movers, chains]), (movers, matches.argmax(axis=1))
    company = state.counts[choices.cells[old], chains]

    def log_density(at: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Each label's share of its urn. The chosen label's b_ij cancels against the proposal."""
        urn = (gammaln(choices.prior[at] + company) - gammaln(choices.prior[at])) / company
        return urn + np.log(choices.weights[at]) * (movers != label)

    gain = np.where(matches.any(axis=1), log_density(new) - log_density(old), -np.inf)
    accepted = -rng.standard_exponential(num_chains) < np.bincount(chains, gain, num_chains)
    moved = accepted[chains]
    for (labels, slots), change in (old, -1), (new, 1):
        at = labels[moved], slots[moved]
        np.add.at(state.totals, (choices.atoms[at], chains[moved]), change)
        np.add.at(state.counts, (choices.cells[at], chains[moved]), change)
    state.slots[movers[moved], chains[moved]] = new[1][moved]
