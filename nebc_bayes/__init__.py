"""Bayesian neighborhood-based classification: fill in missing labels and say how sure you are."""

from nebc_bayes.exceptions import DataWarning
from nebc_bayes.graph.truncation import truncated_walk
from nebc_bayes.graph.walk import walk_matrix, walk_operator

__all__ = [
    "DataWarning",
    "truncated_walk",
    "walk_matrix",
    "walk_operator",
]
