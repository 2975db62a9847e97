"""What an estimator keeps from one fit to the next, while only the labels change."""

from dataclasses import dataclass

import joblib

from nebc_bayes._types import Matrix
from nebc_bayes.graph.build import Graph, build_graph
from nebc_bayes.graph.spectrum import Spectrum, lowest_modes


@dataclass
class Workspace:
    key: str | None = None  # of the graph's input
    graph: Graph | None = None
    modes: tuple[int, Spectrum] | None = None  # how many were asked for, and what was found

    def graph_of(self, X: Matrix, kind: str, n_neighbors: int) -> Graph:
        key = joblib.hash((X, kind, n_neighbors))
        if key != self.key or self.graph is None:
            self.graph, self.key, self.modes = build_graph(X, kind, n_neighbors), key, None
        return self.graph

    def spectrum(self, count: int) -> Spectrum:
        assert self.graph is not None
        if self.modes is None or self.modes[0] != count:
            self.modes = count, lowest_modes(self.graph.affinity, count, self.graph.ordering)
        return self.modes[1]
