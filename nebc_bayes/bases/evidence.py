"""The variances of a regression's feature blocks and noise, from its marginal likelihood."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.optimize import minimize


class Variances(NamedTuple):
    """A normal approximation to the posterior of the log variances. The noise comes last."""

    mode: Float[np.ndarray, " H"]
    root: Float[np.ndarray, "H H"]  # a square root of the covariance


def fit_variances(
    kernels: Float[np.ndarray, "H L L"],
    targets: Float[np.ndarray, "L K"],
    given: Int[np.ndarray, " G"],
    prior: Float[np.ndarray, "H 2"],
) -> Variances:
    """Estimate the kernels' variances by p(targets | targets[given]).

    The priors are log-normal (median, spread). People label one row of each class on purpose.
    Counting those rows as evidence would teach that neighbours always differ, so
    the likelihood is conditioned on them.
    """
    center, spread = np.log(prior[:, 0]), prior[:, 1]
    parts = (kernels, targets), (kernels[:, given][:, :, given], targets[given])

    def objective(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
        (whole, whole_slope), (first, first_slope) = (_energy(log_variances, *p) for p in parts)
        z = (log_variances - center) / spread
        return whole - first + z @ z / 2, whole_slope - first_slope + z / spread

    bounds = np.column_stack([center - 6, center + 5])
    mode = minimize(objective, center, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-9).x
    whole, first = (_fisher_information(mode, *part) for part in parts)
    return Variances(mode, la.cholesky(la.inv(whole - first + np.diag(spread**-2.0)), lower=True))


def _inverse(log_variances: np.ndarray, kernels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of the targets' covariance, and its log determinant."""
    factor = la.cho_factor(np.tensordot(np.exp(log_variances), kernels, 1), check_finite=False)
    inverse = la.cho_solve(factor, np.eye(kernels.shape[1]), check_finite=False)
    return inverse, 2 * np.log(np.diag(factor[0])).sum()


def _energy(
    log_variances: np.ndarray, kernels: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return -log p(targets) and its gradient. K centred columns hold K - 1 observations."""
    inverse, log_determinant = _inverse(log_variances, kernels)
    solved, columns = inverse @ targets, targets.shape[1] - 1
    slope = np.exp(log_variances) * np.tensordot(kernels, columns * inverse - solved @ solved.T)
    return ((solved * targets).sum() + columns * log_determinant) / 2, slope / 2


def _fisher_information(
    log_variances: np.ndarray, kernels: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    shares = _inverse(log_variances, kernels)[0] @ kernels * np.exp(log_variances)[:, None, None]
    return (targets.shape[1] - 1) / 2 * np.tensordot(shares, shares, ([1, 2], [2, 1]))
