"""Parametric neighborhood-based classification as a scikit-learn classifier."""

from collections.abc import Hashable

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._checks import check_nonnegative
from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Matrix, MatrixLike, Proportions
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.estimators.features import apply_length_scales, read_features
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.graph.walk import walk_operator
from nebc_bayes.propagation.logistic_fit import log_probabilities
from nebc_bayes.propagation.parametric import parametric_em


class ParametricNeBC(GraphClassifier):
    """A logistic model σ, fitted so that each label is explained by its row's neighbourhood.

    The class probabilities are g_i = Σ_j b_ij σ_j, equation (9), and EM maximises the likelihood
    (10) of the labels. A labelled row keeps its label in `label_distributions_`. A new row takes
    one step of equation (4) into the graph, and `base_proba` gives σ alone.

    σ sees the columns as the graph does: divided by `length_scales`, centred unless sparse, and
    brought to unit size by one common factor. With graph="precomputed" there are no columns, and
    it sees each row of affinities, scaled to length 1.

    Args:
        gamma: γ in [0, 1), the chance that the walk takes another step. 0 is logistic regression.
        steps: stop every walk after this many steps.
        ridge: the precision of a Gaussian prior on the weights and intercepts.
        class_proportions: in the order of `classes_`, or a mapping from class. Labels are
            then weighted in the likelihood, so that each class counts by its share.
        max_iter: the limit on EM iterations.
        tol: stop when no entry of the objective's gradient is above `tol` per label.
        graph, n_neighbors, length_scales, unlabeled, classes: as in `DDDClassifier`.

    Attributes:
        theta_: (columns + 1, K) weights of the columns as σ sees them, and last the intercepts.
        objective_: (n_iter_,) the penalised log likelihood at each iteration. It never falls.
        converged_: whether the gradient fell below `tol`.
        n_iter_: the EM iterations taken.
    """

    def __init__(
        self,
        *,
        gamma: float = 0.4,
        steps: int | None = None,
        ridge: float = 0.1,
        class_proportions: Proportions | None = None,
        max_iter: int = 1_000,
        tol: float = 1e-5,
        graph: str = "knn",
        n_neighbors: int = 10,
        length_scales: ArrayLike | None = None,
        unlabeled: Hashable = -1,
        classes: LabelsLike | None = None,
    ) -> None:
        self.gamma = gamma
        self.steps = steps
        self.ridge = ridge
        self.class_proportions = class_proportions
        self.max_iter = max_iter
        self.tol = tol
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.length_scales = length_scales
        self.unlabeled = unlabeled
        self.classes = classes

    def base_proba(self, X: MatrixLike) -> Float[np.ndarray, "n K"]:
        """Return σ_θ(x), the logistic model's class probabilities before any walk."""
        check_is_fitted(self)
        return self._base(read_features(self, X, reset=False))

    def _infer(self, data: Data, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        given = self.class_proportions
        proportions = None if given is None else self._proportions(given)
        walk = walk_operator(self.rows_.graph.affinity, self.gamma, steps=self.steps)
        theta, base, self.objective_, self.converged_, self.n_iter_ = parametric_em(
            walk,
            self._features(data.X),
            codes,
            ridge=self.ridge,
            class_proportions=proportions,
            num_classes=len(self.classes_),
            max_iter=self.max_iter,
            tol=self.tol,
        )
        self.theta_ = theta
        if (rows := self._rows_of_theta()) is not None:
            self.theta_ = np.zeros((self.n_features_in_ + 1, theta.shape[1]))
            self.theta_[rows] = np.delete(theta, -2, axis=0)
        if not self.converged_:
            remedy = "max_iter" if self.n_iter_ == self.max_iter else "tol"
            warn(
                f"EM stopped after {self.n_iter_} iterations with a gradient above "
                f"tol={self.tol:g}. Raise {remedy} or ridge.",
                ConvergenceWarning,
            )
        self.walked_ = np.clip(walk @ base, 0, 1)
        labels = codes[:, None] == np.arange(len(self.classes_))
        return np.where(codes[:, None] >= 0, labels, self.walked_)

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        X, attachment = new_rows.X, new_rows.attachment
        has_edges = np.diff(attachment.transition.indptr)[:, None] > 0
        moves = has_edges * (0 if self.steps == 0 else self.gamma)
        probs = (1 - moves) * self._base(X) + moves * (attachment.transition @ self.walked_)
        return self.rows_.answer_duplicates(
            np.minimum(probs, 1), attachment, self.label_distributions_
        )

    def _base(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        rows = self._rows_of_theta()
        theta = self.theta_ if rows is None else np.insert(self.theta_[rows], -1, 0, axis=0)
        return np.exp(log_probabilities(self._features(X), theta))

    def _rows_of_theta(self) -> np.ndarray | None:
        """The graph may have merged a sparse X's empty columns into one. They get no weight."""
        geometry = self.rows_.graph.geometry
        return None if geometry is None or geometry.columns is None else np.r_[geometry.columns, -1]

    def _features(self, X: Matrix) -> Matrix:
        geometry = self.rows_.graph.geometry
        if geometry is not None:
            return geometry.place(apply_length_scales(X, self.length_scales))
        affinities = check_nonnegative(X, "Affinities", square=False)
        # By the largest entry first, so that tiny affinities survive being squared.
        return sp.csr_array(normalize(normalize(affinities, "max")))
