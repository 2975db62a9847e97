"""Class offsets at which a base, or the posterior after the Dirichlet layer, has given shares."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._numerics import blocks, one_blas_thread, thread_map
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase, base_moments, shifted
from nebc_bayes.bases.held_out import LeaveOneOut
from nebc_bayes.bases.protocol import FittedBase, HeldOut
from nebc_bayes.ddd.urn import base_share
from nebc_bayes.observations.record import Observations

_FEW_DRAWS = 16
_FLOOR = 1e-15  # lets an offset raise a class that the base rules out everywhere
_MAX_STEPS = 200
_LIMIT = 40.0  # on an offset
_IN_CACHE = 2**18  # numbers


class Sources(NamedTuple):
    """The unlabelled rows' expected shares are weights @ σ + copied, the part that labels give."""

    weights: Float[np.ndarray, " N"]
    copied: Float[np.ndarray, " K"]


def sources(walk: sp.csr_array, observed: Observations, alpha: float) -> Sources:
    """Take each label to sit on atoms with its prior probabilities, as `held_out_probs` does."""
    y, rows = observed.y, observed.weights * (observed.y < 0)
    arrivals, labels = rows @ walk / rows.sum(), walk[np.flatnonzero(y >= 0)]
    empty = np.bincount(labels.indices, np.log1p(-np.minimum(labels.data, 1 - 1e-12)), len(y))
    occupied, expected = -np.expm1(empty), labels.sum(axis=0)
    copying = arrivals * occupied * (1 - base_share(alpha, expected / np.maximum(occupied, 1e-12)))
    per_label = labels @ (copying / np.maximum(expected, 1e-12))
    return Sources(arrivals - copying, np.bincount(y[y >= 0], per_label, len(observed.classes)))


def known_offsets(
    base: BaseDraws, walk: sp.csr_array, observed: Observations, loo: LeaveOneOut
) -> Float[np.ndarray, "draws K"]:
    """Return for each draw the offsets at which the posterior has the known shares."""
    return _offsets_for(_floored(_left(observed)), base, walk, observed, loo)


def copying_offset(
    base: BaseDraws, walk: sp.csr_array, observed: Observations, loo: LeaveOneOut
) -> Float[np.ndarray, "1 K"]:
    """Return the offset at which the layer leaves the unlabelled rows the shares that σ gives them.

    The layer copies labels to their neighbours. Labels that were picked per class would so give
    too many rows to a rare class, which has more than its share of them.
    """
    mean, rows = _mean_of(base), observed.weights * (observed.y < 0)
    return _offsets_for(rows @ mean.probs[0] / rows.sum(), mean, walk, observed, loo)


def _offsets_for(
    shares: Float[np.ndarray, " K"],
    base: BaseDraws,
    walk: sp.csr_array,
    observed: Observations,
    loo: LeaveOneOut,
) -> Float[np.ndarray, "draws K"]:
    weights, copied = sources(walk, observed, loo.alpha)
    if loo.members is not None:  # An anchor's σ is the mean of its rows'.
        weights = walk @ (weights / np.maximum(walk.sum(axis=0), 1e-30))
    wanted = np.tile(_floored(shares - copied), (base.num_draws, 1))
    return matching_offsets(base, weights, wanted).astype(np.float32)


def _mean_of(base: BaseDraws) -> TabulatedBase:
    return TabulatedBase(base_moments(base, _FEW_DRAWS).mean[None])


def under_known_shares(
    base: FittedBase, observed: Observations
) -> tuple[HeldOut | None, HeldOut | None]:
    """Return the base's held-out σ with the graph and without, moved to any known shares.

    One offset serves all draws here, as `known_offsets` needs the γ and α that these will choose.
    """
    y, both = observed.y, (base.held_out, base.held_out_without_graph)
    if observed.shares is None or (y >= 0).all():
        return both
    left = _left(observed)
    if (short := left * (np.sum(y < 0) + observed.rows_left_out) < -1).any():
        finding = (
            f" allows fewer rows of {observed.classes[short].tolist()} than are labelled so, which "
            f"leaves none for the unlabelled rows. Give each class's share of all rows."
        )
        warn(Message(Setting("class_proportions"), finding))
    mean = _mean_of(base.draws.on_rows(np.flatnonzero(y < 0)[:: max(len(y) // 20_000, 1)]))
    offset = matching_offsets(mean, np.ones(mean.shape[0]), _floored(left)[None])
    return both[0] and with_offset(both[0], offset), both[1] and with_offset(both[1], offset)


def with_offset(held_out: HeldOut, offset: Float[np.ndarray, "1 K"]) -> HeldOut:
    return lambda rows, atoms: shifted(held_out(rows, atoms).T[None], offset)[0].T


def _left(observed: Observations) -> Float[np.ndarray, " K"]:
    """Return (N π_k - n_k) / (N - n): what is left of each class once its labels are taken out."""
    y, total = observed.y, len(observed.y) + observed.rows_left_out
    left = total * np.asarray(observed.shares) - np.bincount(
        y[y >= 0], minlength=len(observed.classes)
    )
    return left / left.sum()


def _floored(shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, 1e-6)
    return shares / shares.sum()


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
        found /= found.sum(axis=1, keepdims=True)  # Over a million rows, float32 loses some.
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
