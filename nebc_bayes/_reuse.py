"""Work that does not depend on the labels, kept for the next round of labelling.

A `reusable` function's result is keyed by the `fingerprint` of its arguments, and looked for in the
stores that are in use: an estimator's `Workspace` in memory, and the command line's `DiskCache`.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, Protocol, TypeVar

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
