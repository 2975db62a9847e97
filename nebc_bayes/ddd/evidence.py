"""The evidence p(y_L | α), by sequential Monte Carlo over the labelled rows' atoms."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import logsumexp

from nebc_bayes.ddd.urn import BASE_FLOOR, urn_probability

_NUM_REPLICATES = 16
_NUM_PARTICLES = 128


class Evidence(NamedTuple):
    log: float  # NaN if no particle explained the labels, which does not prove them impossible
    error: float  # the standard error of `log`, from independent replicates


def log_evidence(
    walk: sp.csr_array,
    base_probs: Float[np.ndarray, "N K"],
    y: Int[np.ndarray, " N"],
    alpha: float,
    seed: int,
) -> Evidence:
    """Estimate Π_i p(y_i | the labels before it). The estimate of the product is unbiased."""
    rng = np.random.default_rng(seed)
    logs = np.array([_one_run(rng, walk, base_probs, y, alpha) for _ in range(_NUM_REPLICATES)])
    if np.isneginf(logs).all():
        return Evidence(np.nan, np.nan)
    log_mean = logsumexp(logs) - np.log(len(logs))
    return Evidence(log_mean, np.exp(logs - log_mean).std(ddof=1) / np.sqrt(len(logs)))


def _one_run(
    rng: np.random.Generator,
    walk: sp.csr_array,
    base_probs: np.ndarray,
    y: np.ndarray,
    alpha: float,
) -> float:
    rows = np.flatnonzero(y >= 0)
    z = np.zeros((_NUM_PARTICLES, len(rows)), dtype=int)
    total = 0.0
    for i, row in enumerate(rows):
        entries = slice(*walk.indptr[row : row + 2])
        atoms, k = walk.indices[entries], y[row]
        same, everyone = (
            _tally(part, atoms, len(y)) for part in (z[:, :i][:, y[rows[:i]] == k], z[:, :i])
        )
        base = np.maximum(base_probs[atoms, k], BASE_FLOOR)
        weights = (
            walk.data[entries] * urn_probability(np.float64(alpha), base, same, everyone)
        ).ravel()
        if not weights.any():
            return -np.inf
        total += np.log(weights.sum() / _NUM_PARTICLES)
        # One resampling picks the surviving particles and their new atoms. It is stratified:
        # a single shared offset would give equal particles the same atom.
        cumulative = np.cumsum(weights)
        strata = np.arange(_NUM_PARTICLES) + rng.random(_NUM_PARTICLES)
        targets = strata / _NUM_PARTICLES * cumulative[-1]
        parents, slots = np.divmod(np.searchsorted(cumulative, targets), len(atoms))
        z = z[parents]
        z[:, i] = atoms[slots]
    return total


def _tally(z: Int[np.ndarray, "P n"], atoms: np.ndarray, size: int) -> Int[np.ndarray, "P atoms"]:
    """Count each particle's labels on each of the given atoms."""
    width = len(atoms) + 1
    slot = np.full(size, width - 1)
    slot[atoms] = np.arange(len(atoms))
    cells = slot[z] + width * np.arange(len(z))[:, None]
    return np.bincount(cells.ravel(), minlength=len(z) * width).reshape(-1, width)[:, :-1]
