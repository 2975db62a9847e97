"""The variances of a regression's feature blocks and noise, from its marginal likelihood."""

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.optimize import minimize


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
