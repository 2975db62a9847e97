"""Nonparametric neighborhood-based classification as a scikit-learn classifier."""

from collections.abc import Hashable, Iterator

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Proportions
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.propagation.iteration import label_iterates, label_iteration


class LabelIterationClassifier(GraphClassifier):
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

    _against_collapse = "give class_proportions= (equal, if unknown)"

    def __init__(
        self,
        *,
        gamma: float = 0.9,
        steps: int | None = None,
        class_proportions: Proportions | None = None,
        max_iter: int = 10_000,
        tol: float = 1e-6,
        graph: str = "knn",
        n_neighbors: int = 10,
        length_scales: ArrayLike | None = None,
        unlabeled: Hashable = -1,
        classes: LabelsLike | None = None,
    ) -> None:
        self.gamma = gamma
        self.steps = steps
        self.class_proportions = class_proportions
        self.max_iter = max_iter
        self.tol = tol
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.length_scales = length_scales
        self.unlabeled = unlabeled
        self.classes = classes

    def iterates(self, steps: int) -> Iterator[Float[np.ndarray, "N K"]]:
        """Yield G^(0), …, G^(steps) of Table 1 on the fitted graph: the frames of an animation."""
        check_is_fitted(self)
        return label_iterates(
            self.rows_.graph.affinity,
            self.rows_.y,
            self.gamma,
            steps=steps,
            class_proportions=self.shares_,
            num_classes=len(self.classes_),
        )

    def _infer(self, data: Data, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        given = self.class_proportions
        self.shares_ = None if given is None else self._proportions(given)
        self.walked_, self.converged_, self.n_iter_ = label_iteration(
            self.rows_.graph.affinity,
            codes,
            self.gamma,
            steps=self.steps,
            class_proportions=self.shares_,
            num_classes=len(self.classes_),
            max_iter=self.max_iter,
            tol=self.tol,
        )
        if self.steps is None and not self.converged_:
            warn(
                f"Equation (7) is not solved to tol={self.tol:g} after {self.n_iter_} steps. "
                f"Raise max_iter, or lower gamma.",
                ConvergenceWarning,
            )
        labels = codes[:, None] == np.arange(len(self.classes_))
        return np.where(codes[:, None] >= 0, labels, self.walked_)

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        attachment = new_rows.attachment
        uniform = 1 / len(self.classes_)
        probs = uniform + self.gamma * (attachment.transition @ (self.walked_ - uniform))
        return self.rows_.answer_duplicates(probs, attachment, self.label_distributions_)
