"""Offsets when the labels show what each class looks like, and not its share.

The base has the labels' mix of classes as its prior. A few EM steps move that prior towards the
unlabelled rows' (Saerens, Latinne and Decaestecker), and normal noise stands for what remains
unknown. EM also magnifies the base's own errors, which harms a table whose classes are equal in
size. So some draws take them to be equal, as many as the predicted shares make plausible.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from nebc_bayes.bases.draws import TabulatedBase, mean_probs
from nebc_bayes.shares.constants import Constants
from nebc_bayes.shares.matching import matching_offsets
from nebc_bayes.shares.sources import Sources

REFERENCE = 5  # labels per class, at which the constants are stated
_MOST_STEPS = 4  # times the steps at the reference
_MOST_EVEN = 0.8  # of the draws; the rest keep an interval's tails
_MOST_EVIDENCE = 3  # classes' worth; their errors are far from independent
_EVEN_LIMIT = 1.5  # on an offset towards equal classes, so that clear clusters keep their sizes
_EVEN_SPREAD = 0.3  # of the usual spread


def per_class_offsets(
    sources: Sources,
    counts: Int[np.ndarray, " K"],
    num_draws: int,
    rng: np.random.Generator,
    constants: Constants,
    chosen: bool = False,
) -> Float[np.ndarray, "draws K"]:
    """Return offsets in antithetic pairs, as the base's draws are."""
    probs, weights, size = mean_probs(sources.base), sources.weights, len(counts)
    wealth, pairs = counts.mean() / REFERENCE, -(-num_draws // 2)
    # More chosen labels need not be much more typical, so they narrow the offsets half as fast.
    # Choosing rows by their features leaves the base's prior right, so EM only directs the noise.
    power, factor = (constants.decay / 2, 0) if chosen else (constants.decay, 1)
    shrink = min(wealth**-power, constants.most_spread)
    steps = constants.em_steps * min(wealth, np.sqrt(wealth), _MOST_STEPS)
    noise = shrink * rng.standard_normal((pairs, size + 1))
    noise = np.stack([noise, -noise])
    own, along = constants.spread * noise[..., 1:], constants.em_spread * noise[..., :1]
    offsets = (factor + along) * em_offset(probs, weights, counts, steps) + own

    chance = _chance_of_even(weights @ probs, constants.even_odds, shrink * constants.even_error)
    even, equal = rng.permutation(pairs) < chance * pairs, np.full((1, size), 1 / size)
    center = matching_offsets(TabulatedBase(probs[None]), weights, equal, limit=_EVEN_LIMIT)
    offsets[:, even] = center + _EVEN_SPREAD * own[:, even]
    return offsets.reshape(-1, size)[:num_draws]


def _chance_of_even(shares: Float[np.ndarray, " K"], odds: float, error: float) -> float:
    """Predicted log shares that vary by less than `error` speak for equal classes."""
    unevenness = np.log(shares + 1e-9).var(ddof=1) / error**2
    evidence = min(len(shares) - 1, _MOST_EVIDENCE) * (1 - unevenness) / 2
    return _MOST_EVEN * float(expit(np.log(odds) + evidence))


def em_offset(
    probs: Float[np.ndarray, "N K"], weights: np.ndarray, counts: np.ndarray, steps: float
) -> Float[np.ndarray, " K"]:
    """Return log(new prior / the labels' prior). The last step may be a fraction of one."""
    prior, offset = (counts + 1) / (counts + 1).sum(), np.zeros(len(counts))
    probs, weights = probs + 1e-9, weights / weights.sum()
    for length in np.diff(np.append(np.arange(steps), steps)):
        odds = np.exp(offset)
        offset += length * np.log((weights / (probs @ odds)) @ probs / prior)
    return offset - offset.mean()
