"""A checked statement of what to sample."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_base_probs, check_count, check_walk
from nebc_bayes._types import MatrixLike
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase
from nebc_bayes.ddd.observed import Observed, listed, read_given, row_per_label
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.schedule import UNSET, Schedule

SAMPLERS = ("rho_lambda", "collapsed", "nuts")
WalkLike = MatrixLike | TruncatedWalk


class Problem(NamedTuple):
    walk: sp.csr_array  # B
    dropped_mass: Float[np.ndarray, " N"]  # by truncating B; all zero if it is whole
    base: BaseDraws
    observed: Observations
    ordering: Ordering | None = None  # a fast numbering of the rows, if one is at hand

    @property
    def y(self) -> Int[np.ndarray, " N"]:
        return self.observed.y

    @property
    def counts(self) -> Int[np.ndarray, "N K"] | None:
        return self.observed.counts

    @property
    def classes(self) -> np.ndarray:
        return self.observed.classes

    @property
    def repeats(self) -> Observed | None:
        """The labels beyond each row's commonest, listed one by one."""
        return listed(self.y, self.counts).repeats()

    def tallies(self) -> Int[np.ndarray, "N K"]:
        """Return each row's labels, counted by class."""
        one_each = self.y[:, None] == np.arange(len(self.classes))
        return one_each.astype(int) if self.counts is None else self.counts

    def with_given_labels(self, probs: Float[np.ndarray, "N K"]) -> Float[np.ndarray, "N K"]:
        """Make each labelled row the shares of its labels, and clear the others' rounding."""
        probs = np.where(self.y[:, None] < 0, probs, self.tallies())
        return probs / probs.sum(axis=1, keepdims=True)

    def by_label(self) -> tuple[sp.csr_array, Int[np.ndarray, " M"]]:
        """Return B and y with one more row for each repeat, so that no row has two labels."""
        return row_per_label(self.walk, self.y, self.repeats)

    def labelled(self) -> tuple[sp.csr_array, Int[np.ndarray, " L"]]:
        """Return each label's row of B, and its class."""
        walk, y = self.by_label()
        return walk[np.flatnonzero(y >= 0)], y[y >= 0]

    def squared(self) -> "Problem":
        """Return an equal problem with no repeats and a square B. Its first N rows are these."""
        if (repeats := self.repeats) is None:
            return self
        walk, y = self.by_label()
        rows = np.append(np.arange(len(self.y)), repeats.rows)
        # Each repeat has an atom of its own, which no row reaches.
        square = sp.csr_array((walk.data, walk.indices, walk.indptr), (len(y), len(y)))
        observed = Observations(self.classes, y)
        return Problem(square, self.dropped_mass[rows], self.base.on_rows(rows), observed)


def read_walk(B: WalkLike) -> tuple[sp.csr_array, Float[np.ndarray, " N"]]:
    from nebc_bayes.graph.walk import WalkOperator

    if isinstance(B, WalkOperator):
        raise TypeError("Sampling needs B's entries. Pass walk_matrix(...) or truncated_walk(...).")
    if isinstance(B, TruncatedWalk):
        return check_walk(B.matrix), B.dropped_mass
    walk = check_walk(B)
    return walk, np.zeros(walk.shape[0])


def read_codes(
    y: MatrixLike, size: int, num_classes: int, classes: ArrayLike | None
) -> Observations:
    """Read class numbers or counts, and the names of the classes if they have any."""
    names = np.arange(num_classes) if classes is None else np.asarray(classes)
    if names.shape != (num_classes,) or len(set(names.tolist())) != num_classes:
        raise ValueError(f"classes must be {num_classes} different names, got {classes!r}.")
    return Observations(names, *read_given(y, size, num_classes))


def read_problem(
    B: WalkLike, sigma: ArrayLike, y: MatrixLike, classes: ArrayLike | None = None
) -> Problem:
    walk, dropped = read_walk(B)
    probs = check_base_probs(sigma, walk.shape[0])
    size, num_classes = probs.shape[-2:]
    base = TabulatedBase(probs.reshape(-1, size, num_classes))
    return Problem(walk, dropped, base, read_codes(y, size, num_classes, classes))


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
