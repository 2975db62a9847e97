"""A checked statement of what to sample."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_base_probs, check_count, check_walk
from nebc_bayes._types import MatrixLike
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase
from nebc_bayes.ddd.observed import Observed, as_square, read_observed, row_per_label
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.samplers.schedule import UNSET, Schedule

SAMPLERS = ("rho_lambda", "collapsed", "nuts")
WalkLike = MatrixLike | TruncatedWalk


class Problem(NamedTuple):
    walk: sp.csr_array  # B
    dropped_mass: Float[np.ndarray, " N"]  # by truncating B; all zero if it is whole
    base: BaseDraws
    y: Int[np.ndarray, " N"]
    classes: np.ndarray
    ordering: Ordering | None = None  # a fast numbering of the rows, if one is at hand
    repeats: Observed | None = None  # the labels beyond each row's commonest, which is in y

    def by_label(self) -> tuple[sp.csr_array, Int[np.ndarray, " M"]]:
        """Return B and y with one more row for each repeat, so that no row has two labels."""
        return row_per_label(self.walk, self.y, self.repeats)

    def labelled(self) -> tuple[sp.csr_array, Int[np.ndarray, " L"]]:
        """Return each label's row of B, and its class."""
        walk, y = self.by_label()
        return walk[np.flatnonzero(y >= 0)], y[y >= 0]

    def squared(self) -> "Problem":
        """Return an equal problem with no repeats and a square B. Its first N rows are these."""
        if self.repeats is None:
            return self
        assert isinstance(self.base, TabulatedBase)  # counts come only with an array σ
        walk, y = self.by_label()
        walk, probs = as_square(walk, self.base.probs)
        dropped = np.append(self.dropped_mass, self.dropped_mass[self.repeats.rows])
        return Problem(walk, dropped, TabulatedBase(probs), y, self.classes)


def with_given_labels(
    probs: Float[np.ndarray, "N K"], y: np.ndarray, repeats: Observed | None = None
) -> Float[np.ndarray, "N K"]:
    """Make each labelled row the shares of its labels, and clear the rounding from the others."""
    probs = np.where(y[:, None] < 0, probs, y[:, None] == np.arange(probs.shape[1]))
    if repeats is not None:
        np.add.at(probs, (repeats.rows, repeats.classes), 1)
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
    B: WalkLike, sigma: ArrayLike, y: MatrixLike, classes: ArrayLike | None = None
) -> Problem:
    walk, dropped = read_walk(B)
    probs = check_base_probs(sigma, walk.shape[0])
    size, num_classes = probs.shape[-2:]
    base = TabulatedBase(probs.reshape(-1, size, num_classes))
    observed, names = read_observed(y, size, num_classes), read_classes(classes, num_classes)
    return Problem(walk, dropped, base, observed.codes(size), names, None, observed.repeats())


def read_schedule(
    num_samples: int, num_chains: int, num_warmup: int | None, seed: int, progress: bool | None
) -> Schedule:
    return Schedule(
        check_count(num_samples, "num_samples", minimum=4),
        check_count(num_chains, "num_chains"),
        UNSET if num_warmup is None else check_count(num_warmup, "num_warmup", minimum=0),
        check_count(seed, "seed", minimum=0),
        progress,
    )
