"""Label propagation: the harmonic function that takes the labels as its boundary values."""

import numpy as np
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_choice, check_proportions
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.affinity import reaches
from nebc_bayes.propagation.class_balance import BALANCES, Interior
from nebc_bayes.propagation.inputs import (
    Propagation,
    complete_rows,
    make_solver,
    read_affinity,
    read_one_hot,
)


def harmonic_function(
    W: MatrixLike,
    y: ArrayLike,
    *,
    method: str = "solve",
    balance: str | None = None,
    class_proportions: ArrayLike | None = None,
    num_classes: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-6,
) -> Propagation:
    """Return f_u = (D_uu - W_uu)^-1 W_ul f_l, one column per class.

    f_ik is the chance that the first label that a walk from i meets is k. A walk that can meet no
    label gets the prior: the class proportions if they are kept, and 1/K otherwise.

    Args:
        W: (N, N) affinities. They need not be symmetric.
        y: (N,) class numbers, -1 where unlabelled.
        num_classes: K, if the last classes have no labelled row.
        method, balance, class_proportions, max_iter, tol: as in `HarmonicClassifier`.

    >>> path = np.eye(5, k=1) + np.eye(5, k=-1)
    >>> harmonic_function(path, [0, -1, -1, -1, 1]).proba[:, 1].round(6)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    solve = make_solver(method, max_iter, tol)
    affinity = read_affinity(W)
    one_hot = read_one_hot(y, affinity.shape[0], num_classes)
    if balance is None and class_proportions is not None:
        balance = "mass"
    if balance is not None:
        check_choice(balance, "balance", BALANCES)
    prior = harmonic_prior(one_hot.sum(axis=0), balance, class_proportions)

    labelled = one_hot.sum(axis=1) > 0
    # Rows that reach no label would make the system singular. They join the boundary instead.
    free = reaches(affinity, labelled) & ~labelled
    proba = np.where(labelled[:, None], one_hot, prior)
    edges = affinity[free]
    interior = Interior(edges[:, free], edges[:, ~free] @ proba[~free])
    if balance is None or not free.any():
        values, converged, n_iter = solve(interior.weights, interior.leak, interior.pull)
    else:
        values, converged, n_iter = BALANCES[balance](interior, prior, solve)
    proba[free] = complete_rows(values, prior)
    return Propagation(proba, converged, n_iter)


def harmonic_prior(
    counts: np.ndarray, balance: str | None, class_proportions: ArrayLike | None
) -> np.ndarray:
    """Return the class proportions in force, given the number of labels of each class."""
    if class_proportions is not None:
        return check_proportions(class_proportions, len(counts))
    weights = np.ones(len(counts)) if balance is None else counts + 1
    return weights / weights.sum()
