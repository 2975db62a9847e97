"""Learning W: the length scales under which the unlabelled rows are classified most decisively."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize

from nebc_bayes._checks import check_count
from nebc_bayes.graph.neighbors import distinct_rows, neighbors_within
from nebc_bayes.propagation.entropy import check_smoothing, dense_centered, evaluate
from nebc_bayes.propagation.inputs import check_positive, read_one_hot, read_points

_START_NEIGHBORS = 10
_LOG_RANGE = np.log(1e3)  # the scale of a useless column would otherwise grow for ever


class LengthScales(NamedTuple):
    length_scales: Float[np.ndarray, " D"]
    entropy: float  # nats per unlabelled row, at these scales
    initial_entropy: float
    converged: bool
    n_iter: int


def learn_length_scales(
    X: Any,
    y: Any,
    *,
    smoothing: float = 1e-3,
    shared: bool = False,
    max_rows: int = 1_000,
    max_iter: int = 200,
    tol: float = 1e-4,
    seed: int = 0,
) -> LengthScales:
    """Minimise `label_entropy` over one length scale σ_d per column, by L-BFGS on log σ.

    Every scale starts at the median distance to the tenth neighbour and stays within a factor of
    1,000 of it. The result is a local minimum, and a decisive answer need not be a right one.

    Args:
        X: (N, D) features, in comparable units.
        y: (N,) class numbers, -1 where unlabelled.
        smoothing: ε, the chance of a step to a random row. Without it the entropy tends to 0 as
            the scales shrink, whatever the data.
        shared: learn one scale for all columns.
        max_rows: larger data are approximated by a random sample of this many rows, in which
            labelled rows come first, up to half.
        max_iter: the limit on L-BFGS iterations.
        tol: stop when no derivative of the entropy in a log σ_d is above this.
        seed: chooses the sample.
    """
    smoothing, tol = check_smoothing(smoothing), check_positive(tol, "tol")
    max_iter, max_rows = check_count(max_iter, "max_iter"), check_count(max_rows, "max_rows", 4)
    X = read_points(X)
    one_hot = read_one_hot(y, X.shape[0])
    rows = _sample_rows(one_hot, max_rows, check_count(seed, "seed", minimum=0))
    points, one_hot = dense_centered(X[rows], "Lower max_rows."), one_hot[rows]
    start = np.full(points.shape[1], np.log(_neighborhood_radius(points)))

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = evaluate(start + shift, points, one_hot, smoothing)
        return value, gradient.sum(keepdims=True) if shared else gradient

    zero = np.zeros(1 if shared else len(start))
    result = minimize(
        objective,
        zero,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_LOG_RANGE, _LOG_RANGE)] * len(zero),
        options={"maxiter": max_iter, "gtol": tol, "ftol": 0},
    )
    unblocked = np.clip(result.x - result.jac, -_LOG_RANGE, _LOG_RANGE) - result.x
    return LengthScales(
        length_scales=np.exp(start + result.x),
        entropy=float(result.fun),
        initial_entropy=objective(zero)[0],
        converged=bool(np.abs(unblocked).max() <= tol),
        n_iter=max(result.nit, 1),  # finding that the start will do counts as one
    )


def _sample_rows(one_hot: np.ndarray, max_rows: int, seed: int) -> Int[np.ndarray, " n"]:
    order = np.random.default_rng(seed).permutation(len(one_hot))
    shuffled = one_hot[order]
    # The number of each label within its class. Taking turns by it keeps the rare classes.
    turn = (shuffled.cumsum(axis=0) * shuffled).sum(axis=1)
    labelled = order[turn > 0][np.argsort(turn[turn > 0], kind="stable")]
    unlabelled = order[turn == 0]
    labelled = labelled[: max(max_rows // 2, max_rows - len(unlabelled))]
    return np.sort(np.concatenate([labelled, unlabelled])[:max_rows])


def _neighborhood_radius(points: np.ndarray) -> float:
    distinct = points[distinct_rows(points)[0]]
    if len(distinct) < 2:
        raise ValueError(
            "All rows are the same, so there is no length scale to learn. "
            "Check that the right columns were passed as features."
        )
    size = np.abs(distinct).max()
    near = neighbors_within(distinct / size, min(_START_NEIGHBORS, len(distinct) - 1))
    return float(size * np.median(near.distances[:, -1]))
