"""From a design to an offset per class on each draw's logits.

Rows, counts and joint draws all come from the base with these offsets, so they agree.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from nebc_bayes.bases.draws import mean_probs
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.calibration.adjusted import adjusted_shares
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.offset_constants import Constants
from nebc_bayes.calibration.per_class import REFERENCE, per_class_offsets
from nebc_bayes.calibration.random import random_offsets
from nebc_bayes.calibration.sources import Sources

FEWEST_RESIDUALS = 5  # held-out labels, below which a bootstrap of them says nothing
_MOST_ADJUSTED = 0.5  # of the draws
_ADJUSTED_LIMIT = 8.0  # on an offset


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
    rng = np.random.default_rng([seed, 12])
    sources = sources.thinned(num_draws, rng)
    if law not in ("random", "audit"):
        chosen = law != "per_class"
        offsets = per_class_offsets(sources, y, check, num_draws, rng, constants, chosen)
        if law == "per_class" and check.probs is not None:
            _adjust(offsets, sources, y[check.rows], check.probs, constants.widening, rng)
        return offsets
    if law == "audit":  # the base learned from labels that are no sample, so its shares get no say
        y, constants = np.where(audit, y, -1), constants._replace(base_labels=0)
    return random_offsets(sources, y, check, num_draws, rng, constants)


def _adjust(
    offsets: np.ndarray,
    sources: Sources,
    classes: np.ndarray,
    probs: np.ndarray,
    widening: float,
    rng: np.random.Generator,
) -> None:
    """Give some draws the shares of the adjusted count: none at 5 labels a class, later half."""
    part = _MOST_ADJUSTED * (1 - REFERENCE * probs.shape[1] / len(classes))
    numbers = np.flatnonzero(rng.permutation(len(offsets)) < int(part * len(offsets)))
    if not len(numbers):
        return
    predicted = sources.weights @ mean_probs(sources.base) + sources.copied
    shares = adjusted_shares(
        predicted / predicted.sum(), classes, probs, widening, len(numbers), rng
    )
    if shares is not None:
        shares = np.maximum(shares - sources.copied, 0.1 * shares)
        shares /= shares.sum(axis=1, keepdims=True)
        offsets[numbers] = matching_offsets(
            sources.base,
            sources.weights,
            shares,
            0.05 * shares.std(axis=0) + 1e-4,
            _ADJUSTED_LIMIT,
            numbers,
        )
