"""How far has each batch moved? A row of class k in batch b is μ_k + δ_b + noise.

δ is 0 in the batch with most labels. The others are estimated by EM, with each batch's class shares
free, and are taken off X before the graph is built. EM starts from δ = 0: from the difference of
the means, a batch that holds one class would be moved onto another.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg as la
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist
from scipy.special import softmax

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import busy_columns, principal_axes
from nebc_bayes.inference.rows import Features
from nebc_bayes.observations.record import Observations

_COMPONENTS = 50
_ROWS, _FEWEST, _MOST = 10_000, 100, 1_000  # that teach the shifts: in all, and of each batch
_SWEEPS, _SHARES_FIRST = 25, 2
_SOFTER = 1.5  # times the noise's variance, as each class's shift differs a little
_MISFIT = 2.0  # times its batch's median, at which a row has half its weight
_NEGLIGIBLE = 0.05  # a shift's squared length, in standard deviations of the noise
_OWN_PART = 0.3  # of a shift's length, by which each class's own shift may differ from it
_CELLS = 20_000_000  # that the shifts may always add to a sparse X


class Mixture(NamedTuple):
    members: Float[np.ndarray, "R K"]  # each row's chance of each class
    weights: Float[np.ndarray, " R"]  # near 0 on a row that fits no class
    kept: Float[np.ndarray, " B"]  # the part of each shift that is more than noise
    errors: Float[np.ndarray, " B"]  # the sd of what it leaves in a class's logits


@one_blas_thread()
def without_shifts(features: Features, observed: Observations) -> tuple[Features, Observations]:
    batches, y, points = observed.batches, observed.y, features.points
    if batches is None or points is None:
        return features, observed
    if observed.votes is not None:
        said = observed.votes.by_class(np.ones(len(observed.votes.sources) + 1))
        y = np.where((y < 0) & observed.votes.has_vote, said.argmax(axis=1), y)
    size, reference = len(batches.names), int(np.bincount(batches.of_row[y >= 0]).argmax())
    cells = pd.DataFrame({"batch": batches.of_row, "y": y}).sample(frac=1, random_state=0)
    each = np.clip(_ROWS // size, _FEWEST, _MOST)
    rows = np.sort(cells.groupby(["batch", "y"]).head(each).index)
    batch, classes = batches.of_row[rows], pd.factorize(pd.Series(y[rows]).where(y[rows] >= 0))[0]
    # A batch stays where it is if other shares alone explain it.
    problem = _components(points[rows]), classes, batch, reference
    mixture = fit_mixture(*problem, moves=np.zeros(size, bool))
    if mixture.kept.any():
        mixture = fit_mixture(*problem, moves=mixture.kept > 0)
    shifts = _in_columns(features.X[rows], batch, mixture)
    if sp.issparse(features.X):
        shifts = _largest(shifts, max(4 * features.X.nnz, _CELLS) // len(y))  # type: ignore
    batches = batches._replace(shifts=shifts, errors=mixture.errors)
    return features.less(shifts, batches.of_row), replace(observed, batches=batches)


def _components(points: Matrix) -> Float[np.ndarray, "R D"]:
    points = points[:, busy_columns(points)]
    if points.shape[1] > _COMPONENTS:
        points = points @ principal_axes(points, _COMPONENTS)[0]
    z = points if isinstance(points, np.ndarray) else points.toarray()
    z = z[:, np.ptp(z, axis=0) > 0]
    return (z - z.mean(axis=0)) / z.std(axis=0)


def fit_mixture(
    z: Float[np.ndarray, "R D"],
    y: Int[np.ndarray, " R"],
    batch: np.ndarray,
    reference: int,
    moves: Bool[np.ndarray, " B"],
) -> Mixture:
    """The labelled rows and the reference teach the classes' means and the noise."""
    labelled, width, known = y >= 0, z.shape[1], np.eye(y.max() + 1)[y] * (y >= 0)[:, None]
    summing, sizes = _one_hot(batch).T, np.bincount(batch)
    noise = (1 / sizes + 1 / sizes[reference]) * width + _NEGLIGIBLE
    members, shifts, log_shares = known, np.zeros((len(sizes), width)), np.zeros((len(sizes), 1))
    for sweep in range(_SWEEPS):
        x, teaching = z - shifts[batch], members * (labelled | (batch == reference))[:, None]
        means, root = _means_and_root(x, teaching)
        x, means = (la.solve_triangular(root, each.T, lower=True).T for each in (x, means))
        squares = cdist(x, means, "sqeuclidean")
        guesses = softmax(
            log_shares[batch] - squares / np.where(moves, 2 * _SOFTER, 2)[batch, None], axis=1
        )
        members = np.where(labelled[:, None], known, guesses)
        log_shares = np.log(summing @ (members * ~labelled[:, None]) + 0.5)
        # The rows of a class that only this batch has must not pull it towards a known one.
        misfit = pd.Series((members * squares).sum(axis=1) + 1e-9)
        usual = _MISFIT * misfit.groupby(batch).transform("median")
        weights = 1 / (1 + (misfit / usual).to_numpy() ** 4)
        left = summing @ (weights[:, None] * (x - members @ means)) / (summing @ weights)[:, None]
        whole = la.solve_triangular(root, shifts.T, lower=True).T + left - left[reference]
        lengths = (whole**2).sum(axis=1)
        kept = (1 - noise / (lengths + 1e-12)).clip(0)  # James and Stein's factor
        if moves.any() and sweep >= _SHARES_FIRST:
            kept *= moves
            shifts = kept[:, None] * whole @ root.T
    # Where classes overlap, a shift towards one of them looks like a change of their shares.
    shares = summing @ members / sizes[:, None]
    overlap = summing @ (1 - (members**2).sum(axis=1)) / sizes / (1.1 - (shares**2).sum(axis=1))
    apart = np.median(np.sort(cdist(means, means) + 9 * np.eye(len(means)))[:, 0]).clip(max=3)
    variances = kept * lengths / width * (_OWN_PART**2 + overlap**2) * apart**2 / 2
    return Mixture(members, weights, kept, np.sqrt(variances / (1 + summing @ labelled / 20)))


