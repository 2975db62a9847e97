"""The talks' three point estimates, as scikit-learn classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import index_of, is_lazy
from nebc_bayes._checks import check_gamma, check_nonnegative
from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Matrix, MatrixLike
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.features import read_features
from nebc_bayes.estimators.graph_estimator import GraphClassifier, adopt_rows
from nebc_bayes.estimators.weak_evidence import warn_of_flagged_rows, warn_of_weak_evidence
from nebc_bayes.graph.coordinates import apply_length_scales
from nebc_bayes.graph.walk import walk_operator
from nebc_bayes.inference.rows import Rows
from nebc_bayes.io.dask_frames import answering, lazy_answers
from nebc_bayes.observations.reading import read_observations
from nebc_bayes.propagation.harmonic import harmonic_function, harmonic_prior
from nebc_bayes.propagation.iteration import label_iterates, label_iteration
from nebc_bayes.propagation.parametric import parametric_em


@dataclass(kw_only=True, eq=False, repr=False)
class PointClassifier(GraphClassifier):
    """A classifier whose probabilities are the limit of a solver, and obey equation (4)."""

    max_iter: int = 10_000
    tol: float = 1e-6

    _against_collapse = ""  # the remedy, in a method whose answers can collapse into one class

    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit to all rows of X, labelled or not."""
        self._options()
        features = self._read(X, y)
        size, index, shares = features.X.shape[0], index_of(X), self.class_proportions
        observed = read_observations(y, size, index, self.unlabeled, self.classes, shares=shares)
        self._require_room(size, len(observed.classes))
        self.rows_ = rows = Rows.connect(features, observed, self.workspace)
        with self.workspace.in_use():
            adopt_rows(self, rows, rows.pooled(self._infer(rows, features.X)))
        warn_of_weak_evidence(rows, self.label_distributions_, self._against_collapse)
        return self

    def predict_proba(self, X: MatrixLike) -> Float[np.ndarray, "n K"]:
        """Return class probabilities of new rows. Each row's answer is independent of the others.

        With graph="precomputed", X holds the affinities of the new rows to the fitted ones.
        """
        new_rows = self._attach(X)
        warn_of_flagged_rows(*self.rows_.flags(new_rows))
        return self._extend(new_rows)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Return the most probable class of each new row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def results(self, X: MatrixLike | None = None) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        The columns are `predicted`, `confidence`, `p_<class>`, `unreached` and `far`. For a Dask
        DataFrame the result is one too, and is computed only when asked.
        """
        check_is_fitted(self)
        if X is None:
            return self.rows_.table(self.label_distributions_)
        if is_lazy(X):
            return lazy_answers(X, answering(self))
        new_rows = self._attach(X)
        return self.rows_.table(self._extend(new_rows), new_rows)

    def _infer(self, rows: Rows, X: Matrix) -> Float[np.ndarray, "N K"]:
        """Return the class probabilities of the fitted rows."""
        raise NotImplementedError

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        """Return the class probabilities of new rows."""
        raise NotImplementedError

    def _arguments(self, *parameters: str) -> dict[str, Any]:
        """Return what a function of `propagation` takes, with these of the parameters."""
        observed = self.rows_.observed
        shared = {"class_proportions": observed.shares, "num_classes": len(observed.classes)}
        return shared | {name: getattr(self, name) for name in parameters}

    def _warn_unless_converged(self, what: str, remedy: str) -> None:
        if not self.converged_:
            finding = f"{what} is not within tol={self.tol:g} after {self.n_iter_} steps. "
            warn(finding + remedy, ConvergenceWarning)

    def _keeping_labels(self, probs: np.ndarray) -> Float[np.ndarray, "N K"]:
        y = self.rows_.y[:, None]
        return np.where(y >= 0, y == np.arange(probs.shape[1]), probs)

    def _one_step(
        self, new_rows: NewRows, gamma: float, own: np.ndarray | float, onward: np.ndarray
    ) -> Float[np.ndarray, "n K"]:
        """Return (1 - γ) own + γ T onward. A new row with no edge keeps its own."""
        joined = new_rows.attachment
        moves = gamma * (np.diff(joined.transition.indptr)[:, None] > 0)
        probs = np.minimum((1 - moves) * own + moves * (joined.transition @ onward), 1)
        return self.rows_.answer_duplicates(probs, joined, self.label_distributions_)


@dataclass(kw_only=True, eq=False, repr=False)
class HarmonicClassifier(PointClassifier):
    """Give each row the chances of the classes of the first label that a walk from it meets.

    This is the harmonic function f_u = (D_uu - W_uu)^-1 W_ul f_l of Zhu, Ghahramani and Lafferty.
    A new row gets the average of its neighbours.

    Args:
        method: "solve" for the linear system, or "iterate" to propagate and clamp.
        balance: how to keep class proportions among the unlabelled rows. "mass" is class mass
            normalisation, "constraint" fixes Σf, and "virtual_nodes" adds one node per class.
            None keeps none, unless `class_proportions` is given, and then means "mass".
        class_proportions: in the order of `classes_`, or a mapping from class. By default the
            labels' frequencies, with 1 added to each count.
        max_iter: the limit on the steps of one iterative solve.
        tol: the error allowed in a probability, and in a class's share.
        graph, n_neighbors, length_scales, unlabeled, classes: as in `DDDClassifier`.

    Attributes:
        class_prior_: (K,) what a row that reaches no label gets: the proportions kept, or 1/K.
        converged_: whether the answer is within `tol`.
        n_iter_: the steps taken. A direct solve counts as 1.

    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> HarmonicClassifier(graph="precomputed").fit(path, ["ash", None, None, "elm"]).transduction_
    array(['ash', 'ash', 'elm', 'elm'], dtype=object)
    """

    method: str = "solve"
    balance: str | None = None

    _against_collapse = 'give class_proportions= (equal, if unknown) with balance="mass"'

    def _infer(self, rows: Rows, X: Matrix) -> Float[np.ndarray, "N K"]:
        proba, self.converged_, self.n_iter_ = harmonic_function(
            rows.graph.affinity, rows.y, **self._arguments("method", "balance", "max_iter", "tol")
        )
        counts = np.bincount(rows.y[rows.y >= 0], minlength=len(rows.classes))
        self.class_prior_ = harmonic_prior(counts, self.balance, rows.observed.shares)
        self._warn_unless_converged("The harmonic function", self._remedy())
        return proba

    def _remedy(self) -> str:
        if self.method == "iterate":
            return 'Use method="solve", or raise max_iter.'
        if self.n_iter_ >= self.max_iter:
            return "Raise max_iter."
        return (
            "Parts of the graph are tied to the labels by weights too small for the arithmetic. "
            'Label rows there, or use graph="knn" with more neighbours.'
        )

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self._one_step(new_rows, 1, self.class_prior_, self.label_distributions_)


@dataclass(kw_only=True, eq=False, repr=False)
class LabelIterationClassifier(PointClassifier):
    """Spread the labels by a discounted walk: G = (1 - γ)(I - γT)^-1 G*, equation (7).

    A row of G* is its label, or 1/K throughout. So with few labels the probabilities stay close to
    1/K: they rank the classes, and understate how often the first is right. A labelled row keeps
    its label in `label_distributions_`. A new row takes one step of equation (4) into G.

    Args:
        gamma: γ in [0, 1), the weight of the neighbours. Labels carry further as it nears 1.
        steps: run Table 1 for exactly this many steps, instead of solving for its limit.
        class_proportions: in the order of `classes_`, or a mapping from class. Labels of an
            over-represented class then pull less, so that each class pulls by its share.
        max_iter: the limit on the iterative solver that (7) takes on a large graph.
        tol: the error allowed in a probability.
        graph, n_neighbors, length_scales, unlabeled, classes: as in `DDDClassifier`.

    Attributes:
        converged_: whether G is known to be within `tol` of (7). A finite walk is a model of its
            own, so with `steps` this can be False without a warning.
        n_iter_: the steps taken. A direct solve counts as 1.

    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> LabelIterationClassifier(graph="precomputed").fit(path, [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    gamma: float = 0.9
    steps: int | None = None

    _against_collapse = "give class_proportions= (equal, if unknown)"

    def iterates(self, steps: int) -> Iterator[Float[np.ndarray, "N K"]]:
        """Yield G^(0), …, G^(steps) of Table 1 on the fitted graph: the frames of an animation."""
        check_is_fitted(self)
        rows = self.rows_
        return label_iterates(rows.graph.affinity, rows.y, steps=steps, **self._arguments("gamma"))

    def _infer(self, rows: Rows, X: Matrix) -> Float[np.ndarray, "N K"]:
        self.walked_, self.converged_, self.n_iter_ = label_iteration(
            rows.graph.affinity, rows.y, **self._arguments("gamma", "steps", "max_iter", "tol")
        )
        if self.steps is None:
            self._warn_unless_converged("Equation (7)", "Raise max_iter, or lower gamma.")
        return self._keeping_labels(self.walked_)

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self._one_step(new_rows, self.gamma, 1 / len(self.classes_), self.walked_)


@dataclass(kw_only=True, eq=False, repr=False)
class ParametricNeBC(PointClassifier):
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
        objective_: the penalised log likelihood at each iteration. It never falls.
        converged_: whether the gradient fell below `tol`.
        n_iter_: the EM iterations taken.
    """

    gamma: float = 0.4
    steps: int | None = None
    ridge: float = 0.1
    max_iter: int = 1_000
    tol: float = 1e-5

    def base_proba(self, X: MatrixLike) -> Float[np.ndarray, "n K"]:
        """Return σ_θ(x), the logistic model's class probabilities before any walk."""
        check_is_fitted(self)
        return self._base(read_features(self, X, reset=False))

    def _infer(self, rows: Rows, X: Matrix) -> Float[np.ndarray, "N K"]:
        walk = walk_operator(rows.graph.affinity, check_gamma(self.gamma), steps=self.steps)
        self.theta_, base, self.objective_, self.converged_, self.n_iter_ = parametric_em(
            walk, self._columns(X), rows.y, **self._arguments("ridge", "max_iter", "tol")
        )
        if (used := self._rows_of_theta()) is not None:
            narrow = np.delete(self.theta_, -2, axis=0)
            self.theta_ = np.zeros((self.n_features_in_ + 1, narrow.shape[1]))
            self.theta_[used] = narrow
        remedy = "max_iter" if self.n_iter_ == self.max_iter else "tol"
        self._warn_unless_converged("EM's gradient", f"Raise {remedy} or ridge.")
        self.walked_ = np.clip(walk @ base, 0, 1)
        return self._keeping_labels(self.walked_)

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        gamma = 0 if self.steps == 0 else self.gamma
        return self._one_step(new_rows, gamma, self._base(new_rows.X), self.walked_)

    def _base(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        rows = self._rows_of_theta()
        theta = self.theta_ if rows is None else np.insert(self.theta_[rows], -1, 0, axis=0)
        return softmax(self._columns(X) @ theta[:-1] + theta[-1], axis=1)

    def _rows_of_theta(self) -> np.ndarray | None:
        """The graph may have merged a sparse X's empty columns into one. They get no weight."""
        geometry = self.rows_.graph.geometry
        return None if geometry is None or geometry.columns is None else np.r_[geometry.columns, -1]

    def _columns(self, X: Matrix) -> Matrix:
        geometry = self.rows_.graph.geometry
        if geometry is not None:
            return geometry.place(apply_length_scales(X, self.length_scales))
        affinities = check_nonnegative(X, "Affinities", square=False)
        # By the largest entry first, so that tiny affinities survive being squared.
        return sp.csr_array(normalize(normalize(affinities, "max")))
