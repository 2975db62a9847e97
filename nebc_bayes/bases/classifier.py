"""Any scikit-learn classifier as the base."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.base import BaseEstimator, clone

from nebc_bayes._checks import check_base_probs
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.bases.cross_fitting import cross_fitted
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows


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
        classes, columns = data.classes, getattr(data.given, "columns", None)
        X = _named(data.X, data.given, columns)

        def fitted(y: np.ndarray) -> BaseEstimator:
            model = clone(self.template)
            if {"unlabeled", "classes"} <= model.get_params(deep=False).keys():
                names = np.append(classes.astype(object), [None])[y]
                return model.set_params(unlabeled=None, classes=classes).fit(X, names)
            return model.fit(X[y >= 0], classes[y[y >= 0]])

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
