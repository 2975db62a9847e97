"""What every classifier shares: reading X, its graph, and attaching new rows to that."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import (
    align_links,
    align_rows,
    as_pandas,
    check_columns,
    check_rows,
    index_of,
    is_lazy,
)
from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes._reuse import Workspace
from nebc_bayes._types import LabelsLike, MatrixLike, Proportions
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.features import (
    read_features,
    read_links,
    vector_blocks,
    warn_of_dominant_column,
)
from nebc_bayes.graph.build import check_graph_kind
from nebc_bayes.graph.coordinates import apply_length_scales
from nebc_bayes.inference.combinations import options_of, refuse_conflicts
from nebc_bayes.inference.rows import Features, Rows
from nebc_bayes.observations.labels import read_labels
from nebc_bayes.observations.reading import read_batches, read_prior_proba


@dataclass(kw_only=True, eq=False, repr=False)
class GraphEstimator(ClassifierMixin, BaseEstimator):
    """Base of the classifiers, whose parameters are their fields. `DDDClassifier` explains all."""

    graph: str = "knn"
    n_neighbors: int = 10
    length_scales: ArrayLike | None = None
    classes: LabelsLike | None = None

    _bytes_per_row, _bytes_per_class = 1_000, 50  # that a fit needs at least, for each row

    @property
    def workspace(self) -> Workspace:
        """The graph and its spectrum, which the next fit reuses if only the labels differ."""
        return self.__dict__.setdefault("_workspace", Workspace())

    def _options(self, **inputs: object) -> set[str]:
        """Name these inputs, and the parameters that the user changed. Refuse any that conflict."""
        check_graph_kind(self.graph)
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            usual = isinstance(value, str | int | dict | None) and value in (parameter.default, {})
            inputs |= {} if usual else {parameter.name: value}
        refuse_conflicts(options := options_of(inputs))
        return options

    def _read(self, given: MatrixLike, y: object, affinity: MatrixLike | None = None) -> Features:
        """Check the rows to fit."""
        self.__dict__.pop("transduction_", None)  # A failed fit must not look like the last one.
        check_rows(y, index_of(given))
        check_columns(self.length_scales, given, "length_scales")
        nodes = index_of(given, y, affinity)
        features = self._features(given, affinity, nodes, nodes, reset=True)
        if features.graph != "precomputed" and self.length_scales is None:
            warn_of_dominant_column(features.X, features.given)
        blocks = vector_blocks(
            getattr(self, "vector_columns", None), features.given, features.X.shape[1]
        )
        return features._replace(vector_columns=blocks)

    def _features(
        self,
        given: MatrixLike,
        affinity: MatrixLike | None,
        index: pd.Index | None,
        fitted: pd.Index | None,
        reset: bool = False,
    ) -> Features:
        if self.graph == "precomputed":
            given = align_links(given, None, index_of(given) if reset else self.rows_.names, "X")
            X = read_features(self, given, reset=reset)
            return Features(X, given, None, X, "precomputed")
        X = read_features(self, given := as_pandas(given), reset=reset)
        points = apply_length_scales(X, self.length_scales)
        if affinity is None:
            return Features(
                X, given, points, points, self.graph, self.n_neighbors, {}, self.length_scales
            )
        shape = X.shape[0], X.shape[0] if reset else len(self.rows_.y)
        return Features(X, given, points, read_links(affinity, shape, index, fitted), "precomputed")

    def _require_room(self, size: int, num_classes: int) -> None:
        what = f"A fit of {size:,} rows and {num_classes:,} classes"
        needed = size * (self._bytes_per_row + self._bytes_per_class * num_classes)
        sample = Setting("sample", words="docs/large-tables.md")
        require_memory(needed, what, Message("Fit a sample of the rows: see ", sample, "."))

    def _attach(self, given: MatrixLike, **beside: Any) -> NewRows:
        """Check new rows and what comes `beside` them, and join them to the graph."""
        check_is_fitted(self)
        if is_lazy(given):
            raise ValueError(
                "A Dask DataFrame is answered lazily, by results(X). Take its column 'predicted' "
                "or its columns 'p_…', or pass X.compute() if the rows fit in memory."
            )
        rows, index, affinity = self.rows_, index_of(given), beside.get("affinity")
        brought = [name for name, value in beside.items() if value is not None]
        rows.refuse_further(brought)
        if unlinked := "affinity" in rows.inputs and affinity is None:
            affinity = sp.csr_array((np.shape(given := as_pandas(given))[0], len(rows.y)))
        features = self._features(given, affinity, index, rows.observed.index)
        batch, size = None, features.X.shape[0]
        prior = read_prior_proba(beside.get("prior_proba"), rows.classes, size, index)
        if prior is None and rows.observed.zero_shot is not None:
            prior = rows.observed.zero_shot(features.X)
        if (batches := rows.observed.batches) is not None:
            if "batches" in brought:
                batch = read_batches(beside["batches"], size, index, batches.names).of_row
            elif ((known := rows.recognised(features.X)) >= 0).all():
                batch, brought = batches.of_row[known], [*brought, "batches"]
            features = features if batch is None else features.less(batches.shifts, batch)
        with features.naming_extreme_cells():
            attachment = (
                rows.as_fitted(features.X) if unlinked else rows.graph.attach(features.nodes)
            )
        if "affinity" in rows.inputs:  # A row with no link still has its features.
            attachment = attachment._replace(far=np.zeros_like(attachment.far))
        fitted = rows.observed.prior_proba
        if prior is None and fitted is not None and (attachment.duplicate >= 0).all():
            prior, brought = fitted[attachment.duplicate], [*brought, "prior_proba"]
        rows.require(brought)
        return NewRows(features.X, features.given, features.points, attachment, prior, batch=batch)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.graph, str) and self.graph == "precomputed"
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class GraphClassifier(GraphEstimator):
    """A classifier that gives each row one class."""

    class_proportions: Proportions | None = None
    unlabeled: Hashable = -1

    def score(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows of X that have a label in y."""
        return self._score(X, y, sample_weight)

    def _score(
        self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None, **beside: Any
    ) -> float:
        check_rows(y, index_of(X))
        sample_weight = align_rows(sample_weight, index_of(X, y), "sample_weight")
        values, labelled = read_labels(y, self.unlabeled)
        if not labelled.any():
            raise ValueError("No row is labelled, so there is nothing to score against.")
        predicted = self.predict(X, **beside).astype(object)
        if len(predicted) != len(values):
            raise ValueError(f"X has {len(predicted)} rows and y has {len(values)} labels.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(np.average(predicted[labelled] == values[labelled], weights=weights))


def adopt_rows(model: GraphEstimator, rows: Rows, probs: Float[np.ndarray, "N K"]) -> None:
    """Make a classifier a fitted one, after `fit` or `load`."""
    model.rows_, model.classes_, model.label_distributions_ = rows, rows.classes, probs
    model.unreached_, model.far_ = rows.unreached, rows.graph.far
    model.transduction_ = rows.classes[rows.observed.decide(probs)]
