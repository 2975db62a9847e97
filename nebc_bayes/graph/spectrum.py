"""The smoothest functions on a graph: the lowest eigenpairs of its random-walk Laplacian I - T.

The method is subspace iteration with Chebyshev filters. Unlike Lanczos's it finds a repeated
eigenvalue, as a disconnected graph has, in full. A large graph starts from the eigenvectors of a
coarser one and is filtered once, so the work is linear in its size.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components

from nebc_bayes._numerics import blocks, one_blas_thread, thread_map
from nebc_bayes._progress import progress_bar
from nebc_bayes._reuse import reusable
from nebc_bayes.graph.coarsening import membership, nested_groups
from nebc_bayes.graph.ordering import Ordering

_DENSE_LIMIT = 600  # nodes
_SPARE = 16  # extra vectors, since the last ones of a block converge slowly
_COARSEST = 10_000  # nodes; a graph this small starts at random, and is filtered until it converges
_MAX_PRODUCTS, _MAX_DEGREE = 90, 30
# A coarser graph's vectors are wrong mostly in their steps from group to group. A short filter with
# a low cutoff removes those, and regressions on the result are as accurate as after a long one.
_SMOOTHING_CUTOFF, _SMOOTHING_DEGREE = 0.93, 10
_MAX_GROWTH = 1e3  # between vectors in one filtering; more would outrun float32
_TOLERANCE = 2e-3
_RELATIVE_TOLERANCE = 0.05  # of the last eigenvalue, which shrinks as a graph grows


class Spectrum(NamedTuple):
    """Above 600 nodes the pairs are approximate, and `residual` says how nearly."""

    values: Float[np.ndarray, " M"]  # ascending, from 0
    vectors: Float[np.ndarray, "N M"]  # zero on the `small_components`
    residual: float  # root mean square of |Lv - μv|, for the symmetric Laplacian


def small_components(links: sp.csr_array, count: int) -> Int[np.ndarray, " N"]:
    """Number the components too small for a fair share of `count` modes. Other nodes get -1.

    Each component has a mode of eigenvalue 0. Hundreds of small ones would take all the lowest
    modes, and leave none to describe the large ones. `links` must be symmetric, so that the search
    can follow them one way, which is quicker.
    """
    component = connected_components(links, connection="strong")[1]
    sizes = np.bincount(component)[component]
    return np.where(sizes < max(len(component) / count, 2), component, -1)


@reusable
def lowest_modes(affinity: sp.csr_array, count: int, ordering: Ordering) -> Spectrum:
    """Return `count` eigenpairs, or all of a smaller graph. Edge directions are ignored."""
    similar = sp.csr_array(affinity + affinity.T)
    similar.data /= similar.data.max(initial=0) or 1
    degree = similar.sum(axis=1)
    degree[small_components(similar, count) >= 0] = 0
    inverse_root = np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 1e-30)
    # D^(-1/2) W D^(-1/2) is symmetric, with the spectrum of T.
    similar.data *= np.repeat(inverse_root, np.diff(similar.indptr))
    similar.data *= inverse_root[similar.indices]
    similar.eliminate_zeros()
    if len(degree) <= max(_DENSE_LIMIT, 2 * count):
        values, vectors = la.eigh(similar.toarray(), driver="evd")
        values, vectors, residual = values[::-1][:count], vectors[:, ::-1][:, :count], 0.0
    else:
        local = ordering.apply(similar).astype(np.float32)
        root_degree = (degree * inverse_root)[ordering.old]
        with one_blas_thread(), progress_bar("The graph's spectrum", None, " products") as bar:
            values, vectors, residual = _top_modes(
                local, root_degree, count, _MAX_PRODUCTS, bar.update
            )
        values, vectors = values[:count], vectors[ordering.new, :count]
    vectors *= inverse_root[:, None].astype(vectors.dtype)
    return Spectrum(np.maximum(1 - values, 0), vectors, residual)


def _top_modes(
    matrix: sp.csr_array, root_degree: np.ndarray, count: int, most: int, tick: Callable[[], object]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the largest eigenvalues and some spare ones, their vectors, and the residual."""
    size, width = matrix.shape[0], count + _SPARE
    levels = nested_groups(matrix, max_levels=1) if size > _COARSEST else []
    if coarse_start := levels and 4 * width < (groups := levels[0]).max() < size / 2:
        coarse_root = np.sqrt(np.bincount(groups, root_degree**2))
        weights = root_degree / np.where(coarse_root > 0, coarse_root, 1)[groups]
        spread = membership(groups, weights.astype(np.float32))  # its columns are orthonormal
        coarse = spread.T.tocsr() @ (matrix @ spread)
        values, basis, _ = _top_modes(coarse, coarse_root, count, _MAX_PRODUCTS // 2, tick)
        basis, cutoff = spread @ basis, min(values[-1], _SMOOTHING_CUTOFF)
    else:
        basis, cutoff = np.random.default_rng(0).random((size, width), np.float32) - 0.5, 0.5
    products, longest = 0, _SMOOTHING_DEGREE if coarse_start else _MAX_DEGREE
    while True:
        cutoff = float(np.clip(cutoff, -0.5, 0.995))
        growth = np.arccosh(2 * 2 / (1 + cutoff) - 1)
        degree = int(np.clip(np.arccosh(_MAX_GROWTH) / growth, 2, longest))
        basis = _filter(matrix, basis, cutoff, degree, tick)
        values, residuals = _rayleigh_ritz(matrix, basis)
        products, cutoff = products + degree + 1, values[-1]
        residual = float(np.sqrt(np.mean(residuals[:count] ** 2)))
        tolerance = min(_TOLERANCE, _RELATIVE_TOLERANCE * (1 - values[count - 1]))
        if coarse_start or residual < tolerance or products >= most:
            return values, basis, residual


def _filter(
    matrix: sp.csr_array, basis: np.ndarray, cutoff: float, degree: int, tick: Callable[[], object]
) -> np.ndarray:
    """Apply the polynomial that is small on [-1, cutoff] and grows fastest above it.

    Each term of the recurrence overwrites the one before last, so `basis` is lost.
    """
    size = matrix.shape[0]
    shift = sp.eye_array(size, dtype=np.float32) * ((1 - cutoff) / 2)
    doubled = sp.csr_array((matrix + shift) * (4 / (1 + cutoff)))
    parts = [(rows, doubled[rows]) for rows in blocks(size, min(-(-size // 2), 4096))]
    previous, current = np.zeros_like(basis), basis

    def advance(part: tuple[slice, sp.csr_array]) -> None:
        rows, block = part
        np.subtract(block @ current, previous[rows], out=previous[rows])

    for term in range(degree):
        thread_map(advance, parts)
        previous, current = current, previous
        if term == 0:
            current /= 2
        tick()
    return current


def _rayleigh_ritz(matrix: sp.csr_array, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate the basis in place to its Ritz vectors. Return their values and residuals."""
    spans = blocks(len(basis), 2048)

    def moments(rows: slice) -> np.ndarray:
        part, image = basis[rows].astype(float), (matrix[rows] @ basis).astype(float)
        return np.array([part.T @ part, part.T @ image, image.T @ image])

    # A few blocks at a time, as all their moments together can outgrow the basis.
    sums = (np.sum(thread_map(moments, spans[some]), axis=0) for some in blocks(len(spans), 16))
    gram, projected, squared = reduce(np.add, sums)
    ridge = 1e-12 * np.trace(gram) * np.eye(len(gram))
    values, rotation = la.eigh(projected, gram + ridge)
    values, rotation = values[::-1], rotation[:, ::-1]
    single = rotation.astype(np.float32)

    def rotate(rows: slice) -> None:
        basis[rows] = basis[rows] @ single

    thread_map(rotate, spans)
    lengths = (rotation * (squared @ rotation)).sum(axis=0)
    return values, np.sqrt(np.maximum(lengths - values**2, 0))
