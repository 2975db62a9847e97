"""Checks on the feature matrix that an estimator is given, and on a network beside it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nebc_bayes._alignment import align_links, as_pandas
from nebc_bayes._checks import check_nonnegative
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.inference.rows import column_name
from nebc_bayes.tables.blocks import marked_blocks

MAX_ROWS = 10_000_000
MAX_DENSE_COLUMNS = 100_000
_NOT_NUMBERS = ("string", "date", "datetime")
_DOMINANT_SHARE = 0.9
_DOMINANT_RATIO = 100  # of variances: the column is ten times as wide as the typical other one


def read_features(estimator: BaseEstimator, given: MatrixLike, *, reset: bool) -> Matrix:
    """Return X as finite float64, a dense array or CSR, and record or check its columns."""
    _refuse_oversized(given := as_pandas(given))
    if isinstance(given, pd.DataFrame):
        _refuse_other_than_numbers(given)
    X = validate_data(
        estimator,
        given,
        reset=reset,
        accept_sparse="csr",
        dtype=np.float64,
        ensure_all_finite=False,
        ensure_min_samples=2 if reset else 1,
    )
    X = sp.csr_array(X) if sp.issparse(X) else X
    if not np.isfinite(X.data if sp.issparse(X) else X).all():
        entries = sp.coo_array(X)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise ValueError(
            f"X contains {'NaN' if np.isnan(entries.data[bad]) else 'infinity'} in row "
            f"{entries.row[bad]}, column {column_name(given, entries.col[bad])}. Fill it in, "
            f"for example with sklearn.impute.SimpleImputer, or drop the row."
        )
    return X


def read_links(
    affinity: MatrixLike, shape: tuple[int, int], index: pd.Index | None, fitted: pd.Index | None
) -> sp.csr_array:
    """Return the affinities of X's rows to the fitted ones."""
    links = check_nonnegative(align_links(affinity, index, fitted, "affinity"), "affinity", False)
    if links.shape != shape:
        raise ValueError(
            f"affinity must have a row for each row of X and a column for each fitted row, "
            f"shape {shape}; got {links.shape}."
        )
    return links


def vector_blocks(
    given: Mapping[str, tuple[int, int]] | None, X: MatrixLike, width: int
) -> dict[str, slice]:
    """Return the blocks of columns that the user named, or else those that `TableEncoder` made."""
    bounds = marked_blocks(X) if given is None else given
    for name, (start, stop) in bounds.items():
        if not 0 <= start < stop <= width:
            raise ValueError(
                f"vector_columns[{name!r}] must be (start, stop) within the {width} columns of X; "
                f"got {(start, stop)}."
            )
    return {name: slice(*span) for name, span in bounds.items()}


def warn_of_dominant_column(X: Matrix, given: MatrixLike) -> None:
    """Warn when distances are in effect taken along one column."""
    rows = X.shape[0] if sp.issparse(X) else int(np.clip(2 * 10**6 // X.shape[1], 100, 10_000))
    sample = X[:: max(X.shape[0] // min(rows, 10_000), 1)]
    # Differences between rows half the data apart are what distances are made of.
    gaps = sample - sample[np.roll(np.arange(sample.shape[0]), sample.shape[0] // 2)]
    gaps = gaps / max(abs(gaps).max(), np.finfo(float).tiny)
    spread = np.asarray((gaps * gaps).sum(axis=0))
    widest = int(spread.argmax())
    others = np.delete(spread, widest)
    others = others[others > 0]
    share = spread[widest] / spread.sum() if others.size else 0
    if share > _DOMINANT_SHARE and spread[widest] > _DOMINANT_RATIO * np.median(others):
        finding = (
            f"Column {column_name(given, widest)} makes up {share:.0%} of the squared "
            f"distances between rows, so the other columns hardly count. Unless that is meant, "
        )
        remedy = "standardise first, for example with sklearn.preprocessing.StandardScaler"
        warn(Message(finding, Setting("standardize", words=remedy), "."))


def _refuse_oversized(X: MatrixLike) -> None:
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2:
        return
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; the limit is {MAX_ROWS:,}. Use a sample.")
    if shape[1] > MAX_DENSE_COLUMNS and not sp.issparse(X):
        raise ValueError(
            f"X has {shape[1]:,} columns; the limit for a dense array is {MAX_DENSE_COLUMNS:,}. "
            f"Pass a sparse matrix, or reduce the columns first."
        )


def _refuse_other_than_numbers(X: pd.DataFrame) -> None:
    for name, column in X.select_dtypes(exclude=["number", "bool"]).items():
        cells = column.dropna().to_numpy()[:1_000]
        if (
            column.dtype.kind == "M"
            or pd.api.types.infer_dtype(cells) in _NOT_NUMBERS
            or any(isinstance(cell, str | list | np.ndarray) for cell in cells)
        ):
            raise ValueError(
                f"Column {name!r} holds text or dates, or lists, not numbers. Encode the table "
                f"first: nb.TableEncoder().fit_transform(X), or "
                f"make_pipeline(nb.TableEncoder(), nb.DDDClassifier())."
            )
