"""The `logistic` base: logistic regression on standardised columns.

No label model runs on counts, so there the regression is drawn by Rubin's Bayesian bootstrap of the
rows. That also allows for counts that vary more than a multinomial's.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nebc_bayes._types import Matrix
from nebc_bayes.bases.classifier import Classifier, thinned
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows
from nebc_bayes.graph.coordinates import used_columns

_BOOTSTRAPS = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedLogistic(FittedBase):
    """The regression as plain arrays, which can be stored."""

    center: Float[np.ndarray, " columns"] | None  # None leaves sparse rows sparse
    scale: Float[np.ndarray, " columns"]
    weights: Float[np.ndarray, "*draws seen columns"]  # one row if two classes were seen
    intercept: Float[np.ndarray, "*draws seen"]
    seen: np.ndarray  # the numbers of the classes that have a label

    def extend(self, new_rows: NewRows) -> TabulatedBase:
        return self.on(new_rows.X)

    def on(self, X: Matrix) -> TabulatedBase:
        X = X if self.center is None else X - self.center
        lines = (self.weights / self.scale).reshape(-1, X.shape[1])
        logits = (X @ lines.T + self.intercept.ravel()).reshape(
            X.shape[0], -1, self.intercept.shape[-1]
        )
        padded = np.pad(logits, [(0, 0), (0, 0), (len(self.seen) - logits.shape[2], 0)])
        probs = np.zeros((logits.shape[1], X.shape[0], self.draws.shape[1]))
        probs[..., self.seen] = softmax(padded, axis=2).swapaxes(0, 1)
        return TabulatedBase(probs)


def fit_logistic(data: Data, y: np.ndarray, *, seed: int, **_: int) -> FittedLogistic:
    scaler, X = StandardScaler(with_mean=not sp.issparse(data.X)), data.X
    if (used := used_columns(X)) is not None:  # an empty column gets no weight, and would cost time
        data = data._replace(X=X[:, used], given=X[:, used])
    fitted = Classifier(make_pipeline(scaler, LogisticRegression(max_iter=1000))).fit(data, y)
    scaler, regression = fitted.model
    seen = pd.Index(data.observed.classes).get_indexer(regression.classes_)
    coefs, intercept = regression.coef_, regression.intercept_
    if (counts := data.observed.counts) is not None:
        scaled = (data.X - scaler.mean_ if scaler.with_mean else data.X) * (1 / scaler.scale_)
        coefs, intercept = _bootstrap(sp.csr_array(scaled), thinned(counts, y)[:, seen], seed)
    scale, weights = np.ones(X.shape[1]), np.zeros((*intercept.shape, X.shape[1]))
    kept = slice(None) if used is None else used
    scale[kept], weights[..., kept] = scaler.scale_, coefs
    found = FittedLogistic(
        draws=fitted.draws,
        held_out=fitted.held_out,
        center=scaler.mean_ if scaler.with_mean else None,
        scale=scale,
        weights=weights,
        intercept=intercept,
        seen=seen,
    )
    return found if counts is None else replace(found, draws=found.on(X))


def _bootstrap(X: sp.csr_array, counts: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the intercepts of fits in which each row has a random weight."""
    (rows, classes), rng = np.nonzero(counts), np.random.default_rng([seed, 14])
    cells, regression, found = X[rows], LogisticRegression(max_iter=1000, warm_start=True), []
    for _ in range(_BOOTSTRAPS):
        regression.fit(
            cells, classes, counts[rows, classes] * rng.exponential(size=len(counts))[rows]
        )
        found.append((regression.coef_, regression.intercept_))
    slopes, intercepts = map(np.array, zip(*found, strict=True))
    return slopes, intercepts
