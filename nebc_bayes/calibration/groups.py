"""Labelled rows that vouch for one another: copies of a row, and rows of one subject.

Holding out one such row leaves its siblings to give the answer away, so the fit would seem far
better than it is. Both kinds are found by one comparison. Among independent rows, a labelled row
has another label very near it no more often than an unlabelled row of its class does.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import connected_components
from scipy.special import pdtrc

from nebc_bayes.bases.held_out import LabelCheck, checkable_labels
from nebc_bayes.graph.build import Graph
from nebc_bayes.observations.record import Observations

_SIGNIFICANCE = 1e-3
_NEAR = 0.95  # the quantile, among unlabelled rows, above which a label counts as very near
_FEWEST_GROUPS = 4  # A few large clumps are a region that was chosen, which the design allows for.


class Groups(NamedTuple):
    y: Int[np.ndarray, " N"]  # without the copies of a label
    of_row: Int[np.ndarray, " N"] | None  # None if no two labels belong together
    copies: int = 0
    detected: bool = False

    @property
    def num_labelled(self) -> int:
        """The number of groups that have a label, or 0 if rows stand alone."""
        return 0 if self.of_row is None else len(np.unique(self.of_row[self.y >= 0]))


class HeldOutLabels(NamedTuple):
    """The labels that the label model learns from, and that later questions are checked against."""

    rows: Int[np.ndarray, " n"]
    classes: Int[np.ndarray, " n"]
    probs: Float[np.ndarray, "n K"]  # as the fit would give them, were the row unlabelled
    worth: Float[np.ndarray, " n"]  # in independent labels; under 1 where rows come in groups
    design: str = (
        "chosen"  # or "per_class", or "random" if they are a sample of the unlabelled rows
    )
    tell_shares: bool = True  # False if the shares were given, or may have drifted since

    def take(self, used: Bool[np.ndarray, " n"]) -> "HeldOutLabels":
        return HeldOutLabels._make([*(part[used] for part in self[:4]), *self[4:]])


def held_out_labels(check: LabelCheck, observed: Observations, groups: Groups) -> HeldOutLabels:
    size, classes, worth = len(observed.classes), observed.y[check.rows], np.ones(len(check.rows))
    probs = np.zeros((0, size)) if check.probs is None else check.probs
    if groups.of_row is not None and len(probs):
        residuals = np.eye(size)[classes] - probs
        worth = worth_of_labels(groups.of_row[check.rows], residuals, int(np.sum(observed.y < 0)))
    if not observed.coarse.any():
        return HeldOutLabels(check.rows, classes, probs, worth)
    # Only the label model reads the coarse labels, which follow the others and have no `probs`.
    coarse = checkable_labels(np.where(observed.coarse, groups.y, -1), groups.of_row)
    rows, usual = np.append(check.rows, coarse), worth.mean() if len(worth) else 1
    probs, worth = np.pad(probs, [(0, len(coarse)), (0, 0)]), np.r_[worth, [usual] * len(coarse)]
    return HeldOutLabels(rows, observed.y[rows], probs, worth)


def find_groups(observed: Observations, graph: Graph) -> Groups:
    y, given = observed.y, observed.groups
    if (y < 0).all():
        return Groups(y, None)
    copies = _copies(y, graph.point_of_row)
    y = np.where(copies, -1, y)
    of_row = _clumps(y, ~copies, graph) if given is None else given
    if of_row is not None and len(np.unique(of_row[y >= 0])) == np.sum(y >= 0):
        of_row = None
    return Groups(y, of_row, int(copies.sum()), given is None and of_row is not None)


def _copies(y: np.ndarray, points: np.ndarray) -> Bool[np.ndarray, " N"]:
    """Mark all but the first of equal rows with equal labels, unless chance explains them."""
    rows, size = np.flatnonzero(y >= 0), points.max() + 1
    first = np.unique(points[rows] + size * y[rows].astype(int), return_index=True)[1]
    repeated = y >= 0
    repeated[rows[first]] = False
    if not repeated.any():
        return repeated
    # An unlabelled row's twins show how many a labelled one should have. Classes may be labelled
    # at different rates, and a quota raises that number by up to the number of classes.
    labels, others = np.bincount(points[rows], minlength=size), np.bincount(points, y < 0, size)
    rate = len(rows) / max(others.sum(), 1)
    if not others.any():  # Then only the number of distinct rows can tell.
        return repeated & (np.mean(labels == 1) > 0.5)
    expected = rate * (len(np.unique(y[rows])) * labels @ others + 0.5) / 2
    return repeated & _exceeds(float(labels @ (labels - 1)) / 2, float(expected))


def _clumps(y: np.ndarray, counted: np.ndarray, graph: Graph) -> Int[np.ndarray, " N"] | None:
    """Join labelled rows that are nearer to each other than unlabelled rows are to any label."""
    rows, others = np.flatnonzero(y >= 0), np.flatnonzero((y < 0) & counted)
    if graph.geometry is None or len(others) < 1 / (1 - _NEAR):
        return None  # In a network, links between labelled nodes say nothing of sameness.
    to_labels = sp.csr_array(graph.affinity[:, rows])
    nearness, ties = to_labels.max(axis=1).toarray().ravel(), to_labels.tocoo()
    nearest, side = ties.data == nearness[ties.row], np.full(len(y), -1)
    side[ties.row[nearest]] = y[rows][ties.col[nearest]]
    # Rows far from every label are shared among the classes as the others are.
    tail = (1 - _NEAR) / max(np.mean(nearness[others] > 0), 1 - _NEAR)
    levels = np.full(y.max() + 1, np.inf)
    for k in np.unique(y[rows]):
        found = nearness[others[side[others] == k]]
        levels[k] = np.quantile(found, 1 - tail) if len(found) else 0
    edges = to_labels[rows].tocoo()
    near = edges.data > np.maximum(levels[y[rows][edges.row]], levels[y[rows][edges.col]])
    links = sp.coo_array((edges.data[near], (edges.row[near], edges.col[near])), edges.shape)
    component = connected_components(links, directed=False)[1]
    sizes = np.bincount(component)
    joined = np.sum(sizes[component] > 1)
    if joined < len(rows) / 3 or len(sizes) < _FEWEST_GROUPS or sizes.max() > len(rows) / 2:
        return None
    if not _exceeds(joined / 2, (1 - _NEAR) * len(rows) / 2):
        return None
    of_row = len(rows) + np.arange(len(y))
    of_row[rows] = component
    return of_row


def _exceeds(pairs: float, expected: float) -> bool:
    """Whether there are over twice as many pairs as expected, and chance cannot explain that."""
    return bool(pairs > 2 * expected and pdtrc(np.ceil(pairs) - 1, expected) < _SIGNIFICANCE)


def worth_of_labels(
    groups: Int[np.ndarray, " n"], residuals: Float[np.ndarray, "n K"], num_unlabelled: int
) -> Float[np.ndarray, " n"]:
    """Return 1 / (1 + (m - 1) ρ) for a label in a group of m: the inverse of Kish's design effect.

    ρ is the correlation of held-out errors within a group. The unlabelled rows presumably come in
    such groups too, so that their totals vary more than independent draws of their labels do. That
    variance is added by lowering the worth further.
    """
    group, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    sums = np.zeros((len(sizes), residuals.shape[1]))
    np.add.at(sums, group, residuals)
    squares = np.sum(residuals**2) + 1e-12
    within = (np.sum(sums**2) / squares - 1) * len(group) / max(sizes @ (sizes - 1), 1)
    worth = 1 / (1 + (sizes[group] - 1) * np.clip(within, 0, 1))
    return worth / (1 + (1 - worth.mean()) * len(worth) / max(num_unlabelled, 1))
