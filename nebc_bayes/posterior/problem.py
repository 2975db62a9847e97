"""A checked statement of what to sample."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_base_probs, check_count, check_label_codes, check_walk
from nebc_bayes._types import MatrixLike
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.samplers.schedule import Schedule

SAMPLERS = ("rho_lambda", "collapsed", "nuts")
WalkLike = MatrixLike | TruncatedWalk


class Problem(NamedTuple):
    walk: sp.csr_array  # B
    dropped_mass: Float[np.ndarray, " N"]  # by truncating B; all zero if it is whole
    base: BaseDraws
    y: Int[np.ndarray, " N"]
    classes: np.ndarray
    ordering: Ordering | None = None  # a fast numbering of the rows, if one is at hand


def with_given_labels(probs: Float[np.ndarray, "N K"], y: np.ndarray) -> Float[np.ndarray, "N K"]:
    """Make each labelled row its own label, and clear the rounding from the other rows' sums."""
    probs = np.where(y[:, None] < 0, probs, y[:, None] == np.arange(probs.shape[1]))
    return probs / probs.sum(axis=1, keepdims=True)


def read_walk(B: WalkLike) -> tuple[sp.csr_array, Float[np.ndarray, " N"]]:
    from nebc_bayes.graph.walk import WalkOperator

    if isinstance(B, WalkOperator):
        raise TypeError("Sampling needs B's entries. Pass walk_matrix(...) or truncated_walk(...).")
    if isinstance(B, TruncatedWalk):
        return check_walk(B.matrix), B.dropped_mass
    walk = check_walk(B)
    return walk, np.zeros(walk.shape[0])


def read_classes(classes: ArrayLike | None, num_classes: int) -> np.ndarray:
    names = np.arange(num_classes) if classes is None else np.asarray(classes)
    if names.shape != (num_classes,) or len(set(names.tolist())) != num_classes:
        raise ValueError(f"classes must be {num_classes} different names, got {classes!r}.")
    return names


def read_problem(
    B: WalkLike, sigma: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
) -> Problem:
    walk, dropped = read_walk(B)
    probs = check_base_probs(sigma, walk.shape[0])
    size, num_classes = probs.shape[-2:]
    base = TabulatedBase(probs.reshape(-1, size, num_classes))
    codes = check_label_codes(y, size, num_classes)
    return Problem(walk, dropped, base, codes, read_classes(classes, num_classes))


def read_schedule(
    num_samples: int, num_chains: int, num_warmup: int, seed: int, progress: bool | None
) -> Schedule:
    return Schedule(
        check_count(num_samples, "num_samples", minimum=4),
        check_count(num_chains, "num_chains"),
        check_count(num_warmup, "num_warmup", minimum=0),
        check_count(seed, "seed", minimum=0),
        progress,
    )
