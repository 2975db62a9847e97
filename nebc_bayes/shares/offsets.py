"""From a design to an offset per class on each draw's logits.

Rows, counts and joint draws all come from the base with these offsets, so they agree.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.shares.constants import Constants
from nebc_bayes.shares.design import Design
from nebc_bayes.shares.per_class import per_class_offsets
from nebc_bayes.shares.random import random_offsets
from nebc_bayes.shares.sources import Sources

FEWEST_RESIDUALS = 5  # held-out labels, below which a bootstrap of them says nothing


def with_law(design: Design, check: LabelCheck, audit: Bool[np.ndarray, " N"]) -> Design:
    """Decide which law the offsets take. Random labels and an audit make one random sample."""
    if design.name == "random":
        return design._replace(offsets="random" if len(check.rows) >= FEWEST_RESIDUALS else "few")
    if audit[check.rows].sum() >= FEWEST_RESIDUALS:
        return design._replace(offsets="audit")
    return design._replace(offsets=str(design.name))


def design_offsets(
    law: str,
    sources: Sources,
    y: Int[np.ndarray, " N"],
    check: LabelCheck,
    audit: Bool[np.ndarray, " N"],
    num_draws: int,
    seed: int,
    constants: Constants,
) -> Float[np.ndarray, "draws K"]:
    rng, size = np.random.default_rng([seed, 12]), len(sources.copied)
    sources = sources.thinned(num_draws, rng)
    if law not in ("random", "audit"):
        counts = np.bincount(y[y >= 0], minlength=size)
        return per_class_offsets(sources, counts, num_draws, rng, constants, law != "per_class")
    residuals = (y[check.rows, None] == np.arange(size)) - check.probs
    sampled = residuals[audit[check.rows]] if law == "audit" else residuals
    return random_offsets(sources, sampled, num_draws, rng, constants)
