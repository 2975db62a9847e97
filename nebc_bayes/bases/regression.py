"""Gaussian regression of centred one-hot labels on some features, with each label left out in turn.

It stands in for a classifier: its outputs estimate probabilities, and may leave [0, 1].
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.optimize import minimize

from nebc_bayes._numerics import blocks, thread_map
from nebc_bayes.bases.axes import sample_of

FeatureMap = Callable[[np.ndarray], np.ndarray]  # row numbers -> (rows, D)
Targets = Callable[[np.ndarray], np.ndarray]  # row numbers -> (rows, K), such as `centered` labels

_MAX_EVIDENCE_LABELS = 300
_MAX_INFLUENTIAL = 2_000  # labels whose effect on other rows is worked out exactly
_MAX_KEPT = 2**25  # numbers; more are kept to three digits, and four times as many not at all
_BLOCK = 4_096


class Regressors(NamedTuple):
    """Features of N rows, and a prior on their weights. The last feature is the constant 1.

    A weight's prior variance is Σ_h v_h profiles[h]. The labels estimate each v_h and the noise.
    """

    features: FeatureMap
    profiles: Float[np.ndarray, "H D"]
    medians: Sequence[float]  # of the log-normal priors on each v_h, and last on the noise


class Regression(NamedTuple):
    """Each class's weights are Normal(its column of `weights`, root @ root.T)."""

    features: FeatureMap
    weights: Float[np.ndarray, "D K"]
    root: Float[np.ndarray, "D D"]
    variances: Float[np.ndarray, " H+1"]
    outputs: Float[np.ndarray, "N K"]
    labelled: Int[np.ndarray, " L"]
    leverage: Float[np.ndarray, " L"]
    errors: Float[np.ndarray, "L K"]  # each label, less its prediction from the others

    def held_out(self, rows: np.ndarray, atoms: np.ndarray) -> Float[np.ndarray, "pairs K"]:
        """Return the outputs at each atom had the row beside it no label, by the closed form.

        Among thousands of labels, those of little leverage are taken to move a nearby atom as
        they move their own row.
        """
        label = np.searchsorted(self.labelled, rows)
        pull = self.leverage[label]
        least = np.sort(self.leverage)[-_MAX_INFLUENTIAL:][0]
        exact = np.flatnonzero((pull >= least) & (rows != atoms))
        noise = self.variances[-1] / self.weights.shape[1]
        for span in blocks(len(exact), _BLOCK):
            pairs = exact[span]
            own, which_row = np.unique(rows[pairs], return_inverse=True)
            near, which_atom = np.unique(atoms[pairs], return_inverse=True)
            influence = (self.features(own) @ self.root @ self.root.T / noise)[which_row]
            pull[pairs] = np.einsum("pd,pd->p", influence, self.features(near)[which_atom])
        return self.outputs[atoms] - pull[:, None].astype(np.float32) * self.errors[label]

    def deviations(self, rng: np.random.Generator, rank: int) -> Float[np.ndarray, "N rank"]:
        """Return G such that G Gᵀ estimates the posterior covariance of one class's outputs.

        It is a random projection, which is unbiased, and exact for up to `rank` features.
        """
        width = len(self.root)
        frame = la.qr(rng.standard_normal((max(width, rank), min(width, rank))), mode="economic")[0]
        projection = frame.T if width < rank else frame * np.sqrt(width / rank)
        return _product(self.features, self.root @ projection, len(self.outputs))


def regress(
    regressors: Regressors,
    y: Int[np.ndarray, " N"],
    targets: Targets,
    variance_sd: float,
    limit: int,
) -> Regression:
    """Regress the targets of the rows that have a class. The outputs are 1 / K more than they."""
    features, labelled = regressors.features, np.flatnonzero(y >= 0)
    num_classes = targets(labelled[:1]).shape[1]
    variances = _estimate_variances(regressors, y, targets, variance_sd, limit)
    prior_sd, noise = np.sqrt(variances[:-1] @ regressors.profiles), variances[-1]
    gram, moments = np.zeros((len(prior_sd),) * 2), np.zeros((len(prior_sd), num_classes))
    spans = [labelled[span] for span in blocks(len(labelled), _BLOCK)]
    for rows in spans:
        part = features(rows).astype(float)
        gram += part.T @ part
        moments += part.T @ targets(rows)
    precision = np.eye(len(prior_sd)) + prior_sd[:, None] * gram * prior_sd / noise
    root = prior_sd[:, None] * la.lapack.dtrtri(la.cholesky(precision), lower=False)[0]
    weights = root @ (root.T @ moments) / noise
    weights[-1] += 1 / num_classes

    outputs = _product(features, weights, len(y))
    leverage = np.concatenate([((features(rows) @ root) ** 2).sum(axis=1) for rows in spans])
    leverage = np.minimum(leverage / noise, 1 - 1e-6)
    errors = (targets(labelled) + 1 / num_classes - outputs[labelled]).astype(np.float32)
    errors /= 1 - leverage[:, None]
    # The variances are those of the targets times √K, which have variance 1 in each direction.
    root /= np.sqrt(num_classes)
    return Regression(features, weights, root, variances, outputs, labelled, leverage, errors)


