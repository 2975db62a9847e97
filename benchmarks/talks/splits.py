"""Random choices of the labelled rows."""

import numpy as np


def labels_per_class(y, count, rng):
    members = [np.flatnonzero(y == k) for k in np.unique(y)]
    return np.concatenate([rng.choice(rows, count, replace=False) for rows in members])


def shuffle_with_all_classes(y, count, rng):
    """Return the rows in a random order whose first `count` include every class."""
    while True:
        order = rng.permutation(len(y))
        if len(set(y[order[:count]])) == len(set(y)):
            return order
