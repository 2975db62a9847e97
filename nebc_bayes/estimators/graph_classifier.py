"""What every estimator shares: input handling, the graph, flags, and prediction for new rows."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import (
    align_links,
    align_rows,
    check_columns,
    check_rows,
    check_sorted,
    index_of,
)
from nebc_bayes._checks import check_proportions
from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes._progress import showing_progress
from nebc_bayes._types import LabelsLike, MatrixLike, Proportions
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.estimators.extras import Extras
from nebc_bayes.estimators.features import (
    naming_extreme_cells,
    read_features,
    warn_of_dominant_column,
)
from nebc_bayes.estimators.labels import (
    encode_labels,
    grades_of,
    is_table,
    read_counts,
    read_labels,
)
from nebc_bayes.estimators.vote_tables import encode_votes, long_form, read_votes
from nebc_bayes.estimators.weak_evidence import warn_of_flagged_rows, warn_of_weak_evidence
from nebc_bayes.estimators.workspace import Workspace
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.graph.build import check_graph_kind
from nebc_bayes.graph.coordinates import apply_length_scales
from nebc_bayes.inference.costs import decide
from nebc_bayes.inference.rows import Rows
from nebc_bayes.io.dask_frames import Answer, is_lazy, lazy_answers

Method = TypeVar("Method", bound=Callable[..., Any])


def question(method: Method) -> Method:
    """Mark a method that needs a fit, and whose bars follow the estimator's `progress`."""

    @wraps(method)
    def asking(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        with showing_progress(getattr(self, "progress", None)):
            return method(self, *args, **kwargs)

    return cast(Method, asking)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Base of the classifiers, whose parameters are their fields. `DDDClassifier` explains all."""

    class_proportions: Proportions | None = None
    graph: str = "knn"
    n_neighbors: int = 10
    length_scales: ArrayLike | None = None
    unlabeled: Hashable = -1
    classes: LabelsLike | None = None

    _bytes_per_row, _bytes_per_class = 1_000, 50  # that a fit needs at least, for each row
    _takes_counts = False
    _against_collapse = ""  # the remedy, in a method whose answers can collapse into one class

    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit to all rows of X, labelled or not."""
        return self._fit(X, y, self._infer, Extras())

    @property
    def workspace(self) -> Workspace:
        """The graph and its spectrum, which the next fit reuses if only the labels differ."""
        return self.__dict__.setdefault("_workspace", Workspace())

    def _fit(
        self,
        given: MatrixLike,
        y: LabelsLike,
        infer: Callable[[Data, np.ndarray], np.ndarray],
        extras: Extras,
    ) -> Self:
        self.__dict__.pop("transduction_", None)  # a failed fit must not look like the last one
        check_graph_kind(self.graph)
        names, index = index_of(given), index_of(given, y)
        check_rows(y, names)
        check_columns(self.length_scales, given, "length_scales")
        if self.graph == "precomputed":
            given = align_links(given, None, names, "X")
        X = read_features(self, given, reset=True)
        self._check_settings(X.shape[0])
        labels = y, self.unlabeled, self.classes, X.shape[0]
        votes = counts = None
        if self._takes_counts and is_table(y) and extras.votes is None:
            classes, codes, counts = read_counts(y, self.classes, X.shape[0])
        elif extras.votes is None:
            classes, codes = encode_labels(*labels)
        else:
            classes, codes, votes = read_votes(extras.votes, *labels, index)
        what = f"A fit of {X.shape[0]:,} rows and {len(classes):,} classes"
        needed = X.shape[0] * (self._bytes_per_row + self._bytes_per_class * len(classes))
        sample = Setting("sample", words="docs/large-tables.md")
        require_memory(needed, what, Message("Fit a sample of the rows: see ", sample, "."))
        if self.graph == "precomputed" and self.length_scales is not None:
            raise ValueError("length_scales has no effect on a precomputed graph. Leave it None.")
        network, size = extras.affinity is not None, X.shape[0]
        if network and self.graph == "precomputed":
            raise ValueError(
                'With graph="precomputed", X is the affinity matrix. To give features and a '
                "network together, leave graph at its default and call fit(X, y, affinity=W)."
            )
        prior = extras.probs(classes, size, index)
        if self.graph != "precomputed" and self.length_scales is None and not network:
            warn_of_dominant_column(self, X)

        scaled = apply_length_scales(X, self.length_scales)
        source = scaled, self.graph
        if network:
            nodes = index_of(given, y, extras.affinity)
            source = extras.links((size, size), nodes, nodes), "precomputed"
        with naming_extreme_cells(self, X, index):
            graph = self.workspace.graph_of(*source, self.n_neighbors)
        points = None if self.graph == "precomputed" else scaled
        self.classes_ = classes
        informed = codes >= 0 if votes is None else (codes >= 0) | votes.has_vote
        unreached, of_labels = ~reaches(graph.affinity, informed), index if names is None else None
        self.rows_ = Rows(graph, codes, classes, names, unreached, extras.given, of_labels, votes)
        data = Data(X, given, points, graph, graph.spectrum, classes, prior, {}, network)
        data = data._replace(
            ordered=grades_of(y, self.unlabeled) is not None, votes=votes, counts=counts
        )
        with self.workspace.in_use():
            probs = infer(data, codes)
        self.keep_answers(self.rows_, self.rows_.pooled(probs))
        known_shares, remedy = self.class_proportions is not None, self._against_collapse
        by_shares = data.ordered or counts is not None  # a class need be nowhere the likeliest
        warn_of_weak_evidence(
            self.rows_, self.label_distributions_, known_shares, remedy, by_shares
        )
        return self

    def keep_answers(self, rows: Rows, probs: Float[np.ndarray, "N K"]) -> None:
        """Set the attributes that every classifier has. For `fit` and `load`, not for users."""
        self.rows_, self.classes_, self.label_distributions_ = rows, rows.classes, probs
        self.unreached_, self.far_ = rows.unreached, rows.graph.far
        self.transduction_ = rows.classes[decide(probs, rows.costs)]

    def predict_proba(self, X: MatrixLike) -> Float[np.ndarray, "n K"]:
        """Return class probabilities of new rows. Each row's answer is independent of the others.

        With graph="precomputed", X holds the affinities of the new rows to the fitted ones.
        """
        return self._flag_and_extend(self._attach(X))

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Return the most probable class of each new row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows of X that have a label in y."""
        check_rows(y, index_of(X))
        sample_weight = align_rows(sample_weight, index_of(X, y), "sample_weight")
        values, labelled = read_labels(y, self.unlabeled)
        if not labelled.any():
            raise ValueError("No row is labelled, so there is nothing to score against.")
        predicted = self.predict(X).astype(object)
        if len(predicted) != len(values):
            raise ValueError(f"X has {len(predicted)} rows and y has {len(values)} labels.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(np.average(predicted[labelled] == values[labelled], weights=weights))

    def results(self, X: MatrixLike | None = None) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        The columns are `predicted`, `confidence`, `p_<class>`, `unreached` and `far`. For a Dask
        DataFrame the result is one too, and is computed only when asked.
        """
        check_is_fitted(self)
        if X is None:
            return self.rows_.table(self.label_distributions_)
        if is_lazy(X):
            return lazy_answers(X, self.answering())
        new_rows = self._attach(X)
        return self.rows_.table(self._extend(new_rows), new_rows)

    def answering(self, **options: object) -> Answer:
        """Return `results` as a function to send to workers. For streaming, not for users."""
        snapshot = copy.copy(self)  # a later fit must not change what is yet to be computed
        snapshot.__dict__.pop("_workspace", None)
        return partial(snapshot.results, **options)

    def _infer(self, data: Data, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        """Return the class probabilities of the fitted rows."""
        raise NotImplementedError

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        """Return the class probabilities of new rows."""
        raise NotImplementedError

    def _check_settings(self, size: int) -> None:
        """Refuse bad parameters before any slow work."""

    def _attach(self, given: MatrixLike, extras: Extras | None = None) -> NewRows:
        check_is_fitted(self)
        if is_lazy(given):
            raise ValueError(
                "A Dask DataFrame is answered lazily, by results(X). Take its column 'predicted' "
                "or its columns 'p_…', or pass X.compute() if the rows fit in memory."
            )
        extras, rows = extras or Extras(), self.rows_
        extras.check_against(rows.extras)
        if self.graph == "precomputed":
            given = align_links(given, None, rows.names, "X")
        X = read_features(self, given, reset=False)
        scaled = apply_length_scales(X, self.length_scales)
        points = None if self.graph == "precomputed" else scaled
        size, index = X.shape[0], index_of(given)
        if "affinity" in rows.extras:
            attachment = rows.graph.attach(extras.links((size, len(rows.y)), index, rows.known_as))
            attachment = attachment._replace(far=np.zeros(size, dtype=bool))
        else:
            with naming_extreme_cells(self, X, index):
                attachment = rows.graph.attach(scaled)
        prior, said = extras.probs(rows.classes, size, index), None
        if extras.votes is not None and rows.votes is not None:
            table = long_form(extras.votes, size, index, self.unlabeled)
            said = encode_votes(table, size, rows.classes, rows.votes.sources).said
            attachment = attachment._replace(duplicate=np.full(size, -1))  # its votes are its own
        return NewRows(X, given, points, attachment, prior, said)

    def _flag_and_extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        attachment = new_rows.attachment
        warn_of_flagged_rows(self.rows_.reaches_no_label(attachment), attachment.far)
        return self._extend(new_rows)

    def _proportions(self) -> Float[np.ndarray, " K"] | None:
        """Read `class_proportions`: in the order of `classes_`, or a mapping from class."""
        if (proportions := self.class_proportions) is None:
            return None
        if isinstance(proportions, Mapping | pd.Series):
            given = dict(proportions.items())
            if set(given) != set(self.classes_.tolist()):
                raise ValueError(
                    Message(
                        Setting("class_proportions"),
                        f" must name exactly the classes {self.classes_.tolist()}; "
                        f"got {list(given)}.",
                    )
                )
            proportions = [given[name] for name in self.classes_.tolist()]
        else:
            check_sorted(self.classes_, "class_proportions", "a mapping from class to share")
        return check_proportions(proportions, len(self.classes_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.graph, str) and self.graph == "precomputed"
        return tags
