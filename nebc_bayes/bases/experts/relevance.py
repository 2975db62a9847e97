"""The relevance expert: a kernel exp(-Σ_c w_c |r_c - r'_c|) that heeds the columns that matter.

r_c is halfway between column c's rank and its z-score. A weight w_c starts from the column's
between-class share of variance, and the marginal likelihood then adjusts it, which finds columns
that matter only together. The weights have seen the labels, so they are fitted again in folds to
learn what a held-out label would score.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist, squareform

from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import dense_if_narrow, sample_of
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import (
    Regressors,
    block_profiles,
    energy,
    invert,
    kept,
    with_constant,
)

_MAX_COLUMNS = 64
_MAX_LABELS = 400  # that set the weights
_NUM_FOLDS = 5
_NUM_STEPS = 8
_NUM_KNOTS = 32
_LANDMARKS = 128, 1_024  # at least and at most
_KERNEL_BUDGET = 2**25 - 2**20  # rows × landmarks


class Scale(NamedTuple):
    """A rising, piecewise linear map of one column. Two rows differ by 1 on average."""

    knots: Float[np.ndarray, " knots"]
    values: Float[np.ndarray, " knots"]


class Metric(NamedTuple):
    columns: Int[np.ndarray, " C"]
    knots: Float[np.ndarray, "C knots"]
    values: Float[np.ndarray, "C knots"]  # each column's `Scale`, times its weight

    def __call__(self, X: Matrix) -> Float[np.ndarray, "n C"]:
        chosen = _dense(X[:, self.columns]).T
        return np.column_stack(list(map(np.interp, chosen, self.knots, self.values)))


class KernelSum(NamedTuple):
    metric: Metric
    landmarks: Float[np.ndarray, "M C"]
    weights: Float[np.ndarray, "M+1 K"]  # the constant's come last

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        kernel = _kernel(self.metric(new_rows.points), self.landmarks)
        return kernel @ self.weights[:-1] + self.weights[-1]


def relevance_expert(task: Task, columns: Int[np.ndarray, " columns"]) -> Expert:
    X, y, size = task.points, task.y, len(task.y)
    labelled = np.flatnonzero(y >= 0)
    few, half = labelled, task.limit // 2
    if len(labelled) > task.limit:  # A rare tag keeps its few labels.
        few = np.union1d(*(sample_of(np.flatnonzero(y == k), half) for k in (0, 1)))
    teachers = sample_of(few, _MAX_LABELS)
    metric, optimism = _cross_fit(task, teachers, columns)

    chosen = _landmarks(y, few)
    landmarks = metric(X[chosen]).astype(np.float32)
    gram = _kernel(landmarks, landmarks) + 1e-4 * np.eye(len(chosen))
    whitener = la.lapack.dtrtri(la.cholesky(gram), lower=False)[0].astype(np.float32)

    def nystrom(rows: np.ndarray) -> np.ndarray:
        return with_constant(_kernel(metric(X[rows]), landmarks).astype(np.float32) @ whitener)

    profiles = block_profiles([len(chosen), 1])
    fit = task.regress(Regressors(kept(nystrom, size), profiles, task.medians(1, 1)))
    correction = np.zeros((len(labelled), task.num_classes), np.float32)
    correction[np.searchsorted(labelled, teachers)] = optimism

    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return fit.held_out(rows, atoms) - correction[np.searchsorted(labelled, rows)]

    weights = np.vstack([whitener @ fit.weights[:-1], fit.weights[-1]]).astype(np.float32)
    note = f"The relevance kernel rests on {len(chosen):,} of the {len(labelled):,} labels."
    return task.expert("relevance", fit, KernelSum(metric, landmarks, weights))._replace(
        held_out=held_out, approximations=(note,) if len(chosen) < len(labelled) else ()
    )


def _cross_fit(
    task: Task, rows: np.ndarray, columns: np.ndarray
) -> tuple[Metric, Float[np.ndarray, "n K"]]:
    """Return the metric, and how far each label moves its own held-out output through it."""
    points, X, y = task.points, task.points[rows], task.y[rows]
    reference = points[sample_of(np.arange(points.shape[0]), 2_000)]
    by_column = reference if isinstance(reference, np.ndarray) else reference.tocsc()
    scale_of = cache(lambda column: _scale(_dense(by_column[:, [column]]).ravel()))
    metric, variance, noise = _learn(task, rows, columns, scale_of)

    def left_out(metric: Metric) -> np.ndarray:
        kernel = variance * np.exp(-squareform(pdist(metric(X), "cityblock")))
        precision = invert(kernel + task.constants.minor_variance + noise * np.eye(len(y)))[0]
        return -precision @ task.targets(rows) / np.diag(precision)[:, None]

    optimism = left_out(metric)
    # Dealt class by class, in an order that the order of rows and classes cannot change.
    place = metric(X).sum(axis=1).round(6)
    class_place = (np.bincount(y, place) / np.maximum(np.bincount(y), 1))[y]
    fold = np.argsort(np.lexsort((place, y, class_place))) % _NUM_FOLDS
    for number in np.unique(fold):
        rest = rows[fold != number]
        blind = _learn(task, rest, columns, scale_of)[0] if len(rest) else metric
        optimism[fold == number] -= left_out(blind)[fold == number]
    return metric, optimism


def _learn(
    task: Task, rows: np.ndarray, columns: np.ndarray, scale_of: Callable[[int], Scale]
) -> tuple[Metric, float, float]:
    """Return the metric that these labels suggest, with the kernel's variance and the noise."""
    constants, X, y = task.constants, task.points[rows], task.y[rows]
    targets = task.targets(rows) * np.sqrt(task.num_classes)
    contrasts = la.orth(targets - targets.mean(axis=0), rcond=1e-6)
    if len(columns) > (most := min(_MAX_COLUMNS, task.limit // 10)):
        shares = _explained_share(dense_if_narrow(X[:, columns]), contrasts).round(9)
        columns = columns[np.sort(np.argsort(-shares, kind="stable")[:most])]
    knots, values = map(np.array, zip(*map(scale_of, columns.tolist()), strict=True))
    scaled = Metric(columns, knots, values)(X)
    chance = max(contrasts.shape[1], 1) / max(len(y) - 1, 1)
    excess = np.maximum(_explained_share(scaled, contrasts) - chance, 0)
    start = np.sqrt(excess + constants.relevance_floor * chance) * (np.ptp(values, axis=1) > 0)
    start = np.maximum(start / max(start.sum(), 1e-12), 1e-12)

    center = np.log([*start, constants.leading_variance, constants.noise])
    sd = np.array([*[constants.relevance_sd] * len(start), *[constants.variance_sd] * 2])
    first, second = np.triu_indices(len(y), 1)
    single = scaled.astype(np.float32)
    gaps = np.abs(single[first] - single[second])

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        *weights, variance, noise = settings = np.exp(center + sd * z)
        near = variance * np.exp(-(gaps @ np.array(weights, np.float32)).astype(float))
        covariance = squareform(near) + constants.minor_variance
        np.fill_diagonal(covariance, variance + constants.minor_variance + noise)
        value, slope = energy(covariance, targets)
        pairs, own = 2 * squareform(slope, checks=False) * near, np.trace(slope)
        by_weight = -(pairs.astype(np.float32) @ gaps)
        gradient = settings * np.array([*by_weight, pairs.sum() / variance + own, own])
        return value + z @ z / 2, sd * gradient + z

    z = np.zeros(len(center))
    if len(y) > len(set(y)):  # One label a class would teach that all rows differ.
        steps = {"maxiter": _NUM_STEPS, "maxfun": _NUM_STEPS + 3}
        z = minimize(objective, z, jac=True, bounds=[(-4, 4)] * len(z), options=steps).x
    settings = np.exp(center + sd * z)
    return Metric(columns, knots, settings[:-2, None] * values), settings[-2], settings[-1]


def _explained_share(X: Matrix, contrasts: np.ndarray) -> Float[np.ndarray, " columns"]:
    """Return each column's R² on orthonormal contrasts. For classes it is η² of an ANOVA."""
    if isinstance(X, np.ndarray):
        X = X - X[0]
    X = X / max(abs(X).max(), 1e-300)
    mean, total = X.sum(axis=0) ** 2 / len(contrasts), (X * X).sum(axis=0)
    between = ((contrasts.T @ X) ** 2).sum(axis=0)
    varies = total - mean > 1e-10 * total
    return np.divide(between, total - mean, out=np.zeros(X.shape[1]), where=varies)


def _scale(column: Float[np.ndarray, " n"]) -> Scale:
    ordered = np.sort(column)
    distinct = np.unique(ordered)
    source = distinct if len(distinct) <= _NUM_KNOTS else ordered
    knots = source[np.linspace(0, len(source) - 1, _NUM_KNOTS).round().astype(int)]
    if len(distinct) == 1:
        return Scale(knots, np.zeros(_NUM_KNOTS))
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    values = np.zeros(_NUM_KNOTS)
    for measure in (ranks, (knots - knots[0]) / (knots[-1] - knots[0])):
        seen = np.interp(ordered, knots, measure)
        values += np.clip((measure - seen.mean()) / seen.std(), -4, 4)
    # The mean absolute difference of sorted values, as in the Gini coefficient.
    size = len(ordered)
    difference = np.interp(ordered, knots, values) @ (2 * np.arange(size) - size + 1) * 2 / size**2
    return Scale(knots, values / max(difference, 0.5))


def _landmarks(y: Int[np.ndarray, " N"], labelled: np.ndarray) -> Int[np.ndarray, " M"]:
    """Take the labelled rows, which makes the mean exact. Others fill up, to carry the variance."""
    least, most = _LANDMARKS
    labelled = sample_of(labelled, int(np.clip(_KERNEL_BUDGET / len(y), least, most)))
    others = sample_of(np.flatnonzero(y < 0), max(least - len(labelled), 0))
    return np.concatenate([labelled, others])


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> Float[np.ndarray, "n M"]:
    return np.exp(-np.minimum(cdist(points, landmarks, "cityblock"), 30))


def _dense(few_columns: Matrix) -> np.ndarray:
    return few_columns if isinstance(few_columns, np.ndarray) else few_columns.toarray()
