"""From the `base` argument of `DDDClassifier` to draws of σ, on fitted rows and on new ones."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nebc_bayes._checks import check_base_probs
from nebc_bayes.bases.draws import Base, LinearBase, ProgramBase, TabulatedBase
from nebc_bayes.bases.fitted import FittedBase, cross_fitted, extend_given
from nebc_bayes.bases.graph_features import GraphFeatures
from nebc_bayes.bases.proportions import tilted
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.graph.build import Attachment

NAMED_BASES = ("graph_gp", "logistic", "uniform")


class Standardizer(NamedTuple):
    center: Float[np.ndarray, " columns"]
    scale: Float[np.ndarray, " columns"]

    def __call__(self, X: Any) -> np.ndarray:
        return (dense_features(X) - self.center) / self.scale


def fit_standardizer(X: Any) -> Standardizer:
    scaler = StandardScaler().fit(dense_features(X))
    return Standardizer(scaler.mean_, scaler.scale_)


def dense_features(X: Any) -> np.ndarray:
    if sp.issparse(X):
        raise ValueError('This base needs dense features to be sampled jointly. Use "graph_gp".')
    return X


@dataclass
class BaseExtension:
    """What carries the base over to new rows. With nothing set, they take their neighbours' σ."""

    features: GraphFeatures | None = None
    standardizer: Standardizer | None = None
    classifier: Any = None
    tilts: Float[np.ndarray, "S K"] | None = None  # for the classifier, to known proportions

    def __call__(self, base: Base, X: Any, attachment: Attachment, classes: np.ndarray) -> Base:
        if self.classifier is not None:
            probs = classifier_probs(self.classifier, X, classes)
            return tilted(TabulatedBase(probs[None]), self.tilts)
        if isinstance(base, TabulatedBase):
            return extend_given(base, attachment)
        if self.features is not None:
            features = self.features.of_new_rows(attachment)
        else:
            features = dense_features(X) if self.standardizer is None else self.standardizer(X)
        if isinstance(base, ProgramBase):
            return replace(base, features=features)
        return LinearBase(features, base.weights)


def logistic_classifier(X: Any) -> Any:
    scaler = StandardScaler(with_mean=not sp.issparse(X))
    return make_pipeline(scaler, LogisticRegression(max_iter=1000))


def fit_classifier_base(
    template: Any, X: Any, codes: np.ndarray, classes: np.ndarray
) -> tuple[FittedBase, Any]:
    """Fit a copy of a scikit-learn classifier. One of ours also sees the unlabelled rows."""

    def fit(y: np.ndarray) -> Any:
        model = clone(template)
        if isinstance(model, GraphClassifier):
            names = np.where(y < 0, None, classes.astype(object)[y])  # type: ignore[call-overload]
            return model.set_params(unlabeled=None, classes=classes).fit(X, names)
        return model.fit(X[y >= 0], classes[y[y >= 0]])

    def fit_fold(y: np.ndarray) -> Any:
        model = fit(y)
        return lambda rows: classifier_probs(model, X[rows], classes)

    model = fit(codes)
    draws = TabulatedBase(classifier_probs(model, X, classes)[None])
    return FittedBase(draws, cross_fitted(fit_fold, codes)), model


def classifier_probs(model: Any, X: Any, classes: np.ndarray) -> Float[np.ndarray, "n K"]:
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
