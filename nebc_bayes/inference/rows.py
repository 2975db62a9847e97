"""The rows of any classifier, once they are checked, and the columns of answers that all give."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import index_of
from nebc_bayes._messages import Message, Setting
from nebc_bayes._reuse import Workspace, fingerprint
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.graph.build import Attachment, Graph, build_graph
from nebc_bayes.graph.coordinates import ExtremeCell, apply_length_scales
from nebc_bayes.observations.record import Observations


class Features(NamedTuple):
    X: Matrix  # as float64
    given: MatrixLike  # X as the user gave it
    points: Matrix | None  # X / length_scales; None if X is an affinity matrix
    nodes: Matrix  # what the graph is made from: the points, or the given affinities
    graph: str  # its kind
    n_neighbors: int = 0
    vector_columns: Mapping[str, slice] = {}  # blocks of X that are compared by cosine
    length_scales: ArrayLike | None = None

    def less(self, shifts: Matrix | None, batch: Int[np.ndarray, " N"]) -> "Features":
        """Take each row's batch's shift off it."""
        if shifts is None or not abs(shifts).sum():
            return self
        moves = sp.csr_array(shifts)[batch] if sp.issparse(self.X) else shifts[batch]
        X = self.X - moves
        points, given = apply_length_scales(X, self.length_scales), X
        if isinstance(self.given, pd.DataFrame) and not sp.issparse(X):
            given = pd.DataFrame(X, self.given.index, self.given.columns)
        elif isinstance(self.given, pd.DataFrame):
            given = pd.DataFrame.sparse.from_spmatrix(X, self.given.index, self.given.columns)
        return self._replace(X=X, given=given, points=points, nodes=points)

    @contextmanager
    def naming_extreme_cells(self) -> Iterator[None]:
        """Name the largest cell of X, if one proves too far from the others."""
        try:
            yield
        except ExtremeCell:
            row, column = divmod(int(abs(self.X).argmax()), self.X.shape[1])
            index = index_of(self.given)
            raise ValueError(
                f"{self.X[row, column]:g} in row {row if index is None else index[row]} of column "
                f"{column_name(self.given, column)} is too far from the other values to take "
                f"distances. Correct it; if it stands for a missing value, treat it as one."
            ) from None


def column_name(X: MatrixLike, column: int) -> str:
    return repr(list(X.columns)[column]) if hasattr(X, "columns") else str(column)


class Rows(NamedTuple):
    graph: Graph
    observed: Observations
    names: pd.Index | None  # X's index
    unreached: Bool[np.ndarray, " N"]
    inputs: tuple[str, ...] = ()  # which of affinity, prior_proba, votes and batches the fit had
    sketch: Float[np.ndarray, " N"] | None = None  # of X, on a network or with batches

    @classmethod
    def connect(cls, features: Features, observed: Observations, workspace: Workspace) -> "Rows":
        """Build the graph, unless the workspace still has it."""
        recipe = features.nodes, features.graph, features.n_neighbors
        with features.naming_extreme_cells():
            graph = workspace.start_from(fingerprint(*recipe), lambda: build_graph(*recipe))
        unreached = ~reaches(graph.affinity, observed.informed)
        brought = {
            "affinity": features.points is not None and graph.geometry is None,
            "prior_proba": observed.prior_proba is not None and observed.zero_shot is None,
            "votes": observed.votes is not None,
            "batches": observed.batches is not None,
        }
        inputs = tuple(filter(brought.get, brought))
        sketch = _sketch(features.X) if brought["affinity"] or brought["batches"] else None
        if (batches := observed.batches) is not None and batches.shifts is not None:
            sketch += _sketch(batches.shifts)[batches.of_row]
        return cls(graph, observed, index_of(features.given), unreached, inputs, sketch)

    @property
    def y(self) -> Int[np.ndarray, " N"]:
        return self.observed.y

    @property
    def classes(self) -> np.ndarray:
        return self.observed.classes

    def refuse_further(self, given: Collection[str]) -> None:
        """Refuse new rows that bring more than the fitted ones did."""
        for name in sorted({*given} - {*self.inputs}):
            raise ValueError(
                Message("The model was fitted without ", Setting(name), ". Leave it out.")
            )

    def require(self, given: Collection[str]) -> None:
        """Refuse new rows that lack what the fitted ones cannot do without."""
        needs = {"prior_proba": "the same model's probabilities", "batches": "their batch"}
        for name in needs.keys() & {*self.inputs} - {*given}:
            need = f", so new rows need {needs[name]}. Give that here too."
            raise ValueError(Message("The model was fitted with ", Setting(name), need))

    def recognised(self, X: Matrix) -> Int[np.ndarray, " n"]:
        """Return the fitted row that alone has each row's features, or -1."""
        found = np.full(X.shape[0], -1)
        if self.sketch is not None:
            order, wanted = np.argsort(self.sketch), _sketch(X)
            margin = 1e-12 * np.abs(self.sketch).max()
            start, stop = np.searchsorted(self.sketch[order], [wanted - margin, wanted + margin])
            found[stop - start == 1] = order[start[stop - start == 1]]
        return found

    def as_fitted(self, X: Matrix) -> Attachment:
        """Attach rows that bring no links. One with the features of just one node is that node."""
        node = self.recognised(X)
        links = sp.diags_array(1.0 * (node >= 0)) @ self.graph.affinity[node]
        links.eliminate_zeros()
        return self.graph.attach(links)._replace(duplicate=node)

    def pooled(self, probs: Float[np.ndarray, "N K"]) -> Float[np.ndarray, "N K"]:
        """Give equal unlabelled rows one answer, unless what came beside X tells them apart."""
        points, unlabelled = self.graph.point_of_row, self.observed.named < 0
        if points.max() + 1 == len(points) or {*self.inputs} - {"affinity"}:
            return probs
        # Their edges differ, to keep the graph sparse.
        return np.where(unlabelled[:, None], self._per_point(probs, unlabelled)[points], probs)

    def answer_duplicates(
        self, probs: np.ndarray, attachment: Attachment, fitted: np.ndarray
    ) -> np.ndarray:
        """Give a new row that equals fitted rows their answer, an unlabelled one's if any is."""
        points, unlabelled, known = self.graph.point_of_row, self.y < 0, attachment.duplicate >= 0
        if known.any():
            answers = self._per_point(
                fitted, unlabelled | (np.bincount(points, unlabelled) == 0)[points]
            )
            probs[known] = answers[points[attachment.duplicate[known]]]
        return probs

    def flags(self, new_rows: NewRows | None) -> tuple[np.ndarray, np.ndarray]:
        """Return which fitted rows, or new ones, reach no label, and which lie far out."""
        if new_rows is None:
            return self.unreached, self.graph.far
        joined = new_rows.attachment
        return joined.transition @ (~self.unreached).astype(float) == 0, joined.far

    def table(self, probs: np.ndarray, new_rows: NewRows | None = None) -> pd.DataFrame:
        """Return the answers for the fitted rows, or for new ones."""
        predicted = self.observed.decide(probs)
        columns = {
            "predicted": self.classes[predicted],
            "confidence": probs[np.arange(len(probs)), predicted],
            **{f"p_{name}": probs[:, k] for k, name in enumerate(self.classes.tolist())},
        }
        columns["unreached"], columns["far"] = self.flags(new_rows)
        return pd.DataFrame(columns, self.names if new_rows is None else index_of(new_rows.given))

    def _per_point(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        points = self.graph.point_of_row
        totals = np.zeros((points.max() + 1, values.shape[1]))
        np.add.at(totals, points[counted], values[counted])
        return totals / np.maximum(np.bincount(points, counted), 1)[:, None]


def _sketch(X: Matrix) -> Float[np.ndarray, " N"]:
    """Return a number for each row, which other features give only by a freak."""
    return X @ np.sin(1 + np.arange(X.shape[1]) ** 2.0)
