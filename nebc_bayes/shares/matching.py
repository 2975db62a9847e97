"""Tilting a base, so that every draw of it has known class proportions."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes.bases.draws import BaseDraws, on_device

_FLOOR = 1e-30  # a class that the base rules out everywhere can then still be raised


def matching_tilts(
    base: BaseDraws, proportions: Float[np.ndarray, " K"]
) -> Float[np.ndarray, "S K"]:
    """Return for each draw the t at which σ_jk exp(t_k), renormalised, averages to `proportions`.

    Of all bases with those proportions, the tilted one is nearest in Kullback-Leibler divergence.
    """
    draw = on_device(base)
    with one_blas_thread():
        return np.array([_tilt(draw(number), proportions) for number in range(base.num_draws)])


def _tilt(probs: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    probs = np.maximum(probs.astype(float), _FLOOR)

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        factors = np.exp(tilt)
        totals = probs @ factors
        shares = factors * ((1 / totals) @ probs) / len(probs)
        return np.log(totals).mean() - proportions @ tilt, shares - proportions

    start, bounds = np.log(proportions / probs.mean(axis=0)), [(-100, 100)] * len(proportions)
    return minimize(dual, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