def centered(classes: Int[np.ndarray, " n"], num_classes: int) -> Float[np.ndarray, "n K"]:
    return (classes[:, None] == np.arange(num_classes)) - 1 / num_classes


def with_constant(*parts: np.ndarray) -> Float[np.ndarray, "n D"]:
    return np.concatenate([*parts, np.ones((len(parts[0]), 1))], axis=1, dtype=np.float32)


def block_profiles(widths: Iterable[int]) -> Float[np.ndarray, "H D"]:
    """Give each run of features a variance of its own."""
    counts = list(widths)
    return np.repeat(np.eye(len(counts)), counts, axis=1)


def kept(features: FeatureMap, size: int) -> FeatureMap:
    """Compute the features of all rows once, if they are small enough to keep."""
    width = features(np.arange(1)).shape[1]
    if size * width > 4 * _MAX_KEPT:
        return features
    values = _by_blocks(features, size, width, "f4" if size * width <= _MAX_KEPT else "f2")
    return lambda rows: values[rows].astype(np.float32, copy=False)


def _product(features: FeatureMap, weights: np.ndarray, size: int) -> Float[np.ndarray, "N M"]:
    single = weights.astype(np.float32)
    return _by_blocks(lambda rows: features(rows) @ single, size, weights.shape[1])


def _by_blocks(function: FeatureMap, size: int, width: int, dtype: str = "f4") -> np.ndarray:
    values = np.empty((size, width), dtype)

    def fill(span: slice) -> None:
        values[span] = function(np.arange(span.start, span.stop))

    thread_map(fill, blocks(size, _BLOCK), "Fitting the experts")
    return values


def _estimate_variances(
    regressors: Regressors, y: np.ndarray, targets: Targets, sd: float, most: int
) -> np.ndarray:
    rows = np.flatnonzero(y >= 0)
    first = rows[np.unique(y[rows], return_index=True)[1]]
    others = sample_of(np.setdiff1d(rows, first), min(most, _MAX_EVIDENCE_LABELS))
    if len(first) > _MAX_EVIDENCE_LABELS:  # then only of the classes that are met again
        first = first[np.isin(y[first], y[others])]
    if not len(others):
        return np.array(regressors.medians)
    rows = np.concatenate([first, others])
    values = regressors.features(rows).astype(float)
    scaled = (
        values[:, profile > 0] * np.sqrt(profile[profile > 0]) for profile in regressors.profiles
    )
    kernels = np.array([*(part @ part.T for part in scaled), np.eye(len(rows))])
    wanted = targets(rows)
    prior = np.column_stack([regressors.medians, np.full(len(kernels), sd)])
    return fit_variances(kernels, wanted * wanted.shape[1] ** 0.5, np.arange(len(first)), prior)


def fit_variances(
    kernels: Float[np.ndarray, "H L L"],
    targets: Float[np.ndarray, "L K"],
    given: Int[np.ndarray, " G"],
    prior: Float[np.ndarray, "H 2"],
) -> Float[np.ndarray, " H"]:
    """Return the most probable variances of the kernels under p(targets | targets[given]).

    The priors are log-normal (median, spread). People label one row of each class on purpose.
    Counting those rows as evidence would teach that neighbours always differ, so
    the likelihood is conditioned on them.
    """
    center, spread = np.log(prior[:, 0]), prior[:, 1]
    parts = (kernels, targets), (kernels[:, given[:, None], given], targets[given])

    def objective(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
        (whole, whole_slope), (first, first_slope) = (_energy(log_variances, *p) for p in parts)
        z = (log_variances - center) / spread
        return whole - first + z @ z / 2, whole_slope - first_slope + z / spread

    bounds = np.column_stack([center - 6, center + 5])
    return np.exp(minimize(objective, center, jac=True, bounds=bounds, tol=1e-7).x)


def energy(
    covariance: Float[np.ndarray, "L L"], targets: Float[np.ndarray, "L K"]
) -> tuple[float, Float[np.ndarray, "L L"]]:
    """Return -log p(targets), and its gradient with respect to their covariance.

    K centred columns hold K - 1 observations.
    """
    precision, log_determinant = invert(covariance)
    solved, columns = precision @ targets, targets.shape[1] - 1
    value = (solved * targets).sum() + columns * log_determinant
    return value / 2, (columns * precision - solved @ solved.T) / 2


def invert(covariance: Float[np.ndarray, "L L"]) -> tuple[Float[np.ndarray, "L L"], float]:
    """Return the inverse of a covariance, and the covariance's log determinant."""
    factor = la.cholesky(covariance, lower=True, check_finite=False)
    lower = la.lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T, 2 * np.log(np.diag(factor)).sum()


def _energy(
    log_variances: np.ndarray, kernels: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    variances = np.exp(log_variances)
    value, slope = energy(np.tensordot(variances, kernels, 1), targets)
    return value, variances * np.tensordot(kernels, slope)
