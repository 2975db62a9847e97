"""Offsets when the labels show what each class looks like, and not its share.

The base has the labels' mix of classes as its prior. A few EM steps move that prior towards the
unlabelled rows' (Saerens, Latinne and Decaestecker). Run to the end, EM would follow the base's
errors as well, so it stops early, and normal noise stands for what remains unknown.
"""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import mean_probs
from nebc_bayes.shares.constants import Constants
from nebc_bayes.shares.sources import Sources

_REFERENCE = 5  # labels per class, at which the constants are stated


def per_class_offsets(
    sources: Sources,
    counts: Int[np.ndarray, " K"],
    num_draws: int,
    rng: np.random.Generator,
    constants: Constants,
) -> Float[np.ndarray, "draws K"]:
    wealth = counts.mean() / _REFERENCE
    steps = constants.em_steps * wealth**constants.steps_growth
    center = em_offset(mean_probs(sources.base), sources.weights, counts, steps)
    noise = rng.standard_normal((-(-num_draws // 2), len(counts)))
    noise *= constants.spread * wealth**-constants.spread_decay
    return center + np.concatenate([noise, -noise])[:num_draws]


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
