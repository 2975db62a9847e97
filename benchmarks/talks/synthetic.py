"""Data made to the talks' descriptions. Neither talk gives its generator."""

import numpy as np


def two_helixes(seed, size=200, noise=0.05):
    """Return two strands of `size` points that wind twice round one axis, half a turn apart."""
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], size)
    turn = np.tile(np.linspace(0, 4 * np.pi, size), 2)
    angle = turn + np.pi * y
    X = np.column_stack([np.cos(angle), np.sin(angle), turn / np.pi])
    return X + noise * rng.normal(size=X.shape), y


def four_features(seed, clusters=4, size=100, noise=0.1):
    """Return two classes of `size` points in z-scores, and each point's irrelevant cluster.

    Columns 1 and 2 hold two interlocking half circles, one per class. Columns 3 and 4 hold 2 or 4
    round clusters on the corners of a square, to which rows are assigned at random.
    """
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], size)
    angle, sign = rng.uniform(0, np.pi, len(y)), 1 - 2 * y
    relevant = sign[:, None] * np.column_stack([np.cos(angle) - 0.5, np.sin(angle) - 0.25])
    corner = rng.integers(2, size=(len(y), 2))
    if clusters == 2:
        corner[:, 1] = corner[:, 0]
    X = np.column_stack([relevant, corner]) + noise * rng.normal(size=(len(y), 4))
    return (X - X.mean(axis=0)) / X.std(axis=0), y, corner @ [2, 1]
