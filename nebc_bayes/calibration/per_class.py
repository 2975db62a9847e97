"""Offsets when the labels show what each class looks like, and not its share.

The base has the labels' mix of classes as its prior. The case-control likelihood shifts that prior,
and normal noise stands for what remains unknown. The shift also follows the base's own errors,
which harms a table whose classes are equal in size. So some draws take them to be equal, as many as
the predicted shares make plausible.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from nebc_bayes.bases.draws import TabulatedBase, mean_probs
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.pooled import in_draw_order, normal_quantiles
from nebc_bayes.calibration.case_control import case_control_offset
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.offset_constants import Constants
from nebc_bayes.calibration.sources import Sources

REFERENCE = 5  # labels per class, at which the constants are stated
_MOST_EVEN = 0.8  # of the draws; the rest keep an interval's tails
_MOST_EVIDENCE = 3  # classes' worth; their errors are far from independent
_EVEN_LIMIT = 1.5  # on an offset towards equal classes, so that clear clusters keep their sizes
_EVEN_SPREAD = 0.3  # of the usual spread


def per_class_offsets(
    sources: Sources,
    y: Int[np.ndarray, " N"],
    check: LabelCheck,
    num_draws: int,
    rng: np.random.Generator,
    constants: Constants,
    chosen: bool = False,
) -> Float[np.ndarray, "draws K"]:
    """Return offsets in antithetic pairs, as the base's draws are."""
    probs, weights, size = mean_probs(sources.base), sources.weights, len(sources.copied)
    wealth, pairs = np.sum(y >= 0) / size / REFERENCE, -(-num_draws // 2)
    # More chosen labels need not be much more typical, so they narrow the offsets half as fast.
    shrink = min(wealth ** -(constants.decay / (2 if chosen else 1)), constants.most_spread)
    noise = shrink * np.column_stack([normal_quantiles(pairs, rng) for _ in range(size + 1)])
    noise = np.stack([noise, -noise])
    own, along = constants.spread * noise[..., 1:], constants.shift_spread * noise[..., :1]
    offsets = own.copy()
    # Choosing rows by their features leaves the base's prior right, so it takes no shift.
    if not chosen and check.probs is not None:
        shift = case_control_offset(probs, weights, y[check.rows], check.probs, constants.shift_sd)
        offsets += (1 + along) * shift

    chance = _chance_of_even(weights @ probs, constants.even_odds, shrink * constants.even_error)
    even, equal = rng.permutation(pairs) < chance * pairs, np.full((1, size), 1 / size)
    center = matching_offsets(TabulatedBase(probs[None]), weights, equal, limit=_EVEN_LIMIT)
    offsets[:, even] = center + _EVEN_SPREAD * own[:, even]
    return in_draw_order(offsets, num_draws)


def _chance_of_even(shares: Float[np.ndarray, " K"], odds: float, error: float) -> float:
    """Predicted log shares that vary by less than `error` speak for equal classes."""
    unevenness = np.log(shares + 1e-9).var(ddof=1) / error**2
    evidence = min(len(shares) - 1, _MOST_EVIDENCE) * (1 - unevenness) / 2
    return _MOST_EVEN * float(expit(np.log(odds) + evidence))
