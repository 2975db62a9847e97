"""What every estimator shares: input handling, the graph, flags, and prediction for new rows."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._checks import check_proportions
from nebc_bayes.estimators.features import (
    apply_length_scales,
    read_features,
    warn_of_dominant_column,
)
from nebc_bayes.estimators.labels import encode_labels, read_labels
from nebc_bayes.exceptions import DataWarning
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.graph.build import Attachment, Graph, build_graph


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Base of the semi-supervised classifiers. A subclass supplies `_infer`.

    Every subclass takes these parameters:

    Args:
        graph: "knn" for nearest neighbours with local scales, "dense" for the kernel of equation
            (1), or "precomputed", in which case X is the affinity matrix.
        n_neighbors: neighbours per row in the "knn" graph.
        length_scales: one per column; distances are taken between rows of X / length_scales.
        unlabeled: the label that marks a row as unlabelled. None, NaN, NA and empty text always do.
        classes: all classes, if some have no labelled row.

    Attributes:
        classes_: the sorted classes.
        label_distributions_: (N, K) class probabilities of the rows that were fitted.
        transduction_: (N,) their most probable classes.
        unreached_: (N,) whether no path in the graph leads from the row to a label.
        far_: (N,) whether the row lies far from the rest of the data.
    """

    graph: str
    n_neighbors: int
    length_scales: Any
    unlabeled: Any
    classes: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to all rows of X, labelled or not."""
        self.__dict__.pop("transduction_", None)  # a failed fit must not look like the last one
        index = X.index if isinstance(X, pd.DataFrame) else None
        X = read_features(self, X, reset=True)
        self._check_settings(X.shape[0])
        classes, codes = encode_labels(y, self.unlabeled, self.classes)
        if len(codes) != X.shape[0]:
            raise ValueError(
                f"X has {X.shape[0]} rows and y has {len(codes)} labels. Give every row an entry, "
                f"with {self.unlabeled!r} where its label is unknown."
            )
        if index is not None and isinstance(y, pd.Series):
            _refuse_reordered_index(index, y.index)
        if self.graph == "precomputed" and self.length_scales is not None:
            raise ValueError("length_scales has no effect on a precomputed graph. Leave it None.")
        if self.graph != "precomputed" and self.length_scales is None:
            warn_of_dominant_column(self, X)

        graph = self._build_graph(apply_length_scales(X, self.length_scales))
        self.classes_, self._codes, self._graph, self._index = classes, codes, graph, index
        self.far_ = graph.far
        self.unreached_ = ~reaches(graph.affinity, codes >= 0)
        self.label_distributions_ = _pool_copies(self._infer(X, codes), graph.point_of_row, codes)
        self.transduction_ = classes[self.label_distributions_.argmax(axis=1)]
        self._warn_of_weak_evidence()
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "n K"]:
        """Return class probabilities of new rows. Each row's answer is independent of the others.

        With graph="precomputed", X holds the affinities of the new rows to the fitted ones.
        """
        X, attachment = self._attach(X)
        _warn_of_flagged_rows(self._reaches_no_label(attachment), attachment.far)
        return self._extend(X, attachment)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each new row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows of X that have a label in y."""
        values, labelled = read_labels(y, self.unlabeled)
        if not labelled.any():
            raise ValueError("No row is labelled, so there is nothing to score against.")
        predicted = self.predict(X).astype(object)
        if len(predicted) != len(values):
            raise ValueError(f"X has {len(predicted)} rows and y has {len(values)} labels.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(np.average(predicted[labelled] == values[labelled], weights=weights))

    def results(self, X: Any = None) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        The columns are `predicted`, `confidence`, `p_<class>`, `unreached` and `far`.
        """
        check_is_fitted(self)
        if X is None:
            return self._table(self.label_distributions_, self.unreached_, self.far_, self._index)
        return self._table_of_new_rows(X)[0]

    def _infer(self, X: Any, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        """Fit on `self._graph`, and return the class probabilities of its rows."""
        raise NotImplementedError

    def _extend(self, X: Any, attachment: Attachment) -> Float[np.ndarray, "n K"]:
        """Return new rows' probabilities: by default, the average over one step into the graph."""
        probs = attachment.transition @ self.label_distributions_
        probs[np.diff(attachment.transition.indptr) == 0] = 1 / len(self.classes_)
        return self._answer_duplicates(probs, attachment, self.label_distributions_)

    def _answer_duplicates(
        self, probs: np.ndarray, attachment: Attachment, fitted: np.ndarray
    ) -> np.ndarray:
        """Give a new row that equals fitted rows their answer, an unlabelled one's if any is."""
        points = self._graph.point_of_row
        unlabelled = self._codes < 0
        has_unlabelled = np.bincount(points, unlabelled) > 0
        answers = _mean_per_point(fitted, points, unlabelled | ~has_unlabelled[points])
        known = attachment.duplicate >= 0
        probs[known] = answers[points[attachment.duplicate[known]]]
        return probs

    def _build_graph(self, X: Any) -> Graph:
        """Build the graph, or keep the last one if only the labels have changed."""
        key = joblib.hash((X, self.graph, self.n_neighbors))
        if key == getattr(self, "_graph_key", None):
            return self._graph
        graph = build_graph(X, self.graph, self.n_neighbors)
        self._graph_key = key
        return graph

    def _check_settings(self, size: int) -> None:
        """Refuse bad parameters before any slow work."""

    def _attach(self, X: Any) -> tuple[Any, Attachment]:
        check_is_fitted(self)
        X = read_features(self, X, reset=False)
        return X, self._graph.attach(apply_length_scales(X, self.length_scales))

    def _reaches_no_label(self, attachment: Attachment) -> Bool[np.ndarray, " n"]:
        return attachment.transition @ (~self.unreached_).astype(float) == 0

    def _proportions(self, proportions: Any) -> Float[np.ndarray, " K"]:
        """Read proportions given in the order of `classes_`, or as a mapping from class."""
        if isinstance(proportions, Mapping | pd.Series):
            given = dict(proportions.items())
            if set(given) != set(self.classes_.tolist()):
                raise ValueError(
                    f"class_proportions must name exactly the classes {self.classes_.tolist()}; "
                    f"got {list(given)}."
                )
            proportions = [given[name] for name in self.classes_.tolist()]
        return check_proportions(proportions, len(self.classes_))

    def _table_of_new_rows(self, X: Any) -> tuple[pd.DataFrame, Any, Attachment]:
        index = X.index if isinstance(X, pd.DataFrame) else None
        X, attachment = self._attach(X)
        flags = self._reaches_no_label(attachment), attachment.far
        return self._table(self._extend(X, attachment), *flags, index), X, attachment

    def _table(
        self, probs: np.ndarray, unreached: np.ndarray, far: np.ndarray, index: pd.Index | None
    ) -> pd.DataFrame:
        columns = {
            "predicted": self.classes_[probs.argmax(axis=1)],
            "confidence": probs.max(axis=1),
            **{f"p_{name}": probs[:, k] for k, name in enumerate(self.classes_.tolist())},
            "unreached": unreached,
            "far": far,
        }
        return pd.DataFrame(columns, index=index)

    def _warn_of_weak_evidence(self) -> None:
        _warn_of_flagged_rows(self.unreached_, np.zeros(0, dtype=bool))
        open_rows = (self._codes < 0) & ~self.unreached_
        probs = self.label_distributions_[open_rows]
        faded = int((np.ptp(probs, axis=1) < 1e-3 / probs.shape[1]).sum())
        if faded > 0.05 * len(probs) and faded > 2:
            warnings.warn(
                f"The evidence is weak for {faded} rows: their classes are all but equally "
                f"probable, so the predicted class means little. Label some of them.",
                DataWarning,
                stacklevel=3,
            )
        size = len(self.classes_)
        won = np.bincount(probs.argmax(axis=1), minlength=size)
        starved = won == 0
        if getattr(self, "class_proportions", None) is None:
            # Next to none is under 4% of an even share, unless the labels are as rare.
            labels = np.bincount(self._codes[self._codes >= 0], minlength=size)
            starved |= won < len(probs) * np.minimum(0.04 / size, 0.5 * labels / labels.sum())
        if len(probs) >= 10 * size and starved.any():
            amount = "Hardly any" if won[starved].any() else "No"
            warnings.warn(
                f"{amount} unlabelled row was assigned to {self.classes_[starved].tolist()}. "
                f"If such rows should exist, label more of them or give the class proportions.",
                DataWarning,
                stacklevel=3,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.graph == "precomputed"
        return tags


def _refuse_reordered_index(rows: pd.Index, labels: pd.Index) -> None:
    if not rows.equals(labels) and rows.is_unique and labels.isin(rows).all():
        raise ValueError(
            "X and y have the same index in different orders, and rows are matched by position. "
            "Pass y.loc[X.index] to match them by index, or y.to_numpy() to keep the positions."
        )


def _mean_per_point(values: np.ndarray, points: np.ndarray, counted: np.ndarray) -> np.ndarray:
    totals = np.zeros((points.max() + 1, values.shape[1]))
    np.add.at(totals, points[counted], values[counted])
    return totals / np.maximum(np.bincount(points, counted), 1)[:, None]


def _pool_copies(probs: np.ndarray, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Give equal unlabelled rows one answer. Their edges differ, to keep the graph sparse."""
    if points.max() + 1 == len(points):
        return probs
    unlabelled = codes < 0
    return np.where(unlabelled[:, None], _mean_per_point(probs, points, unlabelled)[points], probs)


def _warn_of_flagged_rows(unreached: np.ndarray, far: np.ndarray) -> None:
    if unreached.any():
        warnings.warn(
            f"{unreached.sum()} of {len(unreached)} rows reach no label through the graph, so "
            f"their probabilities come from the prior or the base classifier alone. results() "
            f"flags them as `unreached`. Label one row in each such group.",
            DataWarning,
            stacklevel=4,
        )
    if far.any():
        warnings.warn(
            f"{far.sum()} of {len(far)} rows lie far from the fitted data, so their probabilities "
            f"are an extrapolation. results(X) flags them as `far`.",
            DataWarning,
            stacklevel=3,
        )
