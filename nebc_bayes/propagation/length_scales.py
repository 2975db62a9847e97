"""Learning W: the length scales under which the unlabelled rows are classified most decisively."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, minimize

from nebc_bayes._checks import check_count
from nebc_bayes._progress import progress_bar
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.build import build_graph
from nebc_bayes.propagation.entropy import check_smoothing, dense_centered, evaluate
from nebc_bayes.propagation.inputs import check_positive, read_one_hot, read_points

_STRIDE = np.log(2) / 2
_WIDENING = np.log(3)  # a wider kernel smooths away minima that come from chance gaps
_SETTING_ASIDE = np.log(10)  # a noise column can look useful until it is nearly gone
_MAX_SCREENED = 100  # columns; setting each aside in turn costs one entropy apiece
_LOG_RANGE = np.log(1e3)  # the scale of a useless column would otherwise grow for ever


class LengthScales(NamedTuple):
    length_scales: Float[np.ndarray, " D"]
    entropy: float  # nats per unlabelled row, at these scales
    initial_entropy: float
    converged: bool
    n_iter: int


def learn_length_scales(
    X: MatrixLike,
    y: ArrayLike,
    *,
    smoothing: float = 1e-3,
    shared: bool = False,
    max_rows: int = 1_000,
    max_iter: int = 200,
    tol: float = 1e-4,
    seed: int = 0,
) -> LengthScales:
    """Minimise `label_entropy` over one length scale σ_d per column, by L-BFGS on log σ.

    One shared scale starts at the median distance to the tenth neighbour and moves to the nearest
    minimum. Then each column's scale is set free, within a factor of 1,000 of that distance, from
    four starts: that scale, a wider one, (up to 100 columns) that scale with the least useful
    column set aside, and scales that favour the columns in which the labelled classes differ. The
    lowest minimum is returned. It is still a local one, and a decisive answer need not be right.

    Args:
        X: (N, D) features, in comparable units.
        y: (N,) class numbers, -1 where unlabelled.
        smoothing: ε, the chance of a step to a random row. Without it the entropy tends to 0 as
            the scales shrink, whatever the data.
        shared, max_rows, max_iter, tol: as in `LengthScaleLearner`.
        seed: chooses the sample of `max_rows` rows.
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
        return value, gradient.sum(keepdims=True) if len(shift) == 1 else gradient

    def descend(shift: np.ndarray, low: float, high: float) -> OptimizeResult:
        options = {"maxiter": max_iter, "gtol": tol, "ftol": 0}
        bounds = [(low, high)] * len(shift)
        return minimize(
            objective, shift, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )

    # L-BFGS would overshoot the nearest minimum from a flat start, so small steps find it first.
    initial_entropy, slope = objective(np.zeros(1))
    stride = -_STRIDE * np.sign(slope[0])
    valley, lowest = 0.0, initial_entropy
    while abs(valley) + 2 * _STRIDE < _LOG_RANGE:
        following = objective(np.array([valley + stride]))[0]
        if following >= lowest:
            break
        valley, lowest = valley + stride, following
    result = descend(np.array([valley]), valley - _STRIDE, valley + _STRIDE)
    if not shared:
        common = np.full(len(start), result.x[0])
        starts = [common, common + _WIDENING]
        if 1 < len(start) <= _MAX_SCREENED:
            one_aside = common + _SETTING_ASIDE * np.eye(len(start))
            starts.append(min(one_aside, key=lambda shift: objective(shift)[0]))
        starts.append(_scales_from_labels(points, one_hot) - start)
        each_start = progress_bar("Learning length scales", len(starts), " starts", starts)
        descents = [descend(shift, -_LOG_RANGE, _LOG_RANGE) for shift in each_start]
        result = min(descents, key=lambda descent: descent.fun)
    unblocked = np.clip(result.x - result.jac, -_LOG_RANGE, _LOG_RANGE) - result.x
    return LengthScales(
        length_scales=np.exp(start + result.x),
        entropy=float(result.fun),
        initial_entropy=initial_entropy,
        converged=bool(np.abs(unblocked).max() <= tol),
        n_iter=max(result.nit, 1),  # finding that the start will do counts as one
    )


def _scales_from_labels(points: np.ndarray, one_hot: np.ndarray) -> Float[np.ndarray, " D"]:
    """Return log scales that weight each column by its share of variance between the classes.

    With several noise columns the entropy is flat in each, and gives a descent no direction.
    """
    labelled = one_hot.any(axis=1)
    size = np.abs(points).max()
    rows, members = points[labelled] / size, one_hot[labelled]
    rows -= rows.mean(axis=0)
    between = ((members.T @ rows) ** 2 / np.maximum(members.sum(axis=0), 1)[:, None]).sum(axis=0)
    share = between / np.maximum((rows**2).sum(axis=0), 1e-30)
    scales = np.maximum((points / size).std(axis=0), 1e-6) / np.maximum(share, 1e-2)
    return np.log(scales * _neighborhood_radius(points / scales))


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
    """Return the median distance to the tenth nearest distinct point."""
    geometry = build_graph(points).geometry
    assert geometry is not None
    return geometry.scale * float(np.median(geometry.radius))