def _means_and_root(x: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, and Cholesky's root of the covariance that they share."""
    counts, width = members.sum(axis=0), x.shape[1]
    means = members.T @ x / counts[:, None]
    scatter = (x.T * members.sum(axis=1)) @ x - (means.T * counts) @ means
    covariance = (scatter + np.diag(x.var(axis=0) + 1e-3) * 2) / (counts.sum() + 2)
    covariance += width / (width + counts.sum()) * (np.diag(covariance.diagonal()) - covariance)
    return means, la.cholesky(covariance, lower=True)


def _in_columns(X: Matrix, batch: np.ndarray, mixture: Mixture) -> Matrix:
    """Regress every column on the rows' classes and batches, by weighted least squares."""
    moved, size = np.flatnonzero(mixture.kept), mixture.members.shape[1]
    design = sp.hstack([sp.csr_array(mixture.members), _one_hot(batch)[:, moved]], "csr")
    weighted, columns = design.T * mixture.weights, busy_columns(X)
    moments = sp.csr_array(weighted @ X[:, columns]).toarray()
    gram = (weighted @ design).toarray() + 1e-6 * np.eye(design.shape[1])
    found = sp.coo_array(mixture.kept[moved, None] * la.solve(gram, moments)[size:])
    place, shape = (moved[found.row], columns[found.col]), (len(mixture.kept), X.shape[1])
    shifts = sp.csr_array((found.data, place), shape)
    return shifts if sp.issparse(X) else shifts.toarray()


def _largest(shifts: sp.csr_array, count: int) -> sp.csr_array:
    """Keep the columns that move most, so that X stays sparse."""
    sizes = (shifts * shifts).sum(axis=0)
    least = np.sort(sizes)[-min(max(count, 1), len(sizes))]
    return sp.csr_array(shifts @ sp.diags_array(1.0 * (sizes >= least)))


def _one_hot(codes: Int[np.ndarray, " R"]) -> sp.csr_array:
    return sp.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
