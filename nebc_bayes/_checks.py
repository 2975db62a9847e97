"""Checks of the arrays and numbers that the mathematics takes. Each error names its remedy."""

from collections.abc import Collection
from numbers import Integral

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._messages import Message, Setting
from nebc_bayes._types import MatrixLike

ROW_SUM_TOLERANCE = 1e-5  # admits rows that were normalised in float32


def _number(value: float, name: str) -> float:
    if isinstance(value, str | bool) or value is None or np.ndim(value) != 0:
        raise ValueError(f"{name} must be a single number, got {value!r}.")
    return float(value)


def check_alpha(alpha: float) -> float:
    if not _number(alpha, "alpha") >= 0:
        raise ValueError(f"alpha must be 0, a positive number or inf, got {alpha}.")
    return float(alpha)


def check_gamma(gamma: float) -> float:
    if not 0 <= _number(gamma, "gamma") < 1:
        raise ValueError(
            f"gamma is the chance that the walk takes another step and must lie in [0, 1), "
            f"got {gamma}."
        )
    return float(gamma)


def check_level(level: float) -> float:
    if not 0 < _number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, got {level}.")
    return float(level)


def check_count(value: object, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        wanted = f" must be a whole number of at least {minimum}, got {value!r}."
        raise ValueError(Message(Setting(name), wanted))
    return int(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_nonnegative(matrix: MatrixLike, name: str, square: bool = True) -> sp.csr_array:
    """Return a dense or sparse matrix of finite, non-negative numbers as a new CSR array."""
    shape = np.shape(matrix)
    if len(shape) != 2 or 0 in shape or (square and shape[0] != shape[1]):
        wanted = "a square (N, N) matrix" if square else "a matrix"
        raise ValueError(f"{name} must be {wanted}, got shape {shape}.")
    values = matrix if sp.issparse(matrix) else np.asarray(matrix, dtype=float)
    result = sp.csr_array(values, dtype=float, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    bad = np.flatnonzero(~np.isfinite(result.data) | (result.data < 0))
    if bad.size:
        row = np.searchsorted(result.indptr, bad[0], side="right") - 1
        raise ValueError(
            f"{name} must be finite and non-negative, but row {row}, column "
            f"{result.indices[bad[0]]} is {result.data[bad[0]]}."
        )
    return result


def _rounding_error(probs: np.ndarray) -> float:
    """Return how far from 1 a row can sum, given the decimals that the numbers have."""
    any_format = 0.01  # float16, bfloat16, or three significant digits
    for decimals in range(1, 6):
        if np.abs(probs - probs.round(decimals)).max() < 1e-7:
            return float(np.clip(probs.shape[-1] * 0.5 / 10**decimals, any_format, 0.5))
    return any_format


def _check_row_sums(sums: np.ndarray, name: str, remedy: str, slack: float = 0) -> None:
    bad = np.argwhere(~(np.abs(sums - 1) <= ROW_SUM_TOLERANCE + slack))
    if bad.size:
        raise ValueError(
            f"Each row of {name} must be a distribution, but row {bad[0][-1]} sums to "
            f"{sums[tuple(bad[0])]:.6g}. {remedy}"
        )


def check_walk(B: MatrixLike) -> sp.csr_array:
    """Return a row-stochastic (N, N) matrix as a CSR array whose rows sum to 1 to rounding."""
    walk = check_nonnegative(B, "B")
    sums = walk.sum(axis=1)
    _check_row_sums(sums, "B", "Build B from an affinity matrix with walk_matrix(W, gamma).")
    walk.data /= np.repeat(sums, np.diff(walk.indptr))
    return walk


def check_base_probs(
    sigma: ArrayLike, num_rows: int, name: str = "sigma"
) -> Float[np.ndarray, "*draws N K"]:
    """Return σ, or draws of σ, with rows that sum to 1. They may have been rounded."""
    probs = np.asarray(sigma, dtype=float)
    if probs.ndim not in (2, 3) or probs.shape[-2] != num_rows or 0 in probs.shape:
        raise ValueError(
            f"{name} must have shape (N, K), or (draws, N, K), with N = {num_rows} rows and one "
            f"column per class; got shape {probs.shape}."
        )
    bad = np.argwhere(~np.isfinite(probs) | (probs < 0))
    if bad.size:
        raise ValueError(
            f"{name} must hold finite, non-negative probabilities, but row {bad[0][-2]} has "
            f"{probs[tuple(bad[0])]}."
        )
    sums = probs.sum(axis=-1)
    if not (np.abs(sums - 1) <= ROW_SUM_TOLERANCE).all():
        _check_row_sums(sums, name, "Divide each row by its sum.", _rounding_error(probs))
    return probs / sums[..., None]


def check_label_codes(y: ArrayLike, num_rows: int, num_classes: int) -> Int[np.ndarray, " N"]:
    """Return labels as class numbers from 0, with -1 for an unlabelled row."""
    codes = np.asarray(y)
    if codes.shape != (num_rows,):
        raise ValueError(f"y must have one entry per row, shape ({num_rows},); got {codes.shape}.")
    bad = np.flatnonzero(~np.isin(codes, np.arange(-1, num_classes)))
    if bad.size:
        raise ValueError(
            f"y must hold class numbers from 0 to {num_classes - 1}, and -1 for an unlabelled "
            f"row, but row {bad[0]} is {codes[bad[:1]].tolist()[0]!r}. The estimators, such as "
            f"DDDClassifier, take labels of any type."
        )
    return codes.astype(np.int32)


def check_proportions(proportions: ArrayLike, num_classes: int) -> Float[np.ndarray, " K"]:
    values = np.asarray(proportions, dtype=float)
    valid = values.shape == (num_classes,) and (values > 0).all()
    # 0.33 thrice is a rounded third, and 0.5 with 0.6 is a slip.
    if not valid or not abs(values.sum() - 1) <= min(_rounding_error(values), 0.05) + 1e-9:
        wanted = f" must be {num_classes} positive numbers, one per class, that sum to 1; got "
        raise ValueError(Message(Setting("class_proportions"), wanted, f"{proportions!r}."))
    return values / values.sum()
