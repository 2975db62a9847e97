"""Draws of the class probabilities g, and what they say about each row.

g_n = Σ_j b_nj g*_j, with g*_j ~ Dirichlet(α σ_j + n_j) given a draw of σ and of the labelled
rows' atoms z_L. Draws are made one at a time, so N × K × draws numbers are never held.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import entr

from nebc_bayes._numerics import blocks
from nebc_bayes.bases.draws import BaseDraws, on_device
from nebc_bayes.ddd.urn import draw_dirichlet, finite_alpha

_BLOCK_SIZE = 2**27  # float32 numbers held at once


class Atoms(NamedTuple):
    """The posterior of g*, as S draws of what it depends on."""

    base: BaseDraws
    numbers: Int[np.ndarray, " S"]  # of the base's draws
    alpha: Float[np.ndarray, " S"]
    z: Int[np.ndarray, "S L"]
    classes: Int[np.ndarray, " L"]
    seed: int
    g_star: Float[np.ndarray, "S N K"] | None = None  # if the sampler drew it, and z is empty

    def draws(self) -> Iterator[Float[np.ndarray, "N K"]]:
        """Yield the same draws of g* on every call."""
        if self.g_star is not None:
            yield from self.g_star
            return
        base_draw, rng = on_device(self.base), np.random.default_rng(self.seed)
        for number, alpha, z in zip(self.numbers, self.alpha, self.z, strict=True):
            concentration = finite_alpha(alpha) * base_draw(number).astype(float)
            np.add.at(concentration, (z, self.classes), 1)
            yield draw_dirichlet(rng, concentration)

    def of_rows(self, walk: sp.csr_array) -> Iterator[Float[np.ndarray, "R K"]]:
        """Yield draws of g for some rows of B."""
        return (walk @ g_star for g_star in self.draws())

    def of_new_rows(
        self, walk: sp.csr_array, own_weight: Float[np.ndarray, " R"], own_base: BaseDraws
    ) -> Iterator[Float[np.ndarray, "R K"]]:
        """Yield draws of g for new rows, each of which also has an empty atom of its own."""
        base_draw = on_device(own_base)
        alphas = [finite_alpha(alpha) for alpha in self.alpha]
        own = np.stack([a * base_draw(n) for a, n in zip(alphas, self.numbers, strict=True)], 1)
        for row in own:
            # Every row restarts one stream, so its answer does not depend on its batch.
            row[:] = draw_dirichlet(np.random.default_rng([self.seed, 1]), row)
        for s, g in enumerate(self.of_rows(walk)):
            yield g + own_weight[:, None] * own[:, s]


class RowUncertainty(NamedTuple):
    lower: Float[np.ndarray, " R"]  # the credible interval of one chosen class's probability
    upper: Float[np.ndarray, " R"]
    entropy_evidence: Float[np.ndarray, " R"]  # H(E[g]) - E[H(g)]: what more labels could remove
    entropy_overlap: Float[np.ndarray, " R"]  # E[H(g)]: what would remain if g were known


def equal_tails(draws: np.ndarray, level: float, method: str = "linear") -> np.ndarray:
    """Return the central interval over the first axis, as a last axis of length 2."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    return np.moveaxis(np.quantile(draws, tails, axis=0, method=method), 0, -1)  # type: ignore


def row_uncertainty(
    draws: Iterator[np.ndarray], num_draws: int, chosen: Int[np.ndarray, " R"], level: float
) -> RowUncertainty:
    """Summarise draws of g in one pass. Entropies are in nats."""
    rows = np.arange(len(chosen))
    kept = np.empty((num_draws, len(rows)), np.float32)
    mean, overlap = np.zeros(()), np.zeros(len(rows))
    for s, g in enumerate(draws):
        kept[s] = g[rows, chosen]
        mean = mean + g / num_draws
        overlap += entr(g).sum(axis=1) / num_draws
    evidence = np.maximum(entr(mean).sum(axis=1) - overlap, 0)
    lower, upper = equal_tails(kept, level).astype(float).T
    return RowUncertainty(lower, upper, evidence, np.maximum(overlap, 0))


def in_row_blocks(
    num_rows: int, numbers_per_row: int, compute: Callable[[slice], np.ndarray]
) -> np.ndarray:
    """Apply `compute` to as many rows at a time as fit in a bounded amount of memory."""
    return np.concatenate(list(map(compute, blocks(num_rows, _BLOCK_SIZE // numbers_per_row))))
