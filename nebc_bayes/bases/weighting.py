"""The experts' weights w ≥ 0: a normal prior, times the likelihood of the held-out labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float
from scipy.optimize import nnls

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.panel import OUTSIDE
from nebc_bayes.bases.fitted_constants import WeightPrior
from nebc_bayes.bases.held_out import checkable_labels, likelihoods_of
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression

_MAX_SCORES = 200_000  # labels × classes, which is more than a few weights need
_GRAPH_KINDS = "graph", "network"
RATIO = "ratio"  # the kind of a likelihood ratio, whose weight is near 1 whatever the others' are


class Situation(NamedTuple):
    """What the prior knows. Few labels say little, so it also reads the unlabelled rows."""

    kinds: tuple[str, ...]
    unevenness: Float[np.ndarray, " E"]  # the spread of an expert's margins, over their mean
    agreement: float  # the correlation of `prior_proba` with the other experts
    num_classes: int
    labels_per_class: float
    gap: float | None  # None on a network


class HeldOutScores(NamedTuple):
    """The experts' scores on rows whose labels they did not see."""

    regression: SoftmaxRegression
    likelihoods: Float[np.ndarray, "K n"]  # of those labels


def situation_of(experts: Sequence[Expert], y: np.ndarray, gap: float | None) -> Situation:
    rows = sample_of(np.flatnonzero(y < 0) if (y < 0).sum() > 20 else np.arange(len(y)), 2_000)
    outputs = np.array([expert.outputs[rows] for expert in experts], dtype=float)
    best = np.sort(outputs, axis=2)[:, :, -2:]
    margins = best[:, :, -1] - best[:, :, 0]
    unevenness = np.minimum((margins.std(axis=1) + 1e-4) / (margins.mean(axis=1) + 1e-4), 1)
    kinds, agreement = tuple(expert.kind for expert in experts), 0.0
    if OUTSIDE in kinds:
        given = np.array(kinds) == OUTSIDE
        outputs -= outputs.mean(axis=1, keepdims=True)
        theirs, ours = outputs[given].ravel(), outputs[~given].sum(axis=0).ravel()
        agreement = max(theirs @ ours / (la.norm(theirs) * la.norm(ours) + 1e-9), 0)
    num_classes = outputs.shape[2]
    return Situation(kinds, unevenness, agreement, num_classes, (y >= 0).sum() / num_classes, gap)


def held_out_scores(experts: Sequence[Expert], task: Task) -> HeldOutScores:
    y, groups, size = task.y, task.data.groups, task.num_classes
    rows = checkable_labels(y, groups, max(_MAX_SCORES // size, 1_000))
    scores = [expert.log_link(expert.held_out(rows, rows)).T for expert in experts]
    likelihoods = likelihoods_of(task.data.observed.covers[y[rows]])
    return HeldOutScores(SoftmaxRegression(np.array(scores, float)), likelihoods)


def weight_prior(prior: WeightPrior, situation: Situation) -> Normal:
    kinds, unevenness, agreement, num_classes, labels_per_class, gap = situation
    # The trends were fitted within these limits, and are not carried beyond them.
    labels, classes = min(max(labels_per_class, 1), 200) / 10, min(num_classes, 100) / 2
    given = np.array([kind == OUTSIDE for kind in kinds])
    shares = np.array([prior.shares.get(kind, 0.0) for kind in kinds])
    shares *= [labels**prior.graph_labels if kind in _GRAPH_KINDS else 1 for kind in kinds]
    mean = prior.total * shares / max(shares.sum(), 1e-12)
    mean *= classes**prior.classes * labels**prior.labels
    mean *= np.exp(prior.unevenness * (unevenness - 0.5))
    mean *= 1 if gap is None else (min(gap, 0.1) / 0.02) ** prior.gap
    variance = prior.own_sd**2 * np.where(given, prior.outside, mean * classes**prior.classes)
    mean[given] = prior.outside * agreement
    covariance = np.diag(variance) + prior.common_sd**2 * np.outer(mean, mean)
    ratio = np.array(kinds) == RATIO
    covariance = covariance * labels**prior.freedom + np.diag(ratio * 0.25**2)
    return Normal(mean + 0.75 * ratio, np.linalg.inv(covariance))


def fit_weights(prior: Normal, labels: HeldOutScores) -> Normal:
    """Return the most probable weights w ≥ 0 and the curvature there, by Newton's method."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, slope, curvature = labels.regression.loss(weights, labels.likelihoods)
        pull = prior.precision @ (weights - prior.mean)
        return (
            value + pull @ (weights - prior.mean) / 2,
            slope + pull,
            curvature() + prior.precision,
        )

    weights = prior.mean
    value, slope, curvature = objective(weights)
    for _ in range(100):
        root = np.linalg.cholesky(curvature)
        step = nnls(root.T, root.T @ weights - np.linalg.solve(root, slope))[0] - weights
        while (tried := objective(weights + step))[0] > value + 1e-9:
            step /= 2
        weights, (value, slope, curvature) = weights + step, tried
        if step @ curvature @ step < 1e-5:
            break
    return Normal(np.where(weights > 1e-4, weights, 0), curvature)


def log_evidence(prior: Normal, labels: HeldOutScores) -> float:
    """Return the held-out labels' log probability over all weights, by Laplace's approximation."""
    weights, curvature = fit_weights(prior, labels)
    distance = weights - prior.mean
    narrowing = np.linalg.slogdet(curvature)[1] - np.linalg.slogdet(prior.precision)[1]
    penalty = (distance @ prior.precision @ distance + narrowing) / 2
    return float(-labels.regression.loss(weights, labels.likelihoods)[0] - penalty)
