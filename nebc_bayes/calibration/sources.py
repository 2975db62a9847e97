"""Where the unlabelled rows' classes come from: the base at some atom, or a copy of a label."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.ddd.urn import base_share


class Sources(NamedTuple):
    """The unlabelled rows' expected shares are weights @ σ + copied."""

    base: BaseDraws
    weights: Float[np.ndarray, " N"]
    copied: Float[np.ndarray, " K"]


def sources(base: BaseDraws, walk: sp.csr_array, y: Int[np.ndarray, " N"], alpha: float) -> Sources:
    """Take each label to sit on atoms with its prior probabilities, as `held_out_probs` does."""
    arrivals, labels = (y < 0) @ walk / np.sum(y < 0), walk[np.flatnonzero(y >= 0)]
    empty = np.bincount(labels.indices, np.log1p(-np.minimum(labels.data, 1 - 1e-12)), len(y))
    occupied, expected = -np.expm1(empty), labels.sum(axis=0)
    copying = arrivals * occupied * (1 - base_share(alpha, expected / np.maximum(occupied, 1e-12)))
    per_label = labels @ (copying / np.maximum(expected, 1e-12))
    return Sources(base, arrivals - copying, np.bincount(y[y >= 0], per_label, base.shape[1]))
