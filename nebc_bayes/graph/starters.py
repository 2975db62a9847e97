"""Rows that cover a graph, for when there are no labels to learn from.

This is greedy facility location: each pick most raises Σ_n w_n max_picked similarity(n, picked).
Similarity comes from the graph's smoothest eigenvectors, so it follows groups of any shape. The
sum runs over two scales. At the coarse one a row's weight w_n
falls with the size of its group, so that a small group apart from the rest gets an early pick.
"""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._numerics import blocks
from nebc_bayes.graph.spectrum import Spectrum

NUM_MODES = 64
# For each scale: the eigenvalue beyond which modes fade, as a multiple of the eleventh; and the
# power of a group's size that divides its rows' weights (at 1, all groups weigh the same).
_SCALES = ((0.1, 0.8), (1.0, 0.0))
_BATCH = 128  # candidates whose gain is computed at once


def covering_rows(
    spectrum: Spectrum,
    degree: Float[np.ndarray, " N"],
    candidates: Int[np.ndarray, " R"],
    covered: Int[np.ndarray, " L"],
    count: int,
) -> Int[np.ndarray, " count"]:
    """Return the candidates that best cover what the `covered` rows do not, best first."""
    axes = np.array([directions(spectrum, cutoff) for cutoff, _ in _SCALES])
    points = axes[:, candidates].swapaxes(1, 2)

    def similarity(rows: np.ndarray) -> Float[np.ndarray, "scales rows R"]:
        return np.maximum(axes[:, rows] @ points, 0) ** 2

    spans = blocks(len(candidates), _BATCH)
    sizes = np.hstack([similarity(candidates[span]).sum(axis=2) for span in spans])
    weights = np.maximum(sizes, 1) ** -np.array(_SCALES, np.float32)[:, 1:]
    weights = (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
    coverage = np.zeros((len(_SCALES), 1, len(candidates)), np.float32)
    for span in blocks(len(covered), _BATCH):
        coverage = np.maximum(coverage, similarity(covered[span]).max(axis=1, keepdims=True))

    # An outlier has the direction of the group that it hangs on to, but need not share its class.
    typicality = np.minimum(degree[candidates] / (np.median(degree) + 1e-300), 1) ** 0.25

    # A gain never grows, so an old one is a bound, and only the leaders need computing again.
    gains, picks = np.full(len(candidates), np.inf), []
    for _ in range(min(count, len(candidates))):
        fresh = np.isneginf(gains)
        while not fresh[gains.argmax()]:
            leaders = np.argsort(np.where(fresh, np.inf, -gains), kind="stable")[:_BATCH]
            leaders = leaders[~fresh[leaders]]
            rise = np.maximum(similarity(candidates[leaders]) - coverage, 0)
            gains[leaders] = typicality[leaders] * (rise @ weights).sum(axis=(0, 2))
            fresh[leaders] = True
        picks.append(gains.argmax())
        gains[picks[-1]] = -np.inf
        coverage = np.maximum(coverage, similarity(candidates[picks[-1:]]))
    return candidates[np.array(picks, dtype=int)]


def directions(spectrum: Spectrum, cutoff: float) -> Float[np.ndarray, "N M"]:
    """Return rows of length 1, whose inner products are a Matérn kernel on the graph."""
    values, vectors = spectrum.values, spectrum.vectors
    scale = cutoff * max(values[min(10, len(values) - 1)], 1e-3)
    features = (vectors - vectors.mean(axis=0)) * (1 + values / scale) ** -1.5
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return (features / np.where(lengths > 0, lengths, 1)).astype(np.float32)
