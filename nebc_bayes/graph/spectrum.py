"""The smoothest functions on a graph: the lowest eigenpairs of its random-walk Laplacian I - T."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._numerics import blocks, one_blas_thread, thread_map
from nebc_bayes.graph.ordering import local_ordering

_DENSE_LIMIT = 600  # nodes
_SPARE = 16  # extra vectors, since the last ones of a block converge slowly
_MAX_PRODUCTS = 90
_MAX_DEGREE = 30
_MAX_GROWTH = 1e3  # between vectors in one filtering; more would outrun float32
_TOLERANCE = 2e-3


class Spectrum(NamedTuple):
    """Above 600 nodes the pairs are approximate, and `residual` says how nearly."""

    values: Float[np.ndarray, " M"]  # ascending, from 0
    vectors: Float[np.ndarray, "N M"]  # zero at a node with no edges
    residual: float  # root mean square of |Lv - μv|, for the symmetric Laplacian


def lowest_modes(affinity: sp.csr_array, count: int) -> Spectrum:
    """Return `count` eigenpairs, or all of a smaller graph. Edge directions are ignored."""
    weights = sp.csr_array(affinity + affinity.T)
    weights.data /= weights.data.max(initial=0) or 1
    degree = weights.sum(axis=1)
    inverse_root = np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 1e-30)
    scaling = sp.diags_array(inverse_root)
    similar = sp.csr_array(scaling @ weights @ scaling)  # symmetric, with the spectrum of T
    if len(degree) <= max(_DENSE_LIMIT, 2 * count):
        values, vectors = la.eigh(similar.toarray(), driver="evd")
        values, vectors, residual = values[::-1][:count], vectors[:, ::-1][:, :count], 0.0
    else:
        ordering = local_ordering(similar)
        local = ordering.apply(similar).astype(np.float32)
        with one_blas_thread():
            values, vectors, residual = _filtered_subspace(local, count)
        vectors = vectors[ordering.new]
    vectors *= inverse_root[:, None].astype(vectors.dtype)
    return Spectrum(np.maximum(1 - values, 0), vectors, residual)


def _filtered_subspace(matrix: sp.csr_array, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Find the top eigenpairs by subspace iteration with Chebyshev filters.

    Unlike Lanczos it finds a repeated eigenvalue, as a disconnected graph has, in full. The
    number of products is bounded, so the time is linear in the size of the graph.
    """
    size = matrix.shape[0]
    basis = np.random.default_rng(0).random((size, count + _SPARE), np.float32) - np.float32(0.5)
    cutoff, products = 0.5, 0
    while True:
        growth = np.arccosh(2 * 2 / (1 + cutoff) - 1)
        degree = int(np.clip(np.arccosh(_MAX_GROWTH) / growth, 2, _MAX_DEGREE))
        _filter(matrix, basis, cutoff, degree)
        values, residuals = _rayleigh_ritz(matrix, basis)
        products += degree + 1
        residual = float(np.sqrt(np.mean(residuals[:count] ** 2)))
        if residual < _TOLERANCE or products >= _MAX_PRODUCTS:
            return values[:count], basis[:, :count], residual
        cutoff = float(np.clip(values[-1], -0.5, 0.995))


def _filter(matrix: sp.csr_array, basis: np.ndarray, cutoff: float, degree: int) -> None:
    """Apply in place the polynomial that is small on [-1, cutoff] and grows fastest above it."""
    shift = sp.eye_array(matrix.shape[0]) * (1 - cutoff) / 2
    doubled = sp.csr_array((matrix + shift) * (4 / (1 + cutoff)), dtype=np.float32)

    def filter_columns(columns: slice) -> None:
        previous = np.ascontiguousarray(basis[:, columns])
        current = doubled @ previous / 2
        for _ in range(degree - 1):
            following = doubled @ current
            following -= previous
            previous, current = current, following
        basis[:, columns] = current

    thread_map(filter_columns, blocks(basis.shape[1], 32))


def _rayleigh_ritz(matrix: sp.csr_array, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate the basis in place to its Ritz vectors. Return their values and residuals."""
    spans = blocks(len(basis), 2048)

    def moments(rows: slice) -> np.ndarray:
        part, image = basis[rows].astype(float), (matrix[rows] @ basis).astype(float)
        return np.array([part.T @ part, part.T @ image, image.T @ image])

    gram, projected, squared = np.sum(thread_map(moments, spans), axis=0)
    ridge = 1e-12 * np.trace(gram) * np.eye(len(gram))
    values, rotation = la.eigh(projected, gram + ridge)
    values, rotation = values[::-1], rotation[:, ::-1]
    single = rotation.astype(np.float32)

    def rotate(rows: slice) -> None:
        basis[rows] = basis[rows] @ single

    thread_map(rotate, spans)
    lengths = (rotation * (squared @ rotation)).sum(axis=0)
    return values, np.sqrt(np.maximum(lengths - values**2, 0))
