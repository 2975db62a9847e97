"""Anchors: γ is 0 on a few rows and 1 on the rest, so a walk runs until it meets one of them.

Under the talk's B a label moves one atom in N. Here it moves one in M, and with it every row that
ends there. An anchor's σ is the mean of the base over those rows.
"""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from nebc_bayes._numerics import blocks
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase
from nebc_bayes.bases.held_out import LeaveOneOut, log_score
from nebc_bayes.bases.protocol import HeldOut
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.truncation import TruncatedWalk, truncate
from nebc_bayes.inference.plan import Plan

_COUNTS = 10, 20, 40, 80, 160
_MAX_SOLVED = 4_000_000  # rows × anchors, beyond which "auto" does not try a count
_MODES, _DIFFUSION_TIME = 50, 10
_MEMBERS = 16  # rows that stand for an anchor's, where labels are held out
_EVIDENCE_FOR_ANCHORS = 1.0  # the log Bayes factor that they need


class Anchors(NamedTuple):
    rows: Int[np.ndarray, " M"]
    walk: TruncatedWalk

    def base(self, base: BaseDraws) -> TabulatedBase:
        """Return σ at the anchors. Any other row, which no walk ends at, gets its likeliest's."""
        weights = normalize(self.walk.matrix[:, self.rows].T, "l1").astype(np.float32)
        numbers, base = np.arange(base.num_draws), base.on_rows(slice(None))
        spans = blocks(len(numbers), 2**22 // int(np.prod(base.shape)))
        probs = np.array([weights @ draw.T for span in spans for draw in base.at(numbers[span])])
        return TabulatedBase(probs / probs.sum(axis=2, keepdims=True), weights.argmax(axis=0))

    def members(self) -> Int[np.ndarray, "N _"]:
        """Return a systematic sample of the rows that end at each anchor."""
        columns, levels = self.walk.matrix.tocsc(), (np.arange(_MEMBERS) + 0.5) / _MEMBERS
        mass = np.append(0, columns.data.cumsum())
        low, high = mass[columns.indptr[self.rows]], mass[columns.indptr[self.rows + 1]]
        entries = np.searchsorted(mass, low[:, None] + (high - low)[:, None] * levels) - 1
        members = np.zeros((columns.shape[0], _MEMBERS), np.int32)
        members[self.rows] = columns.indices[entries]
        return members


def place_anchors(graph: Graph, count: int, atoms_kept: int, seed: int) -> Anchors:
    """Anchor each k-means cluster of the graph's diffusion map at its best connected row."""
    from sklearn.cluster import KMeans

    spectrum, affinity = graph.spectrum(_MODES), graph.affinity
    points = normalize(spectrum.vectors * np.exp(-_DIFFUSION_TIME * spectrum.values))
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct points than clusters
        clusters = KMeans(min(count, len(points)), max_iter=20, random_state=seed).fit(points)
    order, gamma = np.argsort(-affinity.sum(axis=0), kind="stable"), np.ones(len(points))

    def anchor_each(groups: np.ndarray, among: np.ndarray) -> None:
        gamma[among[np.unique(groups[among], return_index=True)[1]]] = 0

    anchor_each(clusters.labels_, order)
    components = connected_components(affinity, connection="strong")[1]
    anchor_each(components, order[~reaches(affinity, gamma == 0)[order]])
    walk = truncate(affinity, gamma, atoms_kept or len(gamma), graph.ordering)
    walk.matrix.sum_duplicates()
    return Anchors(np.flatnonzero(gamma == 0), walk)


def choose_anchors(
    graph: Graph, loo: LeaveOneOut, held_out: HeldOut | None, plan: Plan, num_classes: int
) -> tuple[LeaveOneOut, Anchors | None]:
    """Return the anchors that predict held-out labels best, with α and the labels' rows of B.

    Unless the user asked for anchors, they must beat the talk's B, which `loo` holds.
    """

    def score(loo: LeaveOneOut) -> float:
        return float(log_score(loo.check(held_out, None).own_probability))

    if plan.anchors is None:
        return loo, None
    size, judges = len(loo.y), 0 if held_out is None else len(loo.rows)
    best: tuple[LeaveOneOut, Anchors | None] = loo, None
    if isinstance(plan.anchors, str):
        limit = min(4 * judges, size // 4, _MAX_SOLVED // size) if (loo.y < 0).any() else 0
        counts = [count for count in _COUNTS if num_classes <= count <= limit]
        most = score(loo) + _EVIDENCE_FOR_ANCHORS
    else:
        counts, most = [plan.anchors], -np.inf
    for count in counts:
        anchors = place_anchors(graph, count, plan.anchors_kept, plan.schedule.seed)
        tried = loo._replace(walk=anchors.walk.matrix[loo.rows], members=anchors.members())
        if plan.alpha is None and held_out is not None and judges:
            tried = tried.with_alpha(held_out)
        if (found := score(tried)) > most:
            best, most = (tried, anchors), found
    return best
