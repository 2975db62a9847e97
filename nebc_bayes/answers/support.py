"""How well do the labels support a row's answer?

A random walk leaves the row, and stops at the first label that it meets. The row's support is the
chance that it meets one in time, and that this label is of the row's own class:

    support_n = Σ_k P(y_n = k) h_nk,    h ← T h, held at the one-hot label on labelled rows

A class with no label has little: walks stay inside it, and those that leave scatter over several
classes. Its deficit is -log support, averaged over a short walk, since classes come in groups.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes._progress import progress_bar
from nebc_bayes._reuse import reusable
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.coarsening import membership, nested_groups
from nebc_bayes.graph.ordering import Ordering, narrow_indices

_MAX_NODES = 4_000  # a larger graph is coarsened, until it has this many or few per label
_NODES_PER_LABEL = 16
_MAX_CLASSES = 16  # more share columns, so that the cost does not grow with their number
_NUM_FOLDS = 5
_ENOUGH_HELD_OUT = 60
_MIN_SCALE = 0.2  # a few labels can agree closely by chance


class WalkRule(NamedTuple):
    edge_power: float  # evens the weights, so that a walk is not trapped by a close pair
    patience: float  # the walk's steps, as a multiple of the nodes per label
    min_steps: int = 10
    max_steps: int = 80
    smoothing_steps: int = 10
    floor: float = 1e-3  # added to the support


class Support(NamedTuple):
    """The deficits on a graph whose M nodes are the rows, or small groups of them."""

    weights: sp.csr_array  # symmetric; the diagonal holds the edges inside a node
    node_of_row: Int[np.ndarray, " N"]
    deficit: Float[np.ndarray, " M"]
    held_out: Float[np.ndarray, " H"]  # of labelled rows, each without its own label

    def log_odds(self, deficit: np.ndarray) -> np.ndarray:
        """Return the log odds that a held-out label has a smaller deficit, by a logistic law."""
        usual = self.held_out if len(self.held_out) else self.deficit
        lower, median, upper = np.quantile(usual, [0.25, 0.5, 0.75])
        return (deficit - median) / max((upper - lower) / (2 * np.log(3)), _MIN_SCALE)


def label_support(
    affinity: sp.csr_array,
    y: Int[np.ndarray, " N"],
    proba: Float[np.ndarray, "N K"],
    rule: WalkRule,
    ordering: Ordering | None = None,
) -> Support:
    labelled = np.flatnonzero(y >= 0)
    local = affinity if ordering is None else ordering.apply(affinity)
    most = max(_MAX_NODES, _NODES_PER_LABEL * len(labelled))
    weights, node_of_row = _coarsened(local, rule.edge_power, most)
    node_of_row = node_of_row if ordering is None else node_of_row[ordering.new]
    transition, sizes = transition_matrix(weights).astype(np.float32), np.bincount(node_of_row)
    totals = membership(node_of_row, np.ones(len(y))).T @ proba
    column = np.argsort(np.argsort(-totals.sum(axis=0), kind="stable")) % _MAX_CLASSES
    beliefs = totals @ membership(column, np.ones(len(column))) / sizes[:, None]
    steps = rule.patience * len(sizes) / max(len(labelled), 1)
    steps = int(np.clip(steps, rule.min_steps, rule.max_steps))

    # The walks of all folds, and one with every label, take their steps together.
    folds = _folds(y)
    labels = np.zeros((len(sizes), len(folds) + 1, beliefs.shape[1]), np.float32)
    for walk, fold in enumerate([*folds, labelled[:0]]):
        rows = np.setdiff1d(labelled, fold)
        np.add.at(labels[:, walk], (node_of_row[rows], column[y[rows]]), 1)
    held = labels.any(axis=2)
    labels, hits = labels[held] / labels[held].sum(axis=1, keepdims=True), np.zeros_like(labels)
    for _ in progress_bar("Measuring novelty", None, " steps", range(steps)):
        hits = (transition @ hits.reshape(len(sizes), -1)).reshape(hits.shape)
        hits[held] = labels
    values = -np.log((hits * beliefs[:, None]).sum(axis=2) + rule.floor).astype(np.float32)
    for _ in range(rule.smoothing_steps):
        values += 0.8 * (transition @ values - values)  # lazy, or a bipartite graph oscillates
    held_out = [values[node_of_row[fold], walk] for walk, fold in enumerate(folds)]
    return Support(weights, node_of_row, values[:, -1].astype(float), np.hstack([[], *held_out]))


@reusable
def _coarsened(
    affinity: sp.csr_array, power: float, most: int
) -> tuple[sp.csr_array, Int[np.ndarray, " N"]]:
    weights = narrow_indices(affinity)
    weights = (weights / (weights.data.max(initial=0) or 1)).astype(np.float32).power(power)
    node_of_row = np.arange(weights.shape[0])
    while weights.shape[0] > most:
        levels = nested_groups(weights, max_levels=1)
        if not levels:
            break
        members = membership(levels[0], np.ones(len(levels[0]), np.float32))
        weights, node_of_row = members.T.tocsr() @ (weights @ members), levels[0][node_of_row]
    return sp.csr_array(weights + weights.T, dtype=float), node_of_row


def _folds(y: Int[np.ndarray, " N"]) -> list[Int[np.ndarray, " rows"]]:
    """Deal out the labels class by class, so that no fold takes all of a class's."""
    rows = np.flatnonzero(y >= 0)
    _, first, classes, counts = np.unique(y[rows], True, True, True)
    order = np.argsort(first[classes], kind="stable")  # which the classes' names cannot change
    rows = rows[order[counts[classes[order]] > 1]]
    needed = -(-_NUM_FOLDS * _ENOUGH_HELD_OUT // max(len(rows), 1))
    return [rows[start::_NUM_FOLDS] for start in range(min(_NUM_FOLDS, needed, len(rows)))]
