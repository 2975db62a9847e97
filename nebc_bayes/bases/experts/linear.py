"""The linear expert: a plane through a table's columns, or through one text's topics.

It regresses on dense coordinates. Measurements get principal components, and word counts get
topics. Neither sees the labels.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.preprocessing import MaxAbsScaler, StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._reuse import reusable
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import (
    busy_columns,
    dense_if_narrow,
    principal_axes,
    sample_of,
    unit_rows,
)
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import (
    FeatureMap,
    Regression,
    Regressors,
    block_profiles,
    kept,
    with_constant,
)

_WHITENING_RIDGE = 0.01  # of a column's variance
_MAX_TEXTS = 50_000  # rows that fix the topics
_MIN_WORDS = 100
_RARE = 0.1  # a word is never negative, and is in under this share of the rows
_REGULARIZATION = 3.0  # mean degrees added to each degree


class Components(NamedTuple):
    """Principal components, brought halfway to length 1 so that a far row cannot be too sure."""

    columns: Int[np.ndarray, " columns"]
    axes: Float[np.ndarray, "columns D"]
    offset: Float[np.ndarray, " D"]
    variances: Float[np.ndarray, " D"]  # in units of a column's mean variance
    reach: float = 1.0  # the length, in median lengths, from which rows are drawn in

    def __call__(self, X: Matrix) -> Float[np.ndarray, "n D"]:
        scores = (_take(X, self.columns) @ self.axes - self.offset).clip(-1e100, 1e100)
        squares = (scores**2).sum(axis=1, keepdims=True)
        return scores / np.sqrt((self.reach**2 + squares) / (self.reach**2 + 1))

    @property
    def profiles(self) -> Float[np.ndarray, "3 D"]:
        """Favour the broad components, treat all columns alike, or whiten them."""
        v = self.variances
        shapes = np.array([v, np.ones_like(v), 1 / (v + _WHITENING_RIDGE)])
        return shapes * (v.sum() / (shapes @ v))[:, None]


class Topics(NamedTuple):
    """Modes of the graph that links rows to their words: the broad ones, and then all alike.

    Two short texts on one subject seldom share a word, but their words share other texts.
    """

    columns: Int[np.ndarray, " columns"]
    axes: Float[np.ndarray, "columns T"]
    emphasis: Float[np.ndarray, " T"]

    def __call__(self, X: Matrix) -> Float[np.ndarray, "n 2T"]:
        scores = _take(X, self.columns) @ self.axes
        return np.hstack([unit_rows(scores * self.emphasis), unit_rows(scores)])

    @property
    def profiles(self) -> Float[np.ndarray, "2 2T"]:
        return block_profiles([len(self.emphasis)] * 2)


Coordinates = Components | Topics


def word_columns(X: Matrix) -> Int[np.ndarray, " words"] | None:
    """Return the columns that look like words, or None unless X is mostly text.

    It is, if many columns are never negative, are mostly 0, and together hold most of X's values.
    """
    if X.shape[1] < _MIN_WORDS:
        return None
    sample = sp.csr_array(X[np.random.default_rng(0).permutation(X.shape[0])[:5_000]])
    columns, place = np.unique(sample.indices, return_inverse=True)
    filled, negative = np.bincount(place, sample.data != 0), np.bincount(place, sample.data < 0)
    counts, rare = (filled > 0) & (negative == 0), _RARE * sample.shape[0]
    if counts.sum() < _MIN_WORDS or 2 * filled[counts].sum() <= filled.sum():
        return None
    return columns[counts & (filled < rare)] if filled[counts].mean() < rare else None


def rank_for(size: int) -> int:
    """Return how many coordinates are affordable on this many rows."""
    return 200 if size <= 20_000 else 100


def components(X: Matrix, columns: np.ndarray, *, standardize: bool) -> Components | None:
    """Return the principal components of some columns, or None if these are constant."""
    sample = _take(X[sample_of(np.arange(X.shape[0]))], columns)
    found = _components(sample, rank_for(X.shape[0]), standardize)
    return found and found._replace(columns=columns[found.columns])


def topics(X: Matrix, columns: np.ndarray, power: float, count: int) -> Topics | None:
    """Return the topics of some columns of counts or weights, or None if these are all 0."""
    words = sp.csr_array(_take(X[sample_of(np.arange(X.shape[0]), _MAX_TEXTS)], columns))
    if not len(used := busy_columns(words)):
        return None
    axes, values = _topic_axes(words[:, used], count)
    return Topics(columns[used], axes, (values / values[0]) ** (power - 1))


@reusable
def _components(sample: Matrix, count: int, standardize: bool) -> Components | None:
    used = busy_columns(sample)
    sample = dense_if_narrow(sample[:, used])
    if not len(used):
        return None
    sizes = MaxAbsScaler().fit(sample).max_abs_  # divided out first, so that no square overflows
    sd = np.sqrt(StandardScaler(with_mean=False).fit(sample @ sp.diags_array(1 / sizes)).var_)
    varies = sd > 1e-13
    if not varies.any():
        return None
    factor = 1 / (sizes * sd)[varies] if standardize else np.ones(varies.sum())
    scaled = sample[:, varies] @ sp.diags_array(factor)
    axes, variances = principal_axes(scaled, count)
    center = scaled.mean(axis=0)
    lengths = np.linalg.norm(scaled @ axes - center @ axes, axis=1)
    axes = axes / np.median(lengths[lengths > 0])
    relative = variances * len(factor) / variances.sum()
    return Components(used[varies], factor[:, None] * axes, center @ axes, relative)


@reusable
@one_blas_thread()
def _topic_axes(words: sp.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spectral co-clustering of TF-IDF. The degrees are raised, so rare words do not dominate."""
    rarity = sp.diags_array(1 + np.log((1 + words.shape[0]) / (1 + (words > 0).sum(axis=0))))
    words = normalize(words @ rarity)
    rows, columns = (
        sp.diags_array((degrees + _REGULARIZATION * degrees.mean()) ** -0.5)
        for degrees in (words.sum(axis=1), words.sum(axis=0))
    )
    size = min(count + 1, *words.shape)
    _, values, modes = randomized_svd(rows @ words @ columns, size, n_iter=4, random_state=0)
    chosen = slice(len(values) > 20, None)  # among many, the first only follows the degrees
    return (rarity @ (columns @ modes[chosen].T)).astype(np.float32), values[chosen]


def _take(X: Matrix, columns: np.ndarray) -> Matrix:
    return X if len(columns) == X.shape[1] else X[:, columns]


class Plane(NamedTuple):
    coordinates: Coordinates
    weights: Float[np.ndarray, "D K"]  # the constant's come last

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.at(new_rows.points)

    def at(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        return with_constant(self.coordinates(X)) @ self.weights


def linear_expert(task: Task, kind: str, coordinates: Coordinates) -> Expert:
    fit = fit_plane(task, coordinates, features_of(task.points, coordinates))
    return task.expert(kind, fit, Plane(coordinates, fit.weights.astype(np.float32)))


def features_of(X: Matrix, coordinates: Coordinates) -> FeatureMap:
    return kept(lambda rows: with_constant(coordinates(X[rows])), X.shape[0])


def fit_plane(task: Task, coordinates: Coordinates, features: FeatureMap) -> Regression:
    profiles = la.block_diag(coordinates.profiles, 1)
    return task.regress(Regressors(features, profiles, task.medians(2, len(profiles) - 2)))
