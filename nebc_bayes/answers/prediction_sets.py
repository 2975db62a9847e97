"""Which classes could a row have?"""

import math

import numpy as np
from jaxtyping import Bool, Float

from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.inference.trace import Trace


def prediction_sets(
    probs: Float[np.ndarray, "N K"], level: float, ranges: bool = False
) -> Bool[np.ndarray, "N K"]:
    """Return each row's smallest set of classes with probability `level`. Ties all enter."""
    if ranges:
        return _shortest_ranges(probs, level)
    ordered = -np.sort(-probs, axis=1)
    last = (np.cumsum(ordered, axis=1)[:, :-1] < level - 1e-12).sum(axis=1)
    return probs >= np.take_along_axis(ordered, last[:, None], axis=1) - 1e-12


def _shortest_ranges(probs: Float[np.ndarray, "N K"], level: float) -> Bool[np.ndarray, "N K"]:
    """Of equally short ranges with probability `level`, take the most probable."""
    below, size = np.pad(probs.cumsum(axis=1), [(0, 0), (1, 0)]), probs.shape[1]
    first, last = np.zeros(len(probs), int), np.full(len(probs), size - 1)
    for width in range(size - 1, 0, -1):
        held = below[:, width:] - below[:, :-width]
        enough = held.max(axis=1) >= level - 1e-12
        first[enough] = held[enough].argmax(axis=1)
        last[enough] = first[enough] + width - 1
    return (first[:, None] <= np.arange(size)) & (np.arange(size) <= last[:, None])


def calibrated_sets(
    trace: Trace, probs: Float[np.ndarray, "N K"], level: float, per_class: bool
) -> Bool[np.ndarray, "N K"]:
    """Return the classes above a threshold that held-out labels set, and always the likeliest."""
    fitted, labels = trace.proba[trace.unlabelled], trace.held_out
    if per_class:
        least = np.array(
            [_class_threshold(fitted[:, k], labels, k, level) for k in range(probs.shape[1])]
        )
    elif labels is None or labels.design == "chosen" or len(labels.classes) < _fewest(level):
        raise ValueError(
            f"Calibrated sets need {_fewest(level)} or more held-out labels that were picked at "
            f"random or per class. Label rows from rows_to_audit() and fit with audit=, or use the "
            f"ordinary sets."
        )
    else:
        weights = np.ones(len(labels.classes))
        if labels.design == "per_class" and len(fitted):
            weights = (
                fitted.mean(axis=0)[labels.classes] / np.bincount(labels.classes)[labels.classes]
            )
        least = _conformal(labels.probs[np.arange(len(weights)), labels.classes], weights, level)
    sets = ((probs >= least) & (probs > 0)) | (probs == probs.max(axis=1, keepdims=True))
    if trace.observed.ordered:
        # A class enters if there is one of the set at or beyond it on each side.
        return (sets.cumsum(axis=1) > 0) & (sets[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return sets


def _class_threshold(
    fitted: Float[np.ndarray, " U"], labels: HeldOutLabels | None, k: int, level: float
) -> float:
    """A class with too few labels for the level takes the lower of theirs and the model's own."""
    scores = np.zeros(0) if labels is None else labels.probs[labels.classes == k, k]
    if len(scores) >= _fewest(level):
        return float(_conformal(scores, np.ones(len(scores)), level))
    own = (
        np.quantile(fitted, 1 - level, weights=fitted, method="inverted_cdf") if fitted.any() else 0
    )
    return float(scores.min(initial=own))


def _conformal(scores: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Return the largest score that one more falls below with a chance of at most 1 - level."""
    order = np.argsort(scores)
    below = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    return scores[order][max(int(np.searchsorted(below, 1 - level + 1e-9)) - 1, 0)]


def _fewest(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)
