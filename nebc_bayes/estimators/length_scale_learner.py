"""Learning W by minimum entropy, as a scikit-learn transformer."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import check_rows, index_of
from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Matrix, MatrixLike, Seed
from nebc_bayes.estimators.features import read_features, warn_of_dominant_column
from nebc_bayes.graph.coordinates import apply_length_scales
from nebc_bayes.observations.labels import encode_labels
from nebc_bayes.propagation.length_scales import learn_length_scales


@dataclass(kw_only=True, eq=False, repr=False)
class LengthScaleLearner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn one length scale per column, so that label propagation is as decisive as possible.

    Pass `length_scales_` to any estimator's `length_scales=`, or put this before it in a Pipeline:
    `transform` divides each column by its scale. A column that does not help gets a large scale.

    The entropy has local minima, and a decisive answer need not be a right one. With many columns
    and few labels the scales can do harm, so check them on held-out labels.

    Args:
        smoothing: ε in [0, 1), the chance of a step to a random row. It keeps the scales from
            shrinking to 0.
        shared: learn one scale for all columns.
        max_rows: larger data are approximated by a random sample of this many rows, in which
            labelled rows come first, up to half. Time grows as its cube.
        max_iter: the limit on the iterations of one L-BFGS descent.
        tol: stop when no derivative of the entropy in the logarithm of a scale is above this.
        unlabeled: the label that marks a row as unlabelled. None, NaN, NA and empty text always do.
        random_state: chooses the sample.

    Attributes:
        length_scales_: (columns,) the learned scales, in the units of X.
        entropy_, initial_entropy_: nats per unlabelled row, at these scales and at the start.
        converged_: whether the derivatives fell below `tol`.
        n_iter_: the iterations of the descent that found the scales.
    """

    smoothing: float = 1e-3
    shared: bool = False
    max_rows: int = 1_000
    max_iter: int = 200
    tol: float = 1e-4
    unlabeled: Hashable = -1
    random_state: Seed = 0

    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit to all rows of X, labelled or not."""
        check_rows(y, index_of(X))
        X, given = read_features(self, X, reset=True), X
        codes = encode_labels(y, self.unlabeled, size=X.shape[0])[1]
        warn_of_dominant_column(X, given)
        fit = learn_length_scales(
            X,
            codes,
            smoothing=self.smoothing,
            shared=self.shared,
            max_rows=self.max_rows,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=check_random_state(self.random_state).randint(np.iinfo(np.int32).max),
        )
        self.length_scales_ = fit.length_scales
        self.entropy_, self.initial_entropy_ = fit.entropy, fit.initial_entropy
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        if (codes >= 0).all():
            warn(
                "Every row is labelled, and the scales are learned from the unlabelled ones, so "
                "all columns keep the same scale. Add unlabelled rows, or hide some labels."
            )
        if not self.converged_:
            remedy = "max_iter" if self.n_iter_ == self.max_iter else "smoothing or tol"
            warn(
                f"The entropy was still falling after {self.n_iter_} iterations. Raise {remedy}.",
                ConvergenceWarning,
            )
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        """Return X with each column divided by its length scale."""
        check_is_fitted(self, "length_scales_")
        return apply_length_scales(read_features(self, X, reset=False), self.length_scales_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
