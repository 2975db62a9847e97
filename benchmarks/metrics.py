"""Scores of probabilities against true classes."""

import numpy as np


def accuracy(probs, truth):
    return 100 * np.mean(probs.argmax(axis=1) == truth)


def scores(probs, truth):
    """Return accuracy in %, log loss floored at 1e-12, and ECE over 15 equal bins."""
    confidence, right = probs.max(axis=1), probs.argmax(axis=1) == truth
    bins = np.minimum((15 * confidence).astype(int), 14)
    return {
        "accuracy": accuracy(probs, truth),
        "log loss": -np.log(np.maximum(probs[np.arange(len(truth)), truth], 1e-12)).mean(),
        "ECE": np.abs(np.bincount(bins, confidence - right)).sum() / len(truth),
    }


def coverage(posterior, truth, hidden):
    """Return how often the 90% sets and intervals hold the truth, in %, and their sizes."""
    sets, counts = posterior.prediction_sets()[hidden], posterior.class_count_intervals()
    true_counts = np.bincount(truth, minlength=len(counts))
    inside = (counts["lower"] <= true_counts) & (true_counts <= counts["upper"])
    expected = posterior.expected_accuracy()
    reached = accuracy(posterior.proba[hidden], truth) / 100
    return {
        "set coverage": 100 * sets[np.arange(len(truth)), truth].mean(),
        "set size": sets.sum(axis=1).mean(),
        "count coverage": 100 * inside.mean(),
        "count width": 100 * (counts["upper"] - counts["lower"]).mean() / len(truth),
        "accuracy coverage": 100 * (expected["lower"] <= reached <= expected["upper"]),
    }
