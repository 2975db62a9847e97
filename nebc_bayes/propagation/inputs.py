"""What the methods of this package share: their arguments, checked, and their result."""

from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from nebc_bayes._checks import (
    check_choice,
    check_count,
    check_label_codes,
    check_nonnegative,
    check_proportions,
)
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.graph.affinity import without_diagonal
from nebc_bayes.graph.solver import Solver


class Propagation(NamedTuple):
    """Class probabilities of every row, and whether they are within `tol` of the exact ones."""

    proba: Float[np.ndarray, "N K"]
    converged: bool
    n_iter: int  # a direct solve counts as 1


def complete_rows(
    partial: Float[np.ndarray, "n K"], remainder: Float[np.ndarray, " K"]
) -> Float[np.ndarray, "n K"]:
    """Make each row a distribution, sharing out what it lacks as `remainder` says."""
    rows = partial + np.maximum(1 - partial.sum(axis=1, keepdims=True), 0) * remainder
    return rows / rows.sum(axis=1, keepdims=True)


def read_affinity(W: MatrixLike) -> sp.csr_array:
    return without_diagonal(check_nonnegative(W, "W"))


def read_one_hot(
    y: ArrayLike, num_rows: int, num_classes: int | None = None
) -> Float[np.ndarray, "N K"]:
    """Return labels as indicator rows. An unlabelled row is all zeros."""
    if num_classes is None:
        values = np.asarray(y)
        numbers = values[np.isfinite(values)] if values.dtype.kind in "iuf" else np.zeros(0)
        num_classes = max(int(numbers.max(initial=0)) + 1, 2)
    codes = check_label_codes(y, num_rows, check_count(num_classes, "num_classes", minimum=2))
    if (codes < 0).all():
        raise ValueError("No row is labelled: y is -1 throughout. Label a row of each class.")
    return (codes[:, None] == np.arange(num_classes)).astype(float)


def label_weights(
    one_hot: np.ndarray, class_proportions: ArrayLike | None
) -> Float[np.ndarray, " K"]:
    """Return the weight of one label of each class that makes the labels add up to proportions."""
    counts = one_hot.sum(axis=0)
    if class_proportions is None:
        return np.ones(len(counts))
    shares = check_proportions(class_proportions, len(counts))
    return np.divide(shares * counts.sum(), counts, out=np.zeros(len(counts)), where=counts > 0)


def read_points(X: MatrixLike) -> Matrix:
    """Return features as finite float64, a dense array or CSR."""
    points = check_array(X, accept_sparse="csr", dtype=float, input_name="X")
    return sp.csr_array(points) if sp.issparse(points) else points


def make_solver(method: str, max_iter: int, tol: float) -> Solver:
    return Solver(
        check_choice(method, "method", ("solve", "iterate")),
        check_count(max_iter, "max_iter"),
        check_positive(tol, "tol"),
    )


def check_positive(value: object, name: str, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (0 < number < np.inf or (or_zero and number == 0)):
        wanted = "0 or a finite positive number" if or_zero else "a finite positive number"
        raise ValueError(f"{name} must be {wanted}, got {value!r}.")
    return number
