"""Which groups of rows have no label, and may be a class that nobody has named?

The candidates are connected runs of poorly supported rows with no label among them. A logistic
regression on a few facts about each gives its chance of being a class.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from nebc_bayes.answers import novelty
from nebc_bayes.answers.support import Support
from nebc_bayes.inference.fit import Fit, once_per_fit
from nebc_bayes.labelling.next_rows import NOTABLE

MAX_GROUPS = 10
WEIGHTS = (-4.39, 1.16, 1.14, 0.13, -1.89, 1.8)  # fitted in `benchmarks/novelty.py`
MIN_SIZE = 5  # rows
_LEVELS = (0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.76, 0.82, 0.86, 0.9, 0.93, 0.96, 0.98, 0.99)
_MAX_PER_LEVEL = 10
_NARROWEST = 0.2  # a narrower bottleneck is no more telling


class Candidates(NamedTuple):
    """The components of the graph above each of several deficits. Any two are nested or apart."""

    nodes: list[Int[np.ndarray, " nodes"]]
    # The predictors: 1; the logs of the share of the rows, of the classes and the labels expected
    # among that many rows, and of the bottleneck; and arcsinh of the mean deficit's log odds.
    evidence: Float[np.ndarray, "C 6"]

    def best(self, weights: tuple[float, ...], count: int) -> dict[int, float]:
        """Return disjoint candidates, best first, with each one's chance of being a class."""
        scores, chosen, taken = self.evidence @ weights, dict[int, float](), set[int]()
        for number in np.argsort(-scores, kind="stable").tolist():
            if len(chosen) < count and taken.isdisjoint(nodes := self.nodes[number].tolist()):
                chosen[number] = float(expit(scores[number]))
                taken.update(nodes)
        return chosen


def unlabeled_groups(fit: Fit) -> pd.DataFrame:
    return _find(fit).copy()


def notable_groups(fit: Fit) -> pd.DataFrame:
    return unlabeled_groups(fit).loc[lambda groups: groups["chance"] >= NOTABLE]


def group_note(fit: Fit) -> list[str]:
    """Return a line for the summary, or none."""
    groups = notable_groups(fit)
    if groups.empty:
        return []
    rows = f"{groups['size'].sum():,} rows"
    if len(groups) == 1:
        finding = f"A group of {rows} has no label, and may be a class of its own"
    else:
        finding = f"{len(groups)} groups with {rows} have no label, and may be classes of their own"
    return [f"{finding}. The rows to label next begin there."]


@once_per_fit
def _find(fit: Fit) -> pd.DataFrame:
    support, scores = novelty.support_of(fit), novelty.of_fitted_rows(fit)
    found, groups = candidates(support, fit.labels_or_votes), []
    for number, chance in found.best(WEIGHTS, MAX_GROUPS).items():
        rows = np.flatnonzero(np.isin(support.node_of_row, found.nodes[number]))
        rows.flags.writeable = False  # every caller gets this same array
        predicted = fit.rows.classes[fit.posterior.proba[rows].sum(axis=0).argmax()]
        typical = typical_row(support, found.nodes[number])
        groups.append((typical, len(rows), chance, scores[rows].mean(), predicted, rows))
    types = {"row": int, "size": int, "chance": float, "novelty": float, "predicted": object}
    return pd.DataFrame(groups, columns=[*types, "members"]).astype(types).rename_axis("group")


def candidates(support: Support, y: Int[np.ndarray, " N"]) -> Candidates:
    sizes, labels = np.bincount(support.node_of_row), np.bincount(support.node_of_row, y >= 0)
    per_share = np.maximum([1, len(np.unique(y[y >= 0])), labels.sum()], 1)
    nodes, edges = np.arange(len(sizes)), support.weights
    found: dict[tuple[int, int], tuple[np.ndarray, list[float]]] = {}
    for level in np.unique(np.quantile(support.deficit[support.node_of_row], _LEVELS)):
        kept = support.deficit[nodes] >= level
        nodes, edges = nodes[kept], sp.csr_array(edges[kept][:, kept])
        part = connected_components(edges, directed=False)[1]
        size, num_labels = np.bincount(part, sizes[nodes]), np.bincount(part, labels[nodes])
        eligible = np.flatnonzero((num_labels == 0) & (size >= MIN_SIZE))
        for p in eligible[np.argsort(-size[eligible], kind="stable")[:_MAX_PER_LEVEL]]:
            members, share = nodes[part == p], size[p] / len(y)
            if (key := (members[0], len(members))) not in found:
                logs = np.log([*(share * per_share), _bottleneck(support, members)])
                deficit = np.average(support.deficit[members], weights=sizes[members])
                found[key] = members, [1, *logs, float(np.arcsinh(support.log_odds(deficit)))]
    evidence = np.reshape([row for _, row in found.values()], (-1, 6))
    return Candidates([members for members, _ in found.values()], evidence)


def _bottleneck(support: Support, nodes: Int[np.ndarray, " nodes"]) -> float:
    """Return how easily a walk leaves these nodes, over how easily it leaves their remoter half.

    That is small for a whole cluster, and near 1 for the far end of one that has labels elsewhere.
    """

    def conductance(nodes: np.ndarray) -> float:
        edges = support.weights[nodes]
        return 1 - edges[:, nodes].sum() / (edges.sum() + 1e-30) + 1e-4

    remoter = nodes[np.argsort(-support.deficit[nodes], kind="stable")[: -(-len(nodes) // 2)]]
    return float(np.clip(conductance(nodes) / conductance(remoter), _NARROWEST, 1))


def typical_row(support: Support, nodes: Int[np.ndarray, " nodes"]) -> int:
    """Return the row where walks gather that start in the group and never leave it."""
    edges, degree = support.weights[nodes][:, nodes], support.weights[nodes].sum(axis=1)
    mass = np.bincount(support.node_of_row)[nodes].astype(float)
    for _ in range(10):
        mass = mass / 2 + edges @ (mass / np.maximum(degree, 1e-30)) / 2
    return int(np.argmax(support.node_of_row == nodes[mass.argmax()]))
