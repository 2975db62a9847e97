"""The Laplacian, and the heat kernel, Green's function and normalised cut that come from it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from nebc_bayes._numerics import require_memory
from nebc_bayes._types import MatrixLike
from nebc_bayes.graph.affinity import is_symmetric, reaches
from nebc_bayes.graph.solver import eliminate, factorize, is_narrow
from nebc_bayes.propagation.inputs import check_positive, read_affinity, read_one_hot

_SHIFT = 1e-10  # makes the normalised Laplacian invertible


class NormalizedCut(NamedTuple):
    side: Bool[np.ndarray, " N"]  # which part each row is in; row 0 is in the False part
    value: float  # cut / volume of one part + cut / volume of the other
    vector: Float[np.ndarray, " N"]  # f with L f = λ D f, of length 1
    eigenvalue: float  # λ, below which no cut's value can be


def laplacian(W: MatrixLike) -> sp.csr_array:
    """Return L = D - W as a sparse array. For a symmetric W, f'Lf = ½ Σ w_ij (f_i - f_j)².

    >>> laplacian([[0, 2], [2, 0]]).toarray()
    array([[ 2., -2.],
           [-2.,  2.]])
    """
    affinity = read_affinity(W)
    return sp.csr_array(sp.diags_array(affinity.sum(axis=1)) - affinity)


def heat_kernel(W: MatrixLike, t: float, y: ArrayLike | None = None) -> Float[np.ndarray, "n n"]:
    """Return the dense matrix exp(-tL), or with labels `y` exp(-t L_uu) on the unlabelled rows.

    Entry (i, j) is the chance that a walk from i, which takes each edge at the rate of its weight,
    is on j at time t. With `y` the labelled rows absorb the walk.

    >>> heat_kernel([[0, 1], [1, 0]], t=np.log(2) / 2).round(6)
    array([[0.75, 0.25],
           [0.25, 0.75]])
    """
    t, generator = check_positive(t, "t", or_zero=True), laplacian(W)
    if y is not None:
        unlabelled = ~read_one_hot(y, generator.shape[0]).any(axis=1)
        generator = generator[unlabelled][:, unlabelled]
    size = generator.shape[0]
    require_memory(
        80 * size**2,
        f"The heat kernel of {size:,} rows",
        "Apply it to vectors V with scipy.sparse.linalg.expm_multiply(-t * laplacian(W), V).",
    )
    # Rounding moves the eigenvalue 0 by about 1e-16 of the largest degree, and t multiplies that.
    if t * float(generator.diagonal().max(initial=0)) > 1e10:
        raise ValueError(
            f"t = {t:g} is too long a time for the heat kernel to be computed accurately. "
            f"Keep t times the largest row sum of W below 1e10."
        )
    return np.maximum(expm(-t * generator.toarray()), 0)


def greens_function(W: MatrixLike, y: ArrayLike) -> Float[np.ndarray, "u u"]:
    """Return G = L_uu^-1 = ∫ exp(-t L_uu) dt, dense, over the unlabelled rows in their order.

    Entry (i, j) is the time that a walk from i spends on j before it meets a label. The harmonic
    function is G W_ul f_l.

    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> (3 * greens_function(path, [0, -1, -1, 1])).round(6)
    array([[2., 1.],
           [1., 2.]])
    """
    affinity = read_affinity(W)
    labelled = read_one_hot(y, affinity.shape[0]).sum(axis=1) > 0
    size = int((~labelled).sum())
    require_memory(
        48 * size**2,
        f"The Green's function of {size:,} rows",
        "harmonic_function(W, y) gives G W_ul f_l without forming G.",
    )
    unreached = np.flatnonzero(~reaches(affinity, labelled))
    if unreached.size:
        raise ValueError(
            f"{unreached.size} rows reach no label, row {unreached[0]} among them, so L_uu has no "
            f"inverse. Label one row in each such group, or leave those rows out."
        )
    if size == 0:
        return np.zeros((0, 0))
    edges = affinity[~labelled]
    with np.errstate(all="ignore"):
        green = eliminate(
            edges[:, ~labelled].toarray(), edges[:, labelled].sum(axis=1), np.eye(size)
        )
    if not np.isfinite(green).all():
        raise ValueError(
            "Some rows are tied to the labels so weakly that the Green's function overflows. "
            "Widen the kernel that W came from, or label one of those rows."
        )
    return green


def normalized_cut(W: MatrixLike) -> NormalizedCut:
    """Split a symmetric graph in two, without labels, by the second eigenvector of L f = λ D f.

    Of all thresholds on the vector, the one whose cut has the least value is taken. This
    approximates the best cut, which is NP-hard to find. A graph in several pieces has cuts of
    value 0, and its largest piece is then set against the rest.

    >>> normalized_cut(np.eye(4, k=1) + np.eye(4, k=-1)).side
    array([False, False,  True,  True])
    """
    affinity = read_affinity(W)
    if affinity.shape[0] < 2:
        raise ValueError("W has a single row, and a cut needs at least two.")
    if not is_symmetric(affinity):
        raise ValueError("The normalised cut needs a symmetric W. Pass (W + W.T) / 2.")
    degree = affinity.sum(axis=1)
    num_pieces, piece = connected_components(affinity, directed=False)
    if num_pieces > 1:
        side = piece == np.bincount(piece).argmax()
        value = eigenvalue = 0.0
        vector = side - (np.average(side, weights=degree) if degree.any() else side.mean())
    else:
        eigenvalue, vector = _second_eigenpair(affinity, degree)
        side, value = _best_threshold(affinity, degree, vector)
    if side[0]:
        side, vector = ~side, -vector
    vector = vector / np.abs(vector).max()
    return NormalizedCut(side, value, vector / np.linalg.norm(vector), eigenvalue)


def _second_eigenpair(affinity: sp.csr_array, degree: np.ndarray) -> tuple[float, np.ndarray]:
    size, root = len(degree), np.sqrt(degree)
    scaling, identity = sp.diags_array(1 / root), sp.eye_array(size)
    normalized = sp.csr_array(identity - scaling @ affinity @ scaling)
    # The first eigenvector is known. Removing it keeps it apart from a second one that is near 0.
    first = root / np.linalg.norm(root)
    # Long, thin graphs have eigenvalues too close for Lanczos, but factorise cheaply.
    if is_narrow(normalized):
        reverse = factorize(normalized + _SHIFT * identity).solve
    else:
        reverse = (3 * identity - normalized).dot

    def without_first(vector: np.ndarray) -> np.ndarray:
        return vector - first * (first @ vector)

    shape, start = (size, size), np.random.default_rng(0).normal(size=size)
    system = LinearOperator(shape, lambda v: without_first(reverse(without_first(v))), dtype=float)
    second = eigsh(system, 1, which="LA", v0=start, tol=1e-10)[1][:, 0]
    return max(float(second @ (normalized @ second)), 0.0), second / root


def _best_threshold(
    affinity: sp.csr_array, degree: np.ndarray, vector: np.ndarray
) -> tuple[np.ndarray, float]:
    order = np.argsort(vector, kind="stable")
    rank = np.argsort(order)
    edges = affinity.tocoo()
    # Moving the threshold past a node cuts its edges to later nodes, and uncuts the earlier ones.
    change = np.bincount(rank[edges.row], edges.data * np.sign(rank[edges.col] - rank[edges.row]))
    below, above = degree[order].cumsum()[:-1], degree[order][::-1].cumsum()[-2::-1]
    # Summing from the lighter end keeps the rounding small beside that part's volume.
    cut = np.where(below <= above, change.cumsum()[:-1], -change[::-1].cumsum()[-2::-1]).clip(0)
    values = cut / below + cut / above
    return rank > values.argmin(), float(values.min())
