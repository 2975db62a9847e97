"""The one record of what was observed of the rows' classes, and of how those rows were picked."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from nebc_bayes._types import Matrix
from nebc_bayes.observations.hierarchy import Hierarchy

Beliefs = Float[np.ndarray, "N K"]
Counts = Float[np.ndarray, "A K+1 K"]  # each source's rows, by its vote or silence and their class


class Votes(NamedTuple):
    said: sp.csr_array  # the share of source a's vote on a row that went to r, in column a K + r
    sources: pd.Index  # `said` has room for one more, which stands for any that comes later

    @property
    def num_classes(self) -> int:
        return self.said.shape[1] // (len(self.sources) + 1)

    @property
    def has_vote(self) -> Bool[np.ndarray, " N"]:
        return np.diff(self.said.indptr) > 0

    def by_source(self) -> sp.csr_array:
        """Return the (N, A) numbers of votes."""
        each = sp.eye_array(len(self.sources) + 1)
        return self.said @ sp.kron(each, np.ones((self.num_classes, 1)), "csr")

    def by_class(self, weights: Float[np.ndarray, " A"]) -> Float[np.ndarray, "N K"]:
        return self.said @ np.kron(weights[:, None], np.eye(self.num_classes))

    def tally(self, beliefs: Beliefs) -> Counts:
        counts = (self.said.T @ beliefs).reshape(-1, self.num_classes, self.num_classes)
        silent = np.maximum(beliefs.sum(axis=0) - counts.sum(axis=1), 0)
        return np.concatenate([counts, silent[:, None]], axis=1)


class ZeroShot(NamedTuple):
    """A `prior_proba` that follows from the features, so that new rows need not bring it."""

    classes: np.ndarray
    weights: Float[np.ndarray, "features K"]  # the descriptions' vectors, scaled

    def __call__(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        return softmax(X @ self.weights, axis=1)


class LeftOut(NamedTuple):
    """The unlabelled rows of a table that a sample of it lacks."""

    rows: int
    has_all_votes: bool = False  # whether every row with a vote is in the sample


class Batches(NamedTuple):
    """Rows that were measured apart, and so may have moved together and have their own shares."""

    names: pd.Index
    of_row: Int[np.ndarray, " N"]
    shifts: Matrix | None = None  # (B, columns) what a fit takes off X
    errors: Float[np.ndarray, " B"] = np.zeros(0)  # the sd of what that leaves in a logit


@dataclass(frozen=True, eq=False)
class Observations:
    classes: np.ndarray
    y: Int[np.ndarray, " N"]  # each row's trusted class, or -1. Of counts it is the commonest.
    counts: Int[np.ndarray, "N K"] | None = None  # None unless some row has several labels
    votes: Votes | None = None
    prior_proba: Float[np.ndarray, "N K"] | None = None  # of a model that did not see the labels
    index: pd.Index | None = None  # An argument with an entry for each row is aligned to it.
    ordered: bool = False  # whether the classes are grades, from the lowest
    costs: Float[np.ndarray, "K K"] | None = None  # of each true class being predicted as each
    shares: Float[np.ndarray, " K"] | None = None  # each class's share of all rows, if it is known
    audit: Bool[np.ndarray, " N"] | None = None  # the labels that were drawn at random
    groups: Int[np.ndarray, " N"] | None = None  # Rows with one number belong together.
    rows_left_out: int = 0  # unlabelled rows of the table that are not in this sample of it
    has_all_votes: bool = False  # whether that sample kept every row that has a vote
    label_probability: Float[np.ndarray, " N"] | None = None  # each row's chance, if it is known
    batches: Batches | None = None
    hierarchy: Hierarchy | None = None
    zero_shot: ZeroShot | None = None  # if that gave `prior_proba`

    @property
    def names(self) -> np.ndarray:
        """What a label may name: the classes, and then their parents."""
        tree = self.hierarchy
        return self.classes if tree is None else np.append(self.classes.astype("O"), tree.parents)

    @property
    def covers(self) -> Bool[np.ndarray, "names K"]:
        """The classes that each of the names allows."""
        own = np.eye(len(self.classes), dtype=bool)
        return own if self.hierarchy is None else np.vstack([own, self.hierarchy.members])

    @property
    def named(self) -> Int[np.ndarray, " N"]:
        """y, with the number of the parent on each row whose label names only that."""
        return self.y if self.hierarchy is None else np.maximum(self.y, self.hierarchy.of_row)

    @property
    def coarse(self) -> Bool[np.ndarray, " N"]:
        return self.named >= len(self.classes)

    def as_picked(self) -> "Observations":
        """Return the same with `named` as y, for the steps that ask who got a label."""
        return self if self.hierarchy is None else replace(self, y=self.named)

    @property
    def informed(self) -> Bool[np.ndarray, " N"]:
        """The rows that have a label or a vote. If none has, all have their `prior_proba`."""
        rows = (self.named >= 0) | (self.votes is not None and self.votes.has_vote)
        return rows | ~rows.any()

    @property
    def batch(self) -> Int[np.ndarray, " N"] | None:
        return None if self.batches is None else self.batches.of_row

    @property
    def sampled(self) -> Bool[np.ndarray, " N"]:
        """The rows that are a random sample of those left out, and stand for them."""
        return ~self.informed if self.has_all_votes else self.named < 0

    @property
    def weights(self) -> Float[np.ndarray, " N"]:
        """How many rows of the whole table each row stands for."""
        return 1 + self.sampled * self.rows_left_out / max(self.sampled.sum(), 1)

    def decide(self, probs: Float[np.ndarray, "n K"]) -> Int[np.ndarray, " n"]:
        """Return the class of least expected cost. With no costs that is the likeliest."""
        return probs.argmax(axis=1) if self.costs is None else (probs @ self.costs).argmin(axis=1)
