"""Telling rows apart by their content alone."""

from itertools import count

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int

from nebc_bayes._numerics import blocks
from nebc_bayes._types import Matrix


def distinct_rows(X: Matrix) -> tuple[Int[np.ndarray, " M"], Int[np.ndarray, " N"]]:
    """Return the first row of each distinct point, and each row's point, in order of appearance."""
    if not isinstance(X, np.ndarray):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        keys = [X.indices[span].tobytes() + X.data[span].tobytes() for span in spans]
        return _numbered(np.array(keys, dtype=object))
    step, salts = 2**17 // X.shape[1], count()
    while True:  # hashes spare a copy of X, and are taken anew should two collide
        salt, hashes = bytes(next(salts)), []
        for rows in blocks(len(X), step):
            block = np.add(X[rows], 0.0, order="C")  # adding 0.0 turns -0.0 into 0.0
            hashes += [
                hash(salt + row) for row in block.view(f"V{block[0].nbytes}").ravel().tolist()
            ]
        first, point_of_row = _numbered(np.array(hashes))
        copies = np.flatnonzero(first[point_of_row] != np.arange(len(X)))
        chunks = (copies[span] for span in blocks(len(copies), step))
        if all(np.array_equal(X[rows], X[first[point_of_row[rows]]]) for rows in chunks):
            return first, point_of_row


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    point_of_row = pd.factorize(keys)[0]
    return np.unique(point_of_row, return_index=True)[1], point_of_row


def order_by_content(points: Matrix) -> Int[np.ndarray, " M"]:
    """Return an arbitrary order of the points, the same however rows and columns are arranged.

    A column is known by the values that it holds, and a row by its values in such columns. A
    second pass tells columns with equal values apart by the rows in which they have them.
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
