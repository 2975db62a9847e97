"""Scores of 90% intervals."""

import numpy as np
from scipy.stats import beta


def interval_scores(name, lower, upper, truth):
    """Return coverage in %, width, and the interval score: the width plus 20 times the miss."""
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return {
        f"{name} coverage": 100 * np.mean(miss < 1e-9),
        f"{name} width": np.mean(upper - lower),
        f"{name} score": np.mean(upper - lower + 20 * miss),
    }


def binomial_width(labels, num_classes, size):
    """Return the mean width of Jeffreys intervals from these labels, as shares of the rest."""
    counts, n = np.bincount(labels, minlength=num_classes), len(labels)
    lower, upper = beta.ppf([[0.05], [0.95]], counts + 0.5, n - counts + 0.5)
    return np.mean(upper - lower) * np.sqrt(size / (size - n))
