"""Connected runs of poorly supported rows with no label among them, and the evidence on each."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from nebc_bayes.answers.support import Support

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
