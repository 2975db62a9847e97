"""What labels picked per class say of the shares, by where they lie among the unlabelled rows.

A label of class k is a draw from p(x | k) = p(k | x) p(x) / π_k, as in a case-control study. The
unlabelled rows stand for p(x), so the offsets t have the likelihood

    Π_i p_t(y_i | x_i) / π_{y_i}(t),        π(t) = the mean of p_t(· | x) over unlabelled rows

A class whose labels all lie where few rows do is rare. Where classes overlap the likelihood is
flat, and t stays at 0.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize

from nebc_bayes.bases.held_out import LEAST_PROBABILITY

_LEAST_SHARE = 1e-4
_MAX_STEPS = 50


def case_control_offset(
    probs: Float[np.ndarray, "N K"],
    weights: Float[np.ndarray, " N"],
    classes: Int[np.ndarray, " L"],
    held_out: Float[np.ndarray, "L K"],
    prior_sd: float,
) -> Float[np.ndarray, " K"]:
    """Return the most probable t under a normal prior. `held_out` gives p(· | x_i) at t = 0."""
    probs, weights = probs + _LEAST_SHARE, weights / weights.sum()
    held_out = held_out + LEAST_PROBABILITY
    counts = np.bincount(classes, minlength=probs.shape[1])

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(prior_sd * z)
        rows, labels = probs @ odds, held_out @ odds  # what renormalises each row and label
        rates = (weights / rows) @ probs  # π / odds; the odds cancel against the numerator's
        value = np.log(labels).sum() + counts @ np.log(rates)
        slope = (1 / labels) @ held_out - (weights * (probs @ (counts / rates)) / rows**2) @ probs
        return value + z @ z / 2, prior_sd * odds * slope + z

    start, steps = np.zeros(len(counts)), {"maxiter": _MAX_STEPS}
    z = minimize(objective, start, jac=True, bounds=[(-10, 10)] * len(start), options=steps).x
    return prior_sd * z
