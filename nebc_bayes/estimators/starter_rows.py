"""What to label when nothing is labelled yet."""

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from nebc_bayes._alignment import align_links, as_pandas, index_of, read_positions
from nebc_bayes._checks import check_choice, check_count
from nebc_bayes._types import Matrix, MatrixLike, Seed
from nebc_bayes.estimators.features import read_features, warn_of_dominant_column
from nebc_bayes.graph.build import build_graph
from nebc_bayes.graph.duplicates import distinct_rows
from nebc_bayes.labelling.optimal_design import best_rows
from nebc_bayes.labelling.regressions import on_spectrum, on_topics

MAX_SEARCHED = 10_000  # rows


def starter_rows(
    X: MatrixLike,
    count: int = 10,
    labelled: ArrayLike | None = None,
    *,
    graph: str = "knn",
    random_state: Seed = 0,
) -> Int[np.ndarray, " count"]:
    """Return positions of rows that cover the data, best first, to label before there is a model.

    No two are equal, and none equals a labelled row, so fewer come back if too few differ. Above
    10,000 distinct rows, a random sample of that many is searched.

    Args:
        X: the features that will be fitted, on the same scales.
        count: how many rows to return.
        labelled: rows that are labelled already, as positions or a boolean mask. The search goes
            on where they leave off.
        graph: "knn", or "precomputed" if X is an affinity matrix.
        random_state: the seed of the sample.

    >>> X = np.concatenate([np.linspace(0, 1, 50), np.linspace(5, 6, 50)])[:, None]
    >>> sorted((starter_rows(X, 2) // 50).tolist())
    [0, 1]
    """
    check_count(count, "count")
    check_choice(graph, "graph", ("knn", "precomputed"))
    X = align_links(X, None, index_of(X), "X") if graph == "precomputed" else X
    features = read_features(BaseEstimator(), X, reset=True)
    size = features.shape[0]
    done = read_positions(() if labelled is None else labelled, size, index_of(X), "labelled")
    if graph == "knn":
        warn_of_dominant_column(features, as_pandas(X))
    return starters(features, graph, count, done, check_random_state(random_state))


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
