"""Any scikit-learn classifier as the base."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.base import BaseEstimator, clone

from nebc_bayes._checks import check_base_probs
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.held_out import cross_fitted
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows
from nebc_bayes.ddd.observed import listed

_MAX_LABELS = 200_000  # that counts are thinned to


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedClassifier(FittedBase):
    model: BaseEstimator
    classes: np.ndarray
    columns: pd.Index | None

    def extend(self, new_rows: NewRows) -> TabulatedBase:
        X = _named(new_rows.X, new_rows.given, self.columns)
        return TabulatedBase(_probs(self.model, X, self.classes)[None])


class Classifier(NamedTuple):
    template: BaseEstimator

    def fit(self, data: Data, y: np.ndarray, **_: int) -> FittedClassifier:
        """Fit a copy of the classifier. One of ours also sees the unlabelled rows."""
        classes, columns = data.observed.classes, getattr(data.given, "columns", None)
        X = _named(data.X, data.given, columns)
        counts = None if data.observed.counts is None else thinned(data.observed.counts, y)

        def fitted(y: np.ndarray) -> BaseEstimator:
            model = clone(self.template)
            if {"unlabeled", "classes"} <= model.get_params(deep=False).keys():
                names = np.append(classes.astype(object), [None])[y]
                return model.set_params(unlabeled=None, classes=classes).fit(X, names)
            rows, labels = listed(y, None if counts is None else counts * (y >= 0)[:, None])
            return model.fit(
                X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows], classes[labels]
            )

        model = fitted(y)
        return FittedClassifier(
            draws=TabulatedBase(_probs(model, X, classes)[None]),
            held_out=cross_fitted(lambda y: _probs(fitted(y), X, classes), y, data.groups),
            # The DDD on ParametricNeBC's σ must tend to that very model as α grows.
            takes_offsets=not hasattr(model, "base_proba"),
            model=model,
            classes=classes,
            columns=columns,
        )


def thinned(counts: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Keep about five labels a row that are not of the usual class. A row's labels are alike."""
    totals, rows = counts.sum(axis=1, keepdims=True), np.flatnonzero(y >= 0)
    impurity = 1 - ((counts.sum(axis=0) / counts.sum()) ** 2).sum()
    most = min(5 / max(impurity, 1e-9), max(_MAX_LABELS / len(rows), 5))
    kept = counts * most / np.maximum(totals, most) + np.random.default_rng(0).random(counts.shape)
    kept[rows, y[rows]] = np.maximum(kept[rows, y[rows]], 1)
    return kept.astype(int)


def _named(X: Matrix, given: MatrixLike, columns: pd.Index | None) -> Matrix | pd.DataFrame:
    """A classifier may pick its columns by name, or by type."""
    if isinstance(given, pd.DataFrame):
        return given
    named = isinstance(X, np.ndarray) and columns is not None and columns.inferred_type == "string"
    return pd.DataFrame(X, columns=columns) if named else X


def _probs(
    model: BaseEstimator, X: Matrix | pd.DataFrame, classes: np.ndarray
) -> Float[np.ndarray, "n K"]:
    """Return a classifier's probabilities in the order of `classes`."""
    column = {name: k for k, name in enumerate(classes.tolist())}
    known = np.asarray(model.classes_).tolist()
    if not set(known) <= set(column):
        raise ValueError(
            f"The base predicts the classes {known}, but the labels have {list(column)}. "
            f"Declare them all with classes=."
        )
    probs = np.zeros((X.shape[0], len(classes)))
    # ParametricNeBC offers its σ before the walk, which the DDD would otherwise take twice.
    predict = getattr(model, "base_proba", model.predict_proba)
    probs[:, [column[name] for name in known]] = predict(X)
    return check_base_probs(probs, len(probs))
