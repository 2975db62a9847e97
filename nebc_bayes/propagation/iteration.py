"""Nonparametric neighborhood-based classification: Table 1 and its limit, equation (7)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from numpy.typing import ArrayLike

from nebc_bayes._checks import check_count, check_gamma
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.propagation.inputs import (
    Propagation,
    complete_rows,
    label_weights,
    make_solver,
    read_affinity,
    read_one_hot,
)


def label_iteration(
    W: MatrixLike,
    y: ArrayLike,
    gamma: float = 0.9,
    *,
    steps: int | None = None,
    class_proportions: ArrayLike | None = None,
    num_classes: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-6,
) -> Propagation:
    """Return G = (1 - γ)(I - γT)^-1 G* of equation (7), or Table 1's iterate after `steps` steps.

    A row of G* is its label, or 1/K throughout if it has none. Nothing is clamped, so the row of G
    of a labelled point is mixed with its neighbours' like any other.

    Args:
        W: (N, N) affinities.
        y: (N,) class numbers, -1 where unlabelled.
        num_classes: K, if the last classes have no labelled row.
        gamma, steps, class_proportions, max_iter, tol: as in `LabelIterationClassifier`. Labels of
            an over-represented class are moved towards 1/K in G*, until its pull is its share.

    >>> label_iteration(np.ones((2, 2)), [1, -1], gamma=0.5).proba.round(3)
    array([[0.167, 0.833],
           [0.333, 0.667]])
    """
    gamma, solve = check_gamma(gamma), make_solver("solve", max_iter, tol)
    affinity = read_affinity(W)
    start = _start(y, affinity.shape[0], num_classes, class_proportions)
    if steps is not None:
        steps = check_count(steps, "steps", minimum=0)
        last, following = islice(_iterates(affinity, start, gamma), steps, steps + 2)
        # By (6) the later changes shrink by γ a step, which bounds their sum.
        distance = np.abs(following - last).max() / (1 - gamma)
        return Propagation(last, bool(distance <= tol), steps)
    degree = affinity.sum(axis=1)
    leak = np.where(degree > 0, (1 - gamma) * degree, 1)
    values, converged, n_iter = solve(gamma * affinity, leak, leak[:, None] * start)
    uniform = np.full(start.shape[1], 1 / start.shape[1])
    return Propagation(complete_rows(values, uniform), converged, n_iter)


def label_iterates(
    W: MatrixLike,
    y: ArrayLike,
    gamma: float = 0.9,
    *,
    steps: int,
    class_proportions: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Iterator[Float[np.ndarray, "N K"]]:
    """Yield G^(0) = G*, G^(1), …, G^(steps) of Table 1, one at a time: the frames of an animation.

    Each is G ← (1 - γ) G* + γ T G, equation (5). The arguments are those of `label_iteration`.

    >>> [float(G[1, 1]) for G in label_iterates(np.ones((2, 2)), [1, -1], 0.5, steps=2)]
    [0.5, 0.75, 0.625]
    """
    gamma, steps = check_gamma(gamma), check_count(steps, "steps", minimum=0)
    affinity = read_affinity(W)
    start = _start(y, affinity.shape[0], num_classes, class_proportions)
    return islice(_iterates(affinity, start, gamma), steps + 1)


def _iterates(affinity: sp.csr_array, start: np.ndarray, gamma: float) -> Iterator[np.ndarray]:
    G, transition = start, transition_matrix(affinity)
    while True:
        yield G.copy()
        G = np.minimum((1 - gamma) * start + gamma * (transition @ G), 1)


def _start(
    y: ArrayLike, num_rows: int, num_classes: int | None, class_proportions: ArrayLike | None
) -> Float[np.ndarray, "N K"]:
    one_hot = read_one_hot(y, num_rows, num_classes)
    weights = label_weights(one_hot, class_proportions)
    pull = one_hot * (weights / weights.max())
    return pull + (1 - pull.sum(axis=1, keepdims=True)) / one_hot.shape[1]
