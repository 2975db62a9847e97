"""The class probabilities g by their first two moments, in place of draws.

Given σ and z_L the atoms are independent Dirichlet variables, with

    u_jk = E g*_jk = (α σ_jk + n_jk) / (α + n_j)      Var g*_jk = u_jk (1 - u_jk) / (α + n_j + 1)

These are averaged over σ and z_L, taken as independent of each other. Only σ then ties the atoms
of a row together, and one correlation stands for all such pairs. A Beta law with the mean and
variance of g_nk = Σ_j b_nj g*_jk gives its interval and its share of the entropy.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import betaincinv, digamma, entr

from nebc_bayes._numerics import blocks, thread_map
from nebc_bayes.bases.draws import BaseDraws, BaseMoments
from nebc_bayes.ddd.urn import finite_alpha
from nebc_bayes.inference.probability_draws import RowUncertainty

_PROBE_ROWS, _PROBE_NUMBERS = 64, 2**23  # what the correlation is measured on
_SIZES = 1e-9, 1e7  # of a Beta law's a + b; beyond them it is a coin, or a point


class AtomMoments(NamedTuple):
    """The variance of g*_jk is `own_variance + shared_sd²`, and neighbours share the second."""

    mean: Float[np.ndarray, "N K"]
    own_variance: Float[np.ndarray, "N K"]
    shared_sd: Float[np.ndarray, "N K"]
    correlation: float

    def mix(self, weights: sp.csr_array) -> "AtomMoments":
        """Return the moments of each row's Σ_j w_j g*_j."""
        # `power` would sort the entries first, which takes longer than the products.
        squares = sp.csr_array((weights.data**2, weights.indices, weights.indptr), weights.shape)
        own = squares @ self.own_variance
        return AtomMoments(weights @ self.mean, own, weights @ self.shared_sd, self.correlation)

    def plus(self, weight: Float[np.ndarray, " N"], other: "AtomMoments") -> "AtomMoments":
        """Add one more atom to each row."""
        w = weight[:, None]
        own = self.own_variance + w**2 * other.own_variance
        shared = self.shared_sd + w * other.shared_sd
        return AtomMoments(self.mean + w * other.mean, own, shared, self.correlation)


def empty_atoms(base: BaseMoments, alpha: float, correlation: float) -> AtomMoments:
    """Return the moments of atoms that hold no label."""
    shared = correlation * base.variance
    within = np.maximum(base.mean * (1 - base.mean) - base.variance, 0) / (alpha + 1)
    return AtomMoments(base.mean, within + base.variance - shared, np.sqrt(shared), correlation)


def atom_moments(
    base: BaseMoments,
    alpha: float,
    correlation: float,
    z: Int[np.ndarray, "S L"],
    classes: Int[np.ndarray, " L"],
) -> AtomMoments:
    """Average over draws of the labels' atoms, with u_jk = a_j σ_jk + c_jk."""
    alpha, (size, num_classes) = finite_alpha(alpha), base.mean.shape
    # With v = 1 / (α + n + 1), E[g*² | σ, z] = (1 - v) u² + v u. Each sum holds the mean of one
    # term's factor: first those of an empty atom, and then what the labels change.
    empty = np.array([1, alpha / (alpha + 1), 1 / (alpha + 1)])
    by_atom, by_cell = np.tile(empty[:, None], size), np.zeros((3, size * num_classes))
    for span in blocks(len(z), 2**18 // max(len(classes), 1)):
        atoms = z[span].astype(int)
        in_draw = atoms + size * np.arange(len(atoms))[:, None]
        total, same = _company(in_draw), _company(in_draw * num_classes + classes)
        a, c, v = alpha / (alpha + total), same / (alpha + total), 1 / (alpha + total + 1)
        for sums, term, usual in zip(by_atom, (a, (1 - v) * a**2, v * a), empty, strict=True):
            np.add.at(sums, atoms.ravel(), (term - usual) / total / len(z))
        terms = c, 2 * (1 - v) * a * c, (1 - v) * c**2 + v * c
        for sums, term in zip(by_cell, terms, strict=True):
            np.add.at(sums, (atoms * num_classes + classes).ravel(), term / same / len(z))

    share, of_square, of_mean = np.maximum(by_atom, 0)[:, :, None]
    given, crossed, constant = by_cell.reshape(3, size, num_classes)
    mean = share * base.mean + given
    square = of_square * (base.variance + base.mean**2) + (of_mean + crossed) * base.mean + constant
    shared = share * np.sqrt(correlation * base.variance)
    return AtomMoments(mean, np.maximum(square - mean**2 - shared**2, 0), shared, correlation)


def _company(groups: np.ndarray) -> np.ndarray:
    """Return the size of each item's group."""
    _, group, sizes = np.unique(groups.ravel(), return_inverse=True, return_counts=True)
    return sizes[group]


def neighbour_correlation(base: BaseDraws, walk: sp.csr_array) -> float:
    """Return the correlation of σ between a row's atoms that gives Bσ its variance, on average."""
    if base.num_draws == 1:
        return 0.0
    size, num_classes = base.shape
    rng = np.random.default_rng(0)
    weights = walk[
        np.sort(rng.permutation(size)[: max(_PROBE_ROWS * 10 // max(num_classes, 10), 8)])
    ]
    atoms = np.unique(weights.indices)
    count = int(np.clip(_PROBE_NUMBERS // (len(atoms) * num_classes), 16, 128))
    probs = base.at(rng.permutation(base.num_draws)[:count], atoms).T.astype(float)
    weights, sd = weights[:, atoms], probs.std(axis=2)
    actual = (
        (weights @ probs.reshape(len(atoms), -1)).reshape(-1, *probs.shape[1:]).var(axis=2).sum()
    )
    apart, together = (weights.power(2) @ sd**2).sum(), ((weights @ sd) ** 2).sum()
    return float(np.clip((actual - apart) / (together - apart), 0, 1)) if together > apart else 0.0


def beta_uncertainty(g: AtomMoments, chosen: Int[np.ndarray, " R"], level: float) -> RowUncertainty:
    """Summarise g by Beta laws, for which E[-g ln g] = m (ψ(a + b + 1) - ψ(a + 1))."""

    def summarize(rows: slice) -> np.ndarray:
        mean, variance = g.mean[rows].clip(0, 1), g.own_variance[rows] + g.shared_sd[rows] ** 2
        size = np.clip(mean * (1 - mean) / np.maximum(variance, 1e-300) - 1, *_SIZES)
        overlap = (mean * (digamma(size + 1) - digamma(size * mean + 1))).sum(axis=1)
        evidence = np.maximum(entr(mean).sum(axis=1) - overlap, 0)
        at = np.arange(len(mean)), chosen[rows]
        m, n = mean[at], size[at]
        varies = (n < _SIZES[1]) & (m > 0) & (m < 1)
        bounds = np.array([m, m])
        tails = [[(1 - level) / 2], [(1 + level) / 2]]
        bounds[:, varies] = betaincinv((n * m)[varies], (n * (1 - m))[varies], tails)
        return np.array([*bounds, evidence, np.maximum(overlap, 0)])

    spans = blocks(len(chosen), 2**16 // g.mean.shape[1])
    return RowUncertainty(*np.hstack(thread_map(summarize, spans, "Bounding the rows")))
