"""Which rows should be labelled first, while there is no model?"""

import numpy as np
from jaxtyping import Int

from nebc_bayes._types import Matrix
from nebc_bayes.graph.build import build_graph
from nebc_bayes.graph.duplicates import distinct_rows
from nebc_bayes.labelling.optimal_design import best_rows
from nebc_bayes.labelling.regressions import on_spectrum, on_topics

MAX_SEARCHED = 10_000  # rows


def starters(
    X: Matrix, graph: str, count: int, labelled: Int[np.ndarray, " L"], rng: np.random.RandomState
) -> Int[np.ndarray, " count"]:
    """Return the distinct rows that best determine a regression on the graph, or on topics."""
    first_row = point_of_row = np.arange(X.shape[0])
    if graph == "knn":
        first_row, point_of_row = distinct_rows(X)

    def sample(rows: np.ndarray, limit: int) -> np.ndarray:
        return rows if len(rows) <= limit else np.sort(rng.choice(rows, limit, replace=False))

    labelled = np.unique(first_row[point_of_row[labelled]])
    candidates = sample(np.setdiff1d(first_row, labelled), max(MAX_SEARCHED, count))
    labelled = sample(labelled, MAX_SEARCHED)
    if len(candidates) < 2:
        return candidates
    if graph == "knn" and (subjects := on_topics(X, candidates, labelled)):
        return candidates[best_rows([subjects], count)]
    nodes = np.union1d(candidates, labelled) if graph == "knn" else first_row
    places = np.searchsorted(nodes, candidates), np.searchsorted(nodes, labelled)
    return candidates[best_rows(on_spectrum(build_graph(X[nodes], graph), *places), count)]
