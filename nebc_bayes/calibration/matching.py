"""Class offsets at which each draw of a base has given shares."""

import numpy as np
from jaxtyping import Float

from nebc_bayes._numerics import blocks, one_blas_thread, thread_map
from nebc_bayes.bases.draws import BaseDraws

_FLOOR = 1e-15  # lets an offset raise a class that the base rules out everywhere
_MAX_STEPS = 200
_LIMIT = 40.0  # on an offset
_IN_CACHE = 2**18  # numbers


def matching_offsets(
    base: BaseDraws,
    weights: Float[np.ndarray, " N"],
    shares: Float[np.ndarray, "S K"],
    tolerance: float = 1e-4,
) -> Float[np.ndarray, "S K"]:
    """Return for each draw the t at which σ_jk exp(t_k), renormalised, averages to its shares.

    Of all bases with those shares, this one is nearest in Kullback-Leibler divergence.
    """
    draws = np.arange(len(shares))
    weights = (weights / weights.sum()).astype(np.float32)

    def match(span: slice) -> np.ndarray:
        probs = np.maximum(base.at(draws[span]), _FLOOR, dtype=np.float32)
        return _newton(probs, weights, shares[span], tolerance)

    with one_blas_thread():
        spans = blocks(len(draws), _IN_CACHE // (len(weights) * shares.shape[1]))
        return np.concatenate(thread_map(match, spans))


def _newton(
    probs: Float[np.ndarray, "S K R"],
    weights: np.ndarray,
    shares: np.ndarray,
    tolerance: float,
) -> Float[np.ndarray, "S K"]:
    """Newton's method on the log shares. Taking the Hessian's diagonal keeps it linear in K."""
    offsets, reach, last = np.zeros(shares.shape), np.ones(shares.shape), np.zeros(shares.shape)
    for _ in range(_MAX_STEPS):
        found = probs @ weights
        slope = found - np.einsum("skr,skr,r->sk", probs, probs, weights)
        # All classes move at once, so that two rivals would each close the whole gap.
        step = 0.6 * np.log(shares / found) * found / np.maximum(slope, 1e-6 * found)
        reach = np.where(step * last < 0, reach / 2, np.minimum(1.2 * reach, 2))
        step = (offsets + step.clip(-reach, reach)).clip(-_LIMIT, _LIMIT) - offsets
        if ((np.abs(found - shares) < tolerance) | (np.abs(step) < 1e-6)).all():
            break
        offsets, last = offsets + step, step
        probs *= np.exp(step, dtype=np.float32)[:, :, None]
        probs /= probs.sum(axis=1, keepdims=True)
    return offsets
