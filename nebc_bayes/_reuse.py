"""Work that does not depend on the labels, kept for the next round of labelling.

A `reusable` function's result is keyed by the `fingerprint` of its arguments, and looked for in the
stores that are in use: an estimator's `Workspace` in memory, and the command line's `DiskCache`.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, Protocol, TypeVar, cast

import joblib
import numpy as np
import scipy.sparse as sp

P = ParamSpec("P")
R = TypeVar("R")


class Store(Protocol):
    def fetch(self, key: str, compute: Callable[[], R]) -> R:
        """Return what is kept under `key`, computing and keeping it if nothing is."""
        ...


_stores: ContextVar[tuple[Store, ...]] = ContextVar("stores", default=())


@contextmanager
def reusing(store: Store) -> Iterator[None]:
    """Let `reusable` functions look in this store first, within the block."""
    token = _stores.set((*_stores.get(), store))
    try:
        yield
    finally:
        _stores.reset(token)


def reusable(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a pure function that is slower than reading its arguments. Never modify its result."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        compute: Callable[[], R] = functools.partial(function, *args, **kwargs)
        if stores := _stores.get():
            key = fingerprint(function.__module__, function.__qualname__, args, *kwargs.items())
            for store in stores:
                compute = functools.partial(store.fetch, key, compute)
        return compute()

    return wrapper


def fingerprint(*values: object) -> str:
    """Return a digest of the values' content. Large arrays are read in place."""
    digest = hashlib.sha256()

    def add(value: object) -> None:
        if isinstance(value, tuple):
            digest.update(f"({len(value)}".encode())
            for item in value:
                add(item)
        elif isinstance(value, str | bytes):
            content = value.encode("utf-8", "surrogatepass") if isinstance(value, str) else value
            digest.update(f"{type(value).__name__}{len(content)}:".encode() + content)
        elif isinstance(value, sp.csr_array):
            add(("csr", value.shape, value.data, value.indices, value.indptr))
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            digest.update(f"{value.dtype}{value.shape}{np.isfortran(value)}".encode())
            digest.update(np.ascontiguousarray(value.T if np.isfortran(value) else value).data)
        else:
            digest.update(joblib.hash(value).encode())

    add(values)
    return digest.hexdigest()


class Workspace:
    """The last fit's graph, and the results of its `reusable` steps, such as the spectrum."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Free the memory. The next fit starts afresh."""
        self._kept: dict[str, object] = {}
        self._used: set[str] = set()

    def start_from(self, key: str, compute: Callable[[], R]) -> R:
        """Fetch what all other work rests on. If that is new, nothing that was kept is of use."""
        if key not in self._kept:
            self.clear()
        return self.fetch(key, compute)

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
