"""Telling rows apart by their content alone."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int

from nebc_bayes._numerics import blocks
from nebc_bayes._types import Matrix


def distinct_rows(X: Matrix) -> tuple[Int[np.ndarray, " M"], Int[np.ndarray, " N"]]:
    """Return the first row of each distinct point, and each row's point, in order of appearance."""
    point_of_row = pd.factorize(_digests(X))[0]
    return np.unique(point_of_row, return_index=True)[1], point_of_row


def _digests(X: Matrix) -> np.ndarray:
    """Let a few bytes stand for each row, which spares a copy of X."""
    if not isinstance(X, np.ndarray):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return np.array([X.indices[s].tobytes() + X.data[s].tobytes() for s in spans], object)
    # Among ten million rows, two that differ share 64 bits with a chance of 3 in a million.
    factors = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    parts = (X[rows] + 0.0 for rows in blocks(len(X), 2**15 // X.shape[1]))  # This makes -0.0 0.0.
    return np.hstack([pd.util.hash_array(p.ravel()).reshape(p.shape) @ factors for p in parts])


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
