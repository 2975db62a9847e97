"""Telling rows apart by their content alone."""

from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int

from nebc_bayes._numerics import blocks
from nebc_bayes._types import Matrix


def distinct_rows(X: Matrix) -> tuple[Int[np.ndarray, " M"], Int[np.ndarray, " N"]]:
    """Return the first row of each distinct point, and each row's point, in order of appearance."""
    # A digest of 128 bits stands for each row, which spares a copy of X.
    digests = [blake2b(row, digest_size=16).digest() for row in _as_bytes(X)]
    point_of_row = pd.factorize(np.array(digests, dtype=object))[0]
    return np.unique(point_of_row, return_index=True)[1], point_of_row


def _as_bytes(X: Matrix) -> Iterator[bytes]:
    if isinstance(X, np.ndarray):
        for rows in blocks(len(X), 2**17 // X.shape[1]):
            yield from map(np.ndarray.tobytes, X[rows] + 0.0)  # adding 0.0 turns -0.0 into 0.0
    else:
        for span in map(slice, X.indptr[:-1], X.indptr[1:]):
            yield X.indices[span].tobytes() + X.data[span].tobytes()


def order_by_content(points: Matrix) -> Int[np.ndarray, " M"]:
    """Return an arbitrary order of the points, the same however rows and columns are arranged.

    Each column is hashed by the values that it holds, and each row by its values and their
    columns' hashes. A second pass tells apart columns that hold the same values in different rows.
    """
    if isinstance(points, np.ndarray) and points.size > 5_000_000:  # lengths tell them apart
        return np.argsort(np.einsum("ij,ij->i", points, points).round(6), kind="stable")
    entries = sp.coo_array(points)
    values = pd.util.hash_array(entries.data.clip(-1e38, 1e38).astype(np.float32))  # less rounding
    keys = np.zeros(points.shape[0], np.uint64)
    for _ in range(2):
        columns = np.zeros(points.shape[1], np.uint64)
        np.add.at(columns, entries.col, pd.util.hash_array(values + keys[entries.row]))
        keys = np.zeros_like(keys)
        np.add.at(keys, entries.row, pd.util.hash_array(values + columns[entries.col]))
    return np.argsort(keys, kind="stable")
