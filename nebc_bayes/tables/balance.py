"""How much a text or a vector counts beside ordinary columns, when rows look for neighbours.

The graph can follow only one of the two well. The other still has its own expert in the base.
"""

import numpy as np
from jaxtyping import Int
from sklearn.metrics.pairwise import euclidean_distances

from nebc_bayes._types import Matrix

# Near and unrelated texts differ by about 1 in squared distance, and two values of a standardised
# number by 2. So a text has to count as many columns to pick the neighbours.
WHEN_LEADING, WHEN_FOLLOWING = 25.0, 1.0
MAX_LABELS = 1_000


def columns_per_direction(columns: Matrix, directions: Matrix, y: Int[np.ndarray, " L"]) -> float:
    """Directions lead, unless labelled rows that are near in the columns agree clearly more often.

    The matrices hold the labelled rows. The margin, √L, is at least two standard errors of a count.
    """
    if len(y) < 2:
        return WHEN_LEADING
    by_chance = (np.bincount(y) ** 2).sum() / len(y)
    margin = _agreements(columns, y) - max(_agreements(directions, y), by_chance)
    return WHEN_FOLLOWING if margin > np.sqrt(len(y)) else WHEN_LEADING


def _agreements(points: Matrix, y: Int[np.ndarray, " L"]) -> float:
    """Count the rows whose nearest other row has their label. Ties share the vote."""
    distances = euclidean_distances(points)
    np.fill_diagonal(distances, np.inf)
    nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-6
    return float(((nearest & (y[:, None] == y)).sum(axis=1) / nearest.sum(axis=1)).sum())
