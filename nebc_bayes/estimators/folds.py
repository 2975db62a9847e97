"""Cross-validation that hides labels and keeps every row in the graph."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_random_state

from nebc_bayes._alignment import align_links, as_pandas, check_rows, index_of, is_sorted
from nebc_bayes._checks import check_count
from nebc_bayes._messages import warn
from nebc_bayes._types import LabelsLike, Matrix, MatrixLike, Seed
from nebc_bayes.observations.labels import encode_labels, grades_of

Folds = list[tuple[np.ndarray, np.ndarray]]


def hidden_label_folds(
    X: MatrixLike,
    y: LabelsLike,
    n_splits: int = 5,
    *,
    precomputed: bool = False,
    unlabeled: Hashable = -1,
    random_state: Seed = 0,
) -> tuple[Matrix | pd.DataFrame, np.ndarray | pd.Categorical, Folds]:
    """Return X, y and `cv` for scikit-learn's cross-validation, with labels hidden, not dropped.

    A splitter can only choose rows, so each labelled row is appended once more without its label.
    Every fold trains on all N rows in their order, with those copies in place of its test rows.
    Folds are stratified, and a class's only label is never hidden.

    Use the returned X and y with these folds alone: pass `refit=False` to a search, and fit the
    chosen parameters to the original data. Ordered classes stay ordered. If their order is not the
    sorted one, they come back as its positions.

    Give `affinity`, `votes` or `prior_proba` for the original N rows to the search's `fit`, or as
    `params`. The test rows are fitted ones, so they are scored with all that the fit knew of them.

    Args:
        n_splits: the number of folds.
        precomputed: whether X is an affinity matrix, whose columns must be copied as its rows are.
        unlabeled: the estimator's marker of unlabelled rows.

    >>> X, y, cv = hidden_label_folds(np.arange(6.0)[:, None], [0, 0, -1, -1, 1, 1], 2)
    >>> [y[train].tolist() for train, test in cv]
    [[0, -1, -1, -1, -1, 1], [-1, 0, -1, -1, 1, -1]]
    """
    check_rows(y, index_of(X))
    X = align_links(X, None, index_of(X), "X") if precomputed else as_pandas(X)
    classes, codes = encode_labels(y, unlabeled)
    X = sp.csr_array(X) if sp.issparse(X) else X if isinstance(X, pd.DataFrame) else np.asarray(X)
    size = len(codes)
    if X.ndim != 2 or X.shape[0] != size or (precomputed and X.shape[1] != size):
        wanted = f"({size}, {size if precomputed else 'columns'})"
        raise ValueError(f"X must have shape {wanted}, as y has {size} labels; got {X.shape}.")
    hidden = _hideable_rows(codes, classes, check_random_state(random_state))
    if len(hidden) < check_count(n_splits, "n_splits", minimum=2):
        raise ValueError(
            f"Only {len(hidden)} labels can be hidden, too few for {n_splits} folds: each class "
            f"must keep one. Label more rows, or lower n_splits."
        )

    folds = []
    for fold in range(n_splits):
        # Dealing out rows that are sorted by class spreads each class evenly over the folds.
        dealt, train = np.arange(fold, len(hidden), n_splits), np.arange(size)
        train[hidden[dealt]] = size + dealt
        folds.append((train, np.sort(hidden[dealt])))
    rows = np.concatenate([np.arange(size), hidden])
    X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    if precomputed:
        X = (X.to_numpy() if isinstance(X, pd.DataFrame) else X)[:, rows]
    codes = np.append(codes, np.full(len(hidden), -1))
    if grades_of(y, unlabeled) is None:
        return X, _labels(classes, codes, unlabeled), folds
    # scikit-learn's scorers take the columns of probabilities to be in the sorted order.
    grades = classes if is_sorted(classes) else np.arange(len(classes))
    return X, pd.Categorical.from_codes(codes, pd.Index(grades), ordered=True), folds


def _hideable_rows(
    codes: np.ndarray, classes: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """Return the labelled rows of classes with several, by class and shuffled within each."""
    rows = rng.permutation(np.flatnonzero(codes >= 0))
    several = np.bincount(codes[rows], minlength=len(classes)) > 1
    if several.any() and not several.all():
        warn(
            f"The classes {classes[~several].tolist()} have one label each, which is never hidden, "
            f"so the scores say nothing about them. Label a second row of each."
        )
    rows = rows[several[codes[rows]]]
    return rows[np.argsort(codes[rows], kind="stable")]


def _labels(classes: np.ndarray, codes: np.ndarray, unlabeled: Hashable) -> np.ndarray:
    """Return labels of one type, because scikit-learn's scorers sort them, marker and all."""
    if classes.dtype.kind in "biuf":
        marker = unlabeled if isinstance(unlabeled, int | float) else np.nan
        return np.append(classes, marker)[codes]
    blank = np.array(["" if isinstance(classes[0], str) else None], object)
    return np.append(classes, blank)[codes]
