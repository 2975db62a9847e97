"""A graph built from data, which new points can be attached to."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int

from nebc_bayes._checks import check_choice, check_count, check_nonnegative
from nebc_bayes._messages import warn
from nebc_bayes._numerics import require_memory
from nebc_bayes._types import Matrix
from nebc_bayes.graph.affinity import (
    Kernel,
    link_duplicates,
    local_affinity,
    normalize_rows,
    step_size_affinity,
    without_diagonal,
)
from nebc_bayes.graph.approximate import EXACT_SEARCH_LIMIT, WANTED_RECALL, search
from nebc_bayes.graph.coordinates import center_and_scale, narrowed, standardized, used_columns
from nebc_bayes.graph.duplicates import distinct_rows
from nebc_bayes.graph.neighbors import Neighbors, neighbors_of
from nebc_bayes.graph.ordering import Ordering, local_ordering
from nebc_bayes.graph.spectrum import Spectrum, lowest_modes

GRAPH_KINDS = ("knn", "dense", "precomputed")


class Attachment(NamedTuple):
    """How n new rows join a graph of N rows. Each joins alone and changes no existing edge."""

    transition: sp.csr_array  # (n, N) first step from each new row; empty if it has no edge
    duplicate: Int[np.ndarray, " n"]  # a row of the graph that the new row equals, or -1
    far: Bool[np.ndarray, " n"]
    points: Matrix | None  # in the graph's coordinates; None on a precomputed graph
    radius: Float[np.ndarray, " n"] | None


@dataclass(frozen=True)
class Geometry:
    """The M distinct points behind a graph, centred and brought to unit scale."""

    points: Matrix
    center: Float[np.ndarray, " columns"]
    scale: float
    radius: Float[np.ndarray, " M"]  # the distance to the k-th neighbour
    n_neighbors: int
    constants: Kernel = Kernel()
    columns: Int[np.ndarray, " used"] | None = None  # of a sparse X, if most were left out as empty
    recall: float = 1.0  # the share of the true neighbours that the search found, on a sample

    def place(self, X: Matrix) -> Matrix:
        """Return rows in these coordinates, dense or sparse as the points are."""
        if sp.issparse(self.points):
            X = narrowed(sp.csr_array(X), self.columns)
        elif not isinstance(X, np.ndarray):
            X = X.toarray()
        return standardized(X, np.arange(X.shape[0]), self.center, self.scale)

    def is_far(self, neighbors: Neighbors) -> Bool[np.ndarray, " n"]:
        """A point is far if its radius is over twice its neighbours' and twice most points'."""
        usual = np.median(self.radius[neighbors.indices], axis=1)
        usual = np.maximum(usual, self._large_radius)
        return neighbors.distances[:, -1] > self.constants.far_ratio * usual

    @cached_property
    def _large_radius(self) -> float:
        return float(np.quantile(self.radius, self.constants.far_quantile))


@dataclass(frozen=True)
class Graph:
    """An affinity matrix over N rows, with what is needed to attach new rows."""

    kind: str
    affinity: sp.csr_array  # W, with a zero diagonal
    point_of_row: Int[np.ndarray, " N"]  # equal rows share a number
    far: Bool[np.ndarray, " N"]
    geometry: Geometry | None  # None on a precomputed graph

    def __post_init__(self) -> None:
        # SciPy may sort the entries in place later, which would change the key of reused work.
        self.affinity.sum_duplicates()

    @cached_property
    def ordering(self) -> Ordering:
        """One numbering of the rows, for every sparse product on this graph."""
        return local_ordering(self.affinity)

    def spectrum(self, count: int) -> Spectrum:
        return lowest_modes(self.affinity, count, self.ordering)

    @property
    def approximate(self) -> bool:
        """Whether the neighbours came from an approximate search."""
        return self.geometry is not None and len(self.geometry.radius) > EXACT_SEARCH_LIMIT

    @cached_property
    def _rows_of_point(self) -> sp.csr_array:
        """(M, N) a step that arrives at a point is shared evenly among its rows."""
        rows = np.arange(len(self.point_of_row))
        return normalize_rows(sp.csr_array((np.ones(len(rows)), (self.point_of_row, rows))))

    def attach(self, X: Matrix, among: Int[np.ndarray, " some"] | None = None) -> Attachment:
        """Attach new rows: points, or on a precomputed graph their affinities to its rows.

        With `among`, neighbours are sought among those points alone.
        """
        if self.geometry is None:
            transition = normalize_rows(check_nonnegative(X, "Affinities", square=False))
            isolated = np.diff(transition.indptr) == 0
            return Attachment(transition, np.full(len(isolated), -1), isolated, None, None)

        geometry, kernel = self.geometry, self.geometry.constants
        queries = geometry.place(X)
        rounded = queries  # to the precision of the points, so that a copy of one is recognised
        if geometry.points.dtype == np.float32:
            rounded = queries.clip(-1e15, 1e15).astype(np.float32)
        searched = geometry.points if among is None else geometry.points[among]
        near = neighbors_of(rounded, searched, geometry.n_neighbors)
        near = near if among is None else near._replace(indices=among[near.indices])
        if self.kind == "knn":
            affinity = local_affinity(near, geometry.radius, kernel)
        else:
            affinity = step_size_affinity(queries, geometry.points, near.distances[:, 0], kernel)
        members = self._rows_of_point
        first_row = members.indices[members.indptr[near.indices[:, 0]]]
        duplicate = np.where(near.distances[:, 0] == 0, first_row, -1)
        return Attachment(
            transition=normalize_rows(affinity) @ members,
            duplicate=duplicate,
            far=np.where(duplicate >= 0, self.far[duplicate], geometry.is_far(near)),
            points=queries,
            radius=near.distances[:, -1],
        )


def build_graph(X: Matrix, kind: str = "knn", n_neighbors: int = 10) -> Graph:
    """Build the graph of finite float64 rows `X`, or wrap the affinity matrix that `X` is."""
    check_graph_kind(kind)
    size = X.shape[0]
    if kind == "precomputed":
        affinity = without_diagonal(check_nonnegative(X, "Affinities"))
        return Graph(kind, affinity, np.arange(size), np.zeros(size, dtype=bool), None)
    check_count(n_neighbors, "n_neighbors")
    if kind == "dense":
        require_memory(48 * size**2, f"A dense graph of {size:,} rows", 'Use graph="knn".')

    if sp.issparse(X):
        X = sp.csr_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
    first_row, point_of_row = distinct_rows(X)
    if len(first_row) < 2:
        raise ValueError(
            "All rows are the same, so there is no neighbourhood to learn from. "
            "Check that the right columns were passed as features."
        )
    k = min(n_neighbors, len(first_row) - 1)
    geometry, near = _geometry(X, first_row, k, compact=kind == "knn")
    points = geometry.points
    if geometry.recall < WANTED_RECALL - 0.05:
        warn(
            f"The search found only about {geometry.recall:.0%} of the true neighbours, as the "
            f"rows spread in many directions. Reduce the columns first, for example by PCA."
        )
    if kind == "knn":
        directed = link_duplicates(local_affinity(near, geometry.radius, Kernel()), point_of_row, k)
        affinity = sp.csr_array((directed + directed.T) / 2)
    else:
        rows, nearest = points[point_of_row], near.distances[point_of_row, 0]
        affinity = without_diagonal(step_size_affinity(rows, rows, nearest, Kernel()))
    return Graph(kind, affinity, point_of_row, geometry.is_far(near)[point_of_row], geometry)


def check_graph_kind(kind: object) -> None:
    if isinstance(kind, list) or hasattr(kind, "shape") or hasattr(kind, "number_of_nodes"):
        raise ValueError(
            'graph is the name of a kind of graph. Give the matrix W to fit: graph="precomputed" '
            "and fit(W, y) for a graph alone, or DDDClassifier().fit(X, y, affinity=W) for a graph "
            "with features."
        )
    check_choice(kind, "graph", GRAPH_KINDS)


def _geometry(X: Matrix, rows: np.ndarray, k: int, compact: bool) -> tuple[Geometry, Neighbors]:
    """Many points are held in float32, unless its rounding could change their neighbours."""
    columns = used_columns(X)
    narrow = narrowed(X, columns)
    center, scale = center_and_scale(narrow, rows)
    compact &= len(rows) > EXACT_SEARCH_LIMIT and not sp.issparse(X) and X.shape[1] >= 16
    for dtype in (np.float32, float) if compact else (float,):
        points = standardized(narrow, rows, center, scale, dtype)
        near, recall = search(points, k)
        radius = near.distances[:, -1].copy()
        if points.dtype == float:
            break
        rounding = 6e-8 * np.sqrt(np.einsum("ij,ij->i", points, points))
        if (rounding < 0.1 * radius).all() and (rounding < 1e-3 * radius).mean() > 0.99:
            break
    return Geometry(points, center, scale, radius, k, Kernel(), columns, recall), near
