"""The `logistic` base: logistic regression on standardised columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nebc_bayes.bases.classifier import Classifier
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows
from nebc_bayes.graph.coordinates import used_columns


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedLogistic(FittedBase):
    """The regression as plain arrays, which can be stored."""

    center: Float[np.ndarray, " columns"] | None  # None leaves sparse rows sparse
    scale: Float[np.ndarray, " columns"]
    weights: Float[np.ndarray, "seen columns"]  # one row if two classes were seen
    intercept: Float[np.ndarray, " seen"]
    seen: np.ndarray  # the numbers of the classes that have a label

    def extend(self, new_rows: NewRows) -> TabulatedBase:
        X = new_rows.X if self.center is None else new_rows.X - self.center
        logits = X @ (self.weights / self.scale).T + self.intercept
        probs = np.zeros((1, X.shape[0], self.draws.shape[1]))
        padded = np.pad(logits, [(0, 0), (len(self.seen) - logits.shape[1], 0)])
        probs[0][:, self.seen] = softmax(padded, axis=1)
        return TabulatedBase(probs)


def fit_logistic(data: Data, y: np.ndarray, **_: int) -> FittedLogistic:
    scaler = StandardScaler(with_mean=not sp.issparse(data.X))
    used, width = used_columns(data.X), data.X.shape[1]
    if used is not None:  # an empty column gets no weight, and would cost time
        data = data._replace(X=data.X[:, used], given=data.X[:, used])
    fitted = Classifier(make_pipeline(scaler, LogisticRegression(max_iter=1000))).fit(data, y)
    scaler, regression = fitted.model
    scale, weights = np.ones(width), np.zeros((len(regression.coef_), width))
    kept = slice(None) if used is None else used
    scale[kept], weights[:, kept] = scaler.scale_, regression.coef_
    return FittedLogistic(
        draws=fitted.draws,
        held_out=fitted.held_out,
        center=scaler.mean_ if scaler.with_mean else None,
        scale=scale,
        weights=weights,
        intercept=regression.intercept_,
        seen=pd.Index(data.observed.classes).get_indexer(regression.classes_),
    )
