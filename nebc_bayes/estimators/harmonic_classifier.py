"""Label propagation as a scikit-learn classifier."""

from collections.abc import Hashable

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Proportions
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.propagation.harmonic import harmonic_function, harmonic_prior


class HarmonicClassifier(GraphClassifier):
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

    _against_collapse = 'give class_proportions= (equal, if unknown) with balance="mass"'

    def __init__(
        self,
        *,
        method: str = "solve",
        balance: str | None = None,
        class_proportions: Proportions | None = None,
        max_iter: int = 10_000,
        tol: float = 1e-6,
        graph: str = "knn",
        n_neighbors: int = 10,
        length_scales: ArrayLike | None = None,
        unlabeled: Hashable = -1,
        classes: LabelsLike | None = None,
    ) -> None:
        self.method = method
        self.balance = balance
        self.class_proportions = class_proportions
        self.max_iter = max_iter
        self.tol = tol
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.length_scales = length_scales
        self.unlabeled = unlabeled
        self.classes = classes

    def _infer(self, data: Data, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        given = self.class_proportions
        proportions = None if given is None else self._proportions(given)
        proba, self.converged_, self.n_iter_ = harmonic_function(
            self.rows_.graph.affinity,
            codes,
            method=self.method,
            balance=self.balance,
            class_proportions=proportions,
            num_classes=len(self.classes_),
            max_iter=self.max_iter,
            tol=self.tol,
        )
        counts = np.bincount(codes[codes >= 0], minlength=len(self.classes_))
        self.class_prior_ = harmonic_prior(counts, self.balance, proportions)
        if not self.converged_:
            warn(
                f"The harmonic function is not within tol={self.tol:g} after {self.n_iter_} "
                f"steps. {self._remedy()}",
                ConvergenceWarning,
            )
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
        probs = super()._extend(new_rows)
        probs[self.rows_.reaches_no_label(new_rows.attachment)] = self.class_prior_
        return np.minimum(probs, 1)
