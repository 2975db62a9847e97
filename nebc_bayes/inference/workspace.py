"""What an estimator keeps from one fit to the next, while only the labels change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from nebc_bayes._reuse import fingerprint, reusing
from nebc_bayes._types import Matrix
from nebc_bayes.graph.build import Graph, build_graph

R = TypeVar("R")


class Workspace:
    """The last fit's graph, and the results of its `reusable` steps, such as the spectrum."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Free the memory. The next fit starts afresh."""
        self._kept: dict[str, object] = {}
        self._used: set[str] = set()

    def graph_of(self, X: Matrix, kind: str, n_neighbors: int) -> Graph:
        key = fingerprint(X, kind, n_neighbors)
        if key not in self._kept:  # Nothing that was kept is of use on other data.
            self.clear()
        return self.fetch(key, lambda: build_graph(X, kind, n_neighbors))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the graph and what the block computes or asks for again, and drop the rest."""
        with reusing(self):
            yield
        self._kept = {key: value for key, value in self._kept.items() if key in self._used}
        self._used = set()

    def fetch(self, key: str, compute: Callable[[], R]) -> R:
        self._used.add(key)
        if key not in self._kept:
            self._kept[key] = compute()
        return cast(R, self._kept[key])

    def __reduce__(self) -> tuple[type, tuple]:
        return Workspace, ()  # a pickled model carries no cache
